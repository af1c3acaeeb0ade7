package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/pipeline"
)

var errBroken = errors.New("broken")

func TestCopiesKeepOrderOnEveryRowset(t *testing.T) {
	for _, kind := range []pipeline.RowsetKind{pipeline.BlockingRowset, pipeline.BatchingRowset, pipeline.SingleRowRowset} {
		synctest.Test(t, func(t *testing.T) {
			uneven := keep(func(n int64) bool {
				time.Sleep(time.Duration(n*7919%13) * time.Millisecond)
				return n/20%2 == 0
			})
			var left, right collector
			mustRun(t, graph(step("left", &left, "some"), step("some", uneven, "in"), step("in", count(500, 7)), step("right", &right, "in")),
				pipeline.Config{Rowset: kind, RowsetSize: 20})
			wantValues(t, left.values(), slices.DeleteFunc(upTo(500), func(n int64) bool { return n/20%2 != 0 }))
			wantValues(t, right.values(), upTo(500))
		})
	}
}

func TestCopiesWorkSideBySide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := keep(func(int64) bool { time.Sleep(time.Second); return true })
		quiet := transform(pipeline.Traits{}, func(env *pipeline.Env, p *port) (err error) {
			for n := range int64(30) {
				err = errors.Join(err, p.Emit(rowsOf(env, n)))
			}
			return err
		})
		start := time.Now()
		mustRun(t, graph(step("in", quiet), step("slow", slow, "in"), step("out", &collector{}, "slow")), pipeline.Config{})
		if took := time.Since(start); took != 10*time.Second {
			t.Errorf("3 copies took %v for 30 seconds of work", took)
		}
	})
}

func TestSlowSinkHoldsBackTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var emitted, written, lead atomic.Int64
		meter := keep(func(int64) bool { lead.Store(max(lead.Load(), emitted.Add(1)-written.Load())); return true })
		out := &collector{before: func() { time.Sleep(time.Second); written.Add(5) }}
		figures, err := run(t, graph(step("in", count(1000, 5)), step("meter", meter, "in"), step("out", out, "meter")), pipeline.Config{RowsetSize: 10})
		if err != nil {
			t.Fatal(err)
		}
		if most := int64(10 + 3*5 + 3*5); lead.Load() > most {
			t.Errorf("the source got %d rows ahead; the rowset and the copies hold %d", lead.Load(), most)
		}
		if in := figures[0]; in.RowsOut != 1000 || in.WaitedForOutput < time.Minute || in.BytesSpilled != 0 || figures[2].RowsIn != 1000 {
			t.Errorf("figures: %+v", figures)
		}
	})
}

