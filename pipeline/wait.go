package pipeline

import (
	"slices"
	"time"
)

// Everything in this file needs Prepared.mu.

// waitKind is what a port waits for.
type waitKind int

const (
	notWaiting     waitKind = iota
	toTake                  // another copy is taking
	forTurn                 // another copy has an earlier turn
	forOtherCopies          // to return from Run
	forRows                 // on any of the awaited hops
	forRoom                 // on the awaited hop
)

// await blocks until a wait is over or the run has failed. It is the only place where a step
// waits for the engine, which is what makes deadlock detection exact.
func (p *Port) await(kind waitKind, hops []*hop) error {
	p.waiting, p.awaited = kind, hops
	for p.run.err == nil {
		over, in := p.waitIsOver()
		if over {
			break
		}
		if !p.run.resolveStall(p.step) {
			p.sleep(in)
		}
	}
	p.waiting, p.awaited, p.lastSeen = notWaiting, nil, time.Now()
	return p.run.err
}

// sleep waits to be woken, or for at most limit if that is not 0.
func (p *Port) sleep(limit time.Duration) {
	if limit > 0 {
		timer := time.AfterFunc(limit, func() {
			p.run.mu.Lock()
			defer p.run.mu.Unlock()
			p.woken.Signal()
		})
		defer timer.Stop()
	}
	p.lastSeen = time.Now()
	p.timed = limit > 0
	p.woken.Wait()
	p.step.figures.addWait(p, time.Since(p.lastSeen))
}

// waitIsOver also returns how soon the wait will end by itself, or 0 if it will not.
func (p *Port) waitIsOver() (over bool, in time.Duration) {
	s := p.step
	switch p.waiting {
	case toTake:
		return !s.taking, 0
	case forTurn:
		return !slices.ContainsFunc(s.ports, func(other *Port) bool { return other.turn != 0 && other.turn < p.turn }), 0
	case forOtherCopies:
		return len(s.ports) == 1, 0
	case forRows:
		h, in := s.readyHop(p.awaited)
		return h != nil || allEnded(p.awaited), in
	case forRoom:
		return p.awaited[0].spillLeave > 0 || !p.awaited[0].rowset.Full(), 0
	}
	return true, 0
}

// readyHop returns a hop with something to take, or else how soon one will have. Feedback comes
// first, so that a loop finishes its rows before it admits more; the other inputs take turns.
func (s *step) readyHop(hops []*hop) (ready *hop, soonest time.Duration) {
	for i := range hops {
		h := hops[(s.nextHop+i)%len(hops)]
		if !h.open() {
			continue
		}
		switch isReady, in := h.rowset.Ready(); {
		case isReady && (ready == nil || h.feedback):
			ready = h
		case in > 0 && (soonest == 0 || in < soonest):
			soonest = in
		}
	}
	return ready, soonest
}

// open reports whether the hop's consumer would take from it now.
func (h *hop) open() bool { return !h.ended && !h.aligning }

// wake signals the copies whose wait is over, or needs a timer now. Of those that wait to take it
// signals one, which will wake the next.
func (s *step) wake() {
	takerWoken := false
	for _, port := range s.ports {
		if port.waiting == notWaiting || port.waiting == toTake && takerWoken {
			continue
		}
		if over, in := port.waitIsOver(); over || in > 0 && !port.timed {
			port.woken.Signal()
			takerWoken = takerWoken || port.waiting == toTake
		}
	}
}
