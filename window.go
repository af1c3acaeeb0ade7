package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/expr"
	"ingest/internal/storage"
	"ingest/pipeline"
	"ingest/pipeline/source"
	"ingest/pipeline/transform"
)

// keptCommits bounds TableResult.Commits of a run that never ends.
const keptCommits = 1000

// windowLoader runs a graph on the windows of its one endless source. Each window is a run of its own,
// so nothing but the open tables and the last schema outlives it.
type windowLoader struct {
	graph pipeline.Graph
	opts  RunOptions
	step  string
	read  InputOptions
	// targets keep the tables open, run their services and sum up the results.
	targets []*target
	// remembered holds the columns as last read. Steps may name one that a window happens to lack.
	remembered *arrow.Schema
	// withPosition means that change events carry their place in the source's log.
	withPosition bool
}

// windowInput is what a read step gets in place of paths.
type windowInput struct {
	*source.Window
	parts      []*source.Part
	partOf     map[*source.File]*source.Part
	remembered *arrow.Schema
}

// isolates reports whether a bad file is refused alone, rather than failing the run.
func (w *windowInput) isolates() bool { return w != nil && w.parts[0].Span == nil }

// refusedError ends an attempt that met bad files, which the next can leave out.
type refusedError map[*source.File]error

func (e refusedError) Error() string { return errors.Join(slices.Collect(maps.Values(e))...).Error() }

func newWindowLoader(ctx context.Context, graph pipeline.Graph, step string, opts RunOptions, checking bool) (l *windowLoader, err error) {
	l = &windowLoader{graph: graph, step: step}
	if l.opts, err = opts.withDefaults(); err != nil {
		return nil, err
	}
	l.opts.CommitEvery, l.opts.CommitBytes, l.opts.Progress = 0, 0, nil
	l.read = chosen(newLineage(graph)[step].Operator).(*readFiles).InputOptions
	for _, s := range graph.Steps {
		if op, ok := chosen(s.Operator).(*writeTable); ok {
			t, err := l.newTarget(ctx, s.Name, *op, checking)
			if err == nil && l.appliesChanges(op.WriteOptions) {
				err = l.keepChangesWhole(s.Name)
			}
			if err != nil {
				return nil, &pipeline.StepError{Step: s.Name, Err: err}
			}
			l.targets = append(l.targets, t)
		}
	}
	l.withPosition = l.wantsPosition()
	return l, nil
}

func (l *windowLoader) newTarget(ctx context.Context, step string, op writeTable, checking bool) (*target, error) {
	if op.Again || op.Op == opOverwrite {
		return nil, optionErrorf("--again and --op overwrite need input that ends")
	}
	asked := op.WriteOptions
	if l.appliesChanges(asked) { // the key may come with the first event
		op.Op, op.DeleteWhen, op.OrderBy = "", "", ""
	}
	t, err := newTarget(ctx, step, &op, l.opts.Options, checking)
	if err != nil {
		return nil, err
	}
	if t.opts = asked; l.appliesChanges(asked) && t.table.log != nil && !t.isKeyed() {
		return nil, fmt.Errorf("table %s has no key to apply changes by; use a new table, or --op bulk_insert to keep them as a log", t.result.Table)
	}
	return t, nil
}

func (l *windowLoader) writeStep(t *target, window *source.Window) (*writeTable, error) {
	op := &writeTable{Location: t.result.Table, WriteOptions: t.opts, table: t.table}
	op.Services = "off"
	switch {
	case window.Empty:
		op.DeleteWhen = ""
	case l.appliesChanges(t.opts):
		return op, setUpForChanges(op, window)
	}
	return op, nil
}

// newRun puts some parts of a window in the place of the endless source.
func (l *windowLoader) newRun(window *source.Window, parts []*source.Part) (*run, error) {
	given := &windowInput{Window: window, parts: parts, partOf: map[*source.File]*source.Part{}, remembered: l.remembered}
	for _, part := range parts {
		for _, file := range part.Files {
			given.partOf[file] = part
		}
	}
	read := &readFiles{InputOptions: l.read, window: given}
	read.Watch, read.AllowEmpty = false, true
	r := &run{graph: pipeline.Graph{Name: l.graph.Name}, opts: l.opts, window: given}
	for _, step := range l.graph.Steps {
		switch at := slices.IndexFunc(l.targets, func(t *target) bool { return t.step == step.Name }); {
		case step.Name == l.step:
			step.Operator = read
		case at >= 0:
			var err error
			if step.Operator, err = l.writeStep(l.targets[at], window); err != nil {
				return nil, err
			}
			if window.Empty {
				step.Inputs = pipeline.From(l.step)
			}
		case window.Empty: // without rows there may be no columns for the steps to work on
			continue
		default:
			if selection, ok := step.Operator.(*transform.Select); ok && l.read.Format == formatDebezium {
				step.Operator = l.passingChangeMarks(selection)
			}
		}
		r.graph.Steps = append(r.graph.Steps, step)
	}
	return r, nil
}

