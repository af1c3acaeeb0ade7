package schema

import (
	"fmt"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
)

// Format writes s as Parse reads it, with the names that the input used.
func Format(s *arrow.Schema) string { return formatFields(s.Fields()) }

func formatFields(fields []arrow.Field) string {
	columns := DisplayNames(fields)
	for i, f := range fields {
		columns[i] = QuoteName(columns[i]) + " " + TypeName(f.Type)
	}
	return strings.Join(columns, ", ")
}

// QuoteName puts a name in double quotes, unless it is a plain word.
func QuoteName(name string) string {
	if name != "" && !strings.ContainsFunc(name, func(r rune) bool { return !isNameRune(r) }) && name[0] > '9' {
		return name
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// TypeName is the name of t in --schema and in messages. A type that no table can have keeps Arrow's name.
func TypeName(t arrow.DataType) string {
	switch t := t.(type) {
	case *arrow.DictionaryType:
		return TypeName(t.ValueType)
	case *arrow.BooleanType:
		return "boolean"
	case *arrow.Int32Type:
		return "int"
	case *arrow.Int64Type:
		return "bigint"
	case *arrow.Float32Type:
		return "float"
	case *arrow.Float64Type:
		return "double"
	case arrow.DecimalType:
		return fmt.Sprintf("decimal(%d,%d)", t.GetPrecision(), t.GetScale())
	case *arrow.StringType:
		return "string"
	case *arrow.Date32Type:
		return "date"
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return "timestamp_ntz"
		}
		return "timestamp"
	case *arrow.StructType:
		return "struct<" + formatFields(t.Fields()) + ">"
	case *arrow.MapType:
		return "map<" + TypeName(t.KeyType()) + "," + TypeName(t.ItemType()) + ">"
	case arrow.ListLikeType:
		return "array<" + TypeName(t.Elem()) + ">"
	}
	return t.Name()
}
