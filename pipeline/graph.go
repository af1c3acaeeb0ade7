package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ingest/internal/suggest"
	"ingest/pipeline/deadlock"
)

// The limits of a graph.
const (
	maxSteps  = 1000
	maxHops   = 2000
	maxCopies = 1024
)

// Graph is a pipeline. It can be prepared and run any number of times.
type Graph struct {
	Name  string
	Steps []Step // in any order
}

// Step is an operator with its place in a graph.
type Step struct {
	Name     string
	Operator Operator
	// Inputs is empty for a source. Input 0 is the main one.
	Inputs []Input
	// Copies is how many goroutines share a Parallel operator's work; 0 means one for each core.
	Copies int
}

// Input is a hop, seen from its consumer. Every consumer of an output gets all of its rows.
type Input struct {
	From string
	// Output is one of From's Plan.Outputs, or empty if it has a single output.
	Output string
	// Feedback lets the hop close a loop. The loop ends when no batch is left in it.
	Feedback bool
}

// From returns inputs that read the given steps.
func From(steps ...string) []Input {
	inputs := make([]Input, len(steps))
	for i, step := range steps {
		inputs[i].From = step
	}
	return inputs
}

// Shape validates the graph without preparing any step, and returns it for analysis and drawing.
func (g Graph) Shape() (deadlock.Graph, error) {
	layout, err := g.layOut()
	if err != nil {
		return deadlock.Graph{}, err
	}
	return layout.Graph, nil
}

// layout is a valid graph, by index.
type layout struct {
	deadlock.Graph
	traits []Traits
	in     [][]int // each step's hops
	order  []int   // producers before consumers, feedback aside
	looped []bool  // whether a step is in a loop
}

