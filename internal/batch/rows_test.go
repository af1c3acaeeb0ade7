package batch_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/google/go-cmp/cmp"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
)

func forRandomBatches(t *testing.T, check func(*rand.Rand, *batch.Budget, batch.Batch)) {
	for seed := range uint64(60) {
		random, budget := rand.New(rand.NewPCG(seed, 0)), batch.NewCheckedBudget(t, 1<<30)
		b := batch.Batch{Record: batchtest.Record(random, budget, batchtest.EveryType(), random.IntN(40)), Lines: batch.Lines{First: 10}}
		check(random, budget, b)
		b.Release()
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func wantRows(t *testing.T, got arrow.Record, want []string) {
	t.Helper()
	if diff := cmp.Diff(append([]string{}, want...), batchtest.Rows(got)); diff != "" {
		t.Errorf("rows differ (-want +got):\n%s", diff)
	}
}

func TestTakeKeepsValuesLinesAndDictionaries(t *testing.T) {
	forRandomBatches(t, func(random *rand.Rand, budget *batch.Budget, b batch.Batch) {
		all := batchtest.Rows(b.Record)
		var rows []int32
		var want []string
		for range random.IntN(2*len(all) + 1) {
			row := random.IntN(len(all))
			rows, want = append(rows, int32(row)), append(want, all[row])
		}
		taken := batch.Take(budget, b, rows)
		defer taken.Release()
		wantRows(t, taken.Record, want)
		for i, row := range rows {
			if taken.Lines.Of(i) != 10+int64(row) {
				t.Errorf("row %d is on line %d", row, taken.Lines.Of(i))
			}
		}
		if !taken.Record.Schema().Equal(b.Record.Schema()) {
			t.Errorf("schema became %s", taken.Record.Schema())
		}
	})
}

func TestNegativeRowIsNull(t *testing.T) {
	forRandomBatches(t, func(_ *rand.Rand, budget *batch.Budget, b batch.Batch) {
		for _, column := range b.Record.Columns() {
			taken := batch.TakeArray(budget, column, []int32{-1, -1})
			if taken.NullN() != 2 || !taken.IsNull(1) {
				t.Errorf("got %s", taken)
			}
			taken.Release()
		}
	})
}

func TestPlainUndoesDictionaries(t *testing.T) {
	forRandomBatches(t, func(_ *rand.Rand, budget *batch.Budget, b batch.Batch) {
		plain := batch.PlainRecord(budget, b.Record)
		defer plain.Release()
		wantRows(t, plain, batchtest.Rows(b.Record))
		if !plain.Schema().Equal(batchtest.EveryType()) {
			t.Errorf("schema is %s", plain.Schema())
		}
	})
}

func TestConcatJoinsSlicesAndStrangers(t *testing.T) {
	forRandomBatches(t, func(random *rand.Rand, budget *batch.Budget, b batch.Batch) {
		cut := random.IntN(b.Rows() + 1)
		parts := []batch.Batch{batch.Slice(b, cut, b.Rows()), batch.Slice(b, 0, cut)}
		if random.IntN(2) == 0 {
			parts = append(parts, batch.Batch{Record: batchtest.Record(random, budget, batchtest.EveryType(), 9), Origin: &batch.Origin{}})
		}
		joined, err := batch.Concat(budget, parts)
		if err != nil {
			t.Fatal(err)
		}
		defer joined.Release()
		var want []string
		for _, part := range parts {
			want = append(want, batchtest.Rows(part.Record)...)
			part.Release()
		}
		wantRows(t, joined.Record, want)
		if len(parts) == 3 && joined.Lines.Of(0) != 0 {
			t.Error("rows of two inputs kept their lines")
		}
		if len(parts) == 2 && cut < b.Rows() && (joined.Lines.Of(0) != 10+int64(cut) || !joined.Record.Schema().Equal(b.Record.Schema())) {
			t.Errorf("line %d, schema %s", joined.Lines.Of(0), joined.Record.Schema())
		}
	})
}

func TestBytesCountsOnlyTheSlice(t *testing.T) {
	builder := array.NewStringBuilder(batch.NewCheckedBudget(t, 1<<20))
	defer builder.Release()
	builder.AppendValues(slices.Repeat([]string{"0123456789"}, 1000), nil)
	record := batch.NewRecord(arrow.NewSchema([]arrow.Field{{Name: "s", Type: arrow.BinaryTypes.String}}, nil), []arrow.Array{builder.NewArray()}, 1000)
	defer record.Release()
	slice := record.NewSlice(100, 108)
	defer slice.Release()
	if got := batch.Bytes(slice); got != 8*(10+4)+1 {
		t.Errorf("got %d bytes", got)
	}
}

func TestBudgetPadsZeroesAndCounts(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1000)
	for _, size := range []int{0, 1, 256, 257, 511, 512, 513, 70_000, 1 << 20, 64<<20 + 1} {
		budget.Free(budget.Raw(size))
		block := budget.Reallocate(size, budget.Allocate(size/2))
		if len(block) != size || cap(block) < size+batch.Padding || cap(block) > max(size*5/4, 256)+batch.Padding {
			t.Errorf("%d bytes came with length %d and capacity %d", size, len(block), cap(block))
		}
		if slices.ContainsFunc(block, func(b byte) bool { return b != 0 }) || budget.Used() != int64(cap(block)) {
			t.Errorf("%d bytes are not zeroed, or count as %d", size, budget.Used())
		}
		budget.Free(block)
	}
	if !budget.TryReserve(1000) || budget.TryReserve(1) {
		t.Error("a reservation must succeed up to the limit, and no further")
	}
	budget.Release(1000)
}

func TestDictionariesThatShareOnlyOffsetsDiffer(t *testing.T) {
	offsets := memory.NewBufferBytes(batch.View[byte]([]int32{0, 1}))
	identify := func(text *memory.Buffer) batch.DictionaryID {
		column := array.NewData(&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}, 0, nil, nil, 0, 0)
		column.SetDictionary(array.NewData(arrow.BinaryTypes.String, 1, []*memory.Buffer{nil, offsets, text}, nil, 0, 0))
		return batch.IdentifyDictionary(column)
	}
	lower, upper := memory.NewBufferBytes([]byte("a")), memory.NewBufferBytes([]byte("A"))
	if first := identify(lower); first != identify(lower) || first == identify(upper) {
		t.Error("an identity must follow all of a dictionary's buffers")
	}
}
