package transform

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/internal/textvalue"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// Rename gives columns new names, all at once.
type Rename struct {
	rowByRow
	Columns spec.Pairs `yaml:"columns" required:"true" doc:"The new name for each old one."`
}

// Prepare implements pipeline.Operator.
func (r Rename) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return project(ctx, env, inputs, func(input *arrow.Schema) (*expr.Projection, error) {
		list := everyColumn(input)
		for _, pair := range r.Columns {
			i, err := expr.FindColumn(input, pair.Name)
			if err != nil {
				return nil, err
			}
			if list[i].Name != "" || pair.Value == "" {
				return nil, fmt.Errorf("give %q one new name", pair.Name)
			}
			list[i].Name = pair.Value
		}
		return list.Bind(input)
	})
}

func everyColumn(input *arrow.Schema) expr.List {
	list := make(expr.List, input.NumFields())
	for i, name := range schema.DisplayNames(input.Fields()) {
		list[i].Expr = expr.Column(name)
	}
	return list
}

// Cast converts columns, as CAST does.
type Cast struct {
	rowByRow
	Columns spec.Pairs `yaml:"columns" required:"true" doc:"The new type for each column, as in --schema."`
}

// Prepare implements pipeline.Operator.
func (c Cast) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	casts := make(spec.Pairs, len(c.Columns))
	for i, pair := range c.Columns {
		cast, err := castTo(expr.QuoteName(pair.Name), pair.Value)
		if err != nil {
			return nil, blame("columns", err)
		}
		casts[i] = spec.Pair{Name: pair.Name, Value: cast}
	}
	return Compute{Columns: casts}.Prepare(ctx, env, inputs)
}

// Needs implements pipeline.Narrower.
func (c Cast) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	for _, pair := range c.Columns {
		downstream = with(downstream, pair.Name)
	}
	return downstream
}

func castTo(expression, typeName string) (string, error) {
	kind, rest, err := schema.ParseType(typeName)
	if err != nil {
		return "", err
	}
	if strings.TrimSpace(rest) != "" {
		return "", fmt.Errorf("%q is not a type; did you mean %s?", typeName, schema.TypeName(kind)) //nolint:staticcheck // a question
	}
	return "CAST(" + expression + " AS " + schema.TypeName(kind) + ")", nil
}

// AddConstants adds columns that have one value, or replaces those of the same name.
type AddConstants struct {
	rowByRow
	Columns spec.Pairs `yaml:"columns" required:"true" doc:"A value for each name: a number, true, false, or else text."`
	Types   spec.Pairs `yaml:"types" doc:"A type for any of them, as in --schema."`
}

// Prepare implements pipeline.Operator.
func (a AddConstants) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	literals := make(spec.Pairs, len(a.Columns))
	for i, pair := range a.Columns {
		literals[i] = pair
		number, isNumber := textvalue.ParseNumber(pair.Value)
		if (!isNumber || number.Code) && pair.Value != "true" && pair.Value != "false" {
			literals[i].Value = expr.QuoteText(pair.Value)
		}
	}
	for _, typed := range a.Types {
		i := slices.IndexFunc(a.Columns, func(pair spec.Pair) bool { return pair.Name == typed.Name })
		if i < 0 {
			return nil, blame("types", fmt.Errorf("%q is not in columns", typed.Name))
		}
		var err error
		if literals[i].Value, err = castTo(expr.QuoteText(a.Columns[i].Value), typed.Value); err != nil {
			return nil, blame("types", err)
		}
	}
	return Compute{Columns: literals}.Prepare(ctx, env, inputs)
}

// Needs implements pipeline.Narrower.
func (a AddConstants) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	for _, pair := range a.Columns {
		downstream = without(downstream, pair.Name)
	}
	return downstream
}
