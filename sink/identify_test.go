package sink

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/parquet-go/parquet-go"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/valuetext"
)

// identify returns one meta column of rows, with the reason in place of each that is rejected.
func identify(t *testing.T, columns string, opts Options, rows string, column int) []string {
	var got []string
	reasons := map[int64]string{}
	opts.Reject = func(bad *batch.BadRowError) error {
		reasons[bad.Line] = fmt.Sprintf("%s: %.24s", bad.Column, bad.Reason)
		return nil
	}
	opts, _ = setUp(t, columns, 1<<20, opts)
	b := fromJSON(opts, rows)
	defer b.Release()
	identified := must(must(NewIdentifier(opts)).Identify(b))
	defer identified.Release()
	for row := range identified.Rows() {
		reasons[identified.Lines.Of(row)] = valuetext.Of(identified.Record.Column(column), row)
	}
	for line := range int64(b.Rows()) {
		got = append(got, reasons[line+1])
	}
	return got
}

func TestKeysAreSpelledAsHudiDoes(t *testing.T) {
	const columns = "id int, name string, day date, at timestamp, price decimal(12,8)"
	for _, test := range []struct {
		key, rows string
		style     Style
		want      []string
	}{
		{key: "id", rows: `[{"id":-7}, {}]`, want: []string{"-7", "id: the row's key is null or"}},
		{key: "id", rows: `[{"id":1}]`, style: Style{NamedKey: true}, want: []string{"id:1"}},
		{key: "name", rows: `[{"name":"__null__"}, {"name":""}]`, want: []string{"__null__", "name: the row's key is null or"}},
		{key: "day at", rows: `[{"day":"2025-03-01", "at":"1970-01-01T00:00:01Z"}]`, want: []string{"day:2025-03-01,at:1000000"}},
		{
			key: "price", rows: `[{"price":"1.5"}, {"price":"0"}, {"price":"-0.00000012"}, {"price":"0.000001"}]`,
			want: []string{"1.50000000", "0E-8", "-1.2E-7", "0.00000100"},
		},
		{
			key: "name id", rows: `[{"name":"a,b:c", "id":1}, {"id":2}, {"name":"", "id":3}, {"name":""}, {"name":"a,id:1"}, {"name":"__null__", "id":2}]`,
			want: []string{
				"name:a,b:c,id:1", "name:__null__,id:2", "name:__empty__,id:3",
				"name: the row's key is null or", "name: Hudi separates the parts", "name: Hudi uses this text in k",
			},
		},
		{rows: `[{}, {}]`, want: []string{instant + "_n_0", instant + "_n_1"}},
	} {
		got := identify(t, columns, Options{Key: strings.Fields(test.key), Style: test.style}, test.rows, recordKeyColumn)
		if diff := cmp.Diff(test.want, got); diff != "" {
			t.Errorf("key %q: %s", test.key, diff)
		}
	}
}

func TestOtherEnginesFoldersStayInsideTheTable(t *testing.T) {
	const rows, refused = `[{"p":"2025/03"}, {}, {"p":"../x"}, {"p":"a//b"}, {"p":".hoodie"}]`, "p: the table does not escap"
	for style, want := range map[Style][]string{
		{BareFolders: true, Unescaped: true}: {"2025/03", "__HIVE_DEFAULT_PARTITION__", refused, refused, refused},
		{BareFolders: true}:                  {"2025%2F03", "__HIVE_DEFAULT_PARTITION__", refused, "a%2F%2Fb", refused},
		{Unescaped: true}:                    {"p=2025/03", "p=__HIVE_DEFAULT_PARTITION__", "p=../x", refused, "p=.hoodie"},
	} {
		if diff := cmp.Diff(want, identify(t, "p string", Options{PartitionBy: []string{"p"}, Style: style}, rows, partitionPathColumn)); diff != "" {
			t.Errorf("%+v: %s", style, diff)
		}
	}
}

func TestKeyedFilesHaveKeysRangesAndFilters(t *testing.T) {
	for _, parts := range []int{1, 50} {
		opts, s := setUp(t, numberedColumns, 1<<20, Options{Key: []string{"id"}, PartitionBy: []string{"part"}})
		files := must(load(t, opts, s, 5, numbered(opts, 1000, parts)))
		var rows, falseHits int
		for _, file := range files {
			data := s.files[file.Path]
			groups := must(parquet.OpenFile(bytes.NewReader(data), int64(len(data)))).RowGroups()
			mayHold := func(key string) bool {
				return slices.ContainsFunc(groups, func(group parquet.RowGroup) bool {
					return must(group.ColumnChunks()[recordKeyColumn].BloomFilter().Check(parquet.ValueOf(key)))
				})
			}
			var keys []string
			for _, row := range s.read(t, file) {
				if want := []string{instant, instant + "_0_0", row[5], "part=" + row[6]}; !slices.Equal(row[:4], want) || file.Partition != row[3] || !mayHold(row[2]) {
					t.Fatalf("%s holds %q, or its filter denies it", file.Path, row)
				}
				if keys, rows = append(keys, row[2]), rows+1; mayHold("-" + row[2]) {
					falseHits++
				}
			}
			want := commitlog.ColumnStats{FieldID: RecordKeyField, Min: []byte(slices.Min(keys)), Max: []byte(slices.Max(keys))}
			if diff := cmp.Diff(want, file.Columns[len(file.Columns)-1]); diff != "" {
				t.Fatal(diff)
			}
		}
		if len(files) != parts || rows != 5000 || falseHits > rows/20 {
			t.Errorf("%d files, %d rows, and %d absent keys let through", len(files), rows, falseHits)
		}
	}
}

func TestAFileGroupGetsExactlyOneNewVersion(t *testing.T) {
	for _, batches := range []int{0, 4} {
		opts, s := setUp(t, numberedColumns, 1<<20, Options{FileBytes: 4 << 10, Rewrite: &Rewrite{Partition: "part=0", FileID: "abc-0"}})
		identifier := must(NewIdentifier(opts))
		files := must(load(t, opts, s, batches, func(seq int) batch.Batch {
			b := numbered(opts, 500, 1)(seq)
			defer b.Release()
			return must(identifier.Identify(b))
		}))
		if len(files) != 1 || files[0].Path != "part=0/abc-0_0-0-0_"+instant+".parquet" || len(s.read(t, files[0])) != 500*batches {
			t.Errorf("got %+v", files)
		}
	}
}
