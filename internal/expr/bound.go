package expr

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// Bound is an expression that has been checked against a schema.
type Bound struct {
	root      *node
	fields    []arrow.Field
	columns   []int
	canonical string
}

// Bind resolves the names and types of e.
func (e *Expr) Bind(s *arrow.Schema) (*Bound, error) { return e.bind(s.Fields(), (*binder).value) }

// BindCondition is Bind for an expression that must be true, false or null.
func (e *Expr) BindCondition(s *arrow.Schema) (*Bound, error) {
	return e.bind(s.Fields(), (*binder).condition)
}

// BindAs is Bind, with the result converted to a type from CommonType.
func (e *Expr) BindAs(s *arrow.Schema, kind arrow.DataType) (*Bound, error) {
	return e.bind(s.Fields(), func(b *binder, s *syntax) *node { return b.widen(b.bind(s), kind) })
}

func (e *Expr) bind(fields []arrow.Field, how func(*binder, *syntax) *node) (_ *Bound, err error) {
	defer catch(&err)
	b := binder{text: e.text, fields: fields, at: e.root, used: map[int]bool{}, names: map[*syntax]string{}}
	root := how(&b, e.root)
	return &Bound{root, fields, slices.Sorted(maps.Keys(b.used)), e.root.canonical(b.names)}, nil
}

// value binds what will be a column, which needs a type even if it is just NULL.
func (b *binder) value(s *syntax) *node { return b.unify(b.bind(s))[0] }

// Type returns the type of the result.
func (b *Bound) Type() arrow.DataType { return b.root.kind }

// String returns the canonical text, with names spelled as the schema spells them.
func (b *Bound) String() string { return b.canonical }

// Columns returns the indices of the columns that the expression uses, ascending. It reads no others.
func (b *Bound) Columns() []int { return b.columns }

// Eval returns the result for each row, perhaps as a dictionary array.
// A row that fails is a *batch.BadRowError.
func (b *Bound) Eval(budget *batch.Budget, in batch.Batch) (arrow.Array, error) {
	v := b.eval(budget, in.Rows(), in.Record.Columns())
	for row, cause := range v.failed {
		if cause != nil {
			v.Release()
			return nil, b.badRow(in, in.Record.Columns(), row, cause)
		}
	}
	return v.Array, nil
}

// eval is frame.eval with a constant repeated for every row.
func (b *Bound) eval(budget *batch.Budget, rows int, columns []arrow.Array) vector {
	if rows == 0 {
		return vector{Array: array.MakeArrayOfNull(budget, b.root.kind, 0)}
	}
	v := (&frame{budget: budget, rows: rows, columns: columns}).eval(b.root)
	if v.mask != 0 {
		return v
	}
	defer v.Release()
	if kind := v.DataType(); kind.ID() != arrow.STRING || v.NullN() > 0 {
		return vector{Array: batch.TakeArray(budget, v.Array, make([]int32, rows)), mask: -1}
	}
	c := call{frame: &frame{budget: budget, rows: rows}, node: &node{kind: arrow.PrimitiveTypes.Int32}}
	indices, buffer := output[int32](&c)
	clear(indices)
	zeros := c.finish(buffer)
	defer zeros.Release()
	kind := &arrow.DictionaryType{IndexType: zeros.DataType(), ValueType: stringType}
	return vector{Array: array.NewDictionaryArray(kind, zeros, v.Array), mask: -1}
}

// Filter returns the rows for which the condition is true. The caller releases both batches.
func (b *Bound) Filter(budget *batch.Budget, in batch.Batch, reject batch.Reject) (batch.Batch, error) {
	rows, err := b.Matches(budget, in, reject)
	if err != nil {
		return batch.Batch{}, err
	}
	if len(rows) == in.Rows() {
		in.Retain()
		return in, nil
	}
	return batch.Take(budget, in, rows), nil
}

// Matches returns the rows for which the condition is true, ascending.
func (b *Bound) Matches(budget *batch.Budget, in batch.Batch, reject batch.Reject) ([]int32, error) {
	if in.Rows() == 0 {
		return nil, nil
	}
	c := call{frame: &frame{budget: budget, rows: in.Rows(), columns: in.Record.Columns()}}
	defer c.release()
	v := c.hold(b.root)
	for row, cause := range v.failed {
		if cause != nil {
			if err := reject.Row(b.badRow(in, c.columns, row, cause)); err != nil {
				return nil, err
			}
		}
	}
	size := (c.rows + 63) / 64
	truth, valid := temporary[byte](&c, 8*size), temporary[byte](&c, 8*size)
	c.copyBits(truth, v, v.Data().Buffers()[1].Bytes())
	c.copyBits(valid, v, batch.Validity(v.Data()))
	bitutil.SetBitsTo(truth, int64(c.rows), int64(64*size-c.rows), false)
	rows, validWords := make([]int32, 0, bitutil.CountSetBits(truth, 0, c.rows)), batch.View[uint64](valid)
	for i, word := range batch.View[uint64](truth) {
		for word &= validWords[i]; word != 0; word &= word - 1 {
			rows = append(rows, int32(64*i+bits.TrailingZeros64(word)))
		}
	}
	return rows, nil
}

// badRow names the part of the expression that failed, and the values that went into it.
func (b *Bound) badRow(in batch.Batch, columns []arrow.Array, row int, cause *failure) *batch.BadRowError {
	bad := &batch.BadRowError{Origin: in.Origin, Line: in.Lines.Of(row), Raw: RowText(in, row)}
	var others []string
	seen := map[int]bool{}
	cause.at.eachColumn(func(i int) {
		if seen[i] {
			return
		}
		name, value := schema.OriginalName(b.fields[i]), "NULL"
		if columns[i].IsValid(row) {
			value = valuetext.Of(columns[i], row)
		}
		if len(seen) == 0 {
			bad.Column, bad.Value = name, value
		} else {
			others = append(others, fmt.Sprintf("%s is %.40q", name, value))
		}
		seen[i] = true
	})
	bad.Reason = describe(cause.at) + ": " + cause.reason
	if len(others) > 0 {
		bad.Reason += " (" + shorten(strings.Join(others, ", ")) + ")"
	}
	return bad
}

func (n *node) eachColumn(visit func(int)) {
	if n.isColumn() {
		visit(n.column)
	}
	for _, operand := range n.operands {
		operand.eachColumn(visit)
	}
}

// RowText returns a row as a JSON object, so that a rejected row loses nothing.
func RowText(in batch.Batch, row int) string {
	text := []byte{'{'}
	for i, name := range schema.DisplayNames(in.Record.Schema().Fields()) {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(valuetext.AppendQuoted(text, name), ':')
		text = valuetext.JSON(in.Record.Column(i))(text, row)
	}
	return string(append(text, '}'))
}
