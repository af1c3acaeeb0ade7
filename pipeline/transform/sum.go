package transform

import (
	"errors"
	"math"
	"math/big"
	"math/bits"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// sumCall is sum or avg of bigints, decimals or doubles.
func sumCall(operand arrow.DataType, average bool) aggregateCall {
	kind, scale := operand, int32(0)
	if decimal, ok := operand.(*arrow.Decimal128Type); ok {
		kind, scale = schema.Decimal(schema.MaxPrecision, decimal.Scale), decimal.Scale
	}
	if average {
		kind = arrow.PrimitiveTypes.Float64
	}
	return aggregateCall{kind: kind, start: func(budget *pipeline.Budget) aggregator {
		if operand.ID() == arrow.FLOAT64 {
			return &doubleSummer{states[doubleSum]{budget: budget}, average}
		}
		return &exactSummer{budget: budget, kind: kind, scale: scale}
	}}
}

// exactSum has 192 bits, so that only a final result can overflow.
type exactSum struct {
	low, middle, high uint64
	count             int64
}

func (s *exactSum) add(low, middle, high uint64, count int64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, low, 0)
	s.middle, carry = bits.Add64(s.middle, middle, carry)
	s.high, _ = bits.Add64(s.high, high, carry)
	s.count += count
}

func signOf(word uint64) uint64 { return uint64(int64(word) >> 63) }

func (s *exactSum) fitsInt64() bool { return s.middle == signOf(s.low) && s.high == s.middle }

func (s *exactSum) average(scale int32) float64 {
	const exactInDouble = 1 << 53
	sum, divisor := float64(int64(s.low)), float64(s.count)*math.Pow10(int(scale))
	if s.fitsInt64() && math.Abs(sum) < exactInDouble && divisor < exactInDouble {
		return sum / divisor
	}
	wide := decimal128.New(int64(s.high), s.middle).BigInt()
	wide.Add(wide.Lsh(wide, 64), new(big.Int).SetUint64(s.low))
	unit := decimal128.GetScaleMultiplier(int(scale)).BigInt()
	average, _ := new(big.Rat).SetFrac(wide, unit.Mul(unit, big.NewInt(s.count))).Float64()
	return average
}

// narrowSum counts the values that it is offered, and adds up those that it can.
type narrowSum struct{ sum, count int64 }

// add reports whether the sum could take v.
func (s *narrowSum) add(v int64) bool {
	sum := s.sum + v
	if s.count++; (sum^v)&(sum^s.sum) < 0 {
		return false
	}
	s.sum = sum
	return true
}

// exactSummer has narrow states, so that more stay in the cache. The wide ones come only once they are needed.
type exactSummer struct {
	states[narrowSum]
	wide  states[exactSum]
	kind  arrow.DataType
	scale int32
}

func (e *exactSummer) resize(groups int) {
	e.states.resize(groups)
	e.wide.resize(min(groups, len(e.wide.of)))
}

func (e *exactSummer) bytes() int64 { return e.states.bytes() + e.wide.bytes() }

func (e *exactSummer) wideOf(group int) *exactSum {
	if group >= len(e.wide.of) {
		e.wide.resize(len(e.of))
	}
	return &e.wide.of[group]
}

func (e *exactSummer) total(group int) (total exactSum) {
	if group < len(e.wide.of) {
		total = e.wide.of[group]
	}
	sum := uint64(e.of[group].sum)
	total.add(sum, signOf(sum), signOf(sum), e.of[group].count)
	return total
}

func (e *exactSummer) add(groups []int32, values arrow.Array, _ int64) {
	sums := e.of
	if values.DataType().ID() == arrow.INT64 {
		for row, v := range batch.Values[uint64](values.Data()) {
			if !sums[groups[row]].add(int64(v)) {
				e.wideOf(int(groups[row])).add(v, signOf(v), signOf(v), 0)
			}
		}
		return
	}
	for row, v := range batch.Values[decimal128.Num](values.Data()) {
		switch low, high := v.LowBits(), uint64(v.HighBits()); {
		case high != signOf(low):
			e.wideOf(int(groups[row])).add(low, high, signOf(high), 1)
		case !sums[groups[row]].add(int64(low)):
			e.wideOf(int(groups[row])).add(low, high, high, 0)
		}
	}
}

func (e *exactSummer) save(dst []byte, group int) []byte {
	return append(dst, batch.View[byte]([]exactSum{e.total(group)})...)
}

func (e *exactSummer) merge(group int, src []byte) []byte {
	other, rest := e.wide.load(src)
	e.wideOf(group).add(other.low, other.middle, other.high, other.count)
	return rest
}

func (e *exactSummer) results() (arrow.Array, error) {
	sums := make([]exactSum, len(e.of)-1)
	for i := range sums {
		sums[i] = e.total(i + 1)
	}
	switch e.kind.ID() {
	case arrow.FLOAT64:
		return fixedArray(e.budget, e.kind, len(sums), func(i int) (float64, bool) {
			if sums[i].count == 0 {
				return 0, false
			}
			return sums[i].average(e.scale), true
		}), nil
	case arrow.INT64:
		for _, sum := range sums {
			if !sum.fitsInt64() {
				return nil, errors.New("a sum does not fit in a bigint; CAST what is summed to decimal(38,0)")
			}
		}
		return fixedArray(e.budget, e.kind, len(sums), func(i int) (uint64, bool) { return sums[i].low, sums[i].count > 0 }), nil
	}
	limit := decimal128.GetScaleMultiplier(schema.MaxPrecision)
	for _, sum := range sums {
		if v := decimal128.New(int64(sum.middle), sum.low); sum.high != signOf(sum.middle) || !v.Less(limit) || !limit.Negate().Less(v) {
			return nil, errors.New("a sum has more than 38 digits; CAST what is summed to double")
		}
	}
	return fixedArray(e.budget, e.kind, len(sums), func(i int) (decimal128.Num, bool) {
		return decimal128.New(int64(sums[i].middle), sums[i].low), sums[i].count > 0
	}), nil
}

