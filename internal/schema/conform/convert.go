// Package conform converts columns and batches to other types.
//   - Unless rounding is asked for, a value either stays the same value or is reported.
//   - Columns and struct fields match by name, and a missing one is null.
//   - A column that has the right type is not copied, and a dictionary is converted once.
package conform

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/textvalue"
)

// Options says how to convert. Only Budget is required.
type Options struct {
	Budget *batch.Budget
	// Zone is that of timestamps that have none; nil is UTC.
	Zone *time.Location
	// DateOrder says how to read text such as 01/02/2024.
	DateOrder textvalue.DateOrder
	// Round converts as CAST does: numbers are rounded, halves away from zero, and times are cut.
	Round bool
	// Declared lists the columns whose type the user chose.
	// They also take 007 as 7, the nearest float and whole microseconds.
	Declared *arrow.Schema
	// Untrusted checks what a file's types promise: that text is UTF-8, and that decimals keep to their precision.
	Untrusted bool
	// Stored means that the source is a data file of the table, which knows only the safe names.
	Stored bool
	// IgnoreUnknown drops the columns and struct fields that the target lacks.
	IgnoreUnknown bool
	Reject        batch.Reject
}

// Failure is a value that could not be converted.
type Failure struct {
	Row           int
	Value, Reason string
	field         string // the path below the column, with a leading dot
	malformed     bool   // no other type would take it
}

// UnknownColumnError is a column or struct field that the target lacks.
type UnknownColumnError struct{ Column string }

func (e *UnknownColumnError) Error() string {
	return fmt.Sprintf("column %q has no place to go", e.Column)
}

// TypeError says that no value of one type could become one of another.
type TypeError struct {
	column   string
	from, to arrow.DataType
}

func (e *TypeError) Error() string {
	from, to := schema.TypeName(e.from), schema.TypeName(e.to)
	if e.column == "" {
		return fmt.Sprintf("%s cannot be converted to %s", from, to)
	}
	return fmt.Sprintf("column %q is %s, which cannot be converted to %s; cast it, or rename it, with --select", e.column, from, to)
}

// Converter converts arrays to one type. It is safe for concurrent use.
type Converter struct {
	to arrow.DataType
	rules
	dictionaries dictionaryCache
}

type rules struct {
	Options
	declared bool
}

// NewConverter fails if no value of one type could become one of the other.
func NewConverter(from, to arrow.DataType, opts Options) (*Converter, error) {
	c := &Converter{to: to, Options: opts, declared: opts.Round}
	return c, c.check(from, to, "", new([]string))
}

// Convert returns the converted column, which is a dictionary array only if the given one is.
// Values that do not fit become null, and are listed by ascending row.
func (c *Converter) Convert(column arrow.Array) (arrow.Array, []Failure) {
	if dictionary, ok := column.(*array.Dictionary); ok {
		return c.convertDictionary(dictionary)
	}
	return c.convert(column, c.to)
}

// check finds what the types alone rule out, and adds the struct fields that from lacks to missing.
func (r *rules) check(from, to arrow.DataType, path string, missing *[]string) error {
	from = schema.Logical(from)
	sources, targets := schema.Children(from), schema.Children(to)
	switch {
	case from.ID() == arrow.NULL || to.ID() == arrow.STRING:
		return nil
	case from.ID() == arrow.STRUCT && to.ID() == arrow.STRUCT:
		_, err := r.checkFields(sources, targets, path+".", missing)
		return err
	case kindOf(from) == listKind && kindOf(to) == listKind, from.ID() == arrow.MAP && to.ID() == arrow.MAP:
		for i := range sources {
			if err := r.check(sources[i].Type, targets[i].Type, path, missing); err != nil {
				return err
			}
		}
		return nil
	case r.convertible(kindOf(from), kindOf(to)):
		return nil
	}
	return &TypeError{column: path, from: from, to: to}
}

