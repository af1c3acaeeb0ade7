package commitlog_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

func settleNow(t *testing.T, log *commitlog.Log) commitlog.Settlement {
	t.Helper()
	time.Sleep(time.Second)
	result, err := log.Settle(t.Context(), max(hudi.InstantAt(time.Now()), log.Activity().Newest))
	check(t, err)
	check(t, log.Sweep(t.Context()))
	return result
}

// archiveAll settles, and takes all but the newest commit out of the timeline.
func archiveAll(t *testing.T, log *commitlog.Log) {
	t.Helper()
	settleNow(t, log)
	check(t, log.Archive(t.Context(), must(log.PlanArchive(t.Context(), 1))))
	for must(log.Retire(t.Context(), time.Second)) > 0 {
		settleNow(t, log)
	}
	if timeline := must(log.Timeline(t.Context())); len(timeline) != 1 {
		t.Fatalf("the timeline is %v", timeline)
	}
}

func join(store storage.Store) commitlog.Rewrite {
	return func(ctx context.Context, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
		return logtest.Join(ctx, store, tx, group)
	}
}

func TestActionsInOneMillisecondGetTheirOwnTimes(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "a")
		snapshot := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{}))
		must(log.Cluster(t.Context(), snapshot, [][]commitlog.DataFile{snapshot.Files}, join(store)))
		settleNow(t, log)
		settled := must(log.Head(t.Context())).Settled

		frozen := time.Now()
		first, firstChange := logtest.Begin(t, reopen(t, store), "b")
		second, secondChange := logtest.Begin(t, reopen(t, store), "c")
		must(reopen(t, store).Clean(t.Context(), settled))
		check(t, errors.Join(first.Commit(t.Context(), firstChange), second.Commit(t.Context(), secondChange)))

		times := map[string]hudi.Action{}
		for _, instant := range must(log.TimelineAfter(t.Context(), settled)) {
			times[instant.Time] = instant.Action
		}
		if len(times) != 3 || !time.Now().Equal(frozen) {
			t.Errorf("got %v after %s", times, time.Since(frozen))
		}
		logtest.Expect(t, store, "a", "b", "c")
	})
}

func TestClusteringThatLosesRowsIsAbandoned(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "a")
		logtest.Append(t, log, "b")
		snapshot := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{Stats: true}))
		_, err := log.Cluster(t.Context(), snapshot, [][]commitlog.DataFile{snapshot.Files},
			func(ctx context.Context, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
				return logtest.Join(ctx, store, tx, group[1:])
			})
		if err == nil {
			t.Error("it was committed")
		}
		logtest.Expect(t, store, "a", "b")
	})
}

func TestACursorWorksBeforeAnythingIsSettled(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *storetest.Faulty, log *commitlog.Log) {
		must(log.Savepoint(t.Context(), "")) // Hudi's first commit is then the one above the pending instant
		pending, _ := logtest.Begin(t, log, "pending")
		committed := logtest.Append(t, log, "committed")
		text := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Cursor(commitlog.Cursor{}).String()
		if cursor := must(commitlog.ParseCursor(text)); cursor.Seen(pending.Instant()) || !cursor.Seen(committed) {
			t.Errorf("the cursor is %s", text)
		}
		for cut := len(committed) + 1; cut < len(text); cut++ {
			if _, err := commitlog.ParseCursor(text[:cut]); err == nil {
				t.Errorf("%s was accepted", text[:cut])
			}
		}
		check(t, pending.Abort(t.Context()))
	})
}

func FuzzParseCursor(f *testing.F) {
	f.Add("20250301083000007.2.AQI")
	f.Fuzz(func(t *testing.T, text string) {
		if cursor, err := commitlog.ParseCursor(text); err == nil && text != "" && cursor.String() != text {
			t.Errorf("%q reads as %q", text, cursor)
		}
	})
}

func TestArchivalKeepsACommitThatIsNotSaved(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *storetest.Faulty, log *commitlog.Log) {
		unsaved := logtest.Append(t, log, "a")
		logtest.Append(t, log, "b")
		must(log.Savepoint(t.Context(), ""))
		settleNow(t, log)
		if plan := must(log.PlanArchive(t.Context(), 1)); len(plan.Instants) != 1 || plan.Instants[0].Time >= unsaved {
			t.Errorf("the plan is %+v", plan.Instants)
		}
	})
}

func TestRetireNeverAsksForMoreThanTheGraceTime(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *storetest.Faulty, log *commitlog.Log) {
		must(log.Mark(t.Context(), ""))
		settleNow(t, log)
		check(t, log.Archive(t.Context(), must(log.PlanArchive(t.Context(), 1))))
		time.Sleep(time.Hour) // in which the head is not written
		announced, again := must(log.Retire(t.Context(), time.Second)), must(log.Retire(t.Context(), time.Second))
		if announced != 2*time.Second || again != announced {
			t.Errorf("it asks for %v, and then for %v", announced, again)
		}
	})
}
