package parquetwrite

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// A pack is read only by the process that wrote it. It has a section for the rows' tags, and one for each column:
//
//	section: slots (4 bytes), whether the values are codes (1), fields, and any text
//	field:   width (1), base (8), and for each slot its distance from base in so many bytes
//
// A column's fields are repetition levels if it has them, definition levels, and then
// codes, or lengths of text, or each 8 bytes of the values.
const (
	sectionHeader = 5
	fieldHeader   = 9
)

// section plans one column of all the packs of a Drain. Its slices go by a bucket's place.
type section struct {
	spool  *Spool
	index  int // of the column, if leaf is set
	leaf   *leaf
	coded  bool
	fields []field
	slots  []int
	text   []int // bytes; nil without text
}

// field is one number for each slot.
type field struct {
	numbers func(work *scratch, piece int) []int64
	base    int64
	width   int
}

func newField(least, most int64, numbers func(work *scratch, piece int) []int64) field {
	width := 0
	for spread := uint64(most - least); width < 8 && spread>>(8*width) != 0; {
		width = max(1, 2*width)
	}
	return field{numbers, least, width}
}

func (s *Spool) measuredField(work *scratch, numbers func(work *scratch, piece int) []int64) field {
	var least, most int64 = math.MaxInt64, math.MinInt64
	for i := range s.pieces {
		low, high := kernel.Range(numbers(work, i), 0)
		least, most = min(least, low), max(most, high)
	}
	return newField(least, most, numbers)
}

func (s *Spool) planTags() *section {
	least, most := s.pieces[0].tag, s.pieces[0].tag
	for _, p := range s.pieces {
		least, most = min(least, p.tag), max(most, p.tag)
	}
	tags := newField(int64(least), int64(most), func(work *scratch, i int) []int64 {
		return work.repeated(int64(s.pieces[i].tag), s.pieces[i].len())
	})
	return &section{spool: s, slots: s.rows, fields: []field{tags}}
}

func (s *Spool) planColumn(work *scratch, index int) *section {
	l := s.encoder.given[index]
	plan := &section{spool: s, index: index, leaf: l, slots: s.rows}
	if l.maxRep > 0 {
		plan.slots = make([]int, len(s.buckets))
		for i := range s.pieces {
			for _, place := range plan.owners(work, i) {
				plan.slots[place]++
			}
		}
		plan.fields = append(plan.fields, newField(0, int64(l.maxRep), func(work *scratch, i int) []int64 {
			c, from, to := s.pieces[i].slots(index)
			return widen(work, c.reps[from:to])
		}))
	}
	leastDef := int64(l.maxDef)
	for _, p := range s.pieces {
		if p.rows.columns[index].defs != nil {
			leastDef = 0
		}
	}
	plan.fields = append(plan.fields, newField(leastDef, int64(l.maxDef), plan.defs))

	if tables := s.code(index); tables != nil {
		plan.coded = true
		plan.fields = append(plan.fields, newField(0, int64(max(s.shared[index].len(), 1)-1), func(work *scratch, i int) []int64 {
			return plan.codes(work, i, tables[i])
		}))
	} else if l.physical == format.ByteArray {
		plan.planText(work)
	} else {
		for word := range (l.width + 7) / 8 {
			plan.fields = append(plan.fields, s.measuredField(work, func(work *scratch, i int) []int64 { return plan.words(work, i, word) }))
		}
	}
	return plan
}

func (p *section) planText(work *scratch) {
	p.text = make([]int, len(p.slots))
	var longest int64
	for i := range p.spool.pieces {
		owners := p.owners(work, i)
		for slot, length := range p.lengths(work, i) {
			p.text[owners[slot]] += int(length)
			longest = max(longest, length)
		}
	}
	p.fields = append(p.fields, newField(0, longest, p.lengths))
}

// owners returns the place of each slot's bucket.
func (p *section) owners(work *scratch, i int) []int32 {
	rows := batch.View[int32](p.spool.owners[i])
	if p.leaf == nil || p.leaf.maxRep == 0 {
		return rows
	}
	c, from, to := p.spool.pieces[i].slots(p.index)
	work.more = sized(work.more, to-from)
	row := -1
	for slot, rep := range c.reps[from:to] {
		if rep == 0 {
			row++
		}
		work.more[slot] = rows[row]
	}
	return work.more
}

func (p *section) defs(work *scratch, i int) []int64 {
	c, from, to := p.spool.pieces[i].slots(p.index)
	if c.defs == nil {
		return work.repeated(int64(p.leaf.maxDef), to-from)
	}
	return widen(work, c.defs[from:to])
}

