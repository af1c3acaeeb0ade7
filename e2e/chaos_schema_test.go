package e2e

import (
	"fmt"
	"maps"
	"time"
)

// evolver adds and widens columns while the owners work, with one upserted row for each change.
type evolver struct {
	*chaos
	inputs  string
	nextKey int
	left    []evolution
	table   contents
}

type evolution struct {
	column, kind string
	value        any
}

func newEvolver(c *chaos, firstKey int) *evolver {
	return &evolver{c, c.t.TempDir(), firstKey, []evolution{
		{"price", "decimal(5,1)", "12.5"}, {"n", "int", 7}, {"note", "string", "new"},
		{"n", "bigint", 5_000_000_000}, {"price", "decimal(9,3)", "123456.789"}, {"seen", "date", "2025-03-01"},
	}, contents{Types: types{"id": "bigint", "version": "bigint", "shelf": "string", "n": "int", "price": "decimal(5,1)"}}}
}

func (e *evolver) act() {
	if time.Sleep(2 * time.Second); len(e.left) > 0 {
		e.step()
	}
}

func (e *evolver) step() {
	next := e.left[0]
	file := writeFile(e.t, e.inputs, fmt.Sprint(e.nextKey, ".csv"), fmt.Sprintf("id,version,shelf,%s\n%d,0,left,%v\n", next.column, e.nextKey, next.value))
	e.insist(func() *process { return e.loader(e.t, file, "--evolve", "--schema", next.column+" "+next.kind) })
	e.table.Rows = append(e.table.Rows, row{"id": e.nextKey, "version": 0, "shelf": "left", next.column: next.value})
	e.table.Types[next.column], e.left = next.kind, e.left[1:]
	e.nextKey++
}

// finish makes the changes that are left, and returns the table's types with the evolver's rows.
func (e *evolver) finish() contents {
	for len(e.left) > 0 && !e.t.Failed() {
		e.step()
	}
	return contents{maps.Clone(e.table.Types), e.table.Rows}
}
