package infer

import (
	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
)

// field returns the narrowest of the inferred types that holds every value seen.
func (s *Shape) field(name string) arrow.Field {
	f := schema.NewField(name, arrow.BinaryTypes.String)
	switch s.seen & families {
	case boolean:
		if s.seen&bare != 0 {
			f.Type = arrow.FixedWidthTypes.Boolean
		}
	case number:
		if s.seen&(bare|finite) == bare|finite {
			f.Type = s.numberType()
		}
	case moment:
		if s.seen&timeOfDay == 0 {
			f.Type = arrow.FixedWidthTypes.Date32
		} else if s.seen&skippedTime == 0 {
			if f.Type = schema.Timestamp; s.seen&zoned == 0 {
				f = schema.WithNoZone(f)
			}
		}
	case list:
		f.Type = schema.ListOf(s.element.field("element"))
	case object:
		if s.seen&mapped != 0 {
			f.Type = arrow.MapOf(arrow.BinaryTypes.String, s.element.field("value").Type)
		} else if len(s.fields.names) > 0 { // a struct without fields cannot be stored
			fields := make([]arrow.Field, len(s.fields.names))
			for i, key := range s.fields.names {
				fields[i] = s.fields.shapes[i].field(key)
			}
			f.Type = structOf(fields)
		}
	}
	return f
}

// structOf gives the fields safe names first, as Arrow wants them distinct.
func structOf(fields []arrow.Field) arrow.DataType {
	return arrow.StructOf(schema.SafeNames(arrow.NewSchema(fields, nil)).Fields()...)
}

func (s *Shape) numberType() arrow.DataType {
	integers := s.seen&(fraction|nonFinite) == 0
	switch {
	case integers && s.seen&past64Bits == 0:
		return arrow.PrimitiveTypes.Int64
	case !integers && s.seen&rounded == 0:
		return arrow.PrimitiveTypes.Float64
	case s.seen&nonFinite == 0 && s.whole+s.scale <= schema.MaxPrecision:
		return schema.Decimal(schema.MaxPrecision, int32(s.scale))
	}
	return arrow.BinaryTypes.String
}

// widen returns a table's type, changed only as far as the values need and a table can follow.
func (s *Shape) widen(t arrow.DataType) arrow.DataType {
	children := schema.Children(t)
	switch family := s.seen & families; {
	case family == number && t.ID() == arrow.INT32 && s.seen&past32Bits != 0:
		return arrow.PrimitiveTypes.Int64
	case family == number && t.ID() == arrow.DECIMAL128 && s.whole+s.scale <= schema.MaxPrecision:
		return schema.Decimal(int32(max(1, s.whole+s.scale)), int32(s.scale))
	case family == list && t.ID() == arrow.LIST:
		children[0].Type = s.element.widen(children[0].Type)
	case family == object && t.ID() == arrow.MAP:
		var values Shape
		values.merge(s)
		values.becomeMap()
		children[1].Type = values.elements().widen(children[1].Type)
	case family == object && t.ID() == arrow.STRUCT:
		for i, at := range schema.Match(children, s.fields.names) {
			if at < 0 {
				children = append(children, s.fields.shapes[i].field(s.fields.names[i]))
			} else {
				children[at].Type = s.fields.shapes[i].widen(children[at].Type)
			}
		}
		return structOf(children)
	}
	return schema.WithChildren(t, children)
}

// unite returns the type for a column that two inputs type differently.
// Where none holds both, the first stands, and each value of the other fits it or is a bad row.
func unite(a, b arrow.Field) arrow.Field {
	either := func(id arrow.Type) bool { return a.Type.ID() == id || b.Type.ID() == id }
	switch {
	case a.Type.ID() == b.Type.ID():
	case either(arrow.STRING) && !either(arrow.BINARY):
		a.Type = arrow.BinaryTypes.String
	case either(arrow.FLOAT64), either(arrow.FLOAT32):
		if isNumber(a.Type) && isNumber(b.Type) {
			a.Type = arrow.PrimitiveTypes.Float64
		}
	case a.Type.ID() == arrow.DATE32 && b.Type.ID() == arrow.TIMESTAMP:
		a.Type = b.Type
	case either(arrow.DECIMAL128) && isNumber(a.Type) && isNumber(b.Type):
		for _, f := range []*arrow.Field{&a, &b} {
			if f.Type.ID() != arrow.DECIMAL128 {
				f.Type = schema.Decimal(19, 0)
			}
		}
	}
	one := func(t arrow.DataType) *arrow.Schema {
		return arrow.NewSchema([]arrow.Field{schema.NewField("value", t)}, nil)
	}
	united, err := schema.Storable(schema.Evolve(one(a.Type), one(b.Type))) // Storable drops Evolve's ids
	if err == nil {
		a.Type = united.Field(0).Type
	}
	return a
}

func isNumber(t arrow.DataType) bool {
	return arrow.IsInteger(t.ID()) || arrow.IsFloating(t.ID()) || t.ID() == arrow.DECIMAL128
}
