package batch

import (
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
)

// Values returns the slots of a fixed-width array, null or not, as elements of the same width.
func Values[T any](data arrow.ArrayData) []T {
	if data.Len() == 0 {
		return nil
	}
	return View[T](buffer(data, 1))[data.Offset():][:data.Len()]
}

// Offsets returns the Len()+1 offsets of a string, binary, list or map array.
func Offsets(data arrow.ArrayData) []int32 {
	if data.Len() == 0 {
		return []int32{0}
	}
	return View[int32](buffer(data, 1))[data.Offset():][:data.Len()+1]
}

// Text returns the bytes that the offsets of a string or binary array point into.
// They end with its last value, as a dictionary may be growing beyond that.
func Text(data arrow.ArrayData) []byte { return buffer(data, 2)[:Offsets(data)[data.Len()]] }

// Validity returns the bitmap in which row i is bit Offset()+i, or nil if no row is null.
func Validity(data arrow.ArrayData) []byte {
	if valid := buffer(data, 0); data.NullN() != 0 && len(valid) > 0 {
		return valid
	}
	return nil
}

func buffer(data arrow.ArrayData, i int) []byte {
	if b := data.Buffers()[i]; b != nil {
		return b.Bytes()
	}
	return nil
}

// Grow is slices.Grow, but doubles the capacity. Adding a quarter at a time would leave four times
// a large slice's size behind as garbage.
func Grow[T any](s []T, n int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return append(make([]T, 0, max(len(s)+n, 2*cap(s))), s...)
}

// View returns the memory of a slice as elements of another type. Neither type may hold pointers.
func View[To, From any](elements []From) []To {
	var to To
	var from From
	count := uintptr(len(elements)) * unsafe.Sizeof(from) / unsafe.Sizeof(to)
	if count == 0 {
		return nil
	}
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(elements))), count)
}

func bit(bitmap []byte, i int) byte { return bitmap[i>>3] >> (i & 7) & 1 }

// adopt wraps data in an array that takes over the caller's hold.
func adopt(data arrow.ArrayData) arrow.Array {
	defer data.Release()
	return array.MakeFromData(data)
}

// Bytes returns the memory that the rows of a record refer to. A slice counts only its part,
// and a dictionary counts whole.
func Bytes(record arrow.Record) int64 {
	var total int64
	for _, column := range record.Columns() {
		total += RangeBytes(column.Data(), 0, column.Len())
	}
	return total
}

// RangeBytes is Bytes for the rows from up to to of one array.
func RangeBytes(data arrow.ArrayData, from, to int) int64 {
	rows := int64(to - from)
	total := (rows + 7) / 8
	switch kind := data.DataType().(type) {
	case *arrow.DictionaryType:
		total += rows*int64(kind.BitWidth())/8 + RangeBytes(data.Dictionary(), 0, data.Dictionary().Len())
	case arrow.FixedWidthDataType:
		total += rows * int64(kind.BitWidth()) / 8
	case *arrow.StringType, *arrow.BinaryType:
		offsets := Offsets(data)
		total += 4*rows + int64(offsets[to]-offsets[from])
	case *arrow.ListType, *arrow.MapType:
		offsets := Offsets(data)
		total += 4*rows + RangeBytes(data.Children()[0], int(offsets[from]), int(offsets[to]))
	case *arrow.StructType:
		for _, child := range data.Children() {
			total += RangeBytes(child, data.Offset()+from, data.Offset()+to)
		}
	default:
		for i := range data.Buffers() {
			total += int64(len(buffer(data, i)))
		}
	}
	return total
}
