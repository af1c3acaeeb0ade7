package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

var (
	errCrashed = fmt.Errorf("the process has crashed: %w: %w", storage.ErrRefused, context.Canceled)
	errDenied  = fmt.Errorf("injected fault: %w", storage.ErrRefused)
)

type fault int

const (
	noFault      fault = iota
	pauseBefore        // the process stops before the request leaves
	pauseAfter         // or before it reads the reply
	slowRequest        // only this request is held up
	lostRequest        // it never lands, and the sender cannot tell
	lostReply          // it lands, and the sender cannot tell
	lateLanding        // it lands after the sender has given up
	landsTwice         // the store's client repeats it, and the first one lands afterwards
	denied             // it is clearly refused
	outage             // this request and the next ones get no reply
	crash              // the process is killed
	ticketExpiry       // a lifecycle rule aborts somebody's upload
	faultKinds
)

var faultNames = [faultKinds]string{
	"", "pause before", "pause after", "slow request", "lost request", "lost reply",
	"late landing", "lands twice", "denied", "outage", "crash", "ticket expiry",
}

func (w *world) chooseFault(s *step) fault {
	p := s.process
	if p.unanswered > 0 {
		p.unanswered--
		return pick(w.rng, lostRequest, lostRequest, lostReply, lateLanding)
	}
	if p.immune || len(w.weather.faults) == 0 {
		return noFault
	}
	rate := w.weather.rate
	for _, target := range w.weather.targets {
		if target.matches(s.request) {
			rate = w.weather.targetRate
		}
	}
	// Most of the protocol's hazards take two faults in one commit.
	if p.aftershocks > 0 {
		p.aftershocks--
		rate = max(rate, 0.15)
	}
	// Creating the table is a small part of the protocol, and must not use up the run's processes.
	if !w.model.started {
		rate /= 10
	}
	if w.rng.Float64() >= rate {
		return noFault
	}
	p.aftershocks = pick(w.rng, 0, 6)
	return pick(w.rng, w.weather.faults...)
}

// serve decides the fate of a request.
func (w *world) serve(s *step) {
	p := s.process
	if err := s.ctx.Err(); err != nil {
		w.trace("%-9s %s: given up", p.name, s.request)
		w.maybeLandLate(s)
		s.reply <- err
		return
	}
	kind := w.chooseFault(s)
	if kind != noFault {
		w.counts[faultNames[kind]]++
		w.trace("%-9s %s: FAULT %s", p.name, s.request, faultNames[kind])
	}
	switch kind {
	case noFault:
		s.reply <- w.land(s, "")
	case pauseBefore:
		w.holdBack(p, &p.pausedUntil)
		w.queue = append(w.queue, s)
	case pauseAfter:
		s.landed, s.result = true, w.land(s, "")
		w.holdBack(p, &p.pausedUntil)
		w.queue = append(w.queue, s)
	case slowRequest:
		s.at = time.Now().Add(time.Duration(w.rng.Int64N(int64(5 * beat))))
		w.queue = append(w.queue, s)
	case outage:
		p.unanswered = 1 + w.rng.IntN(20)
		s.reply <- storetest.ErrUnclear
	case lostRequest:
		s.reply <- storetest.ErrUnclear
	case lostReply:
		_ = w.land(s, " (reply lost)")
		if w.rng.IntN(2) == 0 {
			w.holdBack(p, &p.pausedUntil)
		}
		s.reply <- storetest.ErrUnclear
	case lateLanding:
		w.landLate(s)
		s.reply <- storetest.ErrUnclear
	case landsTwice:
		w.repeat(s)
	case denied:
		s.reply <- errDenied
	case crash:
		w.queue = append(w.queue, s)
		w.crash(p)
	case ticketExpiry:
		w.expireTicket()
		s.reply <- w.land(s, "")
	}
}

func isWrite(op storetest.Op) bool {
	switch op {
	case storetest.Get, storetest.Stat, storetest.Read, storetest.List, storetest.Staged, "":
		return false
	}
	return true
}

func (w *world) landLate(s *step) {
	if isWrite(s.request.Op) {
		late := &step{act: func() { _ = w.land(s, " (late)") }}
		w.holdBack(s.process, &late.at)
		w.queue = append(w.queue, late)
	}
}

func (w *world) maybeLandLate(s *step) {
	if !s.landed && w.rng.IntN(2) == 0 {
		w.landLate(s)
	}
}

// repeat does what the S3 client does after a time-out. The reply is that of the second send.
func (w *world) repeat(s *step) {
	switch s.request.Op {
	case storetest.Put, storetest.Copy, storetest.Delete, storetest.Reveal, storetest.Drop:
		if w.rng.IntN(2) == 0 {
			_ = w.land(s, " (first send)")
		} else {
			w.landLate(s)
		}
	}
	s.reply <- w.land(s, "")
}

func (w *world) expireTicket() {
	if tickets := w.model.staged(); len(tickets) > 0 {
		ticket := pick(w.rng, tickets...)
		w.trace("the ticket of %s expires", ticket.Key)
		w.check(w.store.Drop(context.Background(), ticket))
	}
}

func brief(err error) string {
	for _, known := range []error{storage.ErrNotFound, storage.ErrExists, storage.ErrChanged} {
		if errors.Is(err, known) {
			return known.Error()
		}
	}
	if err != nil {
		return err.Error()
	}
	return "ok"
}
