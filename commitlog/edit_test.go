package commitlog_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

// beginUpdate starts an edit that gives the nth live file one row.
func beginUpdate(t *testing.T, log *commitlog.Log, operation commitlog.Operation, n int, value string) (*commitlog.Tx, commitlog.Change) {
	tx := must(log.Edit(t.Context(), commitlog.EditOptions{Operation: operation}))
	return tx, commitlog.Change{Files: []commitlog.DataFile{must(logtest.StageVersion(t.Context(), tx, tx.Snapshot().Files[n], value))}}
}

func update(t *testing.T, log *commitlog.Log, n int, value string) string {
	tx, change := beginUpdate(t, log, commitlog.Upsert, n, value)
	check(t, tx.Commit(t.Context(), change))
	return tx.Instant()
}

func cleanAll(t *testing.T, log *commitlog.Log) int {
	settleNow(t, log)
	return must(log.Clean(t.Context(), "9"))
}

func valuesAsOf(t *testing.T, log *commitlog.Log, instant string) string {
	snapshot, err := log.Snapshot(t.Context(), commitlog.SnapshotOptions{AsOf: instant})
	if errors.Is(err, commitlog.ErrFilesGone) {
		return "gone"
	}
	check(t, err)
	return strings.Join(logtest.Values(t, log.Store(), snapshot.Files, commitlog.Cursor{}), " ")
}

func TestEditsConflictOnlyIfTheyCanMeet(t *testing.T) {
	keys := func(from, to string) *commitlog.Scope {
		return &commitlog.Scope{MinKey: []byte(from), MaxKey: []byte(to)}
	}
	in := func(partitions ...string) *commitlog.Scope { return &commitlog.Scope{Partitions: partitions} }
	for name, c := range map[string]struct {
		operation     commitlog.Operation
		file          int
		first, second *commitlog.Scope
		conflict      bool
	}{
		"inserts into two files": {commitlog.Insert, 1, nil, nil, false},
		"inserts into one file":  {commitlog.Insert, 0, nil, nil, true},
		"any keys":               {commitlog.Upsert, 1, nil, keys("a", "b"), true},
		"keys apart":             {commitlog.Upsert, 1, keys("a", "b"), keys("c", "d"), false},
		"keys that touch":        {commitlog.Upsert, 1, keys("a", "c"), keys("c", "d"), true},
		"keys apart in one file": {commitlog.Upsert, 0, keys("a", "b"), keys("c", "d"), true},
		"partitions apart":       {commitlog.Overwrite, 1, in("p", "q"), in("r"), false},
		"a shared partition":     {commitlog.Overwrite, 1, in("q", "p"), in("r", "p"), true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
				logtest.Append(t, log, "a")
				logtest.Append(t, log, "b")
				first, firstChange := beginUpdate(t, log, c.operation, 0, "first")
				second, secondChange := beginUpdate(t, reopen(t, store), c.operation, c.file, "second")
				firstChange.Scope, secondChange.Scope = c.first, c.second
				logtest.Append(t, log, "appended")
				check(t, second.Commit(t.Context(), secondChange))
				if err := first.Commit(t.Context(), firstChange); !c.conflict {
					check(t, err)
					logtest.Expect(t, store, "first", "second", "appended")
				} else if logtest.Expect(t, store, []string{"b", "a"}[c.file], "second", "appended"); !errors.Is(err, commitlog.ErrConflict) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

// pauseAt holds a process's first matching request until resume is called.
func pauseAt(store *storetest.Faulty, op storetest.Op, key string) (resume func()) {
	resumed := make(chan struct{})
	store.SetHook(storetest.Once(op, key, func(_ context.Context, _ storetest.Request, send func() error) error {
		<-resumed
		return send()
	}))
	return func() { close(resumed) }
}

func TestOfTwoRivalEditsExactlyOneCommitsWhereverTheFirstPauses(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
			logtest.Append(t, log, "old")
			pausedStore := storetest.NewFaulty(store, nil)
			paused, pausedChange := beginUpdate(t, reopen(t, pausedStore), commitlog.Upsert, 0, "paused")
			other, otherChange := beginUpdate(t, log, commitlog.Upsert, 0, "other")
			hook, hit := atRequest(n, false, storetest.Delay(10*time.Second))
			pausedStore.SetHook(hook)
			result := make(chan error)
			go func() { result <- paused.Commit(t.Context(), pausedChange) }()
			time.Sleep(time.Second)
			errs := []error{other.Commit(t.Context(), otherChange), <-result}
			reached = hit()
			winner := slices.Index(errs, nil)
			if winner < 0 || !errors.Is(errs[1-winner], commitlog.ErrAborted) {
				t.Fatalf("paused at request %d: %v", n, errs)
			}
			logtest.Expect(t, store, []string{"other", "paused"}[winner])
		})
	}
}

