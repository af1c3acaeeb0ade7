package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/storage"
	"ingest/lock"
	"ingest/pipeline/source"
	"ingest/sink/mutate"
)

// writing is a target within one attempt: one transaction, and the inputs claimed for it.
type writing struct {
	*target
	attempt *attempt
	// base is the table's schema as the attempt was prepared for it; nil if it has none.
	base  *arrow.Schema
	shape *shape
	// asked is the definition of the table, if that is yet to be created.
	asked commitlog.Definition
	tx    *commitlog.Tx
	// mutation holds tx and the table's lock. It is nil for a plain append.
	mutation *mutate.Mutation
	rows     atomic.Int64
	files    []commitlog.DataFile

	mu sync.RWMutex
	// claimed is the commit's list of sources, and position each origin's place in it.
	claimed  []*entry
	position map[*batch.Origin]int
	// held files are being loaded by other processes.
	held    map[*source.File]bool
	missing map[*batch.Origin][]string
}

// heldError means that another process is appending the same result.
type heldError struct {
	target *target
	keys   []string
}

func (e *heldError) Error() string { return "another process is loading " + e.keys[0] }

func (a *attempt) newWriting(t *target) *writing {
	return &writing{
		target: t, attempt: a, base: t.schema(),
		position: map[*batch.Origin]int{}, held: map[*source.File]bool{}, missing: map[*batch.Origin][]string{},
	}
}

// begin starts the transaction, and reports whether the table differs from what was prepared for.
func (w *writing) begin(ctx context.Context, overlap bool) (moved bool, err error) {
	if w.table.log == nil {
		if err := w.create(ctx, w.asked); err != nil {
			return false, err
		}
		moved = !slices.Equal(w.asked.Partitions, w.table.log.Partitions())
	}
	if err := w.beginTx(ctx, overlap); err != nil {
		return false, err
	}
	w.startServices(ctx, w.attempt.opts.Upkeep)
	moved, w.base = moved || !sameColumns(w.base, w.tx.Schema()), w.tx.Schema()
	if !w.whole {
		_, err := w.claim(ctx, w.accepted)
		w.accepted = nil
		return moved, err
	}
	busy, err := w.claim(ctx, w.openEntries())
	if err == nil && len(busy) > 0 {
		err = &heldError{w.target, keysOf(busy)}
	} else if err == nil && len(w.claimed) != w.due {
		err = fmt.Errorf("%w: another process has just loaded the same input", commitlog.ErrAborted)
	}
	return moved, err
}

// beginTx takes the table's lock only for a write that changes rows.
func (w *writing) beginTx(ctx context.Context, overlap bool) (err error) {
	op, changesRows := map[string]mutate.Op{opInsert: mutate.Insert, opUpsert: mutate.Upsert, opOverwrite: mutate.Overwrite}[w.op()]
	if !changesRows && !w.replacing {
		// Only a program that keeps a Table appends again at once, and only a remote store is worth it.
		ahead := w.attempt.opts.Upkeep == &w.table.upkeep && storage.IsRemote(w.table.Location())
		w.tx, err = w.table.log.Begin(ctx, commitlog.TxOptions{Overlap: overlap, Ahead: ahead})
		return err
	} else if !changesRows {
		op = mutate.Append
	}
	engine := w.attempt.opts.Engine
	w.mutation, err = mutate.Begin(ctx, w.table.log, mutate.Options{
		Op: op, WholeTable: w.opts.WholeTable, Marked: w.deleteWhen != nil, Budget: engine.Budget, Spill: engine.Spill,
		LockAddress: w.opts.Lock, Lock: lock.Options{Profile: w.table.opts.Profile, Logger: w.table.opts.Logger},
	})
	if err == nil {
		w.tx = w.mutation.Tx()
	}
	return err
}

// ending is what commits or aborts the transaction.
func (w *writing) ending() interface {
	Commit(context.Context, commitlog.Change) error
	Abort(context.Context) error
} {
	if w.mutation != nil {
		return w.mutation
	}
	return w.tx
}

// claimFiles claims those of the files that the table lacks, and marks the ones that it got.
func (w *writing) claimFiles(ctx context.Context, files []*source.File, won map[*source.File]bool) error {
	var entries []*entry
	for _, file := range files {
		if e := w.byFile[file]; e.file == file && e.standing == wanted && (!e.replaces || w.mutation != nil) {
			entries = append(entries, e)
		}
	}
	if _, err := w.claim(ctx, entries); err != nil {
		return err
	}
	for _, file := range files {
		won[file] = won[file] || w.takes(&file.Origin)
	}
	return nil
}

