package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"ingest"
	"ingest/internal/expr"
	"ingest/internal/plainjson"
	"ingest/pipeline"
	"ingest/pipeline/spec"
	"ingest/pipeline/workflow"
)

// reportInterval is how often a running job's log and progress are stored.
const reportInterval = 500 * time.Millisecond

// attempt is one run of a job on this worker.
type attempt struct {
	*Worker
	job      *river.Job[task]
	secrets  *secrets
	log      *logBuffer
	progress atomic.Pointer[Progress]
	// usedAgain is set once this attempt or an earlier one may have committed with --again.
	usedAgain atomic.Bool
}

func (w *Worker) attempt(ctx context.Context, job *river.Job[task]) error {
	logger := w.logger.With("job", job.ID)
	a := &attempt{Worker: w, job: job, secrets: newSecrets()}
	a.log = &logBuffer{secrets: a.secrets, echo: func(line string) { logger.Info("job logged", "line", line) }}
	a.progress.Store(&Progress{TotalBytes: metadataOf(job.JobRow).Output.TotalBytes})
	a.usedAgain.Store(metadataOf(job.JobRow).Output.Harmless < len(job.AttemptedBy)-1)
	logger.Info("job started", "name", job.Args.name(), "attempt", len(job.AttemptedBy))

	stopReporting := a.keepReporting(ctx)
	defer stopReporting()
	result, err := a.runInTime(ctx)
	a.record(ctx, result, err)
	if err = a.judge(ctx, err); err != nil {
		logger.Warn("job did not succeed", "error", err)
	} else {
		logger.Info("job succeeded")
	}
	return err
}

func (a *attempt) runInTime(ctx context.Context) (ingest.RunFileResult, error) {
	if timeout := a.job.Args.Timeout; timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, fmt.Errorf("timed out after %v", timeout))
		defer cancel()
	}
	result, err := a.run(ctx)
	// An endless source that is stopped reports no error, but its job is not done.
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

func (a *attempt) run(ctx context.Context) (result ingest.RunFileResult, err error) {
	t := a.job.Args
	opts := a.runOptions()
	if t.Part == nil && t.Engine == ingest.LoadBalancingEngine {
		if done, err := isSplit(ctx, a.queue.exec, a.job.ID); err != nil || done {
			a.progress.Store(&Progress{})
			return result, err
		}
		opts.Hosting.Share = func(all ingest.Part) (bool, error) {
			parts, err := a.queue.split(ctx, a.job, all)
			if parts > 0 && err == nil {
				opts.Logger.Info("split into parts", "files", len(all.Files), "parts", parts)
			}
			return parts > 0 && err == nil, err
		}
	}
	if t.Load == nil {
		return ingest.RunFile(ctx, t.File, ingest.RunFileOptions{RunOptions: opts, Variables: t.Variables, CommandOutput: a.log})
	}
	load := ingest.LoadOptions{Input: t.Load.Input, Where: t.Load.Where, Select: t.Load.Select, Write: t.Load.Write, Run: opts}
	table, err := ingest.Load(ctx, t.Load.Sources, t.Load.Table, load)
	table.Table = t.Load.Table
	result.Tables = []ingest.TableResult{table}
	return result, err
}

func (a *attempt) runOptions() ingest.RunOptions {
	t := a.job.Args
	opts := t.Settings.over(a.opts.Run)
	logging := &slog.HandlerOptions{}
	if t.Settings.Verbose {
		logging.Level = slog.LevelDebug
	}
	opts.Logger, opts.Stdin = slog.New(slog.NewTextHandler(a.log, logging)), strings.NewReader("")
	opts.Progress = func(now ingest.Progress) { a.progress.Store((*Progress)(&now)) }
	machine := &host{secrets: a.secrets, roots: a.roots, anyPath: a.opts.AnyPath, dir: cmp.Or(t.Dir, "."), files: t.Files}
	if t.Dir == "" && len(a.roots) > 0 {
		machine.dir = a.roots[0].String()
	}
	opts.Hosting = &ingest.Hosting{
		Host: machine, Dir: machine.dir, Commands: a.opts.Commands,
		Once: t.Once, Repeated: len(a.job.AttemptedBy) > 1, Part: t.Part,
		MayRepeat: a.usedAgain.Load(), CommitsAgain: func() { a.usedAgain.Store(true) },
	}
	if t.Part != nil {
		opts.Upkeep = &a.upkeep // one slow part would keep the whole job waiting
	}
	return opts
}

