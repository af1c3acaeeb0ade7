package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/commitlog"
	"ingest/internal/format/parquetread"
	"ingest/internal/format/parquetwrite"
	"ingest/internal/schema"
	"ingest/internal/storage"
)

// Statistics are published for so many columns that are not nested, with text cut to so many bytes.
const (
	statisticsColumns = 32
	statisticsBytes   = 64
)

// ErrNarrow means that a file holds a column in a type that a format cannot read as the present one.
var ErrNarrow = errors.New("it was written before a column's type was widened")

// File is a data file as its footer describes it.
type File struct {
	Path, Instant string
	Bytes, Rows   int64
	Partition     []any // a value for each of Table.Partitions: nil, or as a bound
	Columns       []Column
}

// Column is the statistics of one column of a file.
type Column struct {
	Index int // in the table's schema
	Nulls int64
	Bounds
}

// Bounds holds two values as parquetread.DecodeBound returns them, or two nils.
type Bounds struct{ Min, Max any }

// Include widens the bounds to hold a value.
func (b *Bounds) Include(value any) {
	if b.Min == nil || less(value, b.Min) {
		b.Min = value
	}
	if b.Max == nil || less(b.Max, value) {
		b.Max = value
	}
}

func less(a, b any) bool {
	switch a := a.(type) {
	case bool:
		return !a && b.(bool)
	case int64:
		return a < b.(int64)
	case float64:
		return a < b.(float64)
	case decimal128.Num:
		return a.Less(b.(decimal128.Num))
	}
	return a.(string) < b.(string)
}

// Describe reads a file's footer. Commits cannot stand in for it: other engines' and archived ones
// have no statistics, and none says in which types its files were written.
func (t Table) Describe(ctx context.Context, store storage.Store, format Format, data commitlog.DataFile) (file File, err error) {
	err = parquetread.With(ctx, store, data.Path, data.Bytes, func(footer *parquetread.File) (err error) {
		file, err = t.describe(format, data, footer)
		return err
	})
	return file, err
}

func (t Table) describe(format Format, data commitlog.DataFile, footer *parquetread.File) (File, error) {
	if !t.Reads(format, footer.Schema()) {
		return File{}, ErrNarrow
	}
	file := File{Path: data.Path, Instant: data.Instant, Bytes: data.Bytes, Rows: footer.Rows()}
	stored := schema.LocateStored(footer.Schema().Fields(), t.Schema.Fields())
	for _, index := range t.Partitions {
		switch column, known := statisticsOf(footer, stored[index]); {
		case known && (column.Nulls == file.Rows || column.Nulls == 0 && column.Min != nil && column.Min == column.Max && column.Min != ""):
			file.Partition = append(file.Partition, column.Min)
		default:
			return File{}, fmt.Errorf("its partition column %q has empty text or several values; change or delete those rows", t.Schema.Field(index).Name)
		}
	}
	described := 0
	for index, field := range t.Schema.Fields() {
		if arrow.IsNested(field.Type.ID()) || described == statisticsColumns && !slices.Contains(t.Partitions, index) {
			continue
		}
		described = min(described+1, statisticsColumns)
		if column, known := statisticsOf(footer, stored[index]); known {
			column.Index, column.Bounds = index, column.shortened(field.Type)
			file.Columns = append(file.Columns, column)
		}
	}
	return file, nil
}

// statisticsOf joins the row groups of a column, which is all null if the file lacks it.
func statisticsOf(footer *parquetread.File, stored int) (column Column, known bool) {
	if stored < 0 {
		return Column{Nulls: footer.Rows()}, true
	}
	bounded := true
	for group := range footer.RowGroups() {
		nulls, known := footer.Nulls(group, stored)
		if !known {
			return Column{}, false
		}
		column.Nulls += nulls
		if stats := footer.Stats(group, stored); stats.Min != nil && stats.Max != nil {
			column.Include(stats.Min)
			column.Include(stats.Max)
		} else if !stats.AllNull {
			bounded = false
		}
	}
	if !bounded {
		column.Bounds = Bounds{}
	}
	return column, true
}

func (b Bounds) shortened(t arrow.DataType) Bounds {
	text, isText := b.Min.(string)
	if !isText {
		return b
	}
	least, most := parquetwrite.Shorten([]byte(text), []byte(b.Max.(string)), statisticsBytes, t.ID() == arrow.STRING)
	if most == nil {
		return Bounds{}
	}
	return Bounds{string(least), string(most)}
}

// Reads reports whether the format's readers can read files of some schema as the table's.
// A partition column must not change at all, as its values are also in the metadata.
func (t Table) Reads(format Format, stored *arrow.Schema) bool {
	for _, index := range t.Partitions {
		if !follows(nil, stored.Fields(), []arrow.Field{t.Schema.Field(index)}, true) {
			return false
		}
	}
	return follows(format, stored.Fields(), t.Schema.Fields(), true)
}

func follows(format Format, stored, present []arrow.Field, named bool) bool {
	places := []int{0, 1}[:min(len(present), 2)] // of an element, or of a key and a value
	if named {
		places = schema.LocateStored(stored, present)
	}
	for i, at := range places {
		if at < 0 {
			continue
		}
		was, is := schema.Logical(stored[at].Type), present[i].Type
		if arrow.IsNested(is.ID()) {
			if was.ID() != is.ID() || !follows(format, schema.Children(was), schema.Children(is), is.ID() == arrow.STRUCT) {
				return false
			}
		} else if !arrow.TypeEqual(was, is) && (format == nil || !format.Follows(was, is)) {
			return false
		}
	}
	return true
}
