package ingest_test

import (
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"

	"ingest"
	"ingest/internal/testenv"
)

func (l lake) scanned(location string, opts ingest.ScanOptions) []string {
	l.Helper()
	table, err := ingest.Open(l.Context(), location, ingest.Options{})
	l.must(err)
	scan, err := table.Scan(l.Context(), opts)
	l.must(err)
	var text strings.Builder
	l.must(scan.Export(l.Context(), &text, "csv"))
	lines := strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")[1:]
	if count, err := table.Count(l.Context(), opts); err != nil || count != int64(len(lines)) {
		l.Errorf("counted %d of %d rows (%v)", count, len(lines), err)
	}
	slices.Sort(lines)
	return lines
}

func TestScanSparkPeople(t *testing.T) {
	four := []string{"1,Alice,false", "2,Bob,false", "3,Carol,true", "4,Diana,true"}
	for name, want := range map[string][]string{
		"v6_empty": {}, "v6_nonpartitioned": four, "v6_complexkeygen_hivestyle": four, "v6_simplekeygen_hivestyle_no_metafields": four,
		"v6_simplekeygen_nonhivestyle_overwritetable": {"4,Diana,false"}, "v8_nonpartitioned": four, "v8_complexkeygen_hivestyle": four,
	} {
		l, table := newLake(t), testenv.SparkTable(t, name)
		if got := l.scanned(table, ingest.ScanOptions{Columns: []string{"id", "name", "isActive"}}); !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
		if got := l.scanned(table, ingest.ScanOptions{}); len(got) != len(want) {
			t.Errorf("%s: all columns give %d rows", name, len(got))
		}
	}
}

func TestScanSparkTransactions(t *testing.T) {
	for name, want := range map[string]string{"v9_txns_simple_nometa": "22538.73", "v9_txns_nonpart_meta": "26609.99", "v9_timebasedkeygen_epochmillis": "6789.99"} {
		var sum, amount big.Rat
		for _, text := range newLake(t).scanned(testenv.SparkTable(t, name), ingest.ScanOptions{Columns: []string{"amount"}, Where: "txn_id > 'TXN'"}) {
			amount.SetString(text)
			sum.Add(&sum, &amount)
		}
		if sum.FloatString(2) != want {
			t.Errorf("%s: amounts sum to %s, want %s", name, sum.FloatString(2), want)
		}
	}
}

func TestScanKeepsItsSnapshot(t *testing.T) {
	l := newLake(t)
	load := func(name, rows string) {
		_, err := ingest.Load(l.Context(), []string{l.file(name, rows)}, l.path("t"), ingest.LoadOptions{})
		l.must(err)
	}
	load("a.csv", "id,kind\n1,x\n2,x\n")
	scan, err := l.open("t").Scan(l.Context(), ingest.ScanOptions{Since: "0"})
	l.must(err)
	load("b.csv", "id,kind\n3,y\n")
	var rows int64
	for record, err := range scan.Records(l.Context()) {
		l.must(err)
		if rows += record.NumRows(); record.Column(1).DataType().Name() != "utf8" {
			t.Errorf("a column of text came as %s", record.Column(1).DataType())
		}
	}
	if later := l.scanned(l.path("t"), ingest.ScanOptions{Since: scan.Cursor()}); rows != 2 || !slices.Equal(later, []string{"3,y"}) {
		t.Errorf("the scan gave %d rows, and its cursor %q", rows, later)
	}
	files, err := l.open("t").Files(l.Context(), ingest.ScanOptions{Where: "id = 3"})
	if l.must(err); len(files) != 1 {
		t.Fatalf("files are %q", files)
	}
	_, err = os.Stat(files[0])
	l.must(err)
}
