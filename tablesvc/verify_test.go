package tablesvc_test

import (
	"archive/zip"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/internal/testenv"
	"ingest/sink"
	"ingest/tablesvc"
)

func packer() tablesvc.Clusterer { return tablesvc.NewPacker(batch.NewBudget(64<<20), nil) }

func stageParquet(ctx context.Context, log *commitlog.Log, tx *commitlog.Tx, values []int64) ([]commitlog.DataFile, error) {
	budget := batch.NewBudget(64 << 20)
	writer, err := sink.New(ctx, sink.Options{Schema: tx.Schema(), Instant: tx.Instant(), Stage: tx.Stage, Key: log.Key(), Budget: budget})
	if err != nil {
		return nil, err
	}
	column := array.NewInt64Builder(budget)
	column.AppendValues(values, nil)
	if err := writer.Write(ctx, batch.Batch{Record: array.NewRecord(tx.Schema(), []arrow.Array{column.NewArray()}, int64(len(values)))}); err != nil {
		return nil, err
	}
	return writer.Finish(ctx)
}

func appendParquet(ctx context.Context, log *commitlog.Log, values ...int64) (commitlog.DataFile, error) {
	time.Sleep(10 * time.Millisecond)
	tx, err := log.Begin(ctx, commitlog.TxOptions{})
	if err != nil {
		return commitlog.DataFile{}, err
	}
	files, err := stageParquet(ctx, log, tx, values)
	if err != nil {
		return commitlog.DataFile{}, errors.Join(err, tx.Abort(ctx))
	}
	return files[0], tx.Commit(ctx, commitlog.Change{Files: files})
}

func verify(t *testing.T, log *commitlog.Log) tablesvc.Verification {
	t.Helper()
	result, err := tablesvc.Verify(t.Context(), log, batch.NewCheckedBudget(t, 64<<20), nil)
	logtest.Check(t, err)
	return result
}

func TestVerifyFindsEachFault(t *testing.T) {
	// The table has three files that were replaced and cleaned, two whose commits are archived, and newer ones.
	type table struct {
		*world
		replaced, archived, newest commitlog.DataFile
		replacedBytes              []byte
	}
	read := func(w table, key string) []byte {
		data, _, err := w.store.Get(w.Context(), key)
		logtest.Check(w, err)
		return data
	}
	put := func(w table, key string, data []byte) string {
		logtest.Check(w, w.store.Put(w.Context(), key, data))
		return key
	}
	remove := func(w table, key string) string {
		logtest.Check(w, w.store.Delete(w.Context(), key))
		return key
	}
	for _, c := range []struct {
		name   string
		damage func(table) (path string)
		kind   tablesvc.FaultKind
		says   string
	}{
		{"nothing", func(table) string { return "" }, "", ""},
		{"hidden files", func(w table) string { put(w, "_SUCCESS", nil); put(w, ".DS_Store", nil); return "" }, "", ""},
		{"deleted file", func(w table) string { return remove(w, w.newest.Path) }, tablesvc.Missing, "wrote 2 rows"},
		{"deleted file of an archived commit", func(w table) string { return remove(w, w.archived.Path) }, tablesvc.Missing, ""},
		{"deleted partition metadata", func(w table) string { return remove(w, hudi.PartitionMetadataName) }, tablesvc.Missing, "Spark"},
		{"cut file", func(w table) string { return put(w, w.newest.Path, read(w, w.newest.Path)[:100]) }, tablesvc.WrongSize, "100 bytes"},
		{"damaged page", func(w table) string {
			data := read(w, w.newest.Path)
			clear(data[4:60])
			return put(w, w.newest.Path, data)
		}, tablesvc.Unreadable, ""},
		{"another file", func(w table) string { return put(w, "export.parquet", nil) }, tablesvc.Stray, "not a data file"},
		{"copy of a file", func(w table) string {
			return put(w, hudi.BaseFileName("copy", w.newest.Instant), read(w, w.newest.Path))
		}, tablesvc.Stray, "readers see its rows"},
		{"file of no instant", func(w table) string { return put(w, hudi.BaseFileName("x", "29990101000000000"), nil) }, tablesvc.Stray, "no commit"},
		{"deleted commit", func(w table) string {
			remove(w, hudi.MetaFolder+w.newest.Instant+".commit")
			return w.newest.Path
		}, tablesvc.Stray, ".commit if that was lost"},
		{"replaced file put back", func(w table) string { return put(w, w.replaced.Path, w.replacedBytes) }, tablesvc.TimelineFault, "still see"},
		{"old commit put back", func(w table) string {
			put(w, hudi.MetaFolder+w.replaced.Instant+".commit", nil)
			return hudi.MetaFolder + w.replaced.Instant + ".commit"
		}, tablesvc.TimelineFault, "hides"},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, commitlog.Settings{Retention: time.Second}, func(world *world) {
				w := table{world: world}
				add := func(commits int) (last commitlog.DataFile) {
					for range commits {
						last = logtest.Must(appendParquet(w.Context(), w.log, 1, 2))
					}
					return last
				}
				w.replaced = add(3)
				w.replacedBytes = read(w, w.replaced.Path)
				w.once(packer())
				time.Sleep(time.Minute)
				w.archived, w.newest = add(1), add(22)
				w.once(nil)

				path := c.damage(w)
				log, _ := w.process()
				got := verify(w.T, log)
				if path == "" && (len(got.Faults) > 0 || got.Files != 24 || got.Rows != 52) {
					t.Errorf("a sound table gives %+v", got)
				}
				if path != "" && (len(got.Faults) != 1 || got.Faults[0].Kind != c.kind || got.Faults[0].Path != path || !strings.Contains(got.Faults[0].String(), c.says)) {
					t.Errorf("got %v, want %s %s", got.Faults, c.kind, path)
				}
			})
		})
	}
}

