package transform

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// defaultOutput takes the rows that meet no case of a Switch.
const defaultOutput = "default"

// Switch sends each row to the output of the first condition that it meets, or else to "default".
type Switch struct {
	rowByRow
	Cases spec.Pairs `yaml:"cases" required:"true" expr:"true" doc:"A condition for each output, tried in order."`
}

// Prepare implements pipeline.Operator.
func (s Switch) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	outputs, chooser, err := s.bind(inputs[0])
	if err != nil {
		return nil, blame("cases", err)
	}
	return &pipeline.Plan{Schema: inputs[0], Outputs: outputs, Run: func(_ context.Context, port *pipeline.Port) error {
		rows := make([][]int32, len(outputs))
		return port.Each(0, func(in pipeline.Batch) error {
			chosen, err := chooser.Apply(env.Budget, in, env.Reject)
			if err != nil {
				return err
			}
			defer chosen.Release()
			for row, output := range batch.Values[int64](chosen.Record.Column(chooser.Outputs()[0]).Data()) {
				rows[output] = append(rows[output], int32(row))
			}
			kept := leading(inputs[0], chosen)
			defer kept.Release()
			for output := range rows {
				if err := port.EmitTo(output, batch.Take(env.Budget, kept, rows[output])); err != nil {
					return err
				}
				rows[output] = rows[output][:0]
			}
			return nil
		})
	}}, nil
}

// bind makes one CASE of the conditions, which gives each row the number of its output.
func (s Switch) bind(input *arrow.Schema) (outputs []string, chooser *expr.Projection, err error) {
	if len(s.Cases) == 0 {
		return nil, nil, errors.New("give at least one")
	}
	choice := "CASE"
	for i, pair := range s.Cases {
		if pair.Name == defaultOutput || slices.Contains(outputs, pair.Name) {
			return nil, nil, fmt.Errorf("there is already an output named %q", pair.Name)
		}
		condition, err := bindCondition(pair.Value, input)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", pair.Name, err)
		}
		outputs, choice = append(outputs, pair.Name), fmt.Sprintf("%s WHEN %s THEN %d", choice, condition, i)
	}
	bound, err := bindAll([]string{fmt.Sprintf("%s ELSE %d END", choice, len(outputs))}, input)
	if err != nil {
		return nil, nil, err
	}
	return append(outputs, defaultOutput), expr.Append(input, bound...), nil
}

// Needs implements pipeline.Narrower.
func (s Switch) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	for _, pair := range s.Cases {
		downstream = withColumnsOf(downstream, pair.Value)
	}
	return downstream
}

// Union passes on the rows of all inputs as they arrive. Columns match by name,
// and are null for an input that lacks them.
type Union struct{}

// Traits implements pipeline.Operator.
func (Union) Traits() pipeline.Traits {
	return pipeline.Traits{Order: pipeline.AsReady, RowByRow: true, Parallel: true}
}

// Needs implements pipeline.Narrower.
func (Union) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted { return downstream }

// Prepare implements pipeline.Operator.
func (Union) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	output, err := unionSchema(inputs)
	if err != nil {
		return nil, err
	}
	plans := make([]*conform.Plan, len(inputs))
	for i, input := range inputs {
		if plans[i], err = conform.New(input, output, conform.Options{Budget: env.Budget, Reject: env.Reject}); err != nil {
			return nil, pipeline.InputError{Input: i, Err: err}
		}
	}
	return &pipeline.Plan{Schema: output, Run: func(_ context.Context, port *pipeline.Port) error {
		for {
			in, input, err := port.ReadAny()
			if err != nil {
				return err
			}
			out, err := plans[input].Apply(in)
			if in.Release(); err == nil {
				err = port.Emit(out)
			}
			if err != nil {
				return err
			}
		}
	}}, nil
}

func unionSchema(inputs []*arrow.Schema) (*arrow.Schema, error) {
	if len(inputs) == 0 {
		return nil, errors.New(`it has no input; list steps in "from"`)
	}
	fields := inputs[0].Fields()
	for input, s := range inputs {
		for i, at := range schema.Match(fields, schema.OriginalNames(s.Fields())) {
			f := s.Field(i)
			if at < 0 {
				fields = append(fields, schema.WithFieldID(f, 0))
			} else if common := expr.CommonType(fields[at].Type, f.Type); common != nil {
				fields[at].Type = common
			} else {
				return nil, pipeline.InputError{Input: input, Err: fmt.Errorf("column %q is %s here, but %s in an earlier input; cast one of them",
					schema.OriginalName(f), schema.TypeName(f.Type), schema.TypeName(fields[at].Type))}
			}
		}
	}
	return schema.SafeNames(arrow.NewSchema(fields, nil)), nil
}
