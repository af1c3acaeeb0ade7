package ingest

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"ingest/internal/storage"
	"ingest/pipeline"
	"ingest/pipeline/hooks"
	"ingest/pipeline/source"
	"ingest/pipeline/transform"
)

const progressInterval = 200 * time.Millisecond

// observer attaches the log, the figures and the lineage to every attempt of one run.
type observer struct {
	figures []pipeline.StepFigures
	job     *hooks.LineageRun
}

func observe(graph pipeline.Graph, opts *RunOptions) *observer {
	o := &observer{}
	log := hooks.Log(opts.logger(), cmp.Or(opts.StuckAfter, hooks.DefaultStuckAfter))
	opts.Engine.Hooks = append(slices.Clone(opts.Engine.Hooks), log, o.addFigures)
	if opts.Progress != nil && !slices.ContainsFunc(graph.Steps, readsFiles) {
		opts.Engine.Hooks = append(opts.Engine.Hooks, reportRows(opts.Progress))
		opts.Progress = nil
	}
	if lineage := opts.lineage(); lineage != nil {
		o.job = lineage.PipelineJob(graph, datasetsOf(graph), opts.parentJob)
		opts.Engine.Hooks = append(opts.Engine.Hooks, o.job.PipelineHook)
	}
	return o
}

func readsFiles(step pipeline.Step) bool {
	_, ok := chosen(step.Operator).(*readFiles)
	return ok
}

// reportRows gives the progress of a graph whose input has no known size: the rows of its sources.
func reportRows(report func(Progress)) pipeline.Hook {
	return hooks.Progress(progressInterval, func(run *pipeline.Prepared, figures []pipeline.StepFigures) {
		var now Progress
		for _, f := range figures {
			if slices.ContainsFunc(run.Graph().Steps, func(s pipeline.Step) bool { return s.Name == f.Name && len(s.Inputs) == 0 }) {
				now.Rows += f.RowsOut
			}
		}
		report(now)
	})
}

func (o *observer) addFigures(_ context.Context, event pipeline.Event) error {
	if event.Point == pipeline.Finish && event.Err == nil {
		o.figures = pipeline.SumFigures(o.figures, event.Run.Figures())
	}
	return nil
}

// end reports the outcome, which is known once the commits are made, and returns the figures.
func (o *observer) end(ctx context.Context, err error) []pipeline.StepFigures {
	if o.job != nil {
		o.job.End(ctx, err)
	}
	return o.figures
}

func (o RunOptions) logger() *slog.Logger { return cmp.Or(o.Engine.Logger, o.Logger, slog.Default()) }

func (o RunOptions) lineage() *hooks.Lineage {
	if o.Lineage == nil {
		return nil
	}
	lineage := *o.Lineage
	lineage.Logger = cmp.Or(lineage.Logger, o.logger())
	return &lineage
}

// chosen returns the operator that a step of a file stands for. The run reports any error in it.
func chosen(operator pipeline.Operator) pipeline.Operator {
	if kind, ok := operator.(choice); ok {
		operator, _ = kind.choose()
	}
	return operator
}

// datasetsOf names the files and tables that a graph reads and writes. A glob stays one dataset.
func datasetsOf(graph pipeline.Graph) (datasets []hooks.Dataset) {
	for _, step := range graph.Steps {
		var locations []string
		switch op := chosen(step.Operator).(type) {
		case *readFiles:
			locations = op.Paths
		case *readTable:
			locations = []string{op.Location}
		case *writeTable:
			locations = []string{op.Location}
		case *writeFile:
			locations = []string{op.Path}
		case transform.Postgres:
			// A query names no table that could be known without parsing it.
			if server, database, err := op.Server(); err == nil {
				datasets = append(datasets, hooks.Dataset{Step: step.Name, Namespace: "postgres://" + server, Name: database})
			}
		}
		for _, location := range locations {
			switch place, err := storage.ParseLocation(location); {
			case err != nil || location == source.Stdin:
			case place.Bucket == "":
				datasets = append(datasets, hooks.Dataset{Step: step.Name, Namespace: "file", Name: place.Path})
			default:
				datasets = append(datasets, hooks.Dataset{Step: step.Name, Namespace: "s3://" + place.Bucket, Name: strings.TrimSuffix(place.Path, "/")})
			}
		}
	}
	return datasets
}
