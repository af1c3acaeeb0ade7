package expr

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/batch"
)

func boundAt(column arrow.Array, row int) any {
	switch column := column.(type) {
	case *array.Boolean:
		return column.Value(row)
	case *array.Int32:
		return int64(column.Value(row))
	case *array.Int64:
		return column.Value(row)
	case *array.Date32:
		return int64(column.Value(row))
	case *array.Timestamp:
		return int64(column.Value(row))
	case *array.Float32:
		return float64(column.Value(row))
	case *array.Float64:
		return column.Value(row)
	case *array.Decimal128:
		return column.Value(row)
	case *array.String:
		return column.Value(row)
	}
	return nil
}

func boundsOf(column arrow.Array) Bounds {
	bounds := Bounds{NoNulls: column.NullN() == 0, AllNull: column.NullN() == column.Len()}
	var low, high []byte
	for row := range column.Len() {
		value, key := boundAt(column, row), keyOf(column, row)
		if column.IsNull(row) || isNaN(value) {
			continue
		}
		if low == nil || bytes.Compare(key, low) < 0 {
			low, bounds.Min = key, value
		}
		if bytes.Compare(key, high) > 0 {
			high, bounds.Max = key, value
		}
	}
	return bounds
}

func TestPruningNeverDropsAMatch(t *testing.T) {
	in, budget, random := awkwardRows(t, 300), batch.NewCheckedBudget(t, 0), rand.New(rand.NewPCG(5, 6))
	some := func() string { return "(" + agreedConditions[random.IntN(len(agreedConditions))] + ")" }
	conditions := agreedConditions
	for range 50 {
		conditions = append(conditions, "NOT "+some(), "NOT ("+some()+" AND "+some()+")", some()+" OR NOT "+some())
	}
	pruned := 0
	for _, text := range conditions {
		bound := mustBind(t, text, in)
		for range 40 {
			from := random.IntN(in.Rows() - 4)
			part := batch.Slice(in, from, from+1+random.IntN(4))
			if bound.MayMatch(func(column int) Bounds { return boundsOf(part.Record.Column(column)) }) {
				continue
			}
			pruned++
			if rows, _ := bound.Matches(budget, part, func(*batch.BadRowError) error { return nil }); len(rows) > 0 {
				t.Fatalf("%s is pruned, but holds for %s", text, RowText(part, int(rows[0])))
			}
		}
	}
	if pruned < 1000 {
		t.Errorf("only %d parts were pruned", pruned)
	}
}

func TestPruningSkipsWhatItCan(t *testing.T) {
	in := awkwardRows(t, 1)
	const day = 86_400_000_000
	known := map[string]Bounds{
		"i":  {Min: int64(10), Max: int64(20), NoNulls: true},
		"x":  {Min: 1.0, Max: 2.0},
		"m":  {Min: decimal128.FromI64(100), Max: decimal128.FromI64(250)},
		"s":  {Min: "cat", Max: "dog"},
		"p":  {Min: "north", Max: "north", NoNulls: true},
		"ts": {Min: int64(day), Max: int64(3*day - 1)},
		"b":  {AllNull: true},
	}
	for text, want := range map[string]bool{
		"i = 9": false, "i = 10": true, "i > 20": false, "i >= 20": true, "i < 9.5": false, "NOT i BETWEEN 10 AND 20": false,
		"i IN (1, 30)": false, "i IN (1, 15)": true, "i IS NULL": false, "i = 1 OR n = 1": true, "i = 1 AND n = 1": false,
		"x < 1": false, "x > 2": true, "m > 2.5": false, "m >= 2.5": true, "s LIKE 'e%'": false, "s LIKE 'ca%'": true, "s < 'cat'": false,
		"upper(p) = 'SOUTH'": false, "upper(p) = 'NORTH'": true, "date(ts) = '1970-01-04'": false, "date(ts) = '1970-01-03'": true,
		"year(ts) > 1970": false, "b": false, "b IS NOT NULL": false, "b IS NULL": true, "FALSE": false,
	} {
		if got := mustBind(t, text, in).MayMatch(func(column int) Bounds { return known[in.Record.ColumnName(column)] }); got != want {
			t.Errorf("%s: MayMatch is %v", text, got)
		}
	}
}
