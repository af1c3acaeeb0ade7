package tablesvc_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/scan"
	"ingest/internal/schema"
	"ingest/internal/storage/storetest"
	"ingest/sink"
	"ingest/tablesvc"
)

// parquetTable is a table of real data files, partitioned by p.
type parquetTable struct {
	*testing.T
	log    *commitlog.Log
	budget *batch.Budget
	packer *tablesvc.Packer
}

func newParquetTable(t *testing.T, settings commitlog.Settings) parquetTable {
	budget := batch.NewCheckedBudget(t, 16<<20)
	definition := commitlog.Definition{Name: "t", Partitions: []commitlog.Partition{{Column: "p"}}, Settings: settings}
	log := logtest.Must(commitlog.Create(t.Context(), storetest.NewMemory(), definition, commitlog.Options{}))
	return parquetTable{t, log, budget, tablesvc.NewPacker(budget, batch.NewSpillDir(t.TempDir(), 0))}
}

func (t parquetTable) append(columns, rows string) {
	s, tx := logtest.Schema(columns), logtest.Must(t.log.Begin(t.Context(), commitlog.TxOptions{}))
	record, _, err := array.RecordFromJSON(t.budget, s, strings.NewReader(rows))
	logtest.Check(t, err)
	defer record.Release()
	w := logtest.Must(sink.New(t.Context(), sink.Options{Schema: s, PartitionBy: []string{"p"}, Instant: tx.Instant(), Stage: tx.Stage, Budget: t.budget}))
	logtest.Check(t, w.Write(t.Context(), batch.Batch{Record: record}))
	logtest.Check(t, tx.Commit(t.Context(), commitlog.Change{Files: logtest.Must(w.Finish(t.Context())), Schema: s}))
}

func (t parquetTable) snapshot() *commitlog.Snapshot {
	return logtest.Must(t.log.Snapshot(t.Context(), commitlog.SnapshotOptions{Stats: true}))
}

func (t parquetTable) rows(files []commitlog.DataFile, columns ...string) (rows []string) {
	query := logtest.Must(scan.New(t.log.Store(), files, scan.Options{Schema: t.snapshot().Schema, Columns: columns, Budget: t.budget}))
	logtest.Check(t, query.Each(t.Context(), func(b batch.Batch) error {
		rows = append(rows, batchtest.Rows(b.Record)...)
		return nil
	}))
	return rows
}

func (t parquetTable) cluster(groups [][]commitlog.DataFile) error {
	_, err := t.log.Cluster(t.Context(), t.snapshot(), groups, func(ctx context.Context, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
		return t.packer.Rewrite(ctx, t.log, tx, group)
	})
	return err
}

func (t parquetTable) plan() [][]commitlog.DataFile {
	return t.packer.Plan(t.snapshot().Files, t.log.Settings())
}

