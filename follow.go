package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"ingest/commitlog"
	"ingest/internal/startup"
	"ingest/internal/storage"
	"ingest/lock"
	"ingest/pipeline"
	"ingest/pipeline/source"
)

const (
	defaultWindowTime = 10 * time.Second
	// defaultWindowBytes bounds what waits on disk, and what a crash has to read again.
	defaultWindowBytes = 512 << 20
	// stopTime is how long a stopped run has to commit what it has read. Kubernetes allows 30 seconds.
	stopTime = 25 * time.Second
	// evictAfter is how long a partition's former owner has to finish its commit.
	evictAfter     = 3 * time.Second
	maxOutagePause = 10 * time.Second
	// maxNamedRefusals bounds the files that a RefusedFilesError lists.
	maxNamedRefusals = 1000
)

// RefusedFilesError ends a watch during which some files could not be loaded. All others were.
type RefusedFilesError struct {
	// Files holds the cause for each, by name.
	Files map[string]error
}

func (e *RefusedFilesError) Error() string {
	first := slices.Min(slices.Collect(maps.Keys(e.Files)))
	if len(e.Files) == 1 {
		return "a file was not loaded: " + e.Files[first].Error()
	}
	return fmt.Sprintf("%d files were not loaded, among them: %v", len(e.Files), e.Files[first])
}

// endlessStep returns the name of the step that watches paths or reads Kafka, or "".
func endlessStep(graph pipeline.Graph) string {
	for _, step := range graph.Steps {
		if op, ok := chosen(step.Operator).(*readFiles); ok && op.Traits().Endless {
			return step.Name
		}
	}
	return ""
}

// checkEndless refuses a graph whose result would depend on where windows end.
func checkEndless(graph pipeline.Graph, step string) (err error) {
	r := &run{graph: graph}
	if r.graph, err = r.resolveSteps(); err != nil {
		return err
	} else if _, err := r.graph.Shape(); err != nil {
		return err
	}
	steps := newLineage(r.graph)
	for _, sink := range r.sinks() {
		routes := steps.upstream(sink)
		if _, isTable := steps[sink].Operator.(*writeTable); !isTable || routes[step] != rowByRow {
			return &pipeline.StepError{Step: sink, Err: fmt.Errorf("step %q is endless, so every path must lead from it to a table through steps that work row by row", step)}
		}
		for name, route := range routes {
			if name != step && len(steps[name].Inputs) == 0 && (route != asSide || steps[name].Operator.Traits().Endless) {
				return &pipeline.StepError{Step: name, Err: fmt.Errorf("step %q is endless, so any other source must end, and feed a lookup; one step can read several paths or topics", step)}
			}
		}
	}
	return nil
}

// follower loads an endless source until it is stopped.
type follower struct {
	*windowLoader
	progress func(Progress)
	// proven means that a commit has succeeded, so a refusal by the store is no mistake of the setup.
	proven  bool
	refused map[string]error
}

func follow(ctx context.Context, graph pipeline.Graph, step string, opts RunOptions) (result Result, err error) {
	if err := checkEndless(graph, step); err != nil {
		return result, err
	}
	if graph, err = (&run{graph: graph, opts: opts}).placeSteps(); err != nil {
		return result, err
	}
	f := &follower{progress: opts.Progress, refused: map[string]error{}}
	if f.windowLoader, err = newWindowLoader(ctx, graph, step, opts, false); err != nil {
		return result, startup.UnlessStopped(ctx, err)
	}
	loading, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopTime, abandon) })()
	defer func() { result = f.close(loading) }()

	every, bytes := cmp.Or(opts.CommitEvery, defaultWindowTime), cmp.Or(opts.CommitBytes, defaultWindowBytes)
	stream, err := f.openStream(ctx, every, bytes, true)
	if err != nil {
		return result, startup.UnlessStopped(ctx, &pipeline.StepError{Step: step, Err: err})
	}
	defer stream.Close()
	for _, t := range f.targets {
		if t.table.log != nil {
			t.startServices(loading, nil)
		}
	}
	err = eachWindow(ctx, stream, func(window *source.Window) error { return f.loadPatiently(loading, window) })
	if err == nil && len(f.refused) > 0 {
		err = &RefusedFilesError{f.refused}
	}
	return result, err
}

