package rowset

import (
	"math"

	"ingest/internal/batch"
)

// SingleRow holds one row, and hands over rows one at a time.
type SingleRow struct{ Blocking }

// NewSingleRow returns an empty SingleRow rowset.
func NewSingleRow() *SingleRow {
	return &SingleRow{Blocking{capacity: Capacity{Rows: 1, Bytes: math.MaxInt64}}}
}

// Take implements Rowset.
func (r *SingleRow) Take() (Item, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	first := r.entries[0]
	if first.Marker != nil {
		return r.pop().Item, nil
	}
	next := first.Batch.Rows() - int(first.rows)
	row := batch.Slice(first.Batch, next, next+1)
	first.rows--
	r.held.rows--
	if first.rows == 0 {
		r.pop().Batch.Release()
	}
	return Item{Batch: row}, nil
}
