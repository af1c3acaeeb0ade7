package kernel

import "math/bits"

// Step is the number of bytes that a scan takes at once. It reads to the end of its last step.
const Step = 64

// Survey is what SurveyCSV found. Its layout is known to the assembly.
type Survey struct {
	// End is the offset after the last newline outside quotes, or 0.
	End      int
	Newlines int
	// QuotedNewlines is not zero if a newline lies within quotes.
	QuotedNewlines uint64
	// StrayQuotes is not zero if a quote neither opens a field, closes one nor is doubled.
	// Counting quotes then proves nothing, and End is void.
	StrayQuotes uint64
}

// Split is what SplitCSV or SplitJSON found. Its layout is known to the assembly.
type Split struct {
	Separators int // newlines included
	Newlines   int
	// NonASCII is not zero if a byte has its high bit set.
	NonASCII uint64
}

// SurveyCSV finds the last whole row of data[from:to], where from starts a row.
func SurveyCSV(data []byte, from, to int, delimiter, newline byte) (s Survey) {
	switch {
	case from == to:
		return s
	case useAVX512:
		surveyCSVAVX512(&data[0], from, to, delimiter, newline, &s)
		return s
	case useAVX2:
		surveyCSVAVX2(&data[0], from, to, delimiter, newline, &s)
		return s
	}
	inside, mayOpen, closed := uint64(0), uint64(1), uint64(0)
	for at := from; at < to; at += Step {
		quotes, newlines := matches(data, at, '"'), matches(data, at, newline)
		edges := quotes | newlines | matches(data, at, delimiter)
		inside = quoted(quotes, inside)
		closing := quotes &^ inside
		s.StrayQuotes |= quotes&inside&^(edges<<1|mayOpen) | (closing<<1|closed)&^(edges|matches(data, at, '\r'))
		mayOpen, closed = edges>>63, closing>>63
		s.Newlines += bits.OnesCount64(newlines)
		s.QuotedNewlines |= newlines & inside
		if ends := newlines &^ inside; ends != 0 {
			s.End = at + bits.Len64(ends)
		}
	}
	return s
}

// SplitCSV writes the offsets of the delimiters and newlines outside quotes in data[from:to],
// where from starts a row. out has room for one for each byte, and two Steps more.
func SplitCSV(data []byte, from, to int, delimiter, newline byte, out []uint32) (s Split) {
	_ = out[to-from+2*Step-1]
	switch {
	case from == to:
		return s
	case useAVX512:
		splitCSVAVX512(&data[0], from, to, delimiter, newline, &out[0], &s)
		return s
	case useAVX2:
		splitCSVAVX2(&data[0], from, to, delimiter, newline, &out[0], &s)
		return s
	}
	var inside uint64
	for at := from; at < to; at += Step {
		inside = quoted(matches(data, at, '"'), inside)
		s.add(data, at, matches(data, at, delimiter)&^inside, matches(data, at, newline)&^inside, out)
	}
	return s
}

// SplitJSON is SplitCSV for the commas outside JSON strings, and for every newline.
func SplitJSON(data []byte, from, to int, out []uint32) (s Split) {
	_ = out[to-from+2*Step-1]
	switch {
	case from == to:
		return s
	case useAVX512:
		splitJSONAVX512(&data[0], from, to, &out[0], &s)
		return s
	case useAVX2:
		splitJSONAVX2(&data[0], from, to, &out[0], &s)
		return s
	}
	var inside, carried uint64
	for at := from; at < to; at += Step {
		// Subtracting a run of backslashes from the odd bits shows whether its length is odd.
		const odd = 0xAAAAAAAAAAAAAAAA
		slashes := matches(data, at, '\\')
		starts := slashes &^ carried
		runs := ((starts<<1 | odd) - starts) ^ odd
		escaped := runs ^ (slashes | carried)
		carried = runs & slashes >> 63
		inside = quoted(matches(data, at, '"')&^escaped, inside)
		s.add(data, at, matches(data, at, ',')&^inside, matches(data, at, '\n'), out)
	}
	return s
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

func (s *Split) add(data []byte, at int, delimiters, newlines uint64, out []uint32) {
	s.Newlines += bits.OnesCount64(newlines)
	for i := 0; i < Step; i += 8 {
		s.NonASCII |= Word(data, at+i) & highBits
	}
	for found := delimiters | newlines; found != 0; found &= found - 1 {
		out[s.Separators] = uint32(at + bits.TrailingZeros64(found))
		s.Separators++
	}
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
