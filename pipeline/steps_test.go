package pipeline_test

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/pipeline"
)

// The steps of these tests work on one column of integers.
var numbers = arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)

type (
	port = pipeline.Port
)

func rowsOf(env *pipeline.Env, values ...int64) pipeline.Batch {
	builder := array.NewInt64Builder(env.Budget)
	defer builder.Release()
	builder.AppendValues(values, nil)
	return pipeline.Batch{Record: batch.NewRecord(numbers, []arrow.Array{builder.NewArray()}, len(values))}
}

func valuesOf(rows pipeline.Batch) []int64 { return rows.Record.Column(0).(*array.Int64).Int64Values() }

func upTo(n int) []int64 {
	values := make([]int64, n)
	for i := range values {
		values[i] = int64(i)
	}
	return values
}

// operator is a step written in place.
type operator struct {
	traits pipeline.Traits
	plan   func(env *pipeline.Env) pipeline.Plan
}

func (o operator) Traits() pipeline.Traits { return o.traits }

func (o operator) Prepare(_ context.Context, env *pipeline.Env, _ []*arrow.Schema) (*pipeline.Plan, error) {
	plan := o.plan(env)
	return &plan, nil
}

func transform(traits pipeline.Traits, run func(env *pipeline.Env, p *port) error) operator {
	return operator{traits, func(env *pipeline.Env) pipeline.Plan {
		return pipeline.Plan{Schema: numbers, Run: func(_ context.Context, p *port) error { return run(env, p) }}
	}}
}

func step(name string, op pipeline.Operator, from ...string) pipeline.Step {
	return pipeline.Step{Name: name, Operator: op, Inputs: pipeline.From(from...), Copies: 3}
}

func graph(steps ...pipeline.Step) pipeline.Graph { return pipeline.Graph{Name: "test", Steps: steps} }

// count emits 0 to n-1 in batches of size rows, and after each a barrier with the rows so far.
func count(n, size int) operator {
	return operator{pipeline.Traits{Parallel: true}, func(env *pipeline.Env) pipeline.Plan {
		left := upTo(n)
		return pipeline.Plan{Schema: numbers, Run: func(_ context.Context, p *port) error {
			for {
				var values []int64
				err := p.Take(func() error {
					if len(left) == 0 {
						return io.EOF
					}
					values, left = left[:min(size, len(left))], left[min(size, len(left)):]
					return nil
				})
				if err != nil {
					return err
				}
				if err := errors.Join(p.Emit(rowsOf(env, values...)), p.EmitBarrier(int(values[len(values)-1]+1))); err != nil {
					return err
				}
			}
		}}
	}}
}

// each replaces every number by any number of others.
func each(replace func(int64) []int64) pipeline.RowByRow {
	return func(env *pipeline.Env, _ *arrow.Schema) (*arrow.Schema, pipeline.BatchFunc, error) {
		return numbers, func(_ context.Context, in pipeline.Batch) (pipeline.Batch, error) {
			var out []int64
			for _, n := range valuesOf(in) {
				out = append(out, replace(n)...)
			}
			return rowsOf(env, out...), nil
		}, nil
	}
}

func keep(wanted func(int64) bool) pipeline.RowByRow {
	return each(func(n int64) []int64 { return slices.DeleteFunc([]int64{n}, func(int64) bool { return !wanted(n) }) })
}

var same = each(func(n int64) []int64 { return []int64{n} })

var union = transform(pipeline.Traits{Order: pipeline.AsReady, RowByRow: true, Parallel: true}, func(_ *pipeline.Env, p *port) error {
	for {
		rows, _, err := p.ReadAny()
		if err == nil {
			err = p.Emit(rows)
		}
		if err != nil {
			return err
		}
	}
})

func readAll(p *port, input int) (all []int64, err error) {
	err = p.Each(input, func(rows pipeline.Batch) error {
		all = append(all, valuesOf(rows)...)
		return nil
	})
	return all, err
}

// blocking emits its input, ten rows at a time, once it has all of it.
var blocking = transform(pipeline.Traits{Blocking: true}, func(env *pipeline.Env, p *port) error {
	all, err := readAll(p, 0)
	for values := range slices.Chunk(all, 10) {
		err = errors.Join(err, p.Emit(rowsOf(env, values...)))
	}
	return err
})

// lookup passes on its main input after it has read its side input.
var lookup = operator{pipeline.Traits{Order: pipeline.SidesFirst, RowByRow: true, Parallel: true}, func(env *pipeline.Env) pipeline.Plan {
	return pipeline.Plan{
		Schema: numbers,
		Begin:  func(_ context.Context, p *port) error { _, err := readAll(p, 1); return err },
		Run: func(_ context.Context, p *port) error {
			return p.Each(0, func(rows pipeline.Batch) error { return p.Emit(rowsOf(env, valuesOf(rows)...)) })
		},
	}
}}

// collector is a sink that puts its batches in order by Seq, as a table's writer does.
type collector struct {
	mu       sync.Mutex
	batches  map[int64][]int64
	barriers [][2]int // the source's progress, and the rows that had come by then
	before   func()   // called for each batch
}

func (c *collector) Traits() pipeline.Traits { return pipeline.Traits{Parallel: true} }

func (c *collector) Prepare(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error) {
	c.batches, c.barriers = map[int64][]int64{}, nil
	return &pipeline.Plan{
		Run: func(_ context.Context, p *port) error {
			return p.Each(0, func(rows pipeline.Batch) error {
				if c.before != nil {
					c.before()
				}
				c.mu.Lock()
				defer c.mu.Unlock()
				c.batches[rows.Seq] = slices.Clone(valuesOf(rows))
				return nil
			})
		},
		Barrier: func(_ context.Context, _ *port, barrier pipeline.Barrier) error {
			c.barriers = append(c.barriers, [2]int{barrier.Progress.(int), len(c.values())})
			return nil
		},
	}, nil
}

func (c *collector) values() (all []int64) {
	for seq := range len(c.batches) {
		all = append(all, c.batches[int64(seq)]...)
	}
	return all
}

// run runs a graph, and fails the test if memory or a spill file is left afterwards.
// Inside synctest.Test, so does a goroutine that is left or a run that hangs.
func run(t *testing.T, g pipeline.Graph, config pipeline.Config) ([]pipeline.StepFigures, error) {
	t.Helper()
	config.Budget = batch.NewCheckedBudget(t, 64<<20)
	folder := t.TempDir()
	if config.Spill == nil {
		config.Spill = pipeline.NewSpillDir(folder, 0)
	}
	prepared, err := pipeline.Prepare(t.Context(), g, config)
	if err != nil {
		return nil, err
	}
	err = prepared.Run(t.Context())
	descriptors, _ := os.ReadDir("/proc/self/fd") // spill files have no names; only Linux lists them here
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink("/proc/self/fd/" + descriptor.Name()); len(target) > len(folder) && target[:len(folder)] == folder {
			t.Errorf("spill file %s is still open", target)
		}
	}
	return prepared.Figures(), err
}

func mustRun(t *testing.T, g pipeline.Graph, config pipeline.Config) (spilled int64) {
	t.Helper()
	figures, err := run(t, g, config)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range figures {
		spilled += f.BytesSpilled
	}
	return spilled
}

func wantValues(t *testing.T, got, want []int64) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %d rows %v\nwant %d rows %v", len(got), got[:min(len(got), 50)], len(want), want[:min(len(want), 50)])
	}
}
