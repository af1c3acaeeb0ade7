package parquetwrite

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

const (
	// maxStoredPage is well within the 32 bits that Parquet has for a page's size.
	maxStoredPage = 1 << 30
	// A page stays uncompressed unless the codec saves a part in worthwhileSaving,
	// and so do the next compressionRest pages of its kind.
	worthwhileSaving = 16
	compressionRest  = 15
	// telltalePage is the size from which a page says something about the next.
	telltalePage = 1024
)

// page is a version 2 data page, or a dictionary page.
type page struct {
	slots, nulls, rows int
	codes              []byte // int32s, from planning to encoding; nil without a dictionary
	codeBits           int
	excused            int // a saving by the codec that may be done without

	encoding  format.Encoding
	stored    []byte // header included
	plainSize int    // of stored, were it not compressed
	hashes    []byte // uint64s, for a bloom filter
	bounds    bounds // of values that are not in the dictionary
}

var (
	deltaIntegers delta.BinaryPackedEncoding
	deltaPrefixes delta.ByteArrayEncoding
)

// encodePages fills a planned page of each column.
//
// Floats, decimals and codes compress slowly, and often by little. They are excused from it as far as
// the other columns make up for it: a delta encoding saves a byte or two a value over a plain one.
func (e *Encoder) encodePages(s *scratch, pages []*page, pieces []Piece) error {
	const leastCodedShares = 32 // a page of codes is small, and so is its share
	var saved int
	var numeric, coded []int
	for index, p := range pages {
		switch physical := e.given[index].physical; {
		case p == nil: // the column is copied
		case p.codes != nil:
			coded = append(coded, index)
		case physical == format.Float || physical == format.Double || physical == format.FixedLenByteArray:
			numeric = append(numeric, index)
		default:
			if err := p.encode(e, s, index, pieces); err != nil {
				return err
			}
			if p.encoding != format.Plain {
				saved += p.slots - p.nulls
			}
		}
	}
	encodeAll := func(indices []int, shares int) error {
		for _, index := range indices {
			pages[index].excused = saved / shares
			if err := pages[index].encode(e, s, index, pieces); err != nil {
				return err
			}
		}
		return nil
	}
	if err := encodeAll(numeric, len(numeric)); err != nil {
		return err
	}
	return encodeAll(coded, max(len(coded), leastCodedShares))
}

func (p *page) encode(e *Encoder, s *scratch, index int, pieces []Piece) (err error) {
	l := e.given[index]
	defs, reps := s.joinLevels(l, index, pieces, p.slots)
	p.nulls = p.slots - countValues(l, defs, p.slots)
	var body []byte
	skip := &l.packedRest
	switch {
	case p.codes != nil:
		s.encoded = appendCodes(s.encoded[:0], batch.View[int32](p.codes), p.codeBits, p.nulls > 0 || p.slots != p.rows)
		p.encoding, body = format.RLEDictionary, s.encoded
		e.budget.Free(p.codes)
		p.codes = nil
	case p.nulls == p.slots:
		p.encoding = format.Plain
	default:
		v := s.dropNulls(l, s.joinValues(l, index, pieces, p.slots), defs)
		p.bounds, skip = boundsOf(l, v), &l.plainRest
		if l.filtered {
			p.hashes = hashAll(e.budget, v)
		}
		p.encoding, body, err = s.encodeValues(l, v)
	}
	if err != nil {
		return fmt.Errorf("encode column %q: %w", l.name(), err)
	}
	return p.store(e, s, l, defs, reps, body, skip)
}

func (s *scratch) encodeValues(l *leaf, v values) (encoding format.Encoding, body []byte, err error) {
	switch {
	case l.physical == format.Int32:
		encoding = format.DeltaBinaryPacked
		s.encoded, err = deltaIntegers.EncodeInt32(s.encoded, batch.View[int32](v.data))
	case l.physical == format.Int64:
		encoding, s.encoded = format.DeltaBinaryPacked, appendDeltas(s.encoded[:0], batch.View[int64](v.data))
	case l.physical != format.ByteArray:
		return format.Plain, s.encodePlain(l, v), nil
	case l.sequential:
		encoding = format.DeltaByteArray
		s.encoded, err = deltaPrefixes.EncodeByteArray(s.encoded, v.data, batch.View[uint32](v.offsets))
	default:
		body, err = s.encodeText(v)
		return format.DeltaByteArray, body, err
	}
	return encoding, s.encoded, err
}

