package tablesvc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/tablesvc/publish"
)

// FaultKind sorts what Verify finds.
type FaultKind string

// The kinds of fault.
const (
	Missing       FaultKind = "missing"
	Stray         FaultKind = "stray"
	WrongSize     FaultKind = "wrong-size"
	Unreadable    FaultKind = "unreadable"
	TimelineFault FaultKind = "timeline"
	DuplicateKey  FaultKind = "duplicate-key"
)

// Fault is one thing wrong with a table.
type Fault struct {
	Kind   FaultKind `json:"kind"`
	Path   string    `json:"path"` // from the table's root
	Detail string    `json:"detail"`
}

func (f Fault) String() string { return fmt.Sprintf("%s: %s: %s", f.Kind, f.Path, f.Detail) }

// Verification is what Verify read, and what it found.
type Verification struct {
	Commits int     `json:"commits"`
	Files   int     `json:"files"`
	Rows    int64   `json:"rows"`
	Bytes   int64   `json:"bytes"`
	Faults  []Fault `json:"faults"`
}

// Verify checks a table's history against its files, decodes every live one, and compares the keys. It changes nothing.
// It reads the history before and after, and reports only what is wrong by both,
// so writers and services may run beside it.
func Verify(ctx context.Context, log *commitlog.Log, budget *batch.Budget, spill *batch.SpillDir) (Verification, error) {
	v := &verifier{log: log, store: log.Store(), result: Verification{Faults: []Fault{}}}
	if err := v.survey(ctx); err != nil {
		return Verification{}, err
	}
	damage, err := v.decodeFiles(ctx, budget, spill)
	if err != nil {
		return Verification{}, err
	}
	if err := v.surveyAgain(ctx); err != nil {
		return Verification{}, err
	}
	v.checkLiveFiles(damage)
	if err := v.checkTimeline(ctx); err != nil {
		return Verification{}, err
	}
	if err := v.checkOtherFiles(ctx); err != nil {
		return Verification{}, err
	}
	slices.SortFunc(v.result.Faults, func(a, b Fault) int { return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Kind, b.Kind)) })
	return v.result, nil
}

type verifier struct {
	log    *commitlog.Log
	store  storage.Store
	result Verification

	// In the order in which they are read:
	foreign  bool // ingest has never written to it
	settled  string
	archived string
	before   ledger
	snapshot *commitlog.Snapshot
	shown    map[string]bool     // the files that readers see
	stored   map[string]int64    // the size of every object outside .hoodie
	pending  map[string]bool     // instants that may still be completed
	active   []commitlog.Instant // the commits of the active timeline
	after    ledger
}

func (v *verifier) report(kind FaultKind, path, format string, args ...any) {
	v.result.Faults = append(v.result.Faults, Fault{kind, path, fmt.Sprintf(format, args...)})
}

func (v *verifier) survey(ctx context.Context) error {
	head, err := v.log.Head(ctx)
	if err != nil {
		return err
	}
	v.foreign, v.settled, v.archived = head.Floor == "", head.Settled, head.Archived
	if v.before, err = readLedger(ctx, v.log); err != nil {
		return err
	}
	if v.snapshot, err = v.log.Snapshot(ctx, commitlog.SnapshotOptions{}); err != nil {
		return err
	}
	v.result.Commits = len(v.before.commits)
	v.shown, v.stored = map[string]bool{}, map[string]int64{}
	for _, file := range v.snapshot.Files {
		v.shown[file.Path] = true
	}
	for object, err := range v.store.List(ctx, storage.ListOptions{}) {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(object.Key, hudi.MetaFolder) && !publish.Owns(head, object.Key) {
			v.stored[object.Key] = object.Size
		}
	}
	return nil
}

// surveyAgain reads the timeline first, so an instant that completes meanwhile is in one or the other.
func (v *verifier) surveyAgain(ctx context.Context) error {
	timeline, err := v.log.Timeline(ctx)
	if err != nil {
		return err
	}
	v.pending = map[string]bool{}
	for _, instant := range timeline {
		if !instant.Completed() && (instant.Time > v.settled || instant.Foreign) {
			v.pending[instant.Time] = true
		}
		if instant.IsCommit() {
			v.active = append(v.active, instant)
		}
	}
	v.after, err = readLedger(ctx, v.log)
	return err
}

