package batch

import (
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

// Pick is one row of one of several sources.
type Pick struct{ Source, Row int32 }

// Interleave is TakeArray from one or more arrays of one logical type. A pick with a negative
// Source gives a null. A dictionary that all sources share is kept.
func Interleave(budget *Budget, sources []arrow.Array, picks []Pick) (arrow.Array, error) {
	return survey(picks).interleave(budget, sources)
}

// InterleaveBatches is Interleave for each column of one or more batches of a schema.
func InterleaveBatches(budget *Budget, schema *arrow.Schema, sources []Batch, picks []Pick) (Batch, error) {
	columns, parts, p := make([]arrow.Array, 0, schema.NumFields()), make([]arrow.Array, len(sources)), survey(picks)
	for i := range schema.NumFields() {
		for j, b := range sources {
			parts[j] = b.Record.Column(i)
		}
		column, err := p.interleave(budget, parts)
		if err != nil {
			releaseAll(columns)
			return Batch{}, err
		}
		columns = append(columns, column)
	}
	return Batch{Record: NewRecord(schema, columns, len(picks))}, nil
}

// picking is picks, with what is worth knowing about them for every column.
type picking struct {
	picks    []Pick
	hasNulls bool
	// stretches holds where each stretch of neighbouring rows ends, if they are long enough to copy whole.
	stretches []int32
}

func survey(picks []Pick) picking {
	const shortestStretch = 12 // on average
	var signs int32
	for _, pick := range picks {
		signs |= pick.Source
	}
	p := picking{picks: picks, hasNulls: signs < 0}
	if p.hasNulls {
		return p
	}
	var ends []int32
	for i, pick := range picks {
		if pick.Row++; i+1 < len(picks) && picks[i+1] == pick {
			continue
		}
		if ends = append(ends, int32(i+1)); len(ends) > 16+i/shortestStretch {
			return p
		}
	}
	p.stretches = ends
	return p
}

func (p picking) interleave(budget *Budget, sources []arrow.Array) (arrow.Array, error) {
	data := make([]arrow.ArrayData, len(sources))
	for i, source := range sources {
		data[i] = source.Data()
	}
	dictionary := sharedDictionary(sources)
	if dictionary == nil {
		p = p.ofEntries(data)
	}
	var buffers []*memory.Buffer
	switch kind := data[0].DataType().(type) {
	case *arrow.StringType, *arrow.BinaryType:
		offsets, text := interleaveText(budget, data, p)
		buffers = []*memory.Buffer{nil, offsets, text}
	case arrow.FixedWidthDataType:
		switch kind.BitWidth() {
		case 16:
			buffers = []*memory.Buffer{nil, interleaveFixed[uint16](budget, data, p, 2)}
		case 32:
			buffers = []*memory.Buffer{nil, interleaveFixed[uint32](budget, data, p, 4)}
		case 64:
			buffers = []*memory.Buffer{nil, interleaveFixed[uint64](budget, data, p, 8)}
		case 128:
			buffers = []*memory.Buffer{nil, interleaveFixed[[2]uint64](budget, data, p, 16)}
		}
	}
	if buffers == nil {
		return interleaveAny(budget, data, p.picks)
	}
	var nulls int
	buffers[0], nulls = interleaveValidity(budget, data, p)
	joined := array.NewData(data[0].DataType(), len(p.picks), buffers, nil, nulls, 0)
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

// ofEntries replaces each dictionary array in data by its entries, and returns picks to match.
func (p picking) ofEntries(data []arrow.ArrayData) picking {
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
		return p
	}
	entries := make([]Pick, len(p.picks))
	for i, pick := range p.picks {
		if pick.Source >= 0 {
			if source := &sources[pick.Source]; source.valid != nil && bit(source.valid, source.offset+int(pick.Row)) == 0 {
				pick.Source = -1
			} else if source.indices != nil {
				pick.Row = source.indices[pick.Row]
			}
		}
		entries[i] = pick
	}
	return survey(entries)
}

func interleaveValidity(budget *Budget, data []arrow.ArrayData, p picking) (*memory.Buffer, int) {
	if !p.hasNulls && !slices.ContainsFunc(data, func(source arrow.ArrayData) bool { return Validity(source) != nil }) {
		return nil, 0
	}
	picks, bitmaps, offsets := p.picks, make([][]byte, len(data)), make([]int, len(data))
	for i, source := range data {
		bitmaps[i], offsets[i] = Validity(source), source.Offset()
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

func interleaveFixed[T any](budget *Budget, data []arrow.ArrayData, p picking, width int) *memory.Buffer {
	sources := make([][]T, len(data))
	for i, source := range data {
		sources[i] = Values[T](source)
	}
	values := budget.Buffer(len(p.picks) * width)
	out := View[T](values.Bytes())
	switch {
	case p.stretches != nil:
		var start int32
		for _, end := range p.stretches {
			copy(out[start:end], sources[p.picks[start].Source][p.picks[start].Row:])
			start = end
		}
	case p.hasNulls:
		clear(out)
		for i, pick := range p.picks {
			if pick.Source >= 0 {
				out[i] = sources[pick.Source][pick.Row]
			}
		}
	default:
		gatherPicks(out, sources, p.picks)
	}
	return values
}

// gatherPicks stays a function so that its loop keeps its registers.
//
//go:noinline
func gatherPicks[T any](out []T, sources [][]T, picks []Pick) {
	out = out[:len(picks)]
	for i, pick := range picks {
		out[i] = sources[pick.Source][pick.Row]
	}
}

func interleaveText(budget *Budget, data []arrow.ArrayData, p picking) (offsets, text *memory.Buffer) {
	sourceOffsets, sourceText := make([][]int32, len(data)), make([][]byte, len(data))
	for i, source := range data {
		sourceOffsets[i], sourceText[i] = Offsets(source), Text(source)
	}
	offsets = budget.Buffer((len(p.picks) + 1) * arrow.Int32SizeBytes)
	block := budget.Raw(len(p.picks) * arrow.Int32SizeBytes)
	defer budget.Free(block)
	ends, starts, total := View[int32](offsets.Bytes()), View[int32](block), 0
	ends[0] = 0
	for i, pick := range p.picks {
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
	if p.stretches == nil {
		gatherText(text.Bytes(), sourceText, p.picks, starts, ends)
	}
	var first int32
	for _, last := range p.stretches {
		copy(text.Bytes()[ends[first]:ends[last]], sourceText[p.picks[first].Source][starts[first]:])
		first = last
	}
	return offsets, text
}

// gatherText copies into padded memory.
func gatherText(out []byte, sources [][]byte, picks []Pick, starts, ends []int32) {
	const wide = 48 // most values are shorter, and a copy of fixed size needs no call
	out = out[:len(out)+wide]
	for i, pick := range picks {
		if pick.Source < 0 {
			continue
		}
		from, to := sources[pick.Source][starts[i]:], out[ends[i]:]
		if size := ends[i+1] - ends[i]; size <= wide && len(from) >= wide {
			from, to := (*[3][16]byte)(View[[16]byte](from[:wide])), (*[3][16]byte)(View[[16]byte](to[:wide]))
			to[0], to[1], to[2] = from[0], from[1], from[2]
		} else {
			copy(to, from[:size])
		}
	}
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
