package batch

import (
	"context"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"
)

const (
	// A run is sorted in the processor's cache, and a merge holds one block of each run.
	largestRun    = 24 << 20
	smallestRun   = 16 << 10
	largestBlock  = 384 << 10
	mostBlockRows = 8192
	// sortBytesPerRow is the working memory of sorting, besides the rows and their keys.
	sortBytesPerRow = 48
	mostSortWorkers = 4
	leastFanIn      = 4
	shortRuns       = 6
)

// SortKey is one column to sort by.
type SortKey struct {
	Column int
	Order
	// Encoded means that the column is binary and holds keys in the form of Keys. It must be the only one.
	Encoded bool
}

// Crowded reports whether holders that can spill should, as half of the budget is in use.
// The other half is for the batches in flight and for whoever consumes the held rows.
func (b *Budget) Crowded() bool { return b.Used() > b.Limit()/2 }

// Sorter sorts any number of rows within a budget, in the order of Keys. Equal rows keep their
// order. It works on several cores, but takes one call at a time. Origins and lines are lost.
type Sorter struct {
	budget   *Budget
	schema   *arrow.Schema
	keys     []SortKey
	recoders []Recoder
	runBytes int64

	pending      []Batch
	pendingBytes int64
	runs         []*run
	workers      errgroup.Group
	scratch      sync.Pool // of *[]Keys
	spilling     bool
	merging      *merger

	spill  lazySpillFile
	failed struct {
		sync.Mutex
		err error
	}
}

// NewSorter returns an empty Sorter for batches of a schema. The caller closes it.
func NewSorter(budget *Budget, dir *SpillDir, schema *arrow.Schema, keys []SortKey) *Sorter {
	workers := min(runtime.GOMAXPROCS(0), mostSortWorkers)
	s := &Sorter{budget: budget, schema: schema, keys: keys, recoders: make([]Recoder, schema.NumFields())}
	s.runBytes = min(max(budget.Limit()/int64(4+4*workers), smallestRun), largestRun)
	s.spill.dir = dir
	s.workers.SetLimit(workers)
	return s
}

// Add borrows a batch. It may not be called after Next.
func (s *Sorter) Add(ctx context.Context, b Batch) error {
	if b.Rows() == 0 {
		return nil
	}
	columns := make([]arrow.Array, len(s.recoders))
	for i, column := range b.Record.Columns() {
		columns[i] = s.recoders[i].Recode(s.budget, column)
		s.pendingBytes += RowBytes(columns[i])
	}
	s.pending = append(s.pending, Batch{Record: NewRecord(s.schema, columns, b.Rows())})
	s.pendingBytes += sortBytesPerRow * int64(b.Rows())
	// Beside another holder of half the memory, several full runs at once would not fit.
	// The first runs are short too, so that a modest input is shared out, and sorted in little memory.
	if s.pendingBytes >= s.runBytes || s.pendingBytes >= s.runBytes/4 && (len(s.runs) < shortRuns || s.budget.Crowded()) {
		s.startRun()
	}
	s.failed.Lock()
	defer s.failed.Unlock()
	if s.failed.err != nil {
		return s.failed.err
	}
	return ctx.Err()
}

// RowBytes is the memory of a column, less a dictionary, which many batches share.
func RowBytes(column arrow.Array) int64 {
	if coded, ok := column.DataType().(*arrow.DictionaryType); ok {
		return int64(column.Len() * coded.BitWidth() / 8)
	}
	return RangeBytes(column.Data(), 0, column.Len())
}

// startRun sorts the pending rows in the background. It waits while all workers are busy.
func (s *Sorter) startRun() {
	if len(s.pending) == 0 {
		return
	}
	// While it is sorted, a run takes twice its size.
	if !s.spilling && s.budget.Used()+2*s.runBytes > s.budget.Limit()/2 {
		s.spilling = true
		s.spillRuns()
	}
	batches, r, spill := s.pending, &run{}, s.spilling
	s.pending, s.pendingBytes, s.runs = nil, 0, append(s.runs, r)
	s.work(func() error { return s.fill(r, batches, spill) })
}

// spillRuns moves the runs so far to disk. Rows that will not all fit gain little from a part staying
// in memory, which is better spent on the buffers of the later runs and of the consumer.
func (s *Sorter) spillRuns() {
	if s.workers.Wait() != nil {
		return
	}
	for _, r := range s.runs {
		s.work(func() error {
			blocks := r.blocks
			defer blocks.release()
			for r.blocks = nil; !blocks.empty(); {
				b, err := blocks.take(s.budget)
				if err == nil {
					err = r.blocks.spill(s.budget, &s.spill, b, true)
					b.Release()
				}
				if err != nil {
					return err
				}
			}
			return nil
		})
	}
}

// work runs a job on a worker, and keeps its error for the next Add.
func (s *Sorter) work(job func() error) {
	s.workers.Go(func() error {
		err := job()
		if err != nil {
			s.failed.Lock()
			defer s.failed.Unlock()
			s.failed.err = err
		}
		return err
	})
}

