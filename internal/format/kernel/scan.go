package kernel

import (
	"math/bits"
	"slices"
)

// Step is the number of bytes that a scan takes at once. It reads to the end of its last step.
const Step = 64

// Mark has a bit for each byte of a Step. Finding these and listing their Offsets are two loops,
// as the long chain of each step of one would hold up the next.
type Mark struct {
	Separators uint64 // newlines included
	Newlines   uint64
}

// MarkBytes is the size of a Mark.
const MarkBytes = 16

// Steps returns the number of Marks for so many bytes.
func Steps(bytes int) int { return (bytes + Step - 1) / Step }

// Survey is what MarkCSV found. Its layout is known to the assembly.
type Survey struct {
	// End is the offset after the last newline outside quotes, or 0.
	End      int
	Newlines int
	// QuotedNewlines is not zero if a newline lies within quotes.
	QuotedNewlines uint64
	// StrayQuotes is not zero if a quote neither opens a field, closes one nor is doubled.
	// Counting quotes then proves nothing, and End and the marks are void.
	StrayQuotes uint64
	// NonASCII is not zero if a byte has its high bit set.
	NonASCII uint64
}

// MarkCSV marks the delimiters and newlines outside quotes in data[from:to], where from starts a row.
func MarkCSV(data []byte, from, to int, delimiter, newline byte, marks []Mark) (s Survey) {
	switch marks = marks[:Steps(to-from)]; {
	case from == to:
	case useAVX512:
		markCSVAVX512(&data[0], from, to, delimiter, newline, &marks[0], &s)
	case useAVX2:
		markCSVAVX2(&data[0], from, to, delimiter, newline, &marks[0], &s)
	default:
		inside, mayOpen, closed := uint64(0), uint64(1), uint64(0)
		for i := range marks {
			at := from + i*Step
			quotes, newlines := matches(data, at, '"'), matches(data, at, newline)
			separators := newlines | matches(data, at, delimiter)
			inside = quoted(quotes, inside)
			edges, closing := quotes|separators, quotes&^inside
			s.StrayQuotes |= quotes&inside&^(edges<<1|mayOpen) | (closing<<1|closed)&^(edges|matches(data, at, '\r'))
			mayOpen, closed = edges>>63, closing>>63
			s.Newlines += bits.OnesCount64(newlines)
			s.QuotedNewlines |= newlines & inside
			s.NonASCII |= nonASCII(data, at)
			marks[i] = Mark{separators &^ inside, newlines &^ inside}
		}
	}
	for i := len(marks) - 1; i >= 0 && s.End == 0; i-- {
		if marks[i].Newlines != 0 {
			s.End = from + i*Step + bits.Len64(marks[i].Newlines)
		}
	}
	return s
}

// MarkJSON is MarkCSV for the commas outside JSON strings, and for every newline.
func MarkJSON(data []byte, from, to int, marks []Mark) (ascii bool) {
	switch marks = marks[:Steps(to-from)]; {
	case from == to:
		return true
	case useAVX512:
		return markJSONAVX512(&data[0], from, to, &marks[0]) == 0
	case useAVX2:
		return markJSONAVX2(&data[0], from, to, &marks[0]) == 0
	}
	var inside, carried, high uint64
	for i := range marks {
		// Subtracting a run of backslashes from the odd bits shows whether its length is odd.
		const odd = 0xAAAAAAAAAAAAAAAA
		at := from + i*Step
		slashes, newlines := matches(data, at, '\\'), matches(data, at, '\n')
		starts := slashes &^ carried
		runs := ((starts<<1 | odd) - starts) ^ odd
		escaped := runs ^ (slashes | carried)
		carried = runs & slashes >> 63
		inside = quoted(matches(data, at, '"')&^escaped, inside)
		marks[i], high = Mark{matches(data, at, ',')&^inside | newlines, newlines}, high|nonASCII(data, at)
	}
	return high == 0
}

// Offsets returns the Bounds of the cells from start on, in the memory of old if they fit.
// The first of the marks is for the Step at base.
func Offsets(marks []Mark, base, start int, old []uint32) (bounds []uint32, newlines int) {
	room := 1 + (len(marks)+1)*Step // the vector loops write past the last
	bounds = slices.Grow(old[:0], room)[:room]
	bounds[0] = uint32(start - 1)
	separators, newlines := listSeparators(marks, base, bounds[1:])
	return bounds[:1+separators], newlines
}

func listSeparators(marks []Mark, base int, out []uint32) (separators, newlines int) {
	switch {
	case len(marks) == 0:
	case useAVX2 && haveFew(marks):
		return fewOffsetsAVX2(&marks[0], len(marks), base, &out[0])
	case useAVX2:
		return manyOffsetsAVX2(&marks[0], len(marks), base, &out[0])
	}
	for i, mark := range marks {
		newlines += bits.OnesCount64(mark.Newlines)
		for found := mark.Separators; found != 0; found &= found - 1 {
			out[separators] = uint32(base + i*Step + bits.TrailingZeros64(found))
			separators++
		}
	}
	return separators, newlines
}

// haveFew judges by a sample whether one round of fewOffsetsAVX2 will mostly do for a mark.
func haveFew(marks []Mark) bool {
	const sample, round = 32, 4
	crowded := 0
	for _, mark := range marks[:min(len(marks), sample)] {
		if bits.OnesCount64(mark.Separators) > round {
			crowded++
		}
	}
	return crowded <= sample/8
}

// MarkStringEnds sets a bit for each byte of data[from:to] at which a JSON string ends, has an
// escape or is malformed. Bit i of out is for the byte at from+i; out has room for a Step more.
func MarkStringEnds(data []byte, from, to int, out []byte) {
	_ = out[(to-from+Step)/8]
	if useAVX2 {
		markStringEndsAVX2(&data[0], from, to, &out[0])
		return
	}
	for at := from; at < to; at += 8 {
		word := Word(data, at)
		out[(at-from)/8] = zeroBytes(word^'"'*ones) | zeroBytes(word^'\\'*ones) | zeroBytes(word&(0xe0*ones))
	}
}

func nonASCII(data []byte, at int) (found uint64) {
	for i := 0; i < Step; i += 8 {
		found |= Word(data, at+i) & highBits
	}
	return found
}

// matches has a bit for each byte of a Step that is c.
func matches(data []byte, at int, c byte) (found uint64) {
	for i := Step - 8; i >= 0; i -= 8 {
		found = found<<8 | uint64(zeroBytes(Word(data, at+i)^uint64(c)*ones))
	}
	return found
}

// zeroBytes has a bit for each byte of a word that is zero.
func zeroBytes(word uint64) byte {
	zero := ^(word&lowBits + lowBits | word) & highBits
	return byte(zero >> 7 * 0x0102040810204080 >> 56)
}

// quoted has a bit for each byte from an opening quote up to its closing one, given the Step before.
func quoted(quotes, before uint64) uint64 {
	for shift := 1; shift < Step; shift *= 2 {
		quotes ^= quotes << shift
	}
	return quotes ^ uint64(int64(before)>>63)
}
