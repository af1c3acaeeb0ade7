package publish_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro/ocf"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/format/parquetwrite"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc"
)

// world is a table that is published in both formats. Its files all hold the same row, so a version
// is judged by which files it names; e2e has other programs read real rows.
type world struct {
	*testing.T
	store   storage.Store
	log     *commitlog.Log
	content []byte
}

func newWorld(t *testing.T, store storage.Store, retention time.Duration) *world {
	settings := commitlog.Settings{Retention: retention}
	logtest.Check(t, settings.Set("publish", "iceberg,delta"))
	w := &world{T: t, store: store, log: logtest.Create(t, store, settings)}
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, w.log.Schema(), strings.NewReader(`[{"id":1}]`))
	logtest.Check(t, err)
	var file bytes.Buffer
	writer := logtest.Must(parquetwrite.NewWriter(&file, w.log.Schema(), parquetwrite.Options{Budget: batch.NewBudget(64 << 20)}))
	logtest.Check(t, writer.Write(record))
	logtest.Check(t, writer.Close())
	w.content = file.Bytes()
	return w
}

// inWorld runs a test on fake time.
func inWorld(t *testing.T, retention time.Duration, test func(w *world)) {
	synctest.Test(t, func(t *testing.T) { test(newWorld(t, storetest.NewMemory(), retention)) })
}

func (w *world) stage(ctx context.Context, tx *commitlog.Tx, id string) (commitlog.DataFile, error) {
	file := commitlog.DataFile{FileID: id, Path: hudi.BaseFileName(id, tx.Instant()), Instant: tx.Instant(), Bytes: int64(len(w.content)), Rows: -1}
	upload, err := tx.Stage(ctx, file.Path)
	if err == nil {
		_, err = upload.Write(w.content)
	}
	if err == nil {
		file.Ticket, err = upload.Finish()
	}
	return file, err
}

func (w *world) append(files int) {
	time.Sleep(10 * time.Millisecond)
	tx := logtest.Must(w.log.Begin(w.Context(), commitlog.TxOptions{}))
	var change commitlog.Change
	for i := range files {
		change.Files = append(change.Files, logtest.Must(w.stage(w.Context(), tx, fmt.Sprint(tx.Instant(), "-", i))))
	}
	logtest.Check(w, tx.Commit(w.Context(), change))
}

// upsert writes a new version of the oldest file, and returns the path of the version before.
func (w *world) upsert() string {
	time.Sleep(10 * time.Millisecond)
	tx := logtest.Must(w.log.Edit(w.Context(), commitlog.EditOptions{Operation: commitlog.Upsert}))
	old := tx.Snapshot().Files[0]
	logtest.Check(w, tx.Commit(w.Context(), commitlog.Change{Files: []commitlog.DataFile{logtest.Must(w.stage(w.Context(), tx, old.FileID))}}))
	return old.Path
}

// Plan joins the three newest files.
func (w *world) Plan(files []commitlog.DataFile, _ commitlog.Settings) [][]commitlog.DataFile {
	if len(files) < 5 {
		return nil
	}
	return [][]commitlog.DataFile{files[len(files)-3:]}
}

func (w *world) Rewrite(ctx context.Context, _ *commitlog.Log, tx *commitlog.Tx, _ []commitlog.DataFile) ([]commitlog.DataFile, error) {
	file, err := w.stage(ctx, tx, tx.Instant()+"-0")
	return []commitlog.DataFile{file}, err
}

// process opens the table as another process does, one request at a time.
func (w *world) process() (*commitlog.Log, *storetest.Faulty) {
	store := storetest.NewFaulty(w.store, nil)
	return logtest.Must(commitlog.Open(w.Context(), store, commitlog.Options{Parallel: 1})), store
}

func (w *world) once() tablesvc.Report {
	w.Helper()
	time.Sleep(10 * time.Millisecond)
	log, _ := w.process()
	report, err := tablesvc.New(log, tablesvc.Options{Clusterer: w}).Once(w.Context())
	logtest.Check(w, err)
	return report
}

func (w *world) configure(key, value string) {
	logtest.Check(w, w.log.Configure(w.Context(), func(s *commitlog.Settings) error { return s.Set(key, value) }))
}

func (w *world) keys(prefix string) []string { return logtest.Keys(w, w.store, prefix) }

