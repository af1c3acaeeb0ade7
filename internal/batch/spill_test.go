package batch_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
)

func spillSample(t *testing.T, budget *batch.Budget) batch.Batch {
	t.Helper()
	text := arrow.BinaryTypes.String
	samples := []struct {
		arrow.DataType
		rows string
	}{
		{arrow.FixedWidthTypes.Boolean, `true, null, false, true`},
		{arrow.PrimitiveTypes.Int64, `1, 2, null, -4`},
		{&arrow.Decimal128Type{Precision: 9, Scale: 2}, `"1.25", null, "-3.50", "0"`},
		{text, `"a", "", null, "dddd"`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: text}, `"x", "yy", null, "x"`},
		{arrow.ListOf(text), `["a", "b"], null, [], ["c", null]`},
		{arrow.StructOf(arrow.Field{Name: "f", Type: arrow.ListOf(text), Nullable: true}), `{"f": ["a"]}, {"f": null}, null, {"f": ["b", "c"]}`},
		{arrow.MapOf(text, text), `[{"key": "k", "value": "v"}], [], null, [{"key": "l", "value": null}]`},
	}
	var fields []arrow.Field
	var columns []arrow.Array
	for i, sample := range samples {
		rows := "[" + strings.Repeat(sample.rows+",", 2) + sample.rows + "]"
		column, _, err := array.FromJSON(memory.DefaultAllocator, sample.DataType, strings.NewReader(rows))
		if err != nil {
			t.Fatal(err)
		}
		fields = append(fields, arrow.Field{Name: string(rune('a' + i)), Type: sample.DataType, Nullable: true})
		columns = append(columns, column)
	}
	whole := batch.Batch{Record: batch.NewRecord(arrow.NewSchema(fields, nil), columns, 12), Seq: 7, Origin: &batch.Origin{Name: "in.csv"}}
	whole.Lines.First = 2
	defer whole.Release()
	return batch.Take(budget, whole, []int32{0, 1, 2, 3, 5, 4, 6, 7, 11, 9, 10, 8})
}

func newSpillFile(t *testing.T, dir *batch.SpillDir) *batch.SpillFile {
	t.Helper()
	file, err := dir.Create()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file
}

func checkSpillRoundTrip(t *testing.T, budget *batch.Budget, file *batch.SpillFile, want batch.Batch) {
	t.Helper()
	place, err := file.Write(budget, want)
	if err != nil {
		t.Fatal(err)
	}
	got, err := file.Read(budget, place)
	if err != nil {
		t.Fatal(err)
	}
	defer got.Release()
	plain := batch.PlainRecord(budget, want.Record)
	defer plain.Release()
	if !array.RecordEqual(got.Record, plain) {
		t.Errorf("read %v\nwrote %v", got.Record, plain)
	}
	if got.Seq != want.Seq || got.Origin != want.Origin || got.Lines.First != want.Lines.First || !slices.Equal(got.Lines.Each, want.Lines.Each) {
		t.Errorf("read the place %+v, wrote %+v", got.Lines, want.Lines)
	}
}

func TestSpillKeepsEverySlice(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<20)
	file := newSpillFile(t, batch.NewSpillDir(t.TempDir(), 0))
	whole := spillSample(t, budget)
	defer whole.Release()
	for from := range whole.Rows() {
		for to := from; to <= whole.Rows(); to++ {
			slice := batch.Slice(whole, from, to)
			checkSpillRoundTrip(t, budget, file, slice)
			slice.Release()
		}
	}
}

func TestSpillKeepsTextThatStartsInsideItsBuffer(t *testing.T) {
	budget := batch.NewCheckedBudget(t, 1<<20)
	offsets := memory.NewBufferBytes(arrow.Int32Traits.CastToBytes([]int32{3, 5, 9}))
	data := array.NewData(arrow.BinaryTypes.String, 2, []*memory.Buffer{nil, offsets, memory.NewBufferBytes([]byte("...hirows..."))}, nil, 0, 0)
	schema := arrow.NewSchema([]arrow.Field{{Name: "s", Type: data.DataType()}}, nil)
	rows := batch.Batch{Record: batch.NewRecord(schema, []arrow.Array{array.MakeFromData(data)}, 2)}
	checkSpillRoundTrip(t, budget, newSpillFile(t, batch.NewSpillDir(t.TempDir(), 0)), rows)
}

func TestSpillFilesHaveNoNameAndShareTheQuota(t *testing.T) {
	path := t.TempDir() + "/made/on/demand"
	dir := batch.NewSpillDir(path, 100)
	account := dir.Account()
	first, second := newSpillFile(t, dir), newSpillFile(t, account)
	if _, err := first.Append(make([]byte, 60)); err != nil {
		t.Fatal(err)
	}
	if names, err := os.ReadDir(path); err != nil || len(names) > 0 {
		t.Errorf("the folder holds %v, %v", names, err)
	}
	if _, err := second.Append(make([]byte, 41)); !errors.Is(err, batch.ErrSpillQuota) {
		t.Errorf("past the quota: %v", err)
	}
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := second.Append(make([]byte, 100)); err != nil {
		t.Errorf("after the first file is closed: %v", err)
	}
	if dir.Written() != 60 || account.Written() != 100 {
		t.Errorf("written %d and %d, want 60 and 100", dir.Written(), account.Written())
	}
}
