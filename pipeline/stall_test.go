package pipeline_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ingest/internal/batch"
	"ingest/pipeline"
)

func splitAndRejoin(rows int, out pipeline.Operator) pipeline.Graph {
	return graph(step("in", count(rows, 10)), step("all", blocking, "in"), step("join", lookup, "in", "all"), step("out", out, "join"))
}

func TestAHopHoldsExactlyItsRows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		config := pipeline.Config{RowsetSize: 100, NoMitigation: true}
		mustRun(t, splitAndRejoin(100, &collector{}), config)

		_, err := run(t, splitAndRejoin(101, &collector{}), config)
		want := []pipeline.Wait{
			{Step: "in", For: "join", Hop: "in -> join", Full: true},
			{Step: "join", For: "all", Hop: "all -> join"},
			{Step: "all", For: "in", Hop: "in -> all"},
		}
		if stalled, ok := errors.AsType[*pipeline.DeadlockError](err); !ok || !slices.Equal(stalled.Waits, want) {
			t.Errorf("got %v", err)
		}
	})
}

func TestMitigationSpillsOnlyInADeadlock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		out := &collector{before: func() { time.Sleep(time.Second) }}
		if spilled := mustRun(t, splitAndRejoin(1000, out), pipeline.Config{RowsetSize: 10}); spilled == 0 {
			t.Error("nothing was spilled")
		}
		wantValues(t, out.values(), upTo(1000))

		// This hop is at risk too, but its consumer is only slow.
		inStep := transform(pipeline.Traits{}, func(_ *pipeline.Env, p *port) error {
			for input := 0; ; input = 1 - input {
				rows, err := p.Read(input)
				if err == nil {
					err = p.Emit(rows)
				}
				if err != nil {
					return err
				}
			}
		})
		g := graph(step("in", count(1000, 10)), step("same", same, "in"), step("join", inStep, "in", "same"), step("out", out, "join"))
		if spilled := mustRun(t, g, pipeline.Config{RowsetSize: 10}); spilled != 0 || len(out.values()) != 2000 {
			t.Errorf("%d rows came, and %d bytes were spilled behind a slow sink", len(out.values()), spilled)
		}
	})
}

func TestLookupsThatCross(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var left, right collector
		g := graph(step("a", count(300, 10)), step("b", count(200, 10)), step("ab", lookup, "a", "b"), step("ba", lookup, "b", "a"),
			step("left", &left, "ab"), step("right", &right, "ba"))
		mustRun(t, g, pipeline.Config{RowsetSize: 10})
		wantValues(t, left.values(), upTo(300))
		wantValues(t, right.values(), upTo(200))

		_, err := run(t, g, pipeline.Config{RowsetSize: 10, NoMitigation: true})
		if stalled, ok := errors.AsType[*pipeline.DeadlockError](err); !ok || len(stalled.Waits) != 4 {
			t.Errorf("got %v", err)
		}
	})
}

func TestADeadlockIsFoundWhileOtherStepsRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		idle := operator{pipeline.Traits{Endless: true}, func(*pipeline.Env) pipeline.Plan {
			return pipeline.Plan{Schema: numbers, Run: func(ctx context.Context, _ *port) error { <-ctx.Done(); return ctx.Err() }}
		}}
		g := splitAndRejoin(100, &collector{})
		g.Steps = append(g.Steps, step("idle", idle))
		start := time.Now()
		_, err := run(t, g, pipeline.Config{RowsetSize: 10, NoMitigation: true})
		if _, ok := errors.AsType[*pipeline.DeadlockError](err); !ok || time.Since(start) > 0 {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
}

func TestDetectionAndMitigationAreSeparate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := splitAndRejoin(100, &collector{})
		mustRun(t, g, pipeline.Config{RowsetSize: 10, NoDetection: true})

		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := pipeline.Run(ctx, g, pipeline.Config{RowsetSize: 10, NoDetection: true, NoMitigation: true}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestRunningOutOfSpillSpaceNamesTheHop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := run(t, splitAndRejoin(1000, &collector{}), pipeline.Config{RowsetSize: 10, Spill: pipeline.NewSpillDir(t.TempDir(), 2000)})
		if !errors.Is(err, batch.ErrSpillQuota) || !strings.Contains(err.Error(), "hop in -> join") {
			t.Errorf("got %v", err)
		}
	})
}

func feedback(s pipeline.Step, from string) pipeline.Step {
	s.Inputs = append(s.Inputs, pipeline.Input{From: from, Feedback: true})
	return s
}

func TestALoopEndsWhenNoBatchIsInFlight(t *testing.T) {
	// Each number begets its two children in a binary tree, so the loop holds far more than its rowsets.
	const nodes = 2000
	children := each(func(n int64) []int64 {
		return slices.DeleteFunc([]int64{2*n + 1, 2*n + 2}, func(child int64) bool { return child >= nodes })
	})
	for _, kind := range []pipeline.RowsetKind{pipeline.BlockingRowset, pipeline.BatchingRowset, pipeline.SingleRowRowset} {
		synctest.Test(t, func(t *testing.T) {
			var out collector
			g := graph(step("root", count(1, 1)), feedback(step("nodes", union, "root"), "known"), step("children", children, "nodes"),
				step("side", count(50, 5)), step("known", lookup, "children", "side"), step("out", &out, "nodes"))
			mustRun(t, g, pipeline.Config{Rowset: kind, RowsetSize: 2, NoMitigation: true, NoDetection: true})
			wantValues(t, slices.Sorted(slices.Values(out.values())), upTo(nodes))
		})
	}
}
