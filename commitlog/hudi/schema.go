package hudi

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/twmb/avro"

	"ingest/internal/schema"
)

// notesProperty is the Avro field property that holds a field's notes.
const notesProperty = "ingest"

// notes is what Avro has no place for.
type notes struct {
	ID     int32   `json:"id,omitempty"`
	Name   *string `json:"name,omitempty"`
	NoZone bool    `json:"noZone,omitempty"`
	// Inner describes a list's element, or a map's key and value: Avro has no fields for them.
	Inner []notes `json:"inner,omitempty"`
}

func notesOf(field arrow.Field) notes {
	n := notes{ID: schema.FieldID(field), NoZone: schema.HadNoZone(field)}
	if name := schema.OriginalName(field); name != field.Name {
		n.Name = &name
	}
	if field.Type.ID() != arrow.STRUCT {
		for _, child := range schema.Children(field.Type) {
			n.Inner = append(n.Inner, notesOf(child))
		}
	}
	return n
}

func (n notes) applyTo(field arrow.Field) arrow.Field {
	field = schema.WithFieldID(field, n.ID)
	if n.Name != nil {
		field = schema.WithOriginalName(field, *n.Name)
	}
	if n.NoZone {
		field = schema.WithNoZone(field)
	}
	if children := schema.Children(field.Type); len(n.Inner) == len(children) {
		for i, inner := range n.Inner {
			children[i] = inner.applyTo(children[i])
		}
		field.Type = schema.WithChildren(field.Type, children)
	}
	return field
}

