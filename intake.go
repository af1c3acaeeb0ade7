package ingest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"ingest/commitlog/hudi"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/pipeline/source"
)

const (
	// An Intake commits as soon as it can, but in the long run only so often, to keep the timeline short.
	defaultIntakeInterval = 100 * time.Millisecond
	intakeBurst           = 100
	// A group of this size is worth a commit at any time.
	worthwhileGroupBytes = 4 << 20
	// busyPause parts the tries of an upload whose key another process is loading.
	busyPause = 200 * time.Millisecond
)

// Errors of Intake.Add.
var (
	// ErrKeyReused means that the table has other bytes under the upload's key.
	ErrKeyReused = errors.New("its key was used before, with another body")
	// ErrTryLater means that the table cannot be written for now. The upload is not in it, unless
	// the error is also an *UnknownOutcomeError.
	ErrTryLater = errors.New("the table cannot be written for now")
)

// IntakeOptions says how an Intake reads and writes.
type IntakeOptions struct {
	Input InputOptions
	Write WriteOptions
	// Run.CommitEvery is the least time between commits, on average; 0 means 100 ms.
	Run RunOptions
}

// Validate reports the options that no table could be written with.
func (o IntakeOptions) Validate() error {
	_, badFormat := o.Input.formatOptions()
	_, badLimit := o.Input.badRowLimit()
	_, badWrite := (&target{opts: o.Write}).parseOptions()
	_, badRun := o.Run.withDefaults()
	return cmp.Or(badFormat, badLimit, badWrite, badRun, (&readFiles{InputOptions: o.Input}).checkStreamOptions())
}

// Upload is rows from one client.
type Upload struct {
	Body io.Reader
	// Format is as in InputOptions, and may be empty.
	Format string
	// Key, if set, makes the table take the upload once, however often and by whichever process it is added.
	Key string
}

// Receipt says that an upload is in the table.
type Receipt struct {
	Rows         int64 `json:"rows"`
	RejectedRows int64 `json:"rejected_rows"`
	// Commit is empty, and no rows are counted, if the upload was empty or is a Duplicate.
	Commit    string `json:"commit,omitempty"`
	Duplicate bool   `json:"duplicate"`
}

// Intake writes the uploads of many goroutines to one table, which it creates if need be.
// Those that arrive during a commit share the next. A bad upload fails alone.
type Intake struct {
	loader   *windowLoader
	holding  *source.Holding
	pace     *rate.Limiter
	arrived  chan struct{}
	stop     context.CancelFunc
	stopped  chan struct{}
	lastUsed time.Time

	mu      sync.Mutex
	waiting []*ticket
	closed  bool
}

// ticket is an upload on its way.
type ticket struct {
	source.Part
	ctx      context.Context
	spool    *source.Spool
	notUntil time.Time
	done     chan error
}

var holdings sync.Map // from *batch.Budget to the *source.Holding that all its Intakes share

// NewIntake returns an Intake, which the caller closes.
func NewIntake(ctx context.Context, table string, opts IntakeOptions) (*Intake, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	graph, _ := LoadOptions{Input: opts.Input, Write: opts.Write}.graph(nil, table) // it has no expressions to be wrong
	loader, err := newWindowLoader(ctx, graph, graph.Steps[0].Name, opts.Run, false)
	if err != nil {
		return nil, withoutStep(err)
	}
	engine := loader.opts.Engine
	holding, _ := holdings.LoadOrStore(engine.Budget, source.NewHolding(engine.Budget, engine.Spill, engine.Budget.Limit()/heldShare))
	in := &Intake{loader: loader, holding: holding.(*source.Holding), arrived: make(chan struct{}, 1), stopped: make(chan struct{}),
		pace: rate.NewLimiter(rate.Every(cmp.Or(opts.Run.CommitEvery, defaultIntakeInterval)), 1)}
	if opts.Run.CommitEvery == 0 {
		in.pace = rate.NewLimiter(in.pace.Limit(), intakeBurst)
	}
	ctx, in.stop = context.WithCancel(context.WithoutCancel(ctx))
	go in.commitAll(ctx)
	return in, nil
}

// Add reads an upload, and returns once its rows are durable in the table. If ctx ends first, they may yet be.
func (in *Intake) Add(ctx context.Context, upload Upload) (Receipt, error) {
	t := &ticket{ctx: ctx, spool: in.holding.NewSpool(), done: make(chan error, 1)}
	origin := batch.Origin{Name: "request"}
	if upload.Key != "" {
		origin.Key = "request:" + upload.Key
	}
	draft := t.spool.NewDraft(origin, upload.Format)
	_, readErr := draft.ReadFrom(upload.Body)
	file, err := draft.Seal()
	t.Files, err = []*source.File{file}, cmp.Or(readErr, err)
	if err == nil && file.Size == 0 {
		return Receipt{}, t.spool.Close()
	} else if err != nil || !in.enqueue(t) {
		return Receipt{}, errors.Join(ErrTryLater, err, t.spool.Close())
	}
	select {
	case <-ctx.Done():
		return Receipt{}, context.Cause(ctx)
	case err = <-t.done:
	}
	if err != nil || t.Outcome == source.Present {
		return Receipt{Duplicate: err == nil}, err
	}
	return Receipt{Rows: t.Rows, RejectedRows: t.Rejected, Commit: t.Commit}, nil
}

