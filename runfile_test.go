package ingest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/jackc/pgx/v5/pgconn"

	"ingest"
	"ingest/internal/batch"
	"ingest/internal/testenv"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// runText runs YAML in which ${LAKE} is the lake.
func (l lake) runText(text string, opts ingest.RunFileOptions) (ingest.RunFileResult, error) {
	opts.Variables = map[string]string{"LAKE": l.root}
	opts.Logger, opts.Engine.Budget = slog.New(slog.DiscardHandler), batch.NewCheckedBudget(l, ingest.DefaultMemory)
	return ingest.RunFile(l.Context(), l.file("top.yaml", text), opts)
}

// withRowsets returns options under which a hop holds the given number of batches.
func (l lake) withRowsets(batches int, more string) (opts ingest.RunFileOptions) {
	l.must(opts.ReadRunConfig(l.file("config.yaml", fmt.Sprintf("rowset_size: %d\nspill_dir: %s\n%s", batches*8192, l.path("spill"), more))))
	return opts
}

func TestSplitAndRejoinOfAHundredBatches(t *testing.T) {
	const text = `steps:
  in: {generate: {rows: 819200, columns: {k: id % 4}}}
  totals: {from: in, group_by: {keys: [k], aggregate: {total: count(*)}}}
  joined: {from: in, stream_lookup: {lookup: totals, on: [k]}}
  sums: {from: joined, group_by: {aggregate: {ids: sum(id), totals: sum(total)}}}
  out: {from: sums, write: {table: "${LAKE}/t"}}`
	l := newLake(t)
	_, err := l.runText(text, l.withRowsets(1, "deadlock_mitigation: off"))
	l.wantError(err, "in waits for joined: hop in -> joined is full\n  joined waits for totals: hop totals -> joined is empty\n  totals waits for in")

	// The rows take 13 MB, so they cannot have waited in memory.
	const memory = 4 << 20
	opts, peak := l.withRowsets(1, ""), int64(0)
	opts.Steps = []spec.Kind{{Name: "gauge", New: func() pipeline.Operator {
		return &gauge{note: func(env *pipeline.Env) error { peak = max(peak, env.Budget.Used()); return nil }}
	}}}
	result, err := l.runText(text+"\n  gauge: {from: in, copies: 1, gauge: {}}", opts)
	l.must(err)
	l.wantRows("t", "335544729600,167772160000")
	if in := result.Steps[0]; peak == 0 || peak > memory || in.BytesSpilled < 12e6 {
		t.Errorf("%d bytes were in memory at the peak; %+v", peak, in)
	}
}

// gauge is a user's own step. It calls note for each batch that it passes on.
type gauge struct{ note func(*pipeline.Env) error }

func (*gauge) Traits() pipeline.Traits { return pipeline.RowByRow(nil).Traits() }

func (g *gauge) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return pipeline.RowByRow(func(env *pipeline.Env, input *arrow.Schema) (*arrow.Schema, pipeline.BatchFunc, error) {
		return input, func(_ context.Context, rows pipeline.Batch) (pipeline.Batch, error) {
			if err := g.note(env); err != nil {
				return pipeline.Batch{}, err
			}
			rows.Retain()
			return rows, nil
		}, nil
	}).Prepare(ctx, env, inputs)
}

const joinWithABlockingSide = `steps:
  in: {generate: {rows: 50000, columns: {k: id // 2}}}
  sorted: {from: in, sort: {by: [k]}}
  joined: {from: [in, sorted], merge_join: {on: [k]}}
`

func TestJoinWithABlockingSide(t *testing.T) {
	const text = joinWithABlockingSide + `  out: {from: joined, write: {path: "${LAKE}/out.csv"}}`
	l := newLake(t)
	var outputs []string
	for _, batches := range []int{1, 1000} {
		_, err := l.runText(text, l.withRowsets(batches, ""))
		l.must(err)
		output, err := os.ReadFile(l.path("out.csv"))
		l.must(err)
		outputs = append(outputs, string(output))
	}
	if lines := strings.Count(outputs[0], "\n"); outputs[0] != outputs[1] || lines != 1+2+4*24_999 {
		t.Errorf("%d lines; equal: %v", lines, outputs[0] == outputs[1])
	}
	_, err := l.runText(text, l.withRowsets(1, "spill_quota: 200kB"))
	l.wantError(err, `top.yaml:2:3: step "in": hop in -> joined has to spill: the spill quota is used up`)
}

