package expr

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"

	"ingest/internal/batch"
)

// node is a typed expression: a column, a constant, or a kernel over operands.
type node struct {
	kind     arrow.DataType
	source   *syntax
	value    arrow.Array // of a constant: one row
	operands []*node
	kernel   kernel
	// column is the only column under the node, noColumn or manyColumns.
	column int
	size   int
	// lenient kernels deal with null and failed operands themselves. Under the others,
	// such an operand makes the row null or failed.
	lenient bool

	// What pruning needs to know.
	logic     string // AND, OR or NOT
	monotonic bool   // a greater value of the column never gives a lesser result
	within    func(low, high []byte) outcomes
}

const (
	noColumn    = -1
	manyColumns = -2
)

func (n *node) isColumn() bool { return n.kernel == nil && n.value == nil }

func (n *node) isNull() bool { return n.value != nil && n.value.NullN() > 0 }

// failure is why a row has no result. It travels beside the values, so that an operator that
// does not need the row can drop it: that makes evaluation lazy without selecting rows.
type failure struct {
	at     *node
	reason string
}

// vector is the result of a node. Whoever holds one releases it.
type vector struct {
	arrow.Array
	// mask turns a row into an index: it is 0 for a constant, and else all ones.
	mask int
	// failed is nil if no row failed. A failed row is null.
	failed []*failure
}

func (v vector) failure(row int) *failure {
	if v.failed == nil {
		return nil
	}
	return v.failed[row&v.mask]
}

func (v vector) isNull(row int) bool { return v.IsNull(row & v.mask) }

// frame is the input of one evaluation.
type frame struct {
	budget  *batch.Budget
	rows    int
	columns []arrow.Array
	// sole, if set, stands for every column: it holds the values to try for a node that has only one.
	sole arrow.Array
}

func (f *frame) column(i int) arrow.Array {
	if f.sole != nil {
		return f.sole
	}
	return f.columns[i]
}

// eval may return a dictionary array.
func (f *frame) eval(n *node) vector {
	switch {
	case n.value != nil:
		n.value.Retain()
		return vector{Array: n.value}
	case n.isColumn():
		f.column(n.column).Retain()
		return vector{Array: f.column(n.column), mask: -1}
	case n.column >= 0:
		if coded, ok := f.column(n.column).(*array.Dictionary); ok && coded.Data().Dictionary().Len() < f.rows {
			if v, ok := f.evalEntries(n, coded); ok {
				return v
			}
		}
	}
	c := call{frame: f, node: n}
	if !n.lenient {
		c.evalOperands()
	}
	result := n.kernel(&c)
	c.release()
	return vector{Array: result, mask: -1, failed: c.failed}
}

func (f *frame) evalPlain(n *node) vector {
	v := f.eval(n)
	if v.DataType().ID() == arrow.DICTIONARY {
		defer v.Release()
		return vector{Array: batch.Plain(f.budget, v.Array), mask: v.mask, failed: v.failed}
	}
	return v
}

// evalOn evaluates a node that has only one column, for the given values of it.
func evalOn(budget *batch.Budget, n *node, values arrow.Array) vector {
	return (&frame{budget: budget, rows: values.Len(), sole: values}).evalPlain(n)
}

// evalEntries evaluates n once for each entry of a dictionary. It declines if one fails,
// as perhaps no row has it.
func (f *frame) evalEntries(n *node, coded *array.Dictionary) (vector, bool) {
	data := coded.Data()
	entries := array.MakeFromData(data.Dictionary())
	defer entries.Release()
	hasNulls := coded.NullN() > 0
	rows := batch.Indices(data, new([]int32))
	if hasNulls { // a null is one more entry
		last := int32(entries.Len())
		extended := batch.TakeArray(f.budget, entries, append(sequence(entries.Len()), -1))
		defer extended.Release()
		entries, rows = extended, append([]int32(nil), rows...)
		for row := range rows {
			if coded.IsNull(row) {
				rows[row] = last
			}
		}
	}
	results := evalOn(f.budget, n, entries)
	defer results.Release()
	switch {
	case results.failed != nil:
		return vector{}, false
	case n.kind.ID() == arrow.BOOL && results.NullN() == 0:
		c := call{frame: f, node: n}
		defer c.release()
		truth, out := c.truthOf(results.Array), c.truths()
		for row, entry := range rows {
			out[row] = truth[entry]
		}
		return vector{Array: c.booleans(out), mask: -1}, true
	case n.kind.ID() == arrow.STRING && !hasNulls && results.NullN() == 0:
		kind := &arrow.DictionaryType{IndexType: coded.DataType().(*arrow.DictionaryType).IndexType, ValueType: n.kind}
		recoded := array.NewData(kind, data.Len(), data.Buffers(), nil, 0, data.Offset())
		defer recoded.Release()
		recoded.SetDictionary(results.Data())
		return vector{Array: array.MakeFromData(recoded), mask: -1}, true
	}
	return vector{Array: batch.TakeArray(f.budget, results.Array, rows), mask: -1}, true
}

func sequence(n int) []int32 {
	rows := make([]int32, n, n+1)
	for i := range rows {
		rows[i] = int32(i)
	}
	return rows
}

const lowBits = 0x0101010101010101

// unpack spreads a bitmap over one bool for each bit.
func unpack(out []bool, bitmap []byte, offset int) {
	done := 0
	if offset%8 == 0 {
		words := batch.View[uint64](out)
		for i := range words {
			spread := uint64(bitmap[offset/8+i]) * lowBits & 0x8040201008040201
			words[i] = (spread + 0x7F*lowBits) >> 7 & lowBits
		}
		done = 8 * len(words)
	}
	for row := done; row < len(out); row++ {
		out[row] = bitutil.BitIsSet(bitmap, offset+row)
	}
}

// pack is the reverse of unpack. truth must be padded to a multiple of eight.
func pack(bitmap []byte, truth []bool) {
	for i, word := range batch.View[uint64](truth[:8*len(bitmap)]) {
		bitmap[i] = byte(word & lowBits * 0x0102040810204080 >> 56)
	}
}
