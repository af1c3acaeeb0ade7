package ingest

import (
	"context"

	"ingest/commitlog"
	"ingest/sink/mutate"
	"ingest/tablesvc"
)

// Savepoint keeps the table as it is now, or was at a commit or time, readable and restorable whatever
// its retention. It returns the commit that names the savepoint.
func (t *Table) Savepoint(ctx context.Context, at string) (string, error) {
	instant, err := parseInstant("--at", at)
	if err != nil {
		return "", err
	}
	return t.log.Savepoint(ctx, instant)
}

// Savepoints returns the commits that name the table's savepoints, oldest first.
func (t *Table) Savepoints(ctx context.Context) ([]string, error) { return t.log.Savepoints(ctx) }

// DeleteSavepoint leaves that state of the table to its retention again.
func (t *Table) DeleteSavepoint(ctx context.Context, commit string) error {
	return t.log.DeleteSavepoint(ctx, commit)
}

// RestoreResult is what a restore did, or in a dry run would do.
type RestoreResult struct {
	// Commit is empty if nothing was changed.
	Commit    string     `json:"commit,omitempty"`
	Discarded []LogEntry `json:"discarded"`
}

// Restore takes the table back to a commit or time, in one new commit, and lets the input of the
// writes since be loaded again. It fails if the files of that time have been cleaned.
func (t *Table) Restore(ctx context.Context, to string, dryRun bool) (RestoreResult, error) {
	instant, err := parseInstant("--to", to)
	if err != nil {
		return RestoreResult{}, err
	} else if instant == "" {
		return RestoreResult{}, optionErrorf("restore needs --to, with a commit from ingest log or a time")
	}
	if _, err := t.log.Snapshot(ctx, commitlog.SnapshotOptions{AsOf: instant}); err != nil {
		return RestoreResult{}, err
	}
	result := RestoreResult{Discarded: []LogEntry{}}
	for entry, err := range t.Log(ctx) {
		if err != nil {
			return RestoreResult{}, err
		}
		if entry.Instant > instant && entry.Operation != "CLUSTER" && entry.Files+entry.ReplacedFiles+len(entry.Sources) > 0 {
			result.Discarded = append(result.Discarded, entry)
		}
	}
	if dryRun || len(result.Discarded) == 0 {
		return result, nil
	}
	opts := t.mutateOptions()
	packer := tablesvc.NewPacker(t.budget, opts.Spill)
	result.Commit, err = mutate.Restore(ctx, t.log, opts, instant, func(ctx context.Context, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
		return packer.Rewrite(ctx, t.log, tx, group)
	})
	if err != nil {
		return RestoreResult{}, err
	}
	t.publish(ctx, tablesvc.Auto)
	return result, nil
}
