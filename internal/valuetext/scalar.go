// Package valuetext writes values as text, for output, casts, partition paths and messages.
// The text of a storable value parses back to that same value, and never depends on the host's zone or locale.
package valuetext

import (
	"bytes"
	"math"
	"math/big"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow/decimal128"
)

const secondsPerDay = 24 * 60 * 60

// AppendFloat writes the shortest text that gives back v at a width of 32 or 64 bits.
// A whole number ends in ".0", so that it is not taken for an integer.
func AppendFloat(dst []byte, v float64, bits int) []byte {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return append(dst, "NaN"...)
	case math.IsInf(v, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(v, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, v, 'e', -1, bits)
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, v, 'f', -1, bits)
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}

// AppendDecimal writes v, counted in units of 10^-scale, with scale digits after the point.
func AppendDecimal(dst []byte, v decimal128.Num, scale int32) []byte {
	low := int64(v.LowBits())
	if v.HighBits() != low>>63 {
		return appendBigDecimal(dst, v.BigInt(), scale)
	}
	var digits [20]byte
	return appendScaled(dst, strconv.AppendInt(digits[:0], low, 10), int(scale))
}

func appendBigDecimal(dst []byte, v *big.Int, scale int32) []byte {
	return appendScaled(dst, v.Append(nil, 10), int(scale))
}

func appendScaled(dst, digits []byte, scale int) []byte {
	if digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	}
	switch whole := len(digits) - scale; {
	case scale <= 0 && digits[0] == '0':
		return append(dst, '0')
	case scale <= 0:
		return appendZeros(append(dst, digits...), -scale)
	case whole <= 0:
		return append(appendZeros(append(dst, "0."...), -whole), digits...)
	default:
		return append(append(append(dst, digits[:whole]...), '.'), digits[whole:]...)
	}
}

func appendZeros(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, '0')
	}
	return dst
}

// AppendDate writes a count of days since 1970 as 2025-03-01.
func AppendDate(dst []byte, days int32) []byte {
	return appendDay(dst, time.Unix(int64(days)*secondsPerDay, 0).UTC())
}

func appendDay(dst []byte, t time.Time) []byte {
	year, month, day := t.Date()
	if year < 0 || year > 9999 {
		return t.AppendFormat(dst, time.DateOnly)
	}
	return append(appendPair(appendPair(dst, year/100), year%100),
		'-', '0'+byte(month)/10, '0'+byte(month)%10, '-', '0'+byte(day)/10, '0'+byte(day)%10)
}

func appendPair(dst []byte, n int) []byte { return append(dst, '0'+byte(n/10), '0'+byte(n%10)) }

// AppendTimestamp writes t in UTC as 2025-03-01T08:30:00, with 3, 6 or 9 more digits if it has them,
// and with a Z if it is zoned.
func AppendTimestamp(dst []byte, t time.Time, zoned bool) []byte {
	t = t.UTC()
	dst = appendClock(append(appendDay(dst, t), 'T'), t)
	if zoned {
		dst = append(dst, 'Z')
	}
	return dst
}

func appendClock(dst []byte, t time.Time) []byte {
	hour, minute, second := t.Clock()
	dst = appendPair(append(appendPair(append(appendPair(dst, hour), ':'), minute), ':'), second)
	nanos := t.Nanosecond()
	if nanos != 0 {
		dst = append(dst, '.')
	}
	for unit := 1_000_000; nanos != 0; unit /= 1000 {
		group := nanos / unit
		dst, nanos = appendPair(append(dst, '0'+byte(group/100)), group%100), nanos%unit
	}
	return dst
}

// AppendQuoted writes s as a JSON string. A byte that is not UTF-8 becomes U+FFFD.
func AppendQuoted(dst []byte, s string) []byte {
	const hex = "0123456789abcdef"
	dst = append(dst, '"')
	copied := 0
	for i := 0; i < len(s); i++ {
		c := s[i]
		if c >= ' ' && c < utf8.RuneSelf && c != '"' && c != '\\' {
			continue
		}
		if _, size := utf8.DecodeRuneInString(s[i:]); size > 1 {
			i += size - 1
			continue
		}
		dst, copied = append(dst, s[copied:i]...), i+1
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c == '\r':
			dst = append(dst, `\r`...)
		case c == '\t':
			dst = append(dst, `\t`...)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		default:
			dst = utf8.AppendRune(dst, utf8.RuneError)
		}
	}
	return append(append(dst, s[copied:]...), '"')
}
