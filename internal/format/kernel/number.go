package kernel

import "math"

// Skipped stands for a cell that ShortNumbers leaves. It is also how -0.0 is written.
const Skipped = 1 << 63

// MaxDigits is the most digits that a Numeral has.
const MaxDigits = 19

// Pow10 holds the powers of ten that fit 64 bits.
var Pow10 = [MaxDigits + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

var floatPow10 = [MaxDigits + 1]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// ShortNumbers reads the cells of up to eight bytes that are Numerals, as doubles, or as int64
// if mark is 0. It reports whether any other was Skipped.
func ShortNumbers(c *Cells, mark byte, out []uint64) (skipped bool) {
	_, _ = out[c.N-1], c.Bounds[(c.N-1)*c.Stride+1]
	done := 0
	if useAVX2 && c.N >= 4 {
		done = c.N &^ 3
		skipped = shortNumbersAVX2(&c.Data[0], &c.Bounds[0], c.Stride, done, &out[0], mark)
	}
	for i := done; i < c.N; i++ {
		start, end := c.Span(i)
		n, ok := Numeral{}, end-start <= 8
		if ok {
			n, ok = ParseNumeral(c.Data, start, end, mark)
		}
		switch {
		case !ok || mark == 0 && n.Scale > 0:
			out[i], skipped = Skipped, true
		case mark == 0:
			out[i] = (n.Digits ^ n.Sign) - n.Sign
		default:
			out[i] = math.Float64bits(float64(n.Digits)/floatPow10[n.Scale]) | n.Sign<<63
		}
	}
	return skipped
}

// numerals is what the two halves of longDoublesAVX2 pass between them.
type numerals struct {
	Digits, Power, Last [longRun]uint64
}

// longRun cells are read before any is rounded, so that neither half waits for the other.
const longRun = 64

// LongDoubles reads the cells that were Skipped, if they are Numerals and it is sure that
// the nearest double prints as the same number.
func LongDoubles(c *Cells, mark byte, out []uint64) {
	_, _ = out[c.N-1], c.Bounds[(c.N-1)*c.Stride+1]
	done := 0
	if useAVX2 {
		var work numerals
		for ; c.N-done >= 4; done += min(longRun, (c.N-done)&^3) {
			longDoublesAVX2(&c.Data[0], &c.Bounds[done*c.Stride], c.Stride, min(longRun, (c.N-done)&^3), &out[done], mark, &work)
		}
	}
	for i := done; i < c.N; i++ {
		if out[i] != Skipped {
			continue
		}
		start, end := c.Span(i)
		if n, ok := ParseNumeral(c.Data, start, end, mark); ok {
			if bits, sure := n.Double(); sure {
				out[i] = bits
			}
		}
	}
}

// Numeral is [-]digits[.digits] without a leading zero, which both JSON and inference take as a number.
type Numeral struct {
	Digits uint64
	Scale  int
	Sign   uint64 // all ones if negative
}

// ParseNumeral reads data[start:end], with the given decimal mark.
func ParseNumeral(data []byte, start, end int, mark byte) (n Numeral, ok bool) {
	first := Word(data, start)
	n.Sign = uint64(int64((first&0xff^'-')-1) >> 63)
	start -= int(n.Sign)
	at := start
	for {
		word := Word(data, at) ^ '0'*ones
		count := max(0, min(digitRun(word), end-at))
		n.Digits = n.Digits*Pow10[count&15] + digitsValue(word, count)
		if at += count; count < 8 {
			break
		}
	}
	whole := at - start
	if whole < 1 || whole > 1 && data[start] == '0' {
		return n, false
	}
	if at == end {
		return n, whole <= MaxDigits
	}
	n.Scale = end - at - 1
	if data[at] != mark || n.Scale < 1 || whole+n.Scale > MaxDigits {
		return n, false
	}
	for at++; at < end; at += 8 {
		word, count := Word(data, at)^'0'*ones, min(8, end-at)
		if digitRun(word) < count {
			return n, false
		}
		n.Digits = n.Digits*Pow10[count] + digitsValue(word, count)
	}
	return n, true
}

// digitRun counts the bytes below ten at the start of a word.
func digitRun(word uint64) int { return First((word + (0x80-10)*ones | word) & highBits) }

// digitsValue reads the first bytes of a word as decimal digits.
func digitsValue(word uint64, count int) uint64 {
	word <<= uint(64 - 8*count)
	word = (word*10 + word>>8) & 0x00ff00ff00ff00ff
	word = (word*100 + word>>16) & 0x0000ffff0000ffff
	return (word*10000 + word>>32) & 0xffffffff
}

// Double returns the bits of the nearest double, if it is sure that this prints as the same number.
func (n Numeral) Double() (uint64, bool) {
	power := floatPow10[n.Scale]
	rough := float64(int64(n.Digits))
	v := rough / power
	if n.Digits < 1e15 { // both are exact, and doubles tell all numbers of 15 digits apart
		return math.Float64bits(v) | n.Sign<<63, true
	}
	if n.Digits >= 1e17 {
		return 0, false
	}
	// In units of the last digit: excess is the double less the number, and reach is how far from
	// the double a number may lie and still round to it. The number is what the double prints as
	// if it is within reach, no other of its length is nearer, and no shorter one is within reach.
	lost := float64(int64(n.Digits) - int64(rough))
	v -= (math.FMA(v, power, -rough) - lost) / power
	excess := math.FMA(v, power, -rough) - lost
	const fractionBits, doubt = 1<<52 - 1, 1e-6
	bits := math.Float64bits(v)
	reach := math.Float64frombits(bits&^fractionBits-53<<52) * power
	above := float64(int64(n.Digits%10)) + excess
	sure := math.Abs(excess) < reach-doubt && math.Abs(excess) < 0.5-doubt && above > reach+doubt && 10-above > reach+doubt
	return bits | n.Sign<<63, sure && bits&fractionBits != 0
}
