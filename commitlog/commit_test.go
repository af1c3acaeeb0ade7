package commitlog_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

var check = logtest.Check

func must[T any](value T, err error) T { return logtest.Must(value, err) }

// inBubble runs a test on fake time, with a new table on a store that takes faults.
func inBubble(t *testing.T, test func(t *testing.T, store *storetest.Faulty, log *commitlog.Log)) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFaulty(storetest.NewMemory(), nil)
		test(t, store, logtest.Create(t, store, commitlog.Settings{}))
	})
}

func reopen(t *testing.T, store storage.Store) *commitlog.Log {
	return must(commitlog.Open(t.Context(), store, commitlog.Options{}))
}

func localStore(t *testing.T) storage.Store {
	return must(storage.Open(t.Context(), t.TempDir(), storage.Options{}))
}

func TestCrowdOnATableThatDoesNotExistYet(t *testing.T) {
	for name, c := range map[string]struct {
		store   storage.Store
		commits int
	}{"memory": {storetest.NewMemory(), 200}, "local": {localStore(t), 5}} {
		t.Run(name, func(t *testing.T) {
			want, errs := make([]string, 10*c.commits), make([]error, 10)
			write := func(writer int) error {
				log, err := commitlog.Create(t.Context(), c.store, commitlog.Definition{}, commitlog.Options{})
				for i := writer * c.commits; err == nil && i < (writer+1)*c.commits; i++ {
					want[i] = fmt.Sprint(i)
					tx := must(log.Begin(t.Context(), commitlog.TxOptions{}))
					file := must(logtest.Stage(t.Context(), tx, "", want[i]))
					err = tx.Commit(t.Context(), commitlog.Change{Files: []commitlog.DataFile{file}, Schema: logtest.Schema("id bigint")})
				}
				return err
			}
			var writers sync.WaitGroup
			for writer := range errs {
				writers.Go(func() { errs[writer] = write(writer) })
			}
			writers.Wait()
			check(t, errors.Join(errs...))
			logtest.Expect(t, c.store, want...)
		})
	}
}

func TestACommitTakesEightRequests(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "first")
		paused, _ := logtest.Begin(t, reopen(t, store), "paused")
		time.Sleep(time.Second)
		store.TakeTrace()
		instant := logtest.Append(t, log, "second")
		var got []string
		for _, request := range store.TakeTrace() {
			if strings.HasSuffix(request.Key, ".parquet") {
				request.Key = "file"
			}
			got = append(got, strings.ReplaceAll(request.String(), instant, "t"))
		}
		want := []string{
			"create .hoodie/t.commit.requested", "get .hoodie/.ingest/head", "stage file", "finish file",
			"create .hoodie/.ingest/outcome/t", "get .hoodie/.ingest/head", "reveal file", "copy .hoodie/t.commit",
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
		check(t, paused.Abort(t.Context()))
		logtest.Expect(t, store, "first", "second")
	})
}

func TestOverlapSavesTwoRoundTrips(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "first")
		store.SetHook(storetest.Delay(20 * time.Millisecond))
		start := time.Now()
		tx := must(log.Begin(t.Context(), commitlog.TxOptions{Overlap: true}))
		check(t, tx.Commit(t.Context(), commitlog.Change{Files: []commitlog.DataFile{must(logtest.Stage(t.Context(), tx, "", "second"))}}))
		if took := time.Since(start); took != 120*time.Millisecond {
			t.Errorf("the commit took %s", took)
		}
	})
}

func TestAnOverlappedCommitThatLosesItsTimeLeavesTheWinnerAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		time.Sleep(time.Second)
		winner, change := logtest.Begin(t, reopen(t, store), "winner")
		loser := must(log.Begin(t.Context(), commitlog.TxOptions{Overlap: true}))
		err := loser.Commit(t.Context(), commitlog.Change{Files: []commitlog.DataFile{must(logtest.Stage(t.Context(), loser, "", "loser"))}})
		if !errors.Is(err, commitlog.ErrAborted) || loser.Instant() != winner.Instant() {
			t.Fatalf("got %v at %s and %s", err, loser.Instant(), winner.Instant())
		}
		check(t, winner.Commit(t.Context(), change))
		logtest.Expect(t, store, "winner")
	})
}

// atRequest applies a hook to the nth request from now, and to all later ones if lasting.
func atRequest(n int, lasting bool, hook storetest.Hook) (storetest.Hook, func() bool) {
	var mu sync.Mutex
	seen := 0
	count := func(add int) int {
		mu.Lock()
		defer mu.Unlock()
		seen += add
		return seen
	}
	return func(ctx context.Context, request storetest.Request, send func() error) error {
		if at := count(1) - 1; at == n || lasting && at > n {
			return hook(ctx, request, send)
		}
		return send()
	}, func() bool { return count(0) > n }
}

func commitTwoFiles(ctx context.Context, log *commitlog.Log) error {
	tx, err := log.Begin(ctx, commitlog.TxOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Abort(ctx) }()
	var change commitlog.Change
	for _, value := range []string{"a", "b"} {
		file, err := logtest.Stage(ctx, tx, "", value)
		if err != nil {
			return err
		}
		change.Files = append(change.Files, file)
	}
	return tx.Commit(ctx, change)
}

