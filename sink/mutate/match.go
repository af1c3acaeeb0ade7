package mutate

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/internal/batch"
	"ingest/internal/scan"
)

// matching finds, for the keys of some input rows, the stored rows that have them, and decides the fate of both.
type matching struct {
	*Mutation
	// columns are the key's and then, if ordered, the one that says which row of a key is the later.
	columns []string
	ordered bool

	input, stored *index
	encoders      sync.Pool

	mu      sync.Mutex
	batches []inputBatch // by number
	sought  sought
}

type inputBatch struct {
	origin *batch.Origin
	rows   int
	fates  fates
	// partial rows lack columns, which they take from the rows before them.
	partial bool
}

// keyEncoder is one goroutine's scratch.
type keyEncoder struct {
	keys, orders, one batch.Keys
	hashes            []uint64
	candidates        []int
}

func (m *Mutation) newMatching(key []string, orderBy string) *matching {
	k := &matching{Mutation: m, columns: slices.Clone(key), ordered: orderBy != "", input: m.newIndex(), stored: m.newIndex()}
	if k.ordered {
		k.columns = append(k.columns, orderBy)
	}
	k.sought.ranges = make([]ranges, len(key))
	k.encoders.New = func() any { return new(keyEncoder) }
	return k
}

func (k *matching) release() {
	k.input.spill.close()
	k.stored.spill.close()
}

// nullsFirst makes a stored row without an order value older than any other.
var nullsFirst = []batch.Order{{NullsFirst: true}}

func (k *matching) encode(e *keyEncoder, rows int, columns []arrow.Array) {
	if e.keys.Encode(k.opts.Budget, rows, columns[:len(k.sought.ranges)], nil); k.ordered {
		e.orders.Encode(k.opts.Budget, rows, columns[len(k.sought.ranges):], nullsFirst)
	}
}

// addInput notes the matching's columns of the batch with a number. recordKeys may be nil. It is safe for concurrent use.
func (k *matching) addInput(number int64, origin *batch.Origin, columns []arrow.Array, recordKeys arrow.Array, deletes func(row int) bool) error {
	rows := columns[0].Len()
	e := k.encoders.Get().(*keyEncoder)
	defer k.encoders.Put(e)
	k.encode(e, rows, columns)

	k.mu.Lock()
	if int(number) >= len(k.batches) {
		k.batches = append(k.batches, make([]inputBatch, int(number)+1-len(k.batches))...)
	}
	k.batches[number] = inputBatch{origin: origin, rows: rows}
	k.batches[number].fates.cover(int64(rows))
	k.sought.add(k.opts.Budget, e, columns, recordKeys)
	k.mu.Unlock()

	return k.input.add(func(yield func(uint64, *entry) bool) {
		next := entry{unit: uint32(number)}
		for row := range rows {
			if next.key, next.row, next.deletes = e.keys.At(row), uint32(row), deletes(row); k.ordered {
				next.order = e.orders.At(row)
			}
			if !yield(hashOf(next.key), &next) {
				return
			}
		}
	})
}

// findStored indexes the stored rows that may have an input's key, other than those that go anyway.
func (k *matching) findStored(ctx context.Context) error {
	if k.input.count == 0 || len(k.edits) == 0 {
		return nil
	}
	known, err := k.input.newFilter()
	if err != nil {
		return err
	}
	// One scan hands its batches to one goroutine, so two share the files out.
	const lanes = 2
	laneOf, opts := map[*edit]int{}, scan.Options{Columns: k.columns, MayMatch: k.sought.mayMatch, RecordKeys: k.sought.recordKeys}
	for i := range k.edits {
		laneOf[&k.edits[i]] = i % lanes
	}
	scans, ctx := errgroup.WithContext(ctx)
	for lane := range lanes {
		scans.Go(func() error {
			var e keyEncoder
			return k.scanFiles(ctx, opts, func(each *edit) bool { return laneOf[each] == lane }, func(file int, b batch.Batch) error {
				return k.addStored(&e, known, file, b)
			})
		})
	}
	return scans.Wait()
}

func (k *matching) addStored(e *keyEncoder, known filter, file int, b batch.Batch) error {
	k.encode(e, b.Rows(), b.Record.Columns())
	e.hashes = e.hashes[:0]
	for row := range b.Rows() {
		e.hashes = append(e.hashes, hashOf(e.keys.At(row)))
	}
	e.candidates = known.sift(e.hashes, e.candidates)
	fates, first := &k.edits[file].fates, b.Lines.First-1
	return k.stored.add(func(yield func(uint64, *entry) bool) {
		next := entry{unit: uint32(file)}
		for _, row := range e.candidates {
			if fates.of(first+int64(row)) != keep {
				continue
			}
			fates.cover(first + int64(b.Rows()))
			if next.key, next.row = e.keys.At(row), uint32(first)+uint32(row); k.ordered {
				next.order = e.orders.At(row)
			}
			if !yield(e.hashes[row], &next) {
				return
			}
		}
	})
}
