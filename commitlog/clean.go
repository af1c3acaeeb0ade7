package commitlog

import (
	"context"
	"maps"
	"slices"

	"ingest/commitlog/hudi"
)

// maxCleanedAtOnce bounds the files of one clean.
const maxCleanedAtOnce = 20_000

// cleanPlan is a clean, and how far it takes the head's marks.
type cleanPlan struct {
	hudi.Cleaning
	cleaned, thinned string
}

// Clean deletes the files that settled commits up to through have replaced, but for those of
// savepoints, and records that as Hudi does. It returns their number.
func (l *Log) Clean(ctx context.Context, through string) (deleted int, err error) {
	if err := l.Prepare(ctx); err != nil {
		return 0, err
	}
	for {
		head, err := l.readHead(ctx)
		if err != nil {
			return deleted, err
		}
		plan, err := l.planClean(ctx, head, min(through, head.Settled))
		if err != nil || plan.thinned == "" {
			return deleted, l.explainMissing(ctx, head, err)
		}
		more := len(plan.Paths) >= maxCleanedAtOnce
		slices.Sort(plan.Paths) // two commits may both name an old version
		if plan.Paths = slices.Compact(plan.Paths); len(plan.Paths) > 0 {
			if err := l.deletePlanned(ctx, head, plan.Cleaning); err != nil {
				return deleted, err
			}
		}
		deleted += len(plan.Paths)
		_, err = l.updateHead(ctx, func(head *Head) error {
			head.Cleaned, head.Thinned = max(head.Cleaned, plan.cleaned), max(head.Thinned, plan.thinned)
			return nil
		})
		if err != nil || !more {
			return deleted, err
		}
	}
}

func (l *Log) deletePlanned(ctx context.Context, planned *Head, cleaning hudi.Cleaning) error {
	started := l.store.Now()
	a, err := l.begin(ctx, intent{kind: cleanKind, plan: func(extra map[string]string, nonce hudi.Nonce) ([]byte, error) {
		cleaning.Extra = extra
		return cleaning.Plan(l.store.URL(), nonce)
	}})
	if err != nil {
		return err
	}
	// Our readers read this mark after they list, and so notice files that went missing meanwhile.
	// A savepoint is made only above it.
	_, err = l.updateHead(ctx, func(head *Head) error {
		if !slices.Equal(head.Savepoints, planned.Savepoints) {
			return ErrOvertaken
		}
		return raise(&head.Cleaning, cleaning.Retain)
	})
	if err == nil {
		err = l.delete(ctx, cleaning.Paths...)
	}
	if err != nil {
		a.withdraw(ctx)
		return err
	}
	return a.conclude(ctx, func() ([]byte, error) {
		return cleaning.Result(a.time, l.store.Now().Sub(started), l.nonceBytes())
	})
}

func (l *Log) planClean(ctx context.Context, head *Head, through string) (plan cleanPlan, err error) {
	savepoints := slices.Clone(head.Savepoints)
	// savedBefore returns the newest savepoint below a commit: it may need any file up to its own time.
	savedBefore := func(commit string) string {
		return slices.Max(append(filter(savepoints, func(saved string) bool { return saved < commit }), ""))
	}
	var commits []Instant
	for instant, err := range l.Instants(ctx, head.Archived) { // archival never passes a savepoint
		if err != nil {
			return plan, err
		}
		if instant.Time > through {
			break
		}
		if instant.Action == hudi.Savepoint {
			savepoints = append(savepoints, instant.Time)
		} else if instant.Completed() && instant.Rewrites() && instant.Time > head.Cleaned && (instant.Time > head.Thinned || savedBefore(instant.Time) == "") {
			commits = append(commits, instant)
		}
	}
	for instants := range slices.Chunk(commits, l.opts.Parallel) {
		records, err := l.readRecords(ctx, instants)
		if err != nil {
			return plan, err
		}
		for _, r := range records {
			paths, err := l.replacedPaths(ctx, r)
			if err != nil {
				return plan, err
			}
			saved := savedBefore(r.Time)
			if plan.thinned = r.Time; saved == "" {
				plan.cleaned = r.Time
			}
			if paths = filter(paths, func(path string) bool { file, _ := parseDataFile(path); return file.Instant > saved }); len(paths) > 0 {
				plan.Paths = append(plan.Paths, paths...)
				plan.Retain, plan.RetainAction, plan.LastCommit = r.Time, r.Action, r.Time
			}
			if len(plan.Paths) >= maxCleanedAtOnce {
				return plan, nil
			}
		}
	}
	return plan, nil
}

// supersededBy returns the groups whose earlier files a commit replaces or gives a new version.
func supersededBy(r *record) map[fileGroup]bool {
	groups := replacedBy(r)
	for partition, stats := range r.Commit.Stats {
		for _, stat := range stats {
			if stat.PreviousCommit != noCommit {
				groups[fileGroup{partition, stat.FileID}] = true
			}
		}
	}
	return groups
}

// Supersedes reports whether a commit left any file for cleaning.
func (l *Log) Supersedes(ctx context.Context, commit Instant) (bool, error) {
	head := l.knownHead()
	r, err := l.readRecord(ctx, commit)
	return err == nil && len(supersededBy(r)) > 0, l.explainMissing(ctx, head, err)
}

func (l *Log) replacedPaths(ctx context.Context, r *record) (paths []string, err error) {
	if r.details != nil {
		return r.details.Replaces, nil
	}
	groups, partitions := supersededBy(r), map[string]bool{}
	for group := range groups {
		partitions[group.partition] = true
	}
	if len(partitions) == 0 {
		return nil, nil
	}
	stored, err := l.listDataFiles(ctx, slices.Sorted(maps.Keys(partitions)))
	for _, file := range stored {
		if groups[groupOf(file)] && file.Instant < r.Time {
			paths = append(paths, file.Path)
		}
	}
	return paths, err
}
