package transform

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// Flatten replaces structs by their fields, at every depth.
type Flatten struct {
	rowByRow
	Columns   []string `yaml:"columns" doc:"The structs to flatten. Without it, all."`
	Separator string   `yaml:"separator" default:"_" doc:"What stands between a struct's name and its field's."`
}

// Prepare implements pipeline.Operator.
func (f Flatten) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	return project(ctx, env, inputs, func(input *arrow.Schema) (*expr.Projection, error) {
		chosen := map[int]bool{}
		for _, name := range f.Columns {
			i, err := expr.FindColumn(input, name)
			if err != nil {
				return nil, err
			}
			if chosen[i] = true; input.Field(i).Type.ID() != arrow.STRUCT {
				return nil, fmt.Errorf("%q is %s, not a struct; explode takes lists and maps", name, schema.TypeName(input.Field(i).Type))
			}
		}
		var items []string
		for i, name := range schema.DisplayNames(input.Fields()) {
			if kind := input.Field(i).Type; kind.ID() == arrow.STRUCT && (chosen[i] || len(chosen) == 0) {
				items = f.appendLeaves(items, expr.QuoteName(name), name, kind)
			} else {
				items = append(items, expr.QuoteName(name))
			}
		}
		list, err := parseList(items)
		if err != nil {
			return nil, err
		}
		return list.Bind(input)
	})
}

func (f Flatten) appendLeaves(items []string, path, name string, kind arrow.DataType) []string {
	if kind.ID() != arrow.STRUCT {
		return append(items, path+" AS "+expr.QuoteName(name))
	}
	fields := schema.Children(kind)
	for i, field := range schema.DisplayNames(fields) {
		items = f.appendLeaves(items, path+"."+expr.QuoteName(field), name+cmp.Or(f.Separator, "_")+field, fields[i].Type)
	}
	return items
}

// Explode gives a row for each element of a list, or each entry of a map.
type Explode struct {
	rowByRow
	Column    string `yaml:"column" required:"true" doc:"The list or map. It becomes the element, or a struct of key and value."`
	Position  string `yaml:"position" doc:"A name for a new column that counts the elements from 1."`
	DropEmpty bool   `yaml:"drop_empty" doc:"Drop a row that has no elements, rather than keep it with a null."`
}

// Prepare implements pipeline.Operator.
func (e Explode) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	fields := inputs[0].Fields()
	column, err := expr.FindColumn(inputs[0], e.Column)
	if err != nil {
		return nil, blame("column", err)
	}
	list, ok := fields[column].Type.(arrow.ListLikeType)
	if !ok {
		return nil, blame("column", fmt.Errorf("%q is %s, not a list or a map; split(text, ',') makes a list", e.Column, schema.TypeName(fields[column].Type)))
	}
	fields[column].Type = list.Elem()
	if list.ID() == arrow.MAP {
		entry := schema.Children(list)
		fields[column].Type = arrow.StructOf(schema.NewField("key", entry[0].Type), schema.NewField("value", entry[1].Type))
	}
	if e.Position != "" {
		if schema.Find(fields, e.Position) >= 0 {
			return nil, blame("position", fmt.Errorf("there is already a column named %q", e.Position))
		}
		fields = append(fields, schema.NewField(e.Position, int64Type))
	}
	output := schema.SafeNames(arrow.NewSchema(fields, nil))
	return &pipeline.Plan{Schema: output, Run: func(_ context.Context, port *pipeline.Port) error {
		return port.Each(0, func(in pipeline.Batch) error { return e.explode(env.Budget, output, in, column, port.Emit) })
	}}, nil
}

// Needs implements pipeline.Narrower.
func (e Explode) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	return with(without(downstream, e.Position), e.Column)
}

func (e Explode) explode(budget *pipeline.Budget, output *arrow.Schema, in pipeline.Batch, column int, emit func(pipeline.Batch) error) error {
	lists := batch.Plain(budget, in.Record.Column(column))
	defer lists.Release()
	values := retyped(lists.(array.ListLike).ListValues(), output.Field(column).Type)
	defer values.Release()
	others, offsets := in, batch.Offsets(lists.Data())
	others.Record = batch.NewRecord(arrow.NewSchema(slices.Delete(in.Record.Schema().Fields(), column, column+1), nil),
		retained(slices.Delete(slices.Clone(in.Record.Columns()), column, column+1)), in.Rows())
	defer others.Release()

	var rows, elements []int32
	flush := func() error {
		out := batch.Take(budget, others, rows)
		defer out.Release()
		columns := slices.Insert(retained(out.Record.Columns()), column, batch.TakeArray(budget, values, elements))
		if e.Position != "" {
			columns = append(columns, fixedArray(budget, int64Type, len(rows), func(i int) (int64, bool) {
				return int64(elements[i]-offsets[rows[i]]) + 1, elements[i] >= 0
			}))
		}
		exploded := out
		exploded.Record = batch.NewRecord(output, columns, len(rows))
		rows, elements = rows[:0], elements[:0]
		return emit(exploded)
	}
	most := rowsPerBatch(widestRow(others.Record.Columns()))
	for row := range in.Rows() {
		first, end := offsets[row], offsets[row+1]
		if first == end || lists.IsNull(row) {
			if first, end = -1, 0; e.DropEmpty {
				continue
			}
		}
		for element := first; element < end; element++ {
			if rows, elements = append(rows, int32(row)), append(elements, element); len(rows) < most {
				continue
			}
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// retyped returns the same values under a type that differs only in what its fields are called or allow.
func retyped(values arrow.Array, kind arrow.DataType) arrow.Array {
	if kind.ID() != arrow.STRUCT {
		values.Retain()
		return values
	}
	from := values.Data()
	data := array.NewData(kind, from.Len(), from.Buffers(), from.Children(), from.NullN(), from.Offset())
	defer data.Release()
	return array.MakeFromData(data)
}