func TestAFailingStepLeavesNothingBehind(t *testing.T) {
	l := newLake(t)
	errBroken, batches := errors.New("broken"), 0
	opts := l.withRowsets(1, "")
	opts.Steps = []spec.Kind{{Name: "gauge", New: func() pipeline.Operator {
		return &gauge{note: func(*pipeline.Env) error {
			if batches++; batches == 4 {
				return errBroken
			}
			return nil
		}}
	}}}
	for _, table := range []string{"early", "late"} {
		_, err := ingest.Create(t.Context(), l.path(table), ingest.Definition{}, ingest.Options{})
		l.must(err)
	}
	files := func() (found []string) {
		for _, pattern := range []string{"*/.hoodie/2*", "*/*.parquet", "*plain*", "spill/*"} {
			matches, _ := filepath.Glob(l.path(pattern))
			found = append(found, matches...)
		}
		return found
	}
	before := files()
	pprof.Do(t.Context(), pprof.Labels("run", "failing"), func(context.Context) {
		_, err := l.runText(joinWithABlockingSide+`  early: {from: in, write: {table: "${LAKE}/early"}}
  plain: {from: in, write: {path: "${LAKE}/plain.csv"}}
  fails: {from: joined, copies: 1, gauge: {}}
  late: {from: fails, write: {table: "${LAKE}/late"}}`, opts)
		if !errors.Is(err, errBroken) {
			t.Errorf("got %v", err)
		}
	})
	if after := files(); !slices.Equal(after, before) {
		t.Errorf("there were %q, and now there are %q", before, after)
	}
	// A goroutine inherits its labels, and may take a moment to exit after its last act.
	var goroutines strings.Builder
	for range 200 {
		goroutines.Reset()
		l.must(pprof.Lookup("goroutine").WriteTo(&goroutines, 1))
		if !strings.Contains(goroutines.String(), `"run":"failing"`) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("goroutines are left:\n%s", &goroutines)
}

func TestLineageFollowsTheCommit(t *testing.T) {
	l := newLake(t)
	l.file("in.csv", "n\n1\n")
	l.file("load.yaml", `steps: {in: {read: {path: "${LAKE}/in.csv"}}, out: {from: in, write: {table: "${LAKE}/t"}}}`)
	l.file("query.yaml", `steps: {in: {read: {postgres: "postgres://me:secret@127.0.0.1:1/shop", query: x, format: csv}}}`)
	var opts ingest.RunFileOptions
	l.must(opts.ReadRunConfig(l.file("config.yaml", "openlineage: {file: "+l.path("events.jsonl")+"}")))
	_, err := l.runText("actions: {load: {pipeline: {file: load.yaml}}, query: {pipeline: {file: query.yaml}}}", opts)
	l.wantError(err, "this setting is only for")

	events, err := os.ReadFile(l.path("events.jsonl"))
	l.must(err)
	var got []string
	for line := range strings.Lines(strings.ReplaceAll(string(events), l.root, "")) {
		var e struct {
			EventType string
			Job       struct{ Name string }
			Run       struct {
				Facets struct {
					Parent struct{ Job struct{ Name string } }
				}
			}
			Inputs, Outputs []struct{ Namespace, Name string }
		}
		l.must(json.Unmarshal([]byte(line), &e))
		got = append(got, fmt.Sprint(e.EventType, " ", e.Run.Facets.Parent.Job.Name, "/", e.Job.Name, e.Inputs, e.Outputs))
	}
	want := []string{
		"START /top[] []", "START top/load[{file /in.csv}] [{file /t}]", "COMPLETE top/load[{file /in.csv}] [{file /t}]",
		"START top/query[{postgres://127.0.0.1:1 shop}] []", "FAIL top/query[{postgres://127.0.0.1:1 shop}] []", "FAIL /top[] []",
	}
	if !slices.Equal(got, want) || strings.Contains(string(events), "secret") {
		t.Errorf("got %q from\n%s", got, events)
	}
}

func TestWaitForFilesLetsAFileSettle(t *testing.T) {
	l := newLake(t)
	synctest.Test(t, func(t *testing.T) {
		l.T = t
		go func() {
			for i := range 5 {
				time.Sleep(time.Second + time.Millisecond)
				l.file("in/a.csv", strings.Repeat("x", i+1))
			}
		}()
		start := time.Now()
		result, err := l.runText(`actions: {wait: {wait_for_files: {path: "${LAKE}/in/*.csv"}}}`, ingest.RunFileOptions{})
		l.must(err)
		if took := time.Since(start); took != 8*time.Second || len(result.Actions[0].Files) != 1 {
			t.Errorf("after %v: %+v", took, result)
		}
		_, err = l.runText(`actions: {wait: {wait_for_files: {path: "${LAKE}/in/*.csv", at_least: 2, timeout: 1m}}}`, ingest.RunFileOptions{})
		l.wantError(err, "gave up after 1m0s")
		l.wantError(err, "matches 1 of 2 files")
	})
}

func TestProgressCountsRowsWhereThereAreNoFiles(t *testing.T) {
	l := newLake(t)
	synctest.Test(t, func(t *testing.T) {
		l.T = t
		var rows []int64
		opts := ingest.RunFileOptions{Steps: []spec.Kind{{Name: "gauge", New: func() pipeline.Operator {
			return &gauge{note: func(*pipeline.Env) error { time.Sleep(time.Second); return nil }}
		}}},
			Progress: func(now ingest.Progress) { rows = append(rows, now.Rows) }}
		_, err := l.runText("steps: {in: {generate: {rows: 100000}}, slow: {from: in, copies: 1, gauge: {}}}", opts)
		l.must(err)
		if rows = slices.Compact(rows); len(rows) < 5 || !slices.IsSorted(rows) || rows[len(rows)-1] != 100_000 {
			t.Errorf("reported %v", rows)
		}
	})
}

// unlocker is a log that ends a transaction when it is told of a stuck step.
type unlocker struct {
	holder *pgconn.PgConn
	ctx    context.Context
}

func (u unlocker) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "such as a database lock") && strings.Contains(string(line), "step=orders") {
		return len(line), u.holder.Exec(u.ctx, "COMMIT").Close()
	}
	return len(line), nil
}

