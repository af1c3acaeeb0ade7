package conform

import (
	"math"
	"math/big"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/textvalue"
	"ingest/internal/valuetext"
)

// Numbers convert directly in the usual cases. Any other goes by way of its exact text,
// so that one parser decides what fits.

// integers reads the types whose values are all int64, or returns nil.
func integers(source arrow.Array) func(row int) int64 {
	switch a := source.(type) {
	case *array.Int8:
		return widened(a.Int8Values())
	case *array.Int16:
		return widened(a.Int16Values())
	case *array.Int32:
		return widened(a.Int32Values())
	case *array.Int64:
		return a.Value
	case *array.Uint8:
		return widened(a.Uint8Values())
	case *array.Uint16:
		return widened(a.Uint16Values())
	case *array.Uint32:
		return widened(a.Uint32Values())
	case *array.Boolean:
		return func(row int) int64 {
			if a.Value(row) {
				return 1
			}
			return 0
		}
	}
	return nil
}

func widened[T int8 | int16 | int32 | uint8 | uint16 | uint32](values []T) func(int) int64 {
	return func(row int) int64 { return int64(values[row]) }
}

// scaled reads integers and decimals as counts of 10^-scale. It gives up on those beyond int64.
func scaled(source arrow.Array) (value conversion[int64], scale int32) {
	if integer := integers(source); integer != nil {
		return func(row int) (int64, bool) { return integer(row), true }, 0
	}
	switch a := source.(type) {
	case *array.Uint64:
		return func(row int) (int64, bool) { return int64(a.Value(row)), a.Value(row) <= math.MaxInt64 }, 0
	case *array.Decimal128:
		return func(row int) (int64, bool) {
			low := int64(a.Value(row).LowBits())
			return low, a.Value(row).HighBits() == low>>63
		}, a.DataType().(*arrow.Decimal128Type).Scale
	}
	return func(int) (int64, bool) { return 0, false }, 0
}

// numeral parses text. A code such as 007 is a number only where the user said so.
func (r *rules) numeral(text string) (textvalue.Number, bool) {
	number, ok := textvalue.ParseNumber(text)
	return number, ok && (r.declared || !number.Code)
}

func toInteger[T int32 | int64](r *rules, source arrow.Array) conversion[T] {
	if integer := integers(source); integer != nil {
		return func(row int) (T, bool) {
			v := integer(row)
			return T(v), int64(T(v)) == v
		}
	}
	if float, _ := valuetext.Floats(source); float != nil {
		return func(row int) (T, bool) {
			v := math.Round(float(row))
			return T(int64(v)), (r.Round || v == float(row)) && v >= -1<<63 && v < 1<<63 && int64(T(int64(v))) == int64(v)
		}
	}
	whole := r.toDecimal(source, &arrow.Decimal128Type{Precision: 19})
	return func(row int) (T, bool) {
		v, ok := whole(row)
		return T(v.LowBits()), ok && decimal128.FromI64(int64(T(v.LowBits()))) == v
	}
}

func toFloat[T float32 | float64](r *rules, source arrow.Array) conversion[T] {
	width := 8 * int(unsafe.Sizeof(T(0)))
	text := texts(source)
	byText := func(row int) (T, bool) {
		s := text(row)
		number, ok := r.numeral(s)
		if !ok {
			special, ok := textvalue.NonFinite(s)
			return T(special), ok
		}
		v, ok := number.Float(width)
		return T(v), ok && (r.declared || number.Survives(width))
	}
	if float, _ := valuetext.Floats(source); float != nil {
		return func(row int) (T, bool) {
			if v := float(row); float64(T(v)) == v {
				return T(v), true
			}
			return byText(row)
		}
	}
	// A float keeps any number of so few digits, and the quotient of two exact ones is the nearest.
	limit, maxScale := int64(1e15), int32(22)
	if width == 32 {
		limit, maxScale = 1e6, 10
	}
	count, scale := scaled(source)
	unit := T(math.Pow10(int(scale)))
	return func(row int) (T, bool) {
		if v, ok := count(row); ok && -limit < v && v < limit && 0 <= scale && scale <= maxScale {
			return T(v) / unit, true
		}
		return byText(row)
	}
}

const int64Digits = 18

func (r *rules) toDecimal(source arrow.Array, to *arrow.Decimal128Type) conversion[decimal128.Num] {
	count, scale := scaled(source)
	shift := to.Scale - scale
	direct := max(shift, -shift) <= int64Digits
	unit := uint64(math.Pow10(int(min(max(shift, -shift), int64Digits))))
	text := texts(source)
	return func(row int) (decimal128.Num, bool) {
		v, ok := count(row)
		if !ok || !direct {
			return r.parseDecimal(text(row), to)
		}
		var high uint64
		low := uint64(max(v, -v))
		if v == math.MinInt64 {
			low = 1 << 63
		}
		if shift >= 0 {
			high, low = bits.Mul64(low, unit)
		} else if ok = r.Round || low%unit == 0; ok {
			low = (low + unit/2) / unit
		}
		size := decimal128.New(int64(high), low)
		if ok = ok && size.FitsInPrecision(to.Precision); v < 0 {
			return size.Negate(), ok
		}
		return size, ok
	}
}

func (r *rules) parseDecimal(text string, to *arrow.Decimal128Type) (decimal128.Num, bool) {
	number, ok := r.numeral(text)
	if !ok {
		return decimal128.Num{}, false
	}
	v, exact := number.Decimal(to.Precision, to.Scale)
	if exact || !r.Round || number.WholeDigits() > int(to.Precision) {
		return v, exact
	}
	if size, _ := number.Float(64); math.Abs(size) < 1e-40 { // spares an exponent of any size
		return decimal128.Num{}, true
	}
	fraction, ok := new(big.Rat).SetString(text)
	if !ok {
		return decimal128.Num{}, false
	}
	return textvalue.Decimal(fraction.FloatString(int(to.Scale)), to.Precision, to.Scale)
}

func allWithin(values []decimal128.Num, precision int32) bool {
	limit := decimal128.GetScaleMultiplier(int(precision))
	lowest := limit.Negate()
	return !slices.ContainsFunc(values, func(v decimal128.Num) bool { return !v.Less(limit) || !lowest.Less(v) })
}