func TestPackingChangesOnlyFileNames(t *testing.T) {
	table := newParquetTable(t, commitlog.Settings{})
	for i := range 3 {
		table.append("p string, n int", fmt.Sprintf(`[{"p":"a/b","n":%d}, {"n":%d}, {"p":"a/b"}]`, 9-i, i))
	}
	table.append("p string, n bigint, tags list<string>", `[{"p":"a/b","n":5000000000,"tags":["x",null]}, {"p":"alone"}]`)
	columns := append(slices.Clone(sink.KeptColumns), "*")
	inPartition := func(partition string) []commitlog.DataFile {
		return slices.DeleteFunc(table.snapshot().Files, func(f commitlog.DataFile) bool { return f.Partition != partition })
	}
	want := map[string][]string{}
	for _, file := range table.snapshot().Files {
		want[file.Partition] = table.rows(inPartition(file.Partition), columns...)
	}

	logtest.Check(t, table.cluster(table.plan()))
	got := map[string][]string{}
	for _, file := range table.snapshot().Files {
		got[file.Partition] = table.rows([]commitlog.DataFile{file}, columns...)
		names := slices.Compact(table.rows([]commitlog.DataFile{file}, schema.FileName))
		if len(names) != 1 || !strings.Contains(names[0], path.Base(file.Path)) {
			t.Errorf("%s holds the file names %q", file.Path, names)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(want["p=a%2Fb"]) != 7 || len(table.plan()) != 0 {
		t.Errorf("rows changed, or more is planned:\n%s", diff)
	}
}

func TestPackingSortsByTheTablesColumns(t *testing.T) {
	table := newParquetTable(t, commitlog.Settings{SortBy: []string{"city", "n"}})
	table.append("p int, city string, n int", `[{"p":1,"city":"b","n":3}, {"p":1,"n":4}]`)
	table.append("p int, city string, n int", `[{"p":1,"city":"b","n":2}, {"p":1,"city":"a","n":9}]`)
	logtest.Check(t, table.cluster(table.plan()))
	if got := strings.Join(table.rows(table.snapshot().Files, "n"), ""); got != `{"n":9}{"n":2}{"n":3}{"n":4}` {
		t.Errorf("got %s", got)
	}
}

func TestPackingReplacesNothingThatItCannotAccountFor(t *testing.T) {
	for want, spoil := range map[string]func(parquetTable, *commitlog.DataFile){
		"its commit says 2": func(_ parquetTable, file *commitlog.DataFile) { file.Rows = 2 },
		".parquet: ": func(table parquetTable, file *commitlog.DataFile) {
			logtest.Check(t, table.log.Store().Put(t.Context(), file.Path, make([]byte, file.Bytes)))
		},
	} {
		table := newParquetTable(t, commitlog.Settings{})
		table.append("p int", `[{"p":1}]`)
		table.append("p int", `[{"p":1}]`)
		groups := table.plan()
		spoil(table, &groups[0][1])
		if err := table.cluster(groups); err == nil || !strings.Contains(err.Error(), want) || len(table.snapshot().Files) != 2 {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLargeRowGroupsAreJoinedAsTheyAre(t *testing.T) {
	const columns = "p int, pad binary, n int, big bigint, f float, d double, nan double, m decimal(20,2), b boolean, s string, none string, tags list<string>"
	random := rand.NewChaCha8([32]byte{})
	rows := func(i int) string {
		pad := make([]byte, 2200<<10)
		_, _ = random.Read(pad)
		return fmt.Sprintf(`[{"p":1,"pad":%q,"n":%d,"big":%[2]d0000000000,"f":%[2]d.5,"d":%[2]d.25,"nan":%[3]q,"m":"%[2]d.10","b":%[4]t,"s":%[5]q,"tags":["t%[2]d",null]}, {"p":1}]`,
			base64.StdEncoding.EncodeToString(pad), 3*i-4, []string{"1", "NaN", "2"}[i], i == 1, strings.Repeat("é", 400*i))
	}
	var stats [2][]commitlog.ColumnStats
	var contents [2][]string
	for way, settings := range []commitlog.Settings{{}, {SortBy: []string{"p"}}} { // sorting decodes
		random.Seed([32]byte{})
		table := newParquetTable(t, settings)
		table.budget = batch.NewCheckedBudget(t, 128<<20)
		table.packer = tablesvc.NewPacker(table.budget, batch.NewSpillDir(t.TempDir(), 0))
		for i := range 3 {
			table.append(columns, rows(i))
		}
		kept := table.rows(table.snapshot().Files, sink.KeptColumns...)
		logtest.Check(t, table.cluster(table.plan()))
		files := table.snapshot().Files
		data, _, err := table.log.Store().Get(t.Context(), files[0].Path)
		logtest.Check(t, err)
		if groups := len(logtest.Must(parquet.OpenFile(bytes.NewReader(data), int64(len(data)))).RowGroups()); len(files) != 1 || (groups == 3) != (way == 0) {
			t.Fatalf("%d files, with %d row groups", len(files), groups)
		}
		names := slices.Compact(table.rows(files, schema.FileName))
		if !slices.Equal(kept, table.rows(files, sink.KeptColumns...)) || len(names) != 1 || !strings.Contains(names[0], path.Base(files[0].Path)) {
			t.Errorf("the meta columns are wrong; the file names are %q", names)
		}
		stats[way], contents[way] = files[0].Columns, table.rows(files, "*")
	}
	if diff := cmp.Diff(stats[1], stats[0]); diff != "" || len(stats[0]) != 12 || !slices.Equal(contents[0], contents[1]) {
		t.Errorf("joining and encoding again differ in rows or statistics:\n%s", diff)
	}
}
