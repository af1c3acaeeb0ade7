package ingest

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/format"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/lock"
	"ingest/pipeline"
	"ingest/pipeline/source"
	"ingest/sink/mutate"
	"ingest/tablesvc"
)

// ChangeResult is what a delete, undo or retype did, or in a dry run would do.
type ChangeResult struct {
	// Commit is empty if nothing was changed.
	Commit string `json:"commit,omitempty"`
	Rows   int64  `json:"rows"`
	// Files counts the data files that held those rows.
	Files int `json:"files"`
}

func (t *Table) mutateOptions() mutate.Options {
	return mutate.Options{Budget: t.budget, Spill: batch.NewSpillDir(t.opts.SpillDir, 0), Lock: lock.Options{Profile: t.opts.Profile, Logger: t.opts.Logger}}
}

// DeleteOptions chooses rows by either Where or Keys.
type DeleteOptions struct {
	// Where is an SQL condition.
	Where string
	// Keys names files, as Load takes them, whose columns are some of the table's.
	// A row goes if it equals one of theirs in all of those columns.
	Keys   []string
	DryRun bool
}

// Delete removes rows in one commit. Earlier states keep them until they are cleaned, or until Purge.
func (t *Table) Delete(ctx context.Context, opts DeleteOptions) (ChangeResult, error) {
	if (opts.Where == "") == (len(opts.Keys) == 0) {
		return ChangeResult{}, optionErrorf("delete takes either --where or --keys")
	}
	changing := t.mutateOptions()
	if opts.Where != "" {
		where, err := expr.Parse(opts.Where)
		if err != nil {
			return ChangeResult{}, optionErrorf("--where: %w", err)
		}
		outcome, err := mutate.Delete(ctx, t.log, changing, where, opts.DryRun)
		return t.changed(ctx, ChangeResult(outcome), err)
	}
	files, err := source.Find(ctx, opts.Keys, source.FindOptions{Storage: storage.Options{Profile: t.opts.SourceProfile}, Stdin: os.Stdin, Spill: changing.Spill})
	if err != nil {
		return ChangeResult{}, err
	}
	defer func() { _ = source.CloseAll(files) }() // they were only read
	keys := keyFiles{files: slices.DeleteFunc(slices.Clone(files), func(f *source.File) bool { return f.Size == 0 }), budget: t.budget}
	outcome, err := mutate.DeleteKeys(ctx, t.log, changing, keys.read, opts.DryRun)
	return t.changed(ctx, ChangeResult(outcome), err)
}

// keyFiles is a source of the keys to delete.
type keyFiles struct {
	files  []*source.File
	budget *batch.Budget
}

// columns returns those of the table that the files have.
func (k keyFiles) columns(ctx context.Context, table *arrow.Schema) (*arrow.Schema, error) {
	seen := source.NewColumns(format.Options{Budget: k.budget})
	if err := seen.Sample(ctx, k.files); err != nil {
		return nil, err
	}
	var fields []arrow.Field
	for _, name := range schema.OriginalNames(seen.Schema(nil).Fields()) {
		column, err := expr.FindColumn(table, name)
		if err != nil {
			return nil, fmt.Errorf("the keys need a header that names columns of the table: %w", err)
		}
		fields = append(fields, table.Field(column))
	}
	return arrow.NewSchema(fields, nil), nil
}

func (k keyFiles) read(ctx context.Context, table *arrow.Schema, emit func(batch.Batch) error) error {
	columns, err := k.columns(ctx, table)
	if err != nil || columns.NumFields() == 0 {
		return err
	}
	// A file that lacks a column would match the rows that are null there.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	waiting := k.files
	reading := source.Reading{
		Format: format.Options{Budget: k.budget}, Schema: columns,
		Next: func(context.Context) (next []*source.File, _ error) {
			next, waiting = waiting, nil
			return next, nil
		},
		MayWiden: func(*source.File) bool { return false },
		Advance:  func(int64, int64) {},
		Done: func(file *source.File, tally source.Tally) {
			if len(tally.Missing) > 0 {
				fail(fmt.Errorf("%s lacks the column %q, which the other keys have", file.Origin.Name, tally.Missing[0]))
			}
		},
	}
	collecting := &pipeline.Plan{Run: func(_ context.Context, port *pipeline.Port) error { return port.Each(0, emit) }}
	err = pipeline.Run(ctx, pipeline.Graph{Name: "delete", Steps: []pipeline.Step{
		{Name: "read", Operator: planned{reading.Plan()}},
		{Name: "match", Operator: planned{collecting}, Inputs: pipeline.From("read")},
	}}, pipeline.Config{Budget: k.budget})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return withoutStep(err)
}

// planned is a step for one run, whose plan is already made.
type planned struct{ plan *pipeline.Plan }

func (planned) Traits() pipeline.Traits { return pipeline.Traits{Parallel: true} }

func (p planned) Prepare(context.Context, *pipeline.Env, []*arrow.Schema) (*pipeline.Plan, error) {
	return p.plan, nil
}

// Purge removes, now, every older copy of the table's rows that ingest controls: replaced and staged
// files, quarantined rows, and column statistics. Earlier states can then no longer be read or restored.
// It returns the copies that remain, such as a savepoint's.
func (t *Table) Purge(ctx context.Context) (remaining []string, err error) {
	return t.newService(tablesvc.Auto, nil).Purge(ctx, rejectedKind)
}

// Undo takes back one commit that only added rows, at any age, and lets its input be loaded again.
// Rows that an upsert has changed since stay.
func (t *Table) Undo(ctx context.Context, commit string, dryRun bool) (ChangeResult, error) {
	outcome, err := mutate.Undo(ctx, t.log, t.mutateOptions(), commit, dryRun)
	return t.changed(ctx, ChangeResult(outcome), err)
}
