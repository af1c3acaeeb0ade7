package mutate

import (
	"sync"

	"ingest/internal/batch"
)

// heldShare is the part of the memory budget up to which batches are held rather than spilled.
const heldShare = 3

// held keeps numbered batches until they are taken. It is safe for concurrent use.
type held struct {
	budget *batch.Budget
	spill  *lazyFile

	mu      sync.Mutex
	batches map[int64]heldBatch
}

type heldBatch struct {
	batch   batch.Batch
	spilled batch.Spilled
}

// lazyFile is a spill file that is made on first use.
type lazyFile struct {
	dir  *batch.SpillDir
	once sync.Once
	file *batch.SpillFile
	err  error
}

func (f *lazyFile) get() (*batch.SpillFile, error) {
	f.once.Do(func() { f.file, f.err = f.dir.Create() })
	return f.file, f.err
}

func (f *lazyFile) close() {
	if f.file != nil {
		_ = f.file.Close() // nothing in it is needed any more
	}
}

func (m *Mutation) newHeld() *held {
	return &held{budget: m.opts.Budget, spill: &lazyFile{dir: m.opts.Spill}, batches: map[int64]heldBatch{}}
}

// put borrows b.
func (h *held) put(number int64, b batch.Batch) error {
	var entry heldBatch
	if h.budget.Used() < h.budget.Limit()/heldShare {
		b.Retain()
		entry.batch = b
	} else if file, err := h.spill.get(); err != nil {
		return err
	} else if entry.spilled, err = file.Write(h.budget, b); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.batches[number] = entry
	return nil
}

// take lends a batch to use, and then forgets it.
func (h *held) take(number int64, use func(batch.Batch) error) (err error) {
	h.mu.Lock()
	entry := h.batches[number]
	delete(h.batches, number)
	h.mu.Unlock()
	if entry.batch.Record == nil {
		if entry.batch, err = h.spill.file.Read(h.budget, entry.spilled); err != nil {
			return err
		}
	}
	defer entry.batch.Release()
	return use(entry.batch)
}

func (h *held) release() {
	for _, entry := range h.batches {
		if entry.batch.Record != nil {
			entry.batch.Release()
		}
	}
	clear(h.batches)
	h.spill.close()
}
