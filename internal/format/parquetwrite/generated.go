package parquetwrite

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go/format"
)

// CounterPage is the number of counter values in a page: all that differ only in the last four digits.
const CounterPage = 10_000

// SetConstant gives a generated column one value in every row.
func (g *Group) SetConstant(column int, text string) error {
	return g.setRuns(column, []run{{rows: int32(g.rows)}}, func(int32) string { return text })
}

// SetByTag gives a generated column the text of each row's tag.
func (g *Group) SetByTag(column int, text func(tag int32) string) error {
	return g.setRuns(column, g.runs, text)
}

func (g *Group) setRuns(column int, runs []run, text func(tag int32) string) error {
	s := getScratch()
	defer s.release()
	entries, codes := values{offsets: make([]int32, 1, 2)}, map[int32]int32{}
	for _, run := range runs {
		if _, ok := codes[run.tag]; !ok {
			codes[run.tag] = int32(len(codes))
			entries.data = append(entries.data, text(run.tag)...)
			entries.offsets = append(entries.offsets, int32(len(entries.data)))
		}
	}
	width := bits.Len(uint(max(len(codes), 2) - 1))
	s.encoded = append(s.encoded[:0], byte(width))
	for _, run := range runs {
		s.encoded = appendRun(s.encoded, codes[run.tag], int(run.rows), width)
	}
	c := &g.chunks[column]
	c.bounds = textBounds(entries)
	if err := c.addGeneratedPage(g.encoder, s, format.RLEDictionary, g.rows); err != nil {
		return err
	}
	return c.addDictionaryPage(g.encoder, s, entries)
}

// addGeneratedPage stores s.encoded as a page without nulls.
func (c *chunk) addGeneratedPage(e *Encoder, s *scratch, encoding format.Encoding, rows int) error {
	p := &page{slots: rows, rows: rows, encoding: encoding}
	c.pages = append(c.pages, p)
	return p.store(e, s, c.leaf, nil, nil, s.encoded, new(rest))
}

// SetCounter numbers the rows in a generated column, as prefix and 12 digits, from the start of firstPage.
func (g *Group) SetCounter(column int, prefix string, firstPage int64) error {
	s := getScratch()
	defer s.release()
	c := &g.chunks[column]
	key := func(row int) []byte { return fmt.Appendf(nil, "%s%012d", prefix, firstPage*CounterPage+int64(row)) }
	c.bounds = bounds{any: true, minText: key(0), maxText: key(g.rows - 1)}
	changes := counterChanges()
	for row := 0; row < g.rows; row += CounterPage {
		first, rows := key(row), min(CounterPage, g.rows-row)
		lengths, err := s.counterLengths(len(first), rows)
		if err != nil {
			return err
		}
		s.encoded = append(append(append(s.encoded[:0], lengths...), first...), changes.data[:changes.offsets[rows]]...)
		if err := c.addGeneratedPage(g.encoder, s, format.DeltaByteArray, rows); err != nil {
			return err
		}
	}
	return nil
}

// fullCounterLengths holds what counterLengths gives for a full page, by the length of a value.
var fullCounterLengths sync.Map

// counterLengths returns the start of a DELTA_BYTE_ARRAY page: how much each value shares with the one before,
// and how much it does not.
func (s *scratch) counterLengths(valueBytes, rows int) (_ []byte, err error) {
	if known, ok := fullCounterLengths.Load(valueBytes); ok && rows == CounterPage {
		return known.([]byte), nil
	}
	s.integers, s.more = sized(s.integers, rows), sized(s.more, rows)
	shared, own, offsets := s.integers, s.more, counterChanges().offsets
	for i := range own {
		own[i] = offsets[i+1] - offsets[i]
		shared[i] = int32(valueBytes) - own[i]
	}
	shared[0], own[0] = 0, int32(valueBytes)
	if s.spare, err = deltaIntegers.EncodeInt32(s.spare, shared); err != nil {
		return nil, err
	}
	if s.packed, err = deltaIntegers.EncodeInt32(s.packed, own); err != nil {
		return nil, err
	}
	if s.spare = append(s.spare, s.packed...); rows == CounterPage {
		fullCounterLengths.Store(valueBytes, slices.Clone(s.spare))
	}
	return s.spare, nil
}

// counterChanges holds, for each number of a page, the last digits in which it differs from the one before.
var counterChanges = sync.OnceValue(func() values {
	changes := values{offsets: make([]int32, 2, CounterPage+1)}
	for n := 1; n < CounterPage; n++ {
		digit, zeros := n, 0
		for ; digit%10 == 0; digit /= 10 {
			zeros++
		}
		changes.data = append(append(changes.data, byte('0'+digit%10)), "000"[:zeros]...)
		changes.offsets = append(changes.offsets, int32(len(changes.data)))
	}
	return changes
})
