package ingest

import (
	"context"
	"encoding/json"
	"io"
	"math/bits"
	"slices"

	"ingest/commitlog"
)

// What an Overview holds at most.
const (
	overviewCommits  = 300
	overviewRejected = 20
	// overviewRejectedBytes of a commit's quarantined rows are read.
	overviewRejectedBytes = 256 << 10
)

// Overview is what a status page shows of a table.
type Overview struct {
	Status
	// Recent holds the newest entries of the active timeline, oldest first, without their sources.
	Recent []LogEntry `json:"recent"`
	// FileSizes counts the live files by size: entry n those under 2^n bytes that no earlier entry has.
	FileSizes []int `json:"file_sizes"`
	// Rejected holds some of the rows that were quarantined last.
	Rejected []RejectedRow `json:"rejected"`
}

// Overview costs a little more than Status, whatever the table's age.
func (t *Table) Overview(ctx context.Context) (view Overview, err error) {
	view = Overview{Recent: []LogEntry{}, FileSizes: []int{}, Rejected: []RejectedRow{}}
	snapshot, err := t.log.Snapshot(ctx, commitlog.SnapshotOptions{Stats: true})
	if err != nil {
		return view, err
	}
	if view.Status, err = t.statusAt(ctx, snapshot); err != nil {
		return view, err
	}
	for _, file := range snapshot.Files {
		size := bits.Len64(uint64(file.Bytes))
		view.FileSizes = append(view.FileSizes, make([]int, max(size+1-len(view.FileSizes), 0))...)
		view.FileSizes[size]++
	}
	recent, err := t.log.Recent(ctx, overviewCommits)
	if err != nil {
		return view, err
	}
	for _, entry := range recent {
		view.Recent = append(view.Recent, newLogEntry(entry))
	}
	files, err := snapshot.SideFiles(ctx, rejectedKind)
	for _, side := range slices.Backward(files) {
		if err != nil || len(view.Rejected) == overviewRejected {
			break
		}
		view.Rejected, err = t.appendSomeRejected(ctx, view.Rejected, side)
	}
	return view, err
}

func (t *Table) appendSomeRejected(ctx context.Context, rows []RejectedRow, side commitlog.SideFile) ([]RejectedRow, error) {
	file, err := t.store.Open(ctx, side.Info)
	if err != nil {
		return rows, err
	}
	defer func() { _ = file.Close() }() // it was only read
	lines := json.NewDecoder(io.NewSectionReader(file, 0, min(side.Size, overviewRejectedBytes)))
	for row := (RejectedRow{}); len(rows) < overviewRejected && lines.Decode(&row) == nil; row = (RejectedRow{}) {
		rows = append(rows, row)
	}
	return rows, nil
}
