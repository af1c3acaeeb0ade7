package pipeline

import (
	"context"
	"errors"
	"maps"

	"ingest/pipeline/rowset"
)

// barrier is a Barrier on its way.
type barrier struct {
	Barrier
	source *step
	number int64 // counts its source's barriers from 1
}

// EmitBarrier sends a Barrier after the rows of all earlier turns. Only a source may call it.
func (p *Port) EmitBarrier(progress any) error {
	s := p.step
	if len(s.inputs) > 0 {
		return errors.New("only a source may emit a barrier")
	}
	p.run.mu.Lock()
	err := p.awaitTurn()
	p.run.mu.Unlock()
	if err != nil {
		return err
	}
	s.barriers[s]++
	p.broadcast(rowset.Item{Marker: &barrier{Barrier{s.Name, progress}, s, s.barriers[s]}})
	return nil
}

// routeBarriers decides whose barriers each step passes on as they come; it keeps the others until
// its input ends. Waiting for a barrier on one input leaves another unread, so a step does that
// only where the barrier is sure to come: on paths that work row by row and that no other source
// shares. That is why barriers add no deadlocks.
func routeBarriers(l *layout, steps []*step) {
	sources := map[*step]map[*step]bool{}
	for _, i := range l.order {
		s := steps[i]
		sources[s] = map[*step]bool{}
		if len(s.inputs) == 0 {
			sources[s][s] = true
		}
		for _, h := range s.inputs {
			if !h.feedback {
				h.sources = sources[h.from]
				maps.Copy(sources[s], h.sources)
			}
		}
		if l.looped[i] {
			continue
		}
		s.passes = maps.Clone(sources[s])
		plainSink := s.plan.Schema == nil && len(s.inputs) == 1 && !s.traits.needsEnd()
		for input, h := range s.inputs {
			streams := plainSink || l.streams(l.Hops[l.in[i][input]])
			for source := range h.sources {
				if !streams || !h.from.passes[source] || len(h.sources) > 1 && len(s.inputsFrom(source)) > 1 {
					delete(s.passes, source)
				}
			}
		}
	}
}

func (s *step) inputsFrom(source *step) []*hop {
	var hops []*hop
	for _, h := range s.inputs {
		if h.sources[source] {
			hops = append(hops, h)
		}
	}
	return hops
}

// receiveBarrier deals with a barrier that has come off a hop. The port is taking, so no other
// copy can get ahead of it.
func (p *Port) receiveBarrier(h *hop, b *barrier) error {
	s := p.step
	if !s.passes[b.source] {
		if b.number > s.barriers[b.source] {
			s.barriers[b.source] = b.number
			s.held = append(s.held, b)
		}
		return nil
	}
	if aligned, err := p.align(h, b); !aligned || err != nil {
		return err
	}
	if s.plan.Barrier != nil {
		if err := s.plan.Barrier(p.run.ctx, p, b.Barrier); err != nil {
			return err
		}
	}
	p.broadcast(rowset.Item{Marker: b})
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	p.endTurn()
	return nil
}

// align reports whether a barrier has now come on every input that carries it. If so, it also
// waits until the other copies have dealt with the rows before it.
func (p *Port) align(h *hop, b *barrier) (bool, error) {
	p.run.mu.Lock()
	defer p.run.mu.Unlock()
	h.aligning = true
	carriers := p.step.inputsFrom(b.source)
	for _, carrier := range carriers {
		if !carrier.aligning {
			return false, nil
		}
	}
	for _, carrier := range carriers {
		carrier.aligning = false
	}
	return true, p.awaitTurn()
}

// announceHeldBarriers shows a step, now that its input has ended, the barriers that it kept.
func announceHeldBarriers(ctx context.Context, port *Port) error {
	announce := port.step.plan.Barrier
	if announce == nil {
		return nil
	}
	for _, held := range port.step.held {
		if err := announce(ctx, port, held.Barrier); err != nil {
			return err
		}
	}
	return nil
}
