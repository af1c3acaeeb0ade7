package commitlog

import (
	"context"
	"slices"

	"ingest/internal/schema"
)

// Restore takes the table back to a time in one commit, and returns that commit. Files that have been
// replaced since are written again through rewrite, and sources loaded since can be loaded again.
// History stays, so a restore can itself be taken back. It may fail with ErrConflict.
func (l *Log) Restore(ctx context.Context, to string, rewrite Rewrite) (string, error) {
	if err := l.Prepare(ctx); err != nil {
		return "", err
	}
	past, err := l.Snapshot(ctx, SnapshotOptions{AsOf: to})
	if err != nil {
		return "", err
	}
	opts := EditOptions{Operation: Restore}
	if !holds(l.Schema(), past.Schema) { // a column has changed type; added ones simply stay
		opts.Schema = schema.Revert(l.Schema(), past.Schema)
	}
	tx, err := l.Edit(ctx, opts)
	if err != nil {
		return "", err
	}
	defer func() { _ = tx.Abort(ctx) }() // or the services will
	tx.edit.restores = to
	// A commit from before that time may have been published between the two snapshots.
	if past, err = l.Snapshot(ctx, SnapshotOptions{AsOf: to}); err != nil {
		return "", err
	}
	present := tx.Snapshot()
	if !holds(tx.schema, past.Schema) || slices.ContainsFunc(past.Files, func(file DataFile) bool { return !present.Committed(file.Instant) }) {
		return "", ErrConflict
	}

	stays := func(file DataFile, other *Snapshot) bool {
		_, found := slices.BinarySearchFunc(other.Files, file, byInstantAndPath)
		return found && opts.Schema == nil
	}
	change := Change{Removed: filter(present.Files, func(file DataFile) bool { return !stays(file, past) })}
	lost := filter(past.Files, func(file DataFile) bool { return !stays(file, present) })
	if change.Files, err = tx.rewriteAll(ctx, slices.Collect(slices.Chunk(lost, 1)), rewrite); err != nil {
		return "", err
	}
	return tx.time, tx.Commit(ctx, change)
}
