package commitlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
)

// Scope is where the rows that an edit looked for could lie. The zero value is the whole table.
type Scope struct {
	Partitions []string `json:"partitions"` // nil for any
	// MinKey and MaxKey bound its keys, in any encoding that keeps their order. Nil is no bound.
	MinKey []byte `json:"minKey"`
	MaxKey []byte `json:"maxKey"`
}

func (s *Scope) meets(other *Scope) bool {
	below := func(a, b *Scope) bool {
		return a.MaxKey != nil && b.MinKey != nil && bytes.Compare(a.MaxKey, b.MinKey) < 0
	}
	return s != nil && other != nil && !below(s, other) && !below(other, s) &&
		(s.Partitions == nil || other.Partitions == nil || intersect(s.Partitions, other.Partitions))
}

func intersect(a, b []string) bool {
	a = slices.Sorted(slices.Values(a))
	return slices.ContainsFunc(b, func(element string) bool {
		_, found := slices.BinarySearch(a, element)
		return found
	})
}

// footprint is what an edit declares before it decides.
type footprint struct {
	Format int      `json:"format"`
	Groups []string `json:"groups"` // that it rewrites or removes
	Scope  *Scope   `json:"scope"`
}

func (f *footprint) overlaps(other *footprint) bool {
	return f.Scope.meets(other.Scope) || intersect(f.Groups, other.Groups)
}

// stopClustering runs as soon as an edit has begun. Clustering that begins later sees the edit and
// yields, so none can spoil its work. It fails with ErrConflict if the snapshot is already out of date.
func (tx *Tx) stopClustering(ctx context.Context) error {
	unseen, head, err := tx.unseen(ctx, tx.edit.snapshot)
	if err != nil {
		return err
	}
	if tx.mayHaveMissedRewrites(head) {
		return ErrConflict
	}
	for _, instant := range unseen {
		switch {
		case instant.Action != hudi.Replace:
		case instant.Completed():
			return ErrConflict
		case instant.Foreign:
			return fmt.Errorf("replacecommit %s of another engine is pending, and could undo this change; finish it or roll it back there", instant.Time)
		case kindOf(instant.Time) == clusterKind:
			if err := tx.prevailOver(ctx, instant.Time); err != nil {
				return err
			}
		}
	}
	return nil
}

// mayHaveMissedRewrites reports whether an instant that rewrote files could have been published
// after the snapshot, and archived since. Such instants are archived only once they are cleaned.
func (tx *Tx) mayHaveMissedRewrites(head *Head) bool {
	return min(head.Archived, head.Cleaned) > tx.edit.snapshot.complete
}

// prevailOver aborts a pending instant, or fails with ErrConflict if that came too late.
func (tx *Tx) prevailOver(ctx context.Context, instant string) error {
	fate, err := tx.log.overrule(ctx, instant)
	if err == nil && fate != fateAborted {
		return ErrConflict
	}
	return err
}

// checkConflicts declares the edit's footprint, then reads those of the edits that its snapshot lacks.
// Of two that overlap at least one sees the other, and aborts it or yields.
func (tx *Tx) checkConflicts(ctx context.Context) error {
	l := tx.log
	if err := l.store.Put(ctx, declaredFolder+tx.time, plainjson.Encode(tx.edit.footprint)); err != nil {
		return err
	}
	unseen, _, err := tx.unseen(ctx, tx.edit.snapshot)
	if err != nil {
		return err
	}
	rivals := filter(unseen, Instant.Rewrites)
	if err := l.fanOut(len(rivals), func(i int) error { return tx.checkRival(ctx, rivals[i]) }); err != nil {
		return err
	}
	// Declarations are deleted once archived, so this comes last.
	head, err := l.readHead(ctx)
	if err == nil && tx.mayHaveMissedRewrites(head) {
		return ErrConflict
	}
	return err
}

func (tx *Tx) checkRival(ctx context.Context, rival Instant) error {
	key := declaredFolder + rival.Time
	data, _, err := tx.log.store.Get(ctx, key)
	if errors.Is(err, storage.ErrNotFound) {
		if rival.Completed() {
			return ErrConflict
		}
		return nil // it has yet to declare, and will then see this one
	}
	var theirs footprint
	if err == nil {
		err = decode(key, data, &theirs, &theirs.Format)
	}
	switch {
	case err != nil || !tx.edit.footprint.overlaps(&theirs):
		return err
	case rival.Completed():
		return ErrConflict
	}
	return tx.prevailOver(ctx, rival.Time)
}