// checkLiveFiles judges the files that were part of the table all along.
func (v *verifier) checkLiveFiles(damage map[string]error) {
	partitions := map[string]bool{}
	for name, file := range v.before.written {
		if !v.before.isLive(name) || !v.after.isLive(name) {
			continue
		}
		partitions[file.Partition] = true
		switch size, stored := v.stored[name]; {
		case !stored:
			v.report(Missing, name, "commit %s wrote %d rows to it; restore the file from a backup", file.Instant, file.Rows)
		case size != file.Bytes:
			v.report(WrongSize, name, "it has %d bytes, but commit %s wrote %d; restore the file from a backup", size, file.Instant, file.Bytes)
		case !v.shown[name]:
			v.report(TimelineFault, name, "commit %s wrote it, but the active timeline hides it from readers", file.Instant)
		}
	}
	for name, err := range damage {
		file, known := v.after.written[name]
		if !known || v.after.isLive(name) && file.Bytes == v.stored[name] {
			v.report(Unreadable, name, "%v", err)
		}
	}
	for partition := range partitions {
		marker := path.Join(partition, hudi.PartitionMetadataName)
		if _, ok := v.stored[marker]; !ok {
			v.report(Missing, marker, "Spark passes over a folder without it; copy it from another partition")
		}
	}
}

// checkTimeline finds a gap in the timeline. Our reader bridges one by the table's head, but Hudi's
// takes a commit for archived only if it is older than every active one.
func (v *verifier) checkTimeline(ctx context.Context) error {
	if len(v.active) == 0 {
		return nil
	}
	first, hidden := v.active[0], 0
	for name, file := range v.after.written {
		_, active := slices.BinarySearchFunc(v.active, file.Instant, func(i commitlog.Instant, time string) int { return cmp.Compare(i.Time, time) })
		if !active && first.Time < file.Instant && file.Instant <= v.archived && v.after.isLive(name) {
			hidden++
		}
	}
	if hidden == 0 {
		return nil
	}
	return v.reportIfThere(ctx, TimelineFault, hudi.MetaFolder+first.Time+"."+string(first.Action), fmt.Sprintf(
		"it is older than commits that have left the timeline, and so hides %d of their files from Spark and Trino; run `ingest services --once`", hidden))
}

// reportIfThere passes over an object that the services were just removing.
func (v *verifier) reportIfThere(ctx context.Context, kind FaultKind, path, detail string) error {
	_, err := v.store.Stat(ctx, path)
	if err == nil {
		v.report(kind, path, "%s", detail)
	} else if !errors.Is(err, storage.ErrNotFound) {
		return err
	}
	return nil
}

// checkOtherFiles judges what is stored but should not be read.
func (v *verifier) checkOtherFiles(ctx context.Context) error {
	for name := range v.stored {
		if _, known := v.after.written[name]; known {
			if v.shown[name] && v.before.isRetired(name) {
				v.report(TimelineFault, name, "it was replaced, but readers still see its rows; delete the file")
			}
			continue
		}
		if detail := v.whyStray(name); detail != "" {
			if err := v.reportIfThere(ctx, Stray, name, detail); err != nil {
				return err
			}
		}
	}
	return nil
}

// whyStray explains a file that no commit names, or returns "" if it may be there.
func (v *verifier) whyStray(name string) string {
	base := path.Base(name)
	_, instant, isBaseFile := hudi.ParseBaseFileName(base)
	switch {
	case base[0] == '.' || base[0] == '_':
		return "" // hidden from every reader: partition metadata, checksums, _SUCCESS
	case !isBaseFile:
		return "it is not a data file of this table; move it away"
	case !v.after.covers(instant) || v.pending[instant] && !v.shown[name]:
		return ""
	}
	detail := "no commit names it"
	if v.shown[name] {
		detail += ", yet readers see its rows"
	}
	return fmt.Sprintf("%s; restore %s%s.commit if that was lost, or else move the file away", detail, hudi.MetaFolder, instant)
}
