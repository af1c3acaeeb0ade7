package ingest_test

import (
	"testing"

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
