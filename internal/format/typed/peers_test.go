package typed_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/parquetread"
	"ingest/internal/schema"
	"ingest/internal/testenv"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func glob(t testing.TB, pattern string, atLeast int) []string {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	if err != nil || len(paths) < atLeast {
		t.Fatalf("%s matches %d files, want %d or more (%v)", pattern, len(paths), atLeast, err)
	}
	return paths
}

func samples(t *testing.T, given ...string) (folder string) {
	folder = t.TempDir()
	if out, err := exec.Command(testenv.Python(t), append([]string{"testdata/samples.py", folder}, given...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return folder
}

func publicFiles(t testing.TB) []string {
	return glob(t, filepath.Join(testenv.Testdata(t, "parquet"), "*.parquet"), 35)
}

// mapsWithNumberKeys are the public files that no table can hold as they are, with the column at fault.
var mapsWithNumberKeys = map[string]string{"map_no_value.parquet": "my_map map<string,int>"}

func publicOptions(t *testing.T, path string) format.Options {
	opts := checked(t)
	if declared, ok := mapsWithNumberKeys[filepath.Base(path)]; ok {
		opts.Declared = parse(t, declared)
	}
	return opts
}

func TestPublicParquetFilesLoadOrAreRefusedByColumn(t *testing.T) {
	for _, path := range publicFiles(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			data, opts := readFile(t, path), publicOptions(t, path)
			if opts.Declared != nil {
				_, err := load(data, nil, checked(t))
				wantError(t, err, `input: column "`+opts.Declared.Field(0).Name+`" is a map with int keys`)
			}
			got := mustLoad(t, data, nil, opts)
			footer, err := parquetread.ReadFooter(strings.NewReader(string(data)), int64(len(data)))
			if err != nil || int64(len(got.rows)) != footer.Rows() {
				t.Fatalf("got %d rows of %d (%v)", len(got.rows), footer.Rows(), err)
			}
			if len(got.rows) > 0 && got.bytes != int64(len(data)) {
				t.Errorf("the chunks account for %d bytes of %d", got.bytes, len(data))
			}
		})
	}
}

func TestSparkTimestampsBeyondNanoseconds(t *testing.T) {
	got := mustLoad(t, readFile(t, testenv.Testdata(t, "parquet/int96_from_spark.parquet")), nil, checked(t))
	if schema.Format(got.schema) != "a timestamp" {
		t.Errorf("schema is %s", schema.Format(got.schema))
	}
	wantRows(t, got.rows, []string{`{"a":"2024-01-01T20:34:56.123456Z"}`, `{"a":"2024-01-01T01:00:00Z"}`, `{"a":"9999-12-31T03:00:00Z"}`,
		`{"a":"2024-12-30T23:00:00Z"}`, `{"a":null}`, `{"a":"290000-12-30T23:00:00Z"}`})
}

func TestPublicParquetFilesAgreeWithPyarrow(t *testing.T) {
	paths := publicFiles(t)
	folder := samples(t, paths...)
	for _, path := range paths {
		if name := filepath.Base(path); name != "int96_from_spark.parquet" { // pyarrow overflows on its last row
			t.Run(name, func(t *testing.T) { agree(t, path, filepath.Join(folder, name+".expected"), publicOptions(t, path)) })
		}
	}
}

func TestFilesOfOtherWritersAgreeWithPyarrow(t *testing.T) {
	for _, expected := range glob(t, filepath.Join(samples(t), "*.expected"), 11) {
		path := strings.TrimSuffix(expected, ".expected")
		t.Run(filepath.Base(path), func(t *testing.T) {
			// So small a budget makes the reader fetch each column in several pieces.
			agree(t, path, expected, format.Options{Budget: batch.NewCheckedBudget(t, 256<<10)})
		})
	}
}

func agree(t *testing.T, path, expected string, opts format.Options) {
	got, want := mustLoad(t, readFile(t, path), nil, opts), mustLoad(t, readFile(t, expected), nil, opts)
	if schema.Format(got.schema) != schema.Format(want.schema) {
		t.Errorf("schema:\n got %s\nwant %s", schema.Format(got.schema), schema.Format(want.schema))
	}
	wantRows(t, got.rows, want.rows)
}
