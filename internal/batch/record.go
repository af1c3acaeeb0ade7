package batch

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
)

// NewRecord builds a record with the names of schema and the types of columns, which may be
// dictionary arrays. It takes over the caller's hold on each column.
func NewRecord(schema *arrow.Schema, columns []arrow.Array, rows int) arrow.Record {
	if len(columns) != schema.NumFields() && len(columns)+rows > 0 {
		panic(fmt.Sprintf("batch: %d columns for %d fields", len(columns), schema.NumFields()))
	}
	var fields []arrow.Field
	for i, column := range columns {
		if column.Len() < rows {
			panic(fmt.Sprintf("batch: column %d has %d of %d rows", i, column.Len(), rows))
		}
		if declared, actual := schema.Field(i).Type, column.DataType(); declared != actual && !arrow.TypeEqual(declared, actual) {
			if fields == nil {
				fields = schema.Fields()
			}
			fields[i].Type = actual
		}
	}
	if fields != nil {
		metadata := schema.Metadata()
		schema = arrow.NewSchema(fields, &metadata)
	}
	r := &record{schema: schema, columns: slices.Clone(columns), rows: int64(rows)}
	r.holders.Store(1)
	return r
}

// record stands in for Arrow's own, whose constructor compares dictionary types by reflection.
// In a small batch that costs as much as parsing it.
type record struct {
	holders atomic.Int64
	schema  *arrow.Schema
	columns []arrow.Array
	rows    int64
}

func (r *record) Schema() *arrow.Schema    { return r.schema }
func (r *record) NumRows() int64           { return r.rows }
func (r *record) NumCols() int64           { return int64(len(r.columns)) }
func (r *record) Columns() []arrow.Array   { return r.columns }
func (r *record) Column(i int) arrow.Array { return r.columns[i] }
func (r *record) ColumnName(i int) string  { return r.schema.Field(i).Name }
func (r *record) Retain()                  { r.holders.Add(1) }

func (r *record) Release() {
	if r.holders.Add(-1) == 0 {
		for _, column := range r.columns {
			column.Release()
		}
		r.columns = nil
	}
}

func (r *record) NewSlice(from, to int64) arrow.Record {
	columns := make([]arrow.Array, len(r.columns))
	for i, column := range r.columns {
		columns[i] = array.NewSlice(column, from, to)
	}
	return NewRecord(r.schema, columns, int(to-from))
}

func (r *record) SetColumn(i int, column arrow.Array) (arrow.Record, error) {
	theirs := r.standard()
	defer theirs.Release()
	return theirs.SetColumn(i, column)
}

func (r *record) MarshalJSON() ([]byte, error) {
	theirs := r.standard()
	defer theirs.Release()
	return theirs.MarshalJSON()
}

func (r *record) String() string {
	theirs := r.standard()
	defer theirs.Release()
	return fmt.Sprint(theirs)
}

func (r *record) standard() arrow.Record { return array.NewRecord(r.schema, r.columns, r.rows) }