// doubleSum adds doubles to the same result in any order, which floating-point addition does not.
// It reads each as digits in base 2^63, and keeps an exact integer sum for the highest place that
// any value reaches and for the place below. Lower digits are dropped: less than 2^-63 of the
// largest value each time, where plain addition loses up to 2^-53 of the running sum.
type doubleSum struct {
	upper, lower decimal128.Num // as 128-bit integers
	count        int64
	place        uint8
	special      uint8 // the non-finite values seen
}

const (
	digitBits = 63
	// unitPlace is the place of the digit that counts ones. The smallest double is in place 0.
	unitPlace = 18

	sawInfinity, sawNegativeInfinity = 1, 2 // NaN counts as both
)

// placeOf gives the highest place of a double by its exponent field, and NaN a place above all.
var placeOf = func() (places [2048]uint8) {
	for exponent := range places {
		places[exponent] = uint8((exponent - 1023 + unitPlace*digitBits) / digitBits)
	}
	places[len(places)-1] = math.MaxUint8
	return places
}()

// raise moves the two places up.
func (s *doubleSum) raise(place uint8) {
	if s.lower = s.upper; place > s.place+1 {
		s.lower = decimal128.Num{}
	}
	s.upper, s.place = decimal128.Num{}, place
}

// addDigits takes a value in units of the upper place.
func (s *doubleSum) addDigits(units float64) {
	upper := int64(units)
	lower := int64((units - float64(upper)) * (1 << digitBits))
	s.upper, s.lower = s.upper.Add(decimal128.New(upper>>63, uint64(upper))), s.lower.Add(decimal128.New(lower>>63, uint64(lower)))
}

func (s *doubleSum) addAnywhere(v float64, place uint8) {
	if place == math.MaxUint8 {
		if !math.IsInf(v, -1) {
			s.special |= sawInfinity
		}
		if !math.IsInf(v, 1) {
			s.special |= sawNegativeInfinity
		}
		return
	}
	if place > s.place {
		s.raise(place)
	}
	s.addDigits(math.Ldexp(v, (unitPlace-int(s.place))*digitBits))
}

func (s *doubleSum) merge(other doubleSum) {
	if other.place > s.place {
		s.raise(other.place)
	} else if other.place < s.place {
		other.raise(s.place)
	}
	s.upper, s.lower = s.upper.Add(other.upper), s.lower.Add(other.lower)
	s.count, s.special = s.count+other.count, s.special|other.special
}

// dividedBy rounds the sum once, and divides it before it can overflow.
func (s *doubleSum) dividedBy(divisor float64) float64 {
	if s.special != 0 {
		return [...]float64{sawInfinity: math.Inf(1), sawNegativeInfinity: math.Inf(-1), 3: math.NaN()}[s.special]
	}
	var total exactSum // in units of the lower place
	total.add(s.lower.LowBits(), uint64(s.lower.HighBits()), signOf(uint64(s.lower.HighBits())), 0)
	low, high := s.upper.LowBits(), s.upper.HighBits()
	total.add(low<<digitBits, uint64(high)<<digitBits|low>>1, uint64(high>>1), 0)
	return math.Ldexp(total.nearestDouble()/divisor, (int(s.place)-unitPlace-1)*digitBits)
}

func (s exactSum) nearestDouble() float64 {
	sign := 1.0
	if int64(s.high) < 0 {
		sign, s = -1, exactSum{low: ^s.low, middle: ^s.middle, high: ^s.high}
		s.add(1, 0, 0, 0)
	}
	exponent := 128
	for ; s.high == 0 && exponent > 0; exponent -= 64 {
		s.high, s.middle, s.low = s.middle, s.low, 0
	}
	shift := bits.LeadingZeros64(s.high)
	top := s.high<<shift | s.middle>>(64-shift)
	if s.middle<<shift|s.low != 0 {
		top |= 1 // breaks what would look like a tie
	}
	return sign * math.Ldexp(float64(top), exponent-shift)
}

type doubleSummer struct {
	states[doubleSum]
	average bool
}

func (d *doubleSummer) add(groups []int32, values arrow.Array, _ int64) {
	sums := d.of
	for row, v := range batch.Values[float64](values.Data()) {
		sum, place := &sums[groups[row]], placeOf[math.Float64bits(v)>>52&2047]
		switch sum.count++; {
		case place <= sum.place && sum.place == unitPlace:
			sum.addDigits(v)
		case place <= sum.place && sum.place == unitPlace-1:
			sum.addDigits(v * (1 << digitBits))
		default:
			sum.addAnywhere(v, place)
		}
	}
}

func (d *doubleSummer) merge(group int, src []byte) []byte {
	other, rest := d.load(src)
	d.of[group].merge(other)
	return rest
}

func (d *doubleSummer) results() (arrow.Array, error) {
	sums, overflows := d.of[1:], false
	results := fixedArray(d.budget, arrow.PrimitiveTypes.Float64, len(sums), func(i int) (float64, bool) {
		divisor := 1.0
		if d.average {
			divisor = float64(max(sums[i].count, 1))
		}
		result := sums[i].dividedBy(divisor)
		overflows = overflows || math.IsInf(result, 0) && sums[i].special == 0
		return result, sums[i].count > 0
	})
	if overflows {
		results.Release()
		return nil, errors.New("a sum is too large for a double")
	}
	return results, nil
}
