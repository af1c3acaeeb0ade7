package examples_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest"
	"ingest/internal/batch"
	"ingest/pipeline"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs an example into a new lake.
func run(t *testing.T, file, config string, variables ...string) (lake string, spilled int64, err error) {
	t.Helper()
	lake = t.TempDir()
	opts := ingest.RunFileOptions{Variables: map[string]string{"LAKE": lake}}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		opts.Variables[name] = value
	}
	opts.Logger, opts.Engine.Budget = slog.New(slog.DiscardHandler), batch.NewCheckedBudget(t, ingest.DefaultMemory)
	must(t, opts.ReadRunConfig(config))
	result, err := ingest.RunFile(t.Context(), file, opts)
	for _, step := range result.Steps {
		spilled += step.BytesSpilled
	}
	return lake, spilled, err
}

// wantRows checks that a table holds the ids 1 to rows, each once, and that each row meets a condition.
func wantRows(t *testing.T, location string, rows int64, condition string) {
	t.Helper()
	table, err := ingest.Open(t.Context(), location, ingest.Options{})
	must(t, err)
	everything, err := table.Scan(t.Context(), ingest.ScanOptions{})
	must(t, err)
	count, err := everything.Count(t.Context())
	must(t, err)
	right, err := table.Scan(t.Context(), ingest.ScanOptions{Columns: []string{"id"}, Where: condition})
	must(t, err)
	seen, distinct := make([]bool, rows+1), int64(0)
	for record, err := range right.Records(t.Context()) {
		must(t, err)
		for _, id := range record.Column(0).(*array.Int64).Int64Values() {
			if id >= 1 && id <= rows && !seen[id] {
				seen[id], distinct = true, distinct+1
			}
		}
	}
	if count != rows || distinct != rows {
		t.Errorf("%s has %d rows, of which %d are right; want %d", location, count, distinct, rows)
	}
}

func wantLookedUp(t *testing.T, lake string, rows int64) {
	t.Helper()
	wantRows(t, lake+"/split_lookup", rows,
		fmt.Sprintf("shop = id %% 100 AND sales = %d + CASE WHEN shop BETWEEN 1 AND %d THEN 1 ELSE 0 END", rows/100, rows%100))
}

func wantJoined(t *testing.T, lake string, rows int64) {
	t.Helper()
	wantRows(t, lake+"/split_join", rows, "checked")
}

func TestSplitsFinishBySpillingAndOtherwiseNameTheCycle(t *testing.T) {
	for _, example := range []struct {
		file  string
		rows  int64
		want  func(*testing.T, string, int64)
		cycle string
	}{
		{"split-lookup.yaml", 10_001, wantLookedUp, "sales joined totals"},
		{"split-join.yaml", 20_003, wantJoined, "sales joined sorted marked"},
	} {
		lake, spilled, err := run(t, example.file, "local")
		must(t, err)
		if example.want(t, lake, example.rows); spilled == 0 {
			t.Errorf("%s did not spill", example.file)
		}

		lake, _, err = run(t, example.file, "no-mitigation.yaml")
		deadlock, ok := errors.AsType[*pipeline.DeadlockError](err)
		if !ok {
			t.Fatalf("%s without mitigation: %v", example.file, err)
		}
		var cycle []string
		for _, wait := range deadlock.Waits {
			cycle = append(cycle, wait.Step)
		}
		if strings.Join(cycle, " ") != example.cycle || deadlock.Waits[0].Hop != "sales -> joined" {
			t.Errorf("%s: %v", example.file, err)
		}
		if files, _ := filepath.Glob(lake + "/*/*.parquet"); len(files) > 0 {
			t.Errorf("%s left %q", example.file, files)
		}
	}
}

func TestEachRemedyFinishesWithoutMitigation(t *testing.T) {
	for _, remedy := range []struct {
		file, config string
		rows         int64
		want         func(*testing.T, string, int64)
		risks        int
	}{
		{"split-lookup.yaml", "remedies/larger-rowset.yaml", 10_001, wantLookedUp, 1},
		{"split-join.yaml", "remedies/larger-rowset.yaml", 20_003, wantJoined, 1},
		{"remedies/separate-sources.yaml", "no-mitigation.yaml", 10_001, wantLookedUp, 0},
		{"remedies/two-pipelines.yaml", "no-mitigation.yaml", 10_001, wantLookedUp, 0},
		{"remedies/blocking-step.yaml", "no-mitigation.yaml", 10_001, wantLookedUp, 0},
		{"remedies/sort-both-sides.yaml", "no-mitigation.yaml", 20_003, wantJoined, 0},
	} {
		lake, _, err := run(t, remedy.file, remedy.config)
		must(t, err)
		remedy.want(t, lake, remedy.rows)

		checked, err := ingest.CheckFile(t.Context(), remedy.file, ingest.RunFileOptions{Variables: map[string]string{"LAKE": lake}})
		must(t, err)
		if risks := checked[len(checked)-1].Shape.Risks(); len(risks) != remedy.risks {
			t.Errorf("%s has %d hops at risk, want %d", remedy.file, len(risks), remedy.risks)
		}
	}
}

func TestLoop(t *testing.T) {
	lake, _, err := run(t, "loop.yaml", "no-mitigation.yaml", "ROWS=27")
	must(t, err)
	wantRows(t, lake+"/turns", 27, "n = 1 AND (id < 27 AND turns <= 23 OR turns = 111)")
}

func TestSoakSplitsOfAHundredMillionRows(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
	const rows = 100_000_000
	binary := filepath.Join(t.TempDir(), "ingest")
	must(t, exec.Command("go", "build", "-o", binary, "ingest/cmd/ingest").Run())
	lake := t.TempDir()
	// Both run before either is checked: on Linux, a child's peak includes that of its parent so far.
	for _, file := range []string{"split-lookup.yaml", "split-join.yaml"} {
		cmd := exec.Command(binary, "run", file, "--set", fmt.Sprint("ROWS=", rows), "--set", "LAKE="+lake)
		output, err := cmd.CombinedOutput()
		t.Logf("%s", output)
		must(t, err)
		peak := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
		if runtime.GOOS != "darwin" {
			peak <<= 10
		}
		t.Logf("%s: %d MiB at the peak, %v of CPU", file, peak>>20, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
		if peak > ingest.DefaultMemory {
			t.Errorf("%s took more than its budget of %d MiB", file, ingest.DefaultMemory>>20)
		}
	}
	wantLookedUp(t, lake, rows)
	wantJoined(t, lake, rows)
}
