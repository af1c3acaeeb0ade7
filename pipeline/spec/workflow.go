package spec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"ingest/pipeline/workflow"
)

// ActionKind is one kind of action in a workflow.
type ActionKind struct {
	Name, Doc string
	// New returns a pointer to a struct of settings.
	New func() Action
}

// Action is an action's settings. They are read anew for each attempt, as they may use results.
type Action interface {
	Run(ctx context.Context, scope Scope) (workflow.Result, error)
}

// Checker is an Action with more to validate than its settings, such as a file that it names.
type Checker interface {
	// Check is called when the workflow is read. Settings that depend on a result are zero.
	Check(scope Scope) error
}

// actionFields is what an action has besides its kind.
type actionFields struct {
	After        []string      `yaml:"after"`
	OnFailure    []string      `yaml:"on_failure"`
	Always       []string      `yaml:"always"`
	ForEach      string        `yaml:"for_each"`
	Retries      int           `yaml:"retries"`
	RetryDelay   time.Duration `yaml:"retry_delay"`
	Timeout      time.Duration `yaml:"timeout"`
	Parallel     bool          `yaml:"parallel"`
	AllowFailure bool          `yaml:"allow_failure"`
}

// IsWorkflow reports whether the file has actions rather than steps.
func (f *File) IsWorkflow() bool {
	key, _ := f.root.get("actions")
	return key != nil
}

// Workflow reads the file as a workflow made of the given kinds of action. It validates all that
// can be known before the first action runs.
func (f *File) Workflow(kinds []ActionKind, scope Scope) (workflow.Workflow, error) {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.Name
	}
	name, entries, err := f.entries("actions", names, reflect.TypeFor[actionFields](), scope)
	if err != nil {
		return workflow.Workflow{}, err
	}
	w := workflow.Workflow{Name: name}
	for _, e := range entries {
		var fields actionFields
		if err := (&decoder{scope: scope}).settings(e.name, e.fields, reflect.ValueOf(&fields).Elem()); err != nil {
			return w, err
		}
		w.Actions = append(w.Actions, workflow.Action{
			Name: e.name.text, Task: e.task(kinds[e.kind], scope),
			After: fields.After, OnFailure: fields.OnFailure, Always: fields.Always, ForEach: fields.ForEach,
			Retries: fields.Retries, RetryDelay: fields.RetryDelay, Timeout: fields.Timeout,
			Parallel: fields.Parallel, AllowFailure: fields.AllowFailure,
		})
	}
	if err := w.Validate(); err != nil {
		return w, locateAction(entries, err)
	}
	for i, e := range entries {
		if err := e.check(kinds[e.kind], scope, w, w.Actions[i]); err != nil {
			return w, err
		}
	}
	return w, nil
}

func locateAction(entries []entry, err error) error {
	if invalid, ok := errors.AsType[*workflow.ActionError](err); ok {
		for _, e := range entries {
			if e.name.text == invalid.Action {
				key, _ := e.fields.get(invalid.Field)
				return cmp.Or(key, e.name).wrap(err)
			}
		}
	}
	return err
}

func (e entry) action(kind ActionKind, scope Scope) (Action, error) {
	action := kind.New()
	return action, (&decoder{scope: scope}).settings(e.kindName, e.settings, reflect.ValueOf(action).Elem())
}

func (e entry) task(kind ActionKind, scope Scope) workflow.Task {
	scope.Used = nil // the check has seen every name, and tasks may run side by side
	return func(ctx context.Context, input workflow.Input) (workflow.Result, error) {
		variables := Variables{}
		for column, value := range input.Row {
			variables[column] = []string{value}
		}
		for name, result := range input.Results {
			for field, values := range resultFields(result) {
				variables[name+"."+field] = values
			}
		}
		scope := scope.With(variables)
		scope.Place += fmt.Sprintf("/%q%q", e.name.text, input.Row)
		action, err := e.action(kind, scope)
		if err != nil {
			return workflow.Result{}, workflow.Permanent(err)
		}
		return action.Run(ctx, scope)
	}
}

func (e entry) check(kind ActionKind, scope Scope, w workflow.Workflow, a workflow.Action) error {
	later := Variables{}
	for _, name := range w.Before(a.Name) {
		for field := range resultFields(workflow.Result{}) {
			later[name+"."+field] = nil
		}
	}
	scope = scope.With(later)
	scope.open = scope.open || a.ForEach != ""
	action, err := e.action(kind, scope)
	if checker, ok := action.(Checker); ok && err == nil {
		err = checker.Check(scope)
		if _, located := errors.AsType[*Error](err); err != nil && !located {
			err = e.kindName.wrap(err)
		}
	}
	return err
}

// resultFields is what ${ACTION.FIELD} can name.
func resultFields(result workflow.Result) Variables {
	return Variables{
		"success": {strconv.FormatBool(result.Success)},
		"errors":  {strconv.Itoa(result.Errors)},
		"error":   {result.Error},
		"rows":    {strconv.FormatInt(result.RowCount, 10)},
		"files":   append([]string{}, result.Files...),
	}
}
