package batch

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
)

// DecodeKey appends the first value of a key in the default Order to a builder of its type,
// and returns the rest of the key.
func DecodeKey(to array.Builder, key []byte) []byte {
	mark, key := key[0], key[1:]
	width := 0
	if kind, fixed := to.Type().(arrow.FixedWidthDataType); fixed {
		width = (kind.BitWidth() + 7) / 8
	}
	if mark != MarkValue {
		to.AppendNull()
		return key[width:]
	}
	switch to := to.(type) {
	case *array.BooleanBuilder:
		to.Append(key[0] != 0)
	case *array.Int32Builder:
		to.Append(int32(binary.BigEndian.Uint32(key) ^ signBit>>32))
	case *array.Date32Builder:
		to.Append(arrow.Date32(binary.BigEndian.Uint32(key) ^ signBit>>32))
	case *array.Int64Builder:
		to.Append(int64(binary.BigEndian.Uint64(key) ^ signBit))
	case *array.TimestampBuilder:
		to.Append(arrow.Timestamp(binary.BigEndian.Uint64(key) ^ signBit))
	case *array.Float32Builder:
		ordered := binary.BigEndian.Uint32(key)
		to.Append(math.Float32frombits(ordered ^ (uint32(int32(^ordered)>>31) | signBit>>32)))
	case *array.Float64Builder:
		ordered := binary.BigEndian.Uint64(key)
		to.Append(math.Float64frombits(ordered ^ (uint64(int64(^ordered)>>63) | signBit)))
	case *array.Decimal128Builder:
		to.Append(decimal128.New(int64(binary.BigEndian.Uint64(key)^signBit), binary.BigEndian.Uint64(key[8:])))
	case *array.StringBuilder:
		return decodeText(to.BinaryBuilder, key)
	case *array.BinaryBuilder:
		return decodeText(to, key)
	case *array.StructBuilder:
		to.Append(true)
		return decodeFields(to, key)
	case *array.ListBuilder:
		to.Append(true)
		for key[0] != markLow {
			key = DecodeKey(to.ValueBuilder(), key)
		}
		return key[1:]
	case *array.MapBuilder:
		to.Append(true)
		for key[0] != markLow {
			key = DecodeKey(to.ItemBuilder(), DecodeKey(to.KeyBuilder(), key[1:]))
		}
		return key[1:]
	}
	return key[width:]
}

func decodeFields(to *array.StructBuilder, key []byte) []byte {
	for i := range to.NumField() {
		key = DecodeKey(to.FieldBuilder(i), key)
	}
	return key
}

func decodeText(to *array.BinaryBuilder, key []byte) []byte {
	end := bytes.IndexByte(key, markLow)
	text := key[:end]
	if bytes.IndexByte(text, MarkValue) >= 0 {
		text = make([]byte, 0, end)
		for at := 0; at < end; at++ {
			c := key[at]
			if c == MarkValue {
				at++
				c = key[at] - 1
			}
			text = append(text, c)
		}
	}
	to.Append(text)
	return key[end+1:]
}