// load gives an outcome to each part that is Pending or Busy, unless it fails. It waits for no other process.
func (l *windowLoader) load(ctx context.Context, window *source.Window, parts []*source.Part) error {
	if window.Empty && slices.ContainsFunc(l.targets, func(t *target) bool { return t.schema() == nil }) {
		return l.passOver(parts)
	}
	for {
		parts = slices.DeleteFunc(slices.Clone(parts), func(p *source.Part) bool { return p.Outcome != source.Pending && p.Outcome != source.Busy })
		if len(parts) == 0 {
			return nil
		}
		before := l.schemas()
		r, err := l.newRun(window, parts)
		if err != nil {
			return err
		}
		if err = r.open(ctx); err == nil {
			err = r.commitAll(ctx)
		}
		l.takeIn(ctx, r, err == nil)
		refused, isRefusal := errors.AsType[refusedError](err)
		if !isRefusal {
			return explainUnseen(err)
		}
		// What did not fit may fit the columns that another process has just added.
		if slices.EqualFunc(before, l.schemas(), sameColumns) {
			for file, cause := range refused {
				r.window.partOf[file].Outcome, r.window.partOf[file].Err = source.Refused, cause
			}
		}
	}
}

// explainUnseen names the way out when a step uses a column that no row of a window has.
func explainUnseen(err error) error {
	step, inStep := errors.AsType[*pipeline.StepError](err)
	if fault, ok := errors.AsType[*expr.Error](err); ok && inStep && fault.NamesUnknownColumn() {
		return &pipeline.StepError{Step: step.Step, Err: fmt.Errorf("%w; if only some rows have it, give its type with --schema", step.Err)}
	}
	return err
}

// reopen forgets all that it knew of its tables, which may have been removed or made anew.
func (l *windowLoader) reopen(ctx context.Context) error {
	for i, old := range l.targets {
		fresh, err := l.newTarget(ctx, old.step, writeTable{Location: old.result.Table, WriteOptions: old.opts}, false)
		if err != nil {
			return err
		}
		old.finish(ctx)
		l.targets[i] = fresh
	}
	return nil
}

// passOver leaves records that hold no row to be read again: a table gets its columns from rows.
func (l *windowLoader) passOver(parts []*source.Part) error {
	const patience = 100
	var bad []*BadRowError
	for _, part := range parts {
		part.Outcome = source.Stale
		for _, file := range part.Files {
			bad = append(bad, file.Bad...)
		}
	}
	switch {
	case len(bad) > patience || len(bad) > 0 && l.read.OnBadRow != "quarantine":
		return bad[0]
	case len(bad) > 0:
		l.opts.Logger.Warn("no record so far is good, so there is no table to quarantine them in yet", "first", bad[0])
	}
	return nil
}

func (l *windowLoader) schemas() (all []*arrow.Schema) {
	for _, t := range l.targets {
		all = append(all, t.schema())
	}
	return all
}

// takeIn closes a window's run, and notes what became of the parts.
func (l *windowLoader) takeIn(ctx context.Context, r *run, succeeded bool) {
	r.close(ctx)
	for _, t := range r.targets {
		lasting := l.targets[slices.IndexFunc(l.targets, func(each *target) bool { return each.step == t.step })]
		lasting.result.Add(t.result)
		lasting.result.Commits = lasting.result.Commits[max(len(lasting.result.Commits)-keptCommits, 0):]
		if t.table.log != nil {
			lasting.startServices(context.WithoutCancel(ctx), nil)
		}
	}
	in := r.inputs[l.step]
	if in == nil || len(in.tables) < len(l.targets) {
		return
	}
	if succeeded && in.lastRead != nil && !r.window.Empty {
		l.remembered = in.lastRead
	}
	for _, part := range r.window.parts {
		outcome := source.Pending
		for _, t := range in.tables {
			e := t.byFile[part.Files[0]]
			if outcome = max(outcome, outcomes[e.standing]); e.standing == changed {
				part.Err = checkUnchanged([]*entry{e})
			}
			part.Commit = e.commit
		}
		if part.Outcome = outcome; outcome == source.Busy && !succeeded {
			part.Outcome = source.Pending
		}
	}
}

var outcomes = map[standing]source.Outcome{
	wanted: source.Busy, accepted: source.Busy, changed: source.Refused, stale: source.Stale, skipped: source.Present, committed: source.Loaded,
}

// close stops the tables' services, and returns all that was loaded.
func (l *windowLoader) close(ctx context.Context) (result Result) {
	for _, t := range l.targets {
		t.finish(ctx)
		t.result.Unpublished = t.table.publish(ctx, t.services)
		result.Tables = append(result.Tables, t.result)
	}
	return result
}

// refuse notes a bad file, if that is refused alone, and reports whether it is.
func (a *attempt) refuse(file *source.File, cause error) bool {
	if a.checking || !a.window.isolates() || a.window.partOf[file] == nil || errors.Is(cause, storage.ErrUnavailable) {
		return false
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	earlier, wasRow := errors.AsType[*BadRowError](a.refused[file])
	if later, isRow := errors.AsType[*BadRowError](cause); a.refused[file] == nil || wasRow && isRow && later.Line < earlier.Line {
		a.refused[file] = cause
	}
	return true
}

// refusal turns an error into a refusedError, if it comes down to a bad file.
func (a *attempt) refusal(ctx context.Context, err error) error {
	if fault, ofFile := errors.AsType[*source.FileError](err); ofFile && ctx.Err() == nil && a.refuse(fault.File, fault.Err) {
		return a.refused
	}
	return err
}
