package pipeline

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"ingest/internal/batch"
	"ingest/pipeline/rowset"
)

// The defaults of a Config.
const (
	DefaultRowsetSize = 10_000
	DefaultMemory     = 256 << 20
	DefaultBatchDelay = 50 * time.Millisecond
)

// bytesPerRow is the width up to which rows alone decide when a rowset is full.
const bytesPerRow = 1024

// RowsetKind is how a hop hands over its rows.
type RowsetKind string

const (
	// BlockingRowset hands over batches as they were emitted.
	BlockingRowset RowsetKind = "blocking"
	// BatchingRowset merges small batches, waiting at most Config.BatchDelay for more.
	BatchingRowset RowsetKind = "batching"
	// SingleRowRowset holds and hands over one row at a time.
	SingleRowRowset RowsetKind = "single-row"
)

// Config says how a graph runs. The zero value is bounded in memory and cannot hang.
type Config struct {
	Budget *Budget
	Spill  *SpillDir
	Reject Reject
	Logger *slog.Logger
	Hooks  []Hook

	// Rowset is the kind of every hop but those that may have to spill.
	Rowset RowsetKind
	// RowsetSize is how many rows a hop holds. Wide rows fill it sooner.
	RowsetSize int
	BatchDelay time.Duration
	// NoMitigation keeps hops at risk from spilling when steps wait on each other.
	NoMitigation bool
	// NoDetection lets such steps wait until the context ends, rather than fail the run.
	NoDetection bool
}

// NewBudget returns a budget of limit bytes, which all the runs of a process may share.
func NewBudget(limit int64) *Budget { return batch.NewBudget(limit) }

// NewSpillDir returns a place for at most quota bytes of spill files.
// An empty path means the system's temporary folder, and a quota of 0 means none.
func NewSpillDir(path string, quota int64) *SpillDir { return batch.NewSpillDir(path, quota) }

func (c Config) withDefaults() (Config, error) {
	c.Rowset = cmp.Or(c.Rowset, BlockingRowset)
	c.RowsetSize = cmp.Or(c.RowsetSize, DefaultRowsetSize)
	c.BatchDelay = cmp.Or(c.BatchDelay, DefaultBatchDelay)
	switch {
	case c.Rowset != BlockingRowset && c.Rowset != BatchingRowset && c.Rowset != SingleRowRowset:
		return c, fmt.Errorf("there is no rowset kind %q", c.Rowset)
	case c.RowsetSize < 0:
		return c, fmt.Errorf("the rowset size must be positive, not %d", c.RowsetSize)
	case c.Rowset == SingleRowRowset:
		c.RowsetSize = 1
	}
	if c.Budget == nil {
		c.Budget = NewBudget(DefaultMemory)
	}
	if c.Spill == nil {
		c.Spill = NewSpillDir("", 0)
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	return c, nil
}

// equip gives a hop its rowset. A run's hops together hold at most a quarter of the budget,
// unless the rowset size was raised: then each may, as that is how a user lets one hold a lot.
func (c Config) equip(h *hop, hops int, atRisk bool) {
	capacity := rowset.Capacity{Rows: int64(c.RowsetSize), Bytes: c.Budget.Limit() / 4}
	if c.RowsetSize <= DefaultRowsetSize {
		capacity.Bytes = min(capacity.Bytes/int64(hops), DefaultRowsetSize*bytesPerRow)
	}
	if h.feedback {
		capacity.Rows = math.MaxInt64
	}
	switch {
	case h.feedback || atRisk && !c.NoMitigation:
		h.spilling = rowset.NewSpilling(capacity, h.from.spill, c.Budget)
		h.rowset = h.spilling
	case c.Rowset == BatchingRowset:
		h.rowset = rowset.NewBatching(capacity, c.BatchDelay, c.Budget)
	case c.Rowset == SingleRowRowset:
		h.rowset = rowset.NewSingleRow()
	default:
		h.rowset = rowset.NewBlocking(capacity)
	}
}
