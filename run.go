package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/hooks"
	"ingest/pipeline/source"
)

const (
	// maxSetbacks is how often in a row a commit may be aborted or overtaken before the run gives up.
	maxSetbacks = 50
	// maxSetbackPause bounds the random pause that parts writers who keep getting in each other's way.
	maxSetbackPause = 2 * time.Second
)

// RunOptions says how a pipeline runs.
type RunOptions struct {
	Options
	// Engine sets rowsets, deadlock handling and hooks. Its budget, spill folder and logger
	// default to those of Options, and its Reject is not used.
	Engine pipeline.Config
	// CommitEvery and CommitBytes end a commit once it has taken that long, or that much input.
	// A file is never split. If both are zero, all files that this process takes make one commit.
	// An endless source has both limits, by default 10 seconds and 512 MiB.
	CommitEvery time.Duration
	CommitBytes int64
	// Stdin is what the path "-" reads; nil means os.Stdin.
	Stdin io.Reader
	// Progress, if set, is called as input is read, by one goroutine at a time.
	Progress func(Progress)
	// StuckAfter is how long a step may move no rows before the log names it; 0 means 30 seconds.
	StuckAfter time.Duration
	// Lineage, if set, reports the run to OpenLineage.
	Lineage   *hooks.Lineage
	parentJob *hooks.LineageRun
	// Hosting is set by a worker.
	Hosting *Hosting
	// Upkeep, if set, lets the tables' services outlast the run.
	Upkeep *Upkeep
}

// Result says what a run did. It is valid after an error too, and then holds the commits that were made.
type Result struct {
	Tables []TableResult `json:"tables"`
	// Sources are the files that matched, and Files those written by WriteFiles.
	Sources []string `json:"-"`
	Files   []string `json:"files"`
	// Steps sums up each step's figures over the times that the graph ran to its end.
	Steps []pipeline.StepFigures `json:"steps,omitempty"`
}

// TableResult says what a run added to one table.
type TableResult struct {
	Table string `json:"table"`
	Rows  int64  `json:"rows"`
	// UpdatedRows are among Rows. IgnoredRows are not: an upsert had a later state of their keys.
	UpdatedRows  int64 `json:"updated_rows,omitempty"`
	DeletedRows  int64 `json:"deleted_rows,omitempty"`
	IgnoredRows  int64 `json:"ignored_rows,omitempty"`
	RejectedRows int64 `json:"rejected_rows"`
	FilesLoaded  int64 `json:"files_loaded"`
	// FilesSkipped counts the inputs that were loaded already, whoever by, or are empty.
	FilesSkipped int64 `json:"files_skipped"`
	// DataFiles and Bytes measure the Parquet files written.
	DataFiles int64 `json:"data_files"`
	Bytes     int64 `json:"bytes"`
	// Commits holds Hudi's instant time of each commit, or for an endless source of the last 1,000.
	Commits []string `json:"commits"`
	// MissingColumns are null in some new rows, because their input lacked them.
	MissingColumns []string `json:"missing_columns,omitempty"`
	// Unpublished holds the formats and catalogs that did not have these commits yet when the run ended.
	Unpublished []PublishingLag `json:"unpublished,omitempty"`
}

// Add counts in what a further run did to the same table.
func (r *TableResult) Add(more TableResult) {
	r.Rows += more.Rows
	r.UpdatedRows += more.UpdatedRows
	r.DeletedRows += more.DeletedRows
	r.IgnoredRows += more.IgnoredRows
	r.RejectedRows += more.RejectedRows
	r.FilesLoaded += more.FilesLoaded
	r.FilesSkipped += more.FilesSkipped
	r.DataFiles += more.DataFiles
	r.Bytes += more.Bytes
	r.Commits = append(r.Commits, more.Commits...)
	r.MissingColumns = slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.MissingColumns, more.MissingColumns))))
}

