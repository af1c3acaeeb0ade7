package server

import (
	"context"
	"sync"
	"time"
)

const (
	leastCacheTime = time.Second
	// cacheShare keeps a value for so many times what it took, so that watchers cannot load the store.
	cacheShare  = 10
	lookTimeout = time.Minute
)

// cached is a value that costs requests. Its zero value is ready.
type cached[T any] struct {
	mu      sync.Mutex
	looking chan struct{} // closed when value and err are set
	expires time.Time
	value   T
	err     error
}

// get returns a fresh enough value. The look goes on, for the next caller, if ctx ends first.
func (c *cached[T]) get(ctx context.Context, look func(context.Context) (T, error)) (value T, err error) {
	c.mu.Lock()
	if c.looking == nil || !c.expires.IsZero() && time.Now().After(c.expires) {
		c.looking, c.expires = make(chan struct{}), time.Time{}
		go c.refresh(context.WithoutCancel(ctx), look)
	}
	looking := c.looking
	c.mu.Unlock()
	select {
	case <-ctx.Done():
		return value, context.Cause(ctx)
	case <-looking:
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.value, c.err
}

func (c *cached[T]) refresh(ctx context.Context, look func(context.Context) (T, error)) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	started := time.Now()
	value, err := look(ctx)
	keep := leastCacheTime
	if err == nil {
		keep = min(max(keep, time.Since(started)*cacheShare), lookTimeout)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value, c.err, c.expires = value, err, time.Now().Add(keep)
	close(c.looking)
}
