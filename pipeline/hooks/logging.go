// Package hooks observes pipelines and workflows from outside: it logs them and reports their lineage.
// No hook here ever fails a run.
package hooks

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"ingest/pipeline"
	"ingest/pipeline/workflow"
)

// DefaultStuckAfter is how long a step may stay silent before Log names it.
const DefaultStuckAfter = 30 * time.Second

// Progress returns a hook that reports the steps' figures at intervals, from before they are
// prepared until they are closed. It serves one run at a time.
func Progress(every time.Duration, report func(*pipeline.Prepared, []pipeline.StepFigures)) pipeline.Hook {
	var stop context.CancelFunc
	var reporting sync.WaitGroup
	return func(ctx context.Context, event pipeline.Event) error {
		switch event.Point {
		case pipeline.BeforePrepare:
			ctx, stop = context.WithCancel(context.WithoutCancel(ctx))
			reporting.Go(func() {
				for {
					select {
					case <-ctx.Done():
						return
					case <-time.After(every):
						report(event.Run, event.Run.Figures())
					}
				}
			})
		case pipeline.Completed:
			stop()
			reporting.Wait()
		}
		return nil
	}
}

// Log returns a hook that logs the hops at risk and the outputs that nobody reads, once however often
// the graph runs, and every step that has been silent for stuckAfter, again each time that its
// silence has doubled. It serves one run at a time.
func Log(logger *slog.Logger, stuckAfter time.Duration) pipeline.Hook {
	watch := Progress(max(stuckAfter/4, time.Millisecond), warnOfStuckSteps(logger, stuckAfter))
	warned := false
	return func(ctx context.Context, event pipeline.Event) error {
		switch {
		case event.Point == pipeline.Start && !warned:
			warned = true
			for _, risk := range event.Run.Risks() {
				logger.Warn("deadlock risk: " + risk)
			}
			for _, step := range event.Run.Unread() {
				logger.Warn("no step reads these rows, so they go nowhere", "from", step)
			}
		case event.Point == pipeline.Finish:
			for _, f := range event.Run.Figures() {
				logger.Debug("step finished", "step", f.Name, "rows_in", f.RowsIn, "rows_out", f.RowsOut,
					"waited_for_input", f.WaitedForInput, "waited_for_output", f.WaitedForOutput, "bytes_spilled", f.BytesSpilled)
			}
		}
		return watch(ctx, event)
	}
}

func warnOfStuckSteps(logger *slog.Logger, stuckAfter time.Duration) func(*pipeline.Prepared, []pipeline.StepFigures) {
	reported := map[string]time.Duration{}
	return func(run *pipeline.Prepared, figures []pipeline.StepFigures) {
		mayIdle := map[string]bool{}
		for _, step := range run.Graph().Steps {
			mayIdle[step.Name] = step.Operator.Traits().Endless
		}
		for _, f := range figures {
			switch {
			case f.Silent < stuckAfter || mayIdle[f.Name]:
				delete(reported, f.Name)
			case f.Silent >= 2*reported[f.Name]:
				reported[f.Name] = f.Silent
				logger.Warn("a step is not moving rows; it may be waiting for something outside, such as a database lock",
					"step", f.Name, "for", f.Silent.Round(time.Millisecond*100))
			}
		}
	}
}

// LogWorkflow returns a hook that logs what becomes of each action.
func LogWorkflow(logger *slog.Logger) workflow.Hook {
	return func(_ context.Context, event workflow.Event) error {
		logger := logger.With("workflow", event.Workflow, "action", event.Action)
		switch {
		case event.Point == workflow.BeforeAction:
			logger.Info("action started")
		case event.Point == workflow.BeforeRetry:
			logger.Warn("action failed, and will be tried again", "cause", event.Err)
		case event.Point != workflow.AfterAction:
		case event.Result.Skipped:
			logger.Info("action skipped")
		case event.Err != nil:
			logger.Warn("action failed", "cause", event.Err)
		default:
			logger.Info("action succeeded", "rows", event.Result.RowCount)
		}
		return nil
	}
}
