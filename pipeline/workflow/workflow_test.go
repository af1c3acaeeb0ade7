package workflow_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "ingest/pipeline/workflow" //nolint:staticcheck // the tests read as workflows
)

var errBroken = errors.New("broken")

func succeed(context.Context, Input) (Result, error) {
	time.Sleep(time.Second)
	return Result{RowCount: 2, Rows: []Row{{"n": "1"}, {"n": "2"}}, Files: []string{"f"}}, nil
}

func fail(context.Context, Input) (Result, error) { return Result{}, errBroken }

// trace runs actions, and returns when each ended and how: + succeeded, - failed, ~ skipped.
func trace(t *testing.T, actions ...Action) (story string, result Result, err error) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		var ends []string
		result, err = Run(t.Context(), Workflow{Actions: actions}, func(_ context.Context, e Event) error {
			if e.Point == AfterAction {
				mark := map[[2]bool]string{{true, false}: "+", {false, false}: "-", {false, true}: "~"}[[2]bool{e.Result.Success, e.Result.Skipped}]
				ends = append(ends, fmt.Sprintf("%02.0f%s%s", time.Since(start).Seconds(), e.Action, mark))
			}
			return nil
		})
		slices.Sort(ends)
		story = strings.Join(ends, " ")
	})
	return story, result, err
}

func TestHops(t *testing.T) {
	story, result, err := trace(t,
		Action{Name: "tidy", Task: succeed, Always: []string{"publish", "alert"}},
		Action{Name: "good", Task: succeed},
		Action{Name: "bad", Task: fail, After: []string{"good"}},
		Action{Name: "publish", Task: succeed, After: []string{"good", "bad"}},
		Action{Name: "alert", Task: succeed, OnFailure: []string{"good", "bad"}},
		Action{Name: "quiet", Task: succeed, OnFailure: []string{"publish"}},
	)
	if want := "01bad- 01good+ 01publish~ 02alert+ 03quiet~ 03tidy+"; story != want {
		t.Errorf("got %s, want %s", story, want)
	}
	if fmt.Sprint(err) != `action "bad": broken` || result.Success || result.Errors != 1 || result.RowCount != 6 || len(result.Files) != 3 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAnAllowedFailureIsCountedButPasses(t *testing.T) {
	story, result, err := trace(t, Action{Name: "try", Task: fail, AllowFailure: true}, Action{Name: "else", Task: succeed, OnFailure: []string{"try"}})
	if story != "00try- 01else+" || err != nil || !result.Success || result.Errors != 1 {
		t.Errorf("got %s, %+v, %v", story, result, err)
	}
}

func TestOnlyParallelActionsOverlap(t *testing.T) {
	story, _, err := trace(t,
		Action{Name: "first", Task: succeed},
		Action{Name: "a1", Task: succeed, Parallel: true},
		Action{Name: "b", Task: succeed, Parallel: true},
		Action{Name: "alone", Task: succeed},
		Action{Name: "a2", Task: succeed, Parallel: true, After: []string{"a1"}},
	)
	if !strings.HasPrefix(story, "01first+ 02a1+ 02b+ 03") || !strings.Contains(story, " 04") || err != nil {
		t.Errorf("got %s, %v", story, err)
	}
}

func TestRetriesAndTimeouts(t *testing.T) {
	tries := 0
	flaky := func(context.Context, Input) (Result, error) {
		if tries++; tries < 3 {
			panic("flaky")
		}
		return Result{}, nil
	}
	hang := func(ctx context.Context, _ Input) (Result, error) { <-ctx.Done(); return Result{}, ctx.Err() }
	final := func(context.Context, Input) (Result, error) { return Result{}, Permanent(errBroken) }
	story, _, err := trace(t,
		Action{Name: "flaky", Task: flaky, Retries: 5, RetryDelay: 2 * time.Second},
		Action{Name: "hang", Task: hang, Retries: 1, Timeout: 3 * time.Second},
		Action{Name: "final", Task: final, Retries: 5},
	)
	if story != "04flaky+ 20final- 20hang-" || !errors.Is(err, errBroken) || !strings.Contains(err.Error(), `"hang": timed out after 3s`) {
		t.Errorf("got %s, %v", story, err)
	}
}

func TestATaskSeesEarlierResultsAndEachRow(t *testing.T) {
	var seen []string
	note := func(_ context.Context, in Input) (Result, error) {
		seen = append(seen, fmt.Sprint(in.Row["n"], slices.Sorted(maps.Keys(in.Results))))
		return Result{RowCount: 10}, nil
	}
	story, result, _ := trace(t,
		Action{Name: "a", Task: succeed}, Action{Name: "unrelated", Task: succeed}, Action{Name: "b", Task: succeed, After: []string{"a"}},
		Action{Name: "each", Task: note, ForEach: "b"}, Action{Name: "bad", Task: fail, ForEach: "b"}, Action{Name: "none", Task: note, ForEach: "bad"},
	)
	if !slices.Equal(seen, []string{"1[a b]", "2[a b]"}) || result.RowCount != 26 || result.Error != `action "bad": row 1 of 2: broken` || !strings.Contains(story, "none~") {
		t.Errorf("saw %q in %s; %+v", seen, story, result)
	}
}

func TestCancellingStartsNothingMore(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	stop := func(context.Context, Input) (Result, error) { cancel(errBroken); return Result{}, nil }
	var points []Point
	_, err := Run(ctx, Workflow{Actions: []Action{{Name: "a", Task: stop}, {Name: "b", Task: succeed, Always: []string{"a"}}}},
		func(_ context.Context, e Event) error { points = append(points, e.Point); return nil })
	if !errors.Is(err, errBroken) || !slices.Equal(points, []Point{BeforePrepare, Start, BeforeAction, AfterAction, Finish, Completed}) {
		t.Errorf("got %v after %q", err, points)
	}
}

func TestBadWorkflowsAreRefused(t *testing.T) {
	load := Action{Name: "load", Task: fail}
	for want, second := range map[string]Action{
		"two actions have this name":        load,
		`did you mean "load"?`:              {Name: "b", Task: fail, After: []string{"laod"}},
		"its hops lead back to itself":      {Name: "b", Task: fail, Always: []string{"b"}},
		"cannot both succeed and fail":      {Name: "b", Task: fail, After: []string{"load"}, OnFailure: []string{"load"}},
		"and timeout cannot be negative":    {Name: "b", Task: fail, Retries: -1},
		"an action needs a name and a task": {Name: "b"},
	} {
		if story, _, err := trace(t, load, second); story != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q and %v, want %q", story, err, want)
		}
	}
}
