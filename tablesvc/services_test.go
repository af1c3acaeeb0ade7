package tablesvc_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc"
)

// joiner packs the files of a partition that are under the target size, once there are three.
type joiner struct{}

func (joiner) Plan(files []commitlog.DataFile, settings commitlog.Settings) (groups [][]commitlog.DataFile) {
	at := map[string]int{}
	for _, file := range files {
		if file.Bytes >= settings.FileBytes {
			continue
		}
		if _, known := at[file.Partition]; !known {
			at[file.Partition], groups = len(groups), append(groups, nil)
		}
		groups[at[file.Partition]] = append(groups[at[file.Partition]], file)
	}
	return slices.DeleteFunc(groups, func(group []commitlog.DataFile) bool { return len(group) < 3 })
}

func (joiner) Rewrite(ctx context.Context, log *commitlog.Log, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
	return logtest.Join(ctx, log.Store(), tx, group)
}

// world is a table, and the rows that it should hold.
type world struct {
	*testing.T
	store storage.Store
	log   *commitlog.Log
	pause time.Duration // between commits, when aging

	mu   sync.Mutex
	rows []string
}

func newWorld(t *testing.T, store storage.Store, settings commitlog.Settings) *world {
	return &world{T: t, store: store, log: logtest.Create(t, store, settings)}
}

// inWorld runs a test on fake time.
func inWorld(t *testing.T, settings commitlog.Settings, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, storetest.NewMemory(), settings)) })
}

// process opens the table as another process does, through a store of its own.
func (w *world) process() (*commitlog.Log, *storetest.Faulty) {
	store := storetest.NewFaulty(w.store, nil)
	return logtest.Must(commitlog.Open(w.Context(), store, commitlog.Options{})), store
}

func (w *world) newRow() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rows = append(w.rows, fmt.Sprint(len(w.rows)))
	return w.rows[len(w.rows)-1]
}

func (w *world) commit(log *commitlog.Log, times int) (last string) {
	for range times {
		time.Sleep(10 * time.Millisecond)
		last = logtest.Append(w.T, log, w.newRow())
	}
	return last
}

func (w *world) once(clusterer tablesvc.Clusterer) tablesvc.Report {
	w.Helper()
	time.Sleep(10 * time.Millisecond)
	log, _ := w.process()
	report, err := tablesvc.New(log, tablesvc.Options{Clusterer: clusterer}).Once(w.Context())
	logtest.Check(w, err)
	return report
}

func (w *world) expectRows() {
	w.Helper()
	logtest.Expect(w.T, w.store, w.rows...)
}

func (w *world) timeline() []commitlog.Instant { return logtest.Must(w.log.Timeline(w.Context())) }
func (w *world) status() tablesvc.Status       { return logtest.Must(tablesvc.Inspect(w.Context(), w.log)) }

func (w *world) snapshot() *commitlog.Snapshot {
	return logtest.Must(w.log.Snapshot(w.Context(), commitlog.SnapshotOptions{}))
}

// freeze makes a process stand still from its first request that matches until thaw is called.
func freeze(store *storetest.Faulty, op storetest.Op, key string) (thaw func()) {
	frozen, thawed := make(chan struct{}), make(chan struct{})
	begin := sync.OnceFunc(func() { close(frozen) })
	store.SetHook(func(_ context.Context, request storetest.Request, send func() error) error {
		if request.Op == op && strings.Contains(request.Key, key) {
			begin()
		}
		select {
		case <-frozen:
			<-thawed
		default:
		}
		return send()
	})
	return func() { close(thawed) }
}

// inBackground starts work, lets it run until it stands still, and returns a way to await it.
func inBackground(work func() error) (await func() error) {
	result := make(chan error, 1)
	go func() { result <- work() }()
	synctest.Wait()
	return func() error { return <-result }
}