func TestVerifyFindsDuplicateKeys(t *testing.T) {
	definition := commitlog.Definition{Schema: logtest.Schema("id bigint"), Key: []string{"id"}}
	log := logtest.Must(commitlog.Create(t.Context(), storetest.NewMemory(), definition, commitlog.Options{}))
	logtest.Must(appendParquet(t.Context(), log, 2, 1, 3))
	logtest.Must(appendParquet(t.Context(), log, 12, 4))
	if got := verify(t, log); len(got.Faults) > 0 {
		t.Errorf("distinct keys give %v", got.Faults)
	}
	logtest.Must(appendParquet(t.Context(), log, 3, 5, 3))
	got := verify(t, log).Faults
	if len(got) != 2 || !strings.Contains(got[0].Detail, "2 rows") || got[1].Kind != tablesvc.DuplicateKey ||
		!strings.Contains(got[1].Detail, "id = 3;") || !strings.HasSuffix(got[1].Path, ".parquet") {
		t.Errorf("three rows with one key give %v", got)
	}
}

func TestVerifyRaisesNoAlarmBesideWritersAndServices(t *testing.T) {
	inWorld(t, commitlog.Settings{Retention: time.Second}, func(w *world) {
		slowly := func(delay time.Duration) *commitlog.Log {
			log, store := w.process()
			store.SetHook(storetest.Delay(delay))
			return log
		}
		var work sync.WaitGroup
		for _, delay := range []time.Duration{170 * time.Millisecond, 230 * time.Millisecond} {
			work.Go(func() {
				for log, i := slowly(delay), 0; i < 15; i++ {
					if _, err := appendParquet(w.Context(), log, 1); err != nil {
						t.Error(err)
					}
				}
			})
		}
		for _, delay := range []time.Duration{30, 110, 370} {
			work.Go(func() {
				for log, end := slowly(delay*time.Millisecond), time.Now().Add(30*time.Second); time.Now().Before(end); time.Sleep(time.Second) {
					result, err := tablesvc.Verify(w.Context(), log, batch.NewBudget(64<<20), nil)
					if err != nil || len(result.Faults) > 0 {
						t.Errorf("got %v, %v", result.Faults, err)
					}
				}
			})
		}
		var total tablesvc.Report
		stop := tablesvc.New(slowly(10*time.Millisecond), tablesvc.Options{
			Mode: tablesvc.On, Clusterer: packer(), Grace: time.Second, KeepCommits: 2,
			OnRound: func(report tablesvc.Report, _ error) {
				total.CleanedFiles += report.CleanedFiles
				total.Archived += report.Archived
			},
		}).Start(w.Context())
		work.Wait()
		logtest.Check(w, stop(w.Context()))
		if got := verify(w.T, w.log); got.Rows != 30 || total.CleanedFiles < 10 || total.Archived < 10 {
			t.Errorf("verified %+v after %+v", got, total)
		}
	})
}

func TestVerifyAcceptsSparksTables(t *testing.T) {
	for _, archive := range logtest.Must(filepath.Glob(filepath.Join(testenv.Testdata(t, "hudi"), "*.zip"))) {
		name, dir := strings.TrimSuffix(filepath.Base(archive), ".zip"), t.TempDir()
		packed := logtest.Must(zip.OpenReader(archive))
		logtest.Check(t, errors.Join(os.CopyFS(dir, packed), packed.Close()))
		store := logtest.Must(storage.Open(t.Context(), filepath.Join(dir, name), storage.Options{}))
		if name == "v6_nonpartitioned_rollback" { // merge-on-read
			continue
		}
		got := verify(t, logtest.Must(commitlog.Open(t.Context(), store, commitlog.Options{})))
		// Spark inserted one key of this table twice.
		if name == "v9_timebasedkeygen_epochmillis" {
			if len(got.Faults) != 1 || !strings.Contains(got.Faults[0].Detail, "txn_id = TXN-001") {
				t.Errorf("%s: %v", name, got.Faults)
			}
		} else if len(got.Faults) > 0 || (got.Rows == 0) != (name == "v6_empty") {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
