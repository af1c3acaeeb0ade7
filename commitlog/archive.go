package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// The newest files of the archive are joined into the next while they are small, so that there are
// few files, and an entry is rewritten only a few times.
const (
	archiveRatio         = 2
	maxJoinedArchiveFile = 16 << 20
)

type archiveFile struct {
	number int
	storage.Info
}

func (l *Log) listArchive(ctx context.Context) ([]archiveFile, error) {
	var files []archiveFile
	for object, err := range l.store.List(ctx, storage.ListOptions{Prefix: hudi.ArchiveFolder}) {
		if err != nil {
			return nil, err
		}
		if number, ok := hudi.ParseArchiveName(strings.TrimPrefix(object.Key, hudi.ArchiveFolder)); ok {
			files = append(files, archiveFile{number, object})
		}
	}
	slices.SortStableFunc(files, func(a, b archiveFile) int { return cmp.Compare(a.number, b.number) })
	return files, nil
}

// readArchive calls each for every archived instant, in no order, and for some more than once.
func (l *Log) readArchive(ctx context.Context, each func(*record) error) error {
	read := map[string]bool{}
	return l.reread(ctx, func(before *Head) error {
		files, err := l.listArchive(ctx)
		if err != nil {
			return err
		}
		// Files are deleted only after archived has moved, and the one that holds them is there before.
		if after, err := l.Head(ctx); err != nil {
			return err
		} else if after.Archived != before.Archived {
			return ErrOvertaken
		}
		for _, file := range slices.Backward(files) { // the newest are the likeliest to be joined
			if read[file.Key] {
				continue
			}
			data, _, err := l.store.Get(ctx, file.Key)
			if errors.Is(err, storage.ErrNotFound) {
				return ErrOvertaken
			} else if err != nil {
				return err
			}
			err = hudi.ReadArchive(data, func(source hudi.Record) error {
				r, err := newRecord(source)
				if err != nil {
					return err
				}
				return each(r)
			})
			if err != nil {
				return fmt.Errorf("%s: %w", file.Key, err)
			}
			read[file.Key] = true
		}
		return nil
	})
}

// ArchivePlan is the part of the timeline that can be archived now.
type ArchivePlan struct {
	Instants []Instant
	// Blocker is the commit whose replaced files still exist, the savepoint, or the instant of another
	// engine, that keeps older commits in the timeline. It is nil if there is none.
	Blocker *Instant
	More    bool // there are too many to archive at once

	head   *Head
	strays []string // requested files of instants that were fenced off or aborted
}

// PlanArchive finds the settled instants that are older than the newest keep commits among them.
// One commit always stays, so that no pending instant is ever older than the whole timeline.
func (l *Log) PlanArchive(ctx context.Context, keep int) (*ArchivePlan, error) {
	// The listing begins after settled was read, so it holds every published instant up to there.
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	plan, keep := &ArchivePlan{head: &head}, max(keep, 1)
	var commits []string
	stop, commitsBeforeStop := "", 0
	for instant, err := range l.Instants(ctx, head.Archived) {
		if err != nil {
			return nil, err
		}
		if instant.Time > head.Settled || stop != "" && len(commits) > commitsBeforeStop+keep {
			break
		}
		if !instant.Completed() && !instant.Foreign {
			plan.strays = append(plan.strays, instant.pendingKeys...)
			continue
		}
		blocks := !instant.Completed() || instant.Action == hudi.Savepoint || instant.Rewrites() && instant.Time > head.Cleaned
		if head.savedBy(instant.Time) && stop == "" {
			stop, commitsBeforeStop, plan.Blocker = instant.Time, len(commits), &Instant{Time: head.Savepoints[0], Action: hudi.Savepoint, State: hudi.Completed}
		}
		if stop == "" && (blocks || len(plan.Instants) == maxInstantsAtOnce) {
			stop, commitsBeforeStop, plan.More = instant.Time, len(commits), !blocks
			if blocks {
				plan.Blocker = &instant
			}
		}
		if stop == "" {
			plan.Instants = append(plan.Instants, instant)
		}
		// Hudi's readers pass over saved commits when they look for the first one, so those do not count.
		if instant.IsCommit() && !slices.Contains(head.Savepoints, instant.Time) {
			commits = append(commits, instant.Time)
		} else if n := len(commits); instant.Action == hudi.Savepoint && n > 0 && commits[n-1] == instant.Time {
			commits = commits[:n-1]
		}
	}
	oldestKept := ""
	if len(commits) >= keep {
		oldestKept = commits[len(commits)-keep]
	}
	if stop == "" || oldestKept <= stop {
		stop, plan.Blocker, plan.More = oldestKept, nil, false
	}
	plan.Instants = filter(plan.Instants, func(i Instant) bool { return i.Time < stop })
	return plan, nil
}

// RemoveStrays deletes the requested files that a plan found left over from settled instants.
func (l *Log) RemoveStrays(ctx context.Context, plan *ArchivePlan) error {
	return l.delete(ctx, plan.strays...)
}

// Archive records the instants of a plan in Hudi's archive. Retire takes them out of the timeline.
func (l *Log) Archive(ctx context.Context, plan *ArchivePlan) error {
	if len(plan.Instants) == 0 {
		return nil
	}
	joined, err := l.writeArchiveFile(ctx, plan.Instants)
	if err != nil {
		return l.explainMissing(ctx, plan.head, err)
	}
	_, err = l.updateHead(ctx, func(head *Head) error {
		// Had archived moved, the new file's number could be one that somebody is about to delete.
		through := plan.Instants[len(plan.Instants)-1].Time
		if head.Archived != plan.head.Archived || head.savedBy(through) {
			return ErrOvertaken
		}
		head.Archived = through
		return nil
	})
	if err != nil {
		return err
	}
	return l.delete(ctx, joined...)
}

// writeArchiveFile returns the keys of the older files that the new one takes in.
func (l *Log) writeArchiveFile(ctx context.Context, instants []Instant) (joined []string, err error) {
	records, err := l.readRecords(ctx, instants)
	if err != nil {
		return nil, err
	}
	entries := make([]hudi.Record, len(records))
	for i, r := range records {
		entries[i] = r.Record
	}
	data, err := hudi.AppendArchiveBlock(nil, entries)
	if err != nil {
		return nil, err
	}
	files, err := l.listArchive(ctx)
	if err != nil {
		return nil, err
	}
	number := 1
	if len(files) > 0 {
		number = files[len(files)-1].number + 1
	}
	for _, file := range slices.Backward(files) {
		if file.Size > archiveRatio*int64(len(data)) || file.Size >= maxJoinedArchiveFile {
			break
		}
		older, _, err := l.store.Get(ctx, file.Key)
		if errors.Is(err, storage.ErrNotFound) {
			return nil, ErrOvertaken
		} else if err != nil {
			return nil, err
		}
		data, joined = append(older, data...), append(joined, file.Key)
	}
	// After an unclear answer the next round writes the next number, and readers pass over the repeats.
	_, err = l.store.Create(ctx, hudi.ArchiveFolder+hudi.ArchiveName(number), data)
	if errors.Is(err, storage.ErrExists) {
		return nil, ErrOvertaken
	}
	return joined, err
}
