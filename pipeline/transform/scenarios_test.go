package transform_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema/conform"
)

func shop(t *testing.T) tables {
	var numbers []string
	for i := range 600 {
		numbers = append(numbers, fmt.Sprint(i*7-100))
	}
	random, many := rand.New(rand.NewPCG(8, 9)), strings.Join(numbers, ",")+strings.Repeat(",null", 20)
	city := batchtest.Column{Definition: "city string", Values: `"", "Oslo", "São Paulo", "Llanfairpwllgwyngyll", null`}
	day := batchtest.Column{Definition: "day date", Values: `"1969-12-31", "2025-03-01", "2025-03-02", "2026-01-01", null`}
	return tables{
		"orders": batchtest.Draw(t, random, 900, city, day,
			batchtest.Column{Definition: "customer bigint", Values: many},
			batchtest.Column{Definition: "amount decimal(9,2)", Values: `"-5.25", "0", "0.01", "19.99", "100", "2500.50", null`},
			batchtest.Column{Definition: "weight double", Values: `-0.5, 0, 0.25, 3, 1024.125, null`},
			batchtest.Column{Definition: "paid boolean", Values: `true, false, null`},
			batchtest.Column{Definition: "tags array<string>", Values: `[], ["a"], ["b", null, "c"], null`},
			batchtest.Column{Definition: "address struct<zip int, at struct<x int>>", Values: `{"zip": 1, "at": {"x": 2}}, {"zip": null, "at": null}, null`}),
		"returns": batchtest.Draw(t, random, 700, city, day,
			batchtest.Column{Definition: "customer int", Values: many},
			batchtest.Column{Definition: "amount decimal(5,3)", Values: `"0.001", "19.990", null`},
			batchtest.Column{Definition: "notes map<string,int>", Values: `[], [{"key": "a", "value": 1}, {"key": "b", "value": null}], null`}),
	}
}

const (
	sortBoth = `l: {from: orders, sort: {by: [customer, day]}}
		r: {from: returns, sort: {by: ['customer NULLS FIRST, day']}}
		`
	joined = " SELECT o.id, o.city, o.day, coalesce(o.customer, r.customer), o.amount, weight, paid, tags, address, r.id, r.city, r.day, r.amount, notes FROM orders o "
)

