package ingest

import (
	"context"
	"maps"
	"sync"
)

// Upkeep finishes rounds of table services in the background, until its Context ends.
// With a nil Upkeep, a run finishes them before it returns.
type Upkeep struct {
	Context context.Context

	mu      sync.Mutex
	pending map[chan struct{}]bool
}

// Wait returns once the rounds that are under way have ended.
func (u *Upkeep) Wait() {
	u.mu.Lock()
	pending := maps.Clone(u.pending)
	u.mu.Unlock()
	for done := range pending {
		<-done
	}
}

func (u *Upkeep) contextFor(run context.Context) context.Context {
	if u == nil {
		return run
	}
	return u.Context
}

func (u *Upkeep) finish(ctx context.Context, t *target) {
	if u == nil {
		t.finish(ctx)
		return
	}
	done := make(chan struct{})
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.pending == nil {
		u.pending = map[chan struct{}]bool{}
	}
	u.pending[done] = true
	go func() {
		defer close(done)
		t.finish(u.Context)
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.pending, done)
	}()
}

// upkeepOfAppend spares a program that keeps appending the wait for services. The first append does
// wait, so that one which then exits still tidies the table; so does any that has rows to publish.
func (t *Table) upkeepOfAppend() *Upkeep {
	if !t.appended.Swap(true) || t.log.Settings().Publishing.Ever {
		return nil
	}
	return &t.upkeep
}

// AwaitServices returns once the table services that Append and Writer have left running have ended.
// A program may also exit without it: the next writer takes up their work.
func (t *Table) AwaitServices() { t.upkeep.Wait() }
