package rowset

import (
	"errors"

	"ingest/internal/batch"
)

// A file's space comes back only when all of it has been read, so a backlog is cut into segments.
// They grow with the backlog, which keeps the open files few.
const (
	leastSegmentBytes = 16 << 20
	segmentsInBacklog = 4
)

// Spilling can move what exceeds its capacity to disk. Spilled rows still count towards Full,
// so a producer runs ahead only as far as someone calls Spill.
type Spilling struct {
	Blocking
	dir    *batch.SpillDir
	budget *batch.Budget

	// Guarded by mu, which is never held during I/O.
	onDisk   load
	current  *segment
	segments map[*segment]bool
}

type segment struct {
	file  *batch.SpillFile
	users int // batches yet to be read, and a write under way
}

// NewSpilling returns an empty Spilling rowset. It makes no file until it has to.
func NewSpilling(capacity Capacity, dir *batch.SpillDir, budget *batch.Budget) *Spilling {
	return &Spilling{capacity: capacity, dir: dir, budget: budget, segments: map[*segment]bool{}}
}

// Spill moves the batch that was just put to disk, if memory holds more than the capacity.
// Only the producer calls it.
func (r *Spilling) Spill() error {
	newest, rows := r.excess()
	if newest == nil {
		return nil
	}
	defer rows.Release()
	target, err := r.useSegment()
	if err != nil {
		return err
	}
	spilled, err := target.file.Write(r.budget, rows)
	if err != nil || !r.swap(newest, target, spilled) {
		return errors.Join(err, r.leave(target))
	}
	return nil
}

// excess returns the newest entry and a hold on its batch, if that has to leave memory.
func (r *Spilling) excess() (*entry, batch.Batch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	inMemory := r.held
	inMemory.remove(r.onDisk)
	if !inMemory.exceeds(r.capacity) {
		return nil, batch.Batch{}
	}
	newest := r.entries[len(r.entries)-1]
	newest.Batch.Retain()
	return newest, newest.Batch
}

func (r *Spilling) useSegment() (*segment, error) {
	r.mu.Lock()
	current := r.current
	if current != nil && current.file.Size() < max(leastSegmentBytes, r.onDisk.bytes/segmentsInBacklog) {
		current.users++
		r.mu.Unlock()
		return current, nil
	}
	r.mu.Unlock()

	file, err := r.dir.Create()
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current = &segment{file: file, users: 1}
	r.segments[r.current] = true
	return r.current, nil
}

// swap replaces an entry's batch by its copy on disk, unless the consumer has taken it meanwhile.
func (r *Spilling) swap(newest *entry, target *segment, spilled batch.Spilled) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.entries) == 0 {
		return false
	}
	newest.Batch.Release()
	newest.Batch, newest.segment, newest.spilled = batch.Batch{}, target, spilled
	r.onDisk.add(newest.load)
	return true
}

// leave closes a segment after its last user.
func (r *Spilling) leave(s *segment) error {
	r.mu.Lock()
	s.users--
	if s.users > 0 {
		r.mu.Unlock()
		return nil
	}
	delete(r.segments, s)
	if r.current == s {
		r.current = nil
	}
	r.mu.Unlock()
	return s.file.Close()
}

// Take implements Rowset.
func (r *Spilling) Take() (Item, error) {
	r.mu.Lock()
	first := r.pop()
	if first.segment == nil {
		r.mu.Unlock()
		return first.Item, nil
	}
	r.onDisk.remove(first.load)
	r.mu.Unlock()

	rows, err := first.segment.file.Read(r.budget, first.spilled)
	if err != nil {
		return Item{}, err
	}
	if err := r.leave(first.segment); err != nil {
		rows.Release()
		return Item{}, err
	}
	return Item{Batch: rows}, nil
}

// Close implements Rowset.
func (r *Spilling) Close() error {
	err := r.Blocking.Close()
	for s := range r.segments {
		err = errors.Join(err, s.file.Close())
	}
	clear(r.segments)
	return err
}