func TestOnlyTheSilentWriterIsRolledBack(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		slow, slowChange := logtest.Begin(w.T, w.log, w.newRow())
		frozenLog, frozenStore := w.process()
		frozen, frozenChange := logtest.Begin(w.T, frozenLog, "frozen")
		thawWriter := freeze(frozenStore, storetest.Put, "heartbeat")
		quick, quickChange := logtest.Begin(w.T, w.log, w.newRow())
		time.Sleep(2 * time.Minute)

		// The quick one completes, and drops its heartbeat, after the listing has shown it pending.
		serviceLog, serviceStore := w.process()
		thawService := freeze(serviceStore, storetest.Stat, "heartbeat/"+quick.Instant())
		var report tablesvc.Report
		await := inBackground(func() (err error) {
			report, err = tablesvc.New(serviceLog, tablesvc.Options{}).Round(w.Context())
			return err
		})
		logtest.Check(w, quick.Commit(w.Context(), quickChange))
		thawService()
		logtest.Check(w, await())
		if report.Aborted != 1 || !strings.Contains(report.Blocked, slow.Instant()) {
			w.Errorf("report: %+v", report)
		}

		thawWriter()
		if err := frozen.Commit(w.Context(), frozenChange); !errors.Is(err, commitlog.ErrAborted) {
			w.Errorf("the frozen writer got %v", err)
		}
		logtest.Check(w, slow.Commit(w.Context(), slowChange))
		w.commit(frozenLog, 1)
		w.expectRows()
	})
}

func TestALateAnnouncementMovesToAFreshTime(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		log, store := w.process()
		thaw := freeze(store, storetest.Create, ".requested")
		var late *commitlog.Tx
		await := inBackground(func() error { late, _ = logtest.Begin(w.T, log, "late"); return nil })
		last := w.commit(w.log, 50)
		if report := w.once(nil); report.Archived == 0 {
			w.Fatalf("report: %+v", report)
		}
		thaw()
		logtest.Check(w, await())
		if late.Instant() <= last || !w.timeline()[0].Completed() {
			w.Errorf("it began at %s, and the last commit is %s", late.Instant(), last)
		}
		w.expectRows()
		logtest.Check(w, late.Abort(w.Context()))
	})
}

func TestASleeperLearnsItsFateFromTheArchive(t *testing.T) {
	for op, committed := range map[storetest.Op]bool{storetest.Create: false, storetest.Get: true, storetest.Reveal: true, storetest.Copy: true} {
		inWorld(t, commitlog.Settings{Retention: time.Second}, func(w *world) {
			log, store := w.process()
			tx, change := logtest.Begin(w.T, log, "sleeper")
			thaw := freeze(store, op, "")
			await := inBackground(func() error { return tx.Commit(w.Context(), change) })
			for range 3 {
				w.commit(w.log, 30)
				time.Sleep(2 * time.Minute)
				w.once(joiner{})
			}
			if first := w.timeline()[0].Time; first <= tx.Instant() {
				w.Fatalf("the timeline still starts at %s", first)
			}
			thaw()
			if err := await(); committed && err != nil || !committed && !errors.Is(err, commitlog.ErrAborted) {
				w.Fatalf("frozen at %s: %v", op, err)
			}
			if committed {
				w.rows = append(w.rows, "sleeper")
			}
			w.expectRows()
		})
	}
}

func TestReplacedFilesDoNotComeBack(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		w.commit(w.log, 3)
		if report := w.once(joiner{}); report.ClusteredFiles != 3 || report.WrittenFiles != 1 {
			w.Fatalf("report: %+v", report)
		}
		replace := w.snapshot().Instant
		w.commit(w.log, 60)
		report := w.once(nil)
		if report.Archived != 4 || w.timeline()[0].Time != replace || !strings.Contains(report.Blocked, replace) || w.status().Blocked != report.Blocked {
			w.Errorf("report: %+v, status: %+v", report, w.status())
		}
		w.expectRows()

		time.Sleep(2 * time.Hour)
		if report := w.once(nil); report.CleanedFiles != 0 {
			w.Errorf("cleaned after 60 commits: %+v", report)
		}
		w.commit(w.log, 40)
		if report := w.once(nil); report.CleanedFiles != 3 || w.timeline()[0].Time <= replace {
			w.Errorf("after 100 commits: %+v", report)
		}
		w.expectRows()
	})
}

