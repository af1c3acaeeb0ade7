package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
	"ingest/pipeline"
)

func bindAll(expressions []string, input *arrow.Schema) ([]*expr.Bound, error) {
	values := make([]*expr.Bound, len(expressions))
	for i, text := range expressions {
		e, err := expr.Parse(text)
		if err != nil {
			return nil, err
		}
		if values[i], err = e.Bind(input); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// bindItems returns the value and the field of each column that items list, as Select's do.
func bindItems(items []string, input *arrow.Schema) (values []*expr.Bound, fields []arrow.Field, err error) {
	if len(items) == 0 {
		return nil, nil, nil
	}
	list, err := parseList(items)
	if err != nil {
		return nil, nil, err
	}
	named, err := list.Bind(input)
	if err != nil {
		return nil, nil, err
	}
	for _, item := range list {
		expanded := expr.List{item}
		if item.Expr == nil {
			expanded = everyColumn(input)
		}
		for _, item := range expanded {
			value, err := item.Expr.Bind(input)
			if err != nil {
				return nil, nil, err
			}
			values = append(values, value)
		}
	}
	return values, named.Schema().Fields(), nil
}

// joinKeys is how the rows of two inputs are matched.
type joinKeys struct {
	// sides gives each input its key columns, in types that both share.
	sides [2]*expr.Projection
	each  []joinKey
}

type joinKey struct {
	columns [2]int // of each input, or -1 for an expression
	shared  bool   // both have the one name, as with SQL's USING
}

// bindJoinKeys reads each key as `first = second`, or as one expression for both inputs.
func bindJoinKeys(inputs []*arrow.Schema, on []string) (*joinKeys, error) {
	if len(on) == 0 {
		return nil, errors.New("name at least one key")
	}
	keys := new(joinKeys)
	var values [2][]*expr.Bound
	for _, text := range on {
		e, err := expr.Parse(text)
		if err != nil {
			return nil, err
		}
		sides, key := e.Sides(), joinKey{columns: [2]int{-1, -1}}
		common, err := commonKeyType(inputs, sides)
		if err != nil {
			return nil, err
		}
		for side, e := range sides {
			if name, ok := e.Column(); ok {
				key.columns[side] = schema.Find(inputs[side].Fields(), name)
			}
			value, err := e.BindAs(inputs[side], common)
			if err != nil {
				return nil, err
			}
			values[side] = append(values[side], value)
		}
		key.shared = sides[0] == sides[1] && min(key.columns[0], key.columns[1]) >= 0
		keys.each = append(keys.each, key)
	}
	for side := range keys.sides {
		keys.sides[side] = expr.Append(inputs[side], values[side]...)
	}
	return keys, nil
}

var ordinals = [2]string{"first", "second"}

func commonKeyType(inputs []*arrow.Schema, sides [2]*expr.Expr) (arrow.DataType, error) {
	var kinds [2]arrow.DataType
	for side, e := range sides {
		value, err := e.Bind(inputs[side])
		if err != nil {
			return nil, fmt.Errorf("in the %s input: %w", ordinals[side], err)
		}
		kinds[side] = value.Type()
	}
	if common := expr.CommonType(kinds[0], kinds[1]); common != nil {
		return common, nil
	}
	return nil, fmt.Errorf("%s is %s in the first input, but %s is %s in the second; CAST one side of %[1]s = %[3]s",
		sides[0], schema.TypeName(kinds[0]), sides[1], schema.TypeName(kinds[1]))
}

func hasNull(columns []arrow.Array, row int) bool {
	return slices.ContainsFunc(columns, func(column arrow.Array) bool { return column.IsNull(row) })
}

// plainColumns undoes dictionaries, whose entries may hide nulls. The caller releases the result.
func plainColumns(budget *pipeline.Budget, columns []arrow.Array) []arrow.Array {
	plain := make([]arrow.Array, len(columns))
	for i, column := range columns {
		plain[i] = batch.Plain(budget, column)
	}
	return plain
}

// keyDecoder turns keys back into columns.
type keyDecoder []array.Builder

func newKeyDecoder(budget *pipeline.Budget, fields []arrow.Field) keyDecoder {
	d := make(keyDecoder, len(fields))
	for i, f := range fields {
		d[i] = array.NewBuilder(budget, f.Type)
	}
	return d
}

func (d keyDecoder) add(key []byte) {
	for _, builder := range d {
		key = batch.DecodeKey(builder, key)
	}
}

func (d keyDecoder) columns() []arrow.Array {
	columns := make([]arrow.Array, len(d))
	for i, builder := range d {
		columns[i] = builder.NewArray()
	}
	return columns
}

// showKey writes the values of a key for a message.
func showKey(budget *pipeline.Budget, keyed *expr.Projection, key []byte) string {
	var fields []arrow.Field
	for _, column := range keyed.Outputs() {
		fields = append(fields, keyed.Schema().Field(column))
	}
	decoder := newKeyDecoder(budget, fields)
	defer release(decoder)
	decoder.add(key)
	shown := make([]string, len(fields))
	for i, column := range decoder.columns() {
		shown[i] = fmt.Sprintf("%s = %.80s", schema.OriginalName(fields[i]), valuetext.JSON(column)(nil, 0))
		column.Release()
	}
	return strings.Join(shown, ", ")
}
