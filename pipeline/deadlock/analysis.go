// Package deadlock finds, from a graph's shape alone, the hops on which bounded queues can stall.
//
// Every deadlock includes a full hop that Risks reports. So a graph without risks cannot
// deadlock, and letting the reported hops spill is enough to finish any other.
package deadlock

import (
	"fmt"
	"slices"
	"strings"
)

// ReadOrder is the order in which a step reads its inputs.
type ReadOrder int

const (
	// OnDemand may wait for any input while the others go unread.
	OnDemand ReadOrder = iota
	// SidesFirst reads inputs 1, 2... to their ends before it reads input 0 or emits.
	SidesFirst
	// AsReady waits only when every input is empty.
	AsReady
)

// leavesUnread reports whether rows may stand on one input while the step waits for another.
func (o ReadOrder) leavesUnread(unread, awaited int) bool {
	switch o {
	case SidesFirst:
		return awaited != 0 && (unread == 0 || unread > awaited)
	case AsReady:
		return false
	}
	return unread != awaited
}

// Graph is the shape of a pipeline.
type Graph struct {
	Steps []Step
	Hops  []Hop
}

// Step is a node of a Graph.
type Step struct {
	Name  string
	Order ReadOrder
	// Blocking steps emit nothing until their inputs have ended.
	Blocking bool
}

// Hop is a queue between two steps.
type Hop struct {
	From, To int    // indexes into Steps
	Output   string // the name of From's output, if it has several
	Input    int    // its place among To's inputs
	Feedback bool   // never makes From wait
}

// Risk is a hop that can fill up while its consumer waits, in the end, for its producer.
type Risk struct {
	Hop int // index into Hops
	// Through lists the steps by which the consumer may wait for the producer, both included.
	Through []int
}

// Remedies says what keeps a hop at risk from stalling.
const Remedies = `Any one of these prevents a stall:
  - leave mitigation on, and the hop spills to disk while the steps wait on each other
  - raise rowset_size above the number of rows that cross the hop
  - feed each branch from a source of its own
  - split the pipeline in two, and run both from a workflow
  - put a blocking step on the hop
  - for a merge join, sort both sides`

// Risks returns the hops at risk: those on an undirected cycle whose consumer may leave them
// unread while it waits for another input, unless a blocking step breaks every such cycle.
func (g Graph) Risks() []Risk {
	search := search{Graph: g, in: make([][]int, len(g.Steps)), out: make([][]int, len(g.Steps))}
	for i, hop := range g.Hops {
		search.out[hop.From] = append(search.out[hop.From], i)
		search.in[hop.To] = append(search.in[hop.To], i)
	}
	var risks []Risk
	for i, hop := range g.Hops {
		if hop.Feedback {
			continue
		}
		if through := search.cycle(i); through != nil {
			risks = append(risks, Risk{Hop: i, Through: through})
		}
	}
	return risks
}

// HopName names a hop as messages do.
func (g Graph) HopName(hop int) string {
	h := g.Hops[hop]
	from := g.Steps[h.From].Name
	if h.Output != "" {
		from += "." + h.Output
	}
	return from + " -> " + g.Steps[h.To].Name
}

// Explain says in one sentence how a risk comes about.
func (g Graph) Explain(risk Risk) string {
	names := make([]string, len(risk.Through))
	for i, step := range risk.Through {
		names[i] = g.Steps[step].Name
	}
	return fmt.Sprintf("hop %s can fill up while %s waits for %s",
		g.HopName(risk.Hop), names[0], strings.Join(names[1:], ", which waits for "))
}

// wait is a producer waiting for room on a hop, or a consumer waiting for rows.
type wait struct {
	hop     int
	forRoom bool
}

type search struct {
	Graph
	in, out [][]int // hops by step
}

// awaited returns the step that must act to end a wait.
func (s search) awaited(w wait) int {
	if w.forRoom {
		return s.Hops[w.hop].To
	}
	return s.Hops[w.hop].From
}

// reasons lists what the awaited step may itself be waiting for, without ending w.
func (s search) reasons(w wait) []wait {
	at, input := s.awaited(w), s.Hops[w.hop].Input
	step := s.Steps[at]
	var reasons []wait
	for _, hop := range s.in[at] {
		if !w.forRoom || step.Order.leavesUnread(input, s.Hops[hop].Input) {
			reasons = append(reasons, wait{hop: hop})
		}
	}
	if w.forRoom && (step.Blocking || step.Order == SidesFirst && input > 0) {
		return reasons // it emits nothing while this input is open
	}
	for _, hop := range s.out[at] {
		if hop != w.hop && !s.Hops[hop].Feedback {
			reasons = append(reasons, wait{hop: hop, forRoom: true})
		}
	}
	return reasons
}

// cycle finds the shortest chain of waits that starts with the consumer of a full hop waiting for
// another input, and comes round to that hop. It returns the steps on it, or nil.
func (s search) cycle(hop int) []int {
	full := wait{hop: hop, forRoom: true}
	cause := map[wait]wait{}
	for queue := []wait{full}; len(queue) > 0; queue = queue[1:] {
		current := queue[0]
		for _, next := range s.reasons(current) {
			if next == full {
				return s.trace(cause, current, full)
			}
			_, seen := cause[next]
			if seen || next.hop == hop || current == full && next.forRoom {
				continue
			}
			cause[next] = current
			queue = append(queue, next)
		}
	}
	return nil
}

func (s search) trace(cause map[wait]wait, last, first wait) []int {
	steps := []int{s.awaited(last)}
	for last != first {
		last = cause[last]
		steps = append(steps, s.awaited(last))
	}
	slices.Reverse(steps)
	return steps
}