func TestDefaultRetentionIsAnHourToAWeek(t *testing.T) {
	for commits, kept := range map[int]time.Duration{0: 7 * 24 * time.Hour, 100: time.Hour} {
		inWorld(t, commitlog.Settings{}, func(w *world) {
			w.commit(w.log, 3)
			w.once(joiner{})
			w.commit(w.log, commits)
			time.Sleep(kept - time.Minute)
			early := w.once(nil)
			time.Sleep(time.Minute)
			if late := w.once(nil); early.CleanedFiles != 0 || late.CleanedFiles != 3 {
				w.Errorf("after %d commits: %+v, then %+v", commits, early, late)
			}
		})
	}
}

func TestAnAbandonedInstantBlocksArchivalUntilItExpires(t *testing.T) {
	inWorld(t, commitlog.Settings{}, func(w *world) {
		log, store := w.process()
		killed, _ := logtest.Begin(w.T, log, "abandoned")
		store.SetHook(storetest.FailBefore(storage.ErrRefused))
		time.Sleep(time.Second)
		defer func() { _ = killed.Abort(w.Context()) }()
		w.commit(w.log, 100)
		report, status := w.once(nil), w.status()
		if report.Archived != 0 || !strings.Contains(status.Blocked, killed.Instant()) || len(status.Writers) != 1 || status.Unsettled != 101 {
			w.Errorf("report: %+v, status: %+v", report, status)
		}
		w.expectRows()

		stop := tablesvc.New(w.log, tablesvc.Options{Mode: tablesvc.On}).Start(w.Context())
		time.Sleep(90 * time.Second)
		logtest.Check(w, stop(w.Context()))
		if n := len(w.timeline()); n != 20 {
			w.Errorf("%d instants are left", n)
		}
		for ticket, err := range w.store.Staged(w.Context()) {
			w.Errorf("%s is still staged: %v", ticket.Key, err)
		}
		w.expectRows()
	})
}

func TestClusteringUnderLoadByTwoDesignatedWriters(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: 2 * time.Second}, func(w *world) {
		w.commit(w.log, 200)
		var group sync.WaitGroup
		for range 4 {
			log, store := w.process()
			store.SetHook(storetest.Delay(20 * time.Millisecond))
			group.Go(func() { w.commit(log, 60) })
		}
		for range 2 {
			log, store := w.process()
			store.SetHook(storetest.Delay(5 * time.Millisecond))
			service := tablesvc.New(log, tablesvc.Options{Clusterer: joiner{}, LeaseTime: time.Millisecond, Grace: time.Second})
			group.Go(func() {
				for range 30 {
					if _, err := service.Round(w.Context()); err != nil && !errors.Is(err, tablesvc.ErrLeaseHeld) {
						w.Error(err)
					}
				}
			})
		}
		group.Wait()
		if files := len(w.snapshot().Files); files > 200 {
			w.Errorf("%d files are left", files)
		}
		w.expectRows()
	})
}

func TestARivalClusteringYields(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Second}, func(w *world) {
		w.commit(w.log, 3)
		stale := w.snapshot()
		cluster := func() error {
			_, err := w.log.Cluster(w.Context(), stale, [][]commitlog.DataFile{stale.Files},
				func(context.Context, *commitlog.Tx, []commitlog.DataFile) ([]commitlog.DataFile, error) {
					return nil, errors.New("it went on to rewrite")
				})
			return err
		}
		for range 3 { // the other is active, then cleaned, then archived
			w.once(joiner{})
			if err := cluster(); !errors.Is(err, commitlog.ErrOvertaken) {
				w.Errorf("got %v", err)
			}
			w.commit(w.log, 30)
			time.Sleep(time.Minute)
		}
		w.expectRows()
	})
}

