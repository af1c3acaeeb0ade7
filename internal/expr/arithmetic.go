package expr

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/schema"
)

const (
	integerOverflow = "the result does not fit in a bigint; CAST an operand to decimal(38,0) or double"
	decimalOverflow = "the result has more than 38 digits; CAST an operand to double, or to fewer digits after the point"
	doubleOverflow  = "the result is too large for a double"
	divisionByZero  = "division by zero; divide by nullif(x, 0) to get NULL instead"
)

// arithmetic binds +, -, *, /, // or %.
func (b *binder) arithmetic(op string, left, right *node) *node {
	if isTime(left.kind) || isTime(right.kind) {
		return b.dateArithmetic(op, left, right)
	}
	left, right = b.wantNumber(left), b.wantNumber(right)
	switch {
	case op == "//":
		return b.apply(int64Type, mapPairs(integerOperators[op]), b.wantInteger(left), b.wantInteger(right))
	case op == "/" || isFloat(left.kind) || isFloat(right.kind):
		return b.apply(float64Type, doubleArithmetic(op), b.wantDouble(left), b.wantDouble(right))
	case isInteger(left.kind) && isInteger(right.kind):
		return b.apply(int64Type, mapPairs(integerOperators[op]), left, right)
	}
	return b.decimalArithmetic(op, b.narrowed(left), b.narrowed(right))
}

func (b *binder) negate(n *node) *node {
	if n = b.wantNumber(n); isFloat(n.kind) {
		return b.apply(n.kind, mapValues(func(v float64) (float64, bool) { return -v, true }, ""), n)
	} else if isInteger(n.kind) {
		return b.arithmetic("-", b.constant(int64Type, int64(0)), n)
	}
	return b.apply(n.kind, mapValues(func(v decimal128.Num) (decimal128.Num, bool) { return v.Negate(), true }, ""), n)
}

// unless returns the reason for a failure if ok is false.
func unless(ok bool, reason string) string {
	if ok {
		return ""
	}
	return reason
}

func addIntegers(x, y int64) (int64, string) {
	sum := x + y
	return sum, unless((x^sum)&(y^sum) >= 0, integerOverflow)
}

func multiplyIntegers(x, y int64) (int64, string) {
	product := wideProduct(x, y)
	return int64(product.LowBits()), unless(fitsInt64(product), integerOverflow)
}

var integerOperators = map[string]func(x, y int64) (int64, string){
	"+": addIntegers,
	"*": multiplyIntegers,
	"-": func(x, y int64) (int64, string) {
		difference := x - y
		return difference, unless((x^y)&(x^difference) >= 0, integerOverflow)
	},
	"//": func(x, y int64) (int64, string) {
		if y == 0 {
			return 0, divisionByZero
		}
		return x / y, unless(x != math.MinInt64 || y != -1, integerOverflow)
	},
	"%": func(x, y int64) (int64, string) {
		if y == 0 {
			return 0, divisionByZero
		}
		return x % y, ""
	},
}

func isFinite(v float64) bool { return math.Abs(v) <= math.MaxFloat64 }

func doubleArithmetic(op string) kernel {
	return func(c *call) arrow.Array {
		left, leftMask := operand[float64](c, 0)
		right, rightMask := operand[float64](c, 1)
		out, buffer := output[float64](c)
		for row := range out {
			x, y := left[row&leftMask], right[row&rightMask]
			var result float64
			switch op[0] {
			case '+':
				result = x + y
			case '-':
				result = x - y
			case '*':
				result = x * y
			case '/':
				result = x / y
			default:
				result = math.Mod(x, y)
			}
			if out[row] = result; isFinite(result) {
				continue
			}
			if y == 0 && (op == "/" || op == "%") {
				c.fail(row, divisionByZero)
			} else if isFinite(x) && isFinite(y) {
				c.fail(row, doubleOverflow)
			}
		}
		return c.finish(buffer)
	}
}

func (b *binder) decimalArithmetic(op string, left, right *node) *node {
	wholeLeft, scaleLeft := digits(left.kind)
	wholeRight, scaleRight := digits(right.kind)
	if op == "*" {
		if scaleLeft+scaleRight > schema.MaxPrecision {
			b.refuse("%s", decimalOverflow)
		}
		return b.apply(decimalOf(wholeLeft+wholeRight, scaleLeft+scaleRight), mapPairs(multiplyDecimals),
			b.widen(left, decimalOf(wholeLeft, scaleLeft)), b.widen(right, decimalOf(wholeRight, scaleRight)))
	}
	whole, scale := max(wholeLeft, wholeRight), max(scaleLeft, scaleRight)
	left, right = b.widen(left, decimalOf(wholeLeft, scale)), b.widen(right, decimalOf(wholeRight, scale))
	switch op {
	case "+":
		return b.apply(decimalOf(whole+1, scale), mapPairs(addDecimals), left, right)
	case "-":
		subtract := func(x, y decimal128.Num) (decimal128.Num, string) { return addDecimals(x, y.Negate()) }
		return b.apply(decimalOf(whole+1, scale), mapPairs(subtract), left, right)
	}
	return b.apply(decimalOf(whole, scale), mapPairs(func(x, y decimal128.Num) (decimal128.Num, string) {
		if y.Sign() == 0 {
			return y, divisionByZero
		}
		_, remainder := divideDecimals(x, y)
		return remainder, ""
	}), left, right)
}

func fitsInt64(v decimal128.Num) bool { return v.HighBits() == int64(v.LowBits())>>63 }

func fitsDecimal(v decimal128.Num) bool {
	limit := decimal128.GetScaleMultiplier(schema.MaxPrecision)
	return v.Less(limit) && limit.Negate().Less(v)
}

func wideProduct(x, y int64) decimal128.Num {
	high, low := bits.Mul64(uint64(x), uint64(y))
	return decimal128.New(int64(high)-x>>63&y-y>>63&x, low)
}

// addDecimals needs no other check: a sum that wraps around lands outside 38 digits.
func addDecimals(x, y decimal128.Num) (decimal128.Num, string) {
	sum := x.Add(y)
	return sum, unless(fitsInt64(sum) || fitsDecimal(sum), decimalOverflow)
}

func multiplyDecimals(x, y decimal128.Num) (decimal128.Num, string) {
	if fitsInt64(x) && fitsInt64(y) {
		return wideProduct(int64(x.LowBits()), int64(y.LowBits())), ""
	}
	if new(big.Int).Mul(x.BigInt(), y.BigInt()).BitLen() > 127 {
		return decimal128.Num{}, decimalOverflow
	}
	product := x.Mul(y)
	return product, unless(fitsDecimal(product), decimalOverflow)
}

// divideDecimals divides unscaled values, toward zero. y must not be zero.
func divideDecimals(x, y decimal128.Num) (quotient, remainder decimal128.Num) {
	if dividend, divisor := int64(x.LowBits()), int64(y.LowBits()); fitsInt64(x) && fitsInt64(y) && divisor != -1 {
		return decimal128.FromI64(dividend / divisor), decimal128.FromI64(dividend % divisor)
	}
	if !fitsDecimal(x) { // the slot of a null row
		return quotient, remainder
	}
	whole, rest := new(big.Int).QuoRem(x.BigInt(), y.BigInt(), new(big.Int))
	return decimal128.FromBigInt(whole), decimal128.FromBigInt(rest)
}
