package parquetwrite

import (
	"math"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// section plans one column of all the packs of a Drain. Its slices go by a bucket's place.
type section struct {
	spool  *Spool
	index  int // of the column, if leaf is set
	leaf   *leaf
	fields []field
	slots  []int
	text   []int // bytes; nil without text
}

func (p *section) repeated() bool { return p.leaf != nil && p.leaf.maxRep > 0 }

// unpacked is about the memory that a pack's share of the section takes as Rows.
func (p *section) unpacked(place int) int {
	const levelBytes, codeOrOffsetBytes = 1, 4
	width := codeOrOffsetBytes
	if p.leaf != nil && !p.fields[len(p.fields)-1].coded {
		width = max(width, p.leaf.width)
	}
	size := (levelBytes + width) * p.slots[place]
	if p.text != nil {
		size += p.text[place]
	}
	return size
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
	if plan.repeated() {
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
		plan.fields = append(plan.fields, plan.codes(tables, s.shared[index].len()))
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
	if !p.repeated() {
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

// codes is the field of a column whose dictionaries have these translations, by piece, into so many entries.
func (p *section) codes(tables [][]int32, entries int) field {
	return field{bits: bits.Len(uint(max(entries, 1) - 1)), coded: true, merge: func(_ *scratch, i int, words []uint64, shift uint) {
		c, from, to := p.spool.pieces[i].slots(p.index)
		table, indices := tables[i], c.indices[from:to][:len(words)]
		if c.defs == nil {
			for slot, index := range indices {
				words[slot] |= uint64(table[index]) << (shift & 63)
			}
			return
		}
		for slot, index := range indices {
			if c.defs[from+slot] == p.leaf.maxDef {
				words[slot] |= uint64(table[index]) << (shift & 63)
			}
		}
	}}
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