func TestAStepBehindADatabaseLockIsNamed(t *testing.T) {
	l, url := newLake(t), testenv.Postgres(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	holder, err := pgconn.Connect(ctx, url)
	l.must(err)
	defer holder.Close(ctx) //nolint:errcheck // the server ends with the tests
	l.must(holder.Exec(ctx, "CREATE TABLE orders AS SELECT 7 AS id").Close())
	l.must(holder.Exec(ctx, "BEGIN; LOCK TABLE orders").Close())

	opts := ingest.RunFileOptions{Variables: map[string]string{"URL": url, "LAKE": l.root}}
	opts.Logger, opts.StuckAfter = slog.New(slog.NewTextHandler(unlocker{holder, ctx}, nil)), 200*time.Millisecond
	_, err = ingest.RunFile(ctx, l.file("p.yaml", `steps:
  orders: {read: {postgres: "${URL}", query: SELECT * FROM orders}}
  out: {from: orders, write: {table: "${LAKE}/t"}}`), opts)
	l.must(err)
	l.wantRows("t", "7")
}

func TestALargeSideLeavesRoomInACommit(t *testing.T) {
	l := newLake(t)
	l.file("side.csv", "n,name\n1,one\n2,two\n")
	l.file("in/a.csv", "n\n1\n")
	l.file("in/b.csv", "n\n2\n")
	result, err := l.runText(`steps:
  in: {read: {path: "${LAKE}/in"}}
  side: {read: {path: "${LAKE}/side.csv"}}
  named: {from: in, stream_lookup: {lookup: side, on: [n]}}
  out: {from: named, write: {table: "${LAKE}/t"}}`, ingest.RunFileOptions{CommitBytes: 1})
	l.must(err)
	l.wantRows("t", "1,one", "2,two")
	if commits := result.Tables[0].Commits; len(commits) != 2 {
		t.Errorf("made %d commits, want one a file", len(commits))
	}
}
