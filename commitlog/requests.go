package commitlog

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// Bounds on sending a request again that keeps getting no clear answer. The store has retries of its own.
const (
	minSends    = 4 // whatever the time, which a pause of this process may have used up
	maxSends    = 8
	maxSendTime = 30 * time.Second
)

// unclear reports whether a request that failed with err may have landed, or may yet.
func unclear(err error) bool {
	return err != nil && !errors.Is(err, storage.ErrRefused) && !errors.Is(err, storage.ErrNotFound) && !lostRace(err)
}

func lostRace(err error) bool {
	return errors.Is(err, storage.ErrExists) || errors.Is(err, storage.ErrChanged)
}

// persist repeats send until its answer is clear.
func (l *Log) persist(ctx context.Context, send func() error) error {
	for again := l.patience(ctx); ; {
		if err := send(); !unclear(err) || !again() {
			return err
		}
	}
}

// patience returns a function to call after each failed send. It waits, and reports whether to send again.
func (l *Log) patience(ctx context.Context) func() bool {
	deadline, sends := l.store.Now().Add(maxSendTime), 0
	return func() bool {
		sends++
		return (sends < minSends || sends < maxSends && l.store.Now().Before(deadline)) && l.backOff(ctx, sends) == nil
	}
}

// backOff waits for a random time, which grows with attempt to at most a second and a quarter.
func (l *Log) backOff(ctx context.Context, attempt int) error {
	return l.opts.Sleep(ctx, time.Duration(l.random()%uint64(5*time.Millisecond<<min(attempt, 8))))
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Log) random() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.opts.Random()
}

func (l *Log) nonceBytes() (nonce hudi.Nonce) {
	binary.BigEndian.PutUint64(nonce[:], l.random())
	binary.BigEndian.PutUint64(nonce[8:], l.random())
	return nonce
}

// Nonce returns text that no other call, in any process, returns.
func (l *Log) Nonce() string {
	nonce := l.nonceBytes()
	return hex.EncodeToString(nonce[:])
}

// fanOut calls do for 0 to n-1, several at a time, and starts none after a failure.
func (l *Log) fanOut(n int, do func(i int) error) error {
	if n == 1 || l.opts.Parallel == 1 {
		for i := range n {
			if err := do(i); err != nil {
				return err
			}
		}
		return nil
	}
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(l.opts.Parallel)
	for i := 0; i < n && failed.Err() == nil; i++ {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// gate is a mutex that may be held across requests, as waiting for it can be cancelled.
type gate chan struct{}

func newGate() gate { return make(gate, 1) }

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }

// ensure creates an object unless it is there.
func (l *Log) ensure(ctx context.Context, key string, data []byte) error {
	err := l.persist(ctx, func() error {
		_, err := l.store.Create(ctx, key, data)
		return err
	})
	if errors.Is(err, storage.ErrExists) {
		return nil
	}
	return err
}

func (l *Log) exists(ctx context.Context, key string) (bool, error) {
	_, err := l.store.Stat(ctx, key)
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (l *Log) delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return l.store.Delete(ctx, keys...)
}

// decode reads one of our JSON objects, given where its format version lands.
func decode(key string, data []byte, into any, format *int) error {
	return decodeUpTo(formatVersion, key, data, into, format)
}

func decodeUpTo(newest int, key string, data []byte, into any, format *int) error {
	err := json.Unmarshal(data, into)
	if err != nil && *format <= newest {
		return fmt.Errorf("%s is damaged: %w", key, err)
	}
	return checkFormat(key, *format, newest)
}
