package publish_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc/publish"
)

// metered counts the bytes that whole-object requests move.
type metered struct {
	storage.Store
	bytes atomic.Int64
}

func (m *metered) Get(ctx context.Context, key string) ([]byte, storage.Info, error) {
	data, info, err := m.Store.Get(ctx, key)
	m.bytes.Add(int64(len(data)))
	return data, info, err
}

func (m *metered) Put(ctx context.Context, key string, data []byte) error {
	m.bytes.Add(int64(len(data)))
	return m.Store.Put(ctx, key, data)
}

func (m *metered) Create(ctx context.Context, key string, data []byte) (storage.Version, error) {
	m.bytes.Add(int64(len(data)))
	return m.Store.Create(ctx, key, data)
}

func (m *metered) Swap(ctx context.Context, key string, old storage.Version, data []byte) (storage.Version, error) {
	m.bytes.Add(int64(len(data)))
	return m.Store.Swap(ctx, key, old, data)
}

type cost struct {
	requests int
	bytes    int64
	took     time.Duration
}

func (c cost) String() string {
	return fmt.Sprintf("%d requests, %d kB, %v", c.requests, c.bytes/1000, c.took.Round(100*time.Microsecond))
}

// publishAfresh has a new process publish, and returns what that cost.
func (w *world) publishAfresh(meter *metered, opts publish.Options) cost {
	log, store := w.process()
	store.TakeTrace()
	meter.bytes.Store(0)
	opts.Budget, opts.Retention = batch.NewBudget(256<<20), time.Hour
	start := time.Now()
	logtest.Must(publish.Run(w.Context(), log, opts))
	return cost{len(store.TakeTrace()), meter.bytes.Load(), time.Since(start)}
}

// costs returns the median cost of publishing an append of 10 files, and an upsert of one, in a table of so many.
func costs(t *testing.T, store storage.Store, files int) (appending, upserting cost) {
	meter := &metered{Store: store}
	w := newWorld(t, meter, time.Hour)
	for left := files; left > 0; left -= 5000 {
		w.append(min(left, 5000))
	}
	first := w.publishAfresh(meter, publish.Options{})
	median := func(change func()) cost {
		var all []cost
		for range 3 {
			change()
			all = append(all, w.publishAfresh(meter, publish.Options{}))
		}
		return slices.SortedFunc(slices.Values(all), func(a, b cost) int { return int(a.took - b.took) })[1]
	}
	appending, upserting = median(func() { w.append(10) }), median(func() { w.upsert() })
	t.Logf("%d files: first %v; append %v; upsert %v; checkpoint %v", files, first, appending, upserting, w.publishAfresh(meter, publish.Options{Purge: true}))
	w.expectCurrent()
	return appending, upserting
}

func expectSameCost(t *testing.T, store func() storage.Store, small, large int) {
	smallAppend, smallUpsert := costs(t, store(), small)
	largeAppend, largeUpsert := costs(t, store(), large)
	// Only the list of manifests grows: one line for 2,000 files, in a state that is read and written a few times.
	allowance := int64(large-small) / 2000 * 2000
	for name, pair := range map[string][2]cost{"an append": {smallAppend, largeAppend}, "an upsert": {smallUpsert, largeUpsert}} {
		if pair[1].requests > pair[0].requests+2 || pair[1].bytes > pair[0].bytes*3/2+allowance {
			t.Errorf("%s costs %v at %d files, and %v at %d", name, pair[0], small, pair[1], large)
		}
	}
}

func TestCostFollowsTheCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		expectSameCost(t, func() storage.Store { return storetest.NewMemory() }, 2000, 4000)
	})
}

func TestSoakCostAt100000Files(t *testing.T) {
	soak(t)
	expectSameCost(t, func() storage.Store { return logtest.Must(storage.Open(t.Context(), t.TempDir(), storage.Options{})) }, 2000, 100_000)
}
