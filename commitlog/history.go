package commitlog

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"ingest/internal/storage"
)

// Entry is one completed instant.
type Entry struct {
	Instant, Action, Operation string
	Archived                   bool
	Writer                     Process             // zero for another engine
	Files                      []DataFile          // written, without column statistics
	Replaced                   map[string][]string // file ids, by partition
	Deleted                    int                 // files, by a clean
	Rows, Bytes, Rejected      int64
	Edit                       Operation // empty for an append, and for upkeep
	Counts                     Counts    // of an edit
	SourceCount                int

	details    *details
	avroSchema string
	retains    string // of a clean: the earliest commit that it left readable
}

func newEntry(r *record, archived bool) Entry {
	entry := Entry{Instant: r.Time, Action: string(r.Action), Archived: archived, Files: r.files()}
	for i, file := range entry.Files {
		entry.Files[i].Columns = nil
		entry.Rows += file.Rows
		entry.Bytes += file.Bytes
	}
	if d := r.details; d != nil {
		entry.Writer, entry.Rejected, entry.SourceCount = d.Writer, d.Rejected, d.SourceCount
		entry.Edit, entry.Counts = d.Edit, d.Counts
		entry.details = &details{SourceCount: d.SourceCount, Sources: d.Sources}
	}
	if r.Commit != nil {
		entry.Operation, entry.Replaced, entry.avroSchema = r.Commit.Operation, r.Commit.Replaced, avroSchemaIn(r)
	}
	if r.Clean != nil {
		entry.Deleted, entry.retains = int(r.Clean.Deleted), r.Clean.Retain
	}
	return entry
}

// eachActive reads completed instants, but for those that have been archived since they were listed.
func (l *Log) eachActive(ctx context.Context, completed []Instant, do func(*record)) error {
	for instants := range slices.Chunk(completed, maxInstantsAtOnce) {
		records := make([]*record, len(instants))
		err := l.fanOut(len(instants), func(i int) (err error) {
			if records[i], err = l.readRecord(ctx, instants[i]); errors.Is(err, storage.ErrNotFound) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
		for _, r := range filter(records, func(r *record) bool { return r != nil }) {
			do(r)
		}
	}
	return nil
}

// Recent returns at most the newest n completed instants of the active timeline, oldest first.
func (l *Log) Recent(ctx context.Context, n int) (entries []Entry, err error) {
	timeline, err := l.Timeline(ctx)
	if err != nil {
		return nil, err
	}
	timeline = filter(timeline, Instant.Completed)
	err = l.eachActive(ctx, timeline[max(len(timeline)-n, 0):], func(r *record) { entries = append(entries, newEntry(r, false)) })
	return entries, err
}

// History returns every completed instant, oldest first. It includes the archive of a version 6 table.
func (l *Log) History(ctx context.Context) ([]Entry, error) {
	entries, schemas := map[string]Entry{}, map[string]string{}
	add := func(r *record, archived bool) {
		entry := newEntry(r, archived)
		entry.avroSchema = cmp.Or(schemas[entry.avroSchema], entry.avroSchema) // one copy of each
		schemas[entry.avroSchema] = entry.avroSchema
		entries[entry.Instant+entry.Action] = entry
	}
	timeline, err := l.Timeline(ctx)
	if err != nil {
		return nil, err
	}
	if err := l.eachActive(ctx, filter(timeline, Instant.Completed), func(r *record) { add(r, false) }); err != nil {
		return nil, err
	}
	if err := l.readArchive(ctx, func(r *record) error { add(r, true); return nil }); err != nil {
		return nil, err
	}
	history := make([]Entry, 0, len(entries))
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		history = append(history, entries[key])
	}
	return history, nil
}