// DecimalBytes is the size of the smallest fixed that holds every decimal of that many digits.
func DecimalBytes(precision int32) int {
	return int(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}

// avroType and avroField are Avro's JSON, in the order in which Hudi writes it.
type avroType struct {
	Type        string      `json:"type"`
	Name        string      `json:"name,omitempty"`
	Namespace   string      `json:"namespace,omitempty"`
	Fields      []avroField `json:"fields,omitzero"`
	Items       any         `json:"items,omitempty"`
	Values      any         `json:"values,omitempty"`
	Size        int         `json:"size,omitempty"`
	LogicalType string      `json:"logicalType,omitempty"`
	Precision   int32       `json:"precision,omitempty"`
	Scale       *int32      `json:"scale,omitempty"`
}

type avroField struct {
	Name    string          `json:"name"`
	Type    any             `json:"type"`
	Default json.RawMessage `json:"default,omitempty"`
	Notes   *notes          `json:"ingest,omitempty"`
}

func nullable(t any) any { return []any{"null", t} }

func optional(name string, t any) avroField {
	return avroField{Name: name, Type: nullable(t), Default: json.RawMessage("null")}
}

var primitives = map[string]arrow.DataType{
	"boolean": arrow.FixedWidthTypes.Boolean,
	"int":     arrow.PrimitiveTypes.Int32,
	"long":    arrow.PrimitiveTypes.Int64,
	"float":   arrow.PrimitiveTypes.Float32,
	"double":  arrow.PrimitiveTypes.Float64,
	"string":  arrow.BinaryTypes.String,
	"bytes":   arrow.BinaryTypes.Binary,
}

// AvroSchema writes a table's schema as Hudi stores it, with field ids, original names and
// "had no zone" in a field property.
func AvroSchema(table string, s *arrow.Schema) (string, error) {
	record, err := avroRecord(table+"_record", "hoodie."+table, s.Fields())
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(record)
	return string(text), err
}

func avroRecord(name, namespace string, fields []arrow.Field) (avroType, error) {
	if primitives[name] != nil || name == "null" {
		name += "_record" // Avro reserves these
	}
	record := avroType{Type: "record", Name: name, Namespace: namespace, Fields: []avroField{}}
	for _, field := range fields {
		t, err := avroTypeOf(field.Type, field.Name, namespace+"."+name)
		if err != nil {
			return avroType{}, fmt.Errorf("column %q: %w", schema.OriginalName(field), err)
		}
		converted := optional(field.Name, t)
		converted.Notes = new(notesOf(field))
		record.Fields = append(record.Fields, converted)
	}
	return record, nil
}

func avroTypeOf(t arrow.DataType, field, namespace string) (any, error) {
	switch t := t.(type) {
	case *arrow.Date32Type:
		return avroType{Type: "int", LogicalType: "date"}, nil
	case *arrow.TimestampType:
		if t.Unit == arrow.Microsecond && t.TimeZone == "" {
			return avroType{Type: "long", LogicalType: "local-timestamp-micros"}, nil
		} else if t.Unit == arrow.Microsecond {
			return avroType{Type: "long", LogicalType: "timestamp-micros"}, nil
		}
	case *arrow.Decimal128Type:
		return avroType{Type: "fixed", Name: "fixed", Namespace: namespace + "." + field,
			Size: DecimalBytes(t.Precision), LogicalType: "decimal", Precision: t.Precision, Scale: &t.Scale}, nil
	case *arrow.StructType:
		return avroRecord(field, namespace, t.Fields())
	case *arrow.ListType:
		items, err := avroTypeOf(t.Elem(), field, namespace)
		return avroType{Type: "array", Items: nullable(items)}, err
	case *arrow.MapType:
		if t.KeyType().ID() == arrow.STRING {
			values, err := avroTypeOf(t.ItemType(), field, namespace)
			return avroType{Type: "map", Values: nullable(values)}, err
		}
	}
	for name, primitive := range primitives {
		if t.ID() == primitive.ID() {
			return name, nil
		}
	}
	return nil, fmt.Errorf("a Hudi table cannot hold the type %s", t)
}

// ArrowSchema reads the Avro schema of a table, whoever wrote it. Meta columns are left out.
func ArrowSchema(text string) (*arrow.Schema, error) {
	parsed, err := avro.Parse(text)
	if err != nil {
		return nil, err
	}
	root := parsed.Root()
	fields, err := arrowFields(root.ExpandReferences().Fields)
	if err != nil {
		return nil, err
	}
	return schema.WithoutMeta(arrow.NewSchema(fields, nil)), nil
}

func arrowFields(fields []avro.SchemaField) ([]arrow.Field, error) {
	converted := make([]arrow.Field, len(fields))
	for i, field := range fields {
		t, err := arrowTypeOf(field.Type)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
		var n notes
		text, err := json.Marshal(field.Props[notesProperty])
		if err == nil {
			err = json.Unmarshal(text, &n)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", field.Name, err)
		}
		converted[i] = n.applyTo(schema.NewField(field.Name, t))
	}
	return converted, nil
}

func arrowTypeOf(node avro.SchemaNode) (arrow.DataType, error) {
	switch node.LogicalType {
	case "date":
		return arrow.FixedWidthTypes.Date32, nil
	case "timestamp-micros", "timestamp-millis":
		return schema.Timestamp, nil
	case "local-timestamp-micros", "local-timestamp-millis":
		return schema.LocalTimestamp, nil
	case "decimal":
		if node.Precision < 1 || node.Precision > schema.MaxPrecision {
			return nil, fmt.Errorf("a decimal of %d digits is not supported", node.Precision)
		}
		return schema.Decimal(int32(node.Precision), int32(node.Scale)), nil
	}
	switch node.Type {
	case "union":
		branches := slices.DeleteFunc(slices.Clone(node.Branches), func(b avro.SchemaNode) bool { return b.Type == "null" })
		if len(branches) == 1 {
			return arrowTypeOf(branches[0])
		}
	case "record":
		fields, err := arrowFields(node.Fields)
		if err != nil {
			return nil, err
		}
		return arrow.StructOf(fields...), nil
	case "array":
		element, err := arrowTypeOf(*node.Items)
		if err != nil {
			return nil, err
		}
		return schema.ListOf(schema.NewField("element", element)), nil
	case "map":
		value, err := arrowTypeOf(*node.Values)
		if err != nil {
			return nil, err
		}
		return arrow.MapOf(arrow.BinaryTypes.String, value), nil
	case "enum":
		return arrow.BinaryTypes.String, nil
	case "fixed":
		return arrow.BinaryTypes.Binary, nil
	}
	if t := primitives[node.Type]; t != nil {
		return t, nil
	}
	return nil, fmt.Errorf("the Avro type %q is not supported", node.Type)
}