// checkFields returns the index among sources of each target, or -1.
func (r *rules) checkFields(sources, targets []arrow.Field, prefix string, missing *[]string) ([]int, error) {
	from := r.locate(sources, targets)
	used := make([]bool, len(sources))
	for i, target := range targets {
		name := prefix + schema.OriginalName(target)
		if from[i] < 0 {
			*missing = append(*missing, name)
			continue
		}
		used[from[i]] = true
		if err := r.check(sources[from[i]].Type, target.Type, name, missing); err != nil {
			return nil, err
		}
	}
	if unknown := slices.Index(used, false); unknown >= 0 && !r.IgnoreUnknown {
		return nil, &UnknownColumnError{Column: prefix + schema.OriginalName(sources[unknown])}
	}
	return from, nil
}

func (r *rules) locate(sources, targets []arrow.Field) []int {
	if r.Stored {
		return schema.LocateStored(sources, targets)
	}
	return schema.Locate(sources, targets)
}

// kind groups the types that convert alike.
type kind int

const (
	otherKind kind = iota
	booleanKind
	numberKind
	textKind
	bytesKind
	timeKind
	listKind
)

func kindOf(t arrow.DataType) kind {
	switch id := t.ID(); id {
	case arrow.BOOL:
		return booleanKind
	case arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW:
		return textKind
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		return bytesKind
	case arrow.DATE32, arrow.DATE64, arrow.TIMESTAMP:
		return timeKind
	case arrow.LIST, arrow.LARGE_LIST, arrow.FIXED_SIZE_LIST, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW:
		return listKind
	default:
		if arrow.IsInteger(id) || arrow.IsFloating(id) || id == arrow.FLOAT16 || arrow.IsDecimal(id) {
			return numberKind
		}
		return otherKind
	}
}

func (r *rules) convertible(from, to kind) bool {
	switch {
	case to == otherKind || to == listKind:
		return false
	case from == to || from == textKind:
		return true
	}
	return from == numberKind && to == booleanKind || from == booleanKind && to == numberKind && r.Round
}

// convert never returns a dictionary array.
func (r *rules) convert(column arrow.Array, to arrow.DataType) (arrow.Array, []Failure) {
	switch a := column.(type) {
	case *array.Null:
		return nulls(r.Budget, to, a.Len()), nil
	case array.ExtensionArray:
		return r.convert(a.Storage(), to)
	case *array.Dictionary:
		entries, failures := r.convert(a.Dictionary(), to)
		defer entries.Release()
		return r.expand(entries, failures, entryRows(a))
	case *array.RunEndEncoded:
		entries, failures := r.convert(a.Values(), to)
		defer entries.Release()
		rows := make([]int32, a.Len())
		for i := range rows {
			rows[i] = int32(a.GetPhysicalIndex(i))
		}
		return r.expand(entries, failures, rows)
	}
	if r.fitsAsIs(column, to) {
		column.Retain()
		return column, nil
	}
	switch to := to.(type) {
	case *arrow.StructType:
		return r.toStruct(column.(*array.Struct), to)
	case arrow.ListLikeType:
		return r.toList(column.(array.ListLike), to)
	}
	return r.toLeaf(column, to)
}

func nulls(budget *batch.Budget, t arrow.DataType, n int) arrow.Array {
	builder := array.NewBuilder(budget, t)
	defer builder.Release()
	builder.AppendNulls(n)
	return builder.NewArray()
}

// firstIn returns the first of the sorted failures in the rows from start up to end.
func firstIn(failures []Failure, start, end int) (Failure, bool) {
	i, _ := slices.BinarySearchFunc(failures, start, func(f Failure, row int) int { return cmp.Compare(f.Row, row) })
	if i == len(failures) || failures[i].Row >= end {
		return Failure{}, false
	}
	return failures[i], true
}

// firstOfEachRow sorts failures by row, and keeps one a row.
func firstOfEachRow(failures []Failure) []Failure {
	slices.SortStableFunc(failures, func(a, b Failure) int { return cmp.Compare(a.Row, b.Row) })
	return slices.CompactFunc(failures, func(a, b Failure) bool { return a.Row == b.Row })
}
