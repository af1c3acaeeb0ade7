package pipeline_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"ingest/pipeline"
)

var route = operator{pipeline.Traits{RowByRow: true}, func(env *pipeline.Env) pipeline.Plan {
	return pipeline.Plan{Schema: numbers, Outputs: []string{"even", "odd"}, Run: func(_ context.Context, p *port) error {
		return p.Each(0, func(rows pipeline.Batch) error {
			for _, n := range valuesOf(rows) {
				if err := p.EmitTo(int(n%2), rowsOf(env, n)); err != nil {
					return err
				}
			}
			return nil
		})
	}}
}}

func fromOutput(s pipeline.Step, output string) pipeline.Step {
	s.Inputs[0].Output = output
	return s
}

func TestNamedOutputs(t *testing.T) {
	var out collector
	mustRun(t, graph(step("in", count(7, 3)), step("route", route, "in"), fromOutput(step("out", &out, "route"), "odd")), pipeline.Config{RowsetSize: 1})
	wantValues(t, out.values(), []int64{1, 3, 5})
}

func TestBadGraphsAreRefused(t *testing.T) {
	in := step("in", count(1, 1))
	endless := step("in", transform(pipeline.Traits{Endless: true}, nil))
	for want, g := range map[string]pipeline.Graph{
		"a pipeline has 1 to 1000 steps, not 0":                graph(),
		`step "in": two steps have this name`:                  graph(in, in),
		`step "a": there is no step "im"; did you mean "in"?`:  graph(in, step("a", same, "im")),
		"the steps form a cycle, a -> b -> a; if a loop":       graph(in, step("a", union, "in", "b"), step("b", same, "a")),
		"the steps form a cycle, a -> a;":                      graph(step("a", same, "a")),
		"declared as feedback, but closes no loop":             graph(in, feedback(step("a", union, "in"), "in")),
		"feedback must enter a step that reads whichever":      graph(in, feedback(step("a", lookup, "in"), "a")),
		"first input of a loop must come from outside":         graph(feedback(step("a", union), "a")),
		`step "b": it cannot be part of a loop`:                graph(in, feedback(step("a", union, "in"), "b"), step("b", blocking, "a")),
		`step "c": it cannot be part of a loop`:                graph(in, feedback(step("a", union, "in"), "c"), step("c", lookup, "in", "a")),
		`step "b": it must see the end of its input, but sour`: graph(endless, step("a", same, "in"), step("b", blocking, "a")),
		`step "c": it must see the end of its input, but sour`: graph(endless, step("a", count(1, 1)), step("c", lookup, "a", "in")),
		`step "out" emits no rows`:                             graph(in, step("out", &collector{}, "in"), step("a", same, "out")),
		`has the outputs even, odd; name one, as in "r.even"`:  graph(in, step("r", route, "in"), step("a", same, "r")),
		`has no output "od"; did you mean "odd"?`:              graph(in, step("r", route, "in"), fromOutput(step("a", same, "r"), "od")),
		`step "in" has a single output`:                        graph(in, fromOutput(step("a", same, "in"), "x")),
		`step "a": it takes 1 input, but has 0`:                graph(step("a", same)),
	} {
		if _, err := run(t, g, pipeline.Config{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// narrowing notes what is wanted of it, and uses some columns itself.
type narrowing struct {
	operator
	uses   pipeline.Wanted
	passes bool
}

func (n narrowing) Needs(_ int, downstream pipeline.Wanted) pipeline.Wanted {
	switch {
	case !n.passes:
		return n.uses
	case downstream == nil:
		return nil
	}
	return append(downstream, n.uses...)
}

func TestStepsLearnWhichColumnsAreWanted(t *testing.T) {
	got := map[string]pipeline.Wanted{}
	noting := operator{plan: func(env *pipeline.Env) pipeline.Plan {
		got[env.Step] = env.Wanted
		return pipeline.Plan{Schema: numbers, Run: func(context.Context, *port) error { return nil }}
	}}
	mustRun(t, graph(
		step("in", noting), step("filter", narrowing{noting, pipeline.Wanted{"b"}, true}, "in"),
		step("sum", narrowing{noting, pipeline.Wanted{"a", "b"}, false}, "filter"), step("max", narrowing{noting, pipeline.Wanted{"c"}, false}, "in"),
		step("shared", noting), step("count", narrowing{noting, pipeline.Wanted{}, false}, "shared"), step("opaque", noting, "shared"),
		step("counted", noting), step("rows", narrowing{noting, pipeline.Wanted{}, false}, "counted"),
	), pipeline.Config{})
	want := map[string]pipeline.Wanted{
		"in": {"a", "b", "c"}, "filter": {"a", "b"}, "counted": {},
		"sum": nil, "max": nil, "shared": nil, "count": nil, "opaque": nil, "rows": nil,
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
}
