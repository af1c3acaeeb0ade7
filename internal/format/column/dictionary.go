package column

import (
	"slices"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

const (
	// A dictionary has at most maxEntries, and those of one builder together about sharedEntries.
	// Where that leaves fewer than minEntries each, there are none.
	maxEntries    = 4096
	minEntries    = 64
	sharedEntries = 1 << 17
	// A cell too long to be a key takes an entry each time, so only a few, short ones are allowed.
	maxUnkeyed      = 64
	maxUnkeyedBytes = 1024
	// A dictionary that had this many rows for each entry when it filled up starts again at once.
	worthwhileRows = 32
	firstRest      = 8 // batches; doubles with each failure
)

// dictionary maps a column's raw cells to the values that they were parsed to once.
type dictionary struct {
	keys      kernel.Keys
	entries   values
	spellings int // of null, which have negative indices
	unkeyed   int
	rows      int
	// shared is the entries as an array, while none is added.
	shared *array.Data
}

func (d *dictionary) release() {
	d.entries.release()
	if d.shared != nil {
		d.shared.Release()
	}
}

// useless reports whether the dictionary is full, or next to no cell has come twice.
func (d *dictionary) useless(limit, rows int) bool {
	n := d.entries.n
	return n == limit || d.unkeyed == maxUnkeyed || n == min(limit/2, 512) && rows-n < n*n/(8*limit)
}

// lookUp appends cells as indices, and returns how many: fewer if it gave up on the dictionary.
func (l *leaf) lookUp(c *kernel.Cells) int {
	d, first := l.dictionary, l.indices.n
	l.indices.reserve(c.N)
	indices := l.indices.offsets()[first : first+c.N]
	done := d.keys.Lookup(c, 0, indices)
	for done < c.N && !d.useless(l.entryLimit, d.rows+done) && len(c.At(done)) <= maxUnkeyedBytes {
		indices[done] = l.learn(c, done)
		done = d.keys.Lookup(c, done+1, indices)
	}
	l.indices.n += done
	d.rows += done
	if d.spellings > 0 || l.unkeyedNull {
		l.nulls, l.unkeyedNull = appendNulls(l.nulls, indices[:done], first), false
	}
	if done < c.N {
		l.abandonDictionary()
	}
	return done
}

// learn parses a cell that the dictionary lacks, and returns its index.
func (l *leaf) learn(c *kernel.Cells, i int) int32 {
	d := l.dictionary
	var x value
	switch l.parse(c.At(i), i, &x) {
	case parsedNull:
		if d.spellings < kernel.Negatives && d.keys.Add(-1-d.spellings) {
			d.spellings++
		}
		fallthrough
	case refused:
		l.unkeyedNull = true
		return -1
	}
	index := d.entries.n
	d.entries.reserve(max(1, min(l.entryLimit, c.N)-index))
	d.entries.set(index, &x)
	d.entries.n++
	if !d.keys.Add(index) {
		d.unkeyed++
	}
	return int32(index)
}

// appendNulls appends the rows of negative indices, and makes those zero.
func appendNulls(nulls, indices []int32, first int) []int32 {
	n := len(nulls)
	nulls = slices.Grow(nulls, len(indices)+1)[:n+len(indices)+1]
	for i, index := range indices {
		nulls[n] = int32(first + i)
		n -= int(index >> 31)
		indices[i] = index &^ (index >> 31)
	}
	return nulls[:n]
}

// abandonDictionary turns the batch's rows so far into plain values.
func (l *leaf) abandonDictionary() {
	d := l.dictionary
	if d.rows < worthwhileRows*d.entries.n || d.entries.n < l.entryLimit {
		l.rest = firstRest << min(l.failures, 16)
		l.failures++
	}
	indices := l.indices.offsets()[:l.indices.n]
	for _, row := range l.nulls {
		indices[row] = -1
	}
	l.plain.appendFrom(&d.entries, indices)
	l.indices.release()
	l.dropDictionary()
}

func (l *leaf) dropDictionary() {
	if l.dictionary != nil {
		l.dictionary.release()
		l.dictionary = nil
	}
}

// takeIndices hands over the batch's rows as a dictionary array.
func (l *leaf) takeIndices() *array.Data {
	d := l.dictionary
	if d.shared == nil || d.shared.Len() != d.entries.n {
		if d.shared != nil {
			d.shared.Release()
		}
		buffers := []*memory.Buffer{nil, d.entries.fixed.Buffer}
		if d.entries.width == 0 {
			buffers = append(buffers, d.entries.text.Buffer)
		}
		d.shared = array.NewData(l.dataType, d.entries.n, buffers, nil, 0, 0)
	}
	if l.indexedType == nil {
		l.indexedType = batch.IndexedType(l.dataType)
	}
	data := l.indices.take(l.indexedType, l.nulls)
	data.SetDictionary(d.shared)
	return data
}