// fill puts the rows of batches, which it takes over, into a run.
func (s *Sorter) fill(r *run, batches []Batch, spill bool) error {
	blocks, err := s.sortBlocks(batches)
	for _, b := range batches {
		b.Release()
	}
	for _, b := range blocks {
		if err == nil {
			err = r.add(s, b, spill)
		}
		b.Release()
	}
	return err
}

// sortBlocks gathers one column at a time, so that the values it jumps between stay in the cache.
func (s *Sorter) sortBlocks(batches []Batch) ([]Batch, error) {
	keys, _ := s.scratch.Get().(*[]Keys)
	if keys == nil {
		keys = new([]Keys)
	}
	defer s.scratch.Put(keys)
	*keys = resized(*keys, len(batches))
	var bytes int64
	for i, b := range batches {
		s.encode(&(*keys)[i], b)
		bytes += blockBytes(b)
	}
	order, memory := sortedRows(s.budget, *keys)
	defer s.budget.Free(memory)
	parts := slices.Collect(slices.Chunk(order, s.blockRows(bytes, len(order))))
	gathered, sources := make([][]arrow.Array, len(parts)), make([]arrow.Array, len(batches))
	for column := range s.recoders {
		for i, b := range batches {
			sources[i] = b.Record.Column(column)
		}
		whole, err := ConcatArrays(s.budget, sources)
		if err != nil {
			releaseAll(slices.Concat(gathered...))
			return nil, err
		}
		for i, rows := range parts {
			gathered[i] = append(gathered[i], TakeArray(s.budget, whole, rows))
		}
		whole.Release()
	}
	blocks := make([]Batch, len(parts))
	for i, rows := range parts {
		blocks[i].Record = NewRecord(s.schema, gathered[i], len(rows))
	}
	return blocks, nil
}

func blockBytes(b Batch) (bytes int64) {
	for _, column := range b.Record.Columns() {
		bytes += RowBytes(column)
	}
	return bytes
}

// blockRows returns how many rows make a block, given the size of some.
func (s *Sorter) blockRows(bytes int64, rows int) int {
	wanted := min(max(s.runBytes/32, smallestRun), largestBlock)
	return int(min(max(wanted*int64(rows)/max(bytes, 1), 1), mostBlockRows))
}

func (s *Sorter) encode(keys *Keys, b Batch) {
	if first := s.keys[0]; first.Encoded {
		keys.copyFrom(b.Record.Column(first.Column).Data())
		return
	}
	columns, orders := make([]arrow.Array, len(s.keys)), make([]Order, len(s.keys))
	for i, key := range s.keys {
		columns[i], orders[i] = b.Record.Column(key.Column), key.Order
	}
	keys.Encode(s.budget, b.Rows(), columns, orders)
}

// Next returns the next rows in order, or io.EOF. The caller releases them.
func (s *Sorter) Next(ctx context.Context) (Batch, error) {
	if s.merging == nil {
		s.startRun()
		if err := s.workers.Wait(); err != nil {
			return Batch{}, err
		}
		if err := s.reduceRuns(ctx); err != nil {
			return Batch{}, err
		}
		s.merging = &merger{sorter: s, runs: s.runs, emitsRows: mostBlockRows}
	}
	return s.merging.next(ctx)
}

// Drain hands all rows over to emit, in order.
func (s *Sorter) Drain(ctx context.Context, emit func(Batch) error) error {
	return drain(ctx, s.Next, emit)
}

func drain(ctx context.Context, next func(context.Context) (Batch, error), emit func(Batch) error) error {
	for {
		b, err := next(ctx)
		if err == io.EOF { //nolint:errorlint // a wrapped one is a spill file cut short
			return nil
		}
		if err == nil {
			err = emit(b)
		}
		if err != nil {
			return err
		}
	}
}

// reduceRuns merges neighbouring runs until a block of each fits in a quarter of the budget.
func (s *Sorter) reduceRuns(ctx context.Context) error {
	var largest, bytes int64
	rows := 0
	for _, r := range s.runs {
		largest, bytes, rows = max(largest, r.largestBlock), bytes+r.bytes, rows+r.rows
	}
	fanIn := int(max(s.budget.Limit()/4/max(largest, 1), leastFanIn))
	for at := 0; len(s.runs) > fanIn; at++ {
		if at >= len(s.runs)-1 {
			at = 0
		}
		end := min(at+min(fanIn, len(s.runs)-fanIn+1), len(s.runs))
		m, merged := &merger{sorter: s, runs: slices.Clone(s.runs[at:end]), emitsRows: s.blockRows(bytes, rows)}, &run{}
		s.runs = slices.Replace(s.runs, at, end, merged)
		err := drain(ctx, m.next, func(b Batch) error {
			defer b.Release()
			return merged.add(s, b, true)
		})
		if m.release(); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the memory and the spill file. It may be called more than once.
func (s *Sorter) Close() error {
	_ = s.workers.Wait() // Add and Next report the error
	for _, b := range s.pending {
		b.Release()
	}
	if s.merging != nil {
		s.merging.release()
	}
	for _, r := range s.runs {
		r.release()
	}
	for i := range s.recoders {
		s.recoders[i].Release()
	}
	s.pending, s.runs = nil, nil
	return s.spill.close()
}
