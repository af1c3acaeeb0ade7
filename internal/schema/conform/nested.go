package conform

import (
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

// build makes an array that is null where source is, and where it failed. It takes over buffers and children.
func (r *rules) build(source arrow.Array, to arrow.DataType, failures []Failure, children []arrow.Array, buffers ...*memory.Buffer) (arrow.Array, []Failure) {
	rows, nulls := source.Len(), source.NullN()+len(failures)
	buffers = append([]*memory.Buffer{nil}, buffers...)
	if nulls > 0 {
		buffers[0] = r.Budget.Buffer((rows + 7) / 8)
		valid := buffers[0].Bytes()
		memory.Set(valid, 0xff)
		if source.NullN() > 0 {
			bitutil.CopyBitmap(source.NullBitmapBytes(), source.Data().Offset(), rows, valid, 0)
		}
		for _, failure := range failures {
			bitutil.ClearBit(valid, failure.Row)
		}
	}
	childData := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		defer child.Release()
		childData[i] = child.Data()
	}
	data := array.NewData(to, rows, buffers, childData, nulls, 0)
	defer data.Release()
	for _, buffer := range buffers {
		if buffer != nil {
			buffer.Release()
		}
	}
	return array.MakeFromData(data), failures
}

func (r *rules) toStruct(source *array.Struct, to *arrow.StructType) (arrow.Array, []Failure) {
	return r.assembleStruct(source, to, r.locate(schema.Children(source.DataType()), to.Fields()))
}

func (r *rules) assembleStruct(source *array.Struct, to *arrow.StructType, from []int) (arrow.Array, []Failure) {
	children := make([]arrow.Array, len(from))
	var failures []Failure
	for i, target := range to.Fields() {
		if from[i] < 0 {
			children[i] = nulls(r.Budget, target.Type, source.Len())
			continue
		}
		var failed []Failure
		children[i], failed = r.convert(source.Field(from[i]), target.Type)
		for _, failure := range failed {
			if source.IsValid(failure.Row) {
				failure.field = "." + schema.OriginalName(target) + failure.field
				failures = append(failures, failure)
			}
		}
	}
	return r.build(source, to, firstOfEachRow(failures), children)
}

// toList converts any kind of list, or a map.
func (r *rules) toList(source array.ListLike, to arrow.ListLikeType) (arrow.Array, []Failure) {
	buffer := r.Budget.Buffer((source.Len() + 1) * arrow.Int32SizeBytes)
	offsets := arrow.Int32Traits.CastFromBytes(buffer.Bytes())
	offsets[0] = 0
	first, last, contiguous := int64(math.MaxInt64), int64(0), true
	for row := range source.Len() {
		start, end := elementRange(source, row)
		if offsets[row+1] = offsets[row] + int32(end-start); start < end {
			contiguous = contiguous && (offsets[row] == 0 || start == last)
			first, last = min(first, start), max(last, end)
		}
	}
	first = min(first, last)
	elements, failed := r.convertElements(source, first, last, to)
	var failures []Failure
	var picked []int32
	for row := 0; row < source.Len() && (len(failed) > 0 || !contiguous); row++ {
		start, end := elementRange(source, row)
		if failure, ok := firstIn(failed, int(start-first), int(end-first)); ok {
			failure.Row = row
			failures = append(failures, failure)
		}
		for ; start < end && !contiguous; start++ {
			picked = append(picked, int32(start-first))
		}
	}
	if !contiguous {
		defer elements.Release()
		return r.build(source, to, failures, []arrow.Array{batch.TakeArray(r.Budget, elements, picked)}, buffer)
	}
	return r.build(source, to, failures, []arrow.Array{elements}, buffer)
}

func elementRange(source array.ListLike, row int) (start, end int64) {
	if source.IsNull(row) {
		return 0, 0
	}
	return source.ValueOffsets(row)
}

func (r *rules) convertElements(source array.ListLike, first, last int64, to arrow.ListLikeType) (arrow.Array, []Failure) {
	elements := array.NewSlice(source.ListValues(), first, last)
	defer elements.Release()
	if to.ID() != arrow.MAP {
		return r.convert(elements, to.Elem())
	}
	entries, failures := r.assembleStruct(elements.(*array.Struct), to.Elem().(*arrow.StructType), []int{0, 1})
	if len(failures) == 0 {
		return entries, nil
	}
	// Arrow allows a map no null entry or key, not even in a row that is null.
	defer entries.Release()
	keys, values := entries.(*array.Struct).Field(0), entries.(*array.Struct).Field(1)
	withoutNulls := array.NewData(keys.DataType(), keys.Len(), slices.Concat([]*memory.Buffer{nil}, keys.Data().Buffers()[1:]), nil, 0, keys.Data().Offset())
	defer withoutNulls.Release()
	data := array.NewData(to.Elem(), entries.Len(), []*memory.Buffer{nil}, []arrow.ArrayData{withoutNulls, values.Data()}, 0, 0)
	defer data.Release()
	return array.MakeFromData(data), failures
}
