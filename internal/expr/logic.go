package expr

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
)

func (b *binder) not(condition *node) *node {
	n := b.apply(boolType, func(c *call) arrow.Array {
		data, out := c.args[0].Data(), c.budget.Buffer((c.rows+7)/8)
		bitutil.InvertBitmap(data.Buffers()[1].Bytes(), data.Offset(), c.rows, out.Bytes(), 0)
		return c.finish(out)
	}, condition)
	n.logic = "NOT"
	return n
}

// connect binds AND or OR. One operand with the deciding value decides a row, even if another is
// null there or fails.
func (b *binder) connect(op string, conditions ...*node) *node {
	if len(conditions) == 1 {
		return conditions[0]
	}
	var flip byte // turns the deciding value into a set bit
	if op == "AND" {
		flip = 0xFF
	}
	n := b.applyLenient(boolType, func(c *call) arrow.Array {
		size := (c.rows + 7) / 8
		out, values, valid := c.budget.Buffer(size), temporary[byte](c, size), temporary[byte](c, size)
		decided, known := out.Bytes(), c.validity()
		clear(decided)
		var causes []*failure
		for _, condition := range conditions {
			v := c.evalPlain(condition)
			c.copyBits(values, v, v.Data().Buffers()[1].Bytes())
			c.copyBits(valid, v, batch.Validity(v.Data()))
			for i := range decided {
				decided[i] |= (values[i] ^ flip) & valid[i]
				known[i] &= valid[i]
			}
			causes = firstFailures(causes, v.failed)
			v.Release()
		}
		for row, cause := range causes {
			if cause != nil && !bitutil.BitIsSet(decided, row) {
				c.failWith(row, cause)
			}
		}
		for i := range decided {
			known[i] |= decided[i]
			decided[i] ^= flip
		}
		return c.finish(out)
	}, conditions...)
	n.logic = op
	return n
}

// firstFailures adds later to the failures so far, where a row has none yet.
func firstFailures(causes, later []*failure) []*failure {
	if causes == nil {
		return later
	}
	for row, cause := range later {
		if causes[row] == nil {
			causes[row] = cause
		}
	}
	return causes
}

// copyBits gives each row its bit from one of v's bitmaps, where nil stands for all ones.
func (c *call) copyBits(out []byte, v vector, bitmap []byte) {
	switch {
	case bitmap != nil && v.mask != 0:
		bitutil.CopyBitmap(bitmap, v.Data().Offset(), c.rows, out, 0)
	case bitmap == nil || bitutil.BitIsSet(bitmap, v.Data().Offset()):
		memory.Set(out, 0xFF)
	default:
		clear(out)
	}
}

func (b *binder) isNull(subject *node) *node {
	if subject.value != nil {
		return b.constant(boolType, subject.isNull())
	}
	n := b.applyLenient(boolType, func(c *call) arrow.Array {
		v, out := c.hold(subject), c.budget.Buffer((c.rows+7)/8)
		c.copyBits(out.Bytes(), v, batch.Validity(v.Data()))
		invertBits(out.Bytes())
		for row, cause := range v.failed {
			if cause != nil {
				c.failWith(row, cause)
			}
		}
		return c.finish(out)
	}, subject)
	if subject.isColumn() {
		n.logic = "IS NULL"
	}
	return n
}

func invertBits(bitmap []byte) {
	for i := range bitmap {
		bitmap[i] = ^bitmap[i]
	}
}

func (b *binder) caseWhen(operands []*syntax) *node {
	var subject *node
	if operands[0] != nil {
		subject = b.bind(operands[0])
	}
	var conditions, results []*node
	last := len(operands) - 1
	for i := 1; i < last; i += 2 {
		if subject != nil {
			conditions = append(conditions, b.compare("=", subject, b.bind(operands[i])))
		} else {
			conditions = append(conditions, b.condition(operands[i]))
		}
		results = append(results, b.bind(operands[i+1]))
	}
	if operands[last] != nil {
		results = append(results, b.bind(operands[last]))
	}
	return b.choose(conditions, results)
}

// choose gives each row the result of its first true condition, or else the extra result, if any.
func (b *binder) choose(conditions, results []*node) *node {
	results = b.unify(results...)
	return b.applyLenient(results[0].kind, func(c *call) arrow.Array {
		picks, open, next := c.noPicks(), sequence(c.rows), temporary[int32](c, c.rows)
		for i, result := range results {
			chosen := open
			if i < len(conditions) {
				chosen, open = c.split(conditions[i], open, next[:0])
			}
			if len(chosen) > 0 || i == 0 {
				c.pick(picks, c.hold(result), chosen)
			}
			if len(open) == 0 {
				break
			}
		}
		return c.interleave(picks)
	}, append(conditions, results...)...)
}

// split moves the open rows where a condition is true to chosen, and fails those where it fails.
func (c *call) split(condition *node, open, chosen []int32) (_, rest []int32) {
	v := c.evalPlain(condition)
	defer v.Release()
	truth := v.Array.(*array.Boolean)
	rest = open[:0]
	for _, row := range open {
		if cause := v.failure(int(row)); cause != nil {
			c.failWith(int(row), cause)
		} else if at := int(row) & v.mask; truth.Value(at) && truth.IsValid(at) {
			chosen = append(chosen, row)
		} else {
			rest = append(rest, row)
		}
	}
	return chosen, rest
}

func (b *binder) coalesce(args []*node) *node {
	args = b.unify(args...)
	return b.applyLenient(args[0].kind, func(c *call) arrow.Array {
		picks, open := c.noPicks(), sequence(c.rows)
		for _, arg := range args {
			v := c.hold(arg)
			c.pick(picks, v, open)
			rest := open[:0]
			for _, row := range open {
				if v.isNull(int(row)) && v.failure(int(row)) == nil {
					rest = append(rest, row)
				}
			}
			if open = rest; len(open) == 0 {
				break
			}
		}
		return c.interleave(picks)
	}, args...)
}

func (c *call) noPicks() []batch.Pick {
	picks := temporary[batch.Pick](c, c.rows)
	for row := range picks {
		picks[row] = batch.Pick{Source: -1}
	}
	return picks
}

// pick gives rows the value or failure of v, which was held last.
func (c *call) pick(picks []batch.Pick, v vector, rows []int32) {
	for _, row := range rows {
		picks[row] = batch.Pick{Source: int32(len(c.args) - 1), Row: row & int32(v.mask)}
		if cause := v.failure(int(row)); cause != nil {
			c.failWith(int(row), cause)
		}
	}
}

// interleave builds the result from the held operands.
func (c *call) interleave(picks []batch.Pick) arrow.Array {
	for row, cause := range c.failed {
		if cause != nil {
			picks[row].Source = -1
		}
	}
	sources := make([]arrow.Array, len(c.args))
	for i, v := range c.args {
		sources[i] = v.Array
	}
	result, err := batch.Interleave(c.budget, sources, picks)
	if err == nil {
		return result
	}
	for row := range c.rows {
		c.fail(row, err.Error())
	}
	return array.MakeArrayOfNull(c.budget, c.node.kind, c.rows)
}
