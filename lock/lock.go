// Package lock orders the writes that change rows. Appends never come here.
//   - Update admits Shared holders but no second Update, and converts to Exclusive, which admits none.
//   - Writers are served in the order in which they began to wait.
//   - A hold is a lease, so a dead holder delays others but never stops them. A holder may
//     therefore outlive its hold: the table's safety must not rest on the lock.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"

	"ingest/internal/storage"
)

// Mode is what a holder means to do.
type Mode int

// The modes. Whoever reads and then writes takes Update: two Shared holders that both
// converted would wait for each other, and could act twice on one read.
const (
	Shared Mode = iota
	Update
	Exclusive
)

const (
	defaultLease   = 30 * time.Second
	defaultTimeout = 15 * time.Minute
	// renewals is how often a lease is renewed within its length.
	renewals = 3
	// A waiter looks again after a pause that grows between these.
	minPause, maxPause = 5 * time.Millisecond, 250 * time.Millisecond
	// announceAfter is how long a wait lasts before the log says who it is for.
	announceAfter  = 2 * time.Second
	releaseTimeout = 10 * time.Second
)

// Options says which table to lock, and for whom.
type Options struct {
	Store storage.Store
	// Table is Hudi's name of the table.
	Table string
	// Holder is what other processes' messages call this one; empty means host:pid.
	Holder string
	// Lease is how long a silent holder keeps the lock; 0 means 30 seconds.
	Lease time.Duration
	// Timeout ends a wait; 0 means 15 minutes.
	Timeout time.Duration
	// Profile is the AWS profile for DynamoDB.
	Profile string
	Logger  *slog.Logger
}

// ErrLost means that a hold's lease ran out, and another process took the lock.
var ErrLost = errors.New("the lock was lost to another process")

// TimeoutError is a wait that lasted too long.
type TimeoutError struct {
	Table, Holder string
	Waited        time.Duration
}

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("table %s is locked by %s; gave up after %s", e.Table, e.Holder, e.Waited)
}

// Hold is a lock that is held until Release. Its methods must not be called concurrently.
type Hold struct {
	// records is nil for the provider "none".
	records records
	opts    Options
	id      string

	stopRenewing func()

	mu   sync.Mutex // orders this hold's requests
	mode Mode
	// owned is the version of the owner record while that is ours.
	owned string
	// listed means that the roster may name this hold.
	listed bool
	// seen is another's owner record, unchanged since seenAt.
	seen   string
	seenAt time.Time
}

// Acquire waits for the lock of a table, which a provider keeps. See Canonical for the providers.
func Acquire(ctx context.Context, provider string, mode Mode, opts Options) (*Hold, error) {
	host, _ := os.Hostname() // The name only helps people.
	opts.Holder = cmp.Or(opts.Holder, fmt.Sprintf("%s:%d", host, os.Getpid()))
	opts.Lease, opts.Timeout = cmp.Or(opts.Lease, defaultLease), cmp.Or(opts.Timeout, defaultTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	kept, err := connect(ctx, provider, opts)
	if err != nil {
		return nil, fmt.Errorf("lock: %w", err)
	}
	h := &Hold{records: kept, opts: opts, id: opts.Holder + " " + uuid.NewString(), mode: min(mode, Update), stopRenewing: func() {}}
	if kept == nil {
		return h, nil
	}
	take := h.tryOwn
	if mode == Shared {
		take = h.tryShare
	}
	if err = h.await(ctx, take); err == nil {
		h.startRenewing(ctx)
		if mode == Exclusive {
			err = h.Convert(ctx)
		}
	}
	if err != nil {
		_ = h.Release(ctx) // or the lease runs out
		return nil, err
	}
	return h, nil
}

// Convert turns Update into Exclusive. It keeps new Shared holders out, and waits for the others to leave.
func (h *Hold) Convert(ctx context.Context) error {
	switch {
	case h.mode == Shared:
		return errors.New("a shared lock cannot be converted; take it in update mode")
	case h.records == nil:
		return nil
	}
	return h.await(ctx, h.tryExclude)
}

// Release gives the lock up. It works although ctx is cancelled, and does nothing a second time.
func (h *Hold) Release(ctx context.Context) error {
	if h.records == nil {
		return nil
	}
	h.stopRenewing()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	var errs []error
	if h.listed {
		errs = append(errs, h.amend(ctx, func(r *roster) bool { return r.remove(h.id) }))
	}
	if h.owned != "" {
		if err := h.writeOwner(ctx, h.owned, true); !errors.Is(err, errRaced) {
			errs = append(errs, err)
		}
	}
	errs = append(errs, h.records.close(ctx))
	h.records = nil
	return errors.Join(errs...)
}

// await repeats a try until nobody is in its way.
func (h *Hold) await(ctx context.Context, try func(context.Context) (blocker string, err error)) error {
	started, announced := time.Now(), false
	for pause := minPause; ; pause = min(pause*3/2, maxPause, h.opts.Lease/renewals) {
		h.mu.Lock()
		blocker, err := try(ctx)
		h.mu.Unlock()
		if err != nil {
			return fmt.Errorf("lock: %w", err)
		} else if blocker == "" {
			return nil
		}
		waited := time.Since(started)
		if waited >= h.opts.Timeout {
			return &TimeoutError{Table: h.opts.Store.URL(), Holder: blocker, Waited: h.opts.Timeout}
		}
		if !announced && waited >= announceAfter {
			announced = true
			h.opts.Logger.Info("waiting for the table's lock", "table", h.opts.Store.URL(), "holder", blocker)
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause/2 + rand.N(pause/2+1)):
		}
	}
}

func (h *Hold) startRenewing(ctx context.Context) {
	// A renewal is never cut short, as its answer carries the version that Release needs.
	ctx, stop, stopped := context.WithoutCancel(ctx), make(chan struct{}), make(chan struct{})
	h.stopRenewing = func() {
		close(stop)
		<-stopped
	}
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case <-time.After(h.opts.Lease / renewals):
			}
			limited, cancel := context.WithTimeout(ctx, h.opts.Lease)
			if err := h.renew(limited); err != nil {
				h.opts.Logger.Debug("could not renew the table's lock", "table", h.opts.Store.URL(), "error", err)
			}
			cancel()
		}
	}()
}
