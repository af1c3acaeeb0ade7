package parquetread

import (
	"errors"
	"math/bits"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/format/kernel"
)

// plainDictionary is the older name of both dictionary encodings, which many writers still use.
const plainDictionary = format.PlainDictionary //nolint:staticcheck // Deprecated for writing only.

// cursor reads one leaf of one row group, some rows at a time.
type cursor struct {
	leaf       *node
	pages      pageReader
	unopened   int64 // level entries in the pages to come
	dictionary *dictionary

	inPage      int // level entries left of the current page
	repetitions hybrid
	definitions hybrid
	ahead       []int32 // repetition levels decoded to find where a row ends
	aheadSpace  []int32
	indices     hybrid
	decoder     decoder // nil if the page holds dictionary indices
}

type dictionary struct {
	entries values
	widest  int
	array   arrow.ArrayData // made on first use
}

// run is the decoded part of a leaf that belongs to one batch.
type run struct {
	entries     int
	repetitions block // empty if the leaf is in no list
	definitions block // empty if no value is missing
	indices     block // of the values after those below
	values      values
}

func (r *run) release() {
	r.repetitions.release()
	r.definitions.release()
	r.indices.release()
	r.values.release()
}

// openPage moves on to the next page that has values, if the current one is used up.
func (c *cursor) openPage() error {
	for c.inPage == 0 && c.unopened > 0 {
		var p page
		err := c.pages.read(&p)
		switch {
		case err != nil:
		case p.Type == format.DictionaryPage:
			err = c.readDictionary(&p)
		case p.Type == format.DataPage && p.DataPageHeader.Valid:
			err = c.startV1(&p.DataPageHeader.V, p.data)
		case p.Type == format.DataPageV2 && p.DataPageHeaderV2.Valid:
			header := &p.DataPageHeaderV2.V
			c.repetitions.reset(p.levels[:header.RepetitionLevelsByteLength], levelWidth(c.leaf.lists))
			c.definitions.reset(p.levels[header.RepetitionLevelsByteLength:], levelWidth(c.leaf.defined))
			err = c.startValues(int(header.NumValues), header.Encoding, p.data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func levelWidth(highest int32) int { return bits.Len32(uint32(highest)) }

func (c *cursor) readDictionary(p *page) error {
	header := &p.DictionaryPageHeader.V
	if c.dictionary != nil || header.NumValues < 0 || header.Encoding != format.Plain && header.Encoding != plainDictionary {
		return damaged("a dictionary page is not valid")
	}
	c.dictionary = &dictionary{entries: newValues(c.pages.budget, c.leaf.width), widest: c.leaf.width}
	entries := &c.dictionary.entries
	plain, err := newDecoder(format.Plain, c.leaf.leafType)
	if err == nil {
		err = errors.Join(plain.reset(p.data), plain.decode(entries, int(header.NumValues)))
	}
	for i := 0; err == nil && entries.width == 0 && i < int(header.NumValues); i++ {
		c.dictionary.widest = max(c.dictionary.widest, len(entries.at(i)))
	}
	return err
}

func (c *cursor) startV1(header *format.DataPageHeader, data []byte) (err error) {
	if data, err = startLevels(&c.repetitions, c.leaf.lists, header.RepetitionLevelEncoding, data); err != nil {
		return err
	}
	if data, err = startLevels(&c.definitions, c.leaf.defined, header.DefinitionLevelEncoding, data); err != nil {
		return err
	}
	return c.startValues(int(header.NumValues), header.Encoding, data)
}

func startLevels(levels *hybrid, highest int32, encoding format.Encoding, data []byte) (rest []byte, err error) {
	if highest == 0 {
		return data, nil
	}
	if encoding != format.RLE {
		return nil, errors.New("its levels have an encoding that Parquet has withdrawn; rewrite the file with a current tool")
	}
	runs, rest, err := cutSized(data)
	levels.reset(runs, levelWidth(highest))
	return rest, err
}

func (c *cursor) startValues(entries int, encoding format.Encoding, data []byte) (err error) {
	if entries < 0 || int64(entries) > c.unopened {
		return damaged("its pages hold more values than the footer counts")
	}
	c.inPage, c.unopened = entries, c.unopened-int64(entries)
	switch {
	case len(data) == 0: // only nulls
		c.decoder = nil
		c.indices.reset(nil, 0)
	case encoding == format.RLEDictionary || encoding == plainDictionary:
		if data[0] > 32 {
			return damaged("dictionary indices are %d bits wide", data[0])
		}
		c.decoder = nil
		c.indices.reset(data[1:], int(data[0]))
	default:
		if c.decoder, err = newDecoder(encoding, c.leaf.leafType); err == nil {
			err = c.decoder.reset(data)
		}
	}
	return err
}

// read decodes the next rows. The caller releases r, also after an error.
func (c *cursor) read(r *run, rows int) error {
	empty := block{budget: c.pages.budget}
	*r = run{repetitions: empty, definitions: empty, indices: empty, values: newValues(c.pages.budget, c.leaf.width)}
	// A row in a list may go on in the next page, so there only the start of another row ends it.
	for rows > 0 || c.leaf.lists > 0 {
		if err := c.openPage(); err != nil {
			return err
		}
		if c.inPage == 0 {
			break
		}
		entries := min(rows, c.inPage)
		started := entries
		if c.leaf.lists > 0 {
			var err error
			if entries, started, err = c.readRepetitions(r, rows); err != nil {
				return err
			}
		}
		if entries == 0 {
			break
		}
		if err := c.readEntries(r, entries); err != nil {
			return err
		}
		rows -= started
	}
	if rows > 0 {
		return damaged("it has fewer rows than its row group")
	}
	return nil
}

// readRepetitions takes level entries of the page until more than the given rows would have started.
func (c *cursor) readRepetitions(r *run, rows int) (entries, started int, err error) {
	if len(c.ahead) == 0 {
		if c.aheadSpace == nil {
			c.aheadSpace = make([]int32, 2048)
		}
		c.ahead = c.aheadSpace[:min(len(c.aheadSpace), c.inPage)]
		if err := c.repetitions.read(c.ahead); err != nil {
			return 0, 0, err
		}
	}
	if r.entries == 0 && c.ahead[0] != 0 {
		return 0, 0, damaged("it starts in the middle of a row")
	}
	for _, level := range c.ahead {
		if level == 0 {
			if started == rows {
				break
			}
			started++
		}
		entries++
	}
	c.ahead = c.ahead[copy(r.repetitions.extendInts(entries), c.ahead):]
	return entries, started, nil
}

func (c *cursor) readEntries(r *run, entries int) error {
	if (r.entries+entries)*(c.leaf.width+8) > maxBatchBytes {
		return errHugeRows
	}
	present, err := c.readDefinitions(r, entries)
	c.inPage, r.entries = c.inPage-entries, r.entries+entries
	if err != nil || present == 0 {
		return err
	}
	if c.decoder != nil {
		if err := c.resolve(r); err != nil {
			return err
		}
		return c.decoder.decode(&r.values, present)
	}
	indices := r.indices.extendInts(present)
	if err := c.indices.read(indices); err != nil {
		return err
	}
	if c.dictionary == nil || !allBelow(indices, c.dictionary.entries.count()) {
		return damaged("a value is not in its dictionary")
	}
	return nil
}

// readDefinitions returns the number of values that are there. Levels are stored only once one is missing.
func (c *cursor) readDefinitions(r *run, entries int) (present int, err error) {
	defined := c.leaf.defined
	if defined == 0 {
		return entries, nil
	}
	if len(r.definitions.bytes) == 0 {
		if present = c.definitions.skipRun(defined, entries); present == entries {
			return entries, nil
		}
		fill(r.definitions.extendInts(r.entries+present), defined)
	}
	levels := r.definitions.extendInts(entries - present)
	if err := c.definitions.read(levels); err != nil {
		return 0, err
	}
	if !allBelow(levels, int(defined)+1) {
		return 0, damaged("a definition level is out of range")
	}
	for _, level := range levels {
		if level == defined {
			present++
		}
	}
	return present, nil
}

// allBelow reports whether all numbers lie in [0, limit).
func allBelow(numbers []int32, limit int) bool {
	least, most := kernel.Range(numbers, 0)
	return least >= 0 && most < int64(limit)
}

// resolve replaces the indices of a run by their values.
func (c *cursor) resolve(r *run) error {
	if len(r.indices.bytes) == 0 {
		return nil
	}
	defer r.indices.release()
	return r.values.appendEntries(&c.dictionary.entries, r.indices.ints())
}

func (c *cursor) atEnd() bool { return c.inPage == 0 && c.unopened == 0 }

func (c *cursor) release() {
	c.pages.release()
	if c.dictionary == nil {
		return
	}
	c.dictionary.entries.release()
	if c.dictionary.array != nil {
		c.dictionary.array.Release()
	}
}
