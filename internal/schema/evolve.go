package schema

import (
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
)

// ClashError says that a column has two types, and that the table cannot change from one to the other in place.
type ClashError struct {
	Column       string
	Table, Input arrow.DataType
}

func (e *ClashError) Error() string {
	return fmt.Sprintf("column %q is %s in the input and %s in the table, and Hudi's readers cannot follow that change; cast or rename it",
		e.Column, TypeName(e.Input), TypeName(e.Table))
}

// Merge returns table with all that other adds: columns, struct fields, bigint for int and wider
// decimals. Any other difference in type is a *ClashError. Both schemas are storable. The fields of
// table keep their places, names and ids; new ones follow, with safe names and the next ids.
func Merge(table, other *arrow.Schema) (*arrow.Schema, error) {
	var clash error
	merged := merge(table, other, func(e *ClashError) {
		if clash == nil {
			clash = e
		}
	})
	if clash != nil {
		return nil, clash
	}
	return merged, nil
}

// Evolve is Merge for an input whose values are yet to be converted:
// where the types clash the table's stands, and each value either fits it or is a bad row.
func Evolve(table, input *arrow.Schema) *arrow.Schema {
	return merge(table, input, func(*ClashError) {})
}

func merge(table, other *arrow.Schema, clash func(*ClashError)) *arrow.Schema {
	merged := arrow.NewSchema(mergeFields(table.Fields(), other.Fields(), "", clash), nil)
	if Equal(merged, table) {
		return table
	}
	return AssignIDs(merged)
}

func mergeFields(fields, others []arrow.Field, path string, clash func(*ClashError)) []arrow.Field {
	settled := len(fields)
	for i, at := range Match(fields, OriginalNames(others)) {
		if at < 0 {
			fields = append(fields, mapFields(others[i:i+1], func(f arrow.Field) arrow.Field { return WithFieldID(f, 0) })...)
			continue
		}
		fields[at].Type = mergeTypes(fields[at].Type, others[i].Type, childPath(path, &arrow.StructType{}, fields[at]), clash)
	}
	return safeNames(fields, settled)
}

func mergeTypes(table, other arrow.DataType, path string, clash func(*ClashError)) arrow.DataType {
	children, others := Children(table), Children(other)
	switch {
	case table.ID() == arrow.STRUCT && other.ID() == arrow.STRUCT:
		return WithChildren(table, mergeFields(children, others, path, clash))
	case table.ID() == other.ID() && len(children) > 0:
		for i := range children {
			children[i].Type = mergeTypes(children[i].Type, others[i].Type, path, clash)
		}
		return WithChildren(table, children)
	}
	if wider := widerLeaf(table, other); wider != nil {
		return wider
	}
	clash(&ClashError{Column: path, Table: table, Input: other})
	return table
}

// widerLeaf returns a type as which readers can read files of both types, or nil.
func widerLeaf(a, b arrow.DataType) arrow.DataType {
	switch {
	case arrow.TypeEqual(a, b), a.ID() == arrow.INT64 && b.ID() == arrow.INT32:
		return a
	case a.ID() == arrow.INT32 && b.ID() == arrow.INT64:
		return b
	case a.ID() == arrow.DECIMAL128 && b.ID() == arrow.DECIMAL128:
		x, y := a.(*arrow.Decimal128Type), b.(*arrow.Decimal128Type)
		scale := max(x.Scale, y.Scale)
		if precision := max(x.Precision-x.Scale, y.Precision-y.Scale) + scale; precision <= MaxPrecision {
			return Decimal(precision, scale)
		}
	}
	return nil
}

// Holds reports whether files written with one schema read correctly in a table:
// each of their fields is there, with the same names and id, and the same or a wider type.
func Holds(table, written *arrow.Schema) bool { return holds(table.Fields(), written.Fields()) }

func holds(fields, written []arrow.Field) bool {
	byName := make(map[string]arrow.Field, len(fields))
	for _, f := range fields {
		byName[f.Name] = f
	}
	for _, w := range written {
		if f, ok := byName[w.Name]; !ok || OriginalName(f) != OriginalName(w) || !holdsField(f, w) {
			return false
		}
	}
	return true
}

func holdsField(f, written arrow.Field) bool {
	children := Children(f.Type)
	switch {
	case FieldID(written) != 0 && FieldID(f) != FieldID(written):
		return false
	case len(children) == 0:
		return arrow.TypeEqual(widerLeaf(f.Type, written.Type), f.Type)
	case f.Type.ID() != written.Type.ID():
		return false
	case f.Type.ID() == arrow.STRUCT:
		return holds(children, Children(written.Type))
	}
	return slices.EqualFunc(children, Children(written.Type), holdsField)
}

// Revert returns table with the past type of each field that no longer holds it. Later fields stay, with their ids.
func Revert(table, past *arrow.Schema) *arrow.Schema {
	return arrow.NewSchema(revertFields(table.Fields(), past.Fields()), nil)
}

func revertFields(fields, past []arrow.Field) []arrow.Field {
	for _, p := range past {
		switch at := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == p.Name }); {
		case at < 0:
			fields = append(fields, p)
		case holdsField(fields[at], p):
		case fields[at].Type.ID() == arrow.STRUCT && p.Type.ID() == arrow.STRUCT:
			fields[at].Type = WithChildren(fields[at].Type, revertFields(Children(fields[at].Type), Children(p.Type)))
		default:
			fields[at] = p
		}
	}
	return fields
}

// Equal reports whether two schemas have the same names and types in the same order. Metadata does not count.
func Equal(a, b *arrow.Schema) bool { return sameFields(a.Fields(), b.Fields()) }

func sameFields(a, b []arrow.Field) bool {
	return slices.EqualFunc(a, b, func(x, y arrow.Field) bool { return x.Name == y.Name && SameType(x.Type, y.Type) })
}

// SameType reports whether two types hold the same values in the same way.
// Metadata, nullability and the name of a list's element do not count.
func SameType(a, b arrow.DataType) bool {
	children := Children(a)
	switch {
	case a.ID() != b.ID():
		return false
	case a.ID() == arrow.STRUCT:
		return sameFields(children, Children(b))
	case a.ID() == arrow.LIST || a.ID() == arrow.MAP:
		return slices.EqualFunc(children, Children(b), func(x, y arrow.Field) bool { return SameType(x.Type, y.Type) })
	}
	return arrow.TypeEqual(a, b)
}
