package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/testenv"
	"ingest/pipeline"
)

// outlet is the sink of a stream that no step of a random graph reads.
type outlet struct {
	stream
	got      []pair
	barriers map[string][]int
}

func (o *outlet) Traits() pipeline.Traits { return pipeline.Traits{} }

func (o *outlet) Prepare(_ context.Context, env *pipeline.Env, _ []*arrow.Schema) (*pipeline.Plan, error) {
	o.got, o.barriers = nil, map[string][]int{}
	return &pipeline.Plan{
		Run: func(_ context.Context, p *port) error {
			return p.Each(0, func(rows pipeline.Batch) error {
				plain := batch.PlainRecord(env.Budget, rows.Record)
				defer plain.Release()
				o.got = append(o.got, pairsOf(plain)...)
				return nil
			})
		},
		Barrier: func(_ context.Context, _ *port, b pipeline.Barrier) error {
			o.barriers[b.Source] = append(o.barriers[b.Source], b.Progress.(int))
			return nil
		},
	}, nil
}

func pairsOf(record arrow.Record) (rows []pair) {
	for i := range int(record.NumRows()) {
		rows = append(rows, pair{record.Column(0).(*array.Int64).Value(i), record.Column(1).(*array.Int64).Value(i)})
	}
	return rows
}

func (g *randomGraph) addOutlets() (outlets []*outlet) {
	for _, s := range g.streams {
		if !g.read[s.Input] {
			outlets = append(outlets, &outlet{stream: s})
			g.step(outlets[len(outlets)-1], s)
		}
	}
	return outlets
}

func (g *randomGraph) checkOutlets(t *testing.T, outlets []*outlet) {
	t.Helper()
	for _, o := range outlets {
		if got, want := sortedPairs(o.got), sortedPairs(o.rows); !slices.Equal(got, want) {
			t.Fatalf("%s gave %v, want %v", o.From, got, want)
		}
		if o.sorted && !slices.IsSortedFunc(o.got, func(a, b pair) int { return int(a[0] - b[0]) }) {
			t.Fatalf("%s is out of order: %v", o.From, o.got)
		}
		for source := range o.feeds {
			if got := o.barriers[source]; len(got) != g.barriers[source] || !slices.IsSorted(got) {
				t.Fatalf("of the %d barriers of %s, %s passed on %v", g.barriers[source], source, o.From, got)
			}
		}
	}
}

// runRandomGraph runs a graph with mitigation off and then on, and returns the second run's sinks.
// synctest fails the test if a run hangs or leaves a goroutine.
func runRandomGraph(t *testing.T, g *randomGraph, spill string) (outlets []*outlet, flagged, stalled bool) {
	outlets = g.addOutlets()
	shape, err := g.graph.Shape()
	if err != nil {
		t.Fatal(err)
	}
	var atRisk []string
	for _, risk := range shape.Risks() {
		atRisk = append(atRisk, shape.HopName(risk.Hop))
	}
	config := pipeline.Config{
		Rowset:     []pipeline.RowsetKind{pipeline.BlockingRowset, pipeline.BlockingRowset, pipeline.BatchingRowset, pipeline.SingleRowRowset}[g.IntN(4)],
		RowsetSize: 1 + g.IntN(6), Spill: pipeline.NewSpillDir(spill, 0),
	}
	synctest.Test(t, func(t *testing.T) {
		config.Budget = batch.NewCheckedBudget(t, 64<<20)
		for _, config.NoMitigation = range []bool{true, false} {
			err := pipeline.Run(t.Context(), g.graph, config)
			deadlock, ok := errors.AsType[*pipeline.DeadlockError](err)
			switch {
			case err == nil:
				g.checkOutlets(t, outlets)
			case ok && config.NoMitigation && slices.ContainsFunc(deadlock.Waits, func(w pipeline.Wait) bool { return w.Full && slices.Contains(atRisk, w.Hop) }):
				stalled = true
			default:
				t.Fatalf("mitigation off: %v; at risk: %q; %v\n%s", config.NoMitigation, atRisk, err, shape.Mermaid())
			}
		}
	})
	return outlets, len(atRisk) > 0, stalled
}

func runRandomGraphs(t *testing.T, count uint64) {
	spill := t.TempDir()
	var safe, finished, stalls int
	for seed := range count {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			switch _, flagged, stalled := runRandomGraph(t, newRandomGraph(seed), spill); {
			case stalled:
				stalls++
			case flagged:
				finished++
			default:
				safe++
			}
		})
	}
	t.Logf("with mitigation off, %d graphs were called safe and finished; of those at risk, %d finished and %d stopped with a diagnosis", safe, finished, stalls)
	if min(safe, stalls) < int(count/20) {
		t.Error("the graphs are not varied enough to show anything")
	}
}

func TestRandomGraphs(t *testing.T) { runRandomGraphs(t, 150) }

func TestSoakRandomGraphs(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
	runRandomGraphs(t, 10_000)
}

func TestRandomGraphsAgreeWithDuckDB(t *testing.T) {
	testenv.Python(t)
	var queries []string
	var results [][]pair
	for seed := range uint64(60) {
		g := newRandomGraph(seed * 167)
		outlets, _, _ := runRandomGraph(t, g, t.TempDir())
		for _, o := range outlets {
			queries = append(queries, fmt.Sprintf("WITH RECURSIVE %s FROM %s ORDER BY k, v", strings.Join(g.tables, ", "), o.table))
			results = append(results, sortedPairs(o.got))
		}
	}
	for i, want := range batchtest.DuckDB(t, nil, queries) {
		if want := pairsOf(want.Record); !slices.Equal(results[i], want) {
			t.Errorf("%s\ngot %v\nDuckDB %v", queries[i], results[i], want)
		}
	}
}
