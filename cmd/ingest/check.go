package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
	"ingest/pipeline/deadlock"
)

var drawings = map[string]func(deadlock.Graph) string{"mermaid": deadlock.Graph.Mermaid, "dot": deadlock.Graph.DOT}

func newCheckCommand(app *app) *cobra.Command {
	var flags fileFlags
	var drawing string
	cmd := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a pipeline or a workflow without running it, and report deadlock risks",
		Example: `  ingest check orders.yaml
  ingest check orders.yaml --graph=dot | dot -Tsvg > orders.svg`,
		Args: func(cmd *cobra.Command, args []string) error {
			// The flag's value is optional, so "--graph dot" leaves the format among the arguments.
			if i := slices.IndexFunc(args, func(arg string) bool { return drawings[arg] != nil }); i >= 0 && len(args) == 2 && drawing != "" {
				drawing, args[0] = args[i], args[1-i]
				return nil
			}
			return takes(1, 1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if drawing != "" && drawings[drawing] == nil {
				return usagef("--graph is mermaid or dot, not %q", drawing)
			}
			opts, err := flags.options(app)
			if err != nil {
				return err
			}
			pipelines, err := ingest.CheckFile(cmd.Context(), args[0], opts)
			if err != nil {
				return err
			}
			return app.reportCheck(args[0], pipelines, drawings[drawing])
		},
	}
	flags.add(cmd)
	cmd.Flags().StringVar(&drawing, "graph", "", "draw each pipeline with its hops at risk marked, in a `format`: mermaid or dot")
	cmd.Flags().Lookup("graph").NoOptDefVal = "mermaid"
	offer(cmd, "graph", "mermaid", "dot")
	return cmd
}

type checkReport struct {
	File   string       `json:"file"`
	Risks  []riskReport `json:"risks"`
	Graphs []string     `json:"graphs,omitempty"`
}

type riskReport struct {
	File  string `json:"file"`
	Hop   string `json:"hop"`
	Cause string `json:"cause"`
}

func (a *app) reportCheck(file string, pipelines []ingest.CheckedPipeline, draw func(deadlock.Graph) string) error {
	report := checkReport{File: file, Risks: []riskReport{}}
	for _, p := range pipelines {
		for _, step := range p.Unread {
			a.notef("warning: %s: no step reads %q, so its rows go nowhere", p.File, step)
		}
		for _, risk := range p.Shape.Risks() {
			report.Risks = append(report.Risks, riskReport{p.File, p.Shape.HopName(risk.Hop), p.Shape.Explain(risk)})
			a.notef("warning: %s: deadlock risk: %s", p.File, p.Shape.Explain(risk))
		}
		if draw != nil {
			report.Graphs = append(report.Graphs, draw(p.Shape))
		}
	}
	if len(report.Risks) > 0 {
		a.notef("%s", deadlock.Remedies)
	}
	return a.print(report, func(text io.Writer) {
		if draw != nil {
			_, _ = io.WriteString(text, strings.Join(report.Graphs, "\n"))
			return
		}
		_, _ = fmt.Fprintf(text, "%s is valid, with %s at risk of deadlock\n", file, counted(len(report.Risks), "hop"))
	})
}