// scenarios pairs steps with the SQL that gives the same rows: in the same order, if it has an ORDER BY.
var scenarios = []struct {
	steps, sql string
	spills     bool
}{
	{`a: {from: orders, filter: {where: amount > 1 AND city <> 'Oslo'}}
	  b: {from: a, compute: {columns: {tax: amount * 0.2, amount: amount + tax}}}
	  c: {from: b, add_constants: {columns: {zip: 007, n: 1.50, ok: true, since: 2025-03-01}, types: {since: date}}}
	  d: {from: c, cast: {columns: {tax: int}}}
	  e: {from: d, select: {columns: ['id, amount AS gross', tax, zip, n, ok, since]}}
	  f: {from: e, rename: {columns: {id: tax, tax: id}}}`,
		`SELECT id, amount * 1.2, (amount * 0.2)::int, '007', 1.50, true, DATE '2025-03-01' FROM orders WHERE amount > 1 AND city <> 'Oslo' ORDER BY id`, false},
	{`a: {generate: {rows: 8200, columns: {bucket: id % 7}}}`, `SELECT i, i % 7 FROM range(1, 8201) t(i) ORDER BY i`, false},
	{`a: {from: orders, flatten: {}}`, `SELECT * EXCLUDE (address), address.zip, address."at".x FROM orders ORDER BY id`, false},
	{`a: {from: orders, explode: {column: tags, position: n}}
	  b: {from: a, select: {columns: [id, tags, n]}}`,
		`SELECT id, tag, n FROM orders LEFT JOIN LATERAL (SELECT unnest(tags) tag, generate_subscripts(tags, 1) n) ON true ORDER BY id, n`, false},
	{`a: {from: returns, explode: {column: notes, drop_empty: true}}`, `SELECT * EXCLUDE (notes), unnest(map_entries(notes)) FROM returns`, false},
	{`a: {from: orders, switch: {cases: {big: amount >= 100, paid: paid}}}
	  b: {from: a.big, add_constants: {columns: {way: 1}}}
	  c: {from: a.paid, add_constants: {columns: {way: 2}}}
	  d: {from: [b, c, a.default], union: {}}`,
		`SELECT *, CASE WHEN amount >= 100 THEN 1 WHEN paid THEN 2 END FROM orders`, false},
	{`a: {from: [orders, returns], union: {}}`, `FROM orders UNION ALL BY NAME FROM returns`, false},
	{`a: {from: orders, blocking: {}}`, `FROM orders ORDER BY id`, true},
	{`a: {from: orders, blocking: {pass: last}}`, `FROM orders WHERE id = 899`, false},
	{`a: {from: orders, sort: {by: [city DESC, 'abs(weight) NULLS FIRST', tags]}}`, `FROM orders ORDER BY city DESC, abs(weight) NULLS FIRST, tags, id`, true},
	{`a: {from: orders, deduplicate: {keys: [customer, upper(city)]}}`,
		`FROM orders QUALIFY row_number() OVER (PARTITION BY customer, upper(city) ORDER BY id) = 1 ORDER BY id`, true},
	{`a: {from: orders, select: {columns: [city, day, paid, tags]}}
	  b: {from: a, deduplicate: {}}`, `SELECT city, day, paid, tags FROM orders GROUP BY ALL ORDER BY min(id)`, true},
	{`a: {from: orders, group_by: {keys: [customer], aggregate: {a: count(*), b: count(city), c: sum(amount), d: sum(weight), e: sum(id), f: avg(weight), g: avg(id)}}}`,
		`SELECT customer, count(*), count(city), sum(amount), sum(weight), sum(id), avg(weight), avg(id) FROM orders GROUP BY 1 ORDER BY 1`, true},
	{`a: {from: orders, group_by: {keys: [city, y=year(day)], aggregate: {a: min(amount), b: max(day), c: min(weight), d: max(customer), e: max(tags), f: first(address), g: last(paid)}}}`,
		`SELECT city, year(day), min(amount), max(day), min(weight), max(customer), max(tags), first(address ORDER BY id), last(paid ORDER BY id) FROM orders GROUP BY 1, 2 ORDER BY 1, 2`, true},
	{`a: {from: orders, group_by: {keys: [address, paid], aggregate: {a: count(DISTINCT customer), b: min(city), c: count(distinct tags)}}}`,
		`SELECT address, paid, count(DISTINCT customer), min(city), count(DISTINCT tags) FROM orders GROUP BY 1, 2 ORDER BY 1, 2`, true},
	{`a: {from: orders, group_by: {aggregate: {a: count(*), b: count(DISTINCT city), c: sum(amount * amount)}}}`,
		`SELECT count(*), count(DISTINCT city), sum(amount * amount) FROM orders`, true},
	{`a: {from: orders, filter: {where: id < 0}}
	  b: {from: a, group_by: {aggregate: {a: count(*), b: sum(amount), c: avg(weight), d: min(city), e: max(id)}}}`,
		`SELECT count(*), sum(amount), avg(weight), min(city), max(id) FROM orders WHERE id < 0`, false},
	{`a: {from: orders, stream_lookup: {lookup: returns, on: [customer], keep: last}}`,
		`SELECT o.*, r.* EXCLUDE (customer) FROM orders o LEFT JOIN (FROM returns QUALIFY id = max(id) OVER (PARTITION BY customer)) r USING (customer) ORDER BY o.id`, true},
	{`a: {from: orders, stream_lookup: {lookup: returns, on: [city, day + 1 = day], keep: first, values: [id AS other, 'place=upper(city)']}}
	  b: {from: a, select: {columns: [id, other, place]}}`,
		`SELECT o.id, r.id, upper(r.city) FROM orders o LEFT JOIN (FROM returns QUALIFY id = min(id) OVER (PARTITION BY city, day)) r ON o.city = r.city AND o.day + 1 = r.day ORDER BY o.id`, true},
	{`a: {from: returns, filter: {where: id < 0}}
	  b: {from: orders, stream_lookup: {lookup: a, on: [id], values: [notes, city AS place]}}`, `SELECT *, NULL, NULL FROM orders ORDER BY id`, false},
	{sortBoth + `a: {from: [l, r], merge_join: {on: [customer]}}`, joined + `JOIN returns r USING (customer) ORDER BY 4, o.day, o.id, r.day, r.id`, true},
	{sortBoth + `a: {from: [l, r], merge_join: {on: [customer], how: left}}`, joined + `LEFT JOIN returns r USING (customer)`, true},
	{sortBoth + `a: {from: [l, r], merge_join: {on: [customer], how: right}}`, joined + `RIGHT JOIN returns r USING (customer)`, true},
	{sortBoth + `a: {from: [l, r], merge_join: {on: [customer], how: full}}`, joined + `FULL JOIN returns r USING (customer)`, true},
	{`a: {from: [orders, returns], merge_join: {on: [id // 3 = id // 150 + 298], how: full}}`, `FROM orders o FULL JOIN returns r ON o.id // 3 = r.id // 150 + 298`, false},
}

