package transform

import (
	"errors"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"ingest/internal/schema"
)

// postgresColumn says how a column of a result is fetched, and what it becomes.
type postgresColumn struct {
	field   arrow.Field
	fetched arrow.DataType
	format  int16
	add     func(to array.Builder, value []byte) error
}

// postgresTypes lists the types that a table can hold. Any other stays the text that the server prints.
var postgresTypes = map[uint32]arrow.DataType{
	pgtype.BoolOID: arrow.FixedWidthTypes.Boolean,
	pgtype.Int2OID: arrow.PrimitiveTypes.Int32, pgtype.Int4OID: arrow.PrimitiveTypes.Int32, pgtype.Int8OID: int64Type, pgtype.OIDOID: int64Type,
	pgtype.Float4OID: arrow.PrimitiveTypes.Float32, pgtype.Float8OID: arrow.PrimitiveTypes.Float64,
	pgtype.DateOID: arrow.FixedWidthTypes.Date32, pgtype.TimestampOID: schema.Timestamp, pgtype.TimestamptzOID: schema.Timestamp,
}

func describeColumn(description pgconn.FieldDescription) postgresColumn {
	oid, types := description.DataTypeOID, pgtype.NewMap()
	if oid == pgtype.ByteaOID {
		kind := arrow.BinaryTypes.Binary
		return postgresColumn{schema.NewField(description.Name, kind), kind, pgtype.BinaryFormatCode, func(to array.Builder, value []byte) error {
			to.(*array.BinaryBuilder).Append(value)
			return nil
		}}
	}
	if known, ok := types.TypeForOID(oid); ok && oid != pgtype.BoxArrayOID { // boxes are not separated by commas
		if codec, isArray := known.Codec.(*pgtype.ArrayCodec); isArray {
			return describeArray(description, codec.ElementType.OID, types)
		}
	}
	field := postgresField(description, oid)
	return postgresColumn{field, arrow.BinaryTypes.String, pgtype.TextFormatCode, func(to array.Builder, value []byte) error {
		addText(to, value, field.Type)
		return nil
	}}
}

func describeArray(description pgconn.FieldDescription, elementOID uint32, types *pgtype.Map) postgresColumn {
	element := postgresField(description, elementOID)
	field, fetched := schema.NewField(description.Name, schema.ListOf(element)), schema.ListOf(schema.NewField("", arrow.BinaryTypes.String))
	return postgresColumn{field, fetched, pgtype.TextFormatCode, func(to array.Builder, value []byte) error {
		var parsed pgtype.Array[pgtype.Text]
		if err := types.Scan(pgtype.TextArrayOID, pgtype.TextFormatCode, value, &parsed); err != nil {
			return err
		}
		if len(parsed.Dims) > 1 {
			return errors.New("the array has several dimensions; select it as text, or through to_json")
		}
		lists := to.(*array.ListBuilder)
		lists.Append(true)
		for _, text := range parsed.Elements {
			if text.Valid {
				addText(lists.ValueBuilder(), []byte(text.String), element.Type)
			} else {
				lists.ValueBuilder().AppendNull()
			}
		}
		return nil
	}}
}

func postgresField(description pgconn.FieldDescription, oid uint32) arrow.Field {
	field := schema.NewField(description.Name, arrow.BinaryTypes.String)
	if kind, ok := postgresTypes[oid]; ok {
		field.Type = kind
	}
	// The modifier of a numeric is 4 more than its precision and its signed 11-bit scale, or -1 if it has none.
	if packed := description.TypeModifier - 4; oid == pgtype.NumericOID && packed >= 0 {
		precision, scale := packed>>16, packed<<21>>21
		if digits := max(precision-scale, 0) + max(scale, 0); digits <= schema.MaxPrecision {
			field.Type = schema.Decimal(digits, max(scale, 0))
		}
	}
	if oid == pgtype.TimestampOID {
		return schema.WithNoZone(field)
	}
	return field
}

func addText(to array.Builder, value []byte, kind arrow.DataType) {
	texts := to.(*array.StringBuilder)
	switch {
	case kind.ID() != arrow.BOOL:
		texts.BinaryBuilder.Append(value)
	case string(value) == "t":
		texts.Append("true")
	default:
		texts.Append("false")
	}
}
