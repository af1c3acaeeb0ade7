package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

// slot is one entry of a leaf column. Its value is nil, an int64, a float64, a string, or a decimal's *big.Int.
type slot struct {
	rep, def int
	value    any
}

func compareValues(a, b any) int {
	switch a := a.(type) {
	case int64:
		return big.NewInt(a).Cmp(big.NewInt(b.(int64)))
	case float64:
		return big.NewFloat(a).Cmp(big.NewFloat(b.(float64)))
	case string:
		return strings.Compare(a, b.(string))
	}
	return a.(*big.Int).Cmp(b.(*big.Int))
}

func (s slot) equal(other slot) bool {
	if a, ok := s.value.(*big.Int); ok && other.value != nil && compareValues(a, other.value) == 0 {
		s.value, other.value = nil, nil
	}
	return s == other
}

// model shreds rows one value at a time, as the format's specification describes it.
type model struct{ leaves [][]slot }

func (m *model) add(budget *batch.Budget, record arrow.Record) {
	plain := batch.PlainRecord(budget, record)
	defer plain.Release()
	for row := range int(plain.NumRows()) {
		leaf := 0
		for _, column := range plain.Columns() {
			leaf = m.walk(column, row, leaf, 0, 0, 0, 1)
		}
	}
}

func (m *model) put(leaf int, s slot) int {
	if leaf == len(m.leaves) {
		m.leaves = append(m.leaves, nil)
	}
	m.leaves[leaf] = append(m.leaves[leaf], s)
	return leaf + 1
}

func (m *model) absent(t arrow.DataType, leaf, rep, def int) int {
	children := schema.Children(t)
	if len(children) == 0 {
		return m.put(leaf, slot{rep, def, nil})
	}
	for _, child := range children {
		leaf = m.absent(child.Type, leaf, rep, def)
	}
	return leaf
}

func (m *model) walk(column arrow.Array, row, leaf, rep, def, depth, optional int) (next int) {
	if column.IsNull(row) {
		return m.absent(column.DataType(), leaf, rep, def)
	}
	def += optional
	switch a := column.(type) {
	case array.ListLike:
		start, end := a.ValueOffsets(row)
		if start == end {
			return m.absent(a.DataType(), leaf, rep, def)
		}
		for i := int(start); i < int(end); i, rep = i+1, depth+1 {
			if pairs, ok := a.(*array.Map); ok {
				next = m.walk(pairs.Items(), i, m.walk(pairs.Keys(), i, leaf, rep, def+1, depth+1, 0), rep, def+1, depth+1, 1)
			} else {
				next = m.walk(a.ListValues(), i, leaf, rep, def+1, depth+1, 1)
			}
		}
		return next
	case *array.Struct:
		for i := range a.NumField() {
			leaf = m.walk(a.Field(i), row, leaf, rep, def, depth, 1)
		}
		return leaf
	}
	return m.put(leaf, slot{rep, def, scalar(column, row)})
}

func scalar(column arrow.Array, row int) any {
	switch a := column.(type) {
	case *array.Boolean:
		return map[bool]int64{true: 1}[a.Value(row)]
	case *array.Int32, *array.Date32:
		return int64(batch.Values[int32](a.Data())[row])
	case *array.Int64, *array.Timestamp:
		return batch.Values[int64](a.Data())[row]
	case *array.Float32:
		return float64(a.Value(row))
	case *array.Float64:
		return a.Value(row)
	case *array.Decimal128:
		return a.Value(row).BigInt()
	case *array.Binary:
		return string(a.Value(row))
	}
	return strings.Clone(column.(*array.String).Value(row))
}

func plainValue(physical format.Type, b []byte) any {
	switch physical {
	case format.Boolean:
		return int64(b[0])
	case format.Int32:
		return int64(int32(binary.LittleEndian.Uint32(b)))
	case format.Int64:
		return int64(binary.LittleEndian.Uint64(b))
	case format.Float:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	case format.Double:
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	case format.ByteArray:
		return string(b)
	}
	n := new(big.Int).SetBytes(b)
	return n.Sub(n, new(big.Int).Lsh(big.NewInt(int64(b[0]>>7)), uint(8*len(b))))
}

func open(t *testing.T, data []byte) *parquet.File {
	t.Helper()
	file, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// readChunk decodes one column chunk with parquet-go.
func readChunk(t *testing.T, file *parquet.File, group, leaf int) (slots []slot) {
	t.Helper()
	physical := file.Metadata().RowGroups[group].Columns[leaf].MetaData.Type
	reader := parquet.NewColumnChunkValueReader(file.RowGroups()[group].ColumnChunks()[leaf])
	defer func() { _ = reader.Close() }()
	for values := make([]parquet.Value, 256); ; {
		n, err := reader.ReadValues(values)
		for _, v := range values[:n] {
			s := slot{rep: v.RepetitionLevel(), def: v.DefinitionLevel()}
			if !v.IsNull() {
				s.value = plainValue(physical, v.Bytes())
			}
			slots = append(slots, s)
		}
		if errors.Is(err, io.EOF) {
			return slots
		} else if err != nil {
			t.Fatalf("row group %d, column %d: %v", group, leaf, err)
		}
	}
}

// check compares a file with the model: every level, value and statistic.
func (m *model) check(t *testing.T, data []byte) {
	t.Helper()
	file := open(t, data)
	for leaf, want := range m.leaves {
		var got []slot
		for group, entry := range file.Metadata().RowGroups {
			slots := readChunk(t, file, group, leaf)
			if meta := &entry.Columns[leaf].MetaData; describeStatistics(meta) != describeSlots(slots) {
				t.Fatalf("%v has the statistics %s, want %s", meta.PathInSchema, describeStatistics(meta), describeSlots(slots))
			}
			if slices.Contains(entry.Columns[leaf].MetaData.Encoding, format.DeltaLengthByteArray) {
				t.Fatal("Spark 3.5 misreads DELTA_LENGTH_BYTE_ARRAY")
			}
			got = append(got, slots...)
		}
		if !slices.EqualFunc(got, want, slot.equal) {
			t.Fatalf("column %d has %d slots, want %d:\n%.300s\n%.300s", leaf, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
		}
	}
}

func describe(slots, nulls int64, least, most any) string {
	if f, ok := least.(float64); ok && f == 0 {
		least = 0.0
	}
	return fmt.Sprintf("%d slots, %d null, %v to %v", slots, nulls, least, most)
}

func describeStatistics(meta *format.ColumnMetaData) string {
	if s := meta.Statistics; s.MinValue != nil {
		return describe(meta.NumValues, s.NullCount, plainValue(meta.Type, s.MinValue), plainValue(meta.Type, s.MaxValue))
	}
	return describe(meta.NumValues, meta.Statistics.NullCount, nil, nil)
}

func describeSlots(slots []slot) string {
	var present []any
	for _, s := range slots {
		if s.value != nil {
			present = append(present, s.value)
		}
	}
	var least, most any
	if len(present) > 0 {
		least, most = slices.MinFunc(present, compareValues), slices.MaxFunc(present, compareValues)
	}
	return describe(int64(len(slots)), int64(len(slots)-len(present)), least, most)
}
