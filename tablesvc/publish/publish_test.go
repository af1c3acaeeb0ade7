package publish_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc"
	"ingest/tablesvc/publish"
)

const retention = time.Minute

// backlog leaves a round with commits to publish, files to cluster, versions to expire and files to clean.
func (w *world) backlog() {
	w.append(3)
	w.once()
	w.upsert()
	w.once()
	time.Sleep(2 * retention)
	w.append(3)
	w.upsert()
}

func concernsPublishing(request storetest.Request) bool {
	return strings.Contains(request.Key, "published/") || strings.Contains(request.Key, "metadata/") || strings.Contains(request.Key, "_delta_log/")
}

// atRequests runs a story once for every so many of the requests that a round makes for publishing.
// The story's hook applies to that request and to all later ones of its process.
func atRequests(t *testing.T, first, stride int, story func(w *world, round func(storetest.Hook))) {
	for at, reached := 1+first%stride, true; reached && !t.Failed(); at += stride {
		var count atomic.Int64
		inWorld(t, retention, func(w *world) {
			w.backlog()
			story(w, func(hook storetest.Hook) {
				log, store := w.process()
				store.SetHook(func(ctx context.Context, request storetest.Request, send func() error) error {
					if concernsPublishing(request) && count.Add(1) == int64(at) {
						w.Log("at", request)
					}
					if count.Load() >= int64(at) {
						return hook(ctx, request, send)
					}
					return send()
				})
				_, _ = tablesvc.New(log, tablesvc.Options{Clusterer: w}).Once(w.Context()) // it may well fail
			})
		})
		if reached = count.Load() >= int64(at); !reached && at < 50 {
			t.Fatalf("a round made only %d requests", at)
		}
	}
}

// expectTidy lets everything expire, and checks that nothing else is left.
func (w *world) expectTidy() {
	w.Helper()
	w.upsert()
	for range 2 {
		w.once()
		time.Sleep(2 * retention)
	}
	w.once()
	w.expectCurrent()
	live, stored := w.snapshots(), slices.DeleteFunc(w.keys(""), func(key string) bool { return strings.Contains(key, "/") || key[0] == '.' })
	lists := slices.DeleteFunc(w.keys("metadata/"), func(key string) bool { return !strings.HasSuffix(key, "-snap.avro") })
	if len(live) != 1 || len(lists) != 1 || !slices.Equal(stored, live[0]) || len(w.keys("_delta_log/0")) != 2 || len(w.keys(".hoodie/.ingest/published/drafts/")) > 0 {
		w.Fatalf("left over: %q", w.keys(""))
	}
}

func TestDeaths(t *testing.T)   { deaths(t, 7) }
func TestSleepers(t *testing.T) { sleepers(t, 7) }

func TestSoakADeathOrASleeperAtEveryRequest(t *testing.T) {
	soak(t)
	deaths(t, 1)
	sleepers(t, 1)
}

func soak(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
}

func deaths(t *testing.T, stride int) {
	for i, lands := range []bool{false, true} {
		atRequests(t, 2*i, stride, func(w *world, round func(storetest.Hook)) {
			var dead atomic.Bool
			round(func(_ context.Context, _ storetest.Request, send func() error) error {
				if !dead.Swap(true) && lands {
					_ = send() // its reply is lost
				}
				return storage.ErrRefused
			})
			w.expectWhole()
			time.Sleep(2 * retention)
			w.once()
			w.expectCurrent()
			w.expectTidy()
		})
	}
}

// A sleeper's context is not cancelled: it wakes up sure that it is the designated writer.
func sleepers(t *testing.T, stride int) {
	turnOffAndOn := func(w *world) {
		w.configure("publish", "off")
		w.once()
		w.configure("publish", "iceberg,delta")
		w.once()
	}
	for i, meanwhile := range []func(*world){(*world).expectTidy, turnOffAndOn} {
		atRequests(t, 4+2*i, stride, func(w *world, round func(storetest.Hook)) {
			woken, done := make(chan struct{}), make(chan struct{})
			go func() {
				defer close(done)
				round(func(_ context.Context, _ storetest.Request, send func() error) error {
					<-woken
					return send()
				})
			}()
			time.Sleep(2 * retention)
			w.append(1)
			meanwhile(w)
			close(woken)
			<-done
			w.expectCurrent()
			w.expectTidy()
		})
	}
}

