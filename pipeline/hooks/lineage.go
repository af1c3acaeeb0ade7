package hooks

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/google/uuid"

	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/workflow"
)

const (
	lineageProducer = "urn:ingest"
	lineageSpec     = "https://openlineage.io/spec/"
)

// Lineage reports runs as OpenLineage events. An event that cannot be sent costs a warning.
type Lineage struct {
	// Namespace is that of the jobs.
	Namespace string
	Send      Transport
	Logger    *slog.Logger
}

// Dataset is something that a step reads or writes, named as OpenLineage does.
type Dataset struct {
	Step            string
	Namespace, Name string
}

// LineageRun is one run of a job. Its hook reports the start, and End the outcome: that is known
// only after the commit, and a graph may run several times on the way there.
type LineageRun struct {
	lineage  *Lineage
	job, id  string
	parent   *LineageRun
	datasets []Dataset
	started  bool

	graph   pipeline.Graph
	schemas map[string]*arrow.Schema
}

// Job begins a run of a workflow. Its parent may be nil.
func (l *Lineage) Job(name string, parent *LineageRun) *LineageRun {
	return &LineageRun{lineage: l, job: name, id: uuid.NewString(), parent: parent}
}

// PipelineJob begins a run of a graph. The datasets of sources are inputs, and all others outputs.
func (l *Lineage) PipelineJob(graph pipeline.Graph, datasets []Dataset, parent *LineageRun) *LineageRun {
	run := l.Job(graph.Name, parent)
	run.graph, run.datasets, run.schemas = graph, datasets, map[string]*arrow.Schema{}
	return run
}

// PipelineHook is a pipeline.Hook.
func (r *LineageRun) PipelineHook(ctx context.Context, event pipeline.Event) error {
	if event.Point == pipeline.Start {
		for _, step := range event.Run.Graph().Steps {
			r.schemas[step.Name] = event.Run.Schema(step.Name)
		}
		r.start(ctx)
	}
	return nil
}

// WorkflowHook is a workflow.Hook.
func (r *LineageRun) WorkflowHook(ctx context.Context, event workflow.Event) error {
	if event.Point == workflow.Start {
		r.start(ctx)
	}
	return nil
}

func (r *LineageRun) start(ctx context.Context) {
	if !r.started {
		r.started = true
		r.send(ctx, "START", nil)
	}
}

// End reports the outcome of the run.
func (r *LineageRun) End(ctx context.Context, err error) {
	r.start(ctx)
	switch {
	case err == nil:
		r.send(ctx, "COMPLETE", nil)
	case errors.Is(ctx.Err(), context.Canceled):
		r.send(ctx, "ABORT", nil)
	default:
		r.send(ctx, "FAIL", err)
	}
}

type object = map[string]any

func facet(version, name string, fields object) object {
	fields["_producer"] = lineageProducer
	fields["_schemaURL"] = lineageSpec + "facets/" + version + "/" + name + ".json#/$defs/" + name
	return fields
}

func (r *LineageRun) jobName() object {
	return object{"namespace": r.lineage.Namespace, "name": r.job}
}

func (r *LineageRun) send(ctx context.Context, eventType string, failure error) {
	facets := object{}
	if r.parent != nil {
		facets["parent"] = facet("1-0-1", "ParentRunFacet", object{"run": object{"runId": r.parent.id}, "job": r.parent.jobName()})
	}
	if failure != nil {
		facets["errorMessage"] = facet("1-0-1", "ErrorMessageRunFacet", object{"message": failure.Error(), "programmingLanguage": "GO"})
	}
	inputs, outputs := r.describeDatasets()
	event := object{
		"eventType": eventType, "eventTime": time.Now().UTC().Format(time.RFC3339Nano),
		"producer": lineageProducer, "schemaURL": lineageSpec + "2-0-2/OpenLineage.json#/$defs/RunEvent",
		"run": object{"runId": r.id, "facets": facets}, "job": r.jobName(), "inputs": inputs, "outputs": outputs,
	}
	if err := r.lineage.Send(context.WithoutCancel(ctx), event); err != nil {
		r.lineage.Logger.Warn("an OpenLineage event was not delivered", "event", eventType, "cause", err)
	}
}

func (r *LineageRun) describeDatasets() (inputs, outputs []object) {
	inputs, outputs = []object{}, []object{}
	for _, step := range r.graph.Steps {
		for _, dataset := range r.datasets {
			switch {
			case dataset.Step != step.Name:
			case len(step.Inputs) == 0:
				inputs = append(inputs, dataset.describe(r.schemas[step.Name]))
			default:
				outputs = append(outputs, dataset.describe(r.schemas[step.Inputs[0].From]))
			}
		}
	}
	return inputs, outputs
}

func (d Dataset) describe(columns *arrow.Schema) object {
	described := object{"namespace": d.Namespace, "name": d.Name}
	if columns != nil {
		fields := make([]object, columns.NumFields())
		for i, field := range columns.Fields() {
			fields[i] = object{"name": field.Name, "type": schema.TypeName(field.Type)}
		}
		described["facets"] = object{"schema": facet("1-1-1", "SchemaDatasetFacet", object{"fields": fields})}
	}
	return described
}
