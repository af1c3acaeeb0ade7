package parquetwrite

import (
	"math"
	"math/bits"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

const (
	// codingStep is how many values are coded between two looks at the dictionary.
	codingStep = 512
	maxEntries = math.MaxUint16 - codingStep
	// smallDictionary entries always pay in a chunk of several pages.
	smallDictionary = 4096
	// dictionaryRest is how many chunks go without a dictionary after one failed at once.
	dictionaryRest = 7
)

// chunk is one column of a row group. Its pages use a dictionary until that stops paying, and never after.
type chunk struct {
	leaf       *leaf
	pages      []*page
	dictionary *dictionary
	entries    int  // that pages refer to
	coding     bool // the next page tries the dictionary

	source         *batch.Chunk // set if the pages are copied, and lie in its buffer
	dictionaryPage *page
	bounds         bounds
	filter         []byte // header included
}

// plan adds a page, and settles its codes, which depend on all pages before it.
// only means that the chunk will have no other.
func (c *chunk) plan(e *Encoder, s *scratch, index int, pieces []Piece, maxMemory int, only bool) *page {
	p := &page{slots: countSlots(pieces, index)}
	first := len(c.pages) == 0
	c.pages = append(c.pages, p)
	if first && c.leaf.physical != format.Boolean && !c.leaf.sequential && !c.leaf.dictionaryRest.skip() {
		c.dictionary, c.coding = newDictionary(c.leaf), true
	}
	if !c.coding {
		return p
	}
	block := e.budget.Raw(4 * p.slots)
	codes, fits := c.code(s, index, pieces, batch.View[int32](block), maxMemory, only && p.slots <= smallDictionary)
	if fits && c.pays(codes, only) {
		c.entries = c.dictionary.len()
		p.codes, p.codeBits = block[:4*len(codes)], bits.Len(uint(max(c.entries, 2)-1))
		return p
	}
	e.budget.Free(block)
	c.coding = false
	if first {
		if c.dictionary.seen >= codingStep {
			c.leaf.dictionaryRest.start(dictionaryRest)
		}
		c.releaseDictionary()
	}
	return p
}

// code returns the codes of the values of pieces, unless the dictionary proves hopeless on the way.
func (c *chunk) code(s *scratch, index int, pieces []Piece, out []int32, maxMemory int, small bool) (codes []int32, fits bool) {
	d, l, coded := c.dictionary, c.leaf, 0
	for i, piece := range pieces {
		source, from, to := piece.slots(index)
		var defs []byte
		if source.defs != nil {
			defs = source.defs[from:to]
		}
		var table, indices []int32
		var plain values
		if source.indices != nil {
			table = d.translationOf(source, to-from)
		}
		count := countValues(l, defs, to-from)
		if table == nil {
			plain = s.dropNulls(l, s.joinValues(l, index, pieces[i:i+1], to-from), defs)
		} else if indices = source.indices[from:to]; defs != nil {
			s.integers = sized(s.integers, to-from)
			indices = s.integers[:compact(s.integers, indices, defs, l.maxDef)]
		}
		for done := 0; done < count; done += codingStep {
			end := min(done+codingStep, count)
			if step := out[coded+done : coded+end]; table == nil {
				d.code(plain.slice(l, done, end), step)
			} else {
				d.translate(source, table, indices[done:end], step)
			}
			if d.seen += end - done; d.len() > maxEntries || d.memory() > maxMemory || d.hardlyRepeats(small) {
				return nil, false
			}
		}
		coded += count
	}
	return out[:coded], true
}

// hardlyRepeats reports that too few values have come twice for the rest of the chunk to make up for it.
func (d *dictionary) hardlyRepeats(smallChunk bool) bool {
	if smallChunk {
		return d.seen >= codingStep && d.len()*100 > d.seen*90
	}
	return d.seen >= 4*codingStep && d.len()*100 > d.seen*97
}

// pays estimates whether a page is smaller with its codes and its new entries than without.
func (c *chunk) pays(codes []int32, only bool) bool {
	d := c.dictionary
	if len(codes) == 0 {
		return !only
	}
	if !only && d.len() <= smallDictionary {
		return true
	}
	entryBits := 8 * float64(len(d.entries.data)+4*(len(d.entries.offsets)-1)) / float64(d.len())
	var plainBits float64
	switch c.leaf.physical {
	case format.Int32:
		plainBits = deltaBits(batch.View[int32](d.entries.data), codes)
	case format.Int64:
		plainBits = deltaBits(batch.View[int64](d.entries.data), codes)
	case format.FixedLenByteArray:
		entryBits = 8 * float64(c.leaf.storedWidth)
		fallthrough
	default:
		entryBits /= 2 // the codec's share
		plainBits = entryBits
	}
	added := float64(d.len()-c.entries) / float64(len(codes))
	if !only {
		added /= 2 // later pages reuse what this one adds
	}
	return float64(bits.Len(uint(d.len())))+added*entryBits < plainBits
}

// deltaBits estimates what a value costs in DELTA_BINARY_PACKED, from the spread of the first steps.
func deltaBits[T int32 | int64](entries []T, codes []int32) float64 {
	var least, most T
	for i := 1; i < min(len(codes), codingStep); i++ {
		step := entries[codes[i]] - entries[codes[i-1]]
		least, most = min(least, step), max(most, step)
	}
	return float64(bits.Len64(uint64(int64(most) - int64(least))))
}

// finish writes the dictionary page and joins the statistics, once all pages are encoded.
func (c *chunk) finish(e *Encoder, s *scratch) error {
	defer c.releaseDictionary()
	for _, p := range c.pages {
		c.bounds.merge(c.leaf, p.bounds)
	}
	if c.dictionary != nil {
		entries := c.dictionary.first(c.entries)
		c.bounds.merge(c.leaf, boundsOf(c.leaf, entries))
		if err := c.addDictionaryPage(e, s, entries); err != nil {
			return err
		}
	}
	if c.leaf.filtered {
		c.buildFilter(e.budget)
	}
	return c.bounds.check(c.leaf)
}

func (c *chunk) releaseDictionary() {
	if c.dictionary != nil {
		c.dictionary.release()
		c.dictionary = nil
	}
}

func (c *chunk) release(budget *batch.Budget) {
	if c.source != nil {
		c.source.Buffer.Release()
		return
	}
	c.releaseDictionary()
	budget.Free(c.filter)
	if c.dictionaryPage != nil {
		budget.Free(c.dictionaryPage.stored)
	}
	for _, p := range c.pages {
		budget.Free(p.hashes)
		budget.Free(p.codes)
		budget.Free(p.stored)
	}
}
