package ingest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/pipeline"
)

const (
	// cheapReplayBytes of input take less time to read again than a request takes to wait for.
	cheapReplayBytes = 4 << 20
	// studiedBytes bounds the input that is read an extra time to settle a new table's types.
	studiedBytes = 256 << 20
)

// tableError is a failure of a table itself, not of the rows for it.
type tableError struct{ error }

func (e tableError) Unwrap() error { return e.error }

// attempt is one run of the graph, which ends in one commit to each table, or in none.
type attempt struct {
	*run
	// steps holds the part of the graph that feeds the sinks that are due.
	steps   []pipeline.Step
	feeds   map[string]*feed
	writes  []*writing
	exports []*export

	started    time.Time
	quarantine quarantine

	mu         sync.Mutex
	takenBytes int64
	takenFiles int
	refused    refusedError
}

func (r *run) newAttempt() *attempt {
	a := &attempt{run: r, feeds: map[string]*feed{}, started: time.Now(), refused: refusedError{}}
	needed := map[string]bool{}
	for _, sink := range r.dueSinks() {
		needed[sink] = true
		for name := range r.lineage.upstream(sink) {
			needed[name] = true
		}
	}
	for _, step := range r.graph.Steps {
		if !needed[step.Name] {
			continue
		}
		switch op := step.Operator.(type) {
		case *readFiles:
			f := a.newFeed(r.inputs[step.Name])
			a.feeds[step.Name], step.Operator = f, standIn{op, f.prepare}
		case *writeTable:
			w := a.newWriting(r.target(step.Name))
			a.writes, step.Operator = append(a.writes, w), standIn{op, w.prepare}
		case *writeFile:
			e := &export{writeFile: op, opts: r.opts.Options}
			a.exports, step.Operator = append(a.exports, e), standIn{op, e.prepare}
		}
		a.steps = append(a.steps, step)
	}
	// Two runs that lock the same tables do so in the same order.
	slices.SortFunc(a.writes, func(a, b *writing) int { return strings.Compare(a.table.Location(), b.table.Location()) })
	return a
}

func (a *attempt) check(ctx context.Context) error {
	prepared, err := a.prepare(ctx)
	if err != nil {
		return err
	}
	return prepared.Close()
}

func (a *attempt) prepare(ctx context.Context) (*pipeline.Prepared, error) {
	a.findKnownTypes(ctx)
	config := a.opts.Engine
	config.Reject = a.reject
	return pipeline.Prepare(ctx, pipeline.Graph{Name: a.graph.Name, Steps: a.steps}, config)
}

func (a *attempt) execute(ctx context.Context) (err error) {
	defer func() { a.end(ctx, err == nil) }()
	prepared, err := a.begin(ctx)
	if err != nil {
		return err
	}
	if err := prepared.Run(ctx); err != nil {
		return err
	}
	if len(a.refused) > 0 {
		return a.refused
	}
	if err := a.quarantine.checkLimits(); err != nil {
		return err
	}
	if err := a.studyTheRest(ctx); err != nil {
		return err
	}
	for _, w := range a.writes {
		if err := w.commit(ctx); err != nil {
			return &pipeline.StepError{Step: w.step, Err: tableError{err}}
		}
	}
	for _, e := range a.exports {
		if err := e.publish(ctx); err != nil {
			return err
		}
		a.written = append(a.written, e.Path)
	}
	for _, step := range a.steps {
		a.served[step.Name] = true
	}
	return nil
}

// begin prepares the graph before it touches a table, so that a mistake in it creates nothing.
func (a *attempt) begin(ctx context.Context) (*pipeline.Prepared, error) {
	prepared, err := a.prepare(ctx)
	if err != nil {
		return nil, err
	}
	stale, overlap := false, a.setbacks == 0 && a.replayIsCheap()
	for _, w := range a.writes {
		moved, err := w.begin(ctx, overlap)
		if err != nil {
			return nil, errors.Join(&pipeline.StepError{Step: w.step, Err: tableError{err}}, prepared.Close())
		}
		stale = stale || moved
	}
	if !stale {
		return prepared, nil
	}
	if err := prepared.Close(); err != nil {
		return nil, err
	}
	return a.prepare(ctx)
}

func (a *attempt) replayIsCheap() bool {
	var bytes int64
	for _, step := range a.steps {
		records, isRecords := step.Operator.(*recordSource)
		switch f := a.feeds[step.Name]; {
		case len(step.Inputs) > 0:
		case isRecords && records.given > 0:
			bytes += records.given
		case f == nil || f.readsAll:
			return false
		case a.opts.CommitBytes > 0 && len(f.waiting) > 0:
			bytes += max(a.opts.CommitBytes, f.waiting[0].Size)
		default:
			bytes += totalSize(f.waiting[:min(len(f.waiting), maxClaimedFiles)])
		}
	}
	return bytes <= cheapReplayBytes
}

// studyTheRest guards a new table's first commit, which fixes its types, when it leaves files to
// later commits or other processes: their values must fit too.
func (a *attempt) studyTheRest(ctx context.Context) error {
	for _, f := range a.feeds {
		if !slices.ContainsFunc(a.writes, func(w *writing) bool { return w.base == nil && w.hasRows() && slices.Contains(f.tables, w.target) }) {
			continue
		}
		rest := slices.Concat(f.waiting, f.busy, f.passed)
		if len(rest) == 0 || totalSize(f.files) > studiedBytes {
			continue
		}
		f.study(ctx, slices.Concat(f.taken, rest))
		if !sameColumns(f.columns.Schema(f.withDeclared(f.known)), f.reading) {
			return errWidened
		}
	}
	return ctx.Err()
}

// end drops whatever was not committed, and lines the files up for the next attempt.
func (a *attempt) end(ctx context.Context, committed bool) {
	for _, w := range a.writes {
		w.abort(ctx)
	}
	for _, e := range a.exports {
		e.discard(ctx)
	}
	a.quarantine.close()
	for _, f := range a.feeds {
		if committed {
			f.countRows()
		}
		f.requeue()
	}
	a.progress.endAttempt(committed)
}

func sameColumns(a, b *arrow.Schema) bool {
	return a == b || a != nil && b != nil && a.Equal(b)
}
