package rowset

import (
	"time"

	"ingest/internal/batch"
)

// mergedRows is the size from which a batch gains nothing by growing.
const mergedRows = 8192

// Batching merges small batches, but keeps no row waiting for longer than a set time.
// It merges neither across a marker nor batches of different origins.
type Batching struct {
	Blocking
	budget *batch.Budget
	delay  time.Duration
}

// NewBatching returns an empty Batching rowset.
func NewBatching(capacity Capacity, delay time.Duration, budget *batch.Budget) *Batching {
	return &Batching{capacity: capacity, budget: budget, delay: delay}
}

// Ready implements Rowset.
func (r *Batching) Ready() (bool, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) == 0 {
		return false, 0
	}
	// The consumer is offered every item as it comes, so a break in the run shows at its ends.
	first, last := r.entries[0], r.entries[len(r.entries)-1]
	if !mergeable(first, last) || r.held.rows >= min(mergedRows, r.capacity.Rows) || r.held.exceeds(r.capacity) {
		return true, 0
	}
	left := r.delay - time.Since(first.arrived)
	return left <= 0, max(left, 0)
}

// Take implements Rowset.
func (r *Batching) Take() (Item, error) {
	run := r.popRun()
	if len(run) == 1 {
		return run[0].Item, nil
	}
	parts := make([]batch.Batch, len(run))
	for i, e := range run {
		parts[i] = e.Batch
		defer e.Batch.Release()
	}
	merged, err := batch.Concat(r.budget, parts)
	return Item{Batch: merged}, err
}

func (r *Batching) popRun() []*entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	run := []*entry{r.pop()}
	rows := run[0].rows
	for len(r.entries) > 0 && mergeable(run[0], r.entries[0]) && rows+r.entries[0].rows <= mergedRows {
		rows += r.entries[0].rows
		run = append(run, r.pop())
	}
	return run
}

func mergeable(a, b *entry) bool {
	return a.Marker == nil && b.Marker == nil && a.Batch.Origin == b.Batch.Origin
}
