package parquetwrite

import (
	"bytes"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

// A row group of another file is worth copying from this size; smaller ones are better joined.
const minCopiedBytes = 1 << 20

// Trace notes which columns of the record that r was shredded from are still as a Parquet file stores them.
// A Stream that gets all of that row group copies those chunks, instead of encoding them again.
func (r *Rows) Trace(record arrow.Record, stored *batch.Stored) {
	if stored == nil {
		return
	}
	places := make(map[arrow.ArrayData]int, len(stored.Columns))
	for place, data := range stored.Columns {
		places[data] = place
	}
	r.sources = slices.Repeat([]int{-1}, len(r.columns))
	index := 0
	for i, n := range r.encoder.columns {
		if place, same := places[record.Column(i).Data()]; same && n.leaf != nil {
			r.sources[index], r.stored = place, stored
		}
		index += n.leafCount()
	}
}

func (n *node) leafCount() (count int) {
	if n.leaf != nil {
		return 1
	}
	for _, child := range n.children {
		count += child.leafCount()
	}
	return count
}

// gather holds back a piece that may belong to a row group to copy, and reports whether it did.
// The rows are held, and not just counted, so that they can still be encoded if the rest does not come.
func (s *Stream) gather(p Piece) bool {
	stored := p.rows.stored
	if p.len() < p.rows.length {
		stored = nil
	}
	if held := s.gathered; held.rows > 0 && (stored == nil || stored.Group != held.pieces[0].rows.stored.Group || stored.First != int64(held.rows)) {
		s.stopGathering()
	}
	if stored == nil || stored.First != int64(s.gathered.rows) || stored.Group.Bytes < minCopiedBytes || stored.Group.Bytes > s.groupBytes {
		return false
	}
	if s.gathered.add(p); int64(s.gathered.rows) == stored.Group.Rows {
		s.copyGroup(stored.Chunks)
	}
	return true
}

// stopGathering encodes the rows that were held back like any others.
func (s *Stream) stopGathering() {
	for _, p := range s.gathered.pieces {
		s.waiting.add(p)
	}
	s.gathered.release()
	_ = s.cutPages() // the failure stays in the stream
}

// copyGroup makes one row group of the gathered rows, and encodes only the columns that it cannot copy.
func (s *Stream) copyGroup(chunks []*batch.Chunk) {
	e, pieces := s.encoder, s.gathered.pieces
	g := e.newGroup()
	for index, c := range g.given {
		place := pieces[0].rows.sources[index]
		if place >= 0 && e.canCopy(c.leaf, chunks[place]) && !slices.ContainsFunc(pieces, func(p Piece) bool { return p.rows.sources[index] != place }) {
			c.copy(chunks[place])
			g.copies = true
		}
	}
	if !g.copies {
		s.stopGathering()
		return
	}
	for s.waiting.rows > 0 {
		s.startPages(false)
	}
	s.endGroup()

	var measured queue
	for _, p := range pieces {
		measured.add(p)
	}
	g.encoding.Go(func() {
		defer measured.release()
		work := getScratch()
		defer work.release()
		for index, c := range g.given {
			if c.source != nil {
				c.measure(work, index, measured.pieces)
			}
		}
	})
	s.group, s.waiting, s.gathered = g, s.gathered, queue{}
	for s.waiting.rows > 0 {
		s.startPages(false)
	}
	s.endGroup()
}

func (e *Encoder) canCopy(l *leaf, source *batch.Chunk) bool {
	return source != nil && source.Codec == e.codec.id && source.Physical == l.physical && !l.filtered && l.maxDef == 1 &&
		(l.physical != format.FixedLenByteArray || source.Width == l.storedWidth)
}

func (c *chunk) copy(source *batch.Chunk) {
	source.Buffer.Retain()
	c.source = source
	for _, from := range source.Pages {
		p := &page{slots: from.Values, encoding: from.Encoding, stored: from.Stored, plainSize: from.PlainBytes}
		if from.Type == format.DictionaryPage {
			c.dictionaryPage = p
		} else {
			c.pages = append(c.pages, p)
		}
	}
}

// measure takes the statistics of a copied chunk from its values: those of the other file are not trusted.
func (c *chunk) measure(s *scratch, index int, pieces []Piece) {
	l := c.leaf
	var entries values // of the chunk's one dictionary
	var used []byte
	for _, piece := range pieces {
		source := &piece.rows.columns[index]
		c.pages[0].nulls += piece.len() - countValues(l, source.defs, piece.len())
		if source.indices == nil {
			c.bounds.merge(l, boundsOf(l, s.dropNulls(l, source.values, source.defs)))
			continue
		}
		if used == nil {
			entries, used = source.values, make([]byte, source.count(l))
		}
		markUsed(used, source.indices, source.defs)
	}
	for from := 0; from < len(used); {
		run := bytes.IndexByte(used[from:], 0)
		if run < 0 {
			run = len(used) - from
		}
		c.bounds.merge(l, boundsOf(l, entries.slice(l, from, from+run)))
		from += run + 1
	}
}

func markUsed(used []byte, indices []int32, defs []byte) {
	if bytes.IndexByte(used, 0) < 0 {
		return
	}
	if defs == nil {
		for _, entry := range indices {
			used[entry] = 1
		}
		return
	}
	for slot, entry := range indices {
		if defs[slot] != 0 {
			used[entry] = 1
		}
	}
}
