package commitlog_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

const roundTrip = 20 * time.Millisecond

// appendAhead commits one row as Table.Append does.
func appendAhead(t *testing.T, log *commitlog.Log, value string) (string, error) {
	tx := must(log.Begin(t.Context(), commitlog.TxOptions{Overlap: true, Ahead: true}))
	file, err := logtest.StageVersion(t.Context(), tx, commitlog.DataFile{FileID: hudi.NewFileID(tx.Instant(), "", 0)}, value)
	check(t, err)
	return tx.Instant(), tx.Commit(t.Context(), commitlog.Change{Files: []commitlog.DataFile{file}})
}

// burst leaves the next append begun.
func burst(t *testing.T, store *storetest.Faulty, log *commitlog.Log) []string {
	store.SetHook(storetest.Delay(roundTrip))
	values := []string{"a", "b", "c", "x", "y"}
	for _, value := range values {
		must(appendAhead(t, log, value))
	}
	return values
}

func leftovers(t *testing.T, store storage.Store) (names []string) {
	for _, instant := range must(reopen(t, store).Timeline(t.Context())) {
		if !instant.Completed() {
			names = append(names, instant.Time)
		}
	}
	for ticket, err := range store.Staged(t.Context()) {
		check(t, err)
		names = append(names, ticket.Key)
	}
	return names
}

func TestAppendsInARowTakeFourRoundTrips(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		want := burst(t, store, log)
		for i := range 5 {
			store.TakeTrace()
			start := time.Now()
			want = append(want, fmt.Sprint(i))
			must(appendAhead(t, log, fmt.Sprint(i)))
			if took, trace := time.Since(start), store.TakeTrace(); took != 4*roundTrip || len(trace) != 8 {
				t.Errorf("an append took %s, and the requests %v", took, trace)
			}
		}
		log.Rest()
		logtest.Expect(t, store, want...)
	})
}

func TestAnInstantLiesWithinItsCallWhateverThePace(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		rng := rand.New(rand.NewPCG(1, 2))
		var want []string
		for i := range 200 {
			store.SetHook(storetest.Delay(time.Duration(5+rng.IntN(60)) * time.Millisecond))
			time.Sleep(time.Duration(rng.IntN(3)*rng.IntN(80)) * time.Millisecond)
			want = append(want, fmt.Sprint(i))
			called := hudi.InstantAt(time.Now())
			instant := must(appendAhead(t, log, want[i]))
			if returned := hudi.InstantAt(time.Now()); instant < called || instant > returned {
				t.Fatalf("a call from %s to %s committed at %s", called, returned, instant)
			}
		}
		log.Rest()
		logtest.Expect(t, store, want...)
	})
}

func TestAHeadStartPutsNoOtherCommitInTheFuture(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		burst(t, store, log)
		taker := must(log.Begin(t.Context(), commitlog.TxOptions{Overlap: true, Ahead: true}))
		other := must(log.Begin(t.Context(), commitlog.TxOptions{Overlap: true}))
		if now := hudi.InstantAt(time.Now().Add(10 * time.Millisecond)); taker.Instant() <= now || other.Instant() > now {
			t.Errorf("before %s, the taker has %s and the other %s", now, taker.Instant(), other.Instant())
		}
		check(t, errors.Join(taker.Abort(t.Context()), other.Abort(t.Context())))
	})
}

func TestASlowStoreWastesNoRequest(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		store.SetHook(storetest.Delay(2 * time.Second))
		must(appendAhead(t, log, "a"))
		store.TakeTrace()
		for range 3 {
			must(appendAhead(t, log, "a"))
		}
		if trace := store.TakeTrace(); len(trace) != 3*8 {
			t.Errorf("three appends made the requests %v", trace)
		}
	})
}

func TestAnUnusedHeadStartLeavesNothing(t *testing.T) {
	for name, end := range map[string]func(*commitlog.Log){
		"rest":    (*commitlog.Log).Rest,
		"silence": func(*commitlog.Log) { time.Sleep(2 * time.Second) },
	} {
		inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
			burst(t, store, log)
			if left := leftovers(t, store); len(left) != 2 {
				t.Fatalf("begun ahead: %v", left)
			}
			end(log)
			if left := leftovers(t, store); left != nil {
				t.Errorf("%s leaves %v", name, left)
			}
		})
	}
}

func TestAppendsFarApartBeginNothingAhead(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		store.SetHook(storetest.Delay(roundTrip))
		for range 3 {
			must(appendAhead(t, log, "a"))
			if left := leftovers(t, store); left != nil {
				t.Errorf("begun ahead: %v", left)
			}
			time.Sleep(time.Second)
		}
	})
}

func TestAProgramsWritesKeepTheirOrder(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		burst(t, store, log)
		times := []string{logtest.Append(t, log, "plain"), must(appendAhead(t, log, "d"))}
		edit := must(log.Edit(t.Context(), commitlog.EditOptions{Operation: commitlog.Delete}))
		check(t, edit.Commit(t.Context(), commitlog.Change{}))
		times = append(times, edit.Instant(), must(appendAhead(t, log, "e")))
		if !slices.IsSorted(times) {
			t.Errorf("the times are %v", times)
		}
		log.Rest()
	})
}

func TestBytesThatFailBesideTheDecisionShowNoRow(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		want := burst(t, store, log)
		full := fmt.Errorf("the disk is full: %w", storage.ErrRefused)
		store.SetHook(storetest.Once(storetest.Finish, "", storetest.FailBefore(full)))
		if _, err := appendAhead(t, log, "lost"); !errors.Is(err, full) {
			t.Errorf("got %v, want the upload's error", err)
		}
		must(appendAhead(t, log, "d"))
		log.Rest()
		if left := leftovers(t, store); left != nil {
			t.Errorf("left: %v", left)
		}
		logtest.Expect(t, store, append(want, "d")...)
	})
}
