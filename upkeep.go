package ingest

import (
	"context"
	"maps"
	"sync"
	"time"

	"ingest/tablesvc"
)

// appendsLinger is how long a Table's services wait for another append before they stop.
const appendsLinger = time.Second

// Upkeep finishes rounds of table services in the background, until its Context ends.
// With a nil Upkeep, a run finishes them before it returns.
type Upkeep struct {
	Context context.Context
	// linger lets runs that follow one another share one service, with its lease and what it has read.
	linger time.Duration

	mu      sync.Mutex
	open    map[duty]*shift
	pending map[*shift]bool // open or stopping
}

// duty is the services of a table.
type duty struct {
	table *Table
	mode  tablesvc.Mode
}

// start runs the services, and returns the function that ends them.
func (d duty) start(ctx context.Context) (stop func(context.Context)) {
	stopService := d.table.newService(d.mode, nil).Start(ctx)
	return func(ctx context.Context) {
		if err := stopService(ctx); err != nil && ctx.Err() == nil {
			d.table.opts.Logger.Warn("table services failed; the load is not affected", "table", d.table.Location(), "error", err)
		}
	}
}

// shift is a duty that has been started.
type shift struct {
	duty
	stop func(context.Context)
	runs int
	idle *time.Timer
	done chan struct{}
}

// join has a duty done beside a run, which calls leave at its end.
func (u *Upkeep) join(ctx context.Context, d duty) (leave func(context.Context)) {
	if u == nil {
		return d.start(ctx)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.open == nil {
		u.open, u.pending = map[duty]*shift{}, map[*shift]bool{}
	}
	s := u.open[d]
	if s == nil {
		s = &shift{duty: d, stop: d.start(u.Context), done: make(chan struct{})}
		u.open[d], u.pending[s] = s, true
	} else if s.idle != nil {
		s.idle.Stop()
	}
	s.runs++
	return func(context.Context) {
		u.mu.Lock()
		defer u.mu.Unlock()
		if s.runs--; s.runs == 0 {
			s.idle = time.AfterFunc(u.linger, func() { u.end(s) })
		}
	}
}

// end returns once a shift has stopped, or at once if a run is using it.
func (u *Upkeep) end(s *shift) {
	u.mu.Lock()
	inUse := s.runs > 0
	first := !inUse && u.open[s.duty] == s
	if first {
		delete(u.open, s.duty)
	}
	u.mu.Unlock()
	if first {
		s.stop(u.Context)
		u.mu.Lock()
		delete(u.pending, s)
		u.mu.Unlock()
		close(s.done)
	}
	if !inUse {
		<-s.done
	}
}

// Wait returns once the services of the runs that have ended have done what is due.
func (u *Upkeep) Wait() {
	u.mu.Lock()
	pending := maps.Clone(u.pending)
	u.mu.Unlock()
	for s := range pending {
		u.end(s)
	}
}

// upkeepOfAppend spares a program that keeps appending the wait for services. The first append does
// wait, so that one which then exits still tidies the table; so does any that has rows to publish.
func (t *Table) upkeepOfAppend() *Upkeep {
	if !t.appended.Swap(true) || t.log.Settings().Publishing.Ever {
		return nil
	}
	return &t.upkeep
}

// AwaitServices returns once the work that Append and Writer have left in the background has ended.
// A program may also exit without it: the next writer takes up that work.
func (t *Table) AwaitServices() {
	t.log.Rest()
	t.upkeep.Wait()
}
