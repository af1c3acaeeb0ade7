package iceberg

import (
	"encoding/json"
	"fmt"
	"math"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/plainjson"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

type object = map[string]any

// Schema is one of a table's schemas. Its field ids are those in the data files.
type Schema struct {
	Type   string          `json:"type"`
	ID     int             `json:"schema-id"`
	Fields json.RawMessage `json:"fields"`
}

func fieldsOf(fields []arrow.Field) []object {
	converted := make([]object, len(fields))
	for i, field := range fields {
		converted[i] = object{"id": schema.FieldID(field), "name": field.Name, "required": false, "type": typeOf(field.Type)}
	}
	return converted
}

func typeOf(t arrow.DataType) any {
	children := schema.Children(t)
	switch t := t.(type) {
	case *arrow.StructType:
		return object{"type": "struct", "fields": fieldsOf(children)}
	case *arrow.MapType:
		return object{"type": "map", "key-id": schema.FieldID(children[0]), "key": typeOf(children[0].Type),
			"value-id": schema.FieldID(children[1]), "value": typeOf(children[1].Type), "value-required": false}
	case *arrow.ListType:
		return object{"type": "list", "element-id": schema.FieldID(children[0]), "element": typeOf(children[0].Type), "element-required": false}
	case *arrow.Decimal128Type:
		return fmt.Sprintf("decimal(%d, %d)", t.Precision, t.Scale)
	case *arrow.TimestampType:
		if t.TimeZone == "" {
			return "timestamp"
		}
		return "timestamptz"
	case *arrow.Int64Type:
		return "long"
	}
	return schema.TypeName(t)
}

// firstMetaID lies above every column's id, and below those that Iceberg reserves.
const firstMetaID = math.MaxInt32 - 1000

// nameMapping gives ids to the columns of files that have none: Hudi's meta columns, which the
// schema leaves out, and every column that Spark wrote.
func nameMapping(columns *arrow.Schema) string {
	mapping := mappingOf(columns.Fields(), nil)
	for i, name := range schema.MetaColumns {
		mapping = append(mapping, object{"field-id": firstMetaID + i, "names": []string{name}})
	}
	return string(plainjson.Encode(mapping))
}

func mappingOf(fields []arrow.Field, fixedNames []string) (mapping []object) {
	for i, field := range fields {
		if fixedNames != nil {
			field.Name = fixedNames[i]
		}
		entry := object{"field-id": schema.FieldID(field), "names": []string{field.Name}}
		if children := schema.Children(field.Type); len(children) > 0 {
			entry["fields"] = mappingOf(children, map[arrow.Type][]string{arrow.LIST: {"element"}, arrow.MAP: {"key", "value"}}[field.Type.ID()])
		}
		mapping = append(mapping, entry)
	}
	return mapping
}

// partitionField is a column by which the table is partitioned, as it is.
type partitionField struct {
	Name      string `json:"name"`
	Transform string `json:"transform"`
	SourceID  int32  `json:"source-id"`
	FieldID   int    `json:"field-id"`
}

const firstPartitionID = 1000

func specOf(table mirror.Table) []partitionField {
	spec := make([]partitionField, len(table.Partitions))
	for i, index := range table.Partitions {
		field := table.Schema.Field(index)
		spec[i] = partitionField{field.Name, "identity", schema.FieldID(field), firstPartitionID + i}
	}
	return spec
}
