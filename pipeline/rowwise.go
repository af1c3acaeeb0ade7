package pipeline

import (
	"context"

	"github.com/apache/arrow/go/v17/arrow"
)

// BatchFunc turns one batch into another. It borrows in, and its caller releases the result,
// so it retains whatever it passes on. A result with a nil Record stands for no rows.
type BatchFunc func(ctx context.Context, in Batch) (Batch, error)

// RowByRow makes an Operator of a function that takes the input's schema and returns the output's
// schema and the work to do on each batch. The step's copies call that work concurrently.
type RowByRow func(env *Env, input *arrow.Schema) (*arrow.Schema, BatchFunc, error)

// Traits implements Operator.
func (RowByRow) Traits() Traits { return Traits{RowByRow: true, Parallel: true} }

// Prepare implements Operator.
func (f RowByRow) Prepare(_ context.Context, env *Env, inputs []*arrow.Schema) (*Plan, error) {
	if err := WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	schema, apply, err := f(env, inputs[0])
	if err != nil {
		return nil, err
	}
	return &Plan{Schema: schema, Run: func(ctx context.Context, port *Port) error {
		return port.Each(0, func(in Batch) error {
			out, err := apply(ctx, in)
			if err != nil {
				return err
			}
			return port.Emit(out)
		})
	}}, nil
}
