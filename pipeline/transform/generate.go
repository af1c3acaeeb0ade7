package transform

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// Generate makes rows whose column id counts from 1.
type Generate struct {
	Rows    int64      `yaml:"rows" required:"true" doc:"How many rows to make."`
	Columns spec.Pairs `yaml:"columns" expr:"true" doc:"More columns, as in compute."`
}

// Traits implements pipeline.Operator.
func (Generate) Traits() pipeline.Traits { return pipeline.Traits{Parallel: true} }

// Prepare implements pipeline.Operator.
func (g Generate) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 0); err != nil {
		return nil, err
	}
	if g.Rows < 0 {
		return nil, blame("rows", errors.New("it cannot be negative"))
	}
	list, err := parsePairs(g.Columns)
	if err != nil {
		return nil, blame("columns", err)
	}
	counted := arrow.NewSchema([]arrow.Field{schema.NewField("id", int64Type)}, nil)
	projection, err := list.Extend(counted)
	if err != nil {
		return nil, blame("columns", err)
	}
	origin, made := &pipeline.Origin{Name: env.Step}, int64(0)
	return &pipeline.Plan{Schema: projection.Schema(), Run: func(_ context.Context, port *pipeline.Port) error {
		for {
			var first, count int64
			err := port.Take(func() error {
				if first, count = made+1, min(g.Rows-made, batchRows); count == 0 {
					return io.EOF
				}
				made += count
				return nil
			})
			if err != nil {
				return err
			}
			ids := newBatch(counted, int64Array(env.Budget, int(count), func(i int) int64 { return first + int64(i) }))
			ids.Origin, ids.Lines.First = origin, first
			out, err := projection.Apply(env.Budget, ids, env.Reject)
			if ids.Release(); err == nil {
				err = port.Emit(out)
			}
			if err != nil {
				return err
			}
		}
	}}, nil
}
