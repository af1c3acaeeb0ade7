package conform

import (
	"math"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
)

// dictionaryCache remembers the last few dictionaries converted. Their entries are left to the
// garbage collector, so that a Converter needs no closing.
type dictionaryCache struct {
	mu     sync.Mutex
	recent [4]convertedDictionary
	next   int
}

type convertedDictionary struct {
	id       batch.DictionaryID
	length   int
	entries  arrow.Array // nil if they are right as they are
	failures []Failure
}

var collected = batch.NewBudget(math.MaxInt64)

func (c *Converter) convertEntries(column *array.Dictionary) convertedDictionary {
	cache, entries := &c.dictionaries, column.Dictionary()
	converted := convertedDictionary{id: batch.IdentifyDictionary(column.Data()), length: entries.Len()}
	cache.mu.Lock()
	defer cache.mu.Unlock()
	for _, known := range cache.recent {
		if known.id == converted.id && known.length >= converted.length {
			return known
		}
	}
	if !c.fitsAsIs(entries, c.to) {
		unbudgeted := c.rules
		unbudgeted.Budget = collected
		converted.entries, converted.failures = unbudgeted.convert(entries, c.to)
	}
	cache.recent[cache.next], cache.next = converted, (cache.next+1)%len(cache.recent)
	return converted
}

func (c *Converter) convertDictionary(column *array.Dictionary) (arrow.Array, []Failure) {
	source := column.DataType().(*arrow.DictionaryType)
	if _, nested := source.ValueType.(arrow.NestedType); nested || kindOf(source.ValueType) == otherKind || kindOf(c.to) == booleanKind {
		return c.convert(column, c.to)
	}
	if entries := column.Data().Dictionary(); source.ValueType == c.to && !c.Untrusted && entries.Len() > 0 && entries.NullN() == 0 {
		column.Retain()
		return column, nil
	}
	converted := c.convertEntries(column)
	entries := converted.entries
	if entries == nil {
		entries = column.Dictionary()
	}
	switch {
	case entries.NullN() > 0 || entries.Len() == 0: // a dictionary in a batch holds no nulls
		return c.expand(entries, converted.failures, entryRows(column))
	case converted.entries == nil:
		column.Retain()
		return column, nil
	}
	indices := column.Data()
	data := array.NewDataWithDictionary(&arrow.DictionaryType{IndexType: source.IndexType, ValueType: c.to},
		indices.Len(), indices.Buffers(), indices.NullN(), indices.Offset(), entries.Data().(*array.Data))
	defer data.Release()
	return array.MakeFromData(data), nil
}

// entryRows returns the indices of a dictionary array, with -1 for null.
func entryRows(column *array.Dictionary) []int32 {
	var scratch []int32
	rows := append([]int32(nil), batch.Indices(column.Data(), &scratch)...)
	for i := range rows {
		if column.IsNull(i) {
			rows[i] = -1
		}
	}
	return rows
}

// expand looks rows up among converted entries. A row fails if its entry did.
func (r *rules) expand(entries arrow.Array, failed []Failure, rows []int32) (arrow.Array, []Failure) {
	var failures []Failure
	for row := 0; row < len(rows) && len(failed) > 0; row++ {
		if failure, ok := firstIn(failed, int(rows[row]), int(rows[row])+1); ok {
			failure.Row = row
			failures = append(failures, failure)
		}
	}
	return batch.TakeArray(r.Budget, entries, rows), failures
}
