package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"ingest/pipeline/rowset"
)

// Run moves the rows, and then closes p. It returns when every step has stopped.
// The error of a step is a *StepError, and that of a stalled run a *DeadlockError.
func (p *Prepared) Run(ctx context.Context) error {
	if p.started || p.closed {
		return errors.New("a prepared pipeline runs once; prepare its graph again")
	}
	p.started = true
	p.ctx, p.cancel = context.WithCancelCause(ctx)
	defer p.cancel(nil)
	stop := context.AfterFunc(ctx, func() { p.fail(context.Cause(ctx)) })
	defer stop()

	if err := p.start(); err != nil {
		p.fail(err)
	} else {
		var running sync.WaitGroup
		for _, s := range p.steps {
			running.Go(func() { p.runStep(s) })
		}
		running.Wait()
	}
	if ctx.Err() != nil {
		p.fail(context.Cause(ctx)) // a step may have taken the cancellation for the end of its input
	}
	err := p.failure()
	return p.finish(join(err, p.fire(Event{Point: Finish, Err: err})))
}

// Close frees a graph that was prepared and not run. After Run it does nothing.
func (p *Prepared) Close() error {
	if p.closed {
		return nil
	}
	return p.finish(nil)
}

func (p *Prepared) start() error {
	if err := p.fire(Event{Point: Start}); err != nil {
		return err
	}
	for _, s := range p.steps {
		if p.ctx.Err() != nil {
			return context.Cause(p.ctx)
		}
		if err := p.fire(Event{Point: BeforeStep, Step: s.Name}); err != nil {
			return err
		}
		if s.plan.Init != nil {
			if err := p.alone(s, func() error { return s.plan.Init(p.ctx) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// finish frees everything, consumers first, and returns the outcome of the run.
func (p *Prepared) finish(err error) error {
	p.closed = true
	for _, h := range p.hops {
		err = join(err, h.rowset.Close())
	}
	for _, s := range slices.Backward(p.steps) {
		if s.plan != nil && s.plan.Close != nil {
			err = join(err, p.alone(s, s.plan.Close))
		}
	}
	return join(err, p.fire(Event{Point: Completed, Err: err}))
}

// join is errors.Join, but returns a lone error as it is.
func join(first, second error) error {
	switch {
	case second == nil:
		return first
	case first == nil:
		return second
	}
	return errors.Join(first, second)
}

// runStep takes a step through its phases on the goroutine of its first copy.
func (p *Prepared) runStep(s *step) {
	port := p.openPort(s, 0)
	defer port.close()
	phases := []func(context.Context, *Port) error{
		s.plan.Begin, p.runCopies, discardInput, announceHeldBarriers, s.plan.End, endOutputs,
	}
	for _, phase := range phases {
		if phase != nil && !port.call(phase) {
			return
		}
	}
}

func (p *Prepared) runCopies(_ context.Context, first *Port) error {
	s := first.step
	ports := []*Port{first}
	for i := 1; i < s.Copies; i++ {
		ports = append(ports, p.openPort(s, i))
	}
	var others sync.WaitGroup
	for _, port := range ports[1:] {
		others.Go(func() {
			defer port.close()
			port.call(s.plan.Run)
		})
	}
	first.call(s.plan.Run)
	p.mu.Lock()
	err := first.await(forOtherCopies, nil)
	p.mu.Unlock()
	others.Wait()
	return err
}

// discardInput reads what the copies left, so that no producer waits for a step that is done.
func discardInput(_ context.Context, port *Port) error {
	for {
		rows, _, err := port.next(port.step.inputs)
		if err != nil {
			return err
		}
		rows.Release()
	}
}

// endOfInput is the last marker on every hop.
type endOfInput struct{}

func endOutputs(_ context.Context, port *Port) error {
	for _, held := range port.step.held {
		port.broadcast(rowset.Item{Marker: held})
	}
	port.broadcast(rowset.Item{Marker: endOfInput{}})
	return nil
}

// call runs one phase, and reports whether the run goes on.
func (p *Port) call(phase func(context.Context, *Port) error) bool {
	err := guard(func() error { return phase(p.run.ctx, p) })
	// Only the bare io.EOF that a port returned is a normal end; any other is a truncated input.
	if err != nil && (err != io.EOF || !p.sawEnd) { //nolint:errorlint
		p.failInTurn(&StepError{p.step.Name, err})
	}
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	p.endTurn()
	p.sawEnd = false
	return p.run.err == nil
}

// failInTurn first lets the copies with earlier rows finish them, so that the error reported is
// the one a single copy would meet. A copy that is stuck does not hold it up for long.
func (p *Port) failInTurn(err error) {
	impatience := time.AfterFunc(time.Second, func() { p.run.fail(err) })
	defer impatience.Stop()
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	if p.await(forTurn, nil) == nil {
		p.run.failLocked(err)
	}
}

// alone calls a step's code while no rows move. Its port makes it show in the figures as busy.
func (p *Prepared) alone(s *step, work func() error) error {
	port := p.openPort(s, 0)
	defer port.close()
	if err := guard(work); err != nil {
		return &StepError{s.Name, err}
	}
	return nil
}

// guard turns a panic into an error.
func guard(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return work()
}

func (p *Prepared) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failLocked(err)
}

func (p *Prepared) failLocked(err error) {
	if p.err != nil {
		return
	}
	p.err = err
	p.cancel(err)
	for _, s := range p.steps {
		for _, port := range s.ports {
			port.woken.Signal()
		}
	}
}

func (p *Prepared) failure() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.err
}
