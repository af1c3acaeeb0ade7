// Package logtest writes and reads tables for tests of the protocol. A data file holds its rows as
// lines of text, each "instant value", so no Parquet is involved.
package logtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/schema"
	"ingest/internal/storage"
)

// Must returns a value, and panics on an error.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Schema parses a schema and numbers its fields.
func Schema(text string) *arrow.Schema { return schema.AssignIDs(Must(schema.Parse(text))) }

// Create makes a table with one column, or opens it.
func Create(t testing.TB, store storage.Store, settings commitlog.Settings) *commitlog.Log {
	t.Helper()
	log, err := commitlog.Create(t.Context(), store, commitlog.Definition{Schema: Schema("id bigint"), Settings: settings}, commitlog.Options{})
	Check(t, err)
	return log
}

var fileCount atomic.Int64

// Stage stages one file of new rows.
func Stage(ctx context.Context, tx *commitlog.Tx, partition string, values ...string) (commitlog.DataFile, error) {
	return StageVersion(ctx, tx, commitlog.DataFile{Partition: partition}, values...)
}

// StageVersion stages new rows as the next version of a file.
func StageVersion(ctx context.Context, tx *commitlog.Tx, old commitlog.DataFile, values ...string) (commitlog.DataFile, error) {
	var text strings.Builder
	for _, value := range values {
		fmt.Fprintf(&text, "%s %s\n", tx.Instant(), value)
	}
	return stageText(ctx, tx, old.Partition, old.FileID, text.String())
}

func stageText(ctx context.Context, tx *commitlog.Tx, partition, id, text string) (commitlog.DataFile, error) {
	file := commitlog.DataFile{Partition: partition, FileID: cmp.Or(id, fmt.Sprintf("f%d-0", fileCount.Add(1))), Instant: tx.Instant(),
		Bytes: int64(len(text)), Rows: int64(strings.Count(text, "\n"))}
	file.Path = hudi.BaseFilePath(partition, file.FileID, tx.Instant())
	upload, err := tx.Stage(ctx, file.Path)
	if err != nil {
		return file, err
	}
	if _, err = upload.Write([]byte(text)); err == nil {
		file.Ticket, err = upload.Finish()
	}
	return file, err
}

// Begin starts a commit and stages one file in it.
func Begin(t testing.TB, log *commitlog.Log, values ...string) (*commitlog.Tx, commitlog.Change) {
	t.Helper()
	tx, err := log.Begin(t.Context(), commitlog.TxOptions{})
	Check(t, err)
	file, err := Stage(t.Context(), tx, "", values...)
	Check(t, err)
	return tx, commitlog.Change{Files: []commitlog.DataFile{file}}
}

// Append commits one file, and returns the instant.
func Append(t testing.TB, log *commitlog.Log, values ...string) string {
	t.Helper()
	tx, change := Begin(t, log, values...)
	Check(t, tx.Commit(t.Context(), change))
	return tx.Instant()
}

// Join is a rewrite that puts a group's rows in one file.
func Join(ctx context.Context, store storage.Store, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
	texts := make([][]byte, len(group))
	var reads errgroup.Group
	reads.SetLimit(32)
	for i, file := range group {
		reads.Go(func() (err error) {
			texts[i], _, err = store.Get(ctx, file.Path)
			return err
		})
	}
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	file, err := stageText(ctx, tx, group[0].Partition, "", string(slices.Concat(texts...)))
	return []commitlog.DataFile{file}, err
}

// Values returns the sorted rows of files that a reader at a cursor has not had.
func Values(t testing.TB, store storage.Store, files []commitlog.DataFile, since commitlog.Cursor) []string {
	t.Helper()
	var values []string
	for _, file := range files {
		if !since.MayHaveNew(file) {
			continue
		}
		data, _, err := store.Get(t.Context(), file.Path)
		Check(t, err)
		for line := range strings.Lines(string(data)) {
			if instant, value, _ := strings.Cut(strings.TrimSpace(line), " "); !since.Seen(instant) {
				values = append(values, value)
			}
		}
	}
	slices.Sort(values)
	return values
}

// Expect checks that our reader, and one that knows only Hudi's rule, each see exactly these rows.
func Expect(t testing.TB, store storage.Store, want ...string) {
	t.Helper()
	want = slices.Sorted(slices.Values(want))
	log, err := commitlog.Open(t.Context(), store, commitlog.Options{})
	Check(t, err)
	snapshot, err := log.Snapshot(t.Context(), commitlog.SnapshotOptions{})
	Check(t, err)
	for reader, files := range map[string][]commitlog.DataFile{"ingest": snapshot.Files, "Hudi": visibleToHudi(t, store)} {
		if got := Values(t, store, files, commitlog.Cursor{}); !slices.Equal(got, want) {
			t.Fatalf("%s sees %d rows, want %d:\n got %.400s\nwant %.400s", reader, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}

// Keys returns the keys under a prefix.
func Keys(t testing.TB, store storage.Store, prefix string) (keys []string) {
	t.Helper()
	for object, err := range store.List(t.Context(), storage.ListOptions{Prefix: prefix}) {
		Check(t, err)
		keys = append(keys, object.Key)
	}
	return keys
}

// visibleToHudi shows a file if its instant is completed or older than the first completed one,
// no completed replacecommit names it, and it has no such newer version.
func visibleToHudi(t testing.TB, store storage.Store) []commitlog.DataFile {
	completed, replaced, first := map[string]bool{}, map[string]bool{}, ""
	for _, key := range Keys(t, store, ".hoodie/2") {
		instant, action, _ := strings.Cut(strings.TrimPrefix(key, ".hoodie/"), ".")
		if completed[instant] = completed[instant] || action == "commit" || action == "replacecommit"; first == "" && completed[instant] {
			first = instant
		}
		if action == "replacecommit" {
			data, _, err := store.Get(t.Context(), key)
			Check(t, err)
			for _, ids := range Must(hudi.ParseCommit(data)).Replaced {
				for _, id := range ids {
					replaced[id] = true
				}
			}
		}
	}
	newest := map[string]commitlog.DataFile{}
	for _, key := range Keys(t, store, "") {
		id, instant, ok := hudi.ParseBaseFileName(key[strings.LastIndexByte(key, '/')+1:])
		if ok && !replaced[id] && (completed[instant] || instant < first) && instant > newest[id].Instant {
			newest[id] = commitlog.DataFile{Path: key, Instant: instant}
		}
	}
	return slices.Collect(maps.Values(newest))
}
