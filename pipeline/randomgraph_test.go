package pipeline_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/pipeline"
	"ingest/pipeline/spec"
	steps "ingest/pipeline/transform"
)

// pair is a row of a random graph: the columns k and v.
type pair [2]int64

func comparePairs(a, b pair) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1])) }

func sortedPairs(rows []pair) []pair { return slices.SortedFunc(slices.Values(rows), comparePairs) }

// stream is an output in a random graph, with its rows as a model and as a table in SQL has them.
type stream struct {
	pipeline.Input
	table  string
	rows   []pair
	sorted bool            // by k
	feeds  map[string]bool // its sources
}

// randomGraph grows from the real steps, one at a time.
type randomGraph struct {
	*rand.Rand
	graph   pipeline.Graph
	streams []stream
	tables  []string // "name AS (query)"
	read    map[pipeline.Input]bool
	// barriers holds how many each source emits.
	barriers map[string]int
}

const mostRandomRows = 400

func newRandomGraph(seed uint64) *randomGraph {
	g := &randomGraph{Rand: rand.New(rand.NewPCG(seed, 1)), read: map[pipeline.Input]bool{}, barriers: map[string]int{}}
	for range 1 + g.IntN(3) {
		g.source()
	}
	growths := []func(){g.filter, g.compute, g.route, g.hold, g.group, g.distinct, g.union, g.union, g.lookup, g.lookup, g.join, g.join, g.loop}
	for range 1 + g.IntN(8) {
		growths[g.IntN(len(growths))]()
	}
	return g
}

func (g *randomGraph) pick() stream { return g.streams[g.IntN(len(g.streams))] }

// step adds a step, and returns its output as yet without rows.
func (g *randomGraph) step(op pipeline.Operator, from ...stream) stream {
	s := pipeline.Step{Name: fmt.Sprint("s", len(g.graph.Steps)), Operator: op, Copies: 1 + g.IntN(3)}
	out := stream{From: s.Name, feeds: map[string]bool{}}
	for _, in := range from {
		s.Inputs = append(s.Inputs, in.Input)
		g.read[in.Input] = true
		maps.Copy(out.feeds, in.feeds)
	}
	g.graph.Steps = append(g.graph.Steps, s)
	return out
}

// offer says what an output holds, and lets later steps read it. In the query, @ is its own table.
func (g *randomGraph) offer(out stream, rows []pair, sorted bool, query string, args ...any) stream {
	out.table, out.rows, out.sorted = fmt.Sprint("t", len(g.tables)), rows, sorted
	g.tables = append(g.tables, fmt.Sprintf("%s(k, v) AS (%s)", out.table, strings.ReplaceAll(fmt.Sprintf(query, args...), "@", out.table)))
	g.streams = append(g.streams, out)
	return out
}

var pairColumns = arrow.NewSchema([]arrow.Field{
	{Name: "k", Type: arrow.PrimitiveTypes.Int64, Nullable: true}, {Name: "v", Type: arrow.PrimitiveTypes.Int64, Nullable: true},
}, nil)

func (g *randomGraph) source() {
	n, run, size := g.IntN(40), 1+g.Int64N(3), 1+g.IntN(5)
	rows := make([]pair, n)
	for i := range rows {
		rows[i] = pair{int64(i) / run, int64(i)}
	}
	out := g.step(operator{plan: func(env *pipeline.Env) pipeline.Plan {
		return pipeline.Plan{Schema: pairColumns, Run: func(_ context.Context, p *port) (err error) {
			for i, part := range slices.Collect(slices.Chunk(rows, size)) {
				err = errors.Join(err, p.Emit(batchOfPairs(env, part)), p.EmitBarrier(i))
			}
			return err
		}}
	}})
	out.feeds[out.From], g.barriers[out.From] = true, (n+size-1)/size
	g.offer(out, rows, true, "SELECT i // %d, i FROM range(%d) r(i)", run, n)
}

func batchOfPairs(env *pipeline.Env, rows []pair) pipeline.Batch {
	columns := make([]arrow.Array, 2)
	for c := range columns {
		values := make([]int64, len(rows))
		for i, row := range rows {
			values[i] = row[c]
		}
		one := rowsOf(env, values...)
		columns[c] = one.Record.Column(0)
		columns[c].Retain()
		one.Release()
	}
	return pipeline.Batch{Record: batch.NewRecord(pairColumns, columns, len(rows))}
}

func where(rows []pair, wanted func(pair) bool) []pair {
	return slices.DeleteFunc(slices.Clone(rows), func(row pair) bool { return !wanted(row) })
}

func (g *randomGraph) filter() {
	in, least := g.pick(), g.Int64N(30)
	condition := fmt.Sprint("v >= ", least)
	g.offer(g.step(&steps.Filter{Where: condition}, in), where(in.rows, func(r pair) bool { return r[1] >= least }), in.sorted,
		"FROM %s WHERE %s", in.table, condition)
}

func (g *randomGraph) compute() {
	in := g.pick()
	rows := slices.Clone(in.rows)
	for i, row := range rows {
		rows[i][0] = (row[0]*7 + row[1]) % 23
	}
	const key = "(k * 7 + v) % 23"
	g.offer(g.step(&steps.Compute{Columns: spec.Pairs{{Name: "k", Value: key}}}, in), rows, false, "SELECT %s, v FROM %s", key, in.table)
}

