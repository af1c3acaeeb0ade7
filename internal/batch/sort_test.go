package batch_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
)

// ascending lists values of every type in the order in which they must sort.
var ascending = []batchtest.Column{
	{Definition: "b boolean", Values: `false, true, null`},
	{Definition: "i int", Values: `-2147483648, -256, -1, 0, 1, 255, 256, 2147483647, null`},
	{Definition: "l bigint", Values: `-9223372036854775808, -1, 0, 1, 65536, 9223372036854775807, null`},
	{Definition: "f float", Values: `"-Inf", -1.5, 0, 1e-30, 2, "+Inf", "NaN", null`},
	{Definition: "d double", Values: `"-Inf", -1e300, -1.5, 0, 5e-324, 2, "+Inf", "NaN", null`},
	{Definition: "m decimal(38,2)", Values: `"-184467440737095516160.00", "-0.01", "0", "0.01", "184467440737095516160.00", null`},
	{Definition: "s string", Values: `"", "\u0000", "\u0000\u0000", "\u0001", "a", "a\u0000", "a long shared prefix, then 1", "a long shared prefix, then 2", "é", null`},
	{Definition: "p string", Values: `"", "a", "ab", "abcdefg", "abcdefgh", "abcdefghijklmno", "abcdefghijklmnop", "b"`},
	{Definition: "day date", Values: `"1969-12-31", "1970-01-01", "2025-03-01", null`},
	{Definition: "ts timestamp", Values: `"1969-12-31T23:59:59Z", "2025-03-01T00:00:00.000001Z", null`},
	{Definition: "a array<string>", Values: `[], [""], ["a"], ["a", "b"], ["a", null], [null], null`},
	{Definition: "r struct<x int, y string>", Values: `{"x": 1, "y": "b"}, {"x": 1, "y": null}, {"x": 2, "y": "a"}, {"x": null, "y": ""}, null`},
	{Definition: "k map<string,int>", Values: `[], [{"key": "a", "value": 1}], [{"key": "a", "value": null}], null`},
}

func TestKeysKeepOrderAndDecode(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<20)
	for _, column := range ascending {
		values := batchtest.Table(t, column).Record.Column(0)
		var keys batch.Keys
		var set batch.KeySet
		keys.Encode(budget, values.Len(), []arrow.Array{values}, nil)
		builder := array.NewBuilder(budget, values.DataType())
		for row := range values.Len() {
			if row > 0 && bytes.Compare(keys.At(row-1), keys.At(row)) >= 0 {
				t.Errorf("%s: key %d is not after the one before", column.Definition, row)
			}
			before, after := make([]int32, keys.Len()), make([]int32, keys.Len())
			set.FindAll(&keys, before)
			id := set.Add(keys.At(row))
			if set.FindAll(&keys, after); before[row] != -1 || int(id) != row || after[row] != id {
				t.Errorf("%s: key %d was found as %d, added as %d, then found as %d", column.Definition, row, before[row], id, after[row])
			}
			if rest := batch.DecodeKey(builder, set.At(row)); len(rest) > 0 {
				t.Errorf("%s: decoding key %d leaves %x", column.Definition, row, rest)
			}
		}
		decoded := builder.NewArray()
		if got, want := batchtest.Values(decoded), batchtest.Values(values); !slices.Equal(got, want) {
			t.Errorf("%s: decoded %v, want %v", column.Definition, got, want)
		}
		decoded.Release()
		builder.Release()
	}
}

func TestKeysOfBothZerosAreEqual(t *testing.T) {
	zeros := batchtest.Table(t, batchtest.Column{Definition: "d double", Values: `0, "-0"`}, batchtest.Column{Definition: "f float", Values: `0, "-0"`})
	var keys batch.Keys
	keys.Encode(batch.NewCheckedBudget(t, 0), 2, zeros.Record.Columns(), nil)
	if !bytes.Equal(keys.At(0), keys.At(1)) || batchtest.Lines(zeros)[1] != "-0.0 -0.0" {
		t.Errorf("%v have the keys %x and %x", batchtest.Lines(zeros), keys.At(0), keys.At(1))
	}
}

// sortedByRank sorts rows by where their values stand in ascending.
func sortedByRank(t *testing.T, whole batch.Batch, keys []batch.SortKey) []string {
	rows, ranks := batchtest.Lines(whole), make([][]int, whole.Rows())
	for _, key := range keys {
		order := batchtest.Values(batchtest.Table(t, ascending[key.Column-1]).Record.Column(0))
		for row, value := range batchtest.Values(whole.Record.Column(key.Column)) {
			rank := slices.Index(order, value)
			if value == "null" && key.NullsFirst {
				rank = -100
			} else if value != "null" && key.Descending {
				rank = -rank
			}
			ranks[row] = append(ranks[row], rank)
		}
	}
	order := make([]int, len(rows))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(slices.Compare(ranks[a], ranks[b]), a-b) })
	sorted := make([]string, len(rows))
	for i, row := range order {
		sorted[i] = rows[row]
	}
	return sorted
}

