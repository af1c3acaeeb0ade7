package ingest

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
	"ingest/pipeline"
)

// tracerKey marks a column of an input, to see whether it reaches a table untouched.
const tracerKey = "ingest.tracer"

// findKnownTypes makes each feed read a column as the type that its table has for it. Were the
// type inferred and then converted, a text column would get 1.5 where the file says 1.50.
func (a *attempt) findKnownTypes(ctx context.Context) {
	var indirect []*feed
	for _, f := range a.feeds {
		if f.known = nil; f.only == nil {
			indirect = append(indirect, f)
		} else if w := a.writing(f.only.step); w.base != nil {
			f.known = w.partitioning.withoutComputed(w.base)
		}
	}
	if len(indirect) == 0 || !slices.ContainsFunc(a.writes, func(w *writing) bool { return w.base != nil }) {
		return
	}
	if err := a.traceColumns(ctx, indirect); err == nil {
		return
	}
	// The steps may have failed for want of those very types. If not, they fail again, and say why.
	for _, f := range indirect {
		for _, w := range a.writes {
			if w.base != nil && f.reading != nil {
				for i, at := range schema.Match(w.base.Fields(), schema.OriginalNames(f.reading.Fields())) {
					if at >= 0 {
						f.know(f.reading.Field(i), w.base.Field(at).Type)
					}
				}
			}
		}
	}
}

func (a *attempt) writing(step string) *writing {
	if i := slices.IndexFunc(a.writes, func(w *writing) bool { return w.step == step }); i >= 0 {
		return a.writes[i]
	}
	return nil
}

// traceColumns prepares the graph with a mark on each column read, and notes the marks that arrive.
func (a *attempt) traceColumns(ctx context.Context, feeds []*feed) error {
	learn := map[string]func(arrow.DataType){}
	steps := slices.Clone(a.steps)
	for i, step := range steps {
		if f := a.feeds[step.Name]; slices.Contains(feeds, f) {
			steps[i].Operator = standIn{step.Operator, f.prepareTraced(learn)}
		}
		if w := a.writing(step.Name); w != nil {
			steps[i].Operator = standIn{step.Operator, w.prepareTraced(learn)}
		}
	}
	config := a.opts.Engine
	config.Hooks = nil
	prepared, err := pipeline.Prepare(ctx, pipeline.Graph{Name: a.graph.Name, Steps: steps}, config)
	if err != nil {
		return err
	}
	return prepared.Close()
}

func (f *feed) prepareTraced(learn map[string]func(arrow.DataType)) prepareFunc {
	return func(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
		plan, err := f.prepare(ctx, env, inputs)
		if err != nil {
			return nil, err
		}
		fields := plan.Schema.Fields()
		for i, field := range fields {
			mark := strconv.Itoa(len(learn))
			learn[mark] = func(t arrow.DataType) { f.know(field, t) }
			fields[i].Metadata = arrow.NewMetadata(
				append(slices.Clone(field.Metadata.Keys()), tracerKey), append(slices.Clone(field.Metadata.Values()), mark))
		}
		plan.Schema = arrow.NewSchema(fields, nil)
		return plan, nil
	}
}

func (w *writing) prepareTraced(learn map[string]func(arrow.DataType)) prepareFunc {
	return func(_ context.Context, _ *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
		if err := pipeline.WantInputs(inputs, 1); err != nil {
			return nil, err
		}
		if w.base != nil {
			for i, at := range schema.Match(w.base.Fields(), schema.OriginalNames(inputs[0].Fields())) {
				if mark, ok := inputs[0].Field(i).Metadata.GetValue(tracerKey); ok && at >= 0 {
					learn[mark](w.base.Field(at).Type)
				}
			}
		}
		return &pipeline.Plan{Run: func(context.Context, *pipeline.Port) error { return errors.ErrUnsupported }}, nil
	}
}

// know settles the type of a column that the feed reads. The first table to have a say decides.
func (f *feed) know(field arrow.Field, t arrow.DataType) {
	field.Type = t
	switch {
	case f.known == nil:
		f.known = arrow.NewSchema([]arrow.Field{field}, nil)
	case !f.known.HasField(field.Name):
		f.known = arrow.NewSchema(append(f.known.Fields(), field), nil)
	}
}
