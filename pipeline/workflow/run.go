package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"
)

const defaultRetryDelay = 10 * time.Second

// Point is a moment in the life of a workflow.
type Point string

// The points of a run, in order. Finish follows every Start, and Completed every BeforePrepare.
const (
	BeforePrepare Point = "before prepare"
	Start         Point = "start" // the workflow is valid
	BeforeAction  Point = "before action"
	BeforeRetry   Point = "before retry"
	AfterAction   Point = "after action" // also for one that is skipped
	Finish        Point = "finish"       // every action is over
	Completed     Point = "completed"
)

// Event is what a Hook is told.
type Event struct {
	Point    Point
	Workflow string
	Action   string // at the points of an action
	Result   Result // at AfterAction, Finish and Completed
	Err      error  // there and at BeforeRetry
}

// Hook observes a run, one event at a time. Its error fails the action, or else the workflow.
type Hook func(ctx context.Context, event Event) error

// Permanent marks a task's error as one that no retry may follow.
func Permanent(err error) error { return permanentError{err} }

type permanentError struct{ error }

func (e permanentError) Unwrap() error { return e.error }

type run struct {
	Workflow
	hooks   []Hook
	hooksMu sync.Mutex
	results map[string]Result // of the actions that are over
}

// Run runs a workflow until no action is left, or until the context ends. Its result sums up those
// of the actions, and its error joins the *ActionError of each failure that was not allowed.
func Run(ctx context.Context, w Workflow, hooks ...Hook) (Result, error) {
	r := &run{Workflow: w, hooks: hooks, results: map[string]Result{}}
	var total Result
	err := errors.Join(r.fire(ctx, Event{Point: BeforePrepare}), w.Validate())
	if err == nil {
		if err = r.fire(ctx, Event{Point: Start}); err == nil {
			total, err = r.runActions(ctx)
		}
		err = errors.Join(err, r.fire(ctx, Event{Point: Finish, Result: settle(total, err), Err: err}))
	}
	err = errors.Join(err, r.fire(ctx, Event{Point: Completed, Result: settle(total, err), Err: err}))
	return settle(total, err), err
}

func settle(result Result, err error) Result {
	if result.Success = err == nil; err != nil {
		result.Errors, result.Error = max(result.Errors, 1), err.Error()
	}
	return result
}

func (r *run) fire(ctx context.Context, event Event) (err error) {
	r.hooksMu.Lock()
	defer r.hooksMu.Unlock()
	event.Workflow = r.Name
	for _, hook := range r.hooks {
		if failed := hook(context.WithoutCancel(ctx), event); failed != nil {
			err = errors.Join(err, fmt.Errorf("%s hook: %w", event.Point, failed))
		}
	}
	return err
}

type outcome struct {
	action Action
	result Result
	err    error
}

func (r *run) runActions(ctx context.Context) (total Result, err error) {
	waiting := slices.Clone(r.Actions)
	over := make(chan outcome)
	running, exclusive := 0, false
	for {
		next := slices.IndexFunc(waiting, func(a Action) bool {
			return r.isDue(a) && (running == 0 || a.Parallel && !exclusive)
		})
		if next >= 0 && ctx.Err() == nil {
			action := waiting[next]
			waiting = slices.Delete(waiting, next, next+1)
			running, exclusive = running+1, !action.Parallel
			results := map[string]Result{}
			for _, name := range r.Before(action.Name) {
				results[name] = r.results[name]
			}
			go func() { over <- r.runAction(ctx, action, results) }()
			continue
		}
		if running == 0 {
			break
		}
		done := <-over
		running--
		r.results[done.action.Name] = done.result
		if done.err != nil && !done.action.AllowFailure {
			err = errors.Join(err, &ActionError{Action: done.action.Name, Err: done.err})
		}
	}
	for _, action := range r.Actions {
		total.add(r.results[action.Name])
	}
	if ctx.Err() != nil && !errors.Is(err, context.Cause(ctx)) {
		err = errors.Join(err, context.Cause(ctx))
	}
	return total, err
}

func (r *run) isDue(a Action) bool {
	return !slices.ContainsFunc(a.hops(), func(h hop) bool {
		_, over := r.results[h.from]
		return !over
	})
}

func (a Action) isWanted(results map[string]Result) bool {
	unsuccessful := func(name string) bool { return !results[name].Success }
	failed := func(name string) bool { return unsuccessful(name) && !results[name].Skipped }
	return !slices.ContainsFunc(a.After, unsuccessful) &&
		(a.ForEach == "" || !unsuccessful(a.ForEach)) &&
		(len(a.OnFailure) == 0 || slices.ContainsFunc(a.OnFailure, failed))
}

func (r *run) runAction(ctx context.Context, a Action, results map[string]Result) outcome {
	result := Result{Skipped: true}
	var err error
	if a.isWanted(results) {
		result = Result{}
		if err = r.fire(ctx, Event{Point: BeforeAction, Action: a.Name}); err == nil {
			result, err = r.runRows(ctx, a, results)
		}
		result = settle(result, err)
	}
	if failed := r.fire(ctx, Event{Point: AfterAction, Action: a.Name, Result: result, Err: err}); failed != nil {
		err = errors.Join(err, failed)
		result = settle(result, err)
	}
	return outcome{a, result, err}
}

// runRows runs the task once, or once for each row. It stops at a row that fails, as later rows
// may build on it.
func (r *run) runRows(ctx context.Context, a Action, results map[string]Result) (total Result, err error) {
	if a.ForEach == "" {
		return r.retry(ctx, a, Input{Results: results})
	}
	rows := results[a.ForEach].Rows
	for i, row := range rows {
		result, err := r.retry(ctx, a, Input{Results: results, Row: row})
		total.add(result)
		if err != nil {
			return total, fmt.Errorf("row %d of %d: %w", i+1, len(rows), err)
		}
	}
	return total, nil
}

func (r *run) retry(ctx context.Context, a Action, input Input) (Result, error) {
	for left := a.Retries; ; left-- {
		result, err := attempt(ctx, a, input)
		if _, permanent := errors.AsType[permanentError](err); err == nil || permanent || left == 0 || ctx.Err() != nil {
			return result, err
		}
		if failed := r.fire(ctx, Event{Point: BeforeRetry, Action: a.Name, Err: err}); failed != nil {
			return result, errors.Join(err, failed)
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(cmp.Or(a.RetryDelay, defaultRetryDelay)):
		}
	}
}

func attempt(ctx context.Context, a Action, input Input) (result Result, err error) {
	if ctx.Err() != nil {
		return Result{}, context.Cause(ctx)
	}
	timedOut := fmt.Errorf("timed out after %v", a.Timeout)
	if a.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.Timeout, timedOut)
		defer cancel()
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		} else if err != nil && errors.Is(context.Cause(ctx), timedOut) && !errors.Is(err, timedOut) {
			err = fmt.Errorf("%w: %w", timedOut, err)
		}
	}()
	return a.Task(ctx, input)
}