func TestAFaultAtAnyRequestLeavesAllOrNothing(t *testing.T) {
	refused := storetest.FailBefore(fmt.Errorf("disk full: %w", storage.ErrRefused))
	for name, hook := range map[string]storetest.Hook{"lost reply": storetest.LoseReply, "lost request": storetest.FailBefore(storetest.ErrUnclear), "refusal": refused} {
		for _, lasting := range []bool{false, true} {
			for n, reached := 0, true; reached; n++ {
				inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
					faults, hit := atRequest(n, lasting, hook)
					store.SetHook(faults)
					err := commitTwoFiles(t.Context(), log)
					reached = hit()
					store.SetHook(nil)
					t.Logf("%s at request %d, lasting %t: %v", name, n, lasting, err)

					time.Sleep(2 * time.Minute)
					settleNow(t, reopen(t, store))
					committed := err == nil
					if unknown, ok := errors.AsType[*commitlog.UnknownError](err); ok {
						committed = slices.ContainsFunc(must(log.History(t.Context())), func(e commitlog.Entry) bool { return e.Instant == unknown.Instant })
					}
					if committed {
						logtest.Expect(t, store, "a", "b")
					} else if logtest.Expect(t, store); len(logtest.Keys(t, store, "f")) > 0 {
						t.Error("a failed commit left a file")
					}
				})
			}
		}
	}
}

func TestAWriterRecognisesItsOwnWriteAfterALostReply(t *testing.T) {
	for _, key := range []string{".requested", "outcome/", "partition_metadata"} {
		for _, hook := range []storetest.Hook{storetest.LoseReply, storetest.FailBefore(storetest.ErrUnclear)} {
			inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
				store.SetHook(storetest.Once(storetest.Create, key, hook))
				logtest.Append(t, log, "row")
				logtest.Expect(t, store, "row")
				if timeline := must(log.Timeline(t.Context())); len(timeline) != 2 {
					t.Errorf("%s: the timeline is %v", key, timeline)
				}
			})
		}
	}
}

func TestARefusedDecisionIsAPlainFailure(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		tx, change := logtest.Begin(t, log, "row")
		store.SetHook(storetest.FailBefore(fmt.Errorf("disk full: %w", storage.ErrRefused)))
		err := tx.Commit(t.Context(), change)
		if _, unknown := errors.AsType[*commitlog.UnknownError](err); unknown || !strings.Contains(fmt.Sprint(err), "disk full") {
			t.Errorf("got %v", err)
		}
	})
}

func TestACommitWhoseTicketExpiredIsAborted(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		tx, change := logtest.Begin(t, log, "kept")
		expired := must(logtest.Stage(t.Context(), tx, "", "expired"))
		check(t, store.Drop(t.Context(), expired.Ticket))
		change.Files = append(change.Files, expired)
		if err := tx.Commit(t.Context(), change); !errors.Is(err, commitlog.ErrAborted) {
			t.Errorf("got %v", err)
		}
		if files := logtest.Keys(t, store, "f"); len(files) > 0 {
			t.Errorf("left %v", files)
		}
	})
}

func TestCommitRefusesAFileOfAnotherInstantOrFolder(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		first, change := logtest.Begin(t, log, "row")
		second, _ := logtest.Begin(t, log)
		misplaced := commitlog.Change{Files: []commitlog.DataFile{must(logtest.Stage(t.Context(), first, "p=1", "row"))}}
		if second.Commit(t.Context(), change) == nil || first.Commit(t.Context(), misplaced) == nil {
			t.Error("the commit succeeded")
		}
		for ticket, err := range store.Staged(t.Context()) {
			t.Errorf("%s is still staged: %v", ticket.Key, err)
		}
	})
}

func TestSideFilesAndStatisticsComeWithTheRows(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		failed, _ := logtest.Begin(t, log, "lost")
		must(io.WriteString(must(failed.Attach(t.Context(), "rejected")), "lost"))
		check(t, failed.Abort(t.Context()))

		tx, change := logtest.Begin(t, log, "good")
		must(io.WriteString(must(tx.Attach(t.Context(), "rejected")), "bad"))
		change.Rejected, change.Files[0].Columns = 1, []commitlog.ColumnStats{{FieldID: 1, Nulls: 2, Min: []byte{}, Max: nil}}
		check(t, tx.Commit(t.Context(), change))

		snapshot := must(reopen(t, store).Snapshot(t.Context(), commitlog.SnapshotOptions{Stats: true}))
		change.Files[0].Ticket = storage.Ticket{}
		if diff := cmp.Diff(change.Files, snapshot.Files); diff != "" {
			t.Error(diff)
		}
		if side := must(snapshot.SideFiles(t.Context(), "rejected")); len(side) != 1 || side[0].Instant != tx.Instant() || side[0].Size != 3 {
			t.Errorf("side files: %v", side)
		}
	})
}