func addAll(ctx context.Context, sorter *batch.Sorter, parts []batch.Batch) (err error) {
	for _, part := range parts {
		if err == nil {
			err = sorter.Add(ctx, part)
		}
		part.Release()
	}
	return err
}

func TestSortIsStableAtEveryBudget(t *testing.T) {
	for seed := range uint64(12) {
		limit := []int64{1, 200 << 10, 64 << 20}[seed%3]
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, budget, dir := rand.New(rand.NewPCG(seed, 1)), batch.NewCheckedBudget(t, limit), batch.NewSpillDir(t.TempDir(), 0)
			whole := batchtest.Draw(t, random, 1200, ascending...)
			var keys []batch.SortKey
			for _, column := range random.Perm(len(ascending))[:1+random.IntN(4)] {
				keys = append(keys, batch.SortKey{Column: column + 1, Descending: random.IntN(2) == 0, NullsFirst: random.IntN(2) == 0})
			}
			sorter := batch.NewSorter(budget, dir, whole.Record.Schema(), keys)
			var got []string
			err := errors.Join(addAll(t.Context(), sorter, batchtest.Scatter(budget, random, whole, 100)), sorter.Drain(t.Context(), func(b batch.Batch) error {
				defer b.Release()
				got = append(got, batchtest.Lines(b)...)
				return nil
			}), sorter.Close())
			if want := sortedByRank(t, whole, keys); err != nil || !slices.Equal(got, want) {
				t.Errorf("by %+v: %v, and %d rows, of which some are out of place", keys, err, len(got))
			}
			if spilled := dir.Written() > 0; spilled != (limit < 64<<20) {
				t.Errorf("%d bytes were spilled with a budget of %d", dir.Written(), limit)
			}
		})
	}
}

func TestSortFreesEverythingWhenItFails(t *testing.T) {
	stop := errors.New("the consumer stops")
	for quota, want := range map[int64]error{20 << 10: batch.ErrSpillQuota, 0: stop} {
		random, budget := rand.New(rand.NewPCG(1, 1)), batch.NewCheckedBudget(t, 1)
		whole := batchtest.Draw(t, random, 800, ascending...)
		sorter := batch.NewSorter(budget, batch.NewSpillDir(t.TempDir(), quota), whole.Record.Schema(), []batch.SortKey{{Column: 2}})
		err := addAll(t.Context(), sorter, batchtest.Scatter(budget, random, whole, 100))
		if err == nil {
			err = sorter.Drain(t.Context(), func(b batch.Batch) error {
				b.Release()
				return stop
			})
		}
		if err := errors.Join(err, sorter.Close()); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestSortOutlivesItsDictionary(t *testing.T) {
	var values []string
	for i := range 20_000 {
		values = append(values, fmt.Sprintf(`"%05d"`, i))
	}
	random, budget := rand.New(rand.NewPCG(2, 2)), batch.NewCheckedBudget(t, 2<<20)
	few := batchtest.Draw(t, random, 20_000, batchtest.Column{Definition: "s string", Values: strings.Join(values[:50], ",")})
	many := batchtest.Draw(t, random, 20_000, batchtest.Column{Definition: "s string", Values: strings.Join(values, ",")})
	sorter := batch.NewSorter(budget, batch.NewSpillDir(t.TempDir(), 0), few.Record.Schema(), []batch.SortKey{{Column: 1}})
	var got []string
	err := errors.Join(addAll(t.Context(), sorter, append(batchtest.Scatter(budget, random, few, 2000), batchtest.Scatter(budget, random, many, 2000)...)),
		sorter.Drain(t.Context(), func(b batch.Batch) error {
			defer b.Release()
			got = append(got, batchtest.Values(b.Record.Column(1))...)
			return nil
		}), sorter.Close())
	want := slices.Sorted(slices.Values(append(batchtest.Values(few.Record.Column(1)), batchtest.Values(many.Record.Column(1))...)))
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("%v, and %d rows, of which some are out of place", err, len(got))
	}
}

// Rows that arrive in the order of a later key are sorted and merged in stretches.
func TestSortOfPartlyOrderedRows(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	whole := batchtest.Draw(t, random, 9000, ascending[0], ascending[6])
	flags, rows := batchtest.Values(whole.Record.Column(1)), batchtest.Lines(whole)
	for _, descending := range []bool{false, true} {
		budget := batch.NewCheckedBudget(t, 400<<10)
		sorter := batch.NewSorter(budget, batch.NewSpillDir(t.TempDir(), 0), whole.Record.Schema(),
			[]batch.SortKey{{Column: 1}, {Column: 0, Descending: descending}})
		var got, want []string
		err := errors.Join(addAll(t.Context(), sorter, batchtest.Scatter(budget, random, whole, 500)), sorter.Drain(t.Context(), func(b batch.Batch) error {
			defer b.Release()
			got = append(got, batchtest.Lines(b)...)
			return nil
		}), sorter.Close())
		for _, flag := range []string{"false", "true", "null"} {
			start := len(want)
			for row := range rows {
				if flags[row] == flag {
					want = append(want, rows[row])
				}
			}
			if descending {
				slices.Reverse(want[start:])
			}
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("descending is %v: %v, and %d rows, of which some are out of place", descending, err, len(got))
		}
	}
}
