package rowset_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"pgregory.net/rapid"

	"ingest/internal/batch"
	"ingest/pipeline/rowset"
)

var roomy = rowset.Capacity{Rows: 10, Bytes: 1 << 20}

func rows(budget *batch.Budget, origin *batch.Origin, values ...int64) rowset.Item {
	builder := array.NewInt64Builder(budget)
	defer builder.Release()
	builder.AppendValues(values, nil)
	columns := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64}}, nil)
	record := batch.NewRecord(columns, []arrow.Array{builder.NewArray()}, len(values))
	return rowset.Item{Batch: batch.Batch{Record: record, Origin: origin, Lines: batch.Lines{First: values[0]}}}
}

// take returns the next batch's values, which are also its lines, or a marker's value negated.
func take(t rapid.TB, r rowset.Rowset) []int64 {
	item, err := r.Take()
	if err != nil {
		t.Fatal(err)
	}
	if item.Marker != nil {
		return []int64{-item.Marker.(int64)}
	}
	defer item.Batch.Release()
	values := slices.Clone(item.Batch.Record.Column(0).(*array.Int64).Int64Values())
	for row, value := range values {
		if line := item.Batch.Lines.Of(row); line != value {
			t.Fatalf("the row of line %d says %d", value, line)
		}
	}
	return values
}

func TestEveryKindKeepsOrderAndCountsRows(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<20)
	dir, origin := batch.NewSpillDir(t.TempDir(), 0), &batch.Origin{}
	rapid.Check(t, func(t *rapid.T) {
		spilling := rowset.NewSpilling(roomy, dir, budget)
		kind := rapid.IntRange(0, 3).Draw(t, "kind")
		r := []rowset.Rowset{rowset.NewBlocking(roomy), rowset.NewBatching(roomy, 0, budget), rowset.NewSingleRow(), spilling}[kind]
		capacity := []int{10, 10, 1, 10}[kind]
		defer r.Close() //nolint:errcheck // the checked budget tells
		var model []int64
		next := int64(1)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				start := len(model)
				for range rapid.IntRange(1, 14).Draw(t, "rows") {
					model, next = append(model, next), next+1
				}
				r.Put(rows(budget, origin, model[start:]...))
				if err := spilling.Spill(); err != nil {
					t.Fatal(err)
				}
			},
			"mark": func(*rapid.T) { r.Put(rowset.Item{Marker: next}); model = append(model, -next) },
			"take": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				got := take(t, r)
				if !slices.Equal(got, model[:len(got)]) || kind == 2 && len(got) != 1 {
					t.Fatalf("took %v of %v", got, model)
				}
				model = model[len(got):]
			},
			"": func(t *rapid.T) {
				held := len(slices.DeleteFunc(slices.Clone(model), func(n int64) bool { return n < 0 }))
				if ready, _ := r.Ready(); ready != (len(model) > 0) || r.Full() != (held > capacity) {
					t.Fatalf("with %v: ready %v, full %v", model, ready, r.Full())
				}
			},
		})
	})
	if dir.Written() == 0 {
		t.Error("nothing was ever spilled")
	}
}

func TestBytesFillARowsetToo(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<20)
	for _, test := range []struct {
		batches, rows int
		full          bool
	}{{1, 100, false}, {1, 1100, true}, {100, 1, true}} {
		r := rowset.NewBlocking(rowset.Capacity{Rows: 10_000, Bytes: 8 << 10})
		for range test.batches {
			r.Put(rows(budget, nil, make([]int64, test.rows)...))
		}
		if full := r.Full(); full != test.full || r.Close() != nil {
			t.Errorf("%+v: full is %v", test, full)
		}
	}
}

func TestBatchingWaitsNoLongerThanItsDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := batch.NewCheckedBudget(t, 1<<20)
		r := rowset.NewBatching(roomy, time.Second, budget)
		a, b := &batch.Origin{Name: "a"}, &batch.Origin{Name: "b"}
		want := func(values ...int64) {
			t.Helper()
			if ready, _ := r.Ready(); !ready {
				t.Fatalf("not ready for %v", values)
			}
			if got := take(t, r); !slices.Equal(got, values) {
				t.Errorf("got %v, want %v", got, values)
			}
		}
		r.Put(rows(budget, a, 1))
		time.Sleep(300 * time.Millisecond)
		r.Put(rows(budget, a, 5, 6))
		if ready, in := r.Ready(); ready || in != 700*time.Millisecond {
			t.Errorf("ready %v, in %v", ready, in)
		}
		time.Sleep(700 * time.Millisecond)
		want(1, 5, 6)

		r.Put(rows(budget, a, 7))
		r.Put(rows(budget, b, 8))
		want(7)
		r.Put(rowset.Item{Marker: int64(9)})
		want(8)
		want(-9)
	})
}

func TestSpillingFreesMemoryAndThenItsQuota(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<20)
	r := rowset.NewSpilling(rowset.Capacity{Rows: 1, Bytes: 1 << 20}, batch.NewSpillDir(t.TempDir(), 4000), budget)
	for range 20 {
		for range 5 {
			r.Put(rows(budget, nil, 1, 2))
			if err := r.Spill(); err != nil || budget.Used() != 0 {
				t.Fatalf("%d bytes are in memory: %v", budget.Used(), err)
			}
		}
		for range 5 {
			take(t, r)
		}
	}
}