func TestClusteringYieldsToAnEdit(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "a")
		logtest.Append(t, log, "b")
		clusterStore := storetest.NewFaulty(store, nil)
		clusterLog := reopen(t, clusterStore)
		snapshot := must(clusterLog.Snapshot(t.Context(), commitlog.SnapshotOptions{}))
		cluster := func() error {
			_, err := clusterLog.Cluster(t.Context(), snapshot, [][]commitlog.DataFile{snapshot.Files}, join(store))
			return err
		}
		resume, underWay := pauseAt(clusterStore, storetest.Create, "outcome/"), make(chan error)
		go func() { underWay <- cluster() }()
		time.Sleep(time.Second)

		tx, change := beginUpdate(t, log, commitlog.Upsert, 0, "updated")
		resume()
		if early, late := <-underWay, cluster(); !errors.Is(early, commitlog.ErrAborted) || !errors.Is(late, commitlog.ErrOvertaken) {
			t.Errorf("clustering got %v, then %v", early, late)
		}
		check(t, tx.Commit(t.Context(), change))
		if err := cluster(); !errors.Is(err, commitlog.ErrOvertaken) {
			t.Errorf("clustering of an older snapshot got %v", err)
		}
		logtest.Expect(t, store, "updated", "b")
	})
}

func TestOldVersionsAreCleanedUnlessASavepointHoldsThem(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		first := logtest.Append(t, log, "v1")
		update(t, log, 0, "v2")
		saved := must(log.Savepoint(t.Context(), ""))
		third := update(t, log, 0, "v3")
		update(t, log, 0, "v4")
		cleanAll(t, log)
		if got := []string{valuesAsOf(t, log, first), valuesAsOf(t, log, saved), valuesAsOf(t, log, third)}; fmt.Sprint(got) != "[gone v2 gone]" {
			t.Errorf("got %v", got)
		}
		if plan := must(log.PlanArchive(t.Context(), 1)); plan.Blocker == nil || plan.Blocker.Time != saved || len(plan.Instants) != 2 {
			t.Errorf("the plan is %+v", plan)
		}
		if _, err := log.Savepoint(t.Context(), third); err == nil {
			t.Error("a cleaned state was saved")
		}

		check(t, log.DeleteSavepoint(t.Context(), saved))
		cleanAll(t, log)
		logtest.Append(t, log)
		archiveAll(t, log)
		if files := logtest.Keys(t, store, "f"); len(files) != 2 || len(must(log.Savepoints(t.Context()))) > 0 {
			t.Errorf("left %v", files)
		}
		logtest.Expect(t, store, "v4")
	})
}

func TestASavepointAndACleanCannotBothWin(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		first := logtest.Append(t, log, "v1")
		update(t, log, 0, "v2")
		settleNow(t, log)
		cleanerStore, result := storetest.NewFaulty(store, nil), make(chan error)
		resume := pauseAt(cleanerStore, storetest.Create, ".clean.requested")
		go func() {
			_, err := reopen(t, cleanerStore).Clean(t.Context(), "9")
			result <- err
		}()
		time.Sleep(time.Second)
		must(log.Savepoint(t.Context(), first))
		resume()
		if err := <-result; !errors.Is(err, commitlog.ErrOvertaken) || valuesAsOf(t, log, first) != "v1" {
			t.Errorf("the clean got %v", err)
		}
	})
}

// load appends a row for a key, if its Seq is as given.
func load(t *testing.T, log *commitlog.Log, key string, seq int64) string {
	tx, change := logtest.Begin(t, log, fmt.Sprint(key, seq))
	change.Sources, _ = claim(t, tx, seq, key)
	check(t, tx.Commit(t.Context(), change))
	return tx.Instant()
}

func TestUndoAndRestoreReopenSources(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		expect := func(want string) {
			t.Helper()
			var got []string
			keys := []string{"a", "b", "c"}
			loads := must(must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Loads(t.Context(), keys))
			for i, p := range must(reopen(t, store).Progress(t.Context(), keys)) {
				if got = append(got, fmt.Sprintf("%s:%d@%d", keys[i], len(loads[i]), p.Seq)); p.Reopened != (p.Seq > 0 && len(loads[i]) == 0) {
					t.Errorf("%s is %+v", keys[i], p)
				}
			}
			if strings.Join(got, " ") != want {
				t.Fatalf("loads@seq: got %v, want %s", got, want)
			}
		}
		undo := func(instant string) {
			tx := must(log.Edit(t.Context(), commitlog.EditOptions{Operation: commitlog.Undo}))
			removed := slices.DeleteFunc(slices.Clone(tx.Snapshot().Files), func(f commitlog.DataFile) bool { return f.Instant != instant })
			check(t, tx.Commit(t.Context(), commitlog.Change{Removed: removed, Undoes: instant}))
		}
		load(t, log, "a", 0)
		loadedB := load(t, log, "b", 0)
		again := load(t, log, "a", 1)
		expect("a:2@2 b:1@1 c:0@0")
		undo(again)
		undo(loadedB)
		undo(loadedB)
		if history := must(log.History(t.Context())); history[len(history)-1].Replaced == nil {
			t.Error("a replacecommit that drops nothing lacks the list that Trino requires")
		}
		expect("a:1@3 b:0@2 c:0@0")
		logtest.Expect(t, store, "a0")

		latest := load(t, log, "c", 0)
		settleNow(t, log)
		must(log.Restore(t.Context(), loadedB, join(store)))
		expect("a:1@3 b:1@3 c:0@2")
		logtest.Expect(t, store, "a0", "b0")

		must(log.Restore(t.Context(), latest, join(store)))
		cleanAll(t, log)
		logtest.Append(t, log)
		archiveAll(t, log)
		expect("a:1@3 b:0@4 c:1@3")
		logtest.Expect(t, store, "a0", "c0")
		if _, err := log.Restore(t.Context(), loadedB, join(store)); !errors.Is(err, commitlog.ErrFilesGone) {
			t.Errorf("a restore past retention: %v", err)
		}
	})
}

