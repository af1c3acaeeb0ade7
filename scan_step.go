package ingest

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// ReadTable returns a source of the rows of a table, as they are when the run starts.
func ReadTable(location string, opts ScanOptions) pipeline.Operator {
	return &readTable{Location: location, ScanOptions: opts}
}

type readTable struct {
	coordinated
	Location string
	ScanOptions
}

func (*readTable) Traits() pipeline.Traits { return pipeline.Traits{} }

// preparer returns the step's Prepare for a run with the given options.
func (r *readTable) preparer(opts Options) prepareFunc {
	return func(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
		if err := pipeline.WantInputs(inputs, 0); err != nil {
			return nil, err
		}
		table, err := Open(ctx, r.Location, opts)
		if err != nil {
			return nil, err
		}
		s, err := table.Scan(ctx, r.ScanOptions)
		if err != nil {
			return nil, err
		}
		if s.Schema().NumFields() == 0 {
			return nil, fmt.Errorf("the table %s has no columns yet; load into it first", r.Location)
		}
		query, err := s.query.Narrow(wantedColumns(s.Schema(), env.Wanted))
		if err != nil {
			return nil, err
		}
		return &pipeline.Plan{
			Schema: query.Schema(),
			Run: func(ctx context.Context, port *pipeline.Port) error {
				return query.Each(ctx, func(b batch.Batch) error {
					b.Retain()
					return port.Emit(b)
				})
			},
		}, nil
	}
}

// wantedColumns returns the columns that later steps use. If they name one that is not there,
// all are kept, so that their error can suggest the right one.
func wantedColumns(s *arrow.Schema, wanted pipeline.Wanted) []int {
	fields := s.Fields()
	var columns []int
	for _, name := range wanted {
		columns = append(columns, schema.Find(fields, name))
	}
	if wanted == nil || slices.Contains(columns, -1) {
		for i := range fields {
			columns = append(columns, i)
		}
	}
	slices.Sort(columns)
	return slices.DeleteFunc(slices.Compact(columns), func(column int) bool { return column < 0 })
}