func (in *Intake) enqueue(t *ticket) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.closed {
		in.waiting = append(in.waiting, t)
		in.wake()
	}
	return !in.closed
}

func (in *Intake) wake() {
	select {
	case in.arrived <- struct{}{}:
	default:
	}
}

func (t *ticket) end(err error) {
	_ = t.spool.Close() // its file has no name
	t.done <- err
}

// Close commits what has arrived, unless ctx ends first, and stops the table's services.
func (in *Intake) Close(ctx context.Context) {
	in.mu.Lock()
	in.closed = true
	in.wake()
	in.mu.Unlock()
	defer in.stop()
	defer context.AfterFunc(ctx, in.stop)()
	<-in.stopped
	in.loader.close(ctx)
}

func (in *Intake) commitAll(ctx context.Context) {
	defer close(in.stopped)
	for {
		group, left, closed := in.nextGroup(ctx)
		switch {
		case len(group) > 0:
			in.commit(ctx, group)
		case left:
			select {
			case <-in.arrived:
			case <-time.After(defaultIntakeInterval / 10):
			}
		case closed:
			return
		default:
			<-in.arrived
		}
	}
}

// nextGroup takes the uploads that can share a commit, if it is time for one. Two of one key cannot.
func (in *Intake) nextGroup(ctx context.Context) (group []*ticket, left, closed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.waiting = slices.DeleteFunc(in.waiting, func(t *ticket) bool {
		gone := t.ctx.Err() != nil || ctx.Err() != nil
		if gone {
			t.end(ErrTryLater)
		}
		return gone
	})
	var later []*ticket
	var bytes int64
	keys, now := map[string]bool{}, time.Now()
	for _, t := range in.waiting {
		if key := t.Files[0].Origin.Key; keys[key] || now.Before(t.notUntil) {
			later = append(later, t)
		} else {
			group, bytes, keys[key] = append(group, t), bytes+t.Files[0].Size, key != ""
		}
	}
	if len(group) == 0 || bytes < worthwhileGroupBytes && !in.closed && !in.pace.Allow() {
		return nil, len(in.waiting) > 0, in.closed
	}
	in.waiting = later
	return group, len(later) > 0, in.closed
}

// load copes with a table that was removed or made anew under the Intake.
func (in *Intake) load(ctx context.Context, window *source.Window) error {
	defer func() { in.lastUsed = time.Now() }()
	// A commit to a table that is gone would leave a file where the next must be created.
	if table := in.loader.targets[0].table; table.log != nil && time.Since(in.lastUsed) > time.Second {
		if _, err := table.store.Stat(ctx, hudi.PropertiesKey); errors.Is(err, storage.ErrNotFound) {
			if err := in.loader.reopen(ctx); err != nil {
				return tableError{err}
			}
		}
	}
	err := in.loader.load(ctx, window, window.Parts)
	if isTables(err) && !mayPass(err, false) && in.loader.reopen(ctx) == nil {
		err = in.loader.load(ctx, window, window.Parts)
	}
	return err
}

// isTables reports whether a failure is the table's or the store's, and not an upload's.
func isTables(err error) bool {
	return errors.As(err, new(tableError)) || mayPass(err, true) || errors.Is(err, storage.ErrNotFound)
}

// commit halves a group whose failure names no upload, until the one at fault stands alone.
func (in *Intake) commit(ctx context.Context, group []*ticket) {
	window := &source.Window{}
	for _, t := range group {
		window.Parts = append(window.Parts, &t.Part)
	}
	err := withoutStep(in.load(ctx, window))
	events, table := in.loader.opts.Events, in.loader.targets[0].table.Location()
	outage := ctx.Err() != nil || isTables(err)
	if outage {
		in.loader.opts.Logger.Warn("could not commit", "table", table, "error", err)
		events.Outage(table, err)
	} else {
		events.Outage(table, nil)
	}
	var open []*ticket
	for _, t := range group {
		switch {
		case t.Outcome == source.Loaded || t.Outcome == source.Present:
			t.end(nil)
		case t.Outcome == source.Refused:
			if events.Refused(table); errors.Is(t.Err, errChanged) {
				t.Err = ErrKeyReused
			}
			t.end(t.Err)
		case outage:
			t.end(errors.Join(ErrTryLater, err))
		case err != nil:
			open = append(open, t)
		default:
			if t.notUntil = time.Now().Add(busyPause); !in.enqueue(t) {
				t.end(ErrTryLater)
			}
		}
	}
	if len(open) == 1 && len(group) == 1 {
		events.Refused(table)
		open[0].end(err)
		return
	}
	for half := range slices.Chunk(open, max((len(open)+1)/2, 1)) {
		in.commit(ctx, half)
	}
}