func TestAFailureEndsEveryStepAndLeavesNothing(t *testing.T) {
	fail := func(context.Context, *port) error { return errBroken }
	failLate := func(_ context.Context, p *port) error {
		return p.Each(0, func(rows pipeline.Batch) error {
			if rows.Seq == 20 {
				return errBroken
			}
			return nil
		})
	}
	succeed := func(context.Context, *port) error { return nil }
	for name, test := range map[string]struct {
		plan pipeline.Plan
		want string
	}{
		"begin":   {pipeline.Plan{Begin: fail, Run: succeed}, "broken"},
		"run":     {pipeline.Plan{Run: failLate}, "broken"},
		"end":     {pipeline.Plan{Run: succeed, End: fail}, "broken"},
		"close":   {pipeline.Plan{Run: succeed, Close: func() error { return errBroken }}, "broken"},
		"barrier": {pipeline.Plan{Run: succeed, Barrier: func(context.Context, *port, pipeline.Barrier) error { return errBroken }}, "broken"},
		"own EOF": {pipeline.Plan{Run: func(context.Context, *port) error { return io.EOF }}, "EOF"},
		"panic": {pipeline.Plan{Run: func(_ context.Context, p *port) error {
			return p.Each(0, func(pipeline.Batch) error { panic("oops") })
		}}, "panic: oops"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				bad := operator{pipeline.Traits{Parallel: true}, func(*pipeline.Env) pipeline.Plan { return test.plan }}
				_, err := run(t, graph(step("in", count(500, 5)), step("all", blocking, "in"), step("join", lookup, "in", "all"), step("bad", bad, "join")),
					pipeline.Config{RowsetSize: 5})
				if err == nil || !strings.HasPrefix(err.Error(), `step "bad": `+test.want) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestCopiesReportTheEarliestBadRow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad := transform(pipeline.Traits{Parallel: true}, func(_ *pipeline.Env, p *port) error {
			return p.Each(0, func(rows pipeline.Batch) error {
				time.Sleep(time.Duration(10-rows.Seq) * time.Millisecond)
				return fmt.Errorf("batch %d", rows.Seq)
			})
		})
		if _, err := run(t, graph(step("in", count(9, 1)), step("bad", bad, "in")), pipeline.Config{}); fmt.Sprint(err) != `step "bad": batch 0` {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFailingInitMovesNoRow(t *testing.T) {
	var calls []string
	noting := func(initErr error, schema *arrow.Schema) operator {
		return operator{plan: func(env *pipeline.Env) pipeline.Plan {
			note := func(what string) { calls = append(calls, what+" "+env.Step) }
			return pipeline.Plan{
				Schema: schema,
				Init:   func(context.Context) error { note("init"); return initErr },
				Run:    func(context.Context, *port) error { note("run"); return nil },
				Close:  func() error { note("close"); return nil },
			}
		}}
	}
	hook := func(_ context.Context, e pipeline.Event) error {
		calls = append(calls, fmt.Sprint(e.Point, "/", e.Step, "/", e.Err != nil))
		return nil
	}
	_, err := run(t, graph(step("in", noting(nil, numbers)), step("out", noting(errBroken, nil), "in")), pipeline.Config{Hooks: []pipeline.Hook{hook}})
	want := []string{
		"before prepare//false", "start//false", "before step/in/false", "init in", "before step/out/false", "init out",
		"finish//true", "close out", "close in", "completed//true",
	}
	if !errors.Is(err, errBroken) || !slices.Equal(calls, want) {
		t.Errorf("got %v after %q", err, calls)
	}
}

func TestCancellingEndsTheRunWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, errBroken)
		defer cancel()
		idle := operator{plan: func(*pipeline.Env) pipeline.Plan {
			return pipeline.Plan{Schema: numbers, Run: func(ctx context.Context, _ *port) error { <-ctx.Done(); return nil }}
		}}
		if err := pipeline.Run(ctx, graph(step("in", idle), step("out", &collector{}, "in")), pipeline.Config{}); !errors.Is(err, errBroken) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAStepThatBreaksItsWordFails(t *testing.T) {
	read := func(input int) func(*pipeline.Env, *port) error {
		return func(_ *pipeline.Env, p *port) error { _, err := readAll(p, input); return err }
	}
	emit := func(env *pipeline.Env, p *port) error { return p.Emit(rowsOf(env, 1)) }
	for want, bad := range map[string]operator{
		"reads input 0 too early":          transform(pipeline.Traits{Order: pipeline.SidesFirst}, read(0)),
		"emits before its side inputs":     transform(pipeline.Traits{Order: pipeline.SidesFirst}, emit),
		"calls Read rather than ReadAny":   transform(pipeline.Traits{Order: pipeline.AsReady}, read(0)),
		"emits before its input has ended": transform(pipeline.Traits{Blocking: true}, emit),
		"reads input 2, but has 2":         transform(pipeline.Traits{}, read(2)),
		"only a source":                    transform(pipeline.Traits{}, func(_ *pipeline.Env, p *port) error { return p.EmitBarrier(0) }),
		"but its plan declares (s utf8)": {plan: func(env *pipeline.Env) pipeline.Plan {
			text := arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil)
			return pipeline.Plan{Schema: text, Run: func(_ context.Context, p *port) error { return emit(env, p) }}
		}},
	} {
		_, err := run(t, graph(step("a", count(9, 3)), step("b", count(9, 3)), step("bad", bad, "a", "b")), pipeline.Config{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestBarriers(t *testing.T) {
	odd, even := keep(func(n int64) bool { return n%2 == 1 }), keep(func(n int64) bool { time.Sleep(time.Second); return n%2 == 0 })
	for name, test := range map[string]struct {
		steps []pipeline.Step
		want  [][2]int
	}{
		"pass a filter that drops all": {
			[]pipeline.Step{step("last", keep(func(int64) bool { return false }), "in")},
			[][2]int{{4, 0}, {8, 0}, {10, 0}},
		},
		"align where paths meet": {
			[]pipeline.Step{step("odd", odd, "in"), step("even", even, "in"), step("last", union, "odd", "even")},
			[][2]int{{4, 4}, {8, 8}, {10, 10}},
		},
		"wait for rows that a step holds back": {
			[]pipeline.Step{step("all", blocking, "in"), step("last", union, "in", "all")},
			[][2]int{{4, 20}, {8, 20}, {10, 20}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				out := &collector{before: func() { time.Sleep(time.Millisecond) }}
				mustRun(t, graph(append(test.steps, step("in", count(10, 4)), step("out", out, "last"))...), pipeline.Config{RowsetSize: 2, NoMitigation: true})
				if !slices.Equal(out.barriers, test.want) {
					t.Errorf("progress and rows at each barrier: got %v, want %v", out.barriers, test.want)
				}
			})
		})
	}
}

func BenchmarkHandOff(b *testing.B) {
	source := transform(pipeline.Traits{}, func(env *pipeline.Env, p *port) error {
		rows := rowsOf(env, upTo(8192)...)
		defer rows.Release()
		for range b.N {
			rows.Retain()
			if err := p.Emit(rows); err != nil {
				return err
			}
		}
		return nil
	})
	sink := operator{pipeline.Traits{Parallel: true}, func(*pipeline.Env) pipeline.Plan {
		return pipeline.Plan{Run: func(_ context.Context, p *port) error { return p.Each(0, func(pipeline.Batch) error { return nil }) }}
	}}
	if err := pipeline.Run(b.Context(), graph(step("in", source), step("out", sink, "in")), pipeline.Config{}); err != nil {
		b.Fatal(err)
	}
}