// inOrder sorts rows, unless the query says what their order must be.
func inOrder(sql string, rows []string) []string {
	if strings.Contains(sql, "ORDER BY") {
		return rows
	}
	return slices.Sorted(slices.Values(rows))
}

func TestCopiesAndMemoryChangeNoResult(t *testing.T) {
	in := shop(t)
	for _, s := range scenarios {
		want := mustRun(t, in, roomy, s.steps)
		if len(want.rows) == 0 || want.spilled > 0 {
			t.Errorf("%s: %d rows, and %d bytes spilled", s.steps, len(want.rows), want.spilled)
		}
		for _, how := range []setup{cramped, {memory: 100 << 10, copies: 2, batchRows: 250, barriers: true}, {memory: roomy.memory, copies: 4, batchRows: 50}} {
			got := mustRun(t, in, how, s.steps)
			sameRows(t, fmt.Sprintf("%s\n%+v", s.steps, how), inOrder(s.sql, got.rows), inOrder(s.sql, want.rows))
			if how == cramped && s.spills && got.spilled == 0 {
				t.Errorf("%s: nothing was spilled", s.steps)
			}
			if strings.Contains(s.sql, "ORDER BY") && !slices.Equal(got.lines, want.lines) {
				t.Errorf("%s\n%+v: the rows have other lines", s.steps, how)
			}
		}
	}
}

func TestStepsAgreeWithDuckDB(t *testing.T) {
	in, budget := shop(t), batch.NewBudget(0)
	var queries []string
	for _, s := range scenarios {
		queries = append(queries, s.sql)
	}
	for i, answer := range batchtest.DuckDB(t, in, queries) {
		s := scenarios[i]
		got := mustRun(t, in, roomy, s.steps)
		if got.schema.NumFields() != answer.Record.Schema().NumFields() {
			t.Fatalf("%s: got %v, want %v", s.steps, got.schema, answer.Record.Schema())
		}
		columns := make([]arrow.Array, got.schema.NumFields())
		for i, column := range answer.Record.Columns() {
			if column.NullN() == column.Len() {
				columns[i] = column
				column.Retain()
				continue
			}
			converter, err := conform.NewConverter(column.DataType(), got.schema.Field(i).Type, conform.Options{Budget: budget})
			if err != nil {
				t.Fatalf("%s: %v", s.steps, err)
			}
			columns[i], _ = converter.Convert(column) // a misfit becomes a null, which shows below
		}
		answer.Record = batch.NewRecord(got.schema, columns, answer.Rows())
		sameRows(t, s.steps, inOrder(s.sql, got.rows), inOrder(s.sql, batchtest.Lines(answer)))
	}
}
