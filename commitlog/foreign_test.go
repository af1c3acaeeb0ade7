package commitlog_test

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/commitlog/logtest"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/internal/testenv"
)

// sparkTable copies one of the public tables into memory.
func sparkTable(t *testing.T, name string) storage.Store {
	archive := must(zip.OpenReader(testenv.Testdata(t, "hudi/"+name+".zip")))
	store := storetest.NewMemory()
	for _, file := range archive.File {
		if key, inside := strings.CutPrefix(file.Name, name+"/"); inside && !file.FileInfo().IsDir() {
			check(t, store.Put(t.Context(), key, must(fs.ReadFile(archive, file.Name))))
		}
	}
	check(t, archive.Close())
	return store
}

func TestSnapshotsOfSparksTables(t *testing.T) {
	for name, want := range map[string]struct {
		live, stored, rows int
		column, readOnly   string
	}{
		"v6_empty":                                    {0, 0, 0, "isActive boolean", ""},
		"v6_nonpartitioned":                           {1, 2, 4, "decimalField decimal(10,5)", ""},
		"v6_complexkeygen_hivestyle":                  {3, 4, 4, "mapField map<", ""},
		"v6_simplekeygen_hivestyle_no_metafields":     {3, 3, 4, "timestampField timestamp", "meta columns"},
		"v6_simplekeygen_nonhivestyle_overwritetable": {1, 5, 1, "arrayField array<struct<", ""},
		"v8_nonpartitioned":                           {1, 2, 4, "dateField date", "ingest writes version 6"},
		"v8_complexkeygen_hivestyle":                  {3, 4, 4, "binaryField binary", "ingest writes version 6"},
		"v9_txns_simple_nometa":                       {5, 17, 12, "txn_id string", "ingest writes version 6"},
		"v9_txns_nonpart_meta":                        {2, 11, 14, "txn_id string", "metadata table"},
		"v9_timebasedkeygen_epochmillis":              {7, 9, 6, "ts_millis string", "metadata table"},
	} {
		t.Run(name, func(t *testing.T) {
			log := reopen(t, sparkTable(t, name))
			snapshot := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{Stats: true}))
			rows := 0
			for _, file := range snapshot.Files {
				rows += int(file.Rows)
			}
			if live := len(snapshot.Files); live != want.live || live+len(snapshot.Unused) != want.stored || rows != want.rows {
				t.Errorf("%d live files and %d others, %d rows", live, len(snapshot.Unused), rows)
			}
			if columns := schema.Format(snapshot.Schema); !strings.Contains(columns, want.column) || strings.Contains(columns, "_hoodie") {
				t.Errorf("the schema is %s", columns)
			}
			err := log.Prepare(t.Context())
			if errors.Is(err, commitlog.ErrReadOnly) != (want.readOnly != "") || !strings.Contains(fmt.Sprint(err), want.readOnly) {
				t.Errorf("Prepare: %v", err)
			}
			if taken := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{Stats: true})); !cmp.Equal(taken.Files, snapshot.Files) ||
				err == nil && !schema.Equal(log.Schema(), snapshot.Schema) {
				t.Errorf("once taken over: %v, %s", taken.Files, log.Schema())
			}
			for _, entry := range must(log.History(t.Context())) { // nothing was cleaned
				past := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{AsOf: entry.Instant}))
				if len(entry.Files) > 0 && past.Files[len(past.Files)-1].Instant != entry.Instant {
					t.Errorf("as of %s: %v", entry.Instant, past.Files)
				}
			}
		})
	}
}

func TestAsOfNoticesThatSparkCleanedAnOlderVersion(t *testing.T) {
	store := sparkTable(t, "v8_nonpartitioned")
	log := reopen(t, store)
	old := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Unused[0]
	check(t, store.Delete(t.Context(), old.Path))
	if _, err := log.Snapshot(t.Context(), commitlog.SnapshotOptions{AsOf: old.Instant}); !errors.Is(err, commitlog.ErrFilesGone) {
		t.Errorf("got %v", err)
	}
}

func TestMergeOnReadIsRefused(t *testing.T) {
	if _, err := commitlog.Open(t.Context(), sparkTable(t, "v6_nonpartitioned_rollback"), commitlog.Options{}); !strings.Contains(fmt.Sprint(err), "merge-on-read") {
		t.Errorf("got %v", err)
	}
}

// asSpark writes a version of a file group as Spark does: the file first, and a schema with no notes of ours.
func asSpark(t *testing.T, store storage.Store, at time.Time, fileID, row string, completed bool) string {
	instant := hudi.InstantAt(at)
	path := hudi.BaseFileName(fileID, instant)
	files := map[string][]byte{path: []byte(instant + " " + row + "\n"), ".hoodie/" + instant + ".commit.requested": nil, ".hoodie/" + instant + ".inflight": nil}
	if completed {
		files[".hoodie/"+instant+".commit"] = must(json.Marshal(hudi.CommitMetadata{
			Stats: map[string][]hudi.WriteStat{"": {{FileID: fileID, Path: path, Rows: 1}}},
			Extra: map[string]string{"schema": `{"type":"record","name":"r","fields":[{"name":"note","type":["null","string"]},{"name":"id","type":["null","long"]}]}`},
		}))
	}
	for key, data := range files {
		check(t, store.Put(t.Context(), key, data))
	}
	return instant
}

func TestSparksCommitsAmongOursAreAdopted(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		logtest.Append(t, log, "ours")
		updated := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Files[0]
		theirs := asSpark(t, store, time.Now().Add(time.Hour), updated.FileID, "updated", true)
		want := logtest.Schema("id bigint, note string")
		if got := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Schema; !got.Equal(want) {
			t.Errorf("before our next commit the schema is %s", got)
		}

		log = reopen(t, store)
		if next := logtest.Append(t, log, "next"); next <= theirs || !log.Schema().Equal(want) {
			t.Errorf("%s follows %s, with the schema %s", next, theirs, log.Schema())
		}
		snapshot := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{}))
		must(log.Cluster(t.Context(), snapshot, [][]commitlog.DataFile{snapshot.Files}, join(store)))
		logtest.Append(t, log, "last")
		settleNow(t, log)
		if deleted := must(log.Clean(t.Context(), "9")); deleted != 3 {
			t.Errorf("cleaned %d files, and not both versions of the updated one", deleted)
		}
		logtest.Append(t, log)
		archiveAll(t, log)
		logtest.Expect(t, store, "updated", "next", "last")
	})
}

func TestSparksPendingInstantIsLeftAlone(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		time.Sleep(time.Second)
		pending := asSpark(t, store, time.Now(), "theirs-0", "pending", false)
		time.Sleep(24 * time.Hour)
		logtest.Append(t, log, "ours")
		if result := settleNow(t, log); result.Aborted > 0 || result.Blocker == nil || result.Blocker.Instant != pending || !result.Blocker.Foreign {
			t.Errorf("got %+v", result)
		}
		logtest.Expect(t, store, "ours")
	})
}
