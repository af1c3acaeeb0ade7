// Package rowset holds the queues between steps. Every kind keeps the order of what is put in.
//
// No method waits. A producer puts a batch and then stands still for as long as the rowset is
// Full; the engine does that waiting, so that it sees who waits for whom. One producer and one
// consumer may use a rowset at once.
package rowset

import (
	"sync"
	"time"

	"ingest/internal/batch"
)

// Item is a batch or, if Marker is set, a point between batches. Markers take no capacity.
type Item struct {
	Batch  batch.Batch
	Marker any
}

// Rowset is the queue of one hop.
type Rowset interface {
	// Put appends an item and takes over the caller's hold on its batch.
	Put(Item)
	// Full reports whether the rowset holds more than its capacity.
	Full() bool
	// Fill returns the rows held in memory, and their share of the capacity.
	Fill() (rows int64, share float64)
	// Ready reports whether Take may be called. If not, and only time stands in the way,
	// it also says how long that will last.
	Ready() (ready bool, in time.Duration)
	// Take removes what is first in line. The caller releases its batch.
	Take() (Item, error)
	// Close drops what is left.
	Close() error
}

// Capacity is what a rowset holds without making its producer wait.
type Capacity struct {
	Rows  int64
	Bytes int64
}

// columnOverhead is about what an array takes besides its values. It is most of a batch of one row.
const columnOverhead = 512

type load struct{ rows, bytes int64 }

func (l *load) add(other load)    { l.rows += other.rows; l.bytes += other.bytes }
func (l *load) remove(other load) { l.rows -= other.rows; l.bytes -= other.bytes }

func (l load) exceeds(c Capacity) bool { return l.rows > c.Rows || l.bytes > c.Bytes }

type entry struct {
	Item
	load
	arrived time.Time
	// A Spilling rowset swaps the batch for its place on disk.
	segment *segment
	spilled batch.Spilled
}

// Blocking hands over batches as they were put. The other kinds build on it.
type Blocking struct {
	capacity Capacity

	mu      sync.Mutex
	entries []*entry
	held    load
}

// NewBlocking returns an empty Blocking rowset.
func NewBlocking(capacity Capacity) *Blocking { return &Blocking{capacity: capacity} }

// Put implements Rowset.
func (r *Blocking) Put(item Item) {
	e := &entry{Item: item, arrived: time.Now()}
	if item.Marker == nil {
		e.load = load{rows: int64(item.Batch.Rows()), bytes: batch.Bytes(item.Batch.Record) + item.Batch.Record.NumCols()*columnOverhead}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, e)
	r.held.add(e.load)
}

// Full implements Rowset.
func (r *Blocking) Full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held.exceeds(r.capacity)
}

// Fill implements Rowset.
func (r *Blocking) Fill() (rows int64, share float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held.rows, max(float64(r.held.rows)/float64(max(r.capacity.Rows, 1)), float64(r.held.bytes)/float64(max(r.capacity.Bytes, 1)))
}

// Ready implements Rowset.
func (r *Blocking) Ready() (bool, time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.entries) > 0, 0
}

// Take implements Rowset.
func (r *Blocking) Take() (Item, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.pop().Item, nil
}

// Close implements Rowset.
func (r *Blocking) Close() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.entries) > 0 {
		if e := r.pop(); e.Batch.Record != nil {
			e.Batch.Release()
		}
	}
	return nil
}

func (r *Blocking) pop() *entry {
	first := r.entries[0]
	r.entries[0] = nil
	r.entries = r.entries[1:]
	r.held.remove(first.load)
	return first
}