// keepReporting stores the log and the progress. Its result stops that, and stores the rest of the log.
func (a *attempt) keepReporting(ctx context.Context) (stop func()) {
	family := cmp.Or(metadataOf(a.job.JobRow).Parent, a.job.ID)
	stored := a.progress.Load()
	store := func(isLast bool) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
		defer cancel()
		err := a.log.flush(isLast, func(text string) error { return a.queue.appendLog(ctx, family, a.job.ID, text) })
		if now := a.progress.Load(); err == nil && !isLast && *now != *stored {
			update := &riverdriver.JobUpdateParams{ID: a.job.ID, MetadataDoMerge: true, Metadata: plainjson.Encode(map[string]report{"output": {Progress: *now}})}
			if _, err = a.queue.exec.JobUpdate(ctx, update.ForAttemptOf(a.job.JobRow)); err == nil {
				stored = now
			}
		}
		if err != nil {
			a.logger.Debug("could not store a job's log and progress", "job", a.job.ID, "error", err)
		}
	}
	done := make(chan struct{})
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for ticks := time.Tick(reportInterval); ; {
			select {
			case <-done:
				store(true)
				return
			case <-ticks:
				store(false)
			}
		}
	})
	return func() {
		close(done)
		reporter.Wait()
	}
}

// record has River store the result along with the job's next state.
func (a *attempt) record(ctx context.Context, result ingest.RunFileResult, failure error) {
	result.Name, result.Files = a.secrets.hide(result.Name), a.secrets.hideEach(result.Files)
	final := report{Progress: *a.progress.Load(), EndedMs: time.Now().UnixMilli(), Result: &result}
	if !a.usedAgain.Load() {
		final.Harmless = len(a.job.AttemptedBy)
	}
	var rows int64
	for i := range result.Tables {
		result.Tables[i].Table = a.secrets.hide(result.Tables[i].Table)
		rows += result.Tables[i].Rows
	}
	if len(result.Tables) > 0 {
		final.Rows = rows
	}
	for i := range result.Actions {
		action := &result.Actions[i]
		action.Error, action.Files = a.secrets.hide(action.Error), a.secrets.hideEach(action.Files)
	}
	if is[*ingest.UnknownOutcomeError](failure) {
		final.Fault = UnknownOutcome
	} else if is[*ingest.OptionError](failure) {
		final.Fault = WrongUsage
	}
	if err := river.RecordOutput(ctx, final); err != nil {
		a.logger.Warn("could not store a job's result", "job", a.job.ID, "error", err)
	}
}

// judge returns the error for River, and has it give up on a job that is not worth another attempt.
func (a *attempt) judge(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.Is(err, rivertype.ErrJobCancelledRemotely) {
		return err // cancelled, drained or lost
	}
	message := a.secrets.hide(err.Error())
	if isPermanent(err) || failuresOf(a.job.JobRow) >= *a.job.Args.Retries {
		a.job.MaxAttempts = a.job.Attempt
	} else {
		slog.New(slog.NewTextHandler(a.log, nil)).Warn("a job failed, and will be tried again", "job", a.job.ID, "cause", message)
	}
	return errors.New(message)
}

func isPermanent(err error) bool {
	inFile := is[*spec.Error](err) && !is[*pipeline.StepError](err) && !is[*workflow.ActionError](err)
	return inFile || is[*expr.Error](err) || is[*ingest.OptionError](err) || is[*ingest.BadRowError](err) || errors.Is(err, ingest.ErrNotAllowed)
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
