package parquetread

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/internal/batch"
	"ingest/internal/stack"
)

const (
	batchRows        = 8192
	usualBatchBytes  = 2 << 20
	worstBatchBytes  = 64 << 20 // were every row to hold the longest entry of each dictionary
	minWindowBytes   = 32 << 10
	maxRequestBytes  = 8 << 20
	maxGapBytes      = 256 << 10 // cheaper to read through than to ask again
	parallelRequests = 8
)

// group is a row group being read. Each column is decoded in the order of the slices, but different
// columns at the same time: a slice can start on a column as soon as the one before has left it.
type group struct {
	file    *File
	index   int
	meta    *groupMetadata
	columns []column
	budget  *batch.Budget
	// footprint is about the memory that opening takes.
	footprint int64
	// whole is set if the group is offered for copying.
	whole   *batch.RowGroup
	stored  int64 // bytes
	holders atomic.Int32
	opened  chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	reached []int64 // for each column, the row at which its next slice starts
	err     error
}

func newGroup(f *File, budget *batch.Budget, index int, columns []int) *group {
	g := &group{file: f, index: index, meta: &f.meta.RowGroups[index], budget: budget,
		columns: make([]column, len(columns)), reached: make([]int64, len(columns)), opened: make(chan struct{})}
	g.changed.L = &g.mu
	g.holders.Store(1)
	for i, at := range columns {
		root := f.columns[at]
		c := column{root: root, budget: budget}
		for _, leaf := range f.leaves[root.firstLeaf:root.endLeaf] {
			chunk := &g.meta.Columns[leaf.firstLeaf].MetaData
			start, size := extent(chunk)
			c.cursors = append(c.cursors, cursor{leaf: leaf, unopened: chunk.NumValues,
				pages: pageReader{file: f, budget: budget, codec: chunk.Codec, next: start, end: start + size}})
			c.runs = append(c.runs, run{})
			g.stored += size
			g.footprint += size + min(max(chunk.TotalUncompressedSize, 0), maxPageBytes)
		}
		g.columns[i] = c
	}
	return g
}

func (g *group) cursors() (all []*cursor) {
	for i := range g.columns {
		for j := range g.columns[i].cursors {
			all = append(all, &g.columns[i].cursors[j])
		}
	}
	return all
}

// open fetches the start of each column, in all about the given bytes, and decompresses the first pages.
func (g *group) open(windowBytes int64) {
	defer close(g.opened)
	cursors := g.cursors()
	slices.SortFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.pages.next, b.pages.next) })
	var total float64
	for _, c := range cursors {
		total += float64(c.pages.left())
	}
	for _, c := range cursors {
		share := int64(float64(c.pages.left()) * float64(windowBytes) / max(total, 1))
		c.pages.windowBytes = min(max(share, minWindowBytes), c.pages.left())
	}
	var requests errgroup.Group
	requests.SetLimit(parallelRequests)
	for len(cursors) > 0 {
		n, start, end := 0, cursors[0].pages.next, cursors[0].pages.next
		for ; n < len(cursors); n++ {
			pages := &cursors[n].pages
			if n > 0 && (pages.next > end+maxGapBytes || pages.next+pages.windowBytes > start+maxRequestBytes) {
				break
			}
			end = max(end, pages.next+pages.windowBytes)
		}
		neighbours := cursors[:n]
		requests.Go(func() error {
			stack.Grow()
			return g.openNeighbours(neighbours, start, end)
		})
		cursors = cursors[n:]
	}
	if err := requests.Wait(); err != nil {
		g.fail(err)
	}
}

func (g *group) openNeighbours(cursors []*cursor, start, end int64) (err error) {
	defer contain(&err)
	shared, err := g.file.fetch(g.budget, nil, start, end-start)
	if err != nil {
		return err
	}
	defer shared.release()
	for _, c := range cursors {
		shared.buffer.Retain()
		c.pages.window = window{buffer: shared.buffer, unread: shared.unread[c.pages.next-start:][:c.pages.windowBytes]}
		c.pages.next += c.pages.windowBytes
		if g.whole != nil {
			c.keepChunk()
		}
		if err := c.openPage(); err != nil {
			return g.locate(c.leaf, err)
		}
	}
	return nil
}

func (g *group) locate(n *node, err error) error {
	return fmt.Errorf("column %q, row group %d: %w", n.path, g.index+1, err)
}

// sliceRows chooses the rows of a batch, once the dictionaries are known.
func (g *group) sliceRows() int64 {
	var usual, worst float64
	for _, c := range g.cursors() {
		chunk := &g.meta.Columns[c.leaf.firstLeaf].MetaData
		entries := float64(chunk.NumValues)
		usual += max(float64(chunk.TotalUncompressedSize), entries*float64(max(c.leaf.width, 4)))
		if c.dictionary != nil {
			worst += entries * float64(c.dictionary.widest)
		}
	}
	rows := float64(g.meta.NumRows)
	return int64(max(1, min(batchRows, rows*usualBatchBytes/max(usual, 1), rows*worstBatchBytes/max(worst, 1))))
}

// decode reads the rows from start up to end of every column.
func (g *group) decode(ctx context.Context, start, end int64) ([]arrow.Array, error) {
	defer context.AfterFunc(ctx, func() { g.fail(context.Cause(ctx)) })()
	arrays, pending := make([]arrow.Array, len(g.columns)), make([]int, len(g.columns))
	for i := range pending {
		pending[i] = i
	}
	for ; len(pending) > 0; pending = pending[1:] {
		err := g.awaitColumn(pending, start)
		if i := pending[0]; err == nil {
			if arrays[i], err = g.columns[i].read(int(end-start), end == g.meta.NumRows); err == nil {
				g.advance(i, end)
				continue
			}
			err = g.locate(g.columns[i].root, err)
			g.fail(err)
		}
		for _, column := range arrays {
			if column != nil {
				column.Release()
			}
		}
		return nil, err
	}
	return arrays, nil
}

// awaitColumn moves to the front of pending a column that has reached start.
func (g *group) awaitColumn(pending []int, start int64) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil {
		if i := slices.IndexFunc(pending, func(column int) bool { return g.reached[column] == start }); i >= 0 {
			pending[0], pending[i] = pending[i], pending[0]
			return nil
		}
		g.changed.Wait()
	}
	return g.err
}

func (g *group) advance(column int, end int64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.reached[column] = end
	g.changed.Broadcast()
}

func (g *group) fail(err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.err = cmp.Or(g.err, err)
	g.changed.Broadcast()
}

func (g *group) failure() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.err
}

func (g *group) release() {
	if g.holders.Add(-1) > 0 {
		return
	}
	<-g.opened
	for _, c := range g.cursors() {
		c.release()
	}
}