func (g Graph) layOut() (*layout, error) {
	l := &layout{in: make([][]int, len(g.Steps)), looped: make([]bool, len(g.Steps))}
	for _, check := range []func() error{
		func() error { return l.addSteps(g.Steps) },
		func() error { return l.addHops(g.Steps) },
		l.sort, l.findLoops, l.refuseEndlessWaits,
	} {
		if err := check(); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *layout) addSteps(steps []Step) error {
	if len(steps) == 0 || len(steps) > maxSteps {
		return fmt.Errorf("a pipeline has 1 to %d steps, not %d", maxSteps, len(steps))
	}
	named := map[string]bool{}
	for _, step := range steps {
		switch {
		case step.Name == "":
			return errors.New("a step has no name")
		case named[step.Name]:
			return &StepError{step.Name, errors.New("two steps have this name")}
		case step.Operator == nil:
			return &StepError{step.Name, errors.New("it has no operator")}
		case step.Copies < 0 || step.Copies > maxCopies:
			return &StepError{step.Name, SettingError{"copies", fmt.Errorf("must be 1 to %d, not %d", maxCopies, step.Copies)}}
		}
		named[step.Name] = true
		traits := step.Operator.Traits()
		if traits.Parallel && traits.Order == OnDemand && len(step.Inputs) > 1 {
			traits.Parallel = false
		}
		l.traits = append(l.traits, traits)
		l.Steps = append(l.Steps, deadlock.Step{Name: step.Name, Order: traits.Order, Blocking: traits.Blocking})
	}
	return nil
}

func (l *layout) addHops(steps []Step) error {
	names := make([]string, len(steps))
	for i, step := range steps {
		names[i] = step.Name
	}
	for to, step := range steps {
		for i, input := range step.Inputs {
			from := slices.Index(names, input.From)
			if from < 0 {
				others := slices.Delete(slices.Clone(names), to, to+1)
				return inputError(step.Name, i, "there is no step %q%s", input.From, suggest.HintOrList(input.From, others))
			}
			if len(l.Hops) == maxHops {
				return fmt.Errorf("a pipeline has at most %d hops", maxHops)
			}
			l.in[to] = append(l.in[to], len(l.Hops))
			l.Hops = append(l.Hops, deadlock.Hop{From: from, To: to, Output: input.Output, Input: i, Feedback: input.Feedback})
		}
	}
	return nil
}

// sort orders the steps, and refuses a cycle that has no feedback hop.
func (l *layout) sort() error {
	placed := make([]bool, len(l.Steps))
	var path []int
	var place func(step int) error
	place = func(step int) error {
		path = append(path, step)
		for _, i := range l.in[step] {
			hop := l.Hops[i]
			if hop.Feedback || placed[hop.From] {
				continue
			}
			if start := slices.Index(path, hop.From); start >= 0 {
				names := []string{l.Steps[hop.From].Name}
				for _, s := range slices.Backward(path[start:]) {
					names = append(names, l.Steps[s].Name)
				}
				return l.hopError(hop, "the steps form a cycle, %s; if a loop is meant, declare the hop back into its union as feedback",
					strings.Join(names, " -> "))
			}
			if err := place(hop.From); err != nil {
				return err
			}
		}
		path = path[:len(path)-1]
		placed[step] = true
		l.order = append(l.order, step)
		return nil
	}
	for step := range l.Steps {
		if !placed[step] {
			if err := place(step); err != nil {
				return err
			}
		}
	}
	return nil
}

// findLoops marks the steps in loops, and refuses a loop that could not tell when it is done.
func (l *layout) findLoops() error {
	for _, back := range l.Hops {
		if !back.Feedback {
			continue
		}
		before, after := l.reach(back.From, true), l.reach(back.To, false)
		switch {
		case !before[back.To]:
			return l.hopError(back, "the hop from %q is declared as feedback, but closes no loop", l.Steps[back.From].Name)
		case l.traits[back.To].Order != AsReady:
			return l.hopError(back, "feedback must enter a step that reads whichever input is ready, such as a union")
		case l.Hops[l.in[back.To][0]].Feedback:
			return l.hopError(back, "the first input of a loop must come from outside it")
		}
		for _, hop := range l.Hops {
			if !after[hop.From] || !before[hop.To] {
				continue
			}
			if !l.streams(hop) {
				return l.hopError(hop, "it cannot be part of a loop, as it does not work row by row on what comes from %q", l.Steps[hop.From].Name)
			}
			l.looped[hop.To] = true
		}
	}
	return nil
}

func (l *layout) refuseEndlessWaits() error {
	for source, traits := range l.traits {
		if !traits.Endless {
			continue
		}
		fed := l.reach(source, false)
		for _, hop := range l.Hops {
			if fed[hop.From] && (l.traits[hop.To].needsEnd() || l.isSide(hop)) {
				return l.hopError(hop, "it must see the end of its input, but source %q is endless; give it a source that ends", l.Steps[source].Name)
			}
		}
	}
	return nil
}

func (l *layout) isSide(hop deadlock.Hop) bool {
	return l.traits[hop.To].Order == SidesFirst && hop.Input > 0
}

// streams reports whether a hop's consumer deals with each row as it comes.
func (l *layout) streams(hop deadlock.Hop) bool {
	traits := l.traits[hop.To]
	return traits.RowByRow && !traits.needsEnd() && !l.isSide(hop) && (traits.Order != OnDemand || len(l.in[hop.To]) == 1)
}

// reach returns a step and all that it feeds or, backwards, all that feed it.
func (l *layout) reach(step int, backwards bool) map[int]bool {
	next := make([][]int, len(l.Steps))
	for _, hop := range l.Hops {
		if backwards {
			next[hop.To] = append(next[hop.To], hop.From)
		} else {
			next[hop.From] = append(next[hop.From], hop.To)
		}
	}
	reached := map[int]bool{step: true}
	for queue := []int{step}; len(queue) > 0; queue = queue[1:] {
		for _, s := range next[queue[0]] {
			if !reached[s] {
				reached[s] = true
				queue = append(queue, s)
			}
		}
	}
	return reached
}

func (l *layout) hopError(hop deadlock.Hop, format string, args ...any) error {
	return inputError(l.Steps[hop.To].Name, hop.Input, format, args...)
}
