package lock

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/internal/testenv"
)

// table is one lock under test.
type table struct {
	*testing.T
	provider string
	opts     Options
}

func newTable(t *testing.T, provider, location string) table {
	store, err := storage.Open(t.Context(), location, storage.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return table{t, provider, Options{Store: store, Table: uuid.NewString(), Lease: time.Minute, Timeout: time.Minute}}
}

func (l table) try(holder string, mode Mode, timeout time.Duration) (*Hold, error) {
	opts := l.opts
	opts.Holder, opts.Timeout = holder, timeout
	return Acquire(l.Context(), l.provider, mode, opts)
}

func (l table) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l table) hold(holder string, mode Mode) *Hold {
	l.Helper()
	h, err := l.try(holder, mode, time.Minute)
	l.must(err)
	l.Cleanup(func() { _ = h.Release(l.Context()) })
	return h
}

func (l table) wantBlocked(mode Mode, by string) {
	l.Helper()
	_, err := l.try("latecomer", mode, time.Millisecond)
	if timeout, ok := errors.AsType[*TimeoutError](err); !ok || !strings.HasPrefix(timeout.Holder, by+" ") {
		l.Fatalf("mode %d: got %v, want a time-out that names %s", mode, err, by)
	}
}

// awaitRoster waits until the roster, as h reads it, meets a condition.
func (l table) awaitRoster(h *Hold, met func(*roster) bool) {
	l.Helper()
	for range 3000 {
		r, _, err := h.readRoster(l.Context())
		if l.must(err); met(r) {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	l.Fatal("the roster never met the condition")
}

var conformance = map[string]func(l table){
	"modes": func(l table) {
		reader, updater := l.hold("reader", Shared), l.hold("updater", Update)
		l.must(l.hold("second reader", Shared).Release(l.Context()))
		l.wantBlocked(Update, "updater")
		l.wantBlocked(Exclusive, "updater")
		if reader.Convert(l.Context()) == nil {
			l.Error("a shared hold was converted")
		}

		converted := make(chan error, 1)
		go func() { converted <- updater.Convert(l.Context()) }()
		l.awaitRoster(reader, func(r *roster) bool { return len(r.Excluding) > 0 })
		l.wantBlocked(Shared, "updater")
		if len(converted) > 0 {
			l.Fatal("converted beside a reader")
		}
		l.must(reader.Release(l.Context()))
		l.must(<-converted)
		l.must(updater.Release(l.Context()))

		l.hold("last reader", Shared)
		l.wantBlocked(Exclusive, "last reader")
		l.hold("next updater", Update)
	},
	"read then write": func(l table) {
		var counter atomic.Int64
		var writers sync.WaitGroup
		for i := range 4 {
			writers.Go(func() {
				for range 3 {
					h, err := l.try(fmt.Sprint(i), Update, time.Minute)
					if err != nil {
						l.Error(err)
						return
					}
					read := counter.Load()
					err = h.Convert(l.Context())
					time.Sleep(time.Millisecond)
					counter.Store(read + 1)
					if err := errors.Join(err, h.Release(l.Context())); err != nil {
						l.Error(err)
					}
				}
			})
		}
		if writers.Wait(); counter.Load() != 12 {
			l.Errorf("12 increments gave %d", counter.Load())
		}
	},
	"first come, first served": func(l table) {
		first, order := l.hold("first", Update), make(chan string, 4)
		var waiters sync.WaitGroup
		queue := func(name string) {
			h, err := l.try(name, Update, time.Minute)
			if order <- name; err != nil || h.Release(l.Context()) != nil {
				l.Errorf("%s: %v", name, err)
			}
		}
		for i, name := range []string{"a", "b"} {
			waiters.Go(func() { queue(name) })
			l.awaitRoster(first, func(r *roster) bool { return len(r.Waiting) == i+1 })
		}
		l.must(first.Release(l.Context()))
		queue("again")
		waiters.Wait()
		if got := <-order + " " + <-order + " " + <-order; got != "a b again" {
			l.Errorf("served %s", got)
		}
	},
	"a lease is renewed, and runs out when it is not": func(l table) {
		l.opts.Lease = 1500 * time.Millisecond
		sleeper := l.hold("sleeper", Exclusive)
		if _, err := l.try("latecomer", Update, l.opts.Lease+2*clockDrift); err == nil {
			l.Fatal("took the lock of a live holder")
		}
		sleeper.stopRenewing()
		sleeper.stopRenewing = func() {}
		l.hold("heir", Exclusive)
		if err := sleeper.Convert(l.Context()); !errors.Is(err, ErrLost) {
			l.Errorf("the sleeper got %v", err)
		}
		l.must(sleeper.Release(l.Context()))
		l.wantBlocked(Update, "heir")
		l.wantBlocked(Shared, "heir")
	},
}

func conform(t *testing.T, provider string, location func(*testing.T) string) {
	for name, check := range conformance {
		t.Run(name, func(t *testing.T) { check(newTable(t, provider, location(t))) })
	}
}

func folder(t *testing.T) string { return t.TempDir() }

func TestInProcess(t *testing.T) {
	t.Parallel()
	conform(t, InProcess, folder)
}

func TestStorageInAFolder(t *testing.T) {
	t.Parallel()
	conform(t, Storage, folder)
}

func TestStorageOnMinIO(t *testing.T) {
	bucket := testenv.MinIO(t)
	bucket.Setenv(t)
	conform(t, Storage, func(*testing.T) string { return bucket.URL(uuid.NewString()) })
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	conform(t, testenv.Postgres(t), folder)
}

func TestDynamoDB(t *testing.T) {
	testenv.Moto(t)
	conform(t, "dynamodb://locks", folder)
}

func TestNoneNeverWaits(t *testing.T) {
	store := storetest.NewFaulty(storetest.NewMemory(), nil)
	l := table{t, None, Options{Store: store}}
	l.hold("a", Exclusive)
	l.must(l.hold("b", Update).Convert(t.Context()))
	if trace := store.TakeTrace(); len(trace) > 0 {
		t.Errorf("made the requests %v", trace)
	}
}

func TestStorageLockIsHudis(t *testing.T) {
	l := newTable(t, Storage, t.TempDir())
	const key = ".hoodie/.locks/table_lock.json"
	spark := func(until time.Time) []byte {
		return fmt.Appendf(nil, `{"expired":false,"validUntil":%d,"owner":"spark 1"}`, until.UnixMilli())
	}
	l.must(l.opts.Store.Put(t.Context(), key, spark(time.Now().Add(time.Hour))))
	l.wantBlocked(Update, "spark")
	l.must(l.opts.Store.Put(t.Context(), key, spark(time.Now().Add(-time.Second))))
	l.must(l.hold("us", Update).Release(t.Context()))
	data, _, err := l.opts.Store.Get(t.Context(), key)
	if l.must(err); !regexp.MustCompile(`^{"expired":true,"validUntil":\d{13},"owner":"us [-0-9a-f]+"}$`).Match(data) {
		t.Errorf("left the lock file %s", data)
	}
}

func TestUnansweredWritesLeaveTheLockFree(t *testing.T) {
	for _, fault := range []storetest.Hook{storetest.LoseReply, storetest.FailBefore(errors.New("timed out"))} {
		var writes atomic.Int64
		store := storetest.NewFaulty(storetest.NewMemory(), func(ctx context.Context, r storetest.Request, send func() error) error {
			if (r.Op == storetest.Create || r.Op == storetest.Swap) && writes.Add(1)%2 == 1 {
				return fault(ctx, r, send)
			}
			return send()
		})
		l := table{t, Storage, Options{Store: store}}
		for range 2 {
			h, err := l.try("a", Exclusive, time.Millisecond)
			l.must(err)
			l.must(h.Release(t.Context()))
		}
	}
}

func TestCanonicalKeepsNoPassword(t *testing.T) {
	for provider, want := range map[string]string{
		"": "storage",
		"postgresql://me:secret@db/x?sslmode=require&password=secret": "postgres://me@db/x?sslmode=require",
		"mysql://me:secret@db": "",
	} {
		got, err := Canonical(provider)
		if got != want || (err == nil) != (want != "") || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%s: got %q, %v", provider, got, err)
		}
	}
}
