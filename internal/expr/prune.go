package expr

import (
	"bytes"
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

// Bounds is what statistics say of one column over some rows. The zero value says nothing.
type Bounds struct {
	// Min and Max enclose the values other than NaN, perhaps loosely. Each is nil or, by the column's
	// type, a bool, an int64 (also days and microseconds), a float64, a decimal128.Num in the column's
	// scale, or a string (also binary).
	Min, Max         any
	NoNulls, AllNull bool
}

// outcomes says whether a condition may be true for some row, and whether it may be false.
type outcomes struct{ mayHold, mayFail bool }

var anyOutcome = outcomes{true, true}

func (o outcomes) or(other outcomes) outcomes {
	return outcomes{o.mayHold || other.mayHold, o.mayFail || other.mayFail}
}

func (o outcomes) negatedIf(negated bool) outcomes {
	if negated {
		return outcomes{o.mayFail, o.mayHold}
	}
	return o
}

// MayMatch returns false only if the condition holds for no row within the bounds,
// which it asks for by the index of a column.
func (b *Bound) MayMatch(bounds func(column int) Bounds) bool {
	return b.outcomes(b.root, bounds).mayHold
}

func (b *Bound) outcomes(n *node, bounds func(int) Bounds) outcomes {
	switch {
	case n.value != nil:
		return outcomesOf(vector{Array: n.value})
	case n.logic == "NOT":
		return b.outcomes(n.operands[0], bounds).negatedIf(true)
	case n.logic == "AND" || n.logic == "OR":
		either := outcomes{mayFail: true}
		for _, operand := range n.operands { // a AND b is NOT (NOT a OR NOT b)
			o := b.outcomes(operand, bounds).negatedIf(n.logic == "AND")
			either = outcomes{either.mayHold || o.mayHold, either.mayFail && o.mayFail}
		}
		return either.negatedIf(n.logic == "AND")
	case n.column == manyColumns:
		return anyOutcome
	}
	known, kind := bounds(n.column), schema.Logical(b.fields[n.column].Type)
	var o outcomes
	if !known.NoNulls {
		o = outcomesAt(n, kind, nil)
	}
	if known.AllNull {
		return o
	}
	if isFloat(kind) {
		o = o.or(outcomesAt(n, kind, math.NaN()))
	}
	return o.or(outcomesBetween(n, kind, known.Min, known.Max))
}

func outcomesOf(v vector) outcomes {
	if v.failed != nil {
		return anyOutcome
	}
	truth := v.Array.(*array.Boolean)
	return outcomes{truth.IsValid(0) && truth.Value(0), truth.IsValid(0) && !truth.Value(0)}
}

// outcomesAt evaluates a condition for one value of its column.
func outcomesAt(n *node, kind arrow.DataType, value any) outcomes {
	values, ok := arrayOf(kind, value)
	if !ok {
		return anyOutcome
	}
	v := evalOn(constants, n, values)
	defer v.Release()
	return outcomesOf(v)
}

func outcomesBetween(n *node, kind arrow.DataType, low, high any) outcomes {
	if n.logic == "IS NULL" {
		return outcomes{mayFail: true}
	}
	ends, ok := arrayOf(kind, low, high)
	switch {
	case !ok || ends.NullN() > 0 || isNaN(low) || isNaN(high):
		return anyOutcome
	case low == high && !isFloat(kind): // the two zeros are equal, but not the same
		return outcomesAt(n, kind, low)
	case n.within == nil:
		return anyOutcome
	}
	subject := n.operands[slices.IndexFunc(n.operands, func(operand *node) bool { return operand.value == nil })]
	v := evalOn(constants, subject, ends)
	defer v.Release()
	if v.NullN() > 0 {
		return anyOutcome
	}
	var keys batch.Keys
	keys.Encode(constants, 2, []arrow.Array{v.Array}, nil)
	return n.within(keys.At(0), keys.At(1))
}

// comparisonWithin judges x = key, x < key or, if swapped, key < x, for x from low to high.
func comparisonWithin(key []byte, less, swapped, negated bool) func(low, high []byte) outcomes {
	return func(low, high []byte) outcomes {
		below, above := bytes.Compare(low, key), bytes.Compare(high, key)
		o := outcomes{below <= 0 && above >= 0, below != 0 || above != 0}
		if less && swapped {
			o = outcomes{above > 0, below <= 0}
		} else if less {
			o = outcomes{below < 0, above >= 0}
		}
		return o.negatedIf(negated)
	}
}

func membershipWithin(members [][]byte) func(low, high []byte) outcomes {
	slices.SortFunc(members, bytes.Compare)
	return func(low, high []byte) outcomes {
		i, _ := slices.BinarySearchFunc(members, low, bytes.Compare)
		return outcomes{i < len(members) && bytes.Compare(members[i], high) <= 0, true}
	}
}

// prefixWithin judges a condition that holds only for text with the given start.
func prefixWithin(prefix string) func(low, high []byte) outcomes {
	values, _ := arrayOf(stringType, prefix)
	key := keyOf(values, 0)
	key = key[:len(key)-1] // without its end mark, it starts the key of every such text
	return func(low, high []byte) outcomes {
		return outcomes{bytes.Compare(high, key) >= 0 && bytes.Compare(low[:min(len(low), len(key))], key) <= 0, true}
	}
}
