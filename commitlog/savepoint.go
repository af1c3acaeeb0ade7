package commitlog

import (
	"context"
	"fmt"
	"slices"

	"ingest/commitlog/hudi"
)

// savedBy reports whether there is a savepoint at or below an instant.
func (h *Head) savedBy(instant string) bool {
	return len(h.Savepoints) > 0 && h.Savepoints[0] <= instant
}

// Savepoint keeps the table as it is, or as it was at a time, from cleaning and archival until the
// savepoint is deleted. It returns the commit that names the savepoint.
func (l *Log) Savepoint(ctx context.Context, asOf string) (string, error) {
	if err := l.Prepare(ctx); err != nil {
		return "", err
	}
	s, err := l.Snapshot(ctx, SnapshotOptions{AsOf: asOf})
	if err != nil {
		return "", err
	}
	// Cleaning and archival move their marks by swaps that look at the savepoints, so one side wins.
	_, err = l.updateHead(ctx, func(head *Head) error {
		if slices.Contains(head.Savepoints, s.Instant) {
			return errNoChange
		}
		if head.Cleaning > s.Instant || head.Archived >= s.Instant {
			return fmt.Errorf("commit %s is too old for a savepoint: cleaning or archival has passed it", s.Instant)
		}
		head.Savepoints = slices.Sorted(slices.Values(append(slices.Clone(head.Savepoints), s.Instant)))
		return nil
	})
	if err != nil {
		return "", err
	}
	paths := make([]string, len(s.Files))
	for i, file := range s.Files {
		paths[i] = file.Path
	}
	metadata, err := hudi.SavepointMetadata(l.opts.Process.String(), l.store.Now(), paths, l.nonceBytes())
	if err != nil {
		return "", err
	}
	if err := l.ensure(ctx, timelineKey(s.Instant, hudi.Savepoint, hudi.Inflight), nil); err != nil {
		return "", err
	}
	return s.Instant, l.ensure(ctx, timelineKey(s.Instant, hudi.Savepoint, hudi.Completed), metadata)
}

// Savepoints returns the commits that are kept, by us or by another engine, oldest first.
func (l *Log) Savepoints(ctx context.Context) ([]string, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	timeline, err := l.Timeline(ctx)
	saved := slices.Clone(head.Savepoints)
	for _, instant := range timeline {
		if instant.Action == hudi.Savepoint {
			saved = append(saved, instant.Time)
		}
	}
	slices.Sort(saved)
	return slices.Compact(saved), err
}

// DeleteSavepoint lets cleaning and archival pass a commit again.
func (l *Log) DeleteSavepoint(ctx context.Context, instant string) error {
	if err := l.Prepare(ctx); err != nil {
		return err
	}
	if saved, err := l.Savepoints(ctx); err != nil {
		return err
	} else if !slices.Contains(saved, instant) {
		return fmt.Errorf("%s has no savepoint %q; `ingest savepoint --list` shows those it has", l.store.URL(), instant)
	}
	if err := l.delete(ctx, timelineKey(instant, hudi.Savepoint, hudi.Completed), timelineKey(instant, hudi.Savepoint, hudi.Inflight)); err != nil {
		return err
	}
	_, err := l.updateHead(ctx, func(head *Head) error {
		head.Savepoints = filter(head.Savepoints, func(saved string) bool { return saved != instant })
		return nil
	})
	return err
}
