package ingest

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/format/output"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// previewRows is how many rows a Preview holds.
const previewRows = 10

// errPreviewed ends a rehearsal that has seen enough.
var errPreviewed = errors.New("the preview has seen enough")

// Preview is what a load would write. Release it when done.
type Preview struct {
	// Schema lists the columns as InputOptions.Schema takes them, without those that partitioning adds.
	Schema string
	// Partial means that the input is large, and later values may yet widen a type or be refused.
	Partial bool

	columns *arrow.Schema
	budget  *batch.Budget
	mu      sync.Mutex
	first   []batch.Batch
}

// PreviewLoad rehearses a load on up to 256 MiB of its input, loaded before or not, and writes nothing.
func PreviewLoad(ctx context.Context, sources []string, table string, opts LoadOptions) (*Preview, error) {
	graph, err := opts.graph(sources, table)
	if err != nil {
		return nil, err
	}
	var preview *Preview
	opts.Run.CommitEvery, opts.Run.CommitBytes = 0, 0
	err = withCheckingRun(ctx, graph, opts.Run, func(r *run) (err error) {
		for err == nil {
			r.preview = &Preview{budget: r.opts.Engine.Budget}
			if err = r.newAttempt().rehearse(ctx); err == nil {
				preview, r.preview.Partial = r.preview, r.preview.Partial || r.window != nil
				break
			}
			r.preview.Release()
			err = r.recover(ctx, err)
		}
		return err
	})
	return preview, withoutStep(err)
}

func (a *attempt) rehearse(ctx context.Context) error {
	defer a.end(ctx, false)
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	a.progress.report = func(p Progress) {
		if p.Bytes > studiedBytes && p.Bytes < p.TotalBytes {
			stop(errPreviewed)
		}
	}
	a.progress.now, a.progress.kept = Progress{}, Progress{}
	for _, f := range a.feeds {
		a.progress.expect(f.waiting)
	}
	prepared, err := a.prepare(ctx)
	if err != nil {
		return err
	}
	err = prepared.Run(ctx)
	if a.preview.Partial = err != nil && errors.Is(context.Cause(ctx), errPreviewed); a.preview.Partial {
		return nil
	}
	if err != nil {
		return err
	}
	return a.quarantine.checkLimits()
}

// plan takes the place of the step that would write batches of the given shape.
func (p *Preview) plan(s *shape) *pipeline.Plan {
	p.Schema, p.columns = schema.Format(s.conformed), s.stored
	return &pipeline.Plan{Run: func(_ context.Context, port *pipeline.Port) error {
		return port.Each(0, func(b batch.Batch) error {
			shaped, err := s.apply(b)
			if err != nil {
				return err
			}
			defer shaped.Release()
			p.keep(shaped)
			return nil
		})
	}}
}

// keep holds the start of each of the first batches, which may come in any order.
func (p *Preview) keep(b batch.Batch) {
	if b.Seq >= previewRows {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	rows, columns := min(previewRows, b.Rows()), make([]arrow.Array, p.columns.NumFields())
	for i := range columns {
		columns[i] = array.NewSlice(b.Record.Column(i), 0, int64(rows))
	}
	p.first = append(p.first, batch.Batch{Seq: b.Seq, Record: batch.NewRecord(p.columns, columns, rows)})
	slices.SortFunc(p.first, func(a, b batch.Batch) int { return int(a.Seq - b.Seq) })
}

// WriteRows prints the first rows as csv, jsonl, or a table for a terminal.
func (p *Preview) WriteRows(w io.Writer, format string) error {
	out, err := output.New(w, format, p.columns, output.Options{Budget: p.budget})
	if err != nil {
		return err
	}
	left := int64(previewRows)
	for _, b := range p.first {
		if b.Record = b.Record.NewSlice(0, min(left, b.Record.NumRows())); err == nil {
			err = out.Write(b)
		}
		left -= b.Record.NumRows()
		b.Release()
	}
	return errors.Join(err, out.Close())
}

// Release frees the rows.
func (p *Preview) Release() {
	for _, b := range p.first {
		b.Release()
	}
	p.first = nil
}