func (g *randomGraph) route() {
	in, cut := g.pick(), g.Int64N(20)
	out := g.step(&steps.Switch{Cases: spec.Pairs{{Name: "low", Value: fmt.Sprint("k < ", cut)}}}, in)
	out.Output = "low"
	g.offer(out, where(in.rows, func(r pair) bool { return r[0] < cut }), in.sorted, "FROM %s WHERE k < %d", in.table, cut)
	out.Output = "default"
	g.offer(out, where(in.rows, func(r pair) bool { return r[0] >= cut }), in.sorted, "FROM %s WHERE k >= %d", in.table, cut)
}

func (g *randomGraph) hold() {
	in := g.pick()
	g.offer(g.step(&steps.Blocking{CacheSize: g.Int64N(30)}, in), in.rows, in.sorted, "FROM %s", in.table)
}

func (g *randomGraph) sort(in stream) stream {
	return g.offer(g.step(&steps.Sort{By: []string{"k"}}, in), in.rows, true, "FROM %s", in.table)
}

func (g *randomGraph) group() {
	in, sums := g.pick(), map[int64]int64{}
	for _, row := range in.rows {
		sums[row[0]] += row[1]
	}
	var rows []pair
	for _, k := range slices.Sorted(maps.Keys(sums)) {
		rows = append(rows, pair{k, sums[k]})
	}
	out := g.step(&steps.GroupBy{Keys: []string{"k"}, Aggregate: spec.Pairs{{Name: "v", Value: "sum(v)"}}}, in)
	g.offer(out, rows, true, "SELECT k, sum(v)::BIGINT FROM %s GROUP BY k", in.table)
}

func (g *randomGraph) distinct() {
	in := g.pick()
	g.offer(g.step(&steps.Deduplicate{}, in), slices.Compact(sortedPairs(in.rows)), in.sorted, "SELECT DISTINCT * FROM %s", in.table)
}

func (g *randomGraph) union() {
	if a, b := g.pick(), g.pick(); len(a.rows)+len(b.rows) <= mostRandomRows {
		g.offer(g.step(&steps.Union{}, a, b), slices.Concat(a.rows, b.rows), false, "FROM %s UNION ALL FROM %s", a.table, b.table)
	}
}

// lookup adds 1 to the rows that the side has too.
func (g *randomGraph) lookup() {
	main, side := g.pick(), g.pick()
	rows := slices.Clone(main.rows)
	for i, row := range rows {
		if slices.Contains(side.rows, row) {
			rows[i][1]++
		}
	}
	found := g.step(&steps.StreamLookup{On: []string{"k", "v"}, Values: []string{"1 AS hit"}, Keep: "first"}, main, side)
	g.offer(g.step(&steps.Select{Columns: []string{"k", "v + coalesce(hit, 0) AS v"}}, found), rows, main.sorted,
		"SELECT k, v + coalesce(hit, 0) FROM %s LEFT JOIN (SELECT DISTINCT k, v, 1 AS hit FROM %s) USING (k, v)", main.table, side.table)
}

func (g *randomGraph) join() {
	sides := [2]stream{g.pick(), g.pick()}
	how := g.IntN(4)
	var rows []pair
	for side, own := range sides {
		for _, row := range own.rows {
			matches := where(sides[1-side].rows, func(other pair) bool { return other[0] == row[0] })
			if len(matches) == 0 && how>>side&1 == 1 {
				rows = append(rows, row)
			}
			for _, match := range matches[:len(matches)*(1-side)] {
				rows = append(rows, pair{row[0], row[1] + match[1]})
			}
		}
	}
	if len(rows) > mostRandomRows {
		return
	}
	for i, side := range sides {
		if !side.sorted || g.IntN(4) == 0 {
			sides[i] = g.sort(side)
		}
	}
	kind := []string{"inner", "left", "right", "full"}[how]
	joined := g.step(&steps.MergeJoin{On: []string{"k"}, How: kind}, sides[0], sides[1])
	g.offer(g.step(&steps.Select{Columns: []string{"k", "coalesce(v, 0) + coalesce(v_right, 0) AS v"}}, joined), rows, true,
		"SELECT k, coalesce(a.v, 0) + coalesce(b.v, 0) FROM %s a %s JOIN %s b USING (k)", sides[0].table, kind, sides[1].table)
}

// loop adds rows with v counted up to the next multiple of 3.
func (g *randomGraph) loop() {
	in := g.pick()
	rows := slices.Clone(in.rows)
	for i := 0; i < len(rows); i++ {
		if row := rows[i]; row[1]%3 != 0 {
			rows = append(rows, pair{row[0], row[1] + 1})
		}
	}
	if len(rows) > mostRandomRows {
		return
	}
	entry := len(g.graph.Steps)
	all := g.step(&steps.Union{}, in)
	next := g.step(&steps.Compute{Columns: spec.Pairs{{Name: "v", Value: "v + 1"}}}, g.step(&steps.Filter{Where: "v % 3 <> 0"}, all))
	g.graph.Steps[entry] = feedback(g.graph.Steps[entry], next.From)
	g.read[all.Input] = false
	g.offer(all, rows, false, "FROM %s UNION ALL SELECT k, v + 1 FROM @ WHERE v %% 3 <> 0", in.table)
}
