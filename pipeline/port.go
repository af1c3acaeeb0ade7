package pipeline

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// Port is one copy's way in and out. One goroutine uses it at a time.
//
// Each Read or Take opens a turn, which lasts until the copy's next one or until it returns. What
// the copies emit comes out in the order of their turns. When the run has failed, every method
// returns an error, which the step should return. So may it the io.EOF that ends its input.
type Port struct {
	run    *Prepared
	step   *step
	copy   int
	sawEnd bool

	// Guarded by run.mu.
	turn     int64 // 0 if none is open
	waiting  waitKind
	awaited  []*hop
	woken    sync.Cond
	timed    bool      // a timer will end its sleep
	lastSeen time.Time // when it last took, emitted, or began or ceased to wait
}

func (p *Prepared) openPort(s *step, copy int) *Port {
	port := &Port{run: p, step: s, copy: copy, lastSeen: time.Now()}
	port.woken.L = &p.mu
	p.mu.Lock()
	defer p.mu.Unlock()
	s.ports = append(s.ports, port)
	return port
}

func (p *Port) close() {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	p.step.ports = slices.DeleteFunc(p.step.ports, func(other *Port) bool { return other == p })
	p.step.wake()
	p.run.resolveStall(p.step)
}

// Copy returns the number of this copy, from 0 to Env.Copies-1. Begin and End run as copy 0.
func (p *Port) Copy() int { return p.copy }

// Read returns the next batch of an input, or io.EOF. The caller releases the batch.
// It is never empty, and its Seq counts the batches of this input from zero.
func (p *Port) Read(input int) (Batch, error) {
	if err := p.checkRead(input); err != nil {
		return Batch{}, err
	}
	rows, _, err := p.next(p.step.inputs[input : input+1])
	return rows, err
}

// ReadAny is Read from whichever input has rows. It returns io.EOF when all have ended.
func (p *Port) ReadAny() (rows Batch, input int, err error) {
	if p.step.traits.Order == SidesFirst {
		return Batch{}, 0, errors.New("it declares SidesFirst, but calls ReadAny")
	}
	return p.next(p.step.inputs)
}

// Each lends work every batch that this copy can read from an input, until the input ends.
func (p *Port) Each(input int, work func(Batch) error) error {
	lend := func(rows Batch) error {
		defer rows.Release()
		return work(rows)
	}
	for {
		rows, err := p.Read(input)
		if err == io.EOF { //nolint:errorlint // Read never wraps it
			p.sawEnd = false
			return nil
		}
		if err == nil {
			err = lend(rows)
		}
		if err != nil {
			return err
		}
	}
}

// Take lets the copies of a source share out its work. It calls next, in one copy at a time,
// and opens a turn. Once next has returned io.EOF or failed, every copy gets that without a call.
func (p *Port) Take(next func() error) error {
	if err := p.startTaking(); err != nil {
		return err
	}
	defer p.stopTaking()
	if p.step.takeErr == nil {
		p.step.takeErr = guard(next)
	}
	p.sawEnd = p.step.takeErr != nil
	return p.step.takeErr
}

func (p *Port) checkRead(input int) error {
	s := p.step
	switch {
	case input < 0 || input >= len(s.inputs):
		return fmt.Errorf("it reads input %d, but has %d inputs", input, len(s.inputs))
	case s.traits.Order == AsReady && len(s.inputs) > 1:
		return errors.New("it declares AsReady, but calls Read rather than ReadAny")
	case s.traits.Order != SidesFirst:
		return nil
	}
	earlier := s.inputs[1:]
	if input > 0 {
		earlier = s.inputs[1:input]
	}
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	if !allEnded(earlier) {
		return fmt.Errorf("it declares SidesFirst, but reads input %d too early", input)
	}
	return nil
}

func (p *Port) startTaking() error {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	p.endTurn()
	if err := p.await(toTake, nil); err != nil {
		return err
	}
	p.step.taking = true
	return nil
}

// stopTaking opens a turn for what was taken, and lets the next copy take.
func (p *Port) stopTaking() {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	p.openTurn()
	p.step.taking = false
	p.step.wake()
}

func (p *Port) openTurn() {
	p.step.turns++
	p.turn = p.step.turns
	p.lastSeen = time.Now()
}

func (p *Port) endTurn() {
	if p.turn != 0 {
		p.turn = 0
		p.step.wake()
	}
}

// next returns the next batch on any of the hops, and deals with the markers before it.
func (p *Port) next(hops []*hop) (Batch, int, error) {
	if err := p.startTaking(); err != nil {
		return Batch{}, 0, err
	}
	defer p.stopTaking()
	for {
		h, err := p.awaitItem(hops)
		if err != nil {
			return Batch{}, 0, err
		}
		item, err := h.rowset.Take()
		if err != nil {
			return Batch{}, 0, fmt.Errorf("hop %s: %w", h.name, err)
		}
		switch marker := item.Marker.(type) {
		case nil:
			item.Batch.Seq = p.countTaken(h, item.Batch.Rows())
			return item.Batch, h.input, nil
		case *barrier:
			if err := p.receiveBarrier(h, marker); err != nil {
				return Batch{}, 0, err
			}
		case endOfInput:
			p.run.mu.Lock()
			h.ended = true
			p.run.mu.Unlock()
		}
	}
}

// awaitItem returns a hop that has something to take, or io.EOF if all have ended.
func (p *Port) awaitItem(hops []*hop) (*hop, error) {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	for {
		if err := p.await(forRows, hops); err != nil {
			return nil, err
		}
		if allEnded(hops) {
			p.sawEnd = true
			return nil, io.EOF
		}
		if h, _ := p.step.readyHop(hops); h != nil {
			return h, nil
		}
	}
}

// countTaken notes that a batch has left a hop, and returns its number.
func (p *Port) countTaken(h *hop, rows int) int64 {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	for _, input := range p.step.inputs {
		input.spillLeave = 0 // the step moves again, so whatever cycle it was in is broken
	}
	p.step.figures.RowsIn += int64(rows)
	p.step.nextHop = h.input + 1
	h.from.wake()
	h.taken++
	return h.taken - 1
}

func allEnded(hops []*hop) bool {
	return !slices.ContainsFunc(hops, func(h *hop) bool { return !h.ended })
}
