package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
)

// Order is the direction of one key column. The zero value is ascending, with nulls last.
type Order struct{ Descending, NullsFirst bool }

// Each value of a key starts with a mark.
const (
	markLow   = 0 // a null that sorts first, or the end of a text or list
	MarkValue = 1 // also escapes the bytes 0 and 1 of a text
	markNull  = 2
)

// KeyPadding is how many bytes can be read past the end of a key, within its capacity.
const KeyPadding = 16

// Keys holds one byte string for each row of some columns. Keys compare as their rows do, and none
// is a prefix of another. NaN is the greatest number, and the two zeros are equal.
// The zero value is ready, and its memory is reused by each Encode.
type Keys struct {
	data   []byte
	starts []int // of each key, and the end of the last
	cursor []int
}

// Len returns the number of keys.
func (k *Keys) Len() int { return max(len(k.starts)-1, 0) }

// At returns the key of a row, valid until the next Encode. The later keys follow it in its capacity.
func (k *Keys) At(row int) []byte { return k.data[k.starts[row]:k.starts[row+1]] }

// Encode makes the keys of columns, which have the given number of rows. orders may be nil.
func (k *Keys) Encode(budget *Budget, rows int, columns []arrow.Array, orders []Order) {
	k.starts, k.cursor = resized(k.starts, rows+1), resized(k.cursor, rows)
	clear(k.cursor)
	parts, fixed := make([]keyPart, len(columns)), 0
	for i, column := range columns {
		parts[i].column = Plain(budget, column)
		defer parts[i].column.Release()
		fixed += parts[i].measure(budget, k.cursor)
	}
	total := 0
	for row, size := range k.cursor {
		k.starts[row], k.cursor[row] = total, total
		total += fixed + size
	}
	k.starts[rows] = total
	k.data = resized(k.data, total+KeyPadding)
	for i := range parts {
		var order Order
		if orders != nil {
			order = orders[i]
		}
		parts[i].write(k.data, k.cursor, order)
	}
}

func (k *Keys) copyFrom(encoded arrow.ArrayData) {
	offsets := Offsets(encoded)
	k.starts = resized(k.starts, len(offsets))
	for i, offset := range offsets {
		k.starts[i] = int(offset - offsets[0])
	}
	k.data = resized(k.data, k.starts[encoded.Len()]+KeyPadding)
	copy(k.data, Text(encoded)[offsets[0]:offsets[encoded.Len()]])
}

// resized returns s at length n, with arbitrary content.
func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// keyPart writes one column's share of each key.
type keyPart struct {
	column arrow.Array
	// value appends the payload of a row, for types that have no loop of their own.
	value func(dst []byte, row int) []byte
}

// measure adds each row's size to sizes, less the returned size that all rows have.
func (p *keyPart) measure(budget *Budget, sizes []int) int {
	data := p.column.Data()
	switch kind := data.DataType().(type) {
	case *arrow.NullType:
		return 1
	case arrow.FixedWidthDataType:
		return 1 + (kind.BitWidth()+7)/8
	case *arrow.StringType, *arrow.BinaryType:
		offsets, text := Offsets(data), Text(data)
		if all := text[offsets[0]:offsets[len(sizes)]]; Validity(data) == nil &&
			bytes.IndexByte(all, markLow) < 0 && bytes.IndexByte(all, MarkValue) < 0 {
			for row := range sizes {
				sizes[row] += int(offsets[row+1] - offsets[row])
			}
			return 2
		}
		p.value = func(dst []byte, row int) []byte { return appendEscaped(dst, text[offsets[row]:offsets[row+1]]) }
	case *arrow.StructType:
		fields := make([]arrow.Array, kind.NumFields())
		for i := range fields {
			fields[i] = p.column.(*array.Struct).Field(i)
		}
		var inner Keys
		inner.Encode(budget, len(sizes), fields, nil)
		p.value = func(dst []byte, row int) []byte { return append(dst, inner.At(row)...) }
	case *arrow.ListType, *arrow.MapType:
		offsets := Offsets(data)
		first := offsets[0]
		elements := array.NewSlice(p.column.(array.ListLike).ListValues(), int64(first), int64(offsets[len(sizes)]))
		defer elements.Release()
		var inner Keys
		inner.Encode(budget, elements.Len(), []arrow.Array{elements}, nil)
		p.value = func(dst []byte, row int) []byte {
			return append(append(dst, inner.data[inner.starts[offsets[row]-first]:inner.starts[offsets[row+1]-first]]...), markLow)
		}
	default:
		panic(fmt.Sprintf("batch: a column has the type %s, which no schema holds", kind))
	}
	var scratch []byte
	for row := range sizes {
		if p.column.IsValid(row) {
			scratch = p.value(scratch[:0], row)
			sizes[row] += len(scratch)
		}
	}
	return 1
}

