package pipeline

import "slices"

// Wanted lists the columns that later steps use, by name as the user typed them.
// Nil means all columns, and an empty list that only the number of rows matters.
type Wanted []string

// Narrower is an Operator that can say which columns it uses, so that sources read no others.
type Narrower interface {
	// Needs returns the columns of an input that it takes to give the wanted ones of the output.
	Needs(input int, downstream Wanted) Wanted
}

// wanted works out, for each step, what all of its consumers together need.
func (l *layout) wanted(steps []Step) []Wanted {
	wanted := make([]Wanted, len(steps))
	for _, hop := range l.Hops {
		wanted[hop.From] = Wanted{}
	}
	for _, hop := range l.Hops {
		if l.looped[hop.To] {
			wanted[hop.From] = nil
		}
	}
	for _, at := range slices.Backward(l.order) {
		slices.Sort(wanted[at])
		wanted[at] = slices.Compact(wanted[at])
		narrower, narrows := steps[at].Operator.(Narrower)
		for input, hop := range l.in[at] {
			var needs Wanted
			if narrows {
				needs = narrower.Needs(input, slices.Clone(wanted[at]))
			}
			if from := l.Hops[hop].From; needs == nil || wanted[from] == nil {
				wanted[from] = nil
			} else {
				wanted[from] = append(wanted[from], needs...)
			}
		}
	}
	return wanted
}
