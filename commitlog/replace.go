package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// Rewrite stages the rows of a group of files anew through tx, and returns the new files.
// It is called concurrently.
type Rewrite func(ctx context.Context, tx *Tx, group []DataFile) ([]DataFile, error)

// Cluster replaces groups of a snapshot's files by their rewrites, in one replacecommit, and returns
// the new files. If anyone else may be replacing files too, it yields with ErrOvertaken.
func (l *Log) Cluster(ctx context.Context, s *Snapshot, groups [][]DataFile, rewrite Rewrite) ([]DataFile, error) {
	if err := l.Prepare(ctx); err != nil {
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
	tx, err := l.beginTx(ctx, intent{kind: clusterKind, above: s.Instant, plan: func(extra map[string]string, nonce hudi.Nonce) ([]byte, error) {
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
		return nil, tx.explainLostInput(ctx, s, err)
	}
	tx.details.Replaces = s.versionsOf(inputs)
	return files, tx.commit(ctx, Change{Files: files}, metadata)
}

// explainLostInput recognises a file of the snapshot that another commit has replaced, and cleaning deleted.
func (tx *Tx) explainLostInput(ctx context.Context, s *Snapshot, err error) error {
	if errors.Is(err, storage.ErrNotFound) {
		if head, headErr := tx.log.readHead(ctx); headErr == nil && head.Cleaning > s.complete {
			return fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	return err
}

// versionsOf returns the paths of all committed files of some groups. An older version would come
// back when the commit that replaces its group is archived, so cleaning must take them all.
func (s *Snapshot) versionsOf(groups map[fileGroup]bool) (paths []string) {
	for _, file := range slices.Concat(s.Files, s.Unused) {
		if groups[groupOf(file)] && s.Committed(file.Instant) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

const (
	// smallGroupBytes is the size up to which a rewrite's time goes into waiting for the store.
	smallGroupBytes = 2 << 20
	// smallFilesAtOnce bounds the memory of such rewrites together.
	smallFilesAtOnce = 96
)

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
	room := semaphore.NewWeighted(smallFilesAtOnce)
	err := tx.log.fanOut(len(small), func(i int) error {
		files := int64(min(len(groups[small[i]]), smallFilesAtOnce))
		if err := room.Acquire(ctx, files); err != nil {
			return err
		}
		defer room.Release(files)
		return one(small[i])
	})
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

// checkUnrivalled lists the timeline after the requested file has declared this replacecommit. Of two
// that could rewrite the same file at least one sees the other, and it is clustering that yields.
func (tx *Tx) checkUnrivalled(ctx context.Context, s *Snapshot) error {
	unseen, head, err := tx.unseen(ctx, s)
	if err == nil && (head.Archived > s.complete || slices.ContainsFunc(unseen, Instant.Rewrites)) {
		return ErrOvertaken
	}
	return err
}

// unseen lists the other instants that a snapshot lacks, and then reads the head.
func (tx *Tx) unseen(ctx context.Context, s *Snapshot) ([]Instant, *Head, error) {
	instants, err := tx.log.TimelineAfter(ctx, s.complete)
	if err != nil {
		return nil, nil, err
	}
	head, err := tx.log.readHead(ctx)
	return filter(instants, func(i Instant) bool { return i.Time != tx.time && !s.commits[i.Time] && i.Action.ChangesRows() }), head, err
}