func beginRetype(t *testing.T, log *commitlog.Log) (*commitlog.Tx, commitlog.Change) {
	tx := must(log.Edit(t.Context(), commitlog.EditOptions{Operation: commitlog.Retype, Schema: logtest.Schema("id string")}))
	return tx, commitlog.Change{Removed: tx.Snapshot().Files, Files: []commitlog.DataFile{must(logtest.Stage(t.Context(), tx, "", "text"))}}
}

func TestNoFileOfTheOldTypeIsCommittedBesideARetype(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "number")
		tx, change := beginRetype(t, log)
		before := logtest.Append(t, reopen(t, store), "number")
		if err := tx.Commit(t.Context(), change); !errors.Is(err, commitlog.ErrConflict) {
			t.Fatalf("a retype that missed a commit: %v", err)
		}

		stale := reopen(t, store)
		slow, slowChange := logtest.Begin(t, reopen(t, store), "number")
		tx, change = beginRetype(t, log)
		check(t, tx.Commit(t.Context(), change))
		time.Sleep(time.Second)
		eager := must(stale.Begin(t.Context(), commitlog.TxOptions{Overlap: true}))
		eagerErr := eager.Commit(t.Context(), commitlog.Change{Files: []commitlog.DataFile{must(logtest.Stage(t.Context(), eager, "", "number"))}})
		if err := slow.Commit(t.Context(), slowChange); !errors.Is(err, commitlog.ErrAborted) || !errors.Is(eagerErr, commitlog.ErrSchemaChanged) {
			t.Errorf("appends of the old type got %v and %v", err, eagerErr)
		}
		logtest.Expect(t, store, "text")

		must(log.Restore(t.Context(), before, join(store)))
		if logtest.Expect(t, store, "number", "number"); schema.Format(reopen(t, store).Schema()) != "id bigint" {
			t.Error("the restore kept the new type")
		}
	})
}

func TestARetypeCutOffAnywhereLeavesSchemaAndFilesInStep(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
			logtest.Append(t, log, "number")
			killedStore := storetest.NewFaulty(store, nil)
			tx, change := beginRetype(t, reopen(t, killedStore))
			faults, hit := atRequest(n, true, storetest.FailBefore(storage.ErrRefused))
			killedStore.SetHook(faults)
			_ = tx.Commit(t.Context(), change)
			reached = hit()

			next := must(log.Begin(t.Context(), commitlog.TxOptions{}))
			check(t, next.Commit(t.Context(), commitlog.Change{}))
			time.Sleep(2 * time.Minute)
			settleNow(t, log)
			logtest.Expect(t, store, map[string]string{"id bigint": "number", "id string": "text"}[schema.Format(next.Schema())])
			if got := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Schema; !schema.Equal(got, next.Schema()) {
				t.Errorf("cut off at request %d: readers see %s", n, got)
			}
		})
	}
}

// passingOver leaves a key out of its first listing, as if it were created just after that had passed its place.
type passingOver struct {
	storage.Store
	key string
}

func (p *passingOver) List(ctx context.Context, opts storage.ListOptions) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for info, err := range p.Store.List(ctx, opts) {
			if err == nil && info.Key == p.key {
				p.key = ""
			} else if !yield(info, err) {
				return
			}
		}
	}
}

func TestASnapshotWithAnEditHasTheEditsBeforeIt(t *testing.T) {
	store := &passingOver{Store: storetest.NewMemory()}
	log := logtest.Create(t, store, commitlog.Settings{})
	logtest.Append(t, log, "a")
	logtest.Append(t, log, "b")
	first := update(t, log, 0, "first")
	update(t, log, 0, "second")
	reader := reopen(t, store)
	store.key = ".hoodie/" + first + ".commit"
	if got := valuesAsOf(t, reader, ""); got != "first second" || store.key != "" {
		t.Errorf("got %q", got)
	}
}
