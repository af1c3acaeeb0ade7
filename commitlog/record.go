package commitlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// detailsKey is the entry of an instant's extra metadata that holds its details.
const detailsKey = "ingest"

// details is what we add to Hudi's metadata. It stays with the instant in the archive.
type details struct {
	Format int     `json:"format"`
	Nonce  string  `json:"nonce"`
	Writer Process `json:"writer"`

	SourceCount int            `json:"sourceCount,omitempty"`
	Sources     []storedSource `json:"sources,omitempty"` // all of them, or none if they are in a side file
	Rejected    int64          `json:"rejected,omitempty"`
	Replaces    []string       `json:"replaces,omitempty"` // every earlier file of the groups that it replaces or rewrites
	Edit        Operation      `json:"edit,omitempty"`
	Counts      Counts         `json:"counts,omitzero"`
}

// detailsIn returns nil for the extra metadata of another engine.
func detailsIn(instant string, extra map[string]string) (*details, error) {
	text, ours := extra[detailsKey]
	if !ours {
		return nil, nil
	}
	d := new(details)
	return d, decode("instant "+instant, []byte(text), d, &d.Format)
}

// record is the metadata of a completed instant.
type record struct {
	hudi.Record
	details *details // nil for another engine's
}

func newRecord(source hudi.Record) (*record, error) {
	var extra map[string]string
	if source.Commit != nil {
		extra = source.Commit.Extra
	} else if source.Clean != nil {
		extra = source.Clean.Extra
	}
	d, err := detailsIn(source.Time, extra)
	return &record{source, d}, err
}

func parseRecord(instant string, action hudi.Action, data []byte) (_ *record, err error) {
	source := hudi.Record{Time: instant, Action: action}
	if action == hudi.Clean {
		source.Clean, err = hudi.ParseClean(data)
	} else {
		source.Commit, err = hudi.ParseCommit(data)
	}
	if err != nil {
		return nil, err
	}
	return newRecord(source)
}

// maxCachedRecordBytes bounds the metadata that a Log keeps in memory.
const maxCachedRecordBytes = 16 << 20

// readRecord reads a completed instant. It fails with storage.ErrNotFound once that has left the timeline.
func (l *Log) readRecord(ctx context.Context, instant Instant) (*record, error) {
	if !instant.Action.ChangesRows() && instant.Action != hudi.Clean {
		return &record{Time: instant.Time, Action: instant.Action}, nil
	}
	l.mu.Lock()
	cached := l.records[instant.completedKey]
	l.mu.Unlock()
	if cached != nil {
		return cached, nil
	}

	data, _, err := l.store.Get(ctx, instant.completedKey)
	if errors.Is(err, storage.ErrNotFound) && instant.Time <= l.knownHead().Archived {
		return nil, fmt.Errorf("%w: %w", ErrOvertaken, err)
	} else if err != nil {
		return nil, err
	}
	r, err := parseRecord(instant.Time, instant.Action, data)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", instant.completedKey, err)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.recordBytes += len(data); l.recordBytes > maxCachedRecordBytes {
		clear(l.records)
		l.recordBytes = len(data)
	}
	l.records[instant.completedKey] = r
	return r, nil
}

func (l *Log) readRecords(ctx context.Context, instants []Instant) ([]*record, error) {
	records := make([]*record, len(instants))
	return records, l.fanOut(len(instants), func(i int) (err error) {
		records[i], err = l.readRecord(ctx, instants[i])
		return err
	})
}

// files returns the base files that the instant wrote.
func (r *record) files() []DataFile {
	if r.Commit == nil {
		return nil
	}
	var files []DataFile
	for _, partition := range slices.Sorted(maps.Keys(r.Commit.Stats)) {
		for _, stat := range r.Commit.Stats[partition] {
			if stat.Path == "" { // Hudi records a failed or empty write this way
				continue
			}
			file := DataFile{Partition: partition, FileID: stat.FileID, Path: stat.Path, Instant: r.Time, Bytes: stat.FileBytes, Rows: stat.Rows}
			if json.Unmarshal(stat.Columns, &file.Columns) != nil {
				file.Columns = nil // without bounds a reader only prunes less
			}
			files = append(files, file)
		}
	}
	return files
}

// fileGroup identifies the versions of one base file.
type fileGroup struct{ partition, id string }

func groupOf(file DataFile) fileGroup { return fileGroup{file.Partition, file.FileID} }

// replacedBy returns the file groups that records replace.
func replacedBy(records ...*record) map[fileGroup]bool {
	groups := map[fileGroup]bool{}
	for _, r := range records {
		if r.Commit == nil {
			continue
		}
		for partition, ids := range r.Commit.Replaced {
			for _, id := range ids {
				groups[fileGroup{partition, id}] = true
			}
		}
	}
	return groups
}
