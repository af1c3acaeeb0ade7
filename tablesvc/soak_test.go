package tablesvc_test

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc"
)

func soak(t *testing.T) {
	if os.Getenv("INGEST_SOAK") == "" {
		t.Skip("set INGEST_SOAK=1")
	}
}

// cost is what a table's age must not change.
type cost struct{ commitRequests, statusRequests, objects int }

// age commits with the services running, and lets those catch up.
func (w *world) age(commits int) cost {
	opts := tablesvc.Options{Clusterer: joiner{}}
	opts.OnRound = func(_ tablesvc.Report, err error) {
		if err != nil {
			w.Error(err)
		}
	}
	stop := tablesvc.New(w.log, opts).Start(w.Context())
	for range commits {
		time.Sleep(w.pause)
		logtest.Append(w.T, w.log, w.newRow())
	}
	logtest.Check(w, stop(w.Context()))
	for range 2 {
		logtest.Must(tablesvc.New(w.log, opts).Once(w.Context()))
		time.Sleep(time.Second)
	}

	var c cost
	log, store := w.process()
	logtest.Append(w.T, log, w.newRow())
	c.commitRequests = len(store.TakeTrace())
	logtest.Must(tablesvc.Inspect(w.Context(), log))
	logtest.Must(log.Snapshot(w.Context(), commitlog.SnapshotOptions{}))
	c.statusRequests = len(store.TakeTrace())
	c.objects = len(logtest.Keys(w.T, w.store, ".hoodie/"))
	return c
}

func expectSameCost(t *testing.T, commits int) {
	inWorld(t, commitlog.Settings{Retention: time.Second, FileBytes: 64 << 10}, func(w *world) {
		w.pause = 10 * time.Millisecond
		young, old := w.age(50), w.age(commits)
		t.Logf("young %+v, old %+v", young, old)
		if old.commitRequests != young.commitRequests || old.statusRequests > young.statusRequests*12/10 || old.objects > young.objects+20 {
			t.Error("costs grew with history")
		}
		w.expectRows()
	})
}

func TestAnOldTableCostsWhatAYoungOneDoes(t *testing.T) { expectSameCost(t, 2000) }

func TestSoakRequestsAfterFiftyThousandCommits(t *testing.T) {
	soak(t)
	expectSameCost(t, 50_000)
}

// On fake time every request takes 20 ms, so this shows what round trips allow, whatever the CPU.
func TestSoakServicesKeepUpWithThirtyTwoWriters(t *testing.T) {
	soak(t)
	for _, retention := range []time.Duration{5 * time.Second, 0} {
		inWorld(t, commitlog.Settings{Retention: retention, FileBytes: 16 << 10}, func(w *world) {
			const span = time.Minute
			var writers sync.WaitGroup
			end := time.Now().Add(span)
			for range 32 {
				log, store := w.process()
				store.SetHook(storetest.Delay(20 * time.Millisecond))
				writers.Go(func() {
					stop := tablesvc.New(log, tablesvc.Options{Clusterer: joiner{}}).Start(w.Context())
					for time.Now().Before(end) {
						logtest.Append(w.T, log, w.newRow())
						store.TakeTrace()
					}
					logtest.Check(w, stop(w.Context()))
				})
			}
			for time.Now().Before(end) {
				time.Sleep(span / 6)
				status, files := w.status(), len(w.snapshot().Files)
				w.Logf("retention %s: %d active, %d unsettled, %d unclustered, %d live files", retention, status.ActiveInstants, status.Unsettled, status.Unclustered, files)
				if status.Unsettled > 1500 || files > 1500 || retention > 0 && status.ActiveInstants > 6000 {
					w.Error("the services fall behind")
				}
			}
			writers.Wait()
			if rate := float64(len(w.rows)) / span.Seconds(); rate < 150 {
				w.Errorf("%.0f commits a second", rate)
			} else {
				w.Logf("%.0f commits a second", rate)
			}
			w.expectRows()
		})
	}
}

func TestSoakTenNewFilesAmongAMillion(t *testing.T) {
	soak(t)
	const loaded = 1_000_000
	w := newWorld(t, logtest.Must(storage.Open(t.Context(), t.TempDir(), storage.Options{})), commitlog.Settings{})
	keys := make([]string, loaded+10)
	for i := range keys {
		keys[i] = fmt.Sprintf("/data/in/part-%07d.csv", i)
	}
	for batch := range slices.Chunk(keys[:loaded], 10_000) {
		wants, sources := make([]commitlog.Want, len(batch)), make([]commitlog.Source, len(batch))
		for i, key := range batch {
			wants[i], sources[i] = commitlog.Want{Key: key}, commitlog.Source{Name: key, Key: key, Progress: commitlog.Progress{Seq: 1}}
		}
		start := time.Now()
		tx := logtest.Must(w.log.Begin(t.Context(), commitlog.TxOptions{}))
		logtest.Must(tx.Claim(t.Context(), wants))
		logtest.Check(t, tx.Commit(t.Context(), commitlog.Change{Sources: sources}))
		if batch[0] == keys[0] || batch[len(batch)-1] == keys[loaded-1] {
			t.Logf("claiming and committing 10,000 keys: %s", time.Since(start))
		}
		logtest.Must(w.log.Settle(t.Context(), tx.Instant()))
		logtest.Check(t, w.log.Sweep(t.Context()))
	}
	log, store := w.process()
	start := time.Now()
	progress := logtest.Must(log.Progress(t.Context(), keys))
	requests := len(store.TakeTrace())
	t.Logf("looking up a million keys: %s, %d requests", time.Since(start), requests)
	// Listing a million files on S3 takes 1,000 requests.
	if fresh := slices.IndexFunc(progress, func(p commitlog.Progress) bool { return p.Seq == 0 }); fresh != loaded || progress[loaded+9].Seq != 0 || requests > 250 {
		t.Errorf("the first new key is number %d", fresh)
	}
}
