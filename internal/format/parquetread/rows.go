package parquetread

import (
	"context"
	"io"
	"runtime"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/format/typed"
)

const (
	maxGroupsAhead = 8
	// Of the memory budget, one part in so many goes to the fetched bytes of a row group, and one to row groups ahead.
	windowShare = 8
	aheadShare  = 16
	// aheadBytesPerCore is half a usual row group. More would only push the current one out of the cache.
	aheadBytesPerCore = 5 << 20
	// A writer holds all rows of a group that it copies, so the group must be a small part of the budget.
	copiedShare = 6
)

// Rows hands out the rows of a file in slices. One goroutine at a time may use it.
type Rows struct {
	file     *File
	budget   *batch.Budget
	columns  []int
	schema   *arrow.Schema
	copyable bool
	waiting  []int
	ahead    []*group // being opened in the background

	current    *group
	next, step int64
}

// Stream reads some columns of all row groups, and says in each batch where they are Stored.
func (f *File) Stream(budget *batch.Budget, columns []int) typed.Stream {
	groups := make([]int, f.RowGroups())
	for i := range groups {
		groups[i] = i
	}
	return f.newRows(budget, columns, groups, f.hasTrustedWriter())
}

// Read starts to fetch some columns of some row groups, both by index. The caller closes the result.
func (f *File) Read(budget *batch.Budget, columns, groups []int) *Rows {
	return f.newRows(budget, columns, groups, false)
}

func (f *File) newRows(budget *batch.Budget, columns, groups []int, copyable bool) *Rows {
	r := &Rows{file: f, budget: budget, columns: columns, copyable: copyable}
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = f.columns[column].field
	}
	r.schema = arrow.NewSchema(fields, nil)
	for _, index := range groups {
		if f.meta.RowGroups[index].NumRows > 0 {
			r.waiting = append(r.waiting, index)
		}
	}
	r.openAhead(1)
	return r
}

// Schema returns the chosen columns.
func (r *Rows) Schema() *arrow.Schema { return r.schema }

// openAhead opens up to most row groups: the next in any case if none is being read, and others as memory allows.
func (r *Rows) openAhead(most int) {
	room := r.budget.Limit() / aheadShare
	if r.copyable { // little else is done to its rows, so half the cores should be decompressing
		room = min(2*room, int64(runtime.GOMAXPROCS(0))*aheadBytesPerCore)
	}
	for _, g := range r.ahead {
		room -= g.footprint
	}
	for len(r.waiting) > 0 && len(r.ahead) < most {
		g := newGroup(r.file, r.budget, r.waiting[0], r.columns)
		needed := r.current == nil && len(r.ahead) == 0
		if !needed && (room <= 0 || r.budget.Used()+g.footprint > r.budget.Limit()/2) {
			return
		}
		if r.copyable && g.footprint <= r.budget.Limit()/copiedShare {
			g.whole = &batch.RowGroup{Rows: g.meta.NumRows, Bytes: g.stored}
		}
		room -= g.footprint
		r.ahead, r.waiting = append(r.ahead, g), r.waiting[1:]
		go g.open(r.budget.Limit() / windowShare)
	}
}

// Next returns the next slice, or io.EOF. Every slice must be decoded, by a goroutine that holds no later one.
func (r *Rows) Next(ctx context.Context) (typed.Part, error) {
	if r.current == nil {
		if err := r.nextGroup(ctx); err != nil {
			return nil, err
		}
	}
	g := r.current
	end := r.next + min(r.step, g.meta.NumRows-r.next)
	s := &slice{group: g, schema: r.schema, start: r.next, end: end}
	if r.next = end; end == g.meta.NumRows {
		r.current = nil // its hold passes to the last slice
	} else {
		g.holders.Add(1)
	}
	return s, nil
}

func (r *Rows) nextGroup(ctx context.Context) error {
	if r.openAhead(1); len(r.ahead) == 0 {
		return io.EOF
	}
	g := r.ahead[0]
	select {
	case <-g.opened:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if err := g.failure(); err != nil {
		return err
	}
	slices := (g.meta.NumRows-1)/g.sliceRows() + 1
	r.current, r.ahead, r.next, r.step = g, r.ahead[1:], 0, (g.meta.NumRows-1)/slices+1
	r.openAhead(maxGroupsAhead)
	return nil
}

// Close frees what was fetched ahead. Slices that were handed out can still be decoded.
func (r *Rows) Close() {
	if r.current != nil {
		r.current.release()
	}
	for _, g := range r.ahead {
		g.release()
	}
	r.current, r.ahead, r.waiting = nil, nil, nil
}

// slice is one batch of rows that is yet to be decoded.
type slice struct {
	group      *group
	schema     *arrow.Schema
	start, end int64
}

// Bytes returns the slice's share of the file's size.
func (s *slice) Bytes() int64 {
	f := s.group.file
	upTo := func(row int64) int64 {
		return int64(float64(f.starts[s.group.index]+row) / float64(f.Rows()) * float64(f.size))
	}
	return upTo(s.end) - upTo(s.start)
}

// Decode returns the rows, with their numbers as lines. Any top-level column may be a dictionary array.
// An INT96 column is text in a batch where it has digits below a microsecond.
func (s *slice) Decode(ctx context.Context) (batch.Batch, error) {
	defer s.group.release()
	columns, err := s.group.decode(ctx, s.start, s.end)
	if err != nil {
		return batch.Batch{}, err
	}
	return batch.Batch{
		Stored: s.group.describe(columns, s.start, s.end),
		Record: batch.NewRecord(s.schema, columns, int(s.end-s.start)),
		Lines:  batch.Lines{First: s.group.file.starts[s.group.index] + s.start + 1},
	}, nil
}
