package ingest

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"ingest/internal/suggest"
	"ingest/pipeline"
	"ingest/pipeline/deadlock"
	"ingest/pipeline/hooks"
	"ingest/pipeline/spec"
	"ingest/pipeline/transform"
	"ingest/pipeline/workflow"
)

// maxNesting bounds how deep workflows may run workflows.
const maxNesting = 16

// RunFileOptions says how a pipeline file or a workflow file runs.
type RunFileOptions struct {
	// RunOptions applies to every pipeline. A workflow reports no Progress.
	RunOptions
	// Variables gives ${NAME} its value, ahead of the environment.
	Variables map[string]string
	// Steps are kinds of step that files may use besides the built-in ones.
	Steps []spec.Kind
	// WorkflowHooks observe every workflow, nested ones too.
	WorkflowHooks []workflow.Hook
	// CommandOutput takes what command actions print; nil means os.Stderr.
	CommandOutput io.Writer
}

// RunFileResult says what a file did. It is valid after an error too.
type RunFileResult struct {
	// Name is the pipeline's or the workflow's.
	Name string `json:"name"`
	// Result covers every pipeline that ran, but has Steps only if the file is a pipeline.
	Result
	// Actions holds those of a workflow, in the order in which they ended.
	Actions []ActionResult `json:"actions,omitempty"`
}

// ActionResult is what became of one action of a workflow.
type ActionResult struct {
	Action string `json:"action"`
	workflow.Result
}

// CheckedPipeline is a pipeline that CheckFile found valid.
type CheckedPipeline struct {
	File string
	// Shape gives the hops at risk of deadlock, and draws the graph.
	Shape deadlock.Graph
	// Unread names the steps whose rows go nowhere.
	Unread []string
}

// RunFile runs a pipeline or a workflow from a YAML file.
func RunFile(ctx context.Context, path string, opts RunFileOptions) (RunFileResult, error) {
	top, err := readTopFile(path, opts)
	if err != nil {
		return RunFileResult{}, err
	}
	if top.pipeline != nil {
		result, _, err := top.runPipeline(ctx)
		return RunFileResult{Name: top.pipeline.Graph.Name, Result: result}, err
	}
	top.opts.Progress = nil
	result := RunFileResult{Name: top.workflow.Name}
	_, err = top.runWorkflow(ctx, func(_ context.Context, event workflow.Event) error {
		if event.Point == workflow.AfterAction {
			result.Actions = append(result.Actions, ActionResult{event.Action, event.Result})
		}
		return nil
	})
	result.Result = top.done
	return result, err
}

// CheckFile validates a file and changes nothing. A pipeline is checked against its inputs and
// tables, as by Check. The files that a workflow names are checked without them, as earlier
// actions may be what makes them.
func CheckFile(ctx context.Context, path string, opts RunFileOptions) ([]CheckedPipeline, error) {
	top, err := readTopFile(path, opts)
	if err != nil {
		return nil, err
	}
	if top.pipeline == nil {
		return top.checked, nil
	}
	top.opts.Engine.Hooks = append(slices.Clone(opts.Engine.Hooks), func(_ context.Context, event pipeline.Event) error {
		if event.Point == pipeline.Completed {
			top.checked[0].Unread = event.Run.Unread()
		}
		return nil
	})
	return top.checked, top.pipeline.Locate(Check(ctx, top.pipeline.Graph, top.opts.RunOptions))
}

// fileTree is what a file shares with the files that it runs.
type fileTree struct {
	opts RunFileOptions
	// checked holds each pipeline file that could be read ahead of the run.
	checked []CheckedPipeline
	// texts, if not nil, collects the files that are read.
	texts map[string]string

	mu   sync.Mutex
	done Result
	// successes counts the pipelines that have succeeded at each place.
	successes map[string]int
}

// openFile is a pipeline or a workflow, read with one set of variables.
type openFile struct {
	*fileTree
	path     string
	place    string // as in spec.Scope
	parent   *openFile
	pipeline *spec.Pipeline
	workflow workflow.Workflow
	// job is the lineage of a workflow that is running, or nil.
	job *hooks.LineageRun
}

func readTopFile(path string, opts RunFileOptions) (top *openFile, err error) {
	if opts.RunOptions, err = opts.withDefaults(); err != nil {
		return nil, err
	}
	if opts.CommandOutput == nil {
		opts.CommandOutput = os.Stderr
	}
	scope := opts.scope()
	top = &openFile{fileTree: &fileTree{opts: opts, successes: map[string]int{}}, path: path}
	if err := top.read(scope); err != nil {
		return nil, err
	}
	return top, top.checkVariables(scope)
}

