package pipeline

import "slices"

// Everything in this file needs Prepared.mu.

// batchesPerLeave is how many batches a hop may spill on one showing of a deadlock. Stopping every
// step to show it again after each batch would keep them from working side by side.
const batchesPerLeave = 32

// link is a step's wait for the step at the other end of a hop.
type link struct {
	hop  *hop
	full bool
}

func (l link) ends() (waiter, awaited *step) {
	if l.full {
		return l.hop.from, l.hop.to
	}
	return l.hop.to, l.hop.from
}

// links returns the waits of a step of which any one would set it going, or nil if it can move.
func (s *step) links() []link {
	var input, output *Port
	for _, port := range s.ports {
		if over, in := port.waitIsOver(); over || in > 0 {
			return nil
		}
		switch port.waiting {
		case forRows:
			input = port
		case forRoom:
			output = port
		}
	}
	if output != nil {
		return []link{{hop: output.awaited[0], full: true}} // more input would only queue up behind it
	}
	if input == nil {
		return nil
	}
	var links []link
	for _, h := range input.awaited {
		if h.open() {
			links = append(links, link{hop: h})
		}
	}
	return links
}

// stall returns all the waits that start at s and follow from there, or nil if any of the steps
// met can move.
func stall(s *step) []link {
	links := s.links()
	seen := map[*step]bool{s: true}
	for i := 0; i < len(links); i++ {
		_, awaited := links[i].ends()
		if seen[awaited] {
			continue
		}
		seen[awaited] = true
		further := awaited.links()
		if further == nil {
			return nil
		}
		links = append(links, further...)
	}
	return links
}

// resolveStall is called when a copy of s stops moving. If that leaves steps that only wait on each
// other, it ends their loop, lets a hop spill or fails the run, and reports that it did.
func (p *Prepared) resolveStall(s *step) bool {
	links := stall(s)
	if links == nil || p.err != nil {
		return false
	}
	// The smallest stall is the knot itself, without the steps that merely wait for it.
	for _, l := range slices.Clone(links) {
		_, awaited := l.ends()
		if inner := stall(awaited); inner != nil && len(inner) < len(links) {
			links = inner
		}
	}
	switch {
	case endLoop(links), allowSpill(links):
		return true
	case p.config.NoDetection:
		return false
	}
	p.failLocked(diagnose(links))
	return true
}

// endLoop ends the feedback hops of a loop in which every step waits for rows: none is in flight,
// and none can come from outside.
func endLoop(links []link) (ended bool) {
	if slices.ContainsFunc(links, func(l link) bool { return l.full }) {
		return false
	}
	for _, l := range links {
		if l.hop.feedback {
			l.hop.ended, ended = true, true
			l.hop.to.wake()
		}
	}
	return ended
}

// allowSpill picks a full hop whose consumer waits for another input.
func allowSpill(links []link) bool {
	for _, l := range links {
		if l.full && l.hop.spilling != nil && !l.hop.to.links()[0].full {
			l.hop.spillLeave = batchesPerLeave
			l.hop.from.wake()
			return true
		}
	}
	return false
}

// diagnose names the shortest cycle through a full hop of a knot.
func diagnose(links []link) *DeadlockError {
	first := links[max(0, slices.IndexFunc(links, func(l link) bool { return l.full }))]
	start, next := first.ends()
	paths := map[*step][]link{next: {first}}
	for queue := []*step{next}; len(queue) > 0 && paths[start] == nil; queue = queue[1:] {
		for _, l := range queue[0].links() {
			if _, awaited := l.ends(); paths[awaited] == nil {
				paths[awaited] = append(slices.Clone(paths[queue[0]]), l)
				queue = append(queue, awaited)
			}
		}
	}
	diagnosis := &DeadlockError{}
	for _, l := range paths[start] {
		waiter, awaited := l.ends()
		diagnosis.Waits = append(diagnosis.Waits, Wait{Step: waiter.Name, For: awaited.Name, Hop: l.hop.name, Full: l.full})
	}
	return diagnosis
}
