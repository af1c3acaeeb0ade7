package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// SnapshotOptions selects a snapshot.
type SnapshotOptions struct {
	AsOf string // an instant time; empty for now
	// Stats fills Rows and Columns of the files whose commit is in the active timeline, at a request
	// for each such commit. Other files have -1 rows.
	Stats      bool
	Partitions []string // nil for all
}

// Snapshot is the table after some set of whole commits, which includes every commit that was
// acknowledged before it was taken.
type Snapshot struct {
	Instant string        // of its newest commit; empty if there is none
	Schema  *arrow.Schema // nil if the table has none yet
	Files   []DataFile    // the live ones, by instant and path
	Unused  []DataFile    // base files on storage that are replaced, superseded or not committed

	log      *Log
	opts     SnapshotOptions
	complete string // every commit up to it is in the snapshot
	presumed string // files up to it are committed, although their commits may have left the timeline
	commits  map[string]bool
	pending  map[string]bool // of other engines, which write files before they commit
}

// Committed reports whether the files named after an instant belong to the snapshot's history.
func (s *Snapshot) Committed(instant string) bool {
	return s.commits[instant] || instant <= s.presumed && !s.pending[instant]
}

// maxListings bounds the tries to list a table while the services delete from it.
const maxListings = 20

// reread repeats a read for as long as the services overtake it.
func (l *Log) reread(ctx context.Context, read func(before *Head) error) error {
	for tries := range maxListings {
		before, err := l.Head(ctx)
		if err != nil {
			return err
		}
		if err = read(&before); l.owned() {
			err = l.explainMissing(ctx, &before, err)
		}
		if !errors.Is(err, ErrOvertaken) {
			return err
		}
		if err := l.backOff(ctx, tries); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s is cleaned faster than it can be listed: raise its retention with `ingest config`", l.store.URL())
}

// Snapshot lists the table. With AsOf it fails with ErrFilesGone, and never returns part of a table.
func (l *Log) Snapshot(ctx context.Context, opts SnapshotOptions) (*Snapshot, error) {
	var s *Snapshot
	err := l.reread(ctx, func(before *Head) error {
		s = &Snapshot{log: l, opts: opts, commits: map[string]bool{}, pending: map[string]bool{}}
		return s.read(ctx, before)
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Snapshot) read(ctx context.Context, before *Head) error {
	l := s.log
	timeline, err := l.Timeline(ctx)
	if err != nil {
		return err
	}
	commits := s.takeCommits(before, timeline)
	replaces, err := l.readRecords(ctx, filter(commits, func(i Instant) bool {
		return i.Time > before.Cleaned && (i.Action == hudi.Replace || i.Rewrites() && !i.Foreign && i.Time > before.Settled)
	}))
	if err != nil {
		return err
	}
	if err := s.checkEditsInOrder(ctx, commits); err != nil {
		return err
	}
	stored, err := l.listDataFiles(ctx, s.opts.Partitions)
	if err != nil {
		return err
	}
	after, err := l.Head(ctx)
	if err != nil {
		return err
	}
	s.presumed = min(max(s.presumed, after.Archived), s.complete)
	if listingIsTorn(before, &after, timeline) || !s.hasInputs(replaces) {
		return ErrOvertaken
	}
	s.chooseFiles(stored, replacedBy(replaces...))
	if err := s.readSchema(ctx, commits); err != nil {
		return err
	}
	if s.opts.AsOf != "" {
		if err := s.checkPast(ctx, &after, timeline); err != nil {
			return err
		}
	}
	if s.opts.Stats {
		return s.readStats(ctx, commits)
	}
	return nil
}

// listingIsTorn reports whether the services deleted something that the listings may have needed.
// What was settled before they began was published before it, so they saw it or its effect.
func listingIsTorn(before, after *Head, timeline []Instant) bool {
	return max(after.Cleaning, after.Archived) > before.Settled ||
		after.Archived != before.Archived && firstCommit(timeline) > before.Settled
}

// firstCommit returns the commit below which Hudi takes every file for committed.
func firstCommit(timeline []Instant) string {
	saved := map[string]bool{}
	for _, instant := range timeline {
		if instant.Action == hudi.Savepoint {
			saved[instant.Time] = true
		}
	}
	first := ""
	for _, instant := range timeline {
		if instant.IsCommit() && !saved[instant.Time] {
			return instant.Time
		} else if instant.IsCommit() {
			first = cmp.Or(first, instant.Time)
		}
	}
	return first
}

// takeCommits notes which instants are committed, and returns those of the timeline.
func (s *Snapshot) takeCommits(before *Head, timeline []Instant) (commits []Instant) {
	if !s.log.owned() || before.Adopted > before.Archived || slices.ContainsFunc(timeline, Instant.isForeignWrite) {
		s.presumed = firstCommit(timeline) // another engine archives without telling the head
	}
	s.complete = max(before.Settled, s.presumed)
	asOf := cmp.Or(s.opts.AsOf, "~")
	for _, instant := range timeline {
		if instant.IsCommit() && instant.Time <= asOf {
			commits = append(commits, instant)
			s.commits[instant.Time], s.Instant = true, instant.Time
		} else if !instant.Completed() && instant.Action.ChangesRows() && (instant.Foreign || !s.log.owned()) {
			s.pending[instant.Time] = true
		}
	}
	s.complete = min(s.complete, asOf)
	return commits
}

// hasInputs reports whether the snapshot holds every commit whose rows replaces have rewritten.
// A listing may pass a commit just before it is published, and then meet its clustering.
func (s *Snapshot) hasInputs(replaces []*record) bool {
	for _, r := range replaces {
		if r.details == nil {
			continue
		}
		for _, path := range r.details.Replaces {
			if input, _ := parseDataFile(path); !s.Committed(input.Instant) {
				return false
			}
		}
	}
	return true
}

// checkEditsInOrder lists the unsettled instants again if one is an edit. The first listing may have
// passed an edit just before it was published, and then met a later one that counts on its effect.
func (s *Snapshot) checkEditsInOrder(ctx context.Context, commits []Instant) error {
	newest := ""
	for _, commit := range commits {
		if commit.Time > s.complete && commit.Rewrites() && kindOf(commit.Time) != clusterKind && !commit.Foreign {
			newest = commit.Time
		}
	}
	if newest == "" {
		return nil
	}
	again, err := s.log.TimelineAfter(ctx, s.complete)
	if slices.ContainsFunc(again, func(i Instant) bool { return i.Time < newest && i.IsCommit() && i.Rewrites() && !s.commits[i.Time] }) {
		return ErrOvertaken
	}
	return err
}

func byInstantAndPath(a, b DataFile) int {
	return cmp.Or(cmp.Compare(a.Instant, b.Instant), cmp.Compare(a.Path, b.Path))
}

// chooseFiles takes the newest committed version of each file group that is not replaced.
func (s *Snapshot) chooseFiles(stored []DataFile, passed map[fileGroup]bool) {
	slices.SortFunc(stored, byInstantAndPath)
	for _, file := range slices.Backward(stored) {
		if s.Committed(file.Instant) && !passed[groupOf(file)] {
			passed[groupOf(file)] = true
			s.Files = append(s.Files, file)
		} else {
			s.Unused = append(s.Unused, file)
		}
	}
	slices.Reverse(s.Files)
	slices.Reverse(s.Unused)
}

func (s *Snapshot) readSchema(ctx context.Context, commits []Instant) (err error) {
	l := s.log
	var from *record
	if s.Schema, from, err = l.newestSchema(ctx, commits); err != nil {
		return err
	}
	if s.Schema == nil && l.properties.CreateSchema != "" {
		s.Schema, err = hudi.ArrowSchema(l.properties.CreateSchema)
	} else if s.Schema != nil && l.owned() && from.details == nil {
		// Spark drops ids and original names. If it also changed a type, its schema stands as it is.
		if merged, err := mergeForeign(l.Schema(), s.Schema); err == nil {
			s.Schema = merged
		}
	}
	return err
}

func (s *Snapshot) readStats(ctx context.Context, commits []Instant) error {
	live, wrote := map[string]*DataFile{}, map[string]bool{}
	for i, file := range s.Files {
		live[file.Path], wrote[file.Instant] = &s.Files[i], true
	}
	commits = filter(commits, func(i Instant) bool { return wrote[i.Time] })
	return s.log.fanOut(len(commits), func(i int) error {
		r, err := s.log.readRecord(ctx, commits[i])
		if errors.Is(err, storage.ErrNotFound) { // archived just now
			return nil
		} else if err != nil {
			return err
		}
		for _, written := range r.files() {
			if file := live[written.Path]; file != nil && file.Instant == r.Time {
				file.Rows, file.Columns = written.Rows, written.Columns
			}
		}
		return nil
	})
}

// SideFile is a file that a commit attached.
type SideFile struct {
	Instant string
	storage.Info
}

// SideFiles returns the side files of a kind that the snapshot's commits attached, oldest first.
func (s *Snapshot) SideFiles(ctx context.Context, kind string) ([]SideFile, error) {
	var files []SideFile
	for object, err := range s.log.store.List(ctx, storage.ListOptions{Prefix: sideKey(kind, "")}) {
		if err != nil {
			return nil, err
		}
		if instant, ok := instantIn(object.Key); ok && s.Committed(instant) {
			files = append(files, SideFile{instant, object})
		}
	}
	return files, nil
}
