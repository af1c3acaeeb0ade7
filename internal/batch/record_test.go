package batch_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
)

func TestARecordActsAsArrowsOwn(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<30)
	fields := []arrow.Field{{Name: "a", Type: arrow.BinaryTypes.String, Nullable: true}, {Name: "b", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}
	ours := batchtest.Record(rand.New(rand.NewPCG(1, 1)), budget, arrow.NewSchema(fields, nil), 20)
	defer ours.Release()
	theirs := array.NewRecord(ours.Schema(), ours.Columns(), ours.NumRows())
	defer theirs.Release()

	describe := func(record arrow.Record) []string {
		slice := record.NewSlice(3, 9)
		defer slice.Release()
		same, err := slice.SetColumn(1, slice.Column(1))
		if err != nil {
			t.Fatal(err)
		}
		defer same.Release()
		_, misfit := slice.SetColumn(0, slice.Column(1))
		text, err := slice.MarshalJSON()
		return append(batchtest.Rows(same), slice.ColumnName(1), string(text), fmt.Sprint(slice, misfit, err))
	}
	if got, want := describe(ours), describe(theirs); !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}
