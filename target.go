package ingest

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/expr"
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
	compression  parquetwrite.Compression
	deleteWhen   *expr.Expr
	// founding means that the table had no columns when the run began, so the run may still add some.
	founding bool

	// window is set if the run is one of many on an endless source.
	window *windowInput
	// whole means that all inputs go into one commit: the rows are one result of them, or overwrite others.
	whole   bool
	entries []*entry
	byFile  map[*source.File]*entry
	// due counts the entries that are open.
	due       int
	consulted bool
	// accepted holds the changed files that the next commit is to note.
	accepted []*entry
	// replacing means that some file takes the place of its earlier rows.
	replacing bool

	services     tablesvc.Mode
	stopServices func(context.Context)
	result       TableResult
}

// The values of WriteOptions.Op.
const (
	opBulkInsert = "bulk_insert"
	opInsert     = "insert"
	opUpsert     = "upsert"
	opOverwrite  = "overwrite"
)

// newTarget takes over a table of Spark's, unless the run is only a check.
func newTarget(ctx context.Context, step string, op *writeTable, opts Options, checking bool) (t *target, err error) {
	t = &target{step: step, opts: op.WriteOptions, table: op.table, byFile: map[*source.File]*entry{}}
	asked, err := t.parseOptions()
	if err != nil {
		return nil, err
	}
	if t.table == nil {
		if t.table, err = locate(ctx, op.Location, opts); err != nil {
			return nil, err
		}
	}
	if t.table.log == nil {
		t.table.log, err = commitlog.Open(ctx, t.table.store, commitlog.Options{})
		if err != nil && !errors.Is(err, ErrNoTable) {
			return nil, err
		}
	}
	t.result = TableResult{Table: cmp.Or(op.Location, t.table.Location()), Commits: []string{}}
	if t.table.log == nil {
		t.founding = true
		return t, t.checkOp()
	}
	if !checking {
		if err := t.table.log.Prepare(ctx); err != nil {
			return nil, err
		}
	}
	t.founding = t.schema() == nil
	return t, t.adopt(asked)
}

// definition returns what the options say about the table itself.
func (t *target) definition() Definition {
	return Definition{PartitionBy: t.opts.PartitionBy, Key: t.opts.Key, OrderBy: t.opts.OrderBy, Lock: t.opts.Lock}
}

func (t *target) parseOptions() (asked commitlog.Definition, err error) {
	if asked, t.partitioning, err = t.definition().parse(); err != nil {
		return asked, err
	}
	if t.opts.Compression != "" {
		if t.compression, err = parquetwrite.ParseCompression(t.opts.Compression); err != nil {
			return asked, optionErrorf("--compression: %w", err)
		}
	}
	if t.services, err = tablesvc.ParseMode(cmp.Or(t.opts.Services, "auto")); err != nil {
		return asked, optionErrorf("--services: %w", err)
	}
	if t.opts.DeleteWhen != "" {
		if t.deleteWhen, err = expr.Parse(t.opts.DeleteWhen); err != nil {
			return asked, optionErrorf("--delete-when: %w", err)
		}
	}
	return asked, errors.Join(
		checkChoice("--op", t.opts.Op, opBulkInsert, opInsert, opUpsert, opOverwrite),
		checkChoice("--on-changed", t.opts.OnChanged, "fail", "skip", "replace"))
}

func (t *target) isKeyed() bool {
	return len(t.opts.Key) > 0 || t.table.log != nil && len(t.table.log.Key()) > 0
}

func (t *target) op() string {
	if t.isKeyed() {
		return cmp.Or(t.opts.Op, opUpsert)
	}
	return cmp.Or(t.opts.Op, opBulkInsert)
}

func (t *target) checkOp() error {
	switch {
	case !t.isKeyed() && (t.op() == opUpsert || t.opts.OrderBy != "" || t.deleteWhen != nil):
		return optionErrorf("--op upsert, --order-by and --delete-when need a table that was created with --key")
	case t.deleteWhen != nil && t.op() != opUpsert:
		return optionErrorf("--delete-when needs --op upsert")
	case t.opts.WholeTable && t.op() != opOverwrite:
		return optionErrorf("--whole-table needs --op overwrite")
	}
	return nil
}

// checkChoice accepts one of the choices, or nothing.
func checkChoice(flag, value string, choices ...string) error {
	if value == "" || slices.Contains(choices, value) {
		return nil
	}
	return optionErrorf("%s cannot be %q; it takes %s", flag, value, listOf(choices, "or"))
}

// adopt takes over the table's definition, unless the user asked for another.
func (t *target) adopt(asked commitlog.Definition) (err error) {
	if err := t.table.checkAgrees(asked); err != nil {
		return err
	}
	if t.partitioning, err = parsePartitioning(partitionText(t.table.log.Partitions())); err != nil {
		return err
	}
	return t.checkOp()
}

// create makes the table, or opens the one that another process has just made.
func (t *target) create(ctx context.Context, asked commitlog.Definition) (err error) {
	def := asked
	def.Settings.Compression = string(t.compression)
	if t.table.log, err = commitlog.Create(ctx, t.table.store, def, commitlog.Options{}); err != nil {
		return err
	}
	return t.adopt(asked)
}

// schema returns the table's columns as last read, or nil if it has none yet.
func (t *target) schema() *arrow.Schema {
	if t.table.log == nil {
		return nil
	}
	return t.table.log.Schema()
}

// appends reports whether writing the same rows twice would store them twice.
func (t *target) appends() bool { return t.op() == opBulkInsert || t.op() == opInsert }

func (t *target) mayEvolve() bool { return t.opts.Evolve || t.founding }

// startServices runs the table's services beside the load, from its first commit on.
func (t *target) startServices(ctx context.Context, upkeep *Upkeep) {
	if t.stopServices == nil {
		t.table.opts.Events.Table(t.table)
		t.stopServices = upkeep.join(ctx, duty{t.table, t.services})
	}
}

func (t *target) finish(ctx context.Context) {
	if t.stopServices != nil {
		t.stopServices(ctx)
	}
}
