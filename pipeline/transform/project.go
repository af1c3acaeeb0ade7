package transform

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/expr"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// Filter keeps the rows for which a condition is true.
type Filter struct {
	rowByRow
	Where string `yaml:"where" required:"true" expr:"true" doc:"The condition. A row for which it is false or null is dropped."`
}

// Prepare implements pipeline.Operator.
func (f Filter) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return pipeline.RowByRow(func(env *pipeline.Env, input *arrow.Schema) (*arrow.Schema, pipeline.BatchFunc, error) {
		condition, err := bindCondition(f.Where, input)
		if err != nil {
			return nil, nil, blame("where", err)
		}
		return input, func(_ context.Context, in pipeline.Batch) (pipeline.Batch, error) {
			return condition.Filter(env.Budget, in, env.Reject)
		}, nil
	}).Prepare(ctx, env, inputs)
}

// Needs implements pipeline.Narrower.
func (f Filter) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	return withColumnsOf(downstream, f.Where)
}

func bindCondition(text string, input *arrow.Schema) (*expr.Bound, error) {
	e, err := expr.Parse(text)
	if err != nil {
		return nil, err
	}
	return e.BindCondition(input)
}

// Select keeps, orders, renames and computes columns, as SQL's SELECT does.
type Select struct {
	rowByRow
	Columns []string `yaml:"columns" required:"true" expr:"true" doc:"The columns to keep, each as in --select: a name, *, or an expression with AS name."`
}

// Prepare implements pipeline.Operator.
func (s Select) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return project(ctx, env, inputs, func(input *arrow.Schema) (*expr.Projection, error) {
		list, err := parseList(s.Columns)
		if err != nil {
			return nil, err
		}
		return list.Bind(input)
	})
}

// Needs implements pipeline.Narrower.
func (s Select) Needs(int, pipeline.Wanted) pipeline.Wanted { return columnsOfList(s.Columns) }

// parseList reads items, each of which may be a list itself.
func parseList(items []string) (expr.List, error) {
	if len(items) == 0 {
		return nil, errors.New("name at least one column")
	}
	var all expr.List
	for _, item := range items {
		list, err := expr.ParseList(item)
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return all, nil
}

// Compute adds columns, or replaces those of the same name.
type Compute struct {
	rowByRow
	Columns spec.Pairs `yaml:"columns" required:"true" expr:"true" doc:"An expression for each name. Each may use those before it."`
}

// Prepare implements pipeline.Operator.
func (c Compute) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return project(ctx, env, inputs, func(input *arrow.Schema) (*expr.Projection, error) {
		list, err := parsePairs(c.Columns)
		if err != nil {
			return nil, err
		}
		return list.Extend(input)
	})
}

// Needs implements pipeline.Narrower.
func (c Compute) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	for _, pair := range slices.Backward(c.Columns) {
		downstream = withColumnsOf(without(downstream, pair.Name), pair.Value)
	}
	return downstream
}

func parsePairs(pairs spec.Pairs) (expr.List, error) {
	list := make(expr.List, len(pairs))
	for i, pair := range pairs {
		e, err := expr.Parse(pair.Value)
		if pair.Name == "" {
			err = errors.New("a column needs a name")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", expr.QuoteName(pair.Name), err)
		}
		list[i] = expr.Item{Name: pair.Name, Expr: e}
	}
	return list, nil
}

// project plans a step whose setting "columns" makes a projection.
func project(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema, bind func(*arrow.Schema) (*expr.Projection, error)) (*pipeline.Plan, error) {
	return pipeline.RowByRow(func(env *pipeline.Env, input *arrow.Schema) (*arrow.Schema, pipeline.BatchFunc, error) {
		projection, err := bind(input)
		if err != nil {
			return nil, nil, blame("columns", err)
		}
		return projection.Schema(), func(_ context.Context, in pipeline.Batch) (pipeline.Batch, error) {
			return projection.Apply(env.Budget, in, env.Reject)
		}, nil
	}).Prepare(ctx, env, inputs)
}
