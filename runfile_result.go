package ingest

import (
	"context"
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/valuetext"
	"ingest/pipeline"
	"ingest/pipeline/spec"
	"ingest/pipeline/workflow"
)

// The limits of the rows that an action hands on, which are kept in memory.
const (
	maxResultRows  = 100_000
	maxResultBytes = 16 << 20
)

var errResultTooLarge = fmt.Errorf("a result holds at most %d rows and %d MiB; write larger ones to a table", maxResultRows, maxResultBytes>>20)

var resultKind = spec.Kind{
	Name: "result",
	Doc:  "Hands its rows to the workflow that runs the pipeline, for an action's `for_each`.",
	New:  func() pipeline.Operator { return &resultStep{} },
}

// resultStep keeps the rows of the last run that reached their end. A null is left out of its row.
type resultStep struct{ rows []workflow.Row }

func (*resultStep) Traits() pipeline.Traits { return pipeline.Traits{NeedsEnd: true} }

func (r *resultStep) Prepare(_ context.Context, _ *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	var kept resultRows
	keep := func(rows pipeline.Batch) error {
		for i := range rows.Rows() {
			row := workflow.Row{}
			for c, column := range rows.Record.Columns() {
				if !valuetext.IsNull(column, i) {
					row[inputs[0].Field(c).Name] = valuetext.Of(column, i)
				}
			}
			if err := kept.add(row); err != nil {
				return err
			}
		}
		return nil
	}
	return &pipeline.Plan{
		Run: func(_ context.Context, port *pipeline.Port) error { return port.Each(0, keep) },
		End: func(context.Context, *pipeline.Port) error { r.rows = kept.rows; return nil },
	}, nil
}

// resultRows collects rows within the limits.
type resultRows struct {
	rows  []workflow.Row
	bytes int
}

func (r *resultRows) add(row workflow.Row) error {
	for name, value := range row {
		r.bytes += len(name) + len(value)
	}
	if len(r.rows) == maxResultRows || r.bytes > maxResultBytes {
		return errResultTooLarge
	}
	r.rows = append(r.rows, row)
	return nil
}
