package e2e

import (
	"encoding/csv"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// A batch is the input of one small commit: a few numbered rows that span two
// partitions, so that half a commit would show.
const rowsPerBatch = 4

const batchSchema = "batch bigint, n bigint, side string"

var batchTypes = types{"batch": "bigint", "n": "bigint", "side": "string"}

func sideOf(n int) string { return []string{"even", "odd"}[n%2] }

func batchCSV(batch int) string {
	text := "batch,n,side\n"
	for n := range rowsPerBatch {
		text += fmt.Sprintf("%d,%d,%s\n", batch, n, sideOf(n))
	}
	return text
}

func batchFile(t *testing.T, dir string, batch int) string {
	t.Helper()
	return writeFile(t, dir, fmt.Sprintf("%d.csv", batch), batchCSV(batch))
}

// batchSet is a set of batch numbers.
type batchSet map[int]bool

func firstBatches(count int) batchSet {
	set := batchSet{}
	for batch := range count {
		set[batch] = true
	}
	return set
}

func (s batchSet) contents() contents {
	c := contents{Types: batchTypes}
	for batch := range s {
		for n := range rowsPerBatch {
			c.Rows = append(c.Rows, row{"batch": batch, "n": n, "side": sideOf(n)})
		}
	}
	return c
}

// wholeBatches returns the batches in the CSV output of cat, or an error if one is there in part or twice.
func wholeBatches(output string) (batchSet, error) {
	records, err := csv.NewReader(strings.NewReader(output)).ReadAll()
	if err != nil {
		return nil, err
	}
	counts := map[int][rowsPerBatch]int{}
	for _, record := range records[min(1, len(records)):] {
		batch, batchErr := strconv.Atoi(record[0])
		n, nErr := strconv.Atoi(record[1])
		if batchErr != nil || nErr != nil || n < 0 || n >= rowsPerBatch || record[2] != sideOf(n) {
			return nil, fmt.Errorf("a row that nobody wrote: %q", record)
		}
		count := counts[batch]
		count[n]++
		counts[batch] = count
	}
	set := batchSet{}
	for batch, count := range counts {
		if count != [...]int{1, 1, 1, 1} {
			return nil, fmt.Errorf("the rows of batch %d are there %v times", batch, count)
		}
		set[batch] = true
	}
	return set, nil
}

func (p place) batches(t *testing.T) batchSet {
	t.Helper()
	set, err := wholeBatches(p.do(t, "cat"))
	must(t, err)
	return set
}

func (p place) createForBatches(t *testing.T, settings ...string) {
	t.Helper()
	p.do(t, "create", append([]string{"--schema", batchSchema, "--partition-by", "side"}, settings...)...)
}

// appendPastArchival loads batches, each as its own commit, more of them than archival leaves in
// the timeline. It returns the number of the next batch.
func (p place) appendPastArchival(t *testing.T, first int) (next int) {
	t.Helper()
	const count = 22
	dir := t.TempDir()
	for batch := range count {
		batchFile(t, dir, first+batch)
	}
	if commits := p.loader(t, dir, "--commit-every", "1B", "--services", "off").summary(t).Commits; len(commits) != count {
		t.Fatalf("%d files took the commits %v", count, commits)
	}
	return first + count
}
