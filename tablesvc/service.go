// Package tablesvc keeps a table tidy: it recovers the writes of dead processes, packs small files,
// deletes replaced ones and archives the timeline.
//   - It never costs or doubles a row, and no append waits for it.
//   - One process at a time holds the lease, which only saves work: two that both believe they
//     hold it do no harm, and any may stop at any step.
package tablesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/batch"
)

// Mode says whether a writer runs the services.
type Mode int

// The modes.
const (
	Auto Mode = iota // when they are due and the lease is free
	On               // always, taking the lease from any Auto writer
	Off
)

// ParseMode reads auto, on or off.
func ParseMode(text string) (Mode, error) {
	mode, ok := map[string]Mode{"auto": Auto, "on": On, "off": Off}[text]
	if !ok {
		return Auto, fmt.Errorf("%q is not one of auto, on and off", text)
	}
	return mode, nil
}

// Clusterer packs small files.
type Clusterer interface {
	// Plan picks groups to rewrite, each within one partition, or none if nothing is worth it.
	// The rows of files may be unknown.
	Plan(files []commitlog.DataFile, settings commitlog.Settings) [][]commitlog.DataFile
	// Rewrite stages the rows of a group through tx. It is called concurrently.
	Rewrite(ctx context.Context, log *commitlog.Log, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error)
}

// Options configures a Service. Zero fields mean the defaults.
type Options struct {
	Mode      Mode
	Clusterer Clusterer // nil for no clustering
	// Budget and Profile, of AWS, are for publishing.
	Budget  *batch.Budget
	Profile string
	// OnRound is told of every round that runs in the background.
	OnRound func(Report, error)

	Interval  time.Duration // between looks at whether a round is due; 1s
	LeaseTime time.Duration // 15s
	// Grace is the time within which a copy lands, and an outside reader lists the timeline; 5s.
	Grace time.Duration
	// KeepCommits stay in the timeline; 20. Half as many again must gather before any is archived.
	KeepCommits int
}

const defaultKeepCommits = 20

// Service runs the services of one table. Its methods must not run concurrently.
type Service struct {
	log  *commitlog.Log
	opts Options
	id   string

	holding        bool                // the lease, as far as it knows
	view           *commitlog.Snapshot // what clustering last saw
	viewPartitions []string            // nil for all
	sourcesSeen    int                 // of its own log's, at the last round
}

// New returns a Service. It makes no request.
func New(log *commitlog.Log, opts Options) *Service {
	opts.Interval = cmp.Or(opts.Interval, time.Second)
	opts.LeaseTime = cmp.Or(opts.LeaseTime, 15*time.Second)
	opts.Grace = cmp.Or(opts.Grace, 5*time.Second)
	opts.KeepCommits = cmp.Or(opts.KeepCommits, defaultKeepCommits)
	opts.Budget = cmp.Or(opts.Budget, batch.NewBudget(64<<20))
	return &Service{log: log, opts: opts, id: log.Nonce()}
}

func (s *Service) now() time.Time { return s.log.Store().Now() }

func (s *Service) sleep(ctx context.Context, d time.Duration) error {
	return s.log.Options().Sleep(ctx, d)
}

// fenceLag leaves writers time between picking an instant and securing it.
const fenceLag = 2 * time.Second

func (s *Service) usualFloor() string { return hudi.InstantAt(s.now().Add(-fenceLag)) }

// Round takes the lease, or fails with ErrLeaseHeld, and runs one round. It keeps the lease.
func (s *Service) Round(ctx context.Context) (Report, error) {
	r := round{Service: s, designated: s.opts.Mode == On, floor: s.usualFloor()}
	err := r.run(ctx)
	return r.report, err
}

// Once does all that can be done now, due or not, and frees the lease. It takes the lease from an Auto
// writer, and fails with ErrLeaseHeld if a designated one has it. It may wait out the grace time.
func (s *Service) Once(ctx context.Context) (Report, error) {
	r := round{Service: s, designated: true, thorough: true}
	err := r.run(ctx)
	return r.report, errors.Join(err, s.release(ctx))
}

// Run is the designated writer, or stands by to become it, until ctx ends. It returns an error only
// if the table cannot be written at all.
func (s *Service) Run(ctx context.Context) error {
	if err := s.log.Writable(); err != nil {
		return err
	}
	s.opts.Mode = On
	for ok := true; ok; ok = s.sleep(ctx, s.opts.Interval) == nil {
		_ = s.roundIfDue(ctx, s.usualFloor()) // OnRound has heard of it
	}
	_ = s.release(ctx) // or it will lapse
	return nil
}

// Start runs the services beside a load, as Mode says. Call stop after the last commit: it lets a
// round under way finish, runs a last one if that is due, and frees the lease. An error from stop
// says nothing about the load.
func (s *Service) Start(ctx context.Context) (stop func(context.Context) error) {
	if s.opts.Mode == Off {
		return func(context.Context) error { return nil }
	}
	working, abandon := context.WithCancel(ctx)
	waiting, stopWaiting := context.WithCancel(working)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if s.opts.Mode == On {
			_ = s.takeLease(working, true) // the next look tries again
		}
		// An idle Auto writer, such as one in a long load, looks only now and then.
		for looked, idle := s.log.Activity(), 0; s.sleep(waiting, s.opts.Interval) == nil; idle++ {
			if activity := s.log.Activity(); activity != looked || s.opts.Mode == On || s.holding || idle >= 30 {
				looked, idle = activity, 0
				_ = s.roundIfDue(working, s.usualFloor()) // OnRound has heard of it
				if s.opts.Mode == Auto {                  // whose next round may be many commits away
					_, _ = s.CatchUp(working) // the end of the load reports what is left
				}
			}
		}
	}()
	return func(ctx context.Context) (err error) {
		defer abandon()
		defer context.AfterFunc(ctx, abandon)()
		stopWaiting()
		<-stopped
		// The floor takes in its own commits, or a short process would always leave its work to the next.
		if newest := s.log.Activity().Newest; ctx.Err() == nil && (newest != "" || s.opts.Mode == On) {
			err = s.roundIfDue(ctx, max(s.usualFloor(), newest))
		}
		return errors.Join(err, s.release(ctx))
	}
}

func (s *Service) roundIfDue(ctx context.Context, floor string) error {
	r := round{Service: s, designated: s.opts.Mode == On, floor: floor}
	due, err := s.due(ctx)
	if due {
		err = r.run(ctx)
	}
	if errors.Is(err, ErrLeaseHeld) || errors.Is(err, context.Canceled) {
		return nil
	}
	if s.opts.OnRound != nil && (due || err != nil) {
		s.opts.OnRound(r.report, err)
	}
	return err
}
