package commitlog_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

func fileNames(from, to int) (names []string) {
	for i := from; i < to; i++ {
		names = append(names, fmt.Sprintf("/in/part-%07d.csv", i))
	}
	return names
}

// claim asks for keys at one Seq, and returns the sources that advance those won.
func claim(t *testing.T, tx *commitlog.Tx, seq int64, keys ...string) (won []commitlog.Source, busy []string) {
	t.Helper()
	wants := make([]commitlog.Want, len(keys))
	for i, key := range keys {
		wants[i] = commitlog.Want{Key: key, Seq: seq}
	}
	claims, err := tx.Claim(t.Context(), wants)
	check(t, err)
	for i, answer := range claims {
		switch answer.State {
		case commitlog.Won:
			won = append(won, commitlog.Source{Name: keys[i], Key: keys[i], Progress: progressOf(keys[i], seq+1)})
		case commitlog.Busy:
			busy = append(busy, keys[i])
		}
	}
	return won, busy
}

func progressOf(key string, seq int64) commitlog.Progress {
	return commitlog.Progress{Seq: seq, Size: int64(len(key)), Stamp: 1<<64 - 1, Digest: [16]byte{0: key[len(key)-1], 15: 7}, Steps: 9}
}

// advance commits keys with no rows.
func advance(t *testing.T, log *commitlog.Log, seq int64, keys ...string) {
	t.Helper()
	tx := must(log.Begin(t.Context(), commitlog.TxOptions{}))
	won, _ := claim(t, tx, seq, keys...)
	if len(won) != len(keys) {
		t.Fatalf("won %d of %d keys", len(won), len(keys))
	}
	check(t, tx.Commit(t.Context(), commitlog.Change{Sources: won}))
}

func expectSeq(t *testing.T, log *commitlog.Log, seq int64, keys ...string) {
	t.Helper()
	for i, got := range must(log.Progress(t.Context(), keys)) {
		if seq == 0 && got != (commitlog.Progress{}) || seq > 0 && got != progressOf(keys[i], seq) {
			t.Fatalf("%s is at %+v, want Seq %d", keys[i], got, seq)
		}
	}
}

func TestWritersShareOutFiles(t *testing.T) {
	inBubble(t, func(t *testing.T, shared *storetest.Faulty, _ *commitlog.Log) {
		names := fileNames(0, 200)
		var writers sync.WaitGroup
		for writer := range 8 {
			log, random := reopen(t, storetest.NewFaulty(shared, storetest.Delay(time.Duration(5+writer)*time.Millisecond))), rand.New(rand.NewPCG(1, uint64(writer)))
			writers.Go(func() {
				for todo := names; len(todo) > 0; {
					tx := must(log.Begin(t.Context(), commitlog.TxOptions{}))
					n := min(len(todo), 1+random.IntN(40))
					won, busy := claim(t, tx, 0, todo[:n]...)
					if len(won) == 0 || random.IntN(3) == 0 {
						check(t, tx.Abort(t.Context()))
						if check(t, log.Wait(t.Context(), busy)); len(won) > 0 {
							continue
						}
					} else {
						var rows []string
						for _, source := range won {
							rows = append(rows, source.Name)
						}
						check(t, tx.Commit(t.Context(), commitlog.Change{Sources: won, Files: []commitlog.DataFile{must(logtest.Stage(t.Context(), tx, "", rows...))}}))
					}
					todo = slices.Concat(todo[n:], busy)
				}
			})
		}
		writers.Go(func() {
			for range 5 {
				settleNow(t, reopen(t, shared))
			}
		})
		writers.Wait()
		logtest.Expect(t, shared, names...)
	})
}

func TestProgressOutlivesCheckpointsAndArchival(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		stale, odd := reopen(t, store), []string{"caf\xe9", "caf\xe8"}
		advance(t, log, 0, odd...)
		for from, size := 0, 20_000; size > 0; from, size = from+size, size/3 {
			advance(t, log, 0, fileNames(from, from+size)...)
			expectSeq(t, stale, 1, fileNames(from+size-1, from+size)...)
			archiveAll(t, log)
		}
		advance(t, stale, 1, fileNames(0, 3)...)
		for range 2 {
			for _, reader := range []*commitlog.Log{stale, reopen(t, store)} {
				expectSeq(t, reader, 2, fileNames(0, 3)...)
				expectSeq(t, reader, 1, append(fileNames(3, 29_995), odd...)...)
				expectSeq(t, reader, 0, fileNames(40_000, 40_100)...)
			}
			archiveAll(t, log)
		}
		if runs := logtest.Keys(t, store, ".hoodie/.ingest/progress/"); len(runs) > 4 {
			t.Errorf("the checkpoint is %v", runs)
		}
		tx := must(stale.Begin(t.Context(), commitlog.TxOptions{}))
		if won, busy := claim(t, tx, 0, fileNames(0, 100)...); len(won)+len(busy) > 0 {
			t.Errorf("loaded files: won %v, busy %v", won, busy)
		}
		check(t, tx.Abort(t.Context()))

		history := must(log.History(t.Context()))
		if sources := must(log.Sources(t.Context(), history[2])); len(sources) != 20_000 || sources[777].Name != fileNames(777, 778)[0] {
			t.Errorf("an archived commit has %d sources", len(sources))
		}
	})
}

