package batchtest

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/ipc"

	"ingest/internal/batch"
	"ingest/internal/testenv"
)

//go:embed query.py
var queryScript string

// DuckDB returns the result of each query over the named tables. It skips the test as
// testenv.Python does.
func DuckDB(t testing.TB, tables map[string]batch.Batch, queries []string) []batch.Batch {
	t.Helper()
	python, dir := testenv.Python(t), t.TempDir()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for name, table := range tables {
		var stream bytes.Buffer
		writer := ipc.NewWriter(&stream, ipc.WithSchema(table.Record.Schema()))
		check(errors.Join(writer.Write(table.Record), writer.Close(), os.WriteFile(filepath.Join(dir, name+".table"), stream.Bytes(), 0o600)))
	}
	input, err := json.Marshal(queries)
	check(err)
	command := exec.CommandContext(t.Context(), python, "-c", queryScript)
	command.Dir, command.Stdin = dir, bytes.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("DuckDB: %v\n%s", err, output)
	}
	results := make([]batch.Batch, len(queries))
	for i := range results {
		stream, err := os.ReadFile(filepath.Join(dir, fmt.Sprint(i, ".result")))
		check(err)
		reader, err := ipc.NewReader(bytes.NewReader(stream))
		check(err)
		results[i].Record, err = reader.Read()
		check(err)
	}
	return results
}