func appendEscaped(dst, text []byte) []byte {
	for _, c := range text {
		if c <= MarkValue {
			dst = append(dst, MarkValue)
			c++
		}
		dst = append(dst, c)
	}
	return append(dst, markLow)
}

// write puts each row's share at its cursor, and moves the cursor on.
func (p *keyPart) write(out []byte, cursor []int, order Order) {
	data, null := p.column.Data(), byte(markNull)
	if order.NullsFirst {
		null = markLow
	}
	if _, fixed := data.DataType().(arrow.FixedWidthDataType); fixed {
		writeFixedKeys(p.column, out, cursor, order.Descending, null)
		return
	}
	var offsets []int32
	var text []byte
	if p.value == nil && data.DataType().ID() != arrow.NULL {
		offsets, text = Offsets(data), Text(data)
	}
	for row, at := range cursor {
		out[at] = MarkValue
		payload := out[at+1 : at+1]
		switch {
		case offsets != nil:
			payload = append(append(payload, text[offsets[row]:offsets[row+1]]...), markLow)
		case p.value != nil && p.column.IsValid(row):
			payload = p.value(payload, row)
		default:
			out[at] = null
		}
		if order.Descending {
			invert(payload)
		}
		cursor[row] = at + 1 + len(payload)
	}
}

func invert(payload []byte) {
	for i := range payload {
		payload[i] = ^payload[i]
	}
}

const signBit = 1 << 63

func writeFixedKeys(column arrow.Array, out []byte, cursor []int, descending bool, null byte) {
	data := column.Data()
	width := (data.DataType().(arrow.FixedWidthDataType).BitWidth() + 7) / 8
	var flip uint64
	if descending {
		flip = math.MaxUint64
	}
	switch data.DataType().ID() {
	case arrow.BOOL:
		for row, at := range cursor {
			out[at+1] = bit(buffer(data, 1), data.Offset()+row) ^ byte(flip)
		}
	case arrow.FLOAT32:
		for row, v := range Values[float32](data) {
			binary.BigEndian.PutUint32(out[cursor[row]+1:], orderedFloat32(v)^uint32(flip))
		}
	case arrow.FLOAT64:
		for row, v := range Values[float64](data) {
			binary.BigEndian.PutUint64(out[cursor[row]+1:], orderedFloat64(v)^flip)
		}
	case arrow.DECIMAL128:
		for row, v := range Values[decimal128.Num](data) {
			binary.BigEndian.PutUint64(out[cursor[row]+1:], uint64(v.HighBits())^signBit^flip)
			binary.BigEndian.PutUint64(out[cursor[row]+9:], v.LowBits()^flip)
		}
	case arrow.INT32, arrow.DATE32:
		for row, v := range Values[uint32](data) {
			binary.BigEndian.PutUint32(out[cursor[row]+1:], v^signBit>>32^uint32(flip))
		}
	case arrow.INT64, arrow.TIMESTAMP:
		for row, v := range Values[uint64](data) {
			binary.BigEndian.PutUint64(out[cursor[row]+1:], v^signBit^flip)
		}
	default:
		panic(fmt.Sprintf("batch: a column has the type %s, which no schema holds", data.DataType()))
	}
	valid, offset := Validity(data), data.Offset()
	for row, at := range cursor {
		out[at] = MarkValue
		if valid != nil && bit(valid, offset+row) == 0 {
			out[at] = null
			clear(out[at+1:][:width])
		}
		cursor[row] = at + 1 + width
	}
}

// orderedFloat64 maps a number to bits that compare as unsigned integers.
func orderedFloat64(v float64) uint64 {
	if v != v {
		return math.MaxUint64
	}
	raw := math.Float64bits(v + 0) // -0 + 0 is 0
	return raw ^ (uint64(int64(raw)>>63) | signBit)
}

func orderedFloat32(v float32) uint32 {
	if v != v {
		return math.MaxUint32
	}
	raw := math.Float32bits(v + 0)
	return raw ^ (uint32(int32(raw)>>31) | signBit>>32)
}
