package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type options map[string]string

// append has Spark write a query's rows to the table, with Hudi's defaults but for the given options.
func (s *spark) append(t *testing.T, p place, query string, with options) {
	t.Helper()
	with["hoodie.table.name"] = filepath.Base(p.table)
	must(t, s.service(t).call("write", args{"location": p.table, "query": query, "options": with}, nil))
}

func (s *spark) archive(t *testing.T, p place) (instants []struct{ Instant, Action, Details string }) {
	t.Helper()
	must(t, s.service(t).call("archive", args{"location": p.table}, &instants))
	return instants
}

// Spark finds rows by their record keys, and rewrites the rest of each file with its own writer.
func TestSparkChangesOnlyTheRowsItIsAskedTo(t *testing.T) {
	inBothSparks(t, func(t *testing.T, s *spark) {
		p := inFolder(t)
		query := "SELECT i id, (i + 0.25)::DECIMAL(9,2) price, [i, NULL] numbers FROM range(%d, %d) r(i)"
		for _, from := range []int{0, 5} {
			file, _ := parquetOf(t, fmt.Sprintf(query, from, from+5))
			p.loader(t, file).succeed(t)
		}
		must(t, s.service(t).call("sql", args{"statements": []string{
			"CREATE TABLE changed USING hudi LOCATION " + quoted(p.table),
			"SET hoodie.metadata.enable=false",
			"DELETE FROM changed WHERE id = 1",
			"UPDATE changed SET price = 99.99 WHERE id = 7",
			"RESET hoodie.metadata.enable",
		}}, nil))
		p.holds(t, duckDB(t, "SELECT * REPLACE (if(id = 7, 99.99, price) AS price) FROM ("+fmt.Sprintf(query, 0, 10)+") WHERE id <> 1"),
			byIngest, s.reader())
	})
}

func TestSparkReadsIncrementally(t *testing.T) {
	inBothSparks(t, func(t *testing.T, s *spark) {
		p := inFolder(t)
		p.load(t, "0.csv", batchCSV(0), "--partition-by", "side")
		seen := p.load(t, "1.csv", batchCSV(1)).Commits[0]
		p.load(t, "2.csv", batchCSV(2))
		got := fetch(t, s.service(t), "read", args{"location": p.table, "options": options{
			"hoodie.datasource.query.type":             "incremental",
			"hoodie.datasource.read.begin.instanttime": seen,
		}})
		equal(t, got, batchSet{2: true}.contents())
	})
}

func batchQuery(batch int) string {
	return fmt.Sprintf("SELECT %dL batch, id n, if(id %% 2 = 0, 'even', 'odd') side FROM range(%d)", batch, rowsPerBatch)
}

// archived returns the completed instants that we find in the table's archive.
func (p place) archived(t *testing.T) []logEntry {
	return slices.DeleteFunc(p.log(t), func(e logEntry) bool { return !e.Archived })
}

func (p place) hasArchived(t *testing.T, action string) bool {
	return slices.ContainsFunc(p.archived(t), func(e logEntry) bool { return e.Action == action })
}

func TestSparkTakesTheTableOverAndHandsItBack(t *testing.T) {
	inBothSparks(t, func(t *testing.T, s *spark) {
		p, batches := inFolder(t), 0
		p.createForBatches(t, "retention=1s")
		appendUntil := func(what string, done func() bool) {
			eventually(t, what, func() bool {
				batches = p.appendPastArchival(t, batches)
				p.do(t, "services", "--once")
				return done()
			})
		}
		appendUntil("we have archived a clean", func() bool { return p.hasArchived(t, "clean") })

		var ours, sparks []string
		for _, entry := range p.archived(t) {
			ours = append(ours, entry.Instant+" "+entry.Action)
		}
		for _, entry := range s.archive(t, p) {
			sparks = append(sparks, entry.Instant+" "+entry.Action)
			if entry.Details == "" {
				t.Errorf("Hudi finds no metadata for the archived %s %s", entry.Action, entry.Instant)
			}
		}
		if slices.Sort(sparks); !slices.Equal(ours, sparks) {
			t.Errorf("our archive holds %q, and Hudi reads it as %q", ours, sparks)
		}

		// Inserts pack into small files, which leaves Spark old versions to clean.
		before := p.log(t)
		for range 4 {
			s.append(t, p, batchQuery(batches), options{
				"hoodie.datasource.write.operation": "insert",
				"hoodie.cleaner.commits.retained":   "1",
				"hoodie.keep.min.commits":           "2",
				"hoodie.keep.max.commits":           "3",
			})
			batches++
		}
		added := slices.DeleteFunc(p.log(t), func(e logEntry) bool { return e.Instant <= before[len(before)-1].Instant })
		cleaned := slices.ContainsFunc(added, func(e logEntry) bool { return e.Action == "clean" })
		if len(added) < 4 || !cleaned || !added[0].Archived {
			t.Fatalf("Spark should have appended, cleaned and archived, but added %+v", added)
		}
		properties := readFile(t, filepath.Join(p.table, ".hoodie", "hoodie.properties"))
		if !strings.Contains(properties, "hoodie.table.version=6") || strings.Contains(properties, "metadata.partitions=files") {
			t.Fatalf("Spark changed the table's format:\n%s", properties)
		}

		lastOfSpark := added[len(added)-1].Instant
		appendUntil("we have archived Spark's instants", func() bool {
			return slices.ContainsFunc(p.archived(t), func(e logEntry) bool { return e.Instant == lastOfSpark })
		})
		p.holds(t, firstBatches(batches).contents())
		p.do(t, "verify")
	})
}
