package transform

import (
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
	"ingest/pipeline"
)

// numberer gives rows the numbers of their keys, and spares the hash table where it can:
// it asks once for each combination of dictionary codes, and remembers integers in a plain array.
type numberer struct {
	budget *pipeline.Budget
	// find numbers keys from -1 up. It gets them in order of first appearance, some more than once,
	// and must give a key the same number each time.
	find func(keys *batch.Keys, numbers []int32)

	// window holds what is known of the integers from base on: a number plus knownNumber, or 0.
	window     []int32
	base       int64
	mostWindow uint64

	keys                      batch.Keys
	numbers, firsts, distinct []int32
	slots, scratch            []int32
}

const knownNumber = 2

func newNumberer(env *pipeline.Env, find func(*batch.Keys, []int32)) *numberer {
	const largestWindow = 1 << 21 // any more would miss the cache as a hash table does
	share := env.Budget.Limit() / 16 / int64(env.Copies) / int64(arrow.Int32SizeBytes)
	return &numberer{budget: env.Budget, find: find, mostWindow: uint64(min(max(share, 1024), largestWindow))}
}

// forget is for when find starts afresh.
func (n *numberer) forget() { n.window = nil }

// number returns the number of each row, valid until the next call.
func (n *numberer) number(rows int, columns []arrow.Array) []int32 {
	n.numbers, n.firsts = slices.Grow(n.numbers[:0], rows)[:rows], n.firsts[:0]
	if !n.byWindow(columns) && !n.byCodes(columns) {
		n.keys.Encode(n.budget, rows, columns, nil)
		n.find(&n.keys, n.numbers)
	}
	return n.numbers
}

// findFirsts puts the numbers of the rows in firsts in distinct.
func (n *numberer) findFirsts(columns []arrow.Array) {
	samples := takeColumns(n.budget, columns, n.firsts)
	defer release(samples)
	n.keys.Encode(n.budget, len(n.firsts), samples, nil)
	n.distinct = slices.Grow(n.distinct[:0], len(n.firsts))[:len(n.firsts)]
	n.find(&n.keys, n.distinct)
}

// byWindow works for one column of integers that lie close together.
func (n *numberer) byWindow(columns []arrow.Array) bool {
	if len(columns) != 1 || columns[0].NullN() > 0 {
		return false
	}
	switch data := columns[0].Data(); data.DataType().ID() {
	case arrow.INT32, arrow.DATE32:
		return numberIntegers(n, columns, batch.Values[int32](data))
	case arrow.INT64:
		return numberIntegers(n, columns, batch.Values[int64](data))
	}
	return false
}

func numberIntegers[T int32 | int64](n *numberer, columns []arrow.Array, values []T) bool {
	if !n.cover(kernel.Range(values, 0)) {
		return false
	}
	window, base, numbers, lowest := n.window, n.base, n.numbers[:len(values)], int32(knownNumber)
	for row, v := range values {
		known := window[int64(v)-base]
		numbers[row], lowest = known-knownNumber, min(lowest, known)
	}
	if lowest > 0 {
		return true
	}
	for row, v := range values {
		if known := &window[int64(v)-base]; *known == 0 {
			*known, n.firsts = -1, append(n.firsts, int32(row))
		}
	}
	n.findFirsts(columns)
	for i, row := range n.firsts {
		window[int64(values[row])-base] = n.distinct[i] + knownNumber
	}
	for row, v := range values {
		numbers[row] = window[int64(v)-base] - knownNumber
	}
	return true
}

// cover widens or moves the window to hold low to high, if it can.
func (n *numberer) cover(low, high int64) bool {
	end := n.base + int64(len(n.window))
	switch {
	case low >= n.base && high < end:
		return true
	case low < math.MinInt64/4 || high > math.MaxInt64/4 || uint64(high-low) >= n.mostWindow/2:
		return false
	}
	const sparsest = 16 // slots for each row, in a window that moves
	kept := n.window
	switch {
	case kept == nil:
	case uint64(max(high, end)-min(low, n.base)) < n.mostWindow:
		low, high = min(low, n.base), max(high, end)
	case high-low > sparsest*int64(len(n.numbers)):
		n.window, n.mostWindow = nil, 0
		return false
	default:
		kept = nil
	}
	margin := min(high-low, int64(n.mostWindow)-(high-low)) / 4 // so that the window grows only a few times
	window := make([]int32, high-low+1+2*margin)
	if kept != nil {
		copy(window[n.base-(low-margin):], kept)
	}
	n.window, n.base = window, low-margin
	return true
}

// byCodes works where all columns have small dictionaries.
func (n *numberer) byCodes(columns []arrow.Array) bool {
	combinations := 1
	for _, column := range columns {
		if column.DataType().ID() != arrow.DICTIONARY {
			return false
		}
		if combinations *= column.Data().Dictionary().Len() + 1; combinations > 2*len(n.numbers) {
			return false
		}
	}
	numbers := n.numbers
	clear(numbers)
	for _, column := range columns {
		null, hasNulls := int32(column.Data().Dictionary().Len()), column.NullN() > 0
		for row, code := range batch.Indices(column.Data(), &n.scratch) {
			if hasNulls && column.IsNull(row) {
				code = null
			}
			numbers[row] = numbers[row]*(null+1) + code
		}
	}
	n.slots = append(n.slots[:0], make([]int32, combinations)...)
	for row, combination := range numbers {
		if n.slots[combination] == 0 {
			n.firsts = append(n.firsts, int32(row))
			n.slots[combination] = int32(len(n.firsts))
		}
	}
	n.findFirsts(columns)
	for row, combination := range numbers {
		numbers[row] = n.distinct[n.slots[combination]-1]
	}
	return true
}