func TestCleaningWaitsForAFormatThatFails(t *testing.T) {
	inWorld(t, retention, func(w *world) {
		w.append(1)
		w.once()
		replaced := w.upsert()
		time.Sleep(2 * retention)
		log, store := w.process()
		store.SetHook(func(_ context.Context, request storetest.Request, send func() error) error {
			if strings.Contains(request.Key, "drafts/delta") {
				return storage.ErrRefused
			}
			return send()
		})
		for range 3 {
			if _, err := tablesvc.New(log, tablesvc.Options{}).Once(w.Context()); err == nil || !strings.Contains(err.Error(), "publishing: delta") {
				w.Fatalf("want Delta to fail, got %v", err)
			}
			time.Sleep(2 * retention)
		}
		w.expectWhole()
		lags := logtest.Must(tablesvc.Inspect(w.Context(), w.log)).Publishing
		if len(lags) != 2 || lags[0] != (publish.Lag{Name: "iceberg"}) || lags[1].Commits != 1 {
			w.Fatalf("lags: %+v", lags)
		}
		if _, err := tablesvc.New(log, tablesvc.Options{}).Purge(w.Context()); err == nil || !w.has(replaced) {
			w.Fatalf("a purge went past Delta: %v", err)
		}
		// A query that began just before Delta caught up has the whole retention.
		if w.once(); !w.has(replaced) {
			w.Fatal("cleaned at once")
		}
		w.expectTidy()
	})
}

func TestCatchingUpPastTheArchive(t *testing.T) {
	inWorld(t, retention, func(w *world) {
		w.append(2)
		w.once()
		for range 40 {
			w.append(1)
		}
		logtest.Must(w.log.Settle(w.Context(), w.log.Activity().Newest))
		logtest.Check(w, w.log.Archive(w.Context(), logtest.Must(w.log.PlanArchive(w.Context(), 5))))
		w.upsert()
		w.once()
		w.expectCurrent()
		w.expectTidy()
	})
}

func TestACommitThatFinishesLate(t *testing.T) {
	inWorld(t, retention, func(w *world) {
		slow := logtest.Must(w.log.Begin(w.Context(), commitlog.TxOptions{}))
		w.append(1)
		w.once()
		w.expectCurrent()
		logtest.Check(w, slow.Commit(w.Context(), commitlog.Change{Files: []commitlog.DataFile{logtest.Must(w.stage(w.Context(), slow, "slow-0"))}}))
		w.once()
		w.expectCurrent()
	})
}

func TestMetadataStaysBounded(t *testing.T) {
	inWorld(t, 7*24*time.Hour, func(w *world) {
		service := tablesvc.New(w.log, tablesvc.Options{})
		for range 260 {
			w.append(1)
			time.Sleep(5 * time.Second)
			logtest.Must(service.Round(w.Context()))
		}
		snapshots, versions := len(w.snapshots()), len(w.deltaVersions())
		if snapshots != 100 || versions < 100 || versions > 110 || len(w.keys("metadata/")) > 450 || len(w.keys("_delta_log/")) > 125 {
			w.Errorf("%d snapshots in %d files, %d versions in %d", snapshots, len(w.keys("metadata/")), versions, len(w.keys("_delta_log/")))
		}
		logtest.Must(service.Purge(w.Context()))
		w.expectCurrent()
		if keys := w.keys("metadata/"); len(keys) > 16 {
			w.Errorf("manifests were not merged: %q", keys)
		}
	})
}

func TestPurgeLeavesNoTraceOfAFile(t *testing.T) {
	inWorld(t, 0, func(w *world) {
		w.append(2)
		w.once()
		replaced := w.upsert()
		w.append(1)
		if remaining := logtest.Must(tablesvc.New(w.log, tablesvc.Options{}).Purge(w.Context())); len(remaining) > 0 || w.has(replaced) {
			w.Fatalf("remaining: %q", remaining)
		}
		w.expectCurrent()
		for _, key := range w.keys("_delta_log/") {
			for line := range bytes.Lines(w.get(key)) {
				if bytes.Contains(line, []byte(replaced)) && !bytes.HasPrefix(line, []byte(`{"remove"`)) {
					w.Errorf("%s describes %s", key, replaced)
				}
			}
		}
		for _, key := range w.keys("metadata/") {
			if !strings.HasSuffix(key, "-m.avro") {
				continue
			}
			for _, entry := range w.avro(w.store.URL() + "/" + key) {
				file := entry["data_file"].(map[string]any)
				if bounds, _ := file["lower_bounds"].([]any); (len(bounds) > 0) == strings.HasSuffix(file["file_path"].(string), replaced) {
					w.Errorf("%s has %v", key, file)
				}
			}
		}
	})
}

