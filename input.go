package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
	_ "time/tzdata" // --timezone must not depend on the host.

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/internal/suggest"
	"ingest/internal/textvalue"
	"ingest/pipeline/source"
)

// input is a step that reads files, over all of a run's attempts.
type input struct {
	step   string
	format format.Options
	// badRows is nil if a bad row fails the run.
	badRows *badRowLimit
	// matched holds all files, and files those that are not empty.
	matched, files []*source.File
	columns        *source.Columns
	// window is set if the files are those of an endless source.
	window *windowInput
	// agreed holds the columns that all parts of a split job read.
	agreed *arrow.Schema
	// lastRead holds the columns as the last commit read them.
	lastRead *arrow.Schema

	// tables take its files one by one.
	tables []*target
	// only is the table that it feeds, if there is nothing else, and no step between them.
	only *target
	// wholly names the sinks that need every file.
	wholly []string

	// queue holds the files that some table lacks, and busy those that another process is loading.
	queue, busy []*source.File
}

func (r *run) newInput(ctx context.Context, step string, op *readFiles) (in *input, err error) {
	in = &input{step: step, window: op.window}
	if in.format, err = op.formatOptions(); err != nil {
		return nil, err
	}
	if in.badRows, err = op.badRowLimit(); err != nil {
		return nil, err
	}
	if in.agreed, err = r.opts.Hosting.agreedColumns(step); err != nil {
		return nil, err
	}
	in.format.Budget = r.opts.Engine.Budget
	in.columns = source.NewColumns(in.format)
	if in.matched, err = r.findFiles(ctx, step, op); err != nil {
		return nil, err
	}
	in.files = slices.DeleteFunc(slices.Clone(in.matched), func(f *source.File) bool { return f.Size == 0 })
	if len(in.files) == 0 && !op.AllowEmpty {
		return nil, fmt.Errorf("%s is empty; pass --allow-empty if that may happen", in.matched[0].Origin.Name)
	}
	return in, nil
}

func (r *run) findFiles(ctx context.Context, step string, op *readFiles) (files []*source.File, err error) {
	if op.window != nil {
		for _, part := range op.window.parts {
			files = append(files, part.Files...)
		}
		return files, r.opts.Hosting.admitWatched(op.window, files)
	} else if len(op.Paths) == 0 {
		return nil, optionErrorf("no file to read was named")
	} else if err := op.checkStreamOptions(); err != nil {
		return nil, err
	}
	files, err = source.Find(ctx, op.Paths, source.FindOptions{
		Storage:    storage.Options{Profile: r.opts.SourceProfile},
		Stdin:      r.opts.Stdin,
		Spill:      r.opts.Engine.Spill,
		AllowEmpty: op.AllowEmpty,
		Admit:      r.opts.Hosting.admit(),
		Listed:     r.opts.Hosting.listed(step),
	})
	r.spooled = append(r.spooled, files...)
	return files, err
}

func (o InputOptions) formatOptions() (opts format.Options, err error) {
	if o.Format == formatDebezium {
		o.Format = "jsonl"
	}
	opts = format.Options{
		Format: o.Format, Delimiter: o.Delimiter, Encoding: o.Encoding, NoHeader: o.NoHeader, NoQuotes: o.NoQuotes,
		SkipLines: o.SkipLines, Null: o.Null, DecimalMark: o.DecimalMark, MaxExpansion: o.MaxExpansion,
	}
	if o.Schema != "" {
		if opts.Declared, err = parseSchema(o.Schema); err != nil {
			return opts, err
		}
	}
	if opts.Timezone, err = time.LoadLocation(cmp.Or(o.Timezone, "UTC")); err != nil || opts.Timezone == time.Local {
		return opts, optionErrorf("--timezone: unknown zone %q; use a name such as Europe/Berlin", o.Timezone)
	}
	if opts.DateOrder, err = textvalue.ParseDateOrder(o.DateOrder); err != nil {
		return opts, optionErrorf("--date-order: %w", err)
	}
	if err := opts.Validate(); err != nil {
		return opts, &OptionError{err}
	}
	return opts, nil
}

// lacked reports whether some table still needs the file.
func (in *input) lacked(file *source.File) bool {
	return slices.ContainsFunc(in.tables, func(t *target) bool { return t.byFile[file].standing == wanted })
}

// schema returns the columns to read the files as. known holds those whose types a table has settled.
func (in *input) schema(ctx context.Context, known *arrow.Schema, readsAll bool) (*arrow.Schema, error) {
	if in.only != nil && known != nil {
		return in.columns.Schema(in.withDeclared(in.withStated(known))), nil
	}
	if known = in.withStated(known); in.window != nil {
		known = withMore(known, in.window.remembered)
	}
	files := in.files
	if !readsAll && len(in.queue) > 0 {
		files = in.queue
	}
	if err := in.columns.Sample(ctx, files); err != nil {
		return nil, err
	}
	columns := in.columns.Schema(in.withDeclared(known))
	return columns, in.checkDeclared(columns)
}

// study takes in every value of the files. One that cannot be read fails the commit that takes it.
func (in *input) study(ctx context.Context, files []*source.File) {
	for _, file := range files {
		_ = in.columns.Study(ctx, []*source.File{file})
	}
}

// withStated adds the columns whose types an endless source, or the job that this is a part of, states.
func (in *input) withStated(known *arrow.Schema) *arrow.Schema {
	if in.window == nil || in.window.Empty {
		return withMore(known, in.agreed)
	}
	return withMore(known, in.window.Stated)
}

func withMore(columns, more *arrow.Schema) *arrow.Schema {
	if columns == nil || more == nil {
		return cmp.Or(columns, more)
	}
	return schema.Evolve(columns, more)
}

// withDeclared lets --schema, not the table, say how a column's text is read.
func (in *input) withDeclared(known *arrow.Schema) *arrow.Schema {
	if known == nil || in.format.Declared == nil {
		return known
	}
	fields := known.Fields()
	for i, at := range schema.Match(fields, schema.OriginalNames(in.format.Declared.Fields())) {
		if at >= 0 {
			fields[at].Type = in.format.Declared.Field(i).Type
		}
	}
	return arrow.NewSchema(fields, nil)
}

// checkDeclared catches a misspelled name in --schema, which would otherwise become a column of nulls.
func (in *input) checkDeclared(columns *arrow.Schema) error {
	for _, name := range in.columns.Unseen() {
		others := slices.DeleteFunc(schema.OriginalNames(columns.Fields()), func(other string) bool {
			return schema.Find(in.format.Declared.Fields(), other) >= 0
		})
		if hint := suggest.Hint(name, others); hint != "" {
			return fmt.Errorf("--schema: the input has no column %q%s", name, hint)
		}
	}
	return nil
}

// mayWiden reports whether a wider schema could take a value of the file that does not fit.
func (in *input) mayWiden(file *source.File) bool {
	return (in.only == nil || in.only.mayEvolve()) && in.columns.MayWiden(file)
}
