package expr

import (
	"cmp"
	"math"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/schema"
)

func (b *binder) abs(args []*node) *node {
	switch n := b.wantNumber(args[0]); n.kind.ID() {
	case arrow.INT64:
		return b.apply(n.kind, mapValues(func(v int64) (int64, bool) { return max(v, -v), v != math.MinInt64 }, integerOverflow), n)
	case arrow.DECIMAL128:
		return b.apply(n.kind, mapValues(func(v decimal128.Num) (decimal128.Num, bool) { return v.Abs(), true }, ""), n)
	}
	return realFunction(math.Abs)(b, args)
}

func (b *binder) sign(args []*node) *node {
	return b.apply(int64Type, mapValues(func(v float64) (int64, bool) { return int64(cmp.Compare(v, 0)), !isNaN(v) },
		"NaN has no sign"), b.wantDouble(args[0]))
}

func (b *binder) isNaN(args []*node) *node {
	return b.compare("=", b.wantDouble(args[0]), b.constant(float64Type, math.NaN()))
}

const outsideDomain = "the function has no finite result for this value; guard it with CASE"

// realFunction binds a function of doubles. A finite value must give a finite result.
func realFunction(f func(float64) float64) func(*binder, []*node) *node {
	return func(b *binder, args []*node) *node {
		return b.apply(float64Type, mapValues(func(v float64) (float64, bool) {
			result := f(v)
			return result, isFinite(result) || !isFinite(v)
		}, outsideDomain), b.wantDouble(args[0]))
	}
}

func (b *binder) power(args []*node) *node {
	return b.apply(float64Type, mapPairs(func(x, y float64) (float64, string) {
		result := math.Pow(x, y)
		return result, unless(isFinite(result) || !isFinite(x) || !isFinite(y), outsideDomain)
	}), b.wantDouble(args[0]), b.wantDouble(args[1]))
}

// rounder is one way to drop digits.
type rounder struct {
	double func(float64) float64
	// step is what to add to a quotient that was cut toward zero.
	step func(remainder, divisor decimal128.Num) int
}

var (
	toNearest = rounder{math.Round, func(remainder, divisor decimal128.Num) int {
		return remainder.Sign() * boolInt(!remainder.Abs().Less(divisor.Sub(remainder.Abs())))
	}}
	toZero   = rounder{math.Trunc, func(_, _ decimal128.Num) int { return 0 }}
	downward = rounder{math.Floor, func(remainder, _ decimal128.Num) int { return min(remainder.Sign(), 0) }}
	upward   = rounder{math.Ceil, func(remainder, _ decimal128.Num) int { return max(remainder.Sign(), 0) }}
)

// bind keeps as many digits after the point as an optional second operand says.
func (r rounder) bind(b *binder, args []*node) *node {
	n, places := b.wantNumber(args[0]), int64(0)
	if len(args) > 1 {
		var ok bool
		if places, ok = constantInteger(b.wantInteger(args[1])); !ok || places < -schema.MaxPrecision || places > schema.MaxPrecision {
			b.refuse("the number of digits must be a constant from -38 to 38")
		}
	}
	if isFloat(n.kind) {
		return b.apply(n.kind, r.doubles(int(places)), n)
	}
	whole, scale := digits(n.kind)
	if int32(places) >= scale {
		return n
	}
	dropped, kept := int(scale)-int(places), max(int32(places), 0)
	if dropped > schema.MaxPrecision {
		b.refuse("at most 38 digits can be dropped")
	}
	divisor, factor := decimal128.GetScaleMultiplier(dropped), decimal128.GetScaleMultiplier(int(kept)-int(places))
	rounded := b.apply(decimalOf(max(whole, int32(-places))+1, kept), mapValues(func(v decimal128.Num) (decimal128.Num, bool) {
		quotient, remainder := divideDecimals(v, divisor)
		result, reason := multiplyDecimals(quotient.Add(decimal128.FromI64(int64(r.step(remainder, divisor)))), factor)
		return result, reason == ""
	}, decimalOverflow), b.widen(n, decimalOf(whole, scale)))
	if isInteger(n.kind) {
		return b.convert(rounded, int64Type, exactly)
	}
	return rounded
}

func (r rounder) doubles(places int) kernel {
	factor := math.Pow10(max(places, -places))
	return mapValues(func(v float64) (float64, bool) {
		result := r.double(v*factor) / factor
		if places < 0 {
			result = r.double(v/factor) * factor
		}
		if !isFinite(result) {
			return v, true
		}
		return result, true
	}, "")
}
