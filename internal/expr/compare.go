package expr

import (
	"bytes"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/batch"
)

// compare binds =, <>, <, <=, > or >=. The order is total, as NaN is the greatest number,
// so all six reduce to two.
func (b *binder) compare(op string, left, right *node) *node {
	args := b.unify(left, right)
	if op == ">" || op == "<=" {
		slices.Reverse(args)
	}
	less, negated := op != "=" && op != "<>", op == "<>" || op == "<=" || op == ">="
	n := b.apply(boolType, func(c *call) arrow.Array {
		out := c.truths()
		compareOperands(c, out, less, negated)
		return c.booleans(out)
	}, args...)
	for side, arg := range args {
		if other := args[1-side]; n.value == nil && arg.monotonic && other.value != nil {
			n.within = comparisonWithin(keyOf(other.value, 0), less, side == 1, negated)
		}
	}
	return n
}

func compareOperands(c *call, out []bool, less, negated bool) {
	switch c.args[0].DataType().ID() {
	case arrow.INT32, arrow.DATE32:
		compareNumbers[int32](c, out, less, negated)
	case arrow.INT64, arrow.TIMESTAMP:
		compareNumbers[int64](c, out, less, negated)
	case arrow.FLOAT32:
		compareNumbers[float32](c, out, less, negated)
	case arrow.FLOAT64:
		compareNumbers[float64](c, out, less, negated)
	case arrow.DECIMAL128:
		left, leftMask := operand[decimal128.Num](c, 0)
		right, rightMask := operand[decimal128.Num](c, 1)
		for row := range out {
			l, r := left[row&leftMask], right[row&rightMask]
			out[row] = (less && l.Less(r) || !less && l == r) != negated
		}
	case arrow.STRING, arrow.BINARY:
		left, right := textsOf(c.args[0]), textsOf(c.args[1])
		for row := range out {
			l, r := left.at(row), right.at(row)
			out[row] = (less && l < r || !less && l == r) != negated
		}
	default:
		left, right := keysOf(c.budget, c.args[0].Array), keysOf(c.budget, c.args[1].Array)
		for row := range out {
			order := bytes.Compare(left.At(row&c.args[0].mask), right.At(row&c.args[1].mask))
			out[row] = (less && order < 0 || !less && order == 0) != negated
		}
	}
}

func compareNumbers[T int32 | int64 | float32 | float64](c *call, out []bool, less, negated bool) {
	left, leftMask := operand[T](c, 0)
	right, rightMask := operand[T](c, 1)
	if less {
		for row := range out {
			l, r := left[row&leftMask], right[row&rightMask]
			if out[row] = l < r != negated; isNaN(r) {
				out[row] = isNaN(l) == negated
			}
		}
		return
	}
	for row := range out {
		l, r := left[row&leftMask], right[row&rightMask]
		if out[row] = l == r != negated; isNaN(r) {
			out[row] = isNaN(l) != negated
		}
	}
}

func isNaN[T comparable](v T) bool {
	same := v
	return v != same
}

func keysOf(budget *batch.Budget, values arrow.Array) *batch.Keys {
	keys := new(batch.Keys)
	keys.Encode(budget, values.Len(), []arrow.Array{values}, nil)
	return keys
}

func keyOf(values arrow.Array, row int) []byte { return keysOf(constants, values).At(row) }

// same binds IS NOT DISTINCT FROM.
func (b *binder) same(left, right *node) *node {
	args := b.unify(left, right)
	return b.coalesce([]*node{b.compare("=", args[0], args[1]), b.connect("AND", b.isNull(args[0]), b.isNull(args[1]))})
}

// in binds args[0] IN (args[1:]). The constants among them make a set.
func (b *binder) in(args []*node) *node {
	args = b.unify(args...)
	subject := args[0]
	var set batch.KeySet
	var members [][]byte
	var others []*node
	for _, candidate := range args[1:] {
		if candidate.value == nil || candidate.isNull() {
			others = append(others, b.compare("=", subject, candidate))
			continue
		}
		members = append(members, keyOf(candidate.value, 0))
		set.Add(members[len(members)-1])
	}
	if len(members) == 0 {
		return b.connect("OR", others...)
	}
	n := b.apply(boolType, func(c *call) arrow.Array {
		ids, out := temporary[int32](c, c.rows), c.truths()
		set.FindAll(keysOf(c.budget, c.args[0].Array), ids)
		for row, id := range ids {
			out[row] = id >= 0
		}
		return c.booleans(out)
	}, subject)
	if subject.monotonic {
		n.within = membershipWithin(members)
	}
	return b.connect("OR", append(others, n)...)
}

// extreme binds greatest and least, which pass over nulls.
func extreme(wanted int) func(*binder, []*node) *node {
	return func(b *binder, args []*node) *node {
		args = b.unify(args...)
		return b.applyLenient(args[0].kind, func(c *call) arrow.Array {
			picks, best := c.noPicks(), make([][]byte, c.rows)
			for source, arg := range args {
				v := c.hold(arg)
				keys := keysOf(c.budget, v.Array)
				for row := range picks {
					key := keys.At(row & v.mask)
					if cause := v.failure(row); cause != nil {
						c.failWith(row, cause)
					} else if !v.isNull(row) && (best[row] == nil || bytes.Compare(key, best[row]) == wanted) {
						picks[row], best[row] = batch.Pick{Source: int32(source), Row: int32(row & v.mask)}, key
					}
				}
			}
			return c.interleave(picks)
		}, args...)
	}
}