// Run runs a pipeline, and commits what it writes. Every write step stages its rows before any
// commits; each table is atomic by itself, and running again gives each only what it lacks.
//
// The graph runs once for each commit, and again if a type must widen or a commit was aborted.
// One with an endless source runs until ctx ends, then commits what it has read, and returns nil.
func Run(ctx context.Context, graph pipeline.Graph, opts RunOptions) (result Result, err error) {
	observer := observe(graph, &opts)
	defer func() { result.Steps = observer.end(ctx, err) }()
	if step := endlessStep(graph); step != "" {
		return follow(ctx, graph, step, opts)
	}
	r := &run{graph: graph, opts: opts}
	if err = r.open(ctx); err == nil {
		err = r.obeyHost(ctx)
	}
	if err == nil {
		err = r.commitAll(ctx)
	}
	result = r.close(ctx)
	for i, t := range r.targets {
		result.Tables[i].Unpublished = t.table.publish(ctx, t.services)
	}
	return result, err
}

// Check does what Run does before any row moves, and changes nothing.
func Check(ctx context.Context, graph pipeline.Graph, opts RunOptions) error {
	err := withCheckingRun(ctx, graph, opts, func(r *run) error { return r.newAttempt().check(ctx) })
	if errors.Is(err, errNoSample) {
		return nil
	}
	return err
}

// run is the state that outlives an attempt.
type run struct {
	graph   pipeline.Graph
	lineage lineage
	opts    RunOptions
	// checking makes every step take part, even if it has nothing left to do.
	checking bool
	// preview, if set, gets the rows in place of the table.
	preview *Preview
	// window is set if the run is one of many on an endless source.
	window *windowInput

	inputs  map[string]*input
	targets []*target
	spooled []*source.File
	// served holds the sinks other than tables that have had their rows.
	served   map[string]bool
	written  []string
	progress meter
	setbacks int
}