// claim takes the entries that are free into the commit, judges anew those that another
// process has loaded meanwhile, and returns those that one is loading now.
func (w *writing) claim(ctx context.Context, entries []*entry) (busy []*entry, err error) {
	var keyed, won, overtaken []*entry
	var wants []commitlog.Want
	for _, e := range entries {
		if e.key == "" {
			won = append(won, e)
		} else {
			keyed, wants = append(keyed, e), append(wants, commitlog.Want{Key: e.key, Seq: e.loaded.Seq})
		}
	}
	var claims []commitlog.Claim
	if len(wants) > 0 {
		if claims, err = w.tx.Claim(ctx, wants); err != nil {
			return nil, tableError{err}
		}
	}
	before := map[*entry]entry{}
	for i, claim := range claims {
		switch e := keyed[i]; claim.State {
		case commitlog.Won:
			won = append(won, e)
		case commitlog.Busy:
			busy = append(busy, e)
		case commitlog.Done:
			before[e] = *e
			e.loaded, overtaken = claim.Progress, append(overtaken, e)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range won {
		if e.file != nil && e.standing == wanted {
			for _, file := range e.files() {
				w.position[&file.Origin] = len(w.claimed)
			}
		}
		w.claimed = append(w.claimed, e)
	}
	for _, e := range busy {
		for _, file := range e.files() {
			w.held[file] = true
		}
	}
	err = w.settle(ctx, overtaken, false)
	// The attempt may end on another error and be repeated, and the next must then meet this one again.
	for e, was := range before {
		if err != nil && (e.standing == changed || !errors.Is(err, errChanged)) {
			e.loaded, e.standing, e.replaces = was.loaded, was.standing, was.replaces
		}
	}
	return busy, err
}

// takes reports whether the rows of an input belong in this commit.
func (w *writing) takes(origin *batch.Origin) bool {
	if w.whole {
		return len(w.claimed) > 0 && w.claimed[0].standing == wanted
	}
	return w.sourceIndex(origin) >= 0
}

func (w *writing) sourceIndex(origin *batch.Origin) int {
	w.mu.RLock()
	defer w.mu.RUnlock()
	if at, ok := w.position[origin]; ok {
		return at
	}
	return -1
}

// admits reports whether a batch belongs in this commit. An input that also feeds other steps
// brings rows that this table has already.
func (w *writing) admits(b batch.Batch) (bool, error) {
	if w.whole || b.Origin != nil && w.attempt.quarantine.knows(b.Origin) {
		return w.takes(b.Origin), nil
	}
	for _, f := range w.attempt.feeds {
		if slices.Contains(f.tables, w.target) && (len(f.tables) > 1 || f.readsAll) {
			return false, fmt.Errorf("cannot tell which rows of step %q the table has already, as a step in between dropped Batch.Origin; give this table a read step of its own", f.step)
		}
	}
	return true, nil
}

func (w *writing) noteMissing(origin *batch.Origin, columns []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(columns) > 0 {
		w.missing[origin] = columns
	}
}

func (w *writing) hasRows() bool { return w.rows.Load() > 0 && len(w.files) > 0 }

func (w *writing) commit(ctx context.Context) (err error) {
	if len(w.claimed) == 0 {
		return nil
	}
	change := commitlog.Change{Files: w.files, Sources: make([]commitlog.Source, len(w.claimed))}
	// Input without rows says nothing about types, so it leaves the schema alone.
	if len(w.files) > 0 {
		change.Schema = w.shape.stored
	}
	for i, e := range w.claimed {
		if change.Sources[i], err = e.advance(ctx); err != nil {
			return err
		}
	}
	if change.Rejected, err = w.attempt.quarantine.attach(ctx, w); err != nil {
		return err
	}
	w.attempt.opts.Hosting.beforeCommit(w.target)
	if err := w.ending().Commit(ctx, change); err != nil {
		return err
	}
	w.record(change)
	return nil
}

func (w *writing) record(change commitlog.Change) {
	for _, e := range w.claimed {
		if e.commit = w.tx.Instant(); e.standing == accepted && !e.replaces {
			w.close(e, skipped)
		} else {
			w.close(e, committed)
		}
	}
	result, before := &w.result, w.result
	defer func() {
		w.table.opts.Events.Commit(CommitEvent{Table: w.table.Location(), Rows: result.Rows - before.Rows,
			RejectedRows: change.Rejected, Bytes: result.Bytes - before.Bytes, Took: time.Since(w.attempt.started)})
	}()
	result.Commits = append(result.Commits, w.tx.Instant())
	result.RejectedRows += change.Rejected
	for _, file := range change.Files {
		result.DataFiles++
		result.Bytes += file.Bytes
		if w.mutation == nil {
			result.Rows += file.Rows
		}
	}
	if w.mutation != nil {
		counts := w.mutation.Counts()
		result.Rows += counts.Inserted + counts.Updated
		result.UpdatedRows += counts.Updated
		result.DeletedRows += counts.Deleted
		result.IgnoredRows += counts.Ignored
	}
	if w.hasRows() {
		missing := slices.Concat(append(slices.Collect(maps.Values(w.missing)), result.MissingColumns, w.shape.missing)...)
		slices.Sort(missing)
		result.MissingColumns = slices.Compact(missing)
	}
}

// abort does nothing after a commit. If it fails, the table's services clear up later.
func (w *writing) abort(ctx context.Context) {
	if w.tx == nil {
		return
	}
	if err := w.ending().Abort(ctx); err != nil && !errors.Is(err, context.Canceled) {
		w.table.opts.Logger.Debug("could not clear up an unfinished commit", "table", w.result.Table, "error", err)
	}
	for _, e := range w.claimed {
		if e.standing == accepted {
			w.accepted = append(w.accepted, e)
		}
	}
}
