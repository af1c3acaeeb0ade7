package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// maxBoundBytes is the longest text that a footer gives exactly.
const maxBoundBytes = 512

// decimal is a 128-bit integer as Arrow lays it out.
type decimal struct {
	low  uint64
	high int64
}

func widened(n int64) decimal { return decimal{uint64(n), n >> 63} }

func (a decimal) less(b decimal) bool { return a.high < b.high || a.high == b.high && a.low < b.low }

// bounds is the least and the greatest of some values. Floats are held as integers
// that sort alike, with NaNs at both ends, and text as one byte more than is ever written.
type bounds struct {
	any              bool
	min, max         decimal
	minText, maxText []byte
}

func boundsOf(l *leaf, v values) bounds {
	if v.count(l) == 0 {
		return bounds{}
	}
	var least, most int64
	switch l.physical {
	case format.Boolean:
		least, most = kernel.Range(v.data, 0)
	case format.Int32:
		least, most = kernel.Range(batch.View[int32](v.data), 0)
	case format.Int64:
		least, most = kernel.Range(batch.View[int64](v.data), 0)
	case format.Float:
		least, most = kernel.Range(batch.View[int32](v.data), math.MaxInt32)
	case format.Double:
		least, most = kernel.Range(batch.View[int64](v.data), math.MaxInt64)
	case format.FixedLenByteArray:
		return decimalBounds(batch.View[decimal](v.data))
	default:
		return textBounds(v)
	}
	return bounds{any: true, min: widened(least), max: widened(most)}
}

func decimalBounds(numbers []decimal) bounds {
	least, most := numbers[0], numbers[0]
	for _, n := range numbers {
		if n.less(least) {
			least = n
		} else if most.less(n) {
			most = n
		}
	}
	return bounds{any: true, min: least, max: most}
}

// textBounds compares in full only values whose first 8 bytes do not lie between those of the bounds.
func textBounds(v values) bounds {
	least := v.data[v.offsets[0]:v.offsets[1]]
	most := least
	prefix := func(text []byte) uint64 { return bits.ReverseBytes64(loadPrefix(text, 0, len(text))) }
	low, high := prefix(least), prefix(most)
	for offsets := v.offsets[1:]; ; offsets = offsets[1:] {
		if offsets = offsets[countBetween(v.data, offsets, low, high):]; len(offsets) == 1 {
			break
		}
		if text := v.data[offsets[0]:offsets[1]]; bytes.Compare(text, most) > 0 {
			most, high = text, prefix(text)
		} else if bytes.Compare(text, least) < 0 {
			least, low = text, prefix(text)
		}
	}
	least, most = least[:min(len(least), maxBoundBytes+1)], most[:min(len(most), maxBoundBytes+1)]
	both := append(append(make([]byte, 0, len(least)+len(most)), least...), most...)
	return bounds{any: true, minText: both[:len(least):len(least)], maxText: both[len(least):]}
}

// countBetween counts the leading values whose prefixes lie strictly between low and high.
func countBetween(text []byte, offsets []int32, low, high uint64) int {
	start := int(offsets[0])
	for i, end := range offsets[1:] {
		if start+8 > len(text) {
			return i
		}
		mask := prefixMasks[min(uint(int(end)-start), 8)]
		if prefix := bits.ReverseBytes64(binary.LittleEndian.Uint64(text[start:start+8]) & mask); prefix <= low || prefix >= high {
			return i
		}
		start = int(end)
	}
	return len(offsets) - 1
}

func (b *bounds) merge(l *leaf, other bounds) {
	switch {
	case !other.any:
	case !b.any:
		*b = other
	case l.width == 0:
		if bytes.Compare(other.minText, b.minText) < 0 {
			b.minText = other.minText
		}
		if bytes.Compare(other.maxText, b.maxText) > 0 {
			b.maxText = other.maxText
		}
	default:
		*b = decimalBounds([]decimal{b.min, b.max, other.min, other.max})
	}
}

// check refuses decimals with more digits than their type, as storing them would cut them.
func (b *bounds) check(l *leaf) error {
	t, ok := l.typ.(*arrow.Decimal128Type)
	if !ok || !b.any {
		return nil
	}
	limit := decimal128.GetMaxValue(t.Precision)
	for _, bound := range []decimal{b.min, b.max} {
		if n := decimal128.New(bound.high, bound.low); n.Greater(limit) || n.Less(limit.Negate()) {
			return fmt.Errorf("column %q holds %s, which has more digits than decimal(%d,%d); widen the type",
				l.name(), n.ToString(t.Scale), t.Precision, t.Scale)
		}
	}
	return nil
}

// encode returns the bounds as Parquet's statistics hold them, or nils. Text is cut to about limit bytes.
func (b *bounds) encode(l *leaf, limit int) (least, most []byte) {
	if !b.any {
		return nil, nil
	}
	low, high := int64(b.min.low), int64(b.max.low)
	switch l.physical {
	case format.ByteArray:
		return Shorten(b.minText, b.maxText, limit, l.typ.ID() == arrow.STRING)
	case format.FixedLenByteArray:
		both := encodeDecimals(nil, []decimal{b.min, b.max}, l.storedWidth)
		return both[:l.storedWidth:l.storedWidth], both[l.storedWidth:]
	case format.Float, format.Double:
		infinity, magnitude := int64(math.Float64bits(math.Inf(1))), int64(math.MaxInt64)
		if l.physical == format.Float {
			infinity, magnitude = int64(math.Float32bits(float32(math.Inf(1)))), math.MaxInt32
		}
		// Engines disagree on where NaN sorts, so any bound would make one of them skip rows.
		if high > infinity || low < ^infinity {
			return nil, nil
		}
		const negativeZero, zero = -1, 0 // a bound of zero must admit both
		if low == zero {
			low = negativeZero
		}
		if high == negativeZero {
			high = zero
		}
		low, high = kernel.Sortable(low, magnitude), kernel.Sortable(high, magnitude)
	}
	both := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(low)), uint64(high))
	return both[:l.width:l.width], both[8:][:l.width]
}

// Shorten returns short text that still bounds the values, and is UTF-8 if they are.
func Shorten(least, most []byte, limit int, isText bool) ([]byte, []byte) {
	cut := func(value []byte) []byte {
		end := limit
		for isText && end > 0 && !utf8.RuneStart(value[end]) {
			end--
		}
		return value[:end:end]
	}
	if len(least) > limit {
		least = cut(least)
	}
	if len(most) <= limit {
		return least, most
	}
	most = cut(most)
	isText = isText && utf8.Valid(most)
	for len(most) > 0 {
		last, size := rune(most[len(most)-1]), 1
		if isText {
			last, size = utf8.DecodeLastRune(most)
		}
		most = most[: len(most)-size : len(most)-size]
		if isText && last < utf8.MaxRune {
			return least, utf8.AppendRune(most, last+1) // a surrogate becomes U+FFFD, which is greater still
		}
		if !isText && last < math.MaxUint8 {
			return least, append(most, byte(last+1))
		}
	}
	return nil, nil
}
