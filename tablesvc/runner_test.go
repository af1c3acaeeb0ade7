package tablesvc_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc"
)

// load is a process that makes one commit. It returns how many requests it made.
func (w *world) load(mode tablesvc.Mode) int {
	log, store := w.process()
	stop := tablesvc.New(log, tablesvc.Options{Mode: mode, Clusterer: joiner{}}).Start(w.Context())
	w.commit(log, 1)
	logtest.Check(w, stop(w.Context()))
	return len(store.TakeTrace())
}

func TestShortProcessesKeepATableTidy(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Second, FileBytes: 1 << 10}, func(w *world) {
		if off, auto := w.load(tablesvc.Off), w.load(tablesvc.Auto); auto != off+2 || !w.status().LastRound.IsZero() {
			w.Errorf("%d requests with nothing due, %d with services off", auto, off)
		}
		w.load(tablesvc.Auto)
		w.load(tablesvc.Auto)
		if status := w.status(); len(w.snapshot().Files) != 1 || status.Holder != nil {
			w.Errorf("after four commits: %d files, %+v", len(w.snapshot().Files), status)
		}
		var requests [3]int
		for i := range 300 {
			time.Sleep(time.Minute)
			requests[i/100] += w.load(tablesvc.Auto)
		}
		if objects := len(logtest.Keys(w.T, w.store, ".hoodie/")); objects > 110 || requests[2] > requests[1]*11/10 {
			w.Errorf("%d objects; requests by hundred loads: %v", objects, requests)
		}
		w.expectRows()
	})
}

func TestTheLeasePassesOn(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		start := func(pid int, mode tablesvc.Mode) (*commitlog.Log, *storetest.Faulty, func(context.Context) error) {
			store := storetest.NewFaulty(w.store, nil)
			log := logtest.Must(commitlog.Open(w.Context(), store, commitlog.Options{
				Process: commitlog.Process{PID: pid}, Dead: func(commitlog.Process) bool { return false }}))
			return log, store, tablesvc.New(log, tablesvc.Options{Mode: mode}).Start(w.Context())
		}
		expectHolder := func(after time.Duration, pid int) {
			w.Helper()
			time.Sleep(after)
			if holder := w.status().Holder; holder == nil || holder.Process.PID != pid {
				w.Fatalf("the holder is %+v, want pid %d", holder, pid)
			}
		}
		auto, _, stopAuto := start(1, tablesvc.Auto)
		w.commit(auto, 4)
		expectHolder(2*time.Second, 1)
		_, firstStore, stopFirst := start(2, tablesvc.On)
		expectHolder(time.Second, 2)
		_, _, stopSecond := start(3, tablesvc.On)
		expectHolder(5*time.Minute, 2)
		if _, err := tablesvc.New(w.log, tablesvc.Options{}).Once(w.Context()); !errors.Is(err, tablesvc.ErrLeaseHeld) {
			w.Errorf("Once: %v", err)
		}
		firstStore.SetHook(storetest.FailBefore(storage.ErrRefused))
		expectHolder(17*time.Second, 3)
		firstStore.SetHook(nil)
		logtest.Check(w, errors.Join(stopAuto(w.Context()), stopFirst(w.Context())))
		expectHolder(0, 3)
		logtest.Check(w, stopSecond(w.Context()))
		if holder := w.status().Holder; holder != nil {
			w.Errorf("%+v kept the lease", holder)
		}
	})
}

type failingClusterer struct{ joiner }

func (failingClusterer) Rewrite(context.Context, *commitlog.Log, *commitlog.Tx, []commitlog.DataFile) ([]commitlog.DataFile, error) {
	return nil, errUnreadable
}

var errUnreadable = errors.New("unreadable file")

func TestAFailingServiceDoesNotStopTheOthers(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		w.commit(w.log, 40)
		report, err := tablesvc.New(w.log, tablesvc.Options{Clusterer: failingClusterer{}}).Once(w.Context())
		if !errors.Is(err, errUnreadable) || report.Archived == 0 || len(w.status().Writers) != 0 {
			w.Errorf("%+v, %v", report, err)
		}
		w.expectRows()
	})
}
