package parquetwrite

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A pack is read only by the process that wrote it. It holds fields, each with a number for every slot:
// the rows' tags, and for each column its repetition levels if it has them, its definition levels, and
// then codes, or lengths of text, or each 8 bytes of the values. Moving a number to its pack costs far
// more than computing it, so neighbouring fields share a lane, and move as one word.
//
//	lane:  slots (4 bytes), bytes of a word (1), fields (1), those fields, the words, and laneSlack
//	field: bits (1), whether it is codes (1), and the base (8) from which it counts
//
// The text of a column follows the lane that has its lengths.
const (
	laneHeader  = 6
	fieldHeader = 10
	// laneSlack lets every word be loaded and stored as 8 bytes.
	laneSlack = 8
)

// part is one stretch of all the packs of a Drain. Sizes and cursors go by a bucket's place.
type part interface {
	size(place int) int
	write(work *scratch, block []byte, cursors []int)
}

// field is one number for each slot.
type field struct {
	base  int64
	bits  int
	coded bool
	// merge adds the distances from base of one piece to its words.
	merge func(work *scratch, piece int, words []uint64, shift uint)
}

func newField(least, most int64, numbers func(work *scratch, piece int) []int64) field {
	return field{base: least, bits: bits.Len64(uint64(most - least)), merge: func(work *scratch, piece int, words []uint64, shift uint) {
		for slot, number := range numbers(work, piece)[:len(words)] {
			words[slot] |= uint64(number-least) << (shift & 63)
		}
	}}
}

// lane is fields that have the slots of one section.
type lane struct {
	section *section
	fields  []field
	bits    int
}

// arrange puts the fields of the sections in lanes, in order.
func arrange(sections []*section) (parts []part) {
	var open *lane
	for _, s := range sections {
		for _, f := range s.fields {
			if open == nil || !open.takes(s, f) {
				open = &lane{section: s}
				parts = append(parts, open)
			}
			open.fields, open.bits = append(open.fields, f), open.bits+f.bits
		}
		if s.text != nil {
			parts = append(parts, textPart{s})
		}
	}
	return parts
}

func (l *lane) takes(s *section, f field) bool {
	return (l.section == s || !l.section.repeated() && !s.repeated()) && l.bits+f.bits <= 64 && len(l.fields) < math.MaxUint8
}

func (l *lane) wordBytes() int { return (l.bits + 7) / 8 }

func (l *lane) size(place int) int {
	return laneHeader + fieldHeader*len(l.fields) + l.wordBytes()*l.section.slots[place] + laneSlack
}

func (l *lane) header() []byte {
	header := []byte{4: byte(l.wordBytes()), 5: byte(len(l.fields))}
	for _, f := range l.fields {
		if header = append(header, byte(f.bits), 0); f.coded {
			header[len(header)-1] = 1
		}
		header = binary.LittleEndian.AppendUint64(header, uint64(f.base))
	}
	return header
}

func (l *lane) write(work *scratch, block []byte, cursors []int) {
	header := l.header()
	for place, at := range cursors {
		cursors[place] += copy(block[at:], header)
		binary.LittleEndian.PutUint32(block[at:], uint32(l.section.slots[place]))
	}
	for i := 0; l.bits > 0 && i < len(l.section.spool.pieces); i++ {
		owners := l.section.owners(work, i)
		work.words = sized(work.words, len(owners))
		clear(work.words)
		shift := 0
		for _, f := range l.fields {
			if f.bits > 0 {
				f.merge(work, i, work.words, uint(shift))
			}
			shift += f.bits
		}
		scatter(block, cursors, owners, work.words, l.wordBytes())
	}
}

func scatter(block []byte, cursors []int, owners []int32, words []uint64, width int) {
	words = words[:len(owners)]
	for slot, place := range owners {
		at := cursors[place]
		cursors[place] = at + width
		binary.LittleEndian.PutUint64(block[at:at+8], words[slot])
	}
}

// textPart is the text of a section.
type textPart struct{ *section }

func (t textPart) size(place int) int { return t.text[place] }

func (t textPart) write(work *scratch, block []byte, cursors []int) {
	for i := range t.spool.pieces {
		text := t.valuesOf(work, i)
		for slot, place := range t.owners(work, i) {
			cursors[place] += copy(block[cursors[place]:], text.data[text.offsets[slot]:text.offsets[slot+1]])
		}
	}
}
