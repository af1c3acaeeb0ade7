package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ingest/internal/storage"
	"ingest/pipeline"
	"ingest/pipeline/source"
	"ingest/pipeline/spec"
	"ingest/pipeline/workflow"
)

func (f *openFile) actionKinds() []spec.ActionKind {
	return []spec.ActionKind{
		{
			Name: "pipeline", New: func() spec.Action { return &fileAction{in: f} },
			Doc: "Runs a pipeline file. It yields the rows written, the files written, and the rows of its `result` steps.",
		},
		{
			Name: "workflow", New: func() spec.Action { return &fileAction{in: f, isWorkflow: true} },
			Doc: "Runs a workflow file. It yields the sum of its actions' results.",
		},
		{
			Name: "services", New: func() spec.Action { return &tableAction{in: f, do: runServicesAction} },
			Doc: "Runs one round of a table's services, as `ingest services --once` does.",
		},
		{
			Name: "verify", New: func() spec.Action { return &tableAction{in: f, do: verifyAction} },
			Doc: "Checks a table, as `ingest verify` does, and fails on any fault. It yields the table's row count.",
		},
		{
			Name: "wait_for_files", New: func() spec.Action { return &waitAction{in: f} },
			Doc: "Waits until files exist and two looks in a row find them unchanged. It yields their names, and a row with `file` for each.",
		},
		{
			Name: "command", New: func() spec.Action { return &commandAction{in: f} },
			Doc: "Runs a program, with no shell, and fails unless it exits with 0.",
		},
	}
}

type fileAction struct {
	File string         `yaml:"file" required:"true" doc:"Its path, relative to this file."`
	Set  spec.Variables `yaml:"set" doc:"Variables for it, besides those of this workflow."`

	in         *openFile
	isWorkflow bool
}

func (a *fileAction) read(scope spec.Scope) (*openFile, error) {
	child, err := a.in.child(a.File, scope.With(a.Set))
	switch {
	case err != nil:
		return nil, err
	case a.isWorkflow && child.pipeline != nil:
		return nil, fmt.Errorf(`%s is a pipeline; run it with "pipeline"`, child.path)
	case !a.isWorkflow && child.pipeline == nil:
		return nil, fmt.Errorf(`%s is a workflow; run it with "workflow"`, child.path)
	}
	return child, nil
}

func (a *fileAction) Check(scope spec.Scope) (err error) {
	if a.File != "" {
		_, err = a.read(scope)
	}
	return err
}

func (a *fileAction) Run(ctx context.Context, scope spec.Scope) (result workflow.Result, err error) {
	child, err := a.read(scope)
	switch {
	case err != nil:
		return result, err
	case a.isWorkflow:
		result, err = child.runWorkflow(ctx)
	default:
		var done Result
		done, result.Rows, err = child.runPipeline(ctx)
		result.Files, result.RowCount = done.Files, rowsWritten(child.pipeline.Graph, done)
		if len(done.Tables)+len(done.Files) == 0 {
			result.RowCount = int64(len(result.Rows))
		}
	}
	if _, unknown := errors.AsType[*UnknownOutcomeError](err); unknown {
		err = workflow.Permanent(err) // a retry could write the rows twice
	}
	return result, err
}

func rowsWritten(graph pipeline.Graph, done Result) (rows int64) {
	for _, table := range done.Tables {
		rows += table.Rows
	}
	for _, step := range graph.Steps {
		if _, toFile := chosen(step.Operator).(*writeFile); toFile {
			if i := slices.IndexFunc(done.Steps, func(f pipeline.StepFigures) bool { return f.Name == step.Name }); i >= 0 {
				rows += done.Steps[i].RowsIn
			}
		}
	}
	return rows
}

type tableAction struct {
	Table string `yaml:"table" required:"true" doc:"A folder or an s3:// URL."`

	in *openFile
	do func(context.Context, *Table) (workflow.Result, error)
}

