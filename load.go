package ingest

import (
	"context"
	"errors"
	"path"

	"ingest/internal/expr"
	"ingest/pipeline"
	"ingest/pipeline/transform"
)

// LoadOptions says how to load files. The zero value is right for most.
type LoadOptions struct {
	Input InputOptions
	// Where keeps only the rows for which an SQL condition is true. It sees the input's columns.
	Where string
	// Select lists the columns to keep or compute, as in "id, price * 2 as doubled".
	Select string
	Write  WriteOptions
	Run    RunOptions
}

// Load appends the rows of files, folders, globs, s3:// prefixes or "-" to a table, which it
// creates if need be. When it returns nil, every file that matched is in the table once,
// whichever process loaded it. After an error, the result holds the commits that were made.
//
// With InputOptions.Watch, or sources of the form kafka://HOST:PORT/TOPIC, it runs until ctx ends.
func Load(ctx context.Context, sources []string, table string, opts LoadOptions) (TableResult, error) {
	graph, err := opts.graph(sources, table)
	if err != nil {
		return TableResult{Table: table}, err
	}
	return runToTable(ctx, graph, opts.Run)
}

// graph spells expressions the canonical way, so that spacing does not make a loaded file count as changed.
func (o LoadOptions) graph(sources []string, table string) (pipeline.Graph, error) {
	steps := []pipeline.Step{{Name: "read", Operator: ReadFiles(sources, o.Input)}}
	then := func(name string, op pipeline.Operator) {
		steps = append(steps, pipeline.Step{Name: name, Operator: op, Inputs: pipeline.From(steps[len(steps)-1].Name)})
	}
	if o.Where != "" {
		where, err := expr.Parse(o.Where)
		if err != nil {
			return pipeline.Graph{}, optionErrorf("--where: %w", err)
		}
		then("where", &transform.Filter{Where: where.String()})
	}
	if o.Select != "" {
		columns, err := expr.ParseList(o.Select)
		if err != nil {
			return pipeline.Graph{}, optionErrorf("--select: %w", err)
		}
		then("select", &transform.Select{Columns: []string{columns.String()}})
	}
	then("write", WriteTable(table, o.Write))
	return pipeline.Graph{Name: "load." + path.Base(table), Steps: steps}, nil
}

// runToTable runs a graph of our own making, whose steps' names would mean nothing in an error.
func runToTable(ctx context.Context, graph pipeline.Graph, opts RunOptions) (result TableResult, err error) {
	all, err := Run(ctx, graph, opts)
	if len(all.Tables) > 0 {
		result = all.Tables[0]
	}
	return result, withoutStep(err)
}

func withoutStep(err error) error {
	if step := (*pipeline.StepError)(nil); errors.As(err, &step) {
		return step.Err
	}
	return err
}
