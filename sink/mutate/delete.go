package mutate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
)

// start takes the lock and begins the transaction, or in a dry run only takes a snapshot.
func (m *Mutation) start(ctx context.Context, dryRun bool) error {
	if dryRun {
		return m.rehearse(ctx)
	}
	if err := m.lock(ctx); err != nil {
		return err
	}
	return m.begin(ctx, commitlog.EditOptions{})
}

// commitDrops rewrites the files that lose rows. Unless it is an undo, it commits only if there are any.
func (m *Mutation) commitDrops(ctx context.Context, undoes string) (Outcome, error) {
	outcome := Outcome{Rows: m.counts.Deleted}
	for i := range m.edits {
		if m.edits[i].leaving() > 0 {
			outcome.Files++
		}
	}
	if m.tx == nil || outcome.Rows == 0 && undoes == "" {
		return outcome, nil
	}
	files, err := m.rewriteAll(ctx, nil)
	if err == nil {
		err = m.Commit(ctx, commitlog.Change{Files: files, Undoes: undoes})
	}
	if err != nil {
		return Outcome{}, err
	}
	outcome.Commit = m.tx.Instant()
	return outcome, nil
}

// Delete removes the rows for which a condition is true.
func Delete(ctx context.Context, log *commitlog.Log, opts Options, where *expr.Expr, dryRun bool) (Outcome, error) {
	return retry(ctx, log, opts, commitlog.Delete, func(m *Mutation) (Outcome, error) {
		if err := m.start(ctx, dryRun); err != nil || m.files.Schema == nil {
			return Outcome{}, err
		}
		if err := m.dropWhere(ctx, where, func(*edit) bool { return true }); err != nil {
			return Outcome{}, err
		}
		return m.commitDrops(ctx, "")
	})
}

// Keys passes on batches of values to look for, in the types that the table has now. The batches'
// field names, the same in each, say which columns they are for. emit borrows a batch, and may be called concurrently.
type Keys func(ctx context.Context, table *arrow.Schema, emit func(batch.Batch) error) error

// DeleteKeys removes the rows whose columns all equal those of one of the keys.
// A null equals a null, but a key that is nothing else, as a blank line gives, matches no row.
func DeleteKeys(ctx context.Context, log *commitlog.Log, opts Options, keys Keys, dryRun bool) (Outcome, error) {
	return retry(ctx, log, opts, commitlog.Delete, func(m *Mutation) (Outcome, error) {
		if err := m.start(ctx, dryRun); err != nil || m.files.Schema == nil {
			return Outcome{}, err
		}
		var k *matching
		var first sync.Once
		var batches atomic.Int64
		err := keys(ctx, m.files.Schema, func(b batch.Batch) error {
			first.Do(func() {
				var columns []string
				for _, f := range b.Record.Schema().Fields() {
					columns = append(columns, f.Name)
				}
				k = m.newMatching(columns, "")
			})
			return blankRows(b).choose(opts.Budget, b, 0, keep, func(b batch.Batch) error {
				return k.addInput(batches.Add(1)-1, nil, b.Record.Columns(), nil, func(int) bool { return true })
			})
		})
		if k != nil {
			defer k.release()
			if err == nil {
				err = k.resolve(ctx)
			}
		}
		if err != nil {
			return Outcome{}, err
		}
		return m.commitDrops(ctx, "")
	})
}

func blankRows(b batch.Batch) (blank fates) {
	blank.cover(int64(b.Rows()))
	for row := range b.Rows() {
		if !slices.ContainsFunc(b.Record.Columns(), func(column arrow.Array) bool { return column.IsValid(row) }) {
			blank.set(int64(row), drop)
		}
	}
	return blank
}

// Undo removes the rows that one append added, wherever they are now, and lets its input be loaded again.
func Undo(ctx context.Context, log *commitlog.Log, opts Options, commit string, dryRun bool) (Outcome, error) {
	return retry(ctx, log, opts, commitlog.Undo, func(m *Mutation) (Outcome, error) {
		if err := m.start(ctx, dryRun); err != nil {
			return Outcome{}, err
		}
		if err := checkUndo(ctx, log, commit); err != nil {
			return Outcome{}, err
		}
		if err := m.dropByMeta(ctx, schema.CommitTime, []string{commit}, commit); err != nil {
			return Outcome{}, err
		}
		return m.commitDrops(ctx, commit)
	})
}

// checkUndo refuses a commit that did more than add rows: removing its rows would not bring back those that it replaced.
func checkUndo(ctx context.Context, log *commitlog.Log, commit string) error {
	history, err := log.History(ctx)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(history, func(e commitlog.Entry) bool { return e.Instant == commit })
	if i < 0 {
		return fmt.Errorf("the table has no commit %q; ingest log lists its commits", commit)
	}
	entry := history[i]
	onlyAdded := entry.Counts.Inserted > 0 && entry.Counts.Updated+entry.Counts.Deleted == 0
	if onlyAdded || entry.Edit == "" && (strings.EqualFold(entry.Operation, "bulk_insert") || strings.EqualFold(entry.Operation, "insert")) {
		return nil
	}
	return fmt.Errorf("commit %s (%s) did not just add rows, so it cannot be undone alone; ingest restore returns the table to a time before it",
		commit, strings.ToLower(cmp.Or(string(entry.Edit), entry.Operation, entry.Action)))
}