func (p *section) codes(work *scratch, i int, table []int32) []int64 {
	c, from, to := p.spool.pieces[i].slots(p.index)
	codes := work.numbers(to - from)
	if c.defs == nil {
		for slot, index := range c.indices[from:to] {
			codes[slot] = int64(table[index])
		}
		return codes
	}
	for slot, index := range c.indices[from:to] {
		if codes[slot] = 0; c.defs[from+slot] == p.leaf.maxDef {
			codes[slot] = int64(table[index])
		}
	}
	return codes
}

func (p *section) valuesOf(work *scratch, i int) values {
	pieces := p.spool.pieces[i : i+1]
	return work.joinValues(p.leaf, p.index, pieces, countSlots(pieces, p.index))
}

func (p *section) lengths(work *scratch, i int) []int64 {
	offsets := p.valuesOf(work, i).offsets
	lengths := work.numbers(len(offsets) - 1)
	for slot := range lengths {
		lengths[slot] = int64(offsets[slot+1] - offsets[slot])
	}
	return lengths
}

// words returns fixed-width values, or one half of decimals.
func (p *section) words(work *scratch, i, word int) []int64 {
	data := p.valuesOf(work, i).data
	switch p.leaf.width {
	case 1:
		return widen(work, data)
	case 4:
		return widen(work, batch.View[int32](data))
	case 8:
		return batch.View[int64](data)
	}
	pairs := batch.View[[2]int64](data)
	halves := work.numbers(len(pairs))
	for slot := range pairs {
		halves[slot] = pairs[slot][word&1]
	}
	return halves
}

func (s *scratch) numbers(n int) []int64 {
	s.wide = sized(s.wide, n)
	return s.wide
}

func (s *scratch) repeated(number int64, n int) []int64 {
	numbers := s.numbers(n)
	for i := range numbers {
		numbers[i] = number
	}
	return numbers
}

func widen[T byte | int32](work *scratch, narrow []T) []int64 {
	numbers := work.numbers(len(narrow))
	for i, n := range narrow {
		numbers[i] = int64(n)
	}
	return numbers
}

func (p *section) size(place int) int {
	size := sectionHeader
	for _, f := range p.fields {
		size += fieldHeader + f.width*p.slots[place]
	}
	if p.text != nil {
		size += p.text[place]
	}
	return size
}

// write puts the section into every pack, at that pack's cursor.
func (p *section) write(work *scratch, block []byte, cursors []int) {
	for place, at := range cursors {
		binary.LittleEndian.PutUint32(block[at:], uint32(p.slots[place]))
		if block[at+4] = 0; p.coded {
			block[at+4] = 1
		}
		cursors[place] += sectionHeader
	}
	for _, f := range p.fields {
		for place, at := range cursors {
			block[at] = byte(f.width)
			binary.LittleEndian.PutUint64(block[at+1:], uint64(f.base))
			cursors[place] += fieldHeader
		}
		for i := 0; f.width > 0 && i < len(p.spool.pieces); i++ {
			scatter(block, cursors, p.owners(work, i), f.numbers(work, i), f.base, f.width)
		}
	}
	for i := 0; p.text != nil && i < len(p.spool.pieces); i++ {
		text := p.valuesOf(work, i)
		for slot, place := range p.owners(work, i) {
			cursors[place] += copy(block[cursors[place]:], text.data[text.offsets[slot]:text.offsets[slot+1]])
		}
	}
}

func scatter(block []byte, cursors []int, owners []int32, numbers []int64, base int64, width int) {
	numbers = numbers[:len(owners)]
	switch width {
	case 1:
		for slot, place := range owners {
			at := cursors[place]
			cursors[place], block[at] = at+1, byte(numbers[slot]-base)
		}
	case 2:
		for slot, place := range owners {
			at := cursors[place]
			cursors[place] = at + 2
			binary.LittleEndian.PutUint16(block[at:at+2], uint16(numbers[slot]-base))
		}
	case 4:
		for slot, place := range owners {
			at := cursors[place]
			cursors[place] = at + 4
			binary.LittleEndian.PutUint32(block[at:at+4], uint32(numbers[slot]-base))
		}
	default:
		for slot, place := range owners {
			at := cursors[place]
			cursors[place] = at + 8
			binary.LittleEndian.PutUint64(block[at:at+8], uint64(numbers[slot]-base))
		}
	}
}