func TestClaimsCostFewRequests(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		for i := range 20 {
			advance(t, reopen(t, store), 0, fmt.Sprint(i))
		}
		for keys, want := range map[int]int{1: 2, 10_000: 128} {
			tx := must(log.Begin(t.Context(), commitlog.TxOptions{}))
			store.TakeTrace()
			claim(t, tx, 0, fileNames(keys, 2*keys)...)
			if trace := store.TakeTrace(); len(trace) != want {
				t.Errorf("%d keys took %d requests", keys, len(trace))
			}
			check(t, tx.Abort(t.Context()))
		}
	})
}

func TestAClaimPassesFromASilentHolder(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		holderStore := storetest.NewFaulty(store, nil)
		holder, change := logtest.Begin(t, reopen(t, holderStore), "first")
		change.Sources, _ = claim(t, holder, 0, "file")
		time.Sleep(10 * time.Minute)

		tx := must(log.Begin(t.Context(), commitlog.TxOptions{}))
		if _, busy := claim(t, tx, 0, "file"); len(busy) != 1 {
			t.Fatal("a slow writer lost its claim")
		}
		check(t, tx.Abort(t.Context()))
		holderStore.SetHook(storetest.FailBefore(storage.ErrRefused))
		check(t, log.Wait(t.Context(), []string{"file"}))
		advance(t, log, 0, "file")

		holderStore.SetHook(nil)
		if err := holder.Commit(t.Context(), change); !errors.Is(err, commitlog.ErrAborted) {
			t.Errorf("the former holder got %v", err)
		}
		logtest.Expect(t, store)
	})
}

func TestAKilledHolderIsFinishedOrAbortedAtOnce(t *testing.T) {
	ended := exec.Command("true")
	check(t, ended.Run())
	for _, decided := range []bool{false, true} {
		inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
			process := log.Options().Process
			process.PID = ended.Process.Pid
			killedStore := storetest.NewFaulty(store, nil)
			killed, change := logtest.Begin(t, must(commitlog.Open(t.Context(), killedStore, commitlog.Options{Process: process})), "row")
			change.Sources, _ = claim(t, killed, 0, "file")
			killedStore.SetHook(storetest.FailBefore(storetest.ErrUnclear))
			if decided {
				killedStore.SetHook(storetest.Once(storetest.Reveal, "", storetest.FailBefore(storage.ErrRefused)))
			}
			if _, unknown := errors.AsType[*commitlog.UnknownError](killed.Commit(t.Context(), change)); !unknown {
				t.Fatal("the commit should have been cut off")
			}

			start := time.Now()
			tx, change := logtest.Begin(t, log, "row")
			won, busy := claim(t, tx, 0, "file")
			if len(busy) > 0 || (len(won) == 0) != decided || time.Since(start) > 0 {
				t.Fatalf("decided %t: won %v, busy %v", decided, won, busy)
			}
			if change.Sources = won; !decided {
				check(t, tx.Commit(t.Context(), change))
			}
			check(t, tx.Abort(t.Context()))
			logtest.Expect(t, store, "row")
		})
	}
}

func TestClaimSurvivesALostReply(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		for seq, op := range []storetest.Op{storetest.Create, storetest.Swap} {
			store.SetHook(storetest.Once(op, "claims/", storetest.LoseReply))
			advance(t, log, int64(seq), "file")
		}
		expectSeq(t, log, 2, "file")
	})
}

func TestACommitAdvancesOnlyWhatItClaimed(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *storetest.Faulty, log *commitlog.Log) {
		for _, sources := range [][]commitlog.Source{
			{{Key: "other", Progress: progressOf("other", 1)}},
			{{Key: "file"}},
			{{Key: "file", Progress: progressOf("file", 1)}, {Key: "file", Progress: progressOf("file", 1)}},
		} {
			tx := must(log.Begin(t.Context(), commitlog.TxOptions{}))
			claim(t, tx, 0, "file")
			if tx.Commit(t.Context(), commitlog.Change{Sources: sources}) == nil {
				t.Errorf("%v was committed", sources)
			}
		}
		expectSeq(t, log, 0, "file", "other")
	})
}

func TestADamagedCheckpointIsAnError(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		advance(t, log, 0, "file")
		settleNow(t, log)
		key := logtest.Keys(t, store, ".hoodie/.ingest/progress/")[0]
		data, _, err := store.Get(t.Context(), key)
		data[3]++
		check(t, errors.Join(err, store.Put(t.Context(), key, data)))
		if _, err := reopen(t, store).Progress(t.Context(), []string{"file"}); !strings.Contains(fmt.Sprint(err), "damaged") {
			t.Errorf("got %v", err)
		}
	})
}
