// Package pipeline runs a graph of steps over Arrow batches.
//
// Each hop is a bounded queue, so a slow step holds back the steps before it. Any number of
// copies of a step give the rows that one copy gives, in the same order. The first error or panic
// ends every step, and a run leaves no goroutine, batch or spill file behind. A run never hangs
// on its own queues: it spills, or it fails with the steps that wait on each other.
package pipeline

import (
	"context"
	"log/slog"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/pipeline/deadlock"
)

// The types that steps exchange and work with.
type (
	// Batch is an immutable run of rows. Any column may be a dictionary array of its declared type.
	Batch = batch.Batch
	// Origin is the input, such as a file, that a batch came from.
	Origin = batch.Origin
	// Lines places a batch's rows in their Origin.
	Lines = batch.Lines
	// Budget allocates and counts a process's memory. It is an Arrow allocator.
	Budget = batch.Budget
	// SpillDir makes the temporary files that take what does not fit in the Budget.
	SpillDir = batch.SpillDir
	// BadRowError is a row that cannot be used as it is.
	BadRowError = batch.BadRowError
	// Reject decides the fate of a bad row.
	Reject = batch.Reject
)

// Operator is what a step does. It holds settings only, so a graph can run again:
// the state of one run belongs to the Plan.
type Operator interface {
	Traits() Traits
	// Prepare checks the settings against the schemas of the step's inputs, in the order of
	// Step.Inputs. It changes nothing outside the process, as it also serves a mere check.
	Prepare(ctx context.Context, env *Env, inputs []*arrow.Schema) (*Plan, error)
}

// Traits is what the engine must know about an operator before it has seen a schema.
type Traits struct {
	// Order is how a step with several inputs reads them.
	Order ReadOrder
	// RowByRow means that what becomes of a row does not depend on the other rows of the main
	// input (of any input, under AsReady), and is emitted before the next batch is read.
	RowByRow bool
	// NeedsEnd means that the step must see its input's end to do its job, as a sort does.
	NeedsEnd bool
	// Blocking means that it also emits nothing before that end, which rules out some deadlocks.
	Blocking bool
	// Endless marks a source that never ends by itself.
	Endless bool
	// Parallel means that Plan.Run may run in several copies at once. Otherwise one copy runs,
	// whatever Step.Copies says. It cannot be combined with several inputs read OnDemand.
	Parallel bool
}

func (t Traits) needsEnd() bool { return t.NeedsEnd || t.Blocking }

// ReadOrder is the order in which a step reads its inputs. Deadlock analysis rests on it,
// so a read that breaks it is an error.
type ReadOrder = deadlock.ReadOrder

const (
	// OnDemand may wait for any input while the others go unread, as a merge join does.
	OnDemand = deadlock.OnDemand
	// SidesFirst reads inputs 1, 2... to their ends in Plan.Begin, and then input 0, as a lookup does.
	SidesFirst = deadlock.SidesFirst
	// AsReady takes whatever arrives, through Port.ReadAny, as a union does.
	AsReady = deadlock.AsReady
)

// Env is what a run lends to its steps.
type Env struct {
	// Step is the name of the step.
	Step string
	// Copies is how many copies of Plan.Run will run.
	Copies int
	// Wanted is what later steps use of the output. The step may leave other columns out.
	Wanted Wanted
	Budget *Budget
	Spill  *SpillDir
	// Reject takes bad rows: call Reject.Row, and leave the row out if it returns nil.
	Reject Reject
	Logger *slog.Logger
}

// Plan is one step, ready for one run. The engine calls Init, Begin, Run, End and Close in that
// order. Only Run is required.
type Plan struct {
	// Schema describes the rows of every output. It is nil for a sink.
	Schema *arrow.Schema
	// Outputs names the outputs of a step that routes rows. If it is empty, there is one output.
	Outputs []string

	// Init acquires what the step needs. Every step's Init succeeds before any row moves.
	Init func(ctx context.Context) error
	// Begin runs alone, before the copies. A lookup reads its side input here.
	Begin func(ctx context.Context, port *Port) error
	// Run is called once for each copy, on a goroutine of its own. Its local variables are the
	// copy's state; what it captures is shared. Input that no copy has read is discarded.
	Run func(ctx context.Context, port *Port) error
	// End runs alone, after every copy has returned nil. It may emit, but not read.
	End func(ctx context.Context, port *Port) error
	// Barrier is called when the copies have dealt with all rows before the barrier. None is at
	// work until it returns, so it may touch the state of each, and emit what they have kept back.
	// The barrier then travels on.
	Barrier func(ctx context.Context, port *Port, barrier Barrier) error
	// Close frees what Prepare and the run still hold. It is always called, once, after all else.
	Close func() error
}

// Barrier is a point in a source's stream, such as the end of a file. It takes no room in a
// rowset and passes every filter. Where paths from its source meet, it waits for itself on each.
// A step that holds rows back holds their barriers back too, until its input ends.
type Barrier struct {
	// Source is the name of the step that emitted it.
	Source string
	// Progress is whatever that step passed to Port.EmitBarrier.
	Progress any
}
