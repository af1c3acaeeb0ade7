package ipc

import (
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/bitutil"

	"ingest/internal/batch"
)

// sound reports whether an array, fresh from a file, keeps within its buffers. That matters for the
// layouts that travel on as they are; the others are copied value by value, with bounds checks.
func sound(data arrow.ArrayData) bool {
	length := data.Len()
	if length < 0 || length > 8*maxRecordBytes || data.NullN() < 0 || data.NullN() > length {
		return false
	}
	if slices.ContainsFunc(data.Children(), func(child arrow.ArrayData) bool { return !sound(child) }) {
		return false
	}
	if length == 0 || data.DataType().ID() == arrow.NULL {
		return true
	}
	if nulls := data.NullN(); nulls > 0 && (8*bufferLen(data, 0) < length || bitutil.CountSetBits(data.Buffers()[0].Bytes(), 0, length) != length-nulls) {
		return false
	}
	switch t := data.DataType().(type) {
	case *arrow.DictionaryType:
		return 8*bufferLen(data, 1) >= length*t.BitWidth() && sound(data.Dictionary()) && soundIndices(data)
	case arrow.FixedWidthDataType:
		return 8*bufferLen(data, 1) >= length*t.BitWidth()
	case *arrow.StringType, *arrow.BinaryType:
		return soundOffsets[int32](data, bufferLen(data, 2))
	case *arrow.LargeStringType, *arrow.LargeBinaryType:
		return soundOffsets[int64](data, bufferLen(data, 2))
	case *arrow.ListType, *arrow.MapType:
		return soundOffsets[int32](data, data.Children()[0].Len())
	case *arrow.LargeListType:
		return soundOffsets[int64](data, data.Children()[0].Len())
	case *arrow.StructType:
		return !slices.ContainsFunc(data.Children(), func(child arrow.ArrayData) bool { return child.Len() < length })
	}
	return true
}

func bufferLen(data arrow.ArrayData, i int) int {
	if buffers := data.Buffers(); i < len(buffers) && buffers[i] != nil {
		return buffers[i].Len()
	}
	return 0
}

func soundOffsets[T int32 | int64](data arrow.ArrayData, limit int) bool {
	if bufferLen(data, 1) == 0 {
		return false
	}
	offsets := arrow.GetData[T](data.Buffers()[1].Bytes())
	return len(offsets) > data.Len() && offsets[0] >= 0 && int(offsets[data.Len()]) <= limit && slices.IsSorted(offsets[:data.Len()+1])
}

func soundIndices(data arrow.ArrayData) bool {
	var scratch []int32
	valid, entries := batch.Validity(data), data.Dictionary().Len()
	for row, index := range batch.Indices(data, &scratch) {
		if (index < 0 || int(index) >= entries) && (valid == nil || bitutil.BitIsSet(valid, row)) {
			return false
		}
	}
	return true
}
