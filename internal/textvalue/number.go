// Package textvalue reads numbers, booleans, dates and timestamps from text.
//   - Nothing is rounded, cut or guessed unless the caller asks: a text that does not fit is refused.
//   - The host's zone and locale play no part.
//
// Callers trim spaces first.
package textvalue

import (
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v17/arrow/decimal128"
)

const (
	// maxExponent is beyond every type, and far from overflow.
	maxExponent = 1 << 24
)

// Number is a decimal numeral, held exactly.
type Number struct {
	text string
	// The value is the digits of head and then tail, times ten to the exponent.
	// They neither start nor end with a zero.
	head, tail string
	exponent   int
	negative   bool

	// Scale is the number of places written after the point, once the exponent is applied.
	Scale int
	// Integer means that it has neither point nor exponent.
	Integer bool
	// Code means that it has a leading zero or plus sign, as postcodes and phone numbers do.
	Code bool
}

// ParseNumber reads [sign]digits[.digits][e[sign]digits]. One side of the point may be empty.
func ParseNumber(s string) (n Number, ok bool) {
	n.text = s
	if s != "" && (s[0] == '-' || s[0] == '+') {
		n.negative, n.Code = s[0] == '-', s[0] == '+'
		s = s[1:]
	}
	whole, s := cutDigits(s)
	n.Integer = s == ""
	n.Code = n.Code || len(whole) > 1 && whole[0] == '0'
	var fraction string
	if s != "" && s[0] == '.' {
		fraction, s = cutDigits(s[1:])
	}
	if whole == "" && fraction == "" {
		return n, false
	}
	if s != "" {
		exponent, err := strconv.Atoi(s[1:])
		if s[0]|0x20 != 'e' || err != nil || exponent > maxExponent || exponent < -maxExponent {
			return n, false
		}
		n.exponent = exponent
	}
	n.Scale = max(0, len(fraction)-n.exponent)
	n.head, n.tail = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	n.exponent -= len(n.tail)
	if n.head == "" {
		n.tail = strings.TrimLeft(n.tail, "0")
	} else if n.tail == "" {
		head := strings.TrimRight(n.head, "0")
		n.head, n.exponent = head, n.exponent+len(n.head)-len(head)
	}
	if n.digits() == 0 {
		n.exponent = 0
	}
	return n, true
}

func cutDigits(s string) (digits, rest string) {
	i := 0
	for i < len(s) && s[i]-'0' <= 9 {
		i++
	}
	return s[:i], s[i:]
}

func (n *Number) digits() int { return len(n.head) + len(n.tail) }

// WholeDigits returns the number of digits before the point, without leading zeros.
func (n *Number) WholeDigits() int { return max(0, n.digits()+n.exponent) }

// scaled returns the magnitude times ten to the scale, which must be whole and below 10^19.
func (n *Number) scaled(scale int) uint64 {
	var v uint64
	for _, part := range [...]string{n.head, n.tail} {
		for i := range len(part) {
			v = v*10 + uint64(part[i]-'0')
		}
	}
	for range n.exponent + scale {
		v *= 10
	}
	return v
}

// Int returns the number if it is whole and fits a signed integer of that many bits.
func (n *Number) Int(bits int) (int64, bool) {
	if n.exponent < 0 || n.WholeDigits() > 19 {
		return 0, false
	}
	v, limit := n.scaled(0), uint64(1)<<(bits-1)
	if n.negative {
		return -int64(v), v <= limit
	}
	return int64(v), v < limit
}

// Decimal returns the number's unscaled value, if the type holds every digit but zeros at the end.
func (n *Number) Decimal(precision, scale int32) (decimal128.Num, bool) {
	if n.digits() == 0 {
		return decimal128.Num{}, true
	}
	shift := n.exponent + int(scale)
	if shift < 0 || n.digits()+shift > int(precision) {
		return decimal128.Num{}, false
	}
	var v decimal128.Num
	if n.digits()+shift <= 19 {
		v = decimal128.FromU64(n.scaled(int(scale)))
	} else {
		ten := decimal128.FromU64(10)
		for _, digit := range []byte(n.head + n.tail) {
			v = v.Mul(ten).Add(decimal128.FromU64(uint64(digit - '0')))
		}
		v = v.IncreaseScaleBy(int32(shift))
	}
	if n.negative {
		v = v.Negate()
	}
	return v, true
}

// Float returns the nearest float of 32 or 64 bits. It fails if that is infinite.
func (n *Number) Float(bits int) (float64, bool) {
	v, err := strconv.ParseFloat(n.text, bits)
	return v, err == nil
}

// Survives reports whether the nearest float of 32 or 64 bits prints as this very number.
func (n *Number) Survives(bits int) bool {
	if size := n.digits() + n.exponent; bits == 64 && n.digits() <= 15 && -300 < size && size < 300 {
		return true
	}
	v, ok := n.Float(bits)
	if !ok {
		return false
	}
	var space [32]byte
	printed := strconv.AppendFloat(space[:0], math.Abs(v), 'e', -1, bits) // d[.ddd]e±dd
	mantissa, power, _ := strings.Cut(string(printed), "e")
	first, rest, _ := strings.Cut(mantissa, ".")
	exponent, _ := strconv.Atoi(power)
	return n.digits() == 0 || exponent-len(rest) == n.exponent && first+rest == n.head+n.tail
}

// NonFinite reads NaN and the infinities, as programs print them.
func NonFinite(s string) (float64, bool) {
	switch s {
	case "NaN", "nan", "NAN":
		return math.NaN(), true
	case "Infinity", "+Infinity", "infinity", "Inf", "+Inf", "inf", "+inf", "INF":
		return math.Inf(1), true
	case "-Infinity", "-infinity", "-Inf", "-inf", "-INF":
		return math.Inf(-1), true
	}
	return 0, false
}

// Int reads a whole number of 32 or 64 bits, however it is written: 7, 007, +7, 7.0 or 0.7e1.
func Int(s string, bits int) (int64, bool) {
	n, ok := ParseNumber(s)
	if !ok {
		return 0, false
	}
	return n.Int(bits)
}

// Float reads the nearest float of 32 or 64 bits, NaN or an infinity.
func Float(s string, bits int) (float64, bool) {
	n, ok := ParseNumber(s)
	if !ok {
		return NonFinite(s)
	}
	return n.Float(bits)
}

// Decimal reads a number that the decimal type holds exactly, and returns its unscaled value.
func Decimal(s string, precision, scale int32) (decimal128.Num, bool) {
	n, ok := ParseNumber(s)
	if !ok {
		return decimal128.Num{}, false
	}
	return n.Decimal(precision, scale)
}

// TrueOrFalse reads those two words, in any letter case.
func TrueOrFalse(s string) (value, ok bool) {
	value = len(s) == 4 && strings.EqualFold(s, "true")
	return value, value || len(s) == 5 && strings.EqualFold(s, "false")
}

// Bool reads true, t, yes, y, 1 and their opposites, in any letter case.
func Bool(s string) (value, ok bool) {
	switch strings.ToLower(s) {
	case "true", "t", "yes", "y", "1":
		return true, true
	case "false", "f", "no", "n", "0":
		return false, true
	}
	return false, false
}
