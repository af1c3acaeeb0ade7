package transform_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/spec"
	"ingest/pipeline/transform"
)

type tables map[string]batch.Batch

// setup is one of the ways to run a pipeline, none of which may change its result.
type setup struct {
	memory    int64
	copies    int
	batchRows int
	barriers  bool
}

var (
	roomy   = setup{memory: 256 << 20, copies: 1, batchRows: 1000}
	cramped = setup{memory: 1, copies: 3, batchRows: 100}
)

// scatter emits a table in batches of every layout, with only the wanted columns.
type scatter struct {
	Table  string `yaml:"table"`
	tables tables
	setup  setup
}

func (*scatter) Traits() pipeline.Traits { return pipeline.Traits{} }

func (s *scatter) Prepare(_ context.Context, env *pipeline.Env, _ []*arrow.Schema) (*pipeline.Plan, error) {
	whole := narrow(s.tables[s.Table], env.Wanted)
	return &pipeline.Plan{Schema: whole.Record.Schema(), Run: func(_ context.Context, port *pipeline.Port) (err error) {
		for i, part := range batchtest.Scatter(env.Budget, rand.New(rand.NewPCG(uint64(s.setup.copies), 7)), whole, s.setup.batchRows) {
			if err != nil {
				part.Release()
			} else if err = port.Emit(part); err == nil && s.setup.barriers && i%5 == 0 {
				err = port.EmitBarrier(i)
			}
		}
		return err
	}}, nil
}

func narrow(whole batch.Batch, wanted pipeline.Wanted) batch.Batch {
	all, kept := whole.Record.Schema().Fields(), map[int]bool{0: len(wanted) == 0}
	for _, name := range wanted {
		kept[schema.Find(all, name)] = true
	}
	var fields []arrow.Field
	var columns []arrow.Array
	for i, f := range all {
		if wanted == nil || kept[i] || kept[-1] {
			whole.Record.Column(i).Retain()
			fields, columns = append(fields, f), append(columns, whole.Record.Column(i))
		}
	}
	whole.Record = batch.NewRecord(arrow.NewSchema(fields, nil), columns, whole.Rows())
	return whole
}

// result is a sink that keeps what it gets.
type result struct {
	schema   *arrow.Schema
	rows     []string
	lines    []int64
	rejected []string
	spilled  int64
	// atBarriers is how many rows had come at each barrier.
	atBarriers []int
}

func (*result) Traits() pipeline.Traits { return pipeline.Traits{} }

func (r *result) Prepare(_ context.Context, _ *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	r.schema = inputs[0]
	return &pipeline.Plan{
		Run: func(_ context.Context, port *pipeline.Port) error {
			return port.Each(0, func(b pipeline.Batch) error {
				r.rows = append(r.rows, batchtest.Lines(b)...)
				for row := range b.Rows() {
					r.lines = append(r.lines, b.Lines.Of(row))
				}
				return nil
			})
		},
		Barrier: func(_ context.Context, _ *pipeline.Port, barrier pipeline.Barrier) error {
			if barrier.Source == "orders" {
				r.atBarriers = append(r.atBarriers, len(r.rows))
			}
			return nil
		},
	}, nil
}

// parse reads steps, one a line, adds a source for each table that they name, and sends the last to a sink.
func parse(in tables, how setup, steps string) (pipeline.Graph, *result, error) {
	lines := strings.Split(strings.TrimSpace(steps), "\n")
	last, _, _ := strings.Cut(strings.TrimSpace(lines[len(lines)-1]), ":")
	lines = append(lines, "result: {from: "+last+", result: {}}")
	for name := range in {
		if strings.Contains(steps, " "+name+",") || strings.Contains(steps, "["+name+",") || strings.Contains(steps, " "+name+"]") {
			lines = append(lines, name+": {scatter: {table: "+name+"}}")
		}
	}
	text := "steps:"
	for _, line := range lines {
		text += "\n  " + strings.TrimSpace(line)
	}
	file, err := spec.Parse("test.yaml", text)
	if err != nil {
		return pipeline.Graph{}, nil, err
	}
	out := new(result)
	parsed, err := file.Pipeline(append(transform.Kinds(),
		spec.Kind{Name: "scatter", New: func() pipeline.Operator { return &scatter{tables: in, setup: how} }},
		spec.Kind{Name: "result", New: func() pipeline.Operator { return out }}), spec.Scope{})
	if err != nil {
		return pipeline.Graph{}, nil, err
	}
	return parsed.Graph, out, nil
}

func execute(t *testing.T, graph pipeline.Graph, out *result, how setup, reject pipeline.Reject) error {
	for i := range graph.Steps {
		graph.Steps[i].Copies = how.copies
	}
	prepared, err := pipeline.Prepare(t.Context(), graph, pipeline.Config{
		Budget: batch.NewCheckedBudget(t, how.memory), Spill: batch.NewSpillDir(t.TempDir(), 0), Reject: reject,
	})
	if err != nil {
		return err
	}
	err = prepared.Run(t.Context())
	for _, step := range prepared.Figures() {
		out.spilled += step.BytesSpilled
	}
	return err
}

func run(t *testing.T, in tables, how setup, steps string) (*result, error) {
	graph, out, err := parse(in, how, steps)
	if err != nil {
		return nil, err
	}
	return out, execute(t, graph, out, how, nil)
}

func mustRun(t *testing.T, in tables, how setup, steps string) *result {
	t.Helper()
	out, err := run(t, in, how, steps)
	if err != nil {
		t.Fatalf("%s\n%+v: %v", steps, how, err)
	}
	return out
}

func sameRows(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Errorf("%s: row %d is\n     %s\nwant %s", what, i, got[i], want[i])
			return
		}
	}
	if len(got) != len(want) {
		t.Errorf("%s: %d rows, want %d", what, len(got), len(want))
	}
}
