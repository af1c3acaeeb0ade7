package deadlock

import (
	"slices"
	"strings"
	"testing"
)

// shape builds a graph from words such as "join:a,b". A name's start gives the step's kind.
func shape(text string) Graph {
	var g Graph
	index := map[string]int{}
	for word := range strings.FieldsSeq(text) {
		name, _, _ := strings.Cut(word, ":")
		step := Step{Name: name, Blocking: strings.HasPrefix(name, "sort")}
		if strings.HasPrefix(name, "lookup") {
			step.Order = SidesFirst
		} else if strings.HasPrefix(name, "union") {
			step.Order = AsReady
		}
		index[name] = len(g.Steps)
		g.Steps = append(g.Steps, step)
	}
	for word := range strings.FieldsSeq(text) {
		name, inputs, _ := strings.Cut(word, ":")
		for i, from := range strings.FieldsFunc(inputs, func(r rune) bool { return r == ',' }) {
			g.Hops = append(g.Hops, Hop{From: index[from], To: index[name], Input: i, Feedback: index[from] >= index[name]})
		}
	}
	return g
}

func TestRisks(t *testing.T) {
	for graph, want := range map[string][]string{
		"in sort:in lookup:in,sort":                  {"in -> lookup"},
		"in map:in sort:map join:in,sort":            {"in -> join"},
		"in map:in join:in,map":                      {"in -> join", "map -> join"},
		"a b lookup1:a,b lookup2:b,a":                {"a -> lookup1", "b -> lookup2"},
		"in sort:in union:in,sort":                   nil,
		"a b lookup:a,b":                             nil,
		"a b lookup1:a,b lookup2:lookup1,b":          nil,
		"in sort1:in sort2:in join:sort1,sort2":      nil,
		"in sort1:in sort2:in lookup:sort1,sort2":    nil,
		"in sort:in lookup:sort,sort":                {"sort -> lookup"},
		"in a lookup:a,in,in":                        {"in -> lookup"},
		"a b union:a,lookup lookup:union,b":          nil,
		"a union:a,map map:union lookup:a,union":     {"a -> lookup"},
		"a b join1:a,b join2:a,b union:join1,join2":  {"a -> join1", "b -> join1", "a -> join2", "b -> join2"},
		"a b union:a,b sort:b lookup:union,sort out": {"union -> lookup"},
	} {
		g := shape(graph)
		var got []string
		for _, risk := range g.Risks() {
			got = append(got, g.HopName(risk.Hop))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", graph, got, want)
		}
	}
}

func TestExplainAndDraw(t *testing.T) {
	g := shape(`in sort"]:in lookup:in,sort"]`)
	for _, test := range []struct{ got, want string }{
		{g.Explain(g.Risks()[0]), `hop in -> lookup can fill up while lookup waits for sort"], which waits for in`},
		{g.Mermaid(), `flowchart LR
  s0["in"]
  s1["sort#34;#93;"]
  s2["lookup"]
  s0 --> s1
  s0 -->|"at risk"| s2
  s1 --> s2
  linkStyle 1 stroke:#d62728,stroke-width:3px
`},
		{g.DOT(), `digraph {
  rankdir=LR
  node [shape=box]
  s0 [label="in"]
  s1 [label="sort\"]"]
  s2 [label="lookup"]
  s0 -> s1
  s0 -> s2 [label="at risk", color="#d62728", penwidth=3]
  s1 -> s2
}
`},
	} {
		if test.got != test.want {
			t.Errorf("got\n%s\nwant\n%s", test.got, test.want)
		}
	}
}
