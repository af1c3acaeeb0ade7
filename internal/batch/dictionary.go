package batch

import (
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

// DictionaryID is equal for dictionaries that agree on every index both have,
// so it can key what is computed once for each entry. It stays valid after they are released.
type DictionaryID struct {
	buffers [3]*memory.Buffer // all of them, as arrays that differ may still share their offsets
	whole   arrow.ArrayData   // stands in where the buffers do not hold the values
	offset  int
}

// IdentifyDictionary returns the identity of the dictionary behind a dictionary array.
func IdentifyDictionary(column arrow.ArrayData) DictionaryID {
	values := column.Dictionary()
	if buffers := values.Buffers(); len(buffers) > 1 && buffers[1] != nil && len(values.Children()) == 0 {
		id := DictionaryID{offset: values.Offset()}
		copy(id.buffers[:], buffers)
		return id
	}
	return DictionaryID{whole: values}
}

// Indices returns the indices of a dictionary array, read-only, widened into *scratch if they are not int32.
// Those of null rows are arbitrary.
func Indices(column arrow.ArrayData, scratch *[]int32) []int32 {
	switch column.DataType().(*arrow.DictionaryType).IndexType.ID() {
	case arrow.INT32, arrow.UINT32:
		return Values[int32](column)
	case arrow.INT8, arrow.UINT8:
		return widen(Values[uint8](column), scratch)
	case arrow.INT16, arrow.UINT16:
		return widen(Values[uint16](column), scratch)
	}
	return widen(Values[uint64](column), scratch)
}

func widen[T uint8 | uint16 | uint64](narrow []T, scratch *[]int32) []int32 {
	wide := slices.Grow((*scratch)[:0], len(narrow))[:len(narrow)]
	for i, index := range narrow {
		wide[i] = int32(index)
	}
	*scratch = wide
	return wide
}

// Plain returns the values of a dictionary array, and any other array as it is.
// The caller releases the result in both cases.
func Plain(budget *Budget, column arrow.Array) arrow.Array {
	if column.DataType().ID() != arrow.DICTIONARY {
		column.Retain()
		return column
	}
	data := column.Data()
	var scratch []int32
	rows := Indices(data, &scratch)
	if column.NullN() > 0 {
		block := budget.Raw(len(rows) * arrow.Int32SizeBytes)
		defer budget.Free(block)
		marked := View[int32](block)
		valid := column.NullBitmapBytes()
		for i, index := range rows {
			marked[i] = index | (int32(bit(valid, data.Offset()+i)) - 1)
		}
		rows = marked
	}
	return adopt(take(budget, data.Dictionary(), rows))
}

// PlainRecord returns a record without dictionary columns. The caller releases both records.
func PlainRecord(budget *Budget, record arrow.Record) arrow.Record {
	columns := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		columns[i] = Plain(budget, column)
	}
	return NewRecord(record.Schema(), columns, int(record.NumRows()))
}

// indexedTypes are shared, as Arrow compares two that are not the same pointer by reflection.
var indexedTypes = func() map[arrow.DataType]*arrow.DictionaryType {
	types := map[arrow.DataType]*arrow.DictionaryType{}
	for _, t := range []arrow.DataType{
		arrow.BinaryTypes.String, arrow.BinaryTypes.Binary, arrow.PrimitiveTypes.Int32, arrow.PrimitiveTypes.Int64,
		arrow.PrimitiveTypes.Float32, arrow.PrimitiveTypes.Float64, arrow.PrimitiveTypes.Date32, arrow.FixedWidthTypes.Date32,
	} {
		types[t] = &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: t}
	}
	return types
}()

// IndexedType returns the type of a dictionary array with 32-bit indices.
func IndexedType(values arrow.DataType) *arrow.DictionaryType {
	if shared := indexedTypes[values]; shared != nil {
		return shared
	}
	return &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: values}
}
