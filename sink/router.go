package sink

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// maxPathBytes leaves room for the table's prefix and a file name in S3's 1,024 bytes.
const maxPathBytes = 700

// A partition is worth a stream if it has one in so many rows of its first batch, or is one of so many in it.
const prominentShare = 32

// router groups the rows of batches by partition. It remembers the values it has met, for one goroutine at a time.
type router struct {
	set    *partitions
	levels []*level
	// paths are the folders down to each level; steps leads from a path and a value of the next level to a path.
	paths []string
	steps map[[2]int32]int32

	partitionOf []int32      // id by path of the last level, or unseen
	partitions  []*partition // by id, as far as met
	spools      []bool       // by id, if known: thousands of partitions would not stay in the cache

	ids, values, order, counts, touched []int32
	text                                []byte

	// The rows of a split batch are those of each share, then those bound for the spool.
	shares  []share
	spooled []int32 // partition ids
}

// share is the next rows of a split batch, and where they go.
type share struct {
	partition *partition
	rows      int
}

func newRouter(set *partitions) *router {
	r, opts := &router{set: set, steps: map[[2]int32]int32{}}, set.opts
	if opts.Identified && opts.Rewrite == nil {
		r.levels = append(r.levels, newFolderLevel())
	}
	for _, column := range set.columns {
		r.levels = append(r.levels, newLevel(column, opts.Schema.Field(column), opts.Style))
	}
	return r
}

// onlyPartition returns the partition of all rows when there are no levels.
func (r *router) onlyPartition() (*partition, error) {
	if rewrite := r.set.opts.Rewrite; rewrite != nil {
		return r.set.get(rewrite.Partition)
	}
	return r.set.get("")
}

// split returns the rows of b grouped by partition, in order within each, less those rejected.
// The caller releases the record.
func (r *router) split(b batch.Batch) (arrow.Record, error) {
	opts := r.set.opts
	r.shares, r.spooled = r.shares[:0], r.spooled[:0]
	switch {
	case b.Rows() == 0:
	case len(r.levels) == 0:
		p, err := r.onlyPartition()
		if err != nil {
			return nil, err
		}
		r.set.streams(p, true)
		r.shares = append(r.shares, share{p, b.Rows()})
	default:
		if err := r.route(b); err != nil {
			return nil, err
		}
		if r.group() {
			return batch.Take(opts.Budget, batch.Batch{Record: b.Record}, r.order).Record, nil
		}
	}
	b.Retain()
	return b.Record, nil
}

// route sets ids to the partition of each row, or to bad.
func (r *router) route(b batch.Batch) error {
	if err := r.set.opts.checkColumns(b.Record, r.set.columns); err != nil {
		return err
	}
	r.ids, r.values = slices.Grow(r.ids[:0], b.Rows())[:b.Rows()], slices.Grow(r.values[:0], b.Rows())[:b.Rows()]
	if len(r.levels) == 0 {
		_, err := r.onlyPartition()
		clear(r.ids)
		r.partitions = r.set.list()
		return err
	}
	if err := r.levels[0].identify(b.Record, r.ids); err != nil {
		return err
	}
	paths := r.levels[0].folders
	for depth := 1; depth < len(r.levels); depth++ {
		if err := r.levels[depth].identify(b.Record, r.values); err != nil {
			return err
		}
		r.descend(depth, paths)
		paths = r.paths
	}
	for len(r.partitionOf) < len(paths) {
		r.partitionOf = append(r.partitionOf, unseen)
	}
	for row, path := range r.ids {
		if path == bad {
			if err := r.reject(b, row); err != nil {
				return err
			}
			continue
		}
		if r.partitionOf[path] == unseen {
			p, err := r.set.get(paths[path])
			if err != nil {
				return err
			}
			r.partitionOf[path], r.partitions = p.id, r.set.list()
		}
		r.ids[row] = r.partitionOf[path]
	}
	return nil
}

// descend extends the path of each row by its value at one more level.
func (r *router) descend(depth int, parents []string) {
	previous, path := [2]int32{bad, bad}, int32(bad)
	for row, parent := range r.ids {
		if parent == bad || r.values[row] == bad {
			r.ids[row] = bad
			continue
		}
		step := [2]int32{parent, r.values[row]}
		if depth == 1 {
			step[0] = unseen - 1 - parent // the first level is numbered apart from the others
		}
		if step != previous {
			var ok bool
			if path, ok = r.steps[step]; !ok {
				path = bad
				if folder := parents[parent] + "/" + r.levels[depth].folders[step[1]]; len(folder) <= maxPathBytes {
					path, r.paths = int32(len(r.paths)), append(r.paths, folder)
					r.steps[step] = path
				}
			}
			previous = step
		}
		r.ids[row] = path
	}
}

// reject reports a row that has no folder, naming the column at fault.
func (r *router) reject(b batch.Batch, row int) error {
	failure := &batch.BadRowError{}
	for _, l := range r.levels {
		column := b.Record.Column(l.column)
		if valuetext.IsNull(column, row) {
			continue
		}
		value := valuetext.Text(column)(nil, row)
		if _, reason := l.folder(value); reason != "" || len(value) > len(failure.Value) {
			failure.Column, failure.Value, failure.Reason = schema.OriginalName(l.field), string(value), reason
		}
		if failure.Reason != "" {
			break
		}
	}
	if failure.Reason == "" {
		failure.Reason = fmt.Sprintf("the row's partition folders are longer than %d bytes together; partition by fewer or shorter values", maxPathBytes)
	}
	return r.set.opts.reject(b, row, failure)
}

// zeroCounts returns a zero for each partition. The caller leaves them so.
func (r *router) zeroCounts() []int32 {
	r.counts = append(r.counts, make([]int32, len(r.partitions)-len(r.counts))...)
	return r.counts
}

// group sorts the rows of streaming partitions by counting, and puts all others behind them.
// If that moves or drops any, it sets order.
func (r *router) group() (moved bool) {
	counts, touched := r.zeroCounts(), r.touched[:0]
	for _, id := range r.ids {
		if id == bad {
			continue
		}
		if counts[id] == 0 {
			touched = append(touched, id)
		}
		counts[id]++
	}
	const spooled = -1
	r.spools = append(r.spools, make([]bool, len(counts)-len(r.spools))...)
	var streamed, total int32
	for _, id := range touched {
		count := counts[id]
		total += count
		if counts[id] = spooled; r.spools[id] {
			continue
		}
		p := r.partitions[id]
		if r.spools[id] = !r.set.streams(p, len(touched) <= prominentShare || int(count)*prominentShare >= len(r.ids)); !r.spools[id] {
			r.shares = append(r.shares, share{p, int(count)})
			counts[id], streamed = streamed, streamed+count
		}
	}
	r.touched = touched
	defer func() {
		for _, id := range touched {
			counts[id] = 0
		}
	}()
	if streamed == 0 && int(total) == len(r.ids) {
		r.spooled = append(r.spooled, r.ids...)
		return false
	}
	order, others := slices.Grow(r.order[:0], int(total))[:total], r.spooled
	for row, id := range r.ids {
		if id == bad {
			continue
		}
		if at := counts[id]; at != spooled {
			order[at], counts[id] = int32(row), at+1
		} else {
			order[int(streamed)+len(others)] = int32(row)
			others = append(others, id)
		}
	}
	r.order, r.spooled = order, others
	return len(order) < len(r.ids) || !slices.IsSorted(order)
}