func TestACursorGivesEveryRowOnce(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Second}, func(w *world) {
		var got []string
		cursor := ""
		follow := func() {
			since, snapshot := logtest.Must(commitlog.ParseCursor(cursor)), w.snapshot()
			got = append(got, logtest.Values(w.T, w.store, snapshot.Files, since)...)
			cursor = snapshot.Cursor(since).String()
		}
		for i := range 12 {
			overtaken, change := logtest.Begin(w.T, w.log, w.newRow())
			w.commit(w.log, 5)
			follow()
			logtest.Check(w, overtaken.Commit(w.Context(), change))
			if i%3 != 0 {
				w.once(joiner{})
			}
		}
		follow()
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(w.rows))) {
			w.Errorf("got %v", got)
		}
		if _, err := hudi.InstantTime(cursor); err != nil {
			w.Errorf("the cursor of a settled table is %s", cursor)
		}
	})
}

func TestAsOfIsWholeOrRefused(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Hour}, func(w *world) {
		asOf := func(instant string) ([]string, error) {
			snapshot, err := w.log.Snapshot(w.Context(), commitlog.SnapshotOptions{AsOf: instant})
			if err != nil || snapshot.Schema == nil {
				return nil, err
			}
			return logtest.Values(w.T, w.store, snapshot.Files, commitlog.Cursor{}), nil
		}
		second := w.commit(w.log, 2)
		w.commit(w.log, 40)
		w.once(joiner{})
		clustered := w.commit(w.log, 1)
		if rows, err := asOf(second); len(rows) != 2 || w.timeline()[0].Time <= second {
			w.Errorf("archived and replaced: %v, %v", rows, err)
		}
		time.Sleep(2 * time.Hour)
		w.once(nil)
		if rows, err := asOf(second); !errors.Is(err, commitlog.ErrFilesGone) {
			w.Errorf("cleaned: %v, %v", rows, err)
		}
		if rows, err := asOf(clustered); len(rows) != 43 {
			w.Errorf("after clustering: %v, %v", rows, err)
		}
		if _, err := asOf("19990101000000000"); !strings.Contains(fmt.Sprint(err), "no commit as old") {
			w.Errorf("before the table: %v", err)
		}
	})
}

func TestASnapshotNoticesACleanThatOvertakesIt(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Second}, func(w *world) {
		w.commit(w.log, 5)
		log, store := w.process()
		thaw, resumed := make(chan struct{}), false
		store.SetHook(func(_ context.Context, request storetest.Request, send func() error) error {
			if request.Op == storetest.List && request.Key == "" && !resumed {
				<-thaw
				resumed = true
			}
			return send()
		})
		var snapshot *commitlog.Snapshot
		await := inBackground(func() (err error) {
			snapshot, err = log.Snapshot(w.Context(), commitlog.SnapshotOptions{})
			return err
		})
		w.once(joiner{})
		time.Sleep(time.Minute)
		w.once(nil)
		close(thaw)
		logtest.Check(w, await())
		if got := logtest.Values(w.T, w.store, snapshot.Files, commitlog.Cursor{}); len(got) != 5 {
			w.Errorf("got %v", got)
		}
	})
}

func TestHistoryOutlivesTheTimeline(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Second}, func(w *world) {
		for range 20 {
			w.commit(w.log, 15)
			w.once(joiner{})
		}
		counts, archived := map[string]int{}, 0
		history := logtest.Must(w.log.History(w.Context()))
		for _, entry := range history {
			if entry.Action != "commit" || entry.Rows == 1 && entry.Writer == w.log.Options().Process {
				counts[entry.Action]++
			}
			if entry.Archived {
				archived++
			}
		}
		if counts["commit"] != 300 || counts["replacecommit"] != 20 || counts["clean"] < 15 || archived+len(w.timeline()) != len(history) || archived < 280 {
			w.Errorf("%v, of which %d archived", counts, archived)
		}
		if files := logtest.Keys(w.T, w.store, hudi.ArchiveFolder); len(files) > 5 {
			w.Errorf("the archive is %v", files)
		}
		w.expectRows()
	})
}