// encodeText writes DELTA_BYTE_ARRAY without looking for shared prefixes, which the codec finds anyway.
// DELTA_LENGTH_BYTE_ARRAY is the same but for those zeros, and must never be used: Spark 3.5 silently misreads it.
func (s *scratch) encodeText(v values) (_ []byte, err error) {
	lengths := sized(s.integers, len(v.offsets)-1)
	for i, end := range v.offsets[1:] {
		lengths[i] = end - v.offsets[i]
	}
	s.spare, err = deltaIntegers.EncodeInt32(s.spare, lengths)
	s.integers, s.encoded = lengths, append(appendZeroDeltas(s.encoded[:0], len(lengths)), s.spare...)
	if start := int(v.offsets[0]) - len(s.encoded); start >= 0 && len(s.joined.data) > 0 && &v.data[0] == &s.joined.data[0] {
		copy(v.data[start:], s.encoded)
		return v.data[start:v.offsets[len(lengths)]], err
	}
	s.encoded = append(s.encoded, v.bytes()...)
	return s.encoded, err
}

func (s *scratch) encodePlain(l *leaf, v values) []byte {
	out := s.encoded[:0]
	switch l.physical {
	case format.Boolean:
		out = sized(out, (len(v.data)+7)/8)
		clear(out)
		for i, set := range v.data {
			out[i/8] |= set << (i % 8)
		}
	case format.FixedLenByteArray:
		out = encodeDecimals(out, batch.View[decimal](v.data), l.storedWidth)
	case format.ByteArray:
		for i := range v.count(l) {
			text := v.data[v.offsets[i]:v.offsets[i+1]]
			out = append(binary.LittleEndian.AppendUint32(out, uint32(len(text))), text...)
		}
	default:
		return v.data
	}
	s.encoded = out
	return out
}

// encodeDecimals writes big-endian numbers of width bytes, each with stores that overlap the next.
func encodeDecimals(out []byte, numbers []decimal, width int) []byte {
	out = sized(out, len(numbers)*width+8)
	if shift := uint(64-8*width) & 63; width <= 8 {
		for i, number := range numbers {
			binary.BigEndian.PutUint64(out[i*width:], number.low<<shift)
		}
	} else {
		for i, number := range numbers {
			binary.BigEndian.PutUint64(out[i*width:], uint64(number.high)<<shift)
			binary.BigEndian.PutUint64(out[(i+1)*width-8:], number.low)
		}
	}
	return out[:len(numbers)*width]
}

// appendLevels adds levels to s.levels, where nil stands for slots at the highest.
func (s *scratch) appendLevels(levels []byte, slots int, highest byte) (err error) {
	switch {
	case highest == 0:
	case levels == nil:
		s.levels = appendRun(s.levels, int32(highest), slots, bits.Len8(highest))
	default:
		s.spare, err = (&rle.Encoding{BitWidth: bits.Len8(highest)}).EncodeLevels(s.spare, levels)
		s.levels = append(s.levels, s.spare...)
	}
	return err
}

// store completes a data page around its encoded values.
func (p *page) store(e *Encoder, s *scratch, l *leaf, defs, reps, body []byte, skip *rest) (err error) {
	if len(body) > maxStoredPage {
		return fmt.Errorf("column %q has more than 1 GiB in a few rows, which Parquet cannot hold", l.name())
	}
	s.levels = s.levels[:0]
	if err := s.appendLevels(reps, p.slots, l.maxRep); err != nil {
		return err
	}
	repBytes := len(s.levels)
	if err := s.appendLevels(defs, p.slots, l.maxDef); err != nil {
		return err
	}
	stored, compressed := body, false
	if e.codec.encode != nil && len(body) > 0 && !skip.skip() {
		if s.packed, err = e.codec.compress(s.packed, body, p.encoding); err != nil {
			return fmt.Errorf("compress column %q: %w", l.name(), err)
		}
		saving := len(body) - len(s.packed)
		if compressed = saving > len(body)/worthwhileSaving; compressed {
			stored = s.packed
		}
		excused := e.codec.id == format.Snappy && saving <= min(p.excused, len(body)*2/5) // whoever picks another codec wants small files
		if len(body) >= telltalePage && (!compressed || excused) {
			skip.start(compressionRest)
		}
	}
	s.header = appendDataHeader(s.header[:0], p, repBytes, len(s.levels)-repBytes, len(body), len(stored), compressed)
	s.header = append(s.header, s.levels...)
	p.keep(e.budget, s.header, stored, len(body))
	return nil
}

func (c *chunk) addDictionaryPage(e *Encoder, s *scratch, entries values) (err error) {
	body := s.encodePlain(c.leaf, entries)
	stored := body
	if e.codec.encode != nil {
		if s.packed, err = e.codec.encode(s.packed, body); err != nil {
			return fmt.Errorf("compress column %q: %w", c.leaf.name(), err)
		}
		stored = s.packed
	}
	s.header = appendDictionaryHeader(s.header[:0], entries.count(c.leaf), len(body), len(stored))
	c.dictionaryPage = &page{encoding: format.Plain}
	c.dictionaryPage.keep(e.budget, s.header, stored, len(body))
	return nil
}

func (p *page) keep(budget *batch.Budget, head, body []byte, plainBody int) {
	p.stored, p.plainSize = budget.Raw(len(head)+len(body)), len(head)+plainBody
	copy(p.stored[copy(p.stored, head):], body)
}