func (r *run) commitAll(ctx context.Context) error {
	for len(r.dueSinks()) > 0 {
		var err error
		switch {
		case !r.onlyBusyLeft():
			a := r.newAttempt()
			err = a.refusal(ctx, r.recover(ctx, a.execute(ctx)))
		case r.window != nil:
			return nil
		default:
			err = r.awaitBusy(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// errWidened ends an attempt whose types turned out too narrow for files that it did not read.
var errWidened = errors.New("the schema was widened")

// recover returns nil if another attempt can get past the error of the last.
func (r *run) recover(ctx context.Context, err error) error {
	var misfit *source.MisfitError
	var step *pipeline.StepError
	var held *heldError
	switch {
	case err == nil:
		r.setbacks = 0
		return nil
	case ctx.Err() != nil:
		return err
	case errors.Is(err, errWidened):
		return nil
	case errors.As(err, &misfit) && errors.As(err, &step):
		in := r.inputs[step.Step]
		r.opts.Logger.Debug("reading again with wider types", "cause", misfit)
		return in.columns.Widen(ctx, misfit.File, r.unread(in))
	case errors.As(err, &held):
		return held.target.table.log.Wait(ctx, held.keys)
	case errors.Is(err, commitlog.ErrAborted), errors.Is(err, commitlog.ErrSchemaChanged):
		if r.setbacks++; r.setbacks > maxSetbacks {
			return fmt.Errorf("gave up after %d tries: %w", r.setbacks, err)
		}
		r.opts.Logger.Debug("writing again", "cause", err)
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(rand.N(min(time.Millisecond<<min(r.setbacks, 20), maxSetbackPause))):
			return nil
		}
	}
	r.suggestRetype(err)
	return err
}

// suggestRetype names the way out when a value is refused over the type that a table has for it.
func (r *run) suggestRetype(err error) {
	bad, ok := errors.AsType[*BadRowError](err)
	if !ok || !bad.Misfit {
		return
	}
	for _, t := range r.targets {
		if columns := t.schema(); columns != nil && schema.Find(columns.Fields(), bad.Column) >= 0 {
			bad.Reason += fmt.Sprintf("; to change the type, run: ingest config %s --retype '%s TYPE'", t.result.Table, schema.QuoteName(bad.Column))
			return
		}
	}
}

// dueSinks names the steps without consumers that still need rows.
func (r *run) dueSinks() []string {
	var due []string
	for _, name := range r.sinks() {
		if t := r.target(name); r.checking || t != nil && t.due > 0 || t == nil && !r.served[name] {
			due = append(due, name)
		}
	}
	return due
}

func (r *run) sinks() []string {
	consumed := map[string]bool{}
	for _, step := range r.graph.Steps {
		for _, input := range step.Inputs {
			consumed[input.From] = consumed[input.From] || !input.Feedback
		}
	}
	var sinks []string
	for _, step := range r.graph.Steps {
		if !consumed[step.Name] {
			sinks = append(sinks, step.Name)
		}
	}
	return sinks
}

func (r *run) target(step string) *target {
	if i := slices.IndexFunc(r.targets, func(t *target) bool { return t.step == step }); i >= 0 {
		return r.targets[i]
	}
	return nil
}

// readsAll reports whether the next attempt needs every file of an input, loaded or not.
func (r *run) readsAll(in *input) bool {
	due := r.dueSinks()
	return slices.ContainsFunc(in.wholly, func(sink string) bool { return slices.Contains(due, sink) })
}

// unread returns the files of an input that the run may yet read.
func (r *run) unread(in *input) []*source.File {
	if r.readsAll(in) {
		return in.files
	}
	return slices.Concat(in.queue, in.busy)
}

// onlyBusyLeft reports whether all that is left is in the hands of other processes.
func (r *run) onlyBusyLeft() bool {
	for _, sink := range r.dueSinks() {
		if t := r.target(sink); t == nil || t.whole || len(t.accepted) > 0 {
			return false
		}
	}
	for _, in := range r.inputs {
		if len(in.queue) > 0 {
			return false
		}
	}
	return true
}

// awaitBusy waits for them, holding no claim. Exit 0 promises that every file is in the table,
// so the run sees their commits out.
func (r *run) awaitBusy(ctx context.Context) error {
	due := r.target(r.dueSinks()[0])
	if err := due.table.log.Wait(ctx, keysOf(due.openEntries())); err != nil {
		return err
	}
	for _, t := range r.targets {
		if err := t.consult(ctx, t.openEntries()); err != nil {
			return err
		}
	}
	for _, in := range r.inputs {
		r.progress.drop(in.busy, in.lacked)
		in.queue, in.busy = slices.DeleteFunc(in.busy, func(f *source.File) bool { return !in.lacked(f) }), nil
	}
	return nil
}

func (r *run) close(ctx context.Context) Result {
	result := Result{Files: r.written}
	for _, t := range r.targets {
		t.finish(ctx)
		result.Tables = append(result.Tables, t.result)
	}
	for _, file := range r.spooled {
		result.Sources = append(result.Sources, file.Origin.Name)
	}
	// Spool files have no name, so there is nothing that a failed close could leave behind.
	_ = source.CloseAll(r.spooled)
	return result
}

func (o RunOptions) withDefaults() (_ RunOptions, err error) {
	if o.Options, err = o.Options.withDefaults(); err != nil {
		return o, err
	}
	if o.CommitEvery < 0 || o.CommitBytes < 0 {
		return o, optionErrorf("--commit-every cannot be negative")
	}
	if o.Stdin == nil {
		o.Stdin = os.Stdin
	}
	o.Engine.Budget = cmp.Or(o.Engine.Budget, o.budget())
	o.Engine.Spill = cmp.Or(o.Engine.Spill, batch.NewSpillDir(o.SpillDir, 0))
	o.Engine.Logger = cmp.Or(o.Engine.Logger, o.Logger)
	return o, nil
}

// listOf joins words as in "a, b or c".
func listOf(words []string, conjunction string) string {
	last := len(words) - 1
	if last < 1 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:last], ", ") + " " + conjunction + " " + words[last]
}