func (a *tableAction) Run(ctx context.Context, _ spec.Scope) (workflow.Result, error) {
	location, err := a.in.opts.Hosting.locate(a.Table)
	if err != nil {
		return workflow.Result{}, workflow.Permanent(err)
	}
	table, err := Open(ctx, location, a.in.opts.Options)
	if err != nil {
		return workflow.Result{}, err
	}
	return a.do(ctx, table)
}

func runServicesAction(ctx context.Context, table *Table) (workflow.Result, error) {
	_, err := table.RunServicesOnce(ctx)
	return workflow.Result{}, err
}

func verifyAction(ctx context.Context, table *Table) (workflow.Result, error) {
	found, err := table.Verify(ctx)
	if err == nil && len(found.Faults) > 0 {
		err = fmt.Errorf("table %s is faulty: %v; `ingest verify` lists all %d faults", table.Location(), found.Faults[0], len(found.Faults))
	}
	return workflow.Result{RowCount: found.Rows, Errors: len(found.Faults)}, err
}

type waitAction struct {
	Path    []string      `yaml:"path" required:"true" doc:"Files, folders or globs, local or on S3. Each must match."`
	AtLeast int           `yaml:"at_least" default:"1" doc:"How many files each path must match."`
	Every   time.Duration `yaml:"every" default:"2s" doc:"The time between looks."`
	Timeout time.Duration `yaml:"timeout" default:"1h" doc:"When to give up and fail."`

	in *openFile
}

func (a *waitAction) Run(ctx context.Context, _ spec.Scope) (workflow.Result, error) {
	timeout := cmp.Or(a.Timeout, time.Hour)
	deadline := time.Now().Add(timeout)
	var last map[string]storage.Version
	for {
		found, lacking, err := a.look(ctx)
		switch {
		case err != nil:
			return workflow.Result{}, err
		case lacking == "" && last != nil && maps.Equal(found, last):
			return filesResult(slices.Sorted(maps.Keys(found)))
		case time.Now().After(deadline) && (lacking != "" || last != nil):
			return workflow.Result{}, fmt.Errorf("gave up after %v: %s", timeout, cmp.Or(lacking, "the files keep changing"))
		}
		last = found
		select {
		case <-ctx.Done():
			return workflow.Result{}, context.Cause(ctx)
		case <-time.After(min(cmp.Or(a.Every, 2*time.Second), timeout)):
		}
	}
}

// look returns the version of each file, or else says which path has too few.
func (a *waitAction) look(ctx context.Context) (found map[string]storage.Version, lacking string, err error) {
	found = map[string]storage.Version{}
	opts := source.FindOptions{
		Storage: storage.Options{Profile: a.in.opts.SourceProfile}, Stdin: strings.NewReader(""), Spill: a.in.opts.Engine.Spill, AllowEmpty: true,
		Admit: a.in.opts.Hosting.admit(),
	}
	paths, err := a.in.opts.Hosting.locatePatterns(a.Path)
	if err != nil {
		return nil, "", workflow.Permanent(err)
	}
	for _, path := range paths {
		files, err := source.Find(ctx, []string{path}, opts)
		if err != nil {
			return nil, "", err
		}
		for _, file := range files {
			found[file.Origin.Key] = file.Version
		}
		if err := source.CloseAll(files); err != nil {
			return nil, "", err
		}
		if _, isStream := found[""]; isStream {
			return nil, "", workflow.Permanent(fmt.Errorf("%s is a stream, not a file", path))
		}
		if wanted := max(a.AtLeast, 1); len(files) < wanted {
			return nil, fmt.Sprintf("%s matches %d of %d files", path, len(files), wanted), nil
		}
	}
	return found, "", nil
}

func filesResult(names []string) (workflow.Result, error) {
	var kept resultRows
	for _, name := range names {
		if err := kept.add(workflow.Row{"file": name}); err != nil {
			return workflow.Result{}, err
		}
	}
	return workflow.Result{RowCount: int64(len(names)), Rows: kept.rows, Files: names}, nil
}
