package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// ErrWriteAgain means that a Writer's commit was aborted, as when its process stalls for longer
// than the table's writer-timeout, and that it was given too much to keep. No row was added.
var ErrWriteAgain = errors.New("the commit was aborted, and added no row; write the records again")

// errWriterEnded answers a call after Commit or Abort.
var errWriterEnded = errors.New("the writer has been committed or aborted")

const (
	// recordRows is the size of the batches that a large record is cut into, to use every core.
	recordRows = 8192
	// A Writer keeps its records for a replay while they fit in this share of the memory.
	keptShare = 8
)

// Append adds the records, which have one schema, to the table in one commit.
// Columns match the table's by name, and values are converted only without loss.
func (t *Table) Append(ctx context.Context, opts WriteOptions, records ...arrow.Record) (TableResult, error) {
	if len(records) == 0 {
		return TableResult{Table: t.Location()}, nil
	}
	rows := &recordSource{schema: records[0].Schema(), kept: records}
	for _, record := range records {
		if err := rows.check(record); err != nil {
			return TableResult{Table: t.Location()}, err
		}
		rows.given += batch.Bytes(record)
	}
	return t.appendFrom(ctx, rows, opts)
}

func (t *Table) appendFrom(ctx context.Context, rows *recordSource, opts WriteOptions) (TableResult, error) {
	return runToTable(ctx, pipeline.Graph{Name: "append", Steps: []pipeline.Step{
		{Name: "records", Operator: rows},
		{Name: "write", Operator: &writeTable{WriteOptions: opts, table: t}, Inputs: pipeline.From("records")},
	}}, RunOptions{Options: t.opts, Upkeep: t.upkeepOfAppend()})
}

// Writer streams any number of records into one commit, in bounded memory.
type Writer struct {
	rows   *recordSource
	cancel context.CancelCauseFunc
	ending sync.Once
	done   chan struct{}
	result TableResult
	err    error
}

// NewWriter starts a commit of records with the given schema. End it with Commit or Abort;
// the end of ctx aborts it too.
func (t *Table) NewWriter(ctx context.Context, columns *arrow.Schema, opts WriteOptions) *Writer {
	ctx, cancel := context.WithCancelCause(ctx)
	w := &Writer{cancel: cancel, done: make(chan struct{}), rows: &recordSource{
		schema: columns, incoming: make(chan arrow.Record), ended: make(chan struct{}), room: t.budget.Limit() / keptShare,
	}}
	go func() {
		defer close(w.done)
		defer w.rows.forget()
		w.result, w.err = t.appendFrom(ctx, w.rows, opts)
	}()
	return w
}

// Write adds a record, which stays the caller's to release. Records are encoded in the background,
// so a bad one may fail a later Write, or Commit. Write is safe for concurrent use.
func (w *Writer) Write(record arrow.Record) error {
	if err := w.rows.check(record); err != nil {
		return err
	}
	if w.rows.hasEnded() {
		return errWriterEnded
	}
	record.Retain()
	select {
	case w.rows.incoming <- record:
		return nil
	case <-w.done:
		// No error means that the table has the rows of this WriteOptions.ID already.
		record.Release()
		return w.err
	}
}

// Commit makes all the rows visible at once, and returns when they are durable.
func (w *Writer) Commit() (TableResult, error) {
	w.ending.Do(func() { close(w.rows.ended) })
	<-w.done
	w.cancel(nil)
	return w.result, w.err
}

// Abort drops the rows. After Commit it does nothing, so it can be deferred.
func (w *Writer) Abort() {
	w.ending.Do(func() { w.cancel(errWriterEnded) })
	<-w.done
}

// recordSource is a step that emits a program's records, and can do so again while it has kept them all.
type recordSource struct {
	schema *arrow.Schema
	kept   []arrow.Record
	// given is the size of the records, if all were given up front.
	given int64

	incoming chan arrow.Record
	ended    chan struct{}
	room     int64
}

func (*recordSource) Traits() pipeline.Traits { return pipeline.Traits{} }

func (s *recordSource) check(record arrow.Record) error {
	if !slices.EqualFunc(record.Schema().Fields(), s.schema.Fields(), func(a, b arrow.Field) bool {
		return a.Name == b.Name && arrow.TypeEqual(schema.Logical(a.Type), schema.Logical(b.Type))
	}) {
		return fmt.Errorf("a record has the columns (%s), but the commit began with (%s)", schema.Format(record.Schema()), schema.Format(s.schema))
	}
	return nil
}

func (s *recordSource) hasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *recordSource) Prepare(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error) {
	if s.room < 0 {
		return nil, ErrWriteAgain
	}
	fields := s.schema.Fields()
	for i := range fields {
		fields[i].Type = schema.Logical(fields[i].Type)
	}
	return &pipeline.Plan{Schema: arrow.NewSchema(fields, nil), Run: s.run}, nil
}

func (s *recordSource) run(ctx context.Context, port *pipeline.Port) error {
	next := int64(1)
	emit := func(record arrow.Record) error {
		for start := int64(0); start < record.NumRows(); start += recordRows {
			part := record.NewSlice(start, min(start+recordRows, record.NumRows()))
			lines := batch.Lines{First: next}
			next += part.NumRows()
			if err := port.Emit(batch.Batch{Record: part, Lines: lines}); err != nil {
				return err
			}
		}
		return nil
	}
	for _, record := range s.kept {
		if err := emit(record); err != nil {
			return err
		}
	}
	for s.incoming != nil {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-s.ended:
			return nil
		case record := <-s.incoming:
			s.kept = append(s.kept, record)
			s.room -= batch.Bytes(record)
			err := emit(record)
			if s.room < 0 {
				s.forget()
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *recordSource) forget() {
	for _, record := range s.kept {
		record.Release()
	}
	s.kept = nil
}
