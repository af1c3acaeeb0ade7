package ingest_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ingest"
)

// lake is a scratch folder of input files and tables.
type lake struct {
	*testing.T
	root string
}

func newLake(t *testing.T) lake { return lake{t, t.TempDir()} }

func (l lake) path(name string) string { return filepath.Join(l.root, name) }

func (l lake) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l lake) file(name, content string) string {
	l.must(os.MkdirAll(filepath.Dir(l.path(name)), 0o755))
	l.must(os.WriteFile(l.path(name), []byte(content), 0o644))
	return l.path(name)
}

func (l lake) open(table string) *ingest.Table {
	l.Helper()
	opened, err := ingest.Open(l.Context(), l.path(table), ingest.Options{})
	l.must(err)
	return opened
}

// rows returns the table's rows as CSV lines, sorted.
func (l lake) rows(table string) []string {
	l.Helper()
	scan, err := l.open(table).Scan(l.Context(), ingest.ScanOptions{})
	l.must(err)
	var text strings.Builder
	l.must(scan.Export(l.Context(), &text, "csv"))
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")[1:]
	slices.Sort(lines)
	return lines
}

func (l lake) wantRows(table string, want ...string) {
	l.Helper()
	slices.Sort(want)
	if got := l.rows(table); !slices.Equal(got, want) {
		l.Errorf("table %s has %d rows %.20q, want %d rows %.20q", table, len(got), got[:min(len(got), 10)], len(want), want[:min(len(want), 10)])
	}
}

func (l lake) wantError(err error, text string) {
	l.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		l.Errorf("got error %v, want one with %q", err, text)
	}
}
