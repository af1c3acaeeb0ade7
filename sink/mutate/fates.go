package mutate

import (
	"math/bits"
	"sync/atomic"

	"ingest/internal/batch"
)

// fate is what becomes of a row, stored or new.
type fate uint32

const (
	keep fate = iota
	drop
	// merge is for a row that supplies some columns of the new row of its key.
	merge
)

const fatesPerWord = 16

// fates holds a fate for each row of a file or batch. Rows beyond its end are kept.
type fates []uint32

// cover makes room for the given number of rows.
func (f *fates) cover(rows int64) {
	if words := int((rows + fatesPerWord - 1) / fatesPerWord); words > len(*f) {
		*f = append(*f, make(fates, words-len(*f))...)
	}
}

// set decides a row, once. It may be called concurrently.
func (f fates) set(row int64, to fate) {
	if to != keep {
		atomic.OrUint32(&f[row/fatesPerWord], uint32(to)<<(row%fatesPerWord*2))
	}
}

func (f fates) of(row int64) fate {
	if row/fatesPerWord >= int64(len(f)) {
		return keep
	}
	return fate(f[row/fatesPerWord] >> (row % fatesPerWord * 2) & 3)
}

func (f fates) count(which fate) (rows int64) {
	for _, word := range f {
		rows += int64(bits.OnesCount32(word & (uint32(which) * 0x55555555)))
	}
	return rows
}

// choose calls use with the rows of b that have a fate, if there are any. Row 0 of b is row first of f.
func (f fates) choose(budget *batch.Budget, b batch.Batch, first int64, which fate, use func(batch.Batch) error) error {
	block := budget.Raw(4 * b.Rows())
	defer budget.Free(block)
	rows := batch.View[int32](block)[:0]
	for row := range b.Rows() {
		if f.of(first+int64(row)) == which {
			rows = append(rows, int32(row))
		}
	}
	if len(rows) == 0 {
		return nil
	}
	if len(rows) < b.Rows() {
		b.Lines = batch.Lines{}
		b = batch.Take(budget, b, rows)
		defer b.Release()
	}
	return use(b)
}
