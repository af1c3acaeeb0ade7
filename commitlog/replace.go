package commitlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"ingest/commitlog/hudi"
)

// Rewrite stages the rows of a group of files anew through tx, and returns the new files.
// It is called concurrently.
type Rewrite func(ctx context.Context, tx *Tx, group []DataFile) ([]DataFile, error)

// Cluster replaces groups of a snapshot's files by their rewrites, in one replacecommit, and returns
// the new files. If anyone else may be replacing files too, it yields with ErrOvertaken.
func (l *Log) Cluster(ctx context.Context, s *Snapshot, groups [][]DataFile, rewrite Rewrite) ([]DataFile, error) {
	if err := l.prepare(ctx); err != nil {
		return nil, err
	}
	metadata := &hudi.CommitMetadata{Operation: "CLUSTER", Replaced: map[string][]string{}}
	plan, inputs := make([][]hudi.Slice, len(groups)), map[fileGroup]bool{}
	for i, group := range groups {
		for _, file := range group {
			if _, live := slices.BinarySearchFunc(s.Files, file, byInstantAndPath); !live || inputs[groupOf(file)] {
				return nil, fmt.Errorf("%s cannot be clustered: it is not live, or is in two groups", file.Path)
			}
			inputs[groupOf(file)] = true
			plan[i] = append(plan[i], hudi.Slice{URL: l.store.URL() + "/" + file.Path, FileID: file.FileID, Partition: file.Partition})
			metadata.Replaced[file.Partition] = append(metadata.Replaced[file.Partition], file.FileID)
		}
	}
	tx, err := l.beginTx(ctx, intent{kind: replaceKind, above: s.Instant, plan: func(extra map[string]string, nonce hudi.Nonce) ([]byte, error) {
		return hudi.ClusteringPlan(plan, extra, nonce)
	}})
	if err != nil {
		return nil, err
	}
	defer func() { _ = tx.Abort(ctx) }() // or the services will
	if err := tx.checkUnrivalled(ctx, s); err != nil {
		return nil, err
	}

	files, err := tx.rewriteAll(ctx, groups, rewrite)
	if err != nil {
		return nil, err
	}
	// An older version of a group would come back when the replacecommit is archived, so cleaning takes them all.
	for _, file := range slices.Concat(s.Files, s.Unused) {
		if inputs[groupOf(file)] && s.Committed(file.Instant) {
			tx.details.Replaces = append(tx.details.Replaces, file.Path)
		}
	}
	return files, tx.commit(ctx, Change{Files: files}, metadata)
}

// smallGroupBytes is the size up to which a rewrite's time goes into waiting for the store, and
// its memory does not matter.
const smallGroupBytes = 2 << 20

// rewriteAll rewrites large groups one by one, and small ones together.
func (tx *Tx) rewriteAll(ctx context.Context, groups [][]DataFile, rewrite Rewrite) ([]DataFile, error) {
	written := make([][]DataFile, len(groups))
	one := func(i int) (err error) {
		if written[i], err = rewrite(ctx, tx, groups[i]); err != nil {
			return err
		}
		if before, after := rowsIn(groups[i]), rowsIn(written[i]); before >= 0 && before != after {
			return fmt.Errorf("clustering made %d rows of %d, and was abandoned", after, before)
		}
		return nil
	}
	var small []int
	for i, group := range groups {
		var bytes int64
		for _, file := range group {
			bytes += file.Bytes
		}
		if bytes <= smallGroupBytes {
			small = append(small, i)
		} else if err := one(i); err != nil {
			return nil, err
		}
	}
	err := tx.log.fanOut(len(small), func(i int) error { return one(small[i]) })
	return slices.Concat(written...), err
}

// rowsIn returns -1 unless the rows of every file are known.
func rowsIn(files []DataFile) (rows int64) {
	for _, file := range files {
		if file.Rows < 0 {
			return -1
		}
		rows += file.Rows
	}
	return rows
}

// checkUnrivalled lists the timeline after the requested file has declared this replacecommit.
// Of two that could replace the same file, at least one sees the other.
func (tx *Tx) checkUnrivalled(ctx context.Context, s *Snapshot) error {
	instants, err := tx.log.TimelineAfter(ctx, s.complete)
	if err != nil {
		return err
	}
	head, err := tx.log.readHead(ctx)
	if err != nil {
		return err
	}
	rival := func(i Instant) bool {
		return i.Time != tx.time && !s.commits[i.Time] && (i.Action == hudi.Replace || i.Foreign && i.Action == hudi.Commit)
	}
	if head.Archived > s.complete || slices.ContainsFunc(instants, rival) {
		return ErrOvertaken
	}
	return nil
}

// Refresh returns the present snapshot of the same partitions. It reads only the commits since s,
// if it can, and does not bring Unused up to date. s must not be used again.
func (s *Snapshot) Refresh(ctx context.Context) (*Snapshot, error) {
	before, err := s.log.readHead(ctx)
	if err != nil {
		return nil, err
	}
	err = s.log.explainMissing(ctx, before, s.catchUp(ctx, before))
	if errors.Is(err, ErrOvertaken) {
		return s.log.Snapshot(ctx, s.opts)
	}
	return s, err
}

func (s *Snapshot) catchUp(ctx context.Context, before *Head) error {
	l := s.log
	instants, err := l.TimelineAfter(ctx, s.complete)
	if err != nil {
		return err
	}
	after, err := l.readHead(ctx)
	if err != nil {
		return err
	}
	fresh := filter(instants, func(i Instant) bool { return i.IsCommit() && !s.commits[i.Time] })
	if after.Archived > s.complete || len(fresh) > maxInstantsAtOnce || slices.ContainsFunc(fresh, func(i Instant) bool { return i.Foreign }) {
		return ErrOvertaken
	}
	records, err := l.readRecords(ctx, fresh)
	if err != nil {
		return err
	}
	for _, r := range records {
		s.commits[r.Time], s.Instant = true, max(s.Instant, r.Time)
		s.Files = append(s.Files, filter(r.files(), func(file DataFile) bool { return within(s.opts.Partitions, file) })...)
	}
	if !s.hasInputs(records) {
		return ErrOvertaken
	}
	replaced := replacedBy(records...)
	s.Files = slices.DeleteFunc(s.Files, func(file DataFile) bool { return replaced[groupOf(file)] })
	slices.SortFunc(s.Files, byInstantAndPath)
	s.complete, s.Schema = max(s.complete, before.Settled), after.schema
	maps.DeleteFunc(s.commits, func(instant string, _ bool) bool { return instant <= s.complete })
	return nil
}

// Appended returns the partitions to which commits added files, in order.
func (l *Log) Appended(ctx context.Context, commits []Instant) ([]string, error) {
	partitions := map[string]bool{}
	for instants := range slices.Chunk(commits, maxInstantsAtOnce) {
		head := l.knownHead()
		records, err := l.readRecords(ctx, instants)
		if err != nil {
			return nil, l.explainMissing(ctx, head, err)
		}
		for _, r := range records {
			for partition := range r.Commit.Stats {
				partitions[partition] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(partitions)), nil
}
