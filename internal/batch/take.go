package batch

import (
	"fmt"
	"math"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

// Take returns the given rows of a batch, in that order, with their lines.
// Dictionary columns keep their dictionaries. The caller releases both batches.
func Take(budget *Budget, b Batch, rows []int32) Batch {
	columns := make([]arrow.Array, b.Record.NumCols())
	for i, column := range b.Record.Columns() {
		columns[i] = TakeArray(budget, column, rows)
	}
	b.Record = NewRecord(b.Record.Schema(), columns, len(rows))
	if b.Lines.Each != nil || b.Lines.First != 0 {
		lines := make([]int64, len(rows))
		for i, row := range rows {
			if row >= 0 {
				lines[i] = b.Lines.Of(int(row))
			}
		}
		b.Lines = Lines{Each: lines}
	}
	return b
}

// TakeArray returns the given rows of an array. A negative row gives a null.
// The result must fit Arrow's 32-bit offsets.
func TakeArray(budget *Budget, column arrow.Array, rows []int32) arrow.Array {
	return adopt(take(budget, column.Data(), rows))
}

func take(budget *Budget, data arrow.ArrayData, rows []int32) arrow.ArrayData {
	if data.DataType().ID() == arrow.NULL {
		return array.NewData(arrow.Null, len(rows), []*memory.Buffer{nil}, nil, len(rows), 0)
	}
	valid, nulls := takeValidity(budget, data, rows)
	buffers := append(make([]*memory.Buffer, 0, 3), valid)
	var children []arrow.ArrayData
	switch kind := data.DataType().(type) {
	case *arrow.BooleanType:
		values, _ := takeBits(budget, buffer(data, 1), data.Offset(), rows)
		buffers = append(buffers, values)
	case arrow.FixedWidthDataType: // the indices of a dictionary array too
		buffers = append(buffers, takeFixed(budget, data, kind.BitWidth()/8, rows))
	case *arrow.StringType, *arrow.BinaryType:
		offsets, total := takeOffsets(budget, data, rows)
		buffers = append(buffers, offsets, takeText(budget, data, rows, total))
	case *arrow.ListType, *arrow.MapType:
		offsets, total := takeOffsets(budget, data, rows)
		buffers = append(buffers, offsets)
		children = append(children, takeElements(budget, data, rows, total))
	case *arrow.StructType:
		for _, child := range data.Children() {
			aligned := array.NewSliceData(child, int64(data.Offset()), int64(data.Offset()+data.Len()))
			children = append(children, take(budget, aligned, rows))
			aligned.Release()
		}
	default:
		panic(fmt.Sprintf("batch: a column has the type %s, which no schema holds", kind))
	}
	taken := array.NewData(data.DataType(), len(rows), buffers, children, nulls, 0)
	if data.DataType().ID() == arrow.DICTIONARY {
		taken.SetDictionary(data.Dictionary())
	}
	for _, b := range buffers {
		if b != nil {
			b.Release()
		}
	}
	for _, child := range children {
		child.Release()
	}
	return taken
}

func takeValidity(budget *Budget, data arrow.ArrayData, rows []int32) (*memory.Buffer, int) {
	valid := Validity(data)
	if valid == nil && !anyNegative(rows) {
		return nil, 0
	}
	return takeBits(budget, valid, data.Offset(), rows)
}

func anyNegative(rows []int32) bool {
	var signs uint64
	blocks := View[[4]uint64](rows)
	for i := range blocks {
		signs |= blocks[i][0] | blocks[i][1] | blocks[i][2] | blocks[i][3]
	}
	for _, row := range rows[8*len(blocks):] {
		signs |= uint64(row)
	}
	return signs&(1<<63|1<<31) != 0
}

// takeBits gathers from a bitmap, where nil stands for all ones, and counts the zeros.
func takeBits(budget *Budget, bitmap []byte, offset int, rows []int32) (*memory.Buffer, int) {
	taken := budget.Buffer((len(rows) + 7) / 8)
	out, zeros := taken.Bytes(), len(rows)
	clear(out)
	for i, row := range rows {
		if row < 0 {
			continue
		}
		set := byte(1)
		if len(bitmap) > 0 {
			set = bit(bitmap, offset+int(row))
		}
		out[i>>3] |= set << (i & 7)
		zeros -= int(set)
	}
	return taken, zeros
}

func takeFixed(budget *Budget, data arrow.ArrayData, width int, rows []int32) *memory.Buffer {
	taken := budget.Buffer(len(rows) * width)
	out := taken.Bytes()
	switch width {
	case 1:
		gather(out, Values[uint8](data), rows)
	case 2:
		gather(View[uint16](out), Values[uint16](data), rows)
	case 4:
		gather(View[uint32](out), Values[uint32](data), rows)
	case 8:
		gather(View[uint64](out), Values[uint64](data), rows)
	case 16:
		gather(View[[2]uint64](out), Values[[2]uint64](data), rows)
	default:
		clear(out)
		for i, row := range rows {
			if row >= 0 {
				copy(out[i*width:][:width], buffer(data, 1)[(data.Offset()+int(row))*width:])
			}
		}
	}
	return taken
}

func gather[T any](out, values []T, rows []int32) {
	var zero T
	out = out[:len(rows)]
	for i, row := range rows {
		if row >= 0 {
			out[i] = values[row]
		} else {
			out[i] = zero
		}
	}
}

func takeOffsets(budget *Budget, data arrow.ArrayData, rows []int32) (*memory.Buffer, int) {
	taken := budget.Buffer((len(rows) + 1) * arrow.Int32SizeBytes)
	offsets, out, total := Offsets(data), View[int32](taken.Bytes()), 0
	out[0] = 0
	out = out[1:][:len(rows)]
	for i, row := range rows {
		if row >= 0 {
			total += int(offsets[row+1] - offsets[row])
		}
		out[i] = int32(total)
	}
	if total > math.MaxInt32 {
		panic("batch: a column of one batch would pass 2 GiB")
	}
	return taken, total
}

func takeText(budget *Budget, data arrow.ArrayData, rows []int32, total int) *memory.Buffer {
	const wide = 48 // most values are shorter, and a copy of fixed size needs no call
	taken := budget.Buffer(total)
	offsets, text, out, at := Offsets(data), Text(data), taken.Bytes()[:total+wide], 0
	for _, row := range rows {
		if row < 0 {
			continue
		}
		start, end := int(offsets[row]), int(offsets[row+1])
		if end-start <= wide && start+wide <= len(text) {
			from, to := (*[3][16]byte)(View[[16]byte](text[start:start+wide])), (*[3][16]byte)(View[[16]byte](out[at:at+wide]))
			to[0], to[1], to[2] = from[0], from[1], from[2]
		} else {
			copy(out[at:], text[start:end])
		}
		at += end - start
	}
	return taken
}

func takeElements(budget *Budget, data arrow.ArrayData, rows []int32, total int) arrow.ArrayData {
	block := budget.Raw(total * arrow.Int32SizeBytes)
	defer budget.Free(block)
	offsets, elements := Offsets(data), View[int32](block)[:0]
	for _, row := range rows {
		if row >= 0 {
			for element := offsets[row]; element < offsets[row+1]; element++ {
				elements = append(elements, element)
			}
		}
	}
	return take(budget, data.Children()[0], elements)
}
