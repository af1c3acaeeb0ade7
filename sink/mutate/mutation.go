// Package mutate makes the writes that change a table's rows: insert, upsert, overwrite, delete, undo and retype.
//   - Each is one commit. Rows that it does not change keep their values and meta columns.
//   - A stored row goes only for a new one that is certain to be written.
//   - The table's lock gives order and fairness. Safety rests on the commit's conflict check alone.
//   - Memory stays within the budget at any size of input and table; the rest spills.
package mutate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/lock"
	"ingest/sink"
)

// Op is what a load does with its rows.
type Op int

const (
	// Insert adds rows, to small files where there are any.
	Insert Op = iota
	// Upsert replaces the rows that have the same key, and adds the others.
	Upsert
	// Overwrite replaces the partitions that the rows fall in.
	Overwrite
	// Append adds rows in new files, as a bulk insert does, for a load that also needs Replace.
	Append
)

// Options describes a write. Only Budget is required.
type Options struct {
	Op Op
	// WholeTable makes Overwrite replace every partition.
	WholeTable bool
	// Marked means that the batches of an Upsert end with one more column, which is true where the key is to be deleted.
	Marked bool
	// Lock needs no Store, Table or Lease. LockAddress, if set, is the table's provider with its password.
	Lock        lock.Options
	LockAddress string
	Budget      *batch.Budget
	Spill       *batch.SpillDir // nil means the system's temporary folder
}

// Counts says what became of the rows.
type Counts struct {
	Inserted, Updated, Deleted int64
	// Ignored input rows lost to a later one with the same key, or deleted a key that was not there.
	Ignored int64
}

// Mutation is one attempt at a write. It ends with Commit or Abort.
type Mutation struct {
	opts      Options
	log       *commitlog.Log
	hold      *lock.Hold
	operation commitlog.Operation
	snapshot  *commitlog.Snapshot
	tx        *commitlog.Tx // nil in a dry run

	files    sink.Options
	edits    []edit // one for each file of the snapshot
	replaced []string
	scope    *commitlog.Scope
	counts   Counts
}

// Begin takes the table's lock, a snapshot, and a transaction above it.
func Begin(ctx context.Context, log *commitlog.Log, opts Options) (*Mutation, error) {
	operation := map[Op]commitlog.Operation{Insert: commitlog.Insert, Upsert: commitlog.Upsert, Overwrite: commitlog.Overwrite, Append: commitlog.ReplaceSource}[opts.Op]
	if opts.Op == Overwrite && opts.WholeTable {
		operation = commitlog.OverwriteTable
	}
	m := newMutation(log, opts, operation)
	if err := m.lock(ctx); err != nil {
		return nil, err
	}
	if err := m.begin(ctx, commitlog.EditOptions{}); err != nil {
		return nil, errors.Join(err, m.Abort(ctx))
	}
	return m, nil
}

func newMutation(log *commitlog.Log, opts Options, operation commitlog.Operation) *Mutation {
	if opts.Spill == nil {
		opts.Spill = batch.NewSpillDir("", 0)
	}
	return &Mutation{opts: opts, log: log, operation: operation}
}

func (m *Mutation) lock(ctx context.Context) (err error) {
	if err := m.log.Prepare(ctx); err != nil {
		return err
	}
	opts := m.opts.Lock
	opts.Store, opts.Table, opts.Lease = m.log.Store(), m.log.Name(), m.log.Settings().WithDefaults().WriterTimeout
	m.hold, err = lock.Acquire(ctx, cmp.Or(m.opts.LockAddress, m.log.Lock()), lock.Update, opts)
	return err
}

func (m *Mutation) begin(ctx context.Context, opts commitlog.EditOptions) (err error) {
	opts.Operation, opts.Stats = m.operation, true
	if m.tx, err = m.log.Edit(ctx, opts); err != nil {
		return err
	}
	m.files = sink.OptionsFor(m.log, m.tx)
	m.files.Budget, m.files.Spill = m.opts.Budget, m.opts.Spill
	m.use(m.tx.Snapshot())
	return nil
}

// rehearse takes the place of lock and begin in a dry run.
func (m *Mutation) rehearse(ctx context.Context) error {
	snapshot, err := m.log.Snapshot(ctx, commitlog.SnapshotOptions{Stats: true})
	if err == nil {
		m.files = sink.Options{Schema: snapshot.Schema}
		m.use(snapshot)
	}
	return err
}

func (m *Mutation) use(snapshot *commitlog.Snapshot) {
	m.snapshot, m.edits = snapshot, make([]edit, len(snapshot.Files))
	for i, file := range snapshot.Files {
		m.edits[i].file = file
	}
}

// Tx returns the transaction, for claims and side files.
func (m *Mutation) Tx() *commitlog.Tx { return m.tx }

// Replace removes, in this commit, the rows that the given source keys loaded earlier. Call it before Writer.Finish.
func (m *Mutation) Replace(keys ...string) { m.replaced = append(m.replaced, keys...) }

// Counts is complete after Writer.Finish. The rows of the files are no guide: they include those that were only copied.
func (m *Mutation) Counts() Counts { return m.counts }

// Commit ends the mutation. After an error that is a commitlog.ErrAborted, begin another.
func (m *Mutation) Commit(ctx context.Context, change commitlog.Change) error {
	defer func() { _ = m.Abort(ctx) }() // a lock that stays behind expires
	if err := m.hold.Convert(ctx); errors.Is(err, lock.ErrLost) {
		return fmt.Errorf("%w: %w", commitlog.ErrConflict, err)
	} else if err != nil {
		return err
	}
	for i := range m.edits {
		if m.edits[i].removed {
			change.Removed = append(change.Removed, m.edits[i].file)
		}
	}
	change.Scope = m.scope
	change.Counts = commitlog.Counts{Inserted: m.counts.Inserted, Updated: m.counts.Updated, Deleted: m.counts.Deleted}
	return m.tx.Commit(ctx, change)
}

// Abort drops what was staged, and frees the lock. It does nothing after Commit.
func (m *Mutation) Abort(ctx context.Context) (err error) {
	if m.tx != nil {
		err = m.tx.Abort(ctx)
	}
	if m.hold != nil {
		err = errors.Join(err, m.hold.Release(ctx))
	}
	return err
}

// asConflict recognises a file of the snapshot that another writer has replaced, and cleaning has removed.
func asConflict(err error) error {
	if errors.Is(err, storage.ErrNotFound) && !errors.Is(err, commitlog.ErrAborted) {
		return fmt.Errorf("%w: %w", commitlog.ErrConflict, err)
	}
	return err
}

// Outcome is what a write without input did, or in a dry run would do.
type Outcome struct {
	Commit string // empty if there was nothing to change
	Rows   int64
	Files  int
}

const maxAttempts = 12

// retry runs attempt on a new Mutation, without a lock or transaction yet, until it meets no conflict.
func retry(ctx context.Context, log *commitlog.Log, opts Options, operation commitlog.Operation, attempt func(*Mutation) (Outcome, error)) (Outcome, error) {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval, pauses.MaxInterval = 20*time.Millisecond, 2*time.Second
	for tries := 1; ; tries++ {
		m := newMutation(log, opts, operation)
		outcome, err := attempt(m)
		_ = m.Abort(ctx) // the table's services clear up what this cannot
		if err = asConflict(err); tries == maxAttempts || !errors.Is(err, commitlog.ErrAborted) && !errors.Is(err, commitlog.ErrSchemaChanged) {
			return outcome, err
		}
		if err := log.Options().Sleep(ctx, pauses.NextBackOff()); err != nil {
			return Outcome{}, err
		}
	}
}
