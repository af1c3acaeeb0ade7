package batch

import (
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
)

// Slice returns the rows from up to to of a batch without a copy. The caller releases both batches.
func Slice(b Batch, from, to int) Batch {
	b.Record = b.Record.NewSlice(int64(from), int64(to))
	if b.Lines.Each != nil {
		b.Lines = Lines{Each: b.Lines.Each[from:to]}
	} else if b.Lines.First != 0 {
		b.Lines.First += int64(from)
	}
	return b
}

// Concat joins one or more batches of one schema under the Seq of the first. Origin and lines survive
// if all share an origin, and so does a dictionary that all share. The caller releases every batch.
func Concat(budget *Budget, batches []Batch) (Batch, error) {
	joined := batches[0]
	if len(batches) == 1 {
		joined.Retain()
		return joined, nil
	}
	rows, hasLines, oneOrigin := 0, false, true
	for _, b := range batches {
		rows += b.Rows()
		hasLines = hasLines || b.Lines.Each != nil || b.Lines.First != 0
		oneOrigin = oneOrigin && b.Origin == joined.Origin
	}
	schema := joined.Record.Schema()
	columns, parts := make([]arrow.Array, 0, schema.NumFields()), make([]arrow.Array, len(batches))
	for i := range schema.NumFields() {
		for j, b := range batches {
			parts[j] = b.Record.Column(i)
		}
		column, err := ConcatArrays(budget, parts)
		if err != nil {
			releaseAll(columns)
			return Batch{}, fmt.Errorf("join column %q: %w", schema.Field(i).Name, err)
		}
		columns = append(columns, column)
	}
	joined.Record, joined.Lines = NewRecord(schema, columns, rows), Lines{}
	if !oneOrigin {
		joined.Origin = nil
	} else if hasLines {
		joined.Lines.Each = make([]int64, 0, rows)
		for _, b := range batches {
			for row := range b.Rows() {
				joined.Lines.Each = append(joined.Lines.Each, b.Lines.Of(row))
			}
		}
	}
	return joined, nil
}

// ConcatArrays is Concat for one or more arrays of one logical type.
func ConcatArrays(budget *Budget, parts []arrow.Array) (arrow.Array, error) {
	dictionary := sharedDictionary(parts)
	filled := make([]arrow.Array, 0, len(parts))
	defer func() { releaseAll(filled) }()
	for _, part := range parts {
		switch {
		case part.Len() == 0:
		case dictionary != nil:
			data := part.Data()
			indexType := data.DataType().(*arrow.DictionaryType).IndexType
			filled = append(filled, adopt(array.NewData(indexType, data.Len(), data.Buffers(), nil, data.NullN(), data.Offset())))
		default:
			filled = append(filled, Plain(budget, part))
		}
	}
	if len(filled) == 0 {
		parts[0].Retain()
		return parts[0], nil
	}
	joined, err := array.Concatenate(filled, budget)
	if err != nil || dictionary == nil {
		return joined, err
	}
	defer joined.Release()
	data := array.NewData(parts[0].DataType(), joined.Len(), joined.Data().Buffers(), nil, joined.NullN(), 0)
	data.SetDictionary(dictionary)
	return adopt(data), nil
}

// sharedDictionary returns the longest state of the dictionary that all parts use, or nil.
func sharedDictionary(parts []arrow.Array) arrow.ArrayData {
	var longest arrow.ArrayData
	for _, part := range parts {
		data := part.Data()
		if data.DataType().ID() != arrow.DICTIONARY || !arrow.TypeEqual(data.DataType(), parts[0].DataType()) ||
			IdentifyDictionary(data) != IdentifyDictionary(parts[0].Data()) {
			return nil
		}
		if longest == nil || data.Dictionary().Len() > longest.Len() {
			longest = data.Dictionary()
		}
	}
	return longest
}

func releaseAll(columns []arrow.Array) {
	for _, column := range columns {
		column.Release()
	}
}
