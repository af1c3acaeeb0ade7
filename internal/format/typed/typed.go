// Package typed makes a format.Reader of a file that states its own types, as Parquet, Avro and Arrow files do.
//   - Only the columns that the target has are asked for.
//   - Values are converted without loss, and text is checked to be UTF-8.
//   - Every error names the file.
package typed

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
	"ingest/internal/schema/infer"
)

// File is a file whose schema has been read.
type File interface {
	Schema() *arrow.Schema
	// Stream starts a pass over some columns, given by ascending index.
	Stream(budget *batch.Budget, columns []int) Stream
}

// Stream is one pass over a file.
type Stream interface {
	// Next returns the parts in order, then io.EOF, under the rules of format.Reader.
	Next(ctx context.Context) (Part, error)
	Close()
}

// Part is some rows that can be decoded beside others.
type Part interface {
	// Decode returns the chosen columns, with row numbers as lines.
	Decode(ctx context.Context) (batch.Batch, error)
	// Bytes is the part's share of the file's size.
	Bytes() int64
}

// Open returns a reader of the file that open finds in the input.
func Open[F File](in format.Input, opts format.Options, open func(io.ReaderAt, int64) (F, error)) (_ format.Reader, err error) {
	r := &reader{origin: in.Origin, opts: opts}
	defer r.contain(&err)
	file, err := open(in.Data, in.Size)
	if err != nil {
		return nil, r.named(err)
	}
	if file.Schema().NumFields() == 0 {
		return nil, r.named(errors.New("it has no columns"))
	}
	r.file = file
	return r, nil
}

type reader struct {
	origin  *batch.Origin
	opts    format.Options
	file    File
	columns []int
	plan    *conform.Plan
	stream  Stream
}

func (r *reader) named(err error) error { return fmt.Errorf("%s: %w", r.origin.Name, err) }

// contain turns a panic into an error. Arrow's readers and arrays meet damaged data that way.
func (r *reader) contain(err *error) {
	if cause := recover(); cause != nil {
		*err = r.named(fmt.Errorf("cannot be read, and may be damaged: %v", cause))
	}
}

func (r *reader) Observe(ctx context.Context, into *infer.Inference, whole bool) (err error) {
	defer r.contain(&err)
	fields := r.file.Schema().Fields()
	if whole {
		if err := r.keepTimesExact(ctx, fields); err != nil {
			return r.named(err)
		}
	}
	if err := into.AddSchema(arrow.NewSchema(fields, nil)); err != nil {
		return r.named(err)
	}
	return nil
}

// keepTimesExact makes text of the dates and timestamps in each column that has one that
// a table cannot hold, such as nanoseconds. All other types are settled by the schema alone.
func (r *reader) keepTimesExact(ctx context.Context, fields []arrow.Field) error {
	var columns []int
	var converters []*conform.Converter
	for i, f := range fields {
		stored, err := schema.StorableField(f)
		if err != nil || schema.SameType(timesAsText(stored.Type), stored.Type) {
			continue
		}
		converter, err := conform.NewConverter(f.Type, stored.Type, conform.Options{Budget: r.opts.Budget})
		if err != nil {
			return err
		}
		columns, converters = append(columns, i), append(converters, converter)
	}
	stream := r.file.Stream(r.opts.Budget, columns)
	defer stream.Close()
	for len(columns) > 0 {
		part, err := stream.Next(ctx)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file cut short.
			break
		} else if err != nil {
			return err
		}
		b, err := part.Decode(ctx)
		if err != nil {
			return err
		}
		for i, column := range b.Record.Columns() {
			converted, failures := converters[i].Convert(column)
			if converted.Release(); len(failures) > 0 {
				fields[columns[i]].Type = timesAsText(fields[columns[i]].Type)
			}
		}
		b.Release()
	}
	return nil
}

func timesAsText(t arrow.DataType) arrow.DataType {
	if t = schema.Logical(t); t.ID() == arrow.TIMESTAMP || t.ID() == arrow.DATE32 || t.ID() == arrow.DATE64 {
		return arrow.BinaryTypes.String
	}
	children := schema.Children(t)
	for i := range children {
		children[i].Type = timesAsText(children[i].Type)
	}
	return schema.WithChildren(t, children)
}

func (r *reader) Start(target *arrow.Schema, ignoreUnknown bool) (missing []string, err error) {
	r.closeStream()
	fields := r.file.Schema().Fields()
	var chosen []arrow.Field
	r.columns = nil
	for i, at := range schema.Match(target.Fields(), schema.OriginalNames(fields)) {
		if at >= 0 || !ignoreUnknown {
			r.columns, chosen = append(r.columns, i), append(chosen, fields[i])
		}
	}
	r.plan, err = conform.New(arrow.NewSchema(chosen, nil), target, conform.Options{
		Budget: r.opts.Budget, Zone: r.opts.Timezone, DateOrder: r.opts.DateOrder, Declared: r.opts.Declared,
		Untrusted: true, IgnoreUnknown: ignoreUnknown, Reject: r.opts.Reject,
	})
	if unknown, ok := errors.AsType[*conform.UnknownColumnError](err); ok {
		return nil, &format.UnknownColumnError{Origin: r.origin, Column: unknown.Column}
	}
	if clash, ok := errors.AsType[*conform.TypeError](err); ok {
		// As a misfit, it lets a new table widen the column.
		return nil, &batch.BadRowError{Origin: r.origin, Reason: clash.Error(), Misfit: true}
	}
	if err != nil {
		return nil, r.named(err)
	}
	return r.plan.Missing(), nil
}

func (r *reader) Next(ctx context.Context) (_ format.Chunk, err error) {
	defer r.contain(&err)
	if r.stream == nil {
		r.stream = r.file.Stream(r.opts.Budget, r.columns)
	}
	part, err := r.stream.Next(ctx)
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file cut short.
		return nil, io.EOF
	} else if err != nil {
		return nil, r.named(err)
	}
	return chunk{Part: part, reader: r}, nil
}

func (r *reader) closeStream() {
	if r.stream != nil {
		r.stream.Close()
		r.stream = nil
	}
}

func (r *reader) Close() error {
	r.closeStream()
	return nil
}

type chunk struct {
	Part
	reader *reader
}

func (c chunk) Decode(ctx context.Context, _ *format.Scratch, emit func(batch.Batch) error) error {
	converted, err := c.convert(ctx)
	if err != nil {
		return err
	}
	return emit(converted)
}

func (c chunk) convert(ctx context.Context) (_ batch.Batch, err error) {
	defer c.reader.contain(&err)
	decoded, err := c.Part.Decode(ctx)
	if err != nil {
		return batch.Batch{}, c.reader.named(err)
	}
	defer decoded.Release()
	decoded.Origin = c.reader.origin
	return c.reader.plan.Apply(decoded)
}

// Choose returns some columns of a record. The caller releases both records.
func Choose(record arrow.Record, columns []int) arrow.Record {
	fields, arrays := make([]arrow.Field, len(columns)), make([]arrow.Array, len(columns))
	for i, column := range columns {
		fields[i], arrays[i] = record.Schema().Field(column), record.Column(column)
	}
	return array.NewRecord(arrow.NewSchema(fields, nil), arrays, record.NumRows())
}
