// Package workflow runs actions in the order that their hops give.
//
// An action runs at most once, after all that it names have ended or been skipped. Actions run one
// at a time unless they say otherwise. A failure that is not expressly allowed fails the workflow,
// even if another action reacts to it.
package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ingest/internal/suggest"
)

const maxActions = 1000

// Workflow is a set of actions. Of those that could run next, the first listed does.
type Workflow struct {
	Name    string
	Actions []Action
}

// Action is a task with the hops that lead to it. It runs if all of their conditions hold,
// and is skipped otherwise.
type Action struct {
	Name string
	Task Task
	// After names actions that must all have succeeded.
	After []string
	// OnFailure names actions of which at least one must have failed.
	OnFailure []string
	// Always names actions that must be over, whether they succeeded, failed or were skipped.
	Always []string
	// ForEach names an action that must have succeeded. The task runs once for each of its Rows.
	ForEach string

	// Retries is how many more attempts follow a failed one, RetryDelay apart.
	Retries    int
	RetryDelay time.Duration
	// Timeout bounds each attempt, unless it is 0.
	Timeout time.Duration
	// Parallel lets the action run beside others that are Parallel.
	Parallel bool
	// AllowFailure keeps the action's failure from failing the workflow.
	AllowFailure bool
}

// Task is the work of an action. The run fills in the Success, Errors and Error of its result.
type Task func(ctx context.Context, input Input) (Result, error)

// Input is what a task can use.
type Input struct {
	// Results holds, by name, those of the actions that lead to this one, directly or not.
	Results map[string]Result
	// Row is the current row under ForEach.
	Row Row
}

// Row is one row of a result, by column name.
type Row map[string]string

// Result is what an action or a workflow yields.
type Result struct {
	Success bool `json:"success"`
	Skipped bool `json:"skipped,omitempty"`
	// Errors counts the actions that failed, those of nested workflows included.
	Errors int    `json:"errors"`
	Error  string `json:"error,omitempty"`
	// RowCount is how many rows were written, or else how many Rows there are.
	RowCount int64    `json:"rows"`
	Rows     []Row    `json:"-"`
	Files    []string `json:"files,omitempty"`
}

func (r *Result) add(other Result) {
	r.Errors += other.Errors
	r.RowCount += other.RowCount
	r.Rows = append(r.Rows, other.Rows...)
	r.Files = append(r.Files, other.Files...)
}

// ActionError names the action that is invalid or has failed.
type ActionError struct {
	Action string
	// Field is the setting to blame, as a file spells it, or empty.
	Field string
	Err   error
}

func (e *ActionError) Error() string { return fmt.Sprintf("action %q: %v", e.Action, e.Err) }
func (e *ActionError) Unwrap() error { return e.Err }

// hop leads to an action from the one it names.
type hop struct{ field, from string }

func (a Action) hops() []hop {
	var hops []hop
	add := func(field string, names ...string) {
		for _, name := range names {
			hops = append(hops, hop{field, name})
		}
	}
	add("after", a.After...)
	add("on_failure", a.OnFailure...)
	add("always", a.Always...)
	if a.ForEach != "" {
		add("for_each", a.ForEach)
	}
	return hops
}

// Before returns the actions that lead to the named one, directly or not.
func (w Workflow) Before(name string) []string {
	byName := map[string]*Action{}
	for i := range w.Actions {
		byName[w.Actions[i].Name] = &w.Actions[i]
	}
	seen := map[string]bool{}
	queue := []string{name}
	for i := 0; i < len(queue) && byName[queue[i]] != nil; i++ {
		for _, h := range byName[queue[i]].hops() {
			if !seen[h.from] {
				seen[h.from] = true
				queue = append(queue, h.from)
			}
		}
	}
	return queue[1:]
}

// Validate refuses a workflow whose hops name no action or form a cycle.
func (w Workflow) Validate() error {
	if len(w.Actions) == 0 || len(w.Actions) > maxActions {
		return fmt.Errorf("a workflow has 1 to %d actions, not %d", maxActions, len(w.Actions))
	}
	var names []string
	for _, a := range w.Actions {
		switch {
		case a.Name == "" || a.Task == nil:
			return &ActionError{a.Name, "", errors.New("an action needs a name and a task")}
		case slices.Contains(names, a.Name):
			return &ActionError{a.Name, "", errors.New("two actions have this name")}
		case a.Retries < 0 || a.RetryDelay < 0 || a.Timeout < 0:
			return &ActionError{a.Name, "", errors.New("retries, retry_delay and timeout cannot be negative")}
		}
		names = append(names, a.Name)
	}
	for _, a := range w.Actions {
		for _, h := range a.hops() {
			if !slices.Contains(names, h.from) {
				return &ActionError{a.Name, h.field, fmt.Errorf("there is no action %q%s", h.from, suggest.HintOrList(h.from, names))}
			}
			if h.field == "on_failure" && (slices.Contains(a.After, h.from) || a.ForEach == h.from) {
				return &ActionError{a.Name, h.field, fmt.Errorf(`%q cannot both succeed and fail; to follow it either way, use "always"`, h.from)}
			}
		}
	}
	for _, a := range w.Actions {
		if slices.Contains(w.Before(a.Name), a.Name) {
			return &ActionError{a.Name, "", errors.New(`its hops lead back to itself; to repeat an action, use "retries" or "for_each"`)}
		}
	}
	return nil
}