// eachWindow lends out a stream's windows until ctx ends, or either side fails.
func eachWindow(ctx context.Context, stream source.Stream, use func(*source.Window) error) (err error) {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	windows, ended := make(chan *source.Window), make(chan error, 1)
	go func() {
		defer close(windows)
		ended <- stream.Run(reading, windows)
	}()
	for window := range windows {
		if err == nil {
			err = use(window)
		}
		if stream.Done(ctx, window); err != nil {
			stop()
		}
	}
	return cmp.Or(err, <-ended)
}

// loadPatiently sits out outages, during which the stream stands still once its next window is full.
func (f *follower) loadPatiently(ctx context.Context, window *source.Window) error {
	pauses := backoff.ExponentialBackOff{InitialInterval: 200 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: maxOutagePause}
	for {
		err := f.load(ctx, window, window.Parts)
		busy := slices.DeleteFunc(slices.Clone(window.Parts), func(p *source.Part) bool { return p.Outcome != source.Busy || p.Span == nil })
		if err == nil && len(busy) > 0 {
			if err = f.awaitSpans(ctx, busy); err == nil {
				continue
			}
		}
		if err != nil && (ctx.Err() != nil || !mayPass(err, f.proven)) {
			return err
		}
		for _, t := range f.targets {
			f.opts.Events.Outage(t.table.Location(), err)
		}
		if err == nil {
			f.report(window)
			return nil
		}
		f.opts.Logger.Warn("could not commit, and will try again", "error", withoutStep(err))
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

// mayPass reports whether trying again can succeed. A store's refusal, as of a full disk or of
// expired credentials, counts only if it once took a commit.
func mayPass(err error, proven bool) bool {
	_, unknown := errors.AsType[*UnknownOutcomeError](err)
	_, locked := errors.AsType[*lock.TimeoutError](err)
	return unknown || locked || errors.Is(err, storage.ErrUnavailable) || errors.Is(err, commitlog.ErrAborted) || proven && errors.Is(err, storage.ErrRefused)
}

// awaitSpans waits a while for the processes that hold some partitions. One that has lost its
// partition to this process may hang for long, so its commit is then ended for it.
func (f *follower) awaitSpans(ctx context.Context, busy []*source.Part) error {
	waiting, cancel := context.WithTimeout(ctx, evictAfter)
	defer cancel()
	for _, t := range f.targets {
		var keys, taken []string
		for _, part := range busy {
			if keys = append(keys, entryKey(t.opts.ID, part.Span.Key)); part.Span.Reassigned {
				taken = append(taken, keys[len(keys)-1])
			}
		}
		err := t.table.log.Wait(waiting, keys)
		if waiting.Err() != nil {
			err = t.table.log.Evict(ctx, taken)
		}
		if err != nil {
			return err
		}
	}
	for _, part := range busy {
		part.Span.Reassigned = part.Span.Reassigned && waiting.Err() == nil
	}
	return nil
}

func (f *follower) report(window *source.Window) {
	var rows int64
	loaded := false
	for _, part := range window.Parts {
		name := part.Files[0].Origin.Name
		switch part.Outcome {
		case source.Refused:
			f.opts.Logger.Error("a file was not loaded, and will be tried again when it changes", "error", part.Err)
			if f.opts.Events.Refused(f.sourceName()); len(f.refused) < maxNamedRefusals {
				f.refused[name] = part.Err
			}
		case source.Loaded, source.Present:
			delete(f.refused, name)
			loaded, rows = loaded || part.Outcome == source.Loaded, rows+part.Rows
		}
	}
	if f.proven = f.proven || loaded; loaded && f.progress == nil {
		f.opts.Logger.Info("committed", "table", f.targets[0].result.Table, "rows", rows)
	} else if loaded {
		f.progress(Progress{Rows: f.targets[0].result.Rows})
	}
}