func (w *world) get(key string) []byte {
	w.Helper()
	data, _, err := w.store.Get(w.Context(), key)
	if err != nil {
		w.Fatalf("%s: %v", key, err)
	}
	return data
}

func (w *world) has(key string) bool {
	_, err := w.store.Stat(w.Context(), key)
	return err == nil
}

func (w *world) keyOf(url string) string {
	_, key, _ := strings.Cut(url, w.store.URL()+"/")
	return key
}

func (w *world) avro(url string) (records []map[string]any) {
	reader := logtest.Must(ocf.NewReader(bytes.NewReader(w.get(w.keyOf(url)))))
	for record := map[string]any{}; reader.Decode(&record) == nil; record = map[string]any{} {
		records = append(records, record)
	}
	return records
}

// snapshots returns the files of each Iceberg snapshot that a reader finds, oldest first.
func (w *world) snapshots() (versions [][]string) {
	if !w.has("metadata/version-hint.text") {
		return nil
	}
	var metadata struct {
		Snapshots []struct {
			List string `json:"manifest-list"`
		}
	}
	logtest.Check(w, json.Unmarshal(w.get(fmt.Sprintf("metadata/v%s.metadata.json", w.get("metadata/version-hint.text"))), &metadata))
	for _, snapshot := range metadata.Snapshots {
		var files []string
		for _, manifest := range w.avro(snapshot.List) {
			for _, entry := range w.avro(manifest["manifest_path"].(string)) {
				if entry["status"] != int32(2) {
					files = append(files, w.keyOf(entry["data_file"].(map[string]any)["file_path"].(string)))
				}
			}
		}
		versions = append(versions, slices.Sorted(slices.Values(files)))
	}
	return versions
}

type deltaAction struct {
	Add    *deltaFile `parquet:"add"`
	Remove *deltaFile `parquet:"remove"`
}

type deltaFile struct {
	Path string `parquet:"path,optional"`
}

// deltaVersions returns the files of each Delta version that a reader can build, oldest first.
func (w *world) deltaVersions() (versions [][]string) {
	var live map[string]bool
	previous := -1
	for _, key := range w.keys("_delta_log/0") {
		var version int
		logtest.Must(fmt.Sscanf(path.Base(key), "%d", &version))
		var actions []deltaAction
		if data := w.get(key); strings.HasSuffix(key, ".parquet") {
			live, actions = map[string]bool{}, logtest.Must(parquet.Read[deltaAction](bytes.NewReader(data), int64(len(data))))
		} else if version == previous || version > 0 && live == nil {
			continue
		} else if version != previous+1 {
			w.Fatalf("the log lacks version %d", previous+1)
		} else {
			for line := range bytes.Lines(data) {
				actions = append(actions, deltaAction{})
				logtest.Check(w, json.Unmarshal(line, &actions[len(actions)-1]))
			}
		}
		if version == 0 {
			live = map[string]bool{}
		}
		for _, action := range actions {
			file := cmp.Or(action.Add, action.Remove)
			if file == nil {
				continue
			}
			name := logtest.Must(url.PathUnescape(file.Path))
			if live[name] == (action.Add != nil) {
				w.Fatalf("%s adds %s twice, or removes it without cause", key, name)
			} else if live[name] = true; action.Add == nil {
				delete(live, name)
			}
		}
		previous, versions = version, append(versions, slices.Sorted(maps.Keys(live)))
	}
	return versions
}

// expectWhole checks that every version that readers can find has all of its files.
func (w *world) expectWhole() {
	w.Helper()
	for _, file := range slices.Concat(slices.Concat(w.snapshots(), w.deltaVersions())...) {
		if !w.has(file) {
			w.Fatalf("a published version needs %s, which is gone", file)
		}
	}
}

// expectCurrent also checks that the newest versions are the Hudi table.
func (w *world) expectCurrent() {
	w.Helper()
	w.expectWhole()
	var want []string
	for _, file := range logtest.Must(w.log.Snapshot(w.Context(), commitlog.SnapshotOptions{})).Files {
		want = append(want, file.Path)
	}
	slices.Sort(want)
	for name, versions := range map[string][][]string{"Iceberg": w.snapshots(), "Delta": w.deltaVersions()} {
		if len(versions) == 0 || !slices.Equal(versions[len(versions)-1], want) {
			w.Fatalf("%s has %.900s\nand should end with %.900s", name, fmt.Sprint(versions), fmt.Sprint(want))
		}
	}
}