func TestOtherProgramsMetadataIsLeftAlone(t *testing.T) {
	for _, key := range []string{"_delta_log/00000000000000000007.json", "metadata/v3.metadata.json"} {
		inWorld(t, retention, func(w *world) {
			logtest.Check(w, w.store.Put(w.Context(), key, []byte("theirs")))
			_, err := tablesvc.New(w.log, tablesvc.Options{}).Once(w.Context())
			if err == nil || !strings.Contains(err.Error(), key+" was written by another program") {
				w.Errorf("got %v", err)
			}
			w.configure("publish", "off")
			if w.once(); string(w.get(key)) != "theirs" {
				w.Errorf("%s was changed", key)
			}
		})
	}
}

func TestALoadReportsWhatItCannotPublish(t *testing.T) {
	inWorld(t, retention, func(w *world) {
		w.append(1)
		designated, _ := w.process()
		logtest.Must(tablesvc.New(designated, tablesvc.Options{Mode: tablesvc.On}).Round(w.Context()))
		w.append(1)
		for _, mode := range []tablesvc.Mode{tablesvc.Off, tablesvc.Auto} {
			if behind := logtest.Must(tablesvc.New(w.log, tablesvc.Options{Mode: mode}).CatchUp(w.Context())); len(behind) != 2 || behind[0].Commits != 1 {
				w.Errorf("mode %d: %+v", mode, behind)
			}
		}
		time.Sleep(time.Minute) // the lease lapses
		if behind := logtest.Must(tablesvc.New(w.log, tablesvc.Options{}).CatchUp(w.Context())); len(behind) > 0 {
			w.Errorf("%+v", behind)
		}
		w.expectCurrent()
	})
}

func TestAStreamPublishesBetweenRounds(t *testing.T) {
	inWorld(t, retention, func(w *world) {
		stop := tablesvc.New(w.log, tablesvc.Options{}).Start(w.Context())
		synctest.Wait()
		w.append(1)
		time.Sleep(2 * time.Second)
		w.expectCurrent()
		logtest.Check(w, stop(w.Context()))
	})
}

func TestAPlainTableMakesNoRequestForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := storetest.NewFaulty(storetest.NewMemory(), nil)
		log := logtest.Create(t, store, commitlog.Settings{})
		logtest.Append(t, log, "row")
		service := tablesvc.New(log, tablesvc.Options{})
		logtest.Must(service.Once(t.Context()))
		asked := slices.DeleteFunc(store.TakeTrace(), func(r storetest.Request) bool { return !concernsPublishing(r) })
		logtest.Must(service.CatchUp(t.Context()))
		if asked = append(asked, store.TakeTrace()...); len(asked) > 0 {
			t.Error(fmt.Sprint(asked))
		}
	})
}

func TestDeltaIsReadableWheneverItShowsNoLag(t *testing.T) {
	for requests, done := 1, false; !done; requests++ {
		inWorld(t, retention, func(w *world) {
			w.append(1)
			for _, formats := range []string{"delta", "off"} {
				w.configure("publish", formats)
				w.once()
			}
			w.configure("publish", "delta")
			log, store := w.process()
			var sent atomic.Int64
			store.SetHook(func(_ context.Context, _ storetest.Request, send func() error) error {
				if sent.Add(1) > int64(requests) {
					return storage.ErrRefused
				}
				return send()
			})
			_, err := publish.Run(w.Context(), log, publish.Options{Budget: batch.NewBudget(64 << 20)})
			if done = err == nil; logtest.Must(publish.Lags(w.Context(), w.log))[0].Commits == 0 && len(w.deltaVersions()) == 0 {
				w.Fatalf("after %d requests the log has only %q", requests, w.keys("_delta_log/"))
			}
		})
	}
}

func TestACatalogThatNeverHadTheTableDoesNotStopAPurge(t *testing.T) {
	catalog := httptest.NewServer(http.NotFoundHandler())
	defer catalog.Close()
	w := newWorld(t, storetest.NewMemory(), 0)
	w.configure("rest-catalog", catalog.URL+"?table=a.b")
	w.append(2)
	replaced := w.upsert()
	if remaining := logtest.Must(tablesvc.New(w.log, tablesvc.Options{Grace: time.Millisecond}).Purge(t.Context())); len(remaining) > 0 || w.has(replaced) {
		t.Fatalf("remaining: %q", remaining)
	}
}
