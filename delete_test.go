package ingest_test

import (
	"testing"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest"
)

func TestUndoAfterClusteringLetsTheFileLoadAgain(t *testing.T) {
	l := newLake(t)
	load := func(path string) ingest.TableResult {
		result, err := ingest.Load(l.Context(), []string{path}, l.path("t"), ingest.LoadOptions{Write: ingest.WriteOptions{Services: "off"}})
		l.must(err)
		return result
	}
	wrong := l.file("a.csv", "id\n1\n2\n")
	commit := load(wrong).Commits[0]
	load(l.file("b.csv", "id\n2\n3\n"))
	table := l.open("t")
	l.must(table.Configure(l.Context(), map[string]string{"cluster-every": "1"}))
	if report, err := table.RunServicesOnce(l.Context()); err != nil || report.ClusteredFiles != 2 {
		t.Fatalf("got %+v (%v)", report, err)
	}
	undo := func(rows int64) {
		if result, err := table.Undo(l.Context(), commit, false); err != nil || result.Rows != rows {
			t.Fatalf("got %+v (%v), want %d rows", result, err, rows)
		}
	}
	undo(2)
	l.wantRows("t", "2", "3")
	load(wrong)
	undo(0) // must not reopen the file a second time
	load(wrong)
	l.wantRows("t", "1", "2", "2", "3")
}

func TestRestoreAcrossARetypeKeepsLaterColumns(t *testing.T) {
	l := newLake(t)
	load := func(name, text string) string {
		result, err := ingest.Load(l.Context(), []string{l.file(name, text)}, l.path("t"), ingest.LoadOptions{Write: ingest.WriteOptions{Evolve: true}})
		l.must(err)
		return result.Commits[0]
	}
	first := load("a.jsonl", `{"z":1,"s":{"a":1}}`)
	load("b.jsonl", `{"z":2,"n":"new"}`)
	load("c.jsonl", `{"z":3,"s":{"b":2}}`)
	columns := func() *arrow.Schema {
		scan, err := l.open("t").Scan(l.Context(), ingest.ScanOptions{})
		l.must(err)
		return scan.Schema()
	}
	before := columns()
	_, err := l.open("t").Retype(l.Context(), "z string", false)
	l.must(err)
	_, err = l.open("t").Restore(l.Context(), first, false)
	l.must(err)
	if after := columns(); !after.Equal(before) {
		t.Errorf("got %v, want %v", after, before)
	}
}
