package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/format/parquetwrite"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
	"ingest/pipeline"
	"ingest/sink"
)

// shape turns the batches of a step's input into those of a table.
type shape struct {
	conform      *conform.Plan
	conformed    *arrow.Schema
	partitioning *boundPartitioning
	// arrange puts computed columns where the table has them.
	arrange *conform.Plan
	stored  *arrow.Schema
	missing []string
}

func (w *appending) newShape(env *pipeline.Env, input *arrow.Schema) (_ *shape, err error) {
	storable, err := schema.Storable(input)
	if err != nil {
		return nil, err
	}
	if err := w.partitioning.checkInput(storable); err != nil {
		return nil, err
	}
	columns := storable
	if w.base != nil {
		if columns = w.partitioning.withoutComputed(w.base); w.mayEvolve() {
			columns = schema.Evolve(columns, storable)
		}
	}
	s := &shape{conformed: columns}
	options := conform.Options{Budget: env.Budget, Reject: env.Reject}
	if s.conform, err = conform.New(input, columns, options); err != nil {
		return nil, explainUnknown(err, columns)
	}
	if s.partitioning, err = w.partitioning.bind(columns); err != nil {
		return nil, err
	}
	s.missing, s.stored = s.conform.Missing(), schema.AssignIDs(s.partitioning.Schema())
	if w.base != nil {
		s.stored = schema.Evolve(w.base, s.partitioning.Schema())
	}
	s.arrange, err = conform.New(s.partitioning.Schema(), s.stored, options)
	return s, err
}

func explainUnknown(err error, columns *arrow.Schema) error {
	if unknown := (*conform.UnknownColumnError)(nil); errors.As(err, &unknown) {
		return fmt.Errorf("column %q is not in the table; add it with --evolve, or leave it out with --select%s",
			unknown.Column, suggestColumn(unknown.Column, columns))
	}
	return err
}

// apply borrows b.
func (s *shape) apply(env *pipeline.Env, b batch.Batch) (batch.Batch, error) {
	typed, err := s.conform.Apply(b)
	if err != nil {
		return batch.Batch{}, err
	}
	defer typed.Release()
	extended, err := s.partitioning.Apply(env.Budget, typed, env.Reject)
	if err != nil {
		return batch.Batch{}, err
	}
	defer extended.Release()
	return s.arrange.Apply(extended)
}

func (w *appending) prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (_ *pipeline.Plan, err error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	if w.shape, err = w.newShape(env, inputs[0]); err != nil {
		return nil, err
	}
	if preview := w.attempt.preview; preview != nil {
		return preview.plan(env, w.shape), nil
	}
	var files *sink.Writer
	return &pipeline.Plan{
		Init: func(ctx context.Context) (err error) {
			files, err = w.newSink(ctx, env)
			return err
		},
		Run: func(ctx context.Context, port *pipeline.Port) error {
			return port.Each(0, func(b batch.Batch) error { return w.write(ctx, env, files, b) })
		},
		End: func(ctx context.Context, _ *pipeline.Port) (err error) {
			w.files, err = files.Finish(ctx)
			return err
		},
		Close: func() error {
			if files != nil {
				files.Abort()
			}
			return nil
		},
	}, nil
}

func (w *appending) newSink(ctx context.Context, env *pipeline.Env) (*sink.Writer, error) {
	settings := w.table.log.Settings().WithDefaults()
	compression, err := parquetwrite.ParseCompression(cmp.Or(w.opts.Compression, settings.Compression))
	if err != nil {
		return nil, err
	}
	return sink.New(ctx, sink.Options{
		Schema: w.shape.stored, PartitionBy: w.shape.partitioning.columns,
		Instant: w.tx.Instant(), Stage: w.tx.Stage, SourceIndex: w.sourceIndex,
		FileBytes: settings.FileBytes, Compression: compression,
		Budget: env.Budget, Spill: env.Spill, Reject: env.Reject,
	})
}

func (w *appending) write(ctx context.Context, env *pipeline.Env, files *sink.Writer, b batch.Batch) error {
	admitted, err := w.admits(b)
	if err != nil {
		return err
	}
	if !admitted {
		// The sink orders batches by Seq, so it must see each number.
		b.Record, b.Lines = b.Record.NewSlice(0, 0), batch.Lines{}
		defer b.Release()
	}
	shaped, err := w.shape.apply(env, b)
	if err != nil {
		return err
	}
	defer shaped.Release()
	return files.Write(ctx, shaped)
}
