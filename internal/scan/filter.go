package scan

import (
	"context"
	"errors"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema/conform"
	"ingest/internal/valuetext"
)

// planFor converts rows of a stored schema to the input columns.
func (s *Scan) planFor(stored *arrow.Schema) (*conform.Plan, error) {
	return conform.New(stored, s.input, conform.Options{Budget: s.opts.Budget, Stored: true, IgnoreUnknown: true})
}

func (s *Scan) readProduced(ctx context.Context, emit func(batch.Batch) error) error {
	plan, err := s.planFor(s.opts.Schema)
	if err != nil {
		return err
	}
	return s.produce(ctx, func(stored batch.Batch) error {
		b, err := s.refine(plan, stored)
		if err != nil {
			return err
		}
		defer b.Release()
		return emit(b)
	})
}

// refine returns the chosen rows and columns of a stored batch. The caller releases both.
func (s *Scan) refine(plan *conform.Plan, stored batch.Batch) (batch.Batch, error) {
	in, err := plan.Apply(stored)
	if err != nil {
		return batch.Batch{}, err
	}
	defer func() { in.Release() }()
	if s.opts.Seen != nil {
		rows, err := s.unseenRows(in.Record.Column(s.commitTime))
		if err != nil {
			return batch.Batch{}, err
		}
		in = s.keep(in, rows)
	}
	columns := make([]arrow.Array, len(s.chosen))
	for i := range columns {
		columns[i] = in.Record.Column(i)
		columns[i].Retain()
	}
	out := in
	out.Record = batch.NewRecord(s.output, columns, in.Rows())
	if s.where == nil {
		return out, nil
	}
	rows, err := s.where.Matches(s.opts.Budget, in, nil)
	if err != nil {
		out.Release()
		return batch.Batch{}, err
	}
	return s.keep(out, rows), nil
}

// keep exchanges a batch for some of its rows.
func (s *Scan) keep(b batch.Batch, rows []int32) batch.Batch {
	if len(rows) == b.Rows() {
		return b
	}
	defer b.Release()
	return batch.Take(s.opts.Budget, b, rows)
}

func (s *Scan) unseenRows(commitTimes arrow.Array) ([]int32, error) {
	if commitTimes.NullN() > 0 {
		return nil, errors.New("the table does not record the commit of each row, which --since needs: it was written with hoodie.populate.meta.fields=false")
	}
	var rows []int32
	var instant []byte
	last, seen, text := "", false, valuetext.Text(commitTimes)
	for row := range commitTimes.Len() {
		if instant = text(instant[:0], row); string(instant) != last {
			last = string(instant)
			seen = s.opts.Seen(last)
		}
		if !seen {
			rows = append(rows, int32(row))
		}
	}
	return rows, nil
}
