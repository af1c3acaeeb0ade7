package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// contents is a table in the form that readers/service.py describes.
type contents struct {
	Types types
	Rows  []row
}

type (
	types map[string]string
	row   map[string]any
)

func tableOf(t *testing.T, columns types, jsonLines string) contents {
	t.Helper()
	return contents{columns, decodeAll[row](t, jsonLines)}
}

func (c contents) where(keep func(row) bool) contents {
	return contents{c.Types, slices.DeleteFunc(slices.Clone(c.Rows), func(r row) bool { return !keep(r) })}
}

// mapped returns the table with each value of one column changed.
func (c contents) mapped(column string, change func(any) any) contents {
	changed := contents{Types: c.Types}
	for _, r := range c.Rows {
		r = maps.Clone(r)
		r[column] = change(r[column])
		changed.Rows = append(changed.Rows, r)
	}
	return changed
}

// equal checks that two tables have the same types and the same rows, in any order.
func equal(t *testing.T, got, want contents) {
	t.Helper()
	if diff := cmp.Diff(want.Types, got.Types); diff != "" {
		t.Errorf("types (-want +got):\n%s", diff)
	}
	surplus := map[string]int{}
	for weight, rows := range map[int][]row{+1: got.Rows, -1: want.Rows} {
		for _, r := range rows {
			text, err := json.Marshal(r)
			must(t, err)
			surplus[string(text)] += weight
		}
	}
	maps.DeleteFunc(surplus, func(_ string, count int) bool { return count == 0 })
	if len(surplus) > 0 {
		t.Errorf("got %d rows, want %d; %d differ, among them:", len(got.Rows), len(want.Rows), len(surplus))
		for _, text := range slices.Sorted(maps.Keys(surplus))[:min(len(surplus), 12)] {
			t.Logf("%+d %.600s", surplus[text], text)
		}
	}
}

// reader reads a table's rows that meet an SQL condition. Trino must be told the types, as by a catalog.
type reader struct {
	name string
	read func(t *testing.T, p place, columns types, where string) contents
}

const everyRow = "true"

func fetch(t *testing.T, s service, operation string, arguments args) (c contents) {
	t.Helper()
	must(t, s.call(operation, arguments, &c))
	return c
}

func duckDB(t *testing.T, query string) contents {
	t.Helper()
	return fetch(t, arrowService(t), "duck", args{"query": query})
}

var (
	byIngest = reader{"ingest", func(t *testing.T, p place, _ types, where string) contents {
		stream := p.do(t, "cat", "--format", "arrow", "--where", where)
		return fetch(t, arrowService(t), "ipc", args{"stream": []byte(stream)})
	}}
	byTrino = reader{"trino", func(t *testing.T, p place, columns types, where string) contents {
		server := trino(t)
		return fetch(t, arrowService(t), "trino",
			args{"location": p.table, "types": columns, "where": where, "port": server.port, "metastore": server.metastore})
	}}
	byHudiRS = reader{"hudi-rs", func(t *testing.T, p place, _ types, where string) contents {
		if where != everyRow {
			t.Fatal("hudi-rs takes no SQL")
		}
		return fetch(t, arrowService(t), "hudi_rs", args{"location": p.table})
	}}
	byOldSpark, byNewSpark = oldSpark.reader(), newSpark.reader()

	// sqlReaders follow Hudi's rule for pending instants; hudi-rs is right only about a table at rest.
	sqlReaders = []reader{byIngest, byOldSpark, byNewSpark, byTrino}
	allReaders = append(slices.Clone(sqlReaders), byHudiRS)
)

func (s *spark) reader() reader {
	return reader{s.name(), func(t *testing.T, p place, _ types, where string) contents {
		return fetch(t, s.service(t), "read", args{"location": p.table, "where": where})
	}}
}

func skipUnlessChosen(t *testing.T, reader string) {
	if chosen := os.Getenv("INGEST_READERS"); chosen != "" && !slices.Contains(strings.Split(chosen, ","), reader) {
		t.Skipf("INGEST_READERS leaves out %s", reader)
	}
}

// inEach runs a check in all the given readers at once.
func inEach(t *testing.T, readers []reader, check func(*testing.T, reader)) {
	var running sync.WaitGroup
	for _, r := range readers {
		running.Go(func() {
			t.Run(r.name, func(t *testing.T) {
				skipUnlessChosen(t, r.name)
				check(t, r)
			})
		})
	}
	running.Wait()
}

// holds checks that each of the readers, by default all, returns exactly want.
func (p place) holds(t *testing.T, want contents, readers ...reader) {
	t.Helper()
	if len(readers) == 0 {
		readers = allReaders
	}
	inEach(t, readers, func(t *testing.T, r reader) { equal(t, r.read(t, p, want.Types, everyRow), want) })
}

// inBothSparks runs a test with each release of Hudi.
func inBothSparks(t *testing.T, test func(*testing.T, *spark)) {
	t.Parallel()
	for _, s := range []*spark{oldSpark, newSpark} {
		t.Run(s.name(), func(t *testing.T) {
			skipUnlessChosen(t, s.name())
			t.Parallel()
			test(t, s)
		})
	}
}
