package schema

import (
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
)

// Limits of a schema.
const (
	MaxPrecision = 38 // digits of a decimal
	MaxDepth     = 64 // lists, maps and structs within one another
)

// The two kinds of timestamp that a table can hold.
var (
	Timestamp      arrow.DataType = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	LocalTimestamp arrow.DataType = &arrow.TimestampType{Unit: arrow.Microsecond}
)

// Decimal returns the type decimal(precision, scale).
func Decimal(precision, scale int32) arrow.DataType {
	return &arrow.Decimal128Type{Precision: precision, Scale: scale}
}

// ListOf returns a list of nullable elements that keep the metadata of element.
func ListOf(element arrow.Field) arrow.DataType {
	element.Name, element.Nullable = "element", true
	return arrow.ListOfField(element)
}

// Children returns the fields of a struct, the element of a list, or the key and value of a map.
func Children(t arrow.DataType) []arrow.Field {
	switch t := t.(type) {
	case *arrow.StructType:
		return t.Fields()
	case *arrow.MapType:
		return []arrow.Field{t.KeyField(), t.ItemField()}
	case arrow.ListLikeType:
		return []arrow.Field{t.ElemField()}
	}
	return nil
}

// WithChildren returns a struct, list or map like t with other Children. Any other type is returned as it is.
func WithChildren(t arrow.DataType, children []arrow.Field) arrow.DataType {
	switch t.(type) {
	case *arrow.StructType:
		return arrow.StructOf(children...)
	case *arrow.MapType:
		return arrow.MapOfWithMetadata(children[0].Type, children[0].Metadata, children[1].Type, children[1].Metadata)
	case arrow.ListLikeType:
		return ListOf(children[0])
	}
	return t
}

// Storable returns the schema of a table that can hold every value of s: storable types and safe names.
func Storable(s *arrow.Schema) (*arrow.Schema, error) {
	fields := s.Fields()
	for i, f := range fields {
		var err error
		if fields[i], err = StorableField(f); err != nil {
			return nil, err
		}
	}
	return SafeNames(arrow.NewSchema(fields, nil)), nil
}

// StorableField gives f the type in which a table holds its values, or says why there is none.
// Names stay as they are, and ids, which belong to some other table, are dropped.
// Nanoseconds become microseconds: only the values can show whether that loses anything.
func StorableField(f arrow.Field) (arrow.Field, error) {
	return storableField(f, OriginalName(f), 0)
}

func storableField(f arrow.Field, path string, depth int) (arrow.Field, error) {
	stored := WithOriginalName(NewField(f.Name, nil), OriginalName(f))
	source := Logical(f.Type)
	if timestamp, ok := source.(*arrow.TimestampType); ok && (timestamp.TimeZone == "" || HadNoZone(f)) {
		stored = WithNoZone(stored)
	}
	if stored.Type = storableLeaf(source); stored.Type != nil {
		return stored, nil
	}
	children := Children(source)
	if len(children) == 0 {
		return f, fmt.Errorf("column %q has the type %s, which a Hudi table cannot hold; to store it as text, give it the type string in --schema", path, TypeName(source))
	}
	if depth == MaxDepth {
		return f, fmt.Errorf("column %q is nested more than %d levels deep", path, MaxDepth)
	}
	for i, child := range children {
		var err error
		if children[i], err = storableField(child, childPath(path, source, child), depth+1); err != nil {
			return f, err
		}
	}
	if source.ID() == arrow.MAP && children[0].Type.ID() != arrow.STRING {
		return f, fmt.Errorf("column %q is a map with %s keys, and Hudi's maps have text keys; "+
			"to store the keys as text, give it the type map<string,%s> in --schema",
			path, TypeName(children[0].Type), TypeName(children[1].Type))
	}
	stored.Type = WithChildren(source, children)
	return stored, nil
}

// childPath names a nested field in a message.
func childPath(path string, parent arrow.DataType, child arrow.Field) string {
	switch {
	case parent.ID() != arrow.STRUCT:
		return path
	case path == "":
		return OriginalName(child)
	}
	return path + "." + OriginalName(child)
}

// Logical returns the type of the values of t, without what only says how they are laid out, such as a dictionary.
func Logical(t arrow.DataType) arrow.DataType {
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return Logical(t.ValueType)
	case *arrow.RunEndEncodedType:
		return Logical(t.Encoded())
	case arrow.ExtensionType:
		return Logical(t.StorageType())
	}
	return t
}

func storableLeaf(t arrow.DataType) arrow.DataType {
	switch t.ID() {
	case arrow.BOOL, arrow.INT32, arrow.INT64, arrow.FLOAT32, arrow.FLOAT64:
		return t
	case arrow.INT8, arrow.INT16, arrow.UINT8, arrow.UINT16:
		return arrow.PrimitiveTypes.Int32
	case arrow.UINT32:
		return arrow.PrimitiveTypes.Int64
	case arrow.UINT64:
		return Decimal(20, 0)
	case arrow.FLOAT16:
		return arrow.PrimitiveTypes.Float32
	case arrow.DECIMAL128, arrow.DECIMAL256:
		decimal := t.(arrow.DecimalType)
		scale := max(decimal.GetScale(), 0)
		if precision := max(decimal.GetPrecision()-decimal.GetScale(), 0) + scale; precision > 0 && precision <= MaxPrecision {
			return Decimal(precision, scale)
		}
	case arrow.NULL, arrow.STRING, arrow.LARGE_STRING, arrow.STRING_VIEW, arrow.TIME32, arrow.TIME64, arrow.DURATION:
		return arrow.BinaryTypes.String
	case arrow.BINARY, arrow.LARGE_BINARY, arrow.BINARY_VIEW, arrow.FIXED_SIZE_BINARY:
		return arrow.BinaryTypes.Binary
	case arrow.DATE32, arrow.DATE64:
		return arrow.FixedWidthTypes.Date32
	case arrow.TIMESTAMP:
		return Timestamp
	}
	return nil
}
