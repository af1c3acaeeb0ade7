package batch

import (
	"math"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

// Pick is one row of one of several sources.
type Pick struct{ Source, Row int32 }

// Interleave is TakeArray from one or more arrays of one logical type. A pick with a negative
// Source gives a null. A dictionary that all sources share is kept.
func Interleave(budget *Budget, sources []arrow.Array, picks []Pick) (arrow.Array, error) {
	data := make([]arrow.ArrayData, len(sources))
	for i, source := range sources {
		data[i] = source.Data()
	}
	dictionary := sharedDictionary(sources)
	if dictionary == nil {
		picks = pickEntries(data, picks)
	}
	var buffers []*memory.Buffer
	switch kind := data[0].DataType().(type) {
	case *arrow.StringType, *arrow.BinaryType:
		offsets, text := interleaveText(budget, data, picks)
		buffers = []*memory.Buffer{nil, offsets, text}
	case arrow.FixedWidthDataType:
		switch kind.BitWidth() {
		case 16:
			buffers = []*memory.Buffer{nil, interleaveFixed[uint16](budget, data, picks, 2)}
		case 32:
			buffers = []*memory.Buffer{nil, interleaveFixed[uint32](budget, data, picks, 4)}
		case 64:
			buffers = []*memory.Buffer{nil, interleaveFixed[uint64](budget, data, picks, 8)}
		case 128:
			buffers = []*memory.Buffer{nil, interleaveFixed[[2]uint64](budget, data, picks, 16)}
		}
	}
	if buffers == nil {
		return interleaveAny(budget, data, picks)
	}
	var nulls int
	buffers[0], nulls = interleaveValidity(budget, data, picks)
	joined := array.NewData(data[0].DataType(), len(picks), buffers, nil, nulls, 0)
	if dictionary != nil {
		joined.SetDictionary(dictionary)
	}
	for _, b := range buffers {
		if b != nil {
			b.Release()
		}
	}
	return adopt(joined), nil
}

// pickEntries replaces each dictionary array in data by its entries, and returns picks to match.
func pickEntries(data []arrow.ArrayData, picks []Pick) []Pick {
	type coded struct {
		indices []int32
		valid   []byte
		offset  int
	}
	var sources []coded
	for i, source := range data {
		if source.DataType().ID() == arrow.DICTIONARY {
			if sources == nil {
				sources = make([]coded, len(data))
			}
			sources[i] = coded{Indices(source, new([]int32)), Validity(source), source.Offset()}
			data[i] = source.Dictionary()
		}
	}
	if sources == nil {
		return picks
	}
	entries := make([]Pick, len(picks))
	for i, pick := range picks {
		if pick.Source >= 0 {
			if source := &sources[pick.Source]; source.valid != nil && bit(source.valid, source.offset+int(pick.Row)) == 0 {
				pick.Source = -1
			} else if source.indices != nil {
				pick.Row = source.indices[pick.Row]
			}
		}
		entries[i] = pick
	}
	return entries
}

func interleaveValidity(budget *Budget, data []arrow.ArrayData, picks []Pick) (*memory.Buffer, int) {
	bitmaps, offsets := make([][]byte, len(data)), make([]int, len(data))
	var signs int32
	for i, source := range data {
		if bitmaps[i], offsets[i] = Validity(source), source.Offset(); bitmaps[i] != nil {
			signs = -1
		}
	}
	for _, pick := range picks {
		signs |= pick.Source
	}
	if signs >= 0 {
		return nil, 0
	}
	valid := budget.Buffer((len(picks) + 7) / 8)
	out, nulls := valid.Bytes(), len(picks)
	clear(out)
	for i, pick := range picks {
		if pick.Source < 0 {
			continue
		}
		set := byte(1)
		if bitmap := bitmaps[pick.Source]; bitmap != nil {
			set = bit(bitmap, offsets[pick.Source]+int(pick.Row))
		}
		out[i>>3] |= set << (i & 7)
		nulls -= int(set)
	}
	return valid, nulls
}

func interleaveFixed[T any](budget *Budget, data []arrow.ArrayData, picks []Pick, width int) *memory.Buffer {
	sources := make([][]T, len(data))
	for i, source := range data {
		sources[i] = Values[T](source)
	}
	values := budget.Buffer(len(picks) * width)
	out := View[T](values.Bytes())[:len(picks)]
	var zero T
	for i, pick := range picks {
		if pick.Source >= 0 {
			out[i] = sources[pick.Source][pick.Row]
		} else {
			out[i] = zero
		}
	}
	return values
}

func interleaveText(budget *Budget, data []arrow.ArrayData, picks []Pick) (offsets, text *memory.Buffer) {
	const wide = 48 // as in takeText
	sourceOffsets, sourceText := make([][]int32, len(data)), make([][]byte, len(data))
	for i, source := range data {
		sourceOffsets[i], sourceText[i] = Offsets(source), Text(source)
	}
	offsets = budget.Buffer((len(picks) + 1) * arrow.Int32SizeBytes)
	block := budget.Raw(len(picks) * arrow.Int32SizeBytes)
	defer budget.Free(block)
	ends, starts, total := View[int32](offsets.Bytes()), View[int32](block), 0
	ends[0] = 0
	for i, pick := range picks {
		if pick.Source >= 0 {
			bounds := sourceOffsets[pick.Source][pick.Row:][:2]
			starts[i] = bounds[0]
			total += int(bounds[1] - bounds[0])
		}
		ends[i+1] = int32(total)
	}
	if total > math.MaxInt32 {
		panic("batch: a column of one batch would pass 2 GiB")
	}
	text = budget.Buffer(total)
	out := text.Bytes()[:total+wide]
	for i, pick := range picks {
		if pick.Source < 0 {
			continue
		}
		from, to := sourceText[pick.Source][starts[i]:], out[ends[i]:]
		if size := ends[i+1] - ends[i]; size <= wide && len(from) >= wide {
			from, to := (*[3][16]byte)(View[[16]byte](from[:wide])), (*[3][16]byte)(View[[16]byte](to[:wide]))
			to[0], to[1], to[2] = from[0], from[1], from[2]
		} else {
			copy(to, from[:size])
		}
	}
	return offsets, text
}

// interleaveAny takes each source's rows, joins them, and puts them in order.
func interleaveAny(budget *Budget, data []arrow.ArrayData, picks []Pick) (arrow.Array, error) {
	rows, places := make([][]int32, len(data)), make([]int32, len(picks))
	for i, pick := range picks {
		if places[i] = -1; pick.Source >= 0 {
			places[i] = int32(len(rows[pick.Source]))
			rows[pick.Source] = append(rows[pick.Source], pick.Row)
		}
	}
	parts, starts := make([]arrow.Array, len(data)), make([]int32, len(data)+1)
	defer releaseAll(parts)
	for i, source := range data {
		parts[i], starts[i+1] = adopt(take(budget, source, rows[i])), starts[i]+int32(len(rows[i]))
	}
	joined, err := ConcatArrays(budget, parts)
	if err != nil {
		return nil, err
	}
	defer joined.Release()
	for i, pick := range picks {
		if pick.Source >= 0 {
			places[i] += starts[pick.Source]
		}
	}
	return TakeArray(budget, joined, places), nil
}
