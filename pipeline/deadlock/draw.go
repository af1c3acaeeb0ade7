package deadlock

import (
	"fmt"
	"strings"
	"unicode"
)

const riskColour = "#d62728"

// Mermaid draws the graph as a Mermaid flowchart, with the hops at risk in red.
func (g Graph) Mermaid() string {
	var out strings.Builder
	out.WriteString("flowchart LR\n")
	for i, step := range g.Steps {
		fmt.Fprintf(&out, "  s%d[\"%s\"]\n", i, mermaidText(step.Name))
	}
	labels, atRisk := g.labels()
	for i, hop := range g.Hops {
		arrow := "-->"
		if hop.Feedback {
			arrow = "-.->"
		}
		if labels[i] != "" {
			arrow += `|"` + mermaidText(labels[i]) + `"|`
		}
		fmt.Fprintf(&out, "  s%d %s s%d\n", hop.From, arrow, hop.To)
	}
	for i := range g.Hops {
		if atRisk[i] {
			fmt.Fprintf(&out, "  linkStyle %d stroke:%s,stroke-width:3px\n", i, riskColour)
		}
	}
	return out.String()
}

// DOT draws the graph for Graphviz, with the hops at risk in red.
func (g Graph) DOT() string {
	var out strings.Builder
	out.WriteString("digraph {\n  rankdir=LR\n  node [shape=box]\n")
	for i, step := range g.Steps {
		fmt.Fprintf(&out, "  s%d [label=\"%s\"]\n", i, dotText.Replace(step.Name))
	}
	labels, atRisk := g.labels()
	for i, hop := range g.Hops {
		fmt.Fprintf(&out, "  s%d -> s%d", hop.From, hop.To)
		if labels[i] != "" {
			style := ""
			if atRisk[i] {
				style = `, color="` + riskColour + `", penwidth=3`
			} else if hop.Feedback {
				style = ", style=dashed"
			}
			fmt.Fprintf(&out, " [label=\"%s\"%s]", dotText.Replace(labels[i]), style)
		}
		out.WriteString("\n")
	}
	out.WriteString("}\n")
	return out.String()
}

func (g Graph) labels() (labels []string, atRisk []bool) {
	labels, atRisk = make([]string, len(g.Hops)), make([]bool, len(g.Hops))
	for _, risk := range g.Risks() {
		atRisk[risk.Hop] = true
	}
	for i, hop := range g.Hops {
		var words []string
		if hop.Output != "" {
			words = append(words, hop.Output)
		}
		if hop.Feedback {
			words = append(words, "feedback")
		}
		if atRisk[i] {
			words = append(words, "at risk")
		}
		labels[i] = strings.Join(words, ", ")
	}
	return labels, atRisk
}

var dotText = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "&", "&amp;")

// mermaidText writes whatever Mermaid might take for markup as a numeric entity.
func mermaidText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" _-,.", r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "#%d;", r)
		}
	}
	return out.String()
}
