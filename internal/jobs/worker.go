package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/riverqueue/river"

	"ingest"
	"ingest/internal/storage"
)

// The defaults of WorkerOptions.
const (
	DefaultRescueAfter = 30 * time.Second
	DefaultDrain       = 25 * time.Second
)

const (
	minRescueAfter = time.Second
	maxSlots       = 1024
	pollInterval   = 250 * time.Millisecond
	// retention is how long a finished job and its log are kept.
	retention = 7 * 24 * time.Hour
	// never keeps River's rescuer, which cannot tell a dead worker from a long job, out of the way.
	never                        = 100 * 365 * 24 * time.Hour
	firstBackoff, longestBackoff = time.Second, 10 * time.Minute
)

// WorkerOptions says how a worker runs. Only Leave must be set.
type WorkerOptions struct {
	Leave
	// Run holds the machine's settings: memory, spill folder, profiles, lineage and logger.
	Run ingest.RunOptions
	// Types are those of the jobs to claim; nil means DefaultTypes.
	Types []string
	// Slots is how many jobs run at once; 0 means 1.
	Slots int
	// RescueAfter is the silence after which a worker counts as dead.
	RescueAfter time.Duration
	// Drain is how long running jobs get to finish once the worker is told to stop.
	Drain time.Duration
}

// Worker claims jobs and runs them.
type Worker struct {
	queue   *Queue
	opts    WorkerOptions
	roots   []storage.Location
	id      string
	started time.Time
	logger  *slog.Logger
	upkeep  ingest.Upkeep
	perform func(context.Context, *river.Job[task]) error

	mu sync.Mutex
	// running holds what stops each attempt.
	running map[*river.Job[task]]context.CancelCauseFunc
	// trouble is why the last heartbeat failed.
	trouble error
}

// NewWorker fails only if the options do not pass Validate.
func NewWorker(queue *Queue, opts WorkerOptions) (*Worker, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	opts = opts.withDefaults()
	roots, _ := opts.parseRoots()
	machine, _ := os.Hostname() // the id is unique without it
	w := &Worker{
		queue: queue, opts: opts, roots: roots, started: time.Now().UTC(), logger: cmp.Or(opts.Run.Logger, slog.Default()),
		id:      fmt.Sprintf("%.64s/%d/%.6s", machine, os.Getpid(), strings.ToLower(rand.Text())),
		running: map[*river.Job[task]]context.CancelCauseFunc{}, trouble: errors.New("the worker has not started"),
	}
	w.perform = w.attempt
	return w, nil
}

func (o WorkerOptions) withDefaults() WorkerOptions {
	if o.Types == nil {
		o.Types = DefaultTypes
	}
	o.Types, o.Slots = slices.Compact(slices.Sorted(slices.Values(o.Types))), cmp.Or(o.Slots, 1)
	o.RescueAfter, o.Drain = cmp.Or(o.RescueAfter, DefaultRescueAfter), cmp.Or(o.Drain, DefaultDrain)
	return o
}

// Validate fails with an *ingest.OptionError.
func (o WorkerOptions) Validate() error {
	_, err := o.parseRoots()
	if err = errors.Join(err, o.withDefaults().check()); err != nil {
		return &ingest.OptionError{Err: err}
	}
	return nil
}

func (o WorkerOptions) check() (err error) {
	switch {
	case o.Slots < 1 || o.Slots > maxSlots:
		return fmt.Errorf("--concurrency goes from 1 to %d", maxSlots)
	case o.RescueAfter < minRescueAfter:
		return fmt.Errorf("--rescue-after must be at least %v", minRescueAfter)
	case o.Run.Memory != 0 && o.Run.Memory < ingest.MinMemory:
		return fmt.Errorf("--memory must be at least %d MiB", ingest.MinMemory>>20)
	case o.Drain < 0:
		return errors.New("--drain cannot be negative")
	case len(o.Types) == 0:
		return errors.New("--types names no type of job")
	}
	for _, name := range o.Types {
		err = errors.Join(err, checkType(name))
	}
	return err
}

// Run works until ctx ends, and then drains: jobs that do not finish in time go back to the queue.
func (w *Worker) Run(ctx context.Context) error {
	client, err := w.queue.newClient(w.riverConfig())
	if err != nil {
		return err
	}
	// A worker is on the roster for as long as it may hold a job.
	alive, die := context.WithCancel(context.WithoutCancel(ctx))
	defer die()
	if err := w.beat(alive, false); err != nil {
		return err
	}
	// Upkeep may stop at any step, so it gets no longer than the jobs do.
	var abandonUpkeep context.CancelFunc
	w.upkeep.Context, abandonUpkeep = context.WithCancel(alive)
	defer abandonUpkeep()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(w.opts.Drain, abandonUpkeep) })()
	var chores sync.WaitGroup
	chores.Go(func() { w.keepBeating(alive, ctx) })
	chores.Go(func() { w.keepOrder(alive) })
	if err = client.Start(ctx); err == nil {
		w.logger.Info("waiting for jobs", "worker", w.id, "types", strings.Join(w.opts.Types, ","))
		<-client.Stopped()
	}
	w.upkeep.Wait()
	die()
	chores.Wait()
	w.signOff(ctx)
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it was told to stop
	}
	return err
}

func (w *Worker) riverConfig() *river.Config {
	workers := river.NewWorkers()
	for _, name := range w.opts.Types {
		river.AddWorkerArgs(workers, task{Type: name}, &riverWorker{worker: w})
	}
	// All types share one of River's queues, so that priority holds across them.
	return &river.Config{
		ID: w.id, Workers: workers, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: w.opts.Slots}},
		FetchOnlyKnownKinds: true, FetchCooldown: river.FetchCooldownMin, FetchPollInterval: pollInterval,
		// Listening would take one more connection for each worker, and does not pass a pooler.
		PollOnly:   true,
		JobTimeout: -1, RescueStuckJobsAfter: never, SoftStopTimeout: w.opts.Drain,
		CompletedJobRetentionPeriod: retention, CancelledJobRetentionPeriod: retention, DiscardedJobRetentionPeriod: retention,
		Logger: slog.New(warningsOnly{w.logger.Handler()}),
	}
}

type warningsOnly struct{ slog.Handler }

func (warningsOnly) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

type riverWorker struct {
	river.WorkerDefaults[task]
	worker *Worker
}

func (r *riverWorker) Work(ctx context.Context, job *river.Job[task]) error {
	w := r.worker
	ctx, stop := context.WithCancelCause(ctx)
	w.mu.Lock()
	w.running[job] = stop
	w.mu.Unlock()
	defer func() {
		stop(nil)
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.running, job)
	}()
	return w.perform(ctx, job)
}

// NextRetry doubles the pause with each failure, and parts the jobs that failed together.
func (*riverWorker) NextRetry(job *river.Job[task]) time.Time {
	pause := min(firstBackoff<<min(failuresOf(job.JobRow), 20), longestBackoff)
	return time.Now().Add(pause + mathrand.N(pause/4))
}
