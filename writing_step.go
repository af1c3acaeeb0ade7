package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/sink"
	"ingest/sink/mutate"
)

// errEmptyOverwrite keeps a failed export from wiping a table.
var errEmptyOverwrite = errors.New("the input has no rows, so nothing was overwritten; ingest delete removes rows")

func (w *writing) prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (_ *pipeline.Plan, err error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	if w.shape, err = w.newShape(env, inputs[0]); err != nil {
		return nil, err
	}
	if w.table.log == nil {
		if w.asked, err = w.definition().bind(w.shape.stored, w.shape.partitioning.stored); err != nil {
			return nil, err
		}
	}
	if preview := w.attempt.preview; preview != nil {
		return preview.plan(w.shape), nil
	}
	var files mutate.Writer
	return &pipeline.Plan{
		Init: func(ctx context.Context) (err error) {
			files, err = w.newSink(ctx, env)
			return err
		},
		Run: func(ctx context.Context, port *pipeline.Port) error {
			return port.Each(0, func(b batch.Batch) error { return w.write(ctx, files, b) })
		},
		End: func(ctx context.Context, _ *pipeline.Port) error {
			return w.finishFiles(ctx, files)
		},
		Close: func() error {
			if files != nil {
				files.Abort()
			}
			return nil
		},
	}, nil
}

func (w *writing) newSink(ctx context.Context, env *pipeline.Env) (mutate.Writer, error) {
	opts := sink.OptionsFor(w.table.log, w.tx)
	opts.Schema, opts.SourceIndex = w.shape.stored, w.sourceIndex
	opts.Budget, opts.Spill, opts.Reject = env.Budget, env.Spill, env.Reject
	opts.Compression = cmp.Or(w.compression, opts.Compression)
	if w.mutation != nil {
		return w.mutation.NewWriter(ctx, opts, w.absent)
	}
	files, err := sink.New(ctx, opts)
	if err != nil {
		return nil, err
	}
	return files, nil
}

func (w *writing) finishFiles(ctx context.Context, files mutate.Writer) (err error) {
	for _, e := range w.claimed {
		if e.replaces {
			w.mutation.Replace(e.key)
		}
	}
	if w.op() == opOverwrite && len(w.claimed) > 0 && w.rows.Load() == 0 {
		return errEmptyOverwrite
	}
	w.files, err = files.Finish(ctx)
	return err
}

// absent names the table's columns that an input lacks, which an upsert leaves as they are.
func (w *writing) absent(origin *batch.Origin) (columns []string) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	fields := w.shape.stored.Fields()
	for _, name := range slices.Concat(w.shape.missing, w.missing[origin]) {
		if at := schema.Find(fields, name); at >= 0 {
			columns = append(columns, fields[at].Name)
		}
	}
	return append(columns, w.partitioning.computedFrom(columns)...)
}

func (w *writing) write(ctx context.Context, files mutate.Writer, b batch.Batch) error {
	admitted, err := w.admits(b)
	if err != nil {
		return err
	}
	if !admitted {
		// The sink orders batches by Seq, so it must see each number.
		b.Record, b.Lines = b.Record.NewSlice(0, 0), batch.Lines{}
		defer b.Release()
	}
	shaped, err := w.shape.apply(b)
	if err != nil {
		return err
	}
	defer shaped.Release()
	w.rows.Add(int64(shaped.Rows()))
	return files.Write(ctx, shaped)
}
