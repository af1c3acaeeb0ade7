package batchtest

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// Column is a name and type as --schema has them, and values in JSON.
type Column struct{ Definition, Values string }

// Table returns a batch of the given columns, on lines from 2 of in.csv. It needs no release.
func Table(t testing.TB, columns ...Column) batch.Batch {
	t.Helper()
	var definitions []string
	for _, column := range columns {
		definitions = append(definitions, column.Definition)
	}
	s, err := schema.Parse(strings.Join(definitions, ", "))
	if err != nil {
		t.Fatal(err)
	}
	arrays := make([]arrow.Array, len(columns))
	for i, column := range columns {
		values := strings.NewReader("[" + column.Values + "]")
		if arrays[i], _, err = array.FromJSON(memory.DefaultAllocator, s.Field(i).Type, values, array.WithUseNumber()); err != nil {
			t.Fatalf("%s: %v", column.Definition, err)
		}
	}
	rows := arrays[0].Len()
	for _, values := range arrays {
		rows = min(rows, values.Len())
	}
	for i, values := range arrays {
		if values.Len() != rows {
			t.Fatalf("%s has %d values, want %d", columns[i].Definition, values.Len(), rows)
		}
	}
	return batch.Batch{Record: batch.NewRecord(s, arrays, rows), Origin: &batch.Origin{Name: "in.csv"}, Lines: batch.Lines{First: 2}}
}

// unlimited allocates what tests leave to the garbage collector.
var unlimited = batch.NewBudget(0)

// Draw returns rows whose values are drawn from those of the columns, each independently.
// Its first column, id, counts the rows.
func Draw(t testing.TB, random *rand.Rand, rows int, columns ...Column) batch.Batch {
	t.Helper()
	ids := array.NewInt64Builder(memory.DefaultAllocator)
	for id := range rows {
		ids.Append(int64(id))
	}
	fields, arrays := []arrow.Field{schema.NewField("id", ids.Type())}, []arrow.Array{ids.NewArray()}
	for _, column := range columns {
		choices, picks := Table(t, column), make([]int32, rows)
		for i := range picks {
			picks[i] = random.Int32N(int32(choices.Rows()))
		}
		fields = append(fields, choices.Record.Schema().Field(0))
		arrays = append(arrays, batch.TakeArray(unlimited, choices.Record.Column(0), picks))
	}
	record := batch.NewRecord(arrow.NewSchema(fields, nil), arrays, rows)
	return batch.Batch{Record: record, Origin: &batch.Origin{Name: "in.csv"}, Lines: batch.Lines{First: 2}}
}

// Scatter cuts rows into batches of up to most rows, laid out in every way that a step may meet:
// as slices, as copies in the budget, and with dictionaries. The caller releases them.
func Scatter(budget *batch.Budget, random *rand.Rand, whole batch.Batch, most int) []batch.Batch {
	coded := make([]arrow.Array, whole.Record.NumCols())
	for i, column := range whole.Record.Columns() {
		coded[i] = withDictionary(column)
	}
	layouts := []batch.Batch{whole, whole, whole}
	layouts[1].Record = batch.NewRecord(whole.Record.Schema(), coded, whole.Rows())
	layouts[2].Record = layouts[1].Record
	var parts []batch.Batch
	for from, layout := 0, random.IntN(3); from < whole.Rows(); {
		to := min(from+1+random.IntN(most), whole.Rows())
		if random.IntN(8) == 0 {
			layout = random.IntN(3)
		}
		part := batch.Slice(layouts[layout], from, to)
		if random.IntN(2) == 0 {
			rows := make([]int32, to-from)
			for i := range rows {
				rows[i] = int32(i)
			}
			slice := part
			part = batch.Take(budget, slice, rows)
			slice.Release()
		}
		part.Seq = int64(len(parts))
		parts, from = append(parts, part), to
	}
	return parts
}

func withDictionary(column arrow.Array) arrow.Array {
	if len(schema.Children(column.DataType())) > 0 {
		column.Retain()
		return column
	}
	indices, text := array.NewInt32Builder(memory.DefaultAllocator), valuetext.JSON(column)
	codes, firstRows := map[string]int32{}, []int32{}
	for row := range column.Len() {
		if column.IsNull(row) {
			indices.AppendNull()
			continue
		}
		value := string(text(nil, row))
		if _, ok := codes[value]; !ok {
			codes[value], firstRows = int32(len(firstRows)), append(firstRows, int32(row))
		}
		indices.Append(codes[value])
	}
	kind := &arrow.DictionaryType{IndexType: indices.Type(), ValueType: column.DataType()}
	return array.NewDictionaryArray(kind, indices.NewArray(), batch.TakeArray(unlimited, column, firstRows))
}

// Values returns each value of a column in JSON.
func Values(column arrow.Array) []string {
	values, text := make([]string, column.Len()), valuetext.JSON(column)
	for row := range values {
		values[row] = string(text(nil, row))
	}
	return values
}

// Lines returns each row as its values in JSON, with a space between them.
func Lines(b batch.Batch) []string {
	rows := make([]string, b.Rows())
	for i, column := range b.Record.Columns() {
		for row, value := range Values(column) {
			if i > 0 {
				rows[row] += " "
			}
			rows[row] += value
		}
	}
	return rows
}
