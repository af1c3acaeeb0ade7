package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/format/parquetwrite"
	"ingest/pipeline/source"
	"ingest/tablesvc"
)

// target is a table that a run writes, over all of the run's attempts.
type target struct {
	step string
	opts WriteOptions
	// table has no log until the table exists.
	table        *Table
	partitioning partitioning
	// founding means that the table had no columns when the run began, so the run may still add some.
	founding bool

	// whole means that the rows are one result of all inputs, so files cannot be loaded one by one.
	whole   bool
	entries []*entry
	byFile  map[*source.File]*entry
	// due counts the entries that are open.
	due       int
	consulted bool
	// accepted holds the changed files that the next commit is to note.
	accepted []*entry

	services     tablesvc.Mode
	stopServices func(context.Context) error
	result       TableResult
}

func newTarget(ctx context.Context, step string, op *writeTable, opts Options) (t *target, err error) {
	t = &target{step: step, opts: op.WriteOptions, table: op.table, byFile: map[*source.File]*entry{}}
	if err := t.parseOptions(); err != nil {
		return nil, err
	}
	if t.table == nil {
		if t.table, err = locate(ctx, op.Location, opts); err != nil {
			return nil, err
		}
		t.table.log, err = commitlog.Open(ctx, t.table.store, commitlog.Options{})
		if err != nil && !errors.Is(err, ErrNoTable) {
			return nil, err
		}
	}
	t.result = TableResult{Table: cmp.Or(op.Location, t.table.Location()), Commits: []string{}}
	t.founding = t.schema() == nil
	if t.table.log == nil {
		return t, nil
	}
	return t, t.adoptPartitioning(t.partitioning.unbound())
}

func (t *target) parseOptions() (err error) {
	if t.partitioning, err = parsePartitioning(t.opts.PartitionBy); err != nil {
		return err
	}
	if _, err := parquetwrite.ParseCompression(cmp.Or(t.opts.Compression, "snappy")); err != nil {
		return optionErrorf("--compression: %w", err)
	}
	if t.services, err = tablesvc.ParseMode(cmp.Or(t.opts.Services, "auto")); err != nil {
		return optionErrorf("--services: %w", err)
	}
	return errors.Join(checkChoice("--op", t.opts.Op, "bulk_insert"), checkChoice("--on-changed", t.opts.OnChanged, "fail", "skip"))
}

// checkChoice accepts one of the choices, or nothing.
func checkChoice(flag, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return optionErrorf("%s cannot be %q; it takes %s", flag, value, listOf(choices, "or"))
}

// adoptPartitioning takes over the table's partitioning, unless the user asked for another.
func (t *target) adoptPartitioning(asked []commitlog.Partition) (err error) {
	if err := t.table.checkAgrees(commitlog.Definition{Partitions: asked}); err != nil {
		return err
	}
	t.partitioning, err = parsePartitioning(partitionText(t.table.log.Partitions()))
	return err
}

// create makes the table, or opens the one that another process has just made.
func (t *target) create(ctx context.Context, partitions []commitlog.Partition) (err error) {
	def := commitlog.Definition{Partitions: partitions, Settings: commitlog.Settings{Compression: t.opts.Compression}}
	if t.table.log, err = commitlog.Create(ctx, t.table.store, def, commitlog.Options{}); err != nil {
		return err
	}
	return t.adoptPartitioning(partitions)
}

// schema returns the table's columns as last read, or nil if it has none yet.
func (t *target) schema() *arrow.Schema {
	if t.table.log == nil {
		return nil
	}
	return t.table.log.Schema()
}

func (t *target) mayEvolve() bool { return t.opts.Evolve || t.founding }

// track adds files to those that the table remembers.
func (t *target) track(files []*source.File, steps uint64) {
	for _, file := range files {
		e := &entry{file: file, key: entryKey(t.opts.ID, file.Origin.Key), steps: steps}
		t.entries = append(t.entries, e)
		t.byFile[file] = e
	}
}

func (t *target) openEntries() []*entry {
	return slices.DeleteFunc(slices.Clone(t.entries), func(e *entry) bool { return !e.open() })
}

// consult asks the table what it has of some open entries.
func (t *target) consult(ctx context.Context, entries []*entry) error {
	keyed := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.key == "" })
	var overtaken []*entry
	if t.table.log != nil && len(keyed) > 0 {
		progress, err := t.table.log.Progress(ctx, keysOf(keyed))
		if err != nil {
			return err
		}
		for i, e := range keyed {
			if e.loaded != progress[i] || e.standing == accepted {
				e.loaded, overtaken = progress[i], append(overtaken, e)
			}
		}
	}
	if t.consulted {
		return t.settle(ctx, overtaken, false)
	}
	t.consulted = true
	return t.settle(ctx, entries, t.opts.Again)
}

func keysOf(entries []*entry) []string {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = e.key
	}
	return keys
}

// settle judges open entries by what the table is now known to have of them.
// A load by another process since the run began counts as the one that --again asked for.
func (t *target) settle(ctx context.Context, entries []*entry, again bool) error {
	if err := judge(ctx, entries, again, t.opts.OnChanged == "skip"); err != nil {
		return err
	}
	for _, e := range entries {
		switch e.standing {
		case skipped:
			t.close(e, skipped)
		case accepted:
			t.accepted = append(t.accepted, e)
		}
	}
	if t.whole {
		return t.checkAllOrNone()
	}
	return checkUnchanged(entries)
}

// checkAllOrNone refuses to append a result of inputs some of which went into an earlier result.
func (t *target) checkAllOrNone() error {
	isNew := slices.ContainsFunc(t.entries, func(e *entry) bool { return e.standing == wanted })
	for _, e := range t.entries {
		if e.standing == changed || isNew && e.standing != wanted && e.loaded.Seq > 0 {
			return fmt.Errorf("table %s already holds a result made from %s, and the inputs or steps have changed since; "+
				"appending would count rows twice, so write to a new table, or set again (--again) to append all the same",
				t.result.Table, e.name())
		}
	}
	return nil
}

// close ends an open entry.
func (t *target) close(e *entry, final standing) {
	e.standing = final
	t.due--
	switch {
	case e.file == nil && final == committed:
	case final == committed:
		t.result.FilesLoaded++
	default:
		t.result.FilesSkipped++
	}
}

// startServices runs the table's services beside the load, from its first commit on.
func (t *target) startServices(ctx context.Context) {
	if t.stopServices == nil {
		t.stopServices = t.table.newService(t.services, nil).Start(ctx)
	}
}

func (t *target) finish(ctx context.Context) {
	if t.stopServices == nil {
		return
	}
	if err := t.stopServices(ctx); err != nil && ctx.Err() == nil {
		t.table.opts.Logger.Warn("table services failed; the load is not affected", "table", t.result.Table, "error", err)
	}
}
