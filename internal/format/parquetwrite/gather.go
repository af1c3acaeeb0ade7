package parquetwrite

import (
	"bytes"
	"slices"
	"sync"

	"ingest/internal/batch"
)

// scratch is the working memory of one goroutine. What a method returns lasts until it is called again.
type scratch struct {
	wide            []int64
	words           []uint64
	cursors         []int
	defs, reps      []byte
	joined, dense   values
	integers, more  []int32
	levels          []byte
	encoded, packed []byte
	spare, header   []byte
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func getScratch() *scratch  { return scratches.Get().(*scratch) }
func (s *scratch) release() { scratches.Put(s) }

// sized returns n elements of any content, in the memory of old if they fit.
func sized[T any](old []T, n int) []T { return slices.Grow(old[:0], n)[:n] }

func countSlots(pieces []Piece, index int) (slots int) {
	for _, p := range pieces {
		_, from, to := p.slots(index)
		slots += to - from
	}
	return slots
}

// joinLevels returns the levels of a column across pieces, with nil defs if no slot lacks a value.
func (s *scratch) joinLevels(l *leaf, index int, pieces []Piece, slots int) (defs, reps []byte) {
	if l.maxRep > 0 {
		s.reps = sized(s.reps, slots)
		reps = s.reps
	}
	at := 0
	for _, p := range pieces {
		c, from, to := p.slots(index)
		if c.defs != nil {
			if defs == nil {
				s.defs = sized(s.defs, slots)
				defs = s.defs
				fill(defs, l.maxDef)
			}
			copy(defs[at:], c.defs[from:to])
		}
		if reps != nil {
			copy(reps[at:], c.reps[from:to])
		}
		at += to - from
	}
	if countValues(l, defs, slots) == slots {
		defs = nil
	}
	return defs, reps
}

func countValues(l *leaf, defs []byte, slots int) int {
	if defs == nil {
		return slots
	}
	return bytes.Count(defs, []byte{l.maxDef})
}

// joinValues returns the slots of a column across pieces, with dictionaries undone.
func (s *scratch) joinValues(l *leaf, index int, pieces []Piece, slots int) values {
	if c, from, to := pieces[0].slots(index); len(pieces) == 1 && c.indices == nil {
		return c.slice(l, from, to)
	}
	if l.width == 0 {
		return s.joinText(l, index, pieces, slots)
	}
	s.joined.data = sized(s.joined.data, slots*l.width)
	switch out := s.joined.data; l.width {
	case 1:
		joinFixed(out, l, index, pieces)
	case 4:
		joinFixed(batch.View[uint32](out), l, index, pieces)
	case 8:
		joinFixed(batch.View[uint64](out), l, index, pieces)
	default:
		joinFixed(batch.View[decimal](out), l, index, pieces)
	}
	return values{data: s.joined.data}
}

func joinFixed[T any](out []T, l *leaf, index int, pieces []Piece) {
	var zero T
	for _, p := range pieces {
		c, from, to := p.slots(index)
		source, part := batch.View[T](c.data), out[:to-from]
		out = out[to-from:]
		switch {
		case c.indices == nil:
			copy(part, source[from:to])
		case c.defs == nil:
			for i, entry := range c.indices[from:to] {
				part[i] = source[entry]
			}
		default:
			for i, entry := range c.indices[from:to] {
				if part[i] = zero; c.defs[from+i] == l.maxDef {
					part[i] = source[entry]
				}
			}
		}
	}
}

func (s *scratch) joinText(l *leaf, index int, pieces []Piece, slots int) values {
	// The room before the text takes its encoded lengths, so that it is copied only once.
	text, offsets := sized(s.joined.data, 3*slots+256), sized(s.joined.offsets, slots+1)
	offsets[0] = int32(len(text))
	ends := offsets[1:]
	for _, p := range pieces {
		c, from, to := p.slots(index)
		part := ends[:to-from]
		ends = ends[to-from:]
		if c.indices == nil {
			shift := int32(len(text)) - c.offsets[from]
			for i, end := range c.offsets[from+1 : to+1] {
				part[i] = end + shift
			}
			text = append(text, c.data[c.offsets[from]:c.offsets[to]]...)
			continue
		}
		for i, entry := range c.indices[from:to] {
			if c.defs == nil || c.defs[from+i] == l.maxDef {
				text = append(text, c.data[c.offsets[entry]:c.offsets[entry+1]]...)
			}
			part[i] = int32(len(text))
		}
	}
	s.joined = values{text, offsets}
	return s.joined
}

// dropNulls returns the slots that have a value.
func (s *scratch) dropNulls(l *leaf, v values, defs []byte) values {
	if defs == nil {
		return v
	}
	if l.width == 0 {
		return s.dropNullText(l, v, defs)
	}
	s.dense.data = sized(s.dense.data, len(v.data))
	var kept int
	switch out := s.dense.data; l.width {
	case 1:
		kept = compact(out, v.data, defs, l.maxDef)
	case 4:
		kept = compact(batch.View[uint32](out), batch.View[uint32](v.data), defs, l.maxDef)
	case 8:
		kept = compact(batch.View[uint64](out), batch.View[uint64](v.data), defs, l.maxDef)
	default:
		kept = compact(batch.View[decimal](out), batch.View[decimal](v.data), defs, l.maxDef)
	}
	return values{data: s.dense.data[:kept*l.width]}
}

func compact[T any](out, slots []T, defs []byte, maxDef byte) (kept int) {
	slots = slots[:len(defs)]
	for i, def := range defs {
		out[kept] = slots[i]
		if def == maxDef {
			kept++
		}
	}
	return kept
}

func (s *scratch) dropNullText(l *leaf, v values, defs []byte) values {
	s.dense.offsets = sized(s.dense.offsets, len(v.offsets))
	offsets := s.dense.offsets
	var hidden int32 // Arrow lets a null slot cover text
	for i, def := range defs {
		length := v.offsets[i+1] - v.offsets[i]
		if def == l.maxDef {
			length = 0
		}
		hidden |= length
	}
	if hidden == 0 {
		offsets[0] = v.offsets[0]
		return values{v.data, offsets[:1+compact(offsets[1:], v.offsets[1:], defs, l.maxDef)]}
	}
	text, offsets := s.dense.data[:0], append(offsets[:0], 0)
	for i, def := range defs {
		if def == l.maxDef {
			text = append(text, v.data[v.offsets[i]:v.offsets[i+1]]...)
			offsets = append(offsets, int32(len(text)))
		}
	}
	s.dense.data = text
	return values{text, offsets}
}
