package tablesvc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ingest/commitlog"
	"ingest/internal/storage"
)

// purgePatience is how long Purge waits for the writers that were under way when it began.
const purgePatience = 30 * time.Second

// Purge removes every copy of rows that are no longer in the table, whatever the retention: replaced
// files, abandoned uploads, the side files of the given kinds, and the statistics in the timeline.
// It returns the copies that may remain, each with what to do about it. It needs no lease.
func (s *Service) Purge(ctx context.Context, sideKinds ...string) (remaining []string, err error) {
	snapshot, err := s.log.Snapshot(ctx, commitlog.SnapshotOptions{})
	if err != nil {
		return nil, err
	}
	// Two empty commits stay in the timeline, so that a savepoint of the last still leaves readers a first commit.
	mark, err := s.log.Mark(ctx, snapshot.Instant)
	if err != nil {
		return nil, err
	}
	last, err := s.log.Mark(ctx, mark)
	if err != nil {
		return nil, err
	}
	for deadline := s.now().Add(purgePatience); ; {
		blocked, err := s.purgeBelow(ctx, mark, last)
		if err != nil && !errors.Is(err, commitlog.ErrOvertaken) && !errors.Is(err, commitlog.ErrAborted) {
			return nil, err
		}
		if err == nil && blocked == "" {
			break
		} else if err == nil && s.now().After(deadline) {
			remaining = append(remaining, "older files and statistics, as "+blocked+"; purge again when it has ended")
			break
		}
		if err := s.sleep(ctx, s.opts.Interval); err != nil {
			return nil, err
		}
	}
	kept, err := s.keptElsewhere(ctx, mark)
	if err != nil {
		return nil, err
	}
	// Spark may have archived the commits that replaced some files, so that cleaning never hears of them.
	var unused []string
	if savepoints, err := s.log.Savepoints(ctx); err != nil {
		return nil, err
	} else if len(savepoints) == 0 && len(remaining) == 0 {
		for _, file := range snapshot.Unused {
			if snapshot.Committed(file.Instant) {
				unused = append(unused, file.Path)
			}
		}
	}
	for _, kind := range sideKinds {
		files, err := snapshot.SideFiles(ctx, kind)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			unused = append(unused, file.Key)
		}
	}
	return append(remaining, kept...), s.log.Store().Delete(ctx, unused...)
}

// purgeBelow cleans and archives all that comes before mark, or says which writer is in the way.
func (s *Service) purgeBelow(ctx context.Context, mark, last string) (blocked string, err error) {
	r := round{Service: s, thorough: true}
	settle := func() error { return errors.Join(r.settle(ctx), s.log.Sweep(ctx)) }
	if err := settle(); err != nil {
		return "", err
	}
	head, err := s.log.Head(ctx)
	if err != nil {
		return "", err
	}
	if head.Settled < last {
		if r.report.Blocked == "" {
			return "", commitlog.ErrOvertaken
		}
		blocked = r.report.Blocked
	}
	through, err := s.purgePublished(ctx, head, mark)
	if err != nil {
		return "", fmt.Errorf("publishing, which ingest config can turn off: %w", err)
	} else if through < mark && blocked == "" {
		blocked = "a published version still has them"
	}
	if _, err := s.log.Clean(ctx, through); err != nil {
		return "", err
	}
	if _, err := s.log.DropAbandoned(ctx); err != nil {
		return "", err
	}
	for more := true; more; {
		plan, err := s.log.PlanArchive(ctx, 2)
		if err == nil {
			err = s.log.Archive(ctx, plan)
		}
		if err != nil {
			return "", err
		}
		more = plan.More
	}
	for {
		wait, err := s.log.Retire(ctx, s.opts.Grace)
		if err != nil || wait == 0 {
			return blocked, err
		}
		// Beside other writers there is always something to retire.
		if timeline, err := s.log.Timeline(ctx); err != nil || len(timeline) > 0 && timeline[0].Time >= mark {
			return blocked, err
		}
		if err := errors.Join(s.sleep(ctx, wait), settle()); err != nil { // which tells the store's time
			return "", err
		}
	}
}

// keptElsewhere names the copies that are not the services' to delete.
func (s *Service) keptElsewhere(ctx context.Context, mark string) (kept []string, err error) {
	savepoints, err := s.log.Savepoints(ctx)
	if err != nil {
		return nil, err
	}
	for _, savepoint := range savepoints {
		if savepoint < mark {
			kept = append(kept, fmt.Sprintf("the files and statistics of savepoint %s; remove it with `ingest savepoint --delete`, and purge again", savepoint))
		}
	}
	switch versioned, err := storage.KeepsVersions(ctx, s.log.Store()); {
	case err != nil:
		kept = append(kept, fmt.Sprintf("older versions of objects, if the bucket keeps them, which could not be checked: %v", err))
	case versioned:
		kept = append(kept, "older versions of objects, which the bucket keeps; expire them with a lifecycle rule")
	}
	return kept, nil
}