func (o RunFileOptions) scope() spec.Scope {
	scope := spec.Scope{Variables: spec.Variables{}, Environment: o.Hosting.environment(), Used: map[string]bool{}}
	for name, value := range o.Variables {
		scope.Variables[name] = []string{value}
	}
	return scope
}

// checkVariables catches a misspelt variable, whose default would otherwise apply unnoticed.
func (f *openFile) checkVariables(scope spec.Scope) error {
	unset := slices.DeleteFunc(slices.Sorted(maps.Keys(scope.Used)), func(name string) bool { return scope.Variables[name] != nil })
	for _, name := range slices.Sorted(maps.Keys(scope.Variables)) {
		if scope.Used[name] {
			continue
		}
		if hint := suggest.Hint(name, unset); hint != "" {
			return optionErrorf("%s has no variable %q%s", f.path, name, hint)
		}
		f.opts.Logger.Warn("a variable is set but not used", "name", name)
	}
	return nil
}

func (f *openFile) read(scope spec.Scope) error {
	file, err := f.opts.Hosting.readFile(f.path)
	if err != nil {
		return err
	}
	if f.place = scope.Place; f.texts != nil {
		f.texts[f.path] = file.Text()
	}
	if file.IsWorkflow() {
		f.workflow, err = file.Workflow(f.actionKinds(), scope)
		return err
	}
	if f.pipeline, err = file.Pipeline(slices.Concat(f.opts.Steps, stepKinds()), scope); err != nil {
		return err
	}
	// Only the reading ahead of the run collects names. It may lack parts that results will give.
	if shape, err := f.pipeline.Graph.Shape(); scope.Used != nil && err == nil &&
		!slices.ContainsFunc(f.checked, func(c CheckedPipeline) bool { return c.File == f.path }) {
		f.checked = append(f.checked, CheckedPipeline{File: f.path, Shape: shape})
	}
	return nil
}

func stepKinds() []spec.Kind {
	return slices.Concat(tableKinds(), transform.Kinds(), []spec.Kind{resultKind})
}

// child reads a file that a workflow names, relative to the workflow's own.
func (f *openFile) child(name string, scope spec.Scope) (*openFile, error) {
	child := &openFile{fileTree: f.fileTree, path: name, parent: f}
	if !filepath.IsAbs(name) {
		child.path = filepath.Join(filepath.Dir(f.path), name)
	}
	for depth, above := 1, f; above != nil; depth, above = depth+1, above.parent {
		if filepath.Clean(above.path) == child.path || depth > maxNesting {
			return nil, fmt.Errorf("%s runs itself, or workflows are nested more than %d deep", child.path, maxNesting)
		}
	}
	return child, child.read(scope)
}

func (f *openFile) parentJob() *hooks.LineageRun {
	if f.parent == nil {
		return nil
	}
	return f.parent.job
}

func (f *openFile) runPipeline(ctx context.Context) (Result, []workflow.Row, error) {
	opts := f.opts.RunOptions
	opts.parentJob = f.parentJob()
	f.mu.Lock()
	opts.Hosting = opts.Hosting.within(f.place, f.successes[f.place])
	f.mu.Unlock()
	result, err := Run(ctx, f.pipeline.Graph, opts)
	var rows []workflow.Row
	for _, step := range f.pipeline.Graph.Steps {
		if kept, ok := step.Operator.(*resultStep); ok {
			rows = append(rows, kept.rows...)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && opts.Hosting != nil {
		f.successes[f.place]++
	}
	f.done.Tables = append(f.done.Tables, result.Tables...)
	f.done.Sources = append(f.done.Sources, result.Sources...)
	f.done.Files = append(f.done.Files, result.Files...)
	return result, rows, f.pipeline.Locate(err)
}

func (f *openFile) runWorkflow(ctx context.Context, own ...workflow.Hook) (_ workflow.Result, err error) {
	observers := slices.Concat(own, f.opts.WorkflowHooks, []workflow.Hook{hooks.LogWorkflow(f.opts.Logger)})
	if lineage := f.opts.lineage(); lineage != nil {
		f.job = lineage.Job(f.workflow.Name, f.parentJob())
		observers = append(observers, f.job.WorkflowHook)
		defer func() { f.job.End(ctx, err) }()
	}
	return workflow.Run(ctx, f.workflow, observers...)
}
