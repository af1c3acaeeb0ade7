package ingest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/format/debezium"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
	"ingest/pipeline"
)

// deleteMark is the last column of an upsert's batches, if some of its rows are deletions.
var deleteMark = schema.NewField("_ingest_delete", arrow.FixedWidthTypes.Boolean)

// shape turns the batches of a step's input into those of a table.
type shape struct {
	// conformed holds the table's columns but those that partitioning adds, and stored all.
	conformed, stored *arrow.Schema
	partitioning      *boundPartitioning
	// missing names the columns that the input lacks.
	missing []string
	stages  []func(batch.Batch) (batch.Batch, error)
}

func (w *writing) newShape(env *pipeline.Env, input *arrow.Schema) (_ *shape, err error) {
	s, marked, marks := &shape{}, input, []arrow.Field(nil)
	if w.deleteWhen != nil {
		marking, err := w.bindDeleteWhen(input)
		if err != nil {
			return nil, err
		}
		s.project(env, marking)
		marked, marks = marking.Schema(), []arrow.Field{deleteMark}
		input = arrow.NewSchema(marked.Fields()[:marked.NumFields()-1], nil)
	}
	withMarks := func(columns *arrow.Schema) *arrow.Schema {
		return arrow.NewSchema(append(columns.Fields(), marks...), nil)
	}
	if err := w.chooseColumns(s, input); err != nil {
		return nil, err
	}
	options := conform.Options{Budget: env.Budget, Reject: env.Reject}
	typing, err := conform.New(marked, withMarks(s.conformed), options)
	if err != nil {
		return nil, explainUnknown(err, s.conformed)
	}
	s.missing, s.stages = typing.Missing(), append(s.stages, typing.Apply)
	if s.stored.NumFields() == s.conformed.NumFields() { // partitioning adds no column
		return s, nil
	}
	computing, err := w.partitioning.bind(withMarks(s.conformed))
	if err != nil {
		return nil, err
	}
	s.project(env, computing.Projection)
	arranging, err := conform.New(computing.Schema(), withMarks(s.stored), options)
	if err != nil {
		return nil, err
	}
	s.stages = append(s.stages, arranging.Apply)
	return s, nil
}

// chooseColumns works out the columns that the table has once it has taken this input.
func (w *writing) chooseColumns(s *shape, input *arrow.Schema) (err error) {
	storable, err := schema.Storable(input)
	if err != nil {
		return err
	}
	if err := w.partitioning.checkInput(storable); err != nil {
		return err
	}
	if s.conformed = storable; w.base != nil {
		if s.conformed = w.partitioning.withoutComputed(w.base); w.mayEvolve() {
			s.conformed = schema.Evolve(s.conformed, storable)
		}
	}
	if s.partitioning, err = w.partitioning.bind(s.conformed); err != nil {
		return err
	}
	if s.stored = schema.AssignIDs(s.partitioning.Schema()); w.base != nil {
		s.stored = schema.Evolve(w.base, s.partitioning.Schema())
	}
	return nil
}

// bindDeleteWhen adds the deleteMark, and drops the columns that serve only to work it out.
func (w *writing) bindDeleteWhen(input *arrow.Schema) (*expr.Projection, error) {
	condition, err := w.deleteWhen.BindCondition(input)
	if err != nil {
		return nil, fmt.Errorf("--delete-when: %w", err)
	}
	var kept expr.List
	for i, field := range input.Fields() {
		if w.base == nil && field.Name != debezium.DeletedColumn || !slices.Contains(condition.Columns(), i) ||
			w.base != nil && schema.Find(w.base.Fields(), schema.OriginalName(field)) >= 0 {
			kept = append(kept, expr.Item{Expr: expr.Column(field.Name)})
		}
	}
	mark, err := expr.Parse("coalesce(" + w.deleteWhen.String() + ", false)")
	if err != nil {
		return nil, err
	}
	return append(kept, expr.Item{Name: deleteMark.Name, Expr: mark}).Bind(input)
}

func (s *shape) project(env *pipeline.Env, projection *expr.Projection) {
	s.stages = append(s.stages, func(b batch.Batch) (batch.Batch, error) { return projection.Apply(env.Budget, b, env.Reject) })
}

func explainUnknown(err error, columns *arrow.Schema) error {
	if unknown, ok := errors.AsType[*conform.UnknownColumnError](err); ok {
		return fmt.Errorf("column %q is not in the table; add it with --evolve, or leave it out with --select%s",
			unknown.Column, suggestColumn(unknown.Column, columns))
	}
	return err
}

// apply borrows b.
func (s *shape) apply(b batch.Batch) (batch.Batch, error) {
	b.Retain()
	for _, stage := range s.stages {
		next, err := stage(b)
		if b.Release(); err != nil {
			return batch.Batch{}, err
		}
		b = next
	}
	return b, nil
}
