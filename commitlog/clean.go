package commitlog

import (
	"context"
	"maps"
	"slices"

	"ingest/commitlog/hudi"
)

// maxCleanedAtOnce bounds the files of one clean.
const maxCleanedAtOnce = 20_000

// Clean deletes the files that were replaced by settled replacecommits up to through, and records that
// as Hudi does. It stops at a savepoint. It returns the number of files, and zero once all are gone.
func (l *Log) Clean(ctx context.Context, through string) (int, error) {
	if err := l.prepare(ctx); err != nil {
		return 0, err
	}
	head, err := l.readHead(ctx)
	if err != nil {
		return 0, err
	}
	cleaning, err := l.planClean(ctx, head, min(through, head.Settled))
	if err != nil || cleaning.Retain == "" {
		return 0, l.explainMissing(ctx, head, err)
	}
	started := l.store.Now()
	a, err := l.begin(ctx, intent{kind: cleanKind, plan: func(extra map[string]string, nonce hudi.Nonce) ([]byte, error) {
		cleaning.Extra = extra
		return cleaning.Plan(l.store.URL(), nonce)
	}})
	if err != nil {
		return 0, err
	}
	// Our readers read this mark after they list, and so notice files that went missing meanwhile.
	if _, err = l.updateHead(ctx, func(head *Head) error { return raise(&head.Cleaning, cleaning.Retain) }); err == nil {
		err = l.delete(ctx, cleaning.Paths...)
	}
	if err != nil {
		a.withdraw(ctx)
		return 0, err
	}
	err = a.conclude(ctx, func() ([]byte, error) {
		return cleaning.Result(a.time, l.store.Now().Sub(started), l.nonceBytes())
	})
	if err != nil {
		return 0, err
	}
	_, err = l.updateHead(ctx, func(head *Head) error { return raise(&head.Cleaned, cleaning.Retain) })
	return len(cleaning.Paths), err
}

func (l *Log) planClean(ctx context.Context, head *Head, through string) (hudi.Cleaning, error) {
	cleaning := hudi.Cleaning{RetainAction: hudi.Replace}
	var replaces []Instant
	for instant, err := range l.Instants(ctx, head.Archived) { // archival never passes a savepoint
		if err != nil {
			return cleaning, err
		}
		if instant.Time > through || instant.Action == hudi.Savepoint {
			break
		}
		if instant.Completed() && instant.Action == hudi.Replace && instant.Time > head.Cleaned {
			replaces = append(replaces, instant)
		}
	}
	for instants := range slices.Chunk(replaces, l.opts.Parallel) {
		records, err := l.readRecords(ctx, instants)
		if err != nil {
			return cleaning, err
		}
		for _, r := range records {
			paths, err := l.replacedPaths(ctx, r)
			if err != nil {
				return cleaning, err
			}
			cleaning.Paths = append(cleaning.Paths, paths...)
			cleaning.Retain, cleaning.LastCommit = r.Time, r.Time
			if len(cleaning.Paths) >= maxCleanedAtOnce {
				return cleaning, nil
			}
		}
	}
	return cleaning, nil
}

func (l *Log) replacedPaths(ctx context.Context, r *record) ([]string, error) {
	if r.details != nil {
		return r.details.Replaces, nil
	}
	stored, err := l.listDataFiles(ctx, slices.Sorted(maps.Keys(r.Commit.Replaced)))
	var paths []string
	replaced := replacedBy(r)
	for _, file := range stored {
		if replaced[groupOf(file)] {
			paths = append(paths, file.Path)
		}
	}
	return paths, err
}
