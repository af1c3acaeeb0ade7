package sink

import (
	"context"
	"fmt"
	"sync"
)

// turns lets concurrent callers through one at a time, in the order of their numbers.
type turns struct {
	mu      sync.Mutex
	next    int64
	waiting map[int64]chan struct{}
}

// wait returns nil once it is the turn of seq, or the cause of either context's end.
func (t *turns) wait(caller, writer context.Context, seq int64) error {
	t.mu.Lock()
	if _, twice := t.waiting[seq]; twice || seq < t.next {
		t.mu.Unlock()
		return fmt.Errorf("batch %d reached the writer twice", seq)
	}
	if t.waiting == nil {
		t.waiting = map[int64]chan struct{}{}
	}
	ready := make(chan struct{})
	t.waiting[seq] = ready
	if seq == t.next {
		close(ready)
	}
	t.mu.Unlock()

	select {
	case <-ready:
	case <-caller.Done():
	case <-writer.Done():
	}
	if err := context.Cause(writer); err != nil {
		return err
	}
	return context.Cause(caller)
}

func (t *turns) pass() {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.waiting, t.next)
	t.next++
	if ready, ok := t.waiting[t.next]; ok {
		close(ready)
	}
}

// missing returns the number that callers still wait for, if any do.
func (t *turns) missing() (int64, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.next, len(t.waiting) > 0
}
