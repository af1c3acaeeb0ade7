package parquetread

import (
	"errors"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/schema"
)

// leafType says how the values of a leaf are stored.
type leafType struct {
	physical format.Type
	width    int  // of a decoded value in bytes; 0 if it varies
	isUUID   bool // read as text
}

const maxDecimal256Precision = 76

// describe sets the physical type of a leaf and returns its Arrow type.
// An annotation that does not suit the physical type is ignored, as the format asks.
func (l *leafType) describe(e element) (arrow.DataType, error) {
	if !e.Type.Valid {
		return nil, errors.New("it is a struct without fields, which a Hudi table cannot hold")
	}
	l.physical = e.Type.V
	var plain arrow.DataType
	switch l.physical {
	case format.Boolean:
		l.width, plain = 1, arrow.FixedWidthTypes.Boolean
	case format.Int32:
		l.width, plain = 4, arrow.PrimitiveTypes.Int32
	case format.Int64:
		l.width, plain = 8, arrow.PrimitiveTypes.Int64
	case format.Int96:
		l.width, plain = 12, schema.Timestamp
	case format.Float:
		l.width, plain = 4, arrow.PrimitiveTypes.Float32
	case format.Double:
		l.width, plain = 8, arrow.PrimitiveTypes.Float64
	case format.ByteArray:
		plain = arrow.BinaryTypes.Binary
	case format.FixedLenByteArray:
		l.width, plain = int(e.TypeLength.V), arrow.BinaryTypes.Binary
	}
	if plain == nil || l.physical == format.FixedLenByteArray && (l.width <= 0 || l.width > maxPageBytes) {
		return nil, damaged("it has no valid type")
	}
	if decimal, ok := annotation(e).(*format.DecimalType); ok {
		return l.decimalType(decimal)
	}
	if e.converted(deprecated.Interval) && l.physical == format.FixedLenByteArray && l.width == 12 {
		return arrow.FixedWidthTypes.MonthDayNanoInterval, nil
	}
	if t := l.annotatedType(annotation(e)); t != nil {
		return t, nil
	}
	return plain, nil
}

func (l *leafType) decimalType(d *format.DecimalType) (arrow.DataType, error) {
	switch {
	case l.physical != format.Int32 && l.physical != format.Int64 && l.physical != format.ByteArray && l.physical != format.FixedLenByteArray,
		d.Precision < 1, d.Scale < 0, d.Scale > d.Precision:
		return nil, damaged("%s is no valid type for %s", d, l.physical)
	case d.Precision <= schema.MaxPrecision:
		return schema.Decimal(d.Precision, d.Scale), nil
	case d.Precision <= maxDecimal256Precision:
		return &arrow.Decimal256Type{Precision: d.Precision, Scale: d.Scale}, nil
	}
	return nil, errors.New("it has the type " + d.String() + ", which a Hudi table cannot hold")
}

func (l *leafType) annotatedType(annotation format.LogicalTypeValue) arrow.DataType {
	is32, is64, isFixed := l.physical == format.Int32, l.physical == format.Int64, l.physical == format.FixedLenByteArray
	switch a := annotation.(type) {
	case *format.NullType:
		return arrow.Null
	case *format.StringType, *format.EnumType, *format.JsonType:
		if l.physical == format.ByteArray || isFixed {
			return arrow.BinaryTypes.String
		}
	case *format.UUIDType:
		if l.isUUID = isFixed && l.width == 16; l.isUUID {
			return arrow.BinaryTypes.String
		}
	case *format.Float16Type:
		if isFixed && l.width == 2 {
			return arrow.FixedWidthTypes.Float16
		}
	case *format.DateType:
		if is32 {
			return arrow.FixedWidthTypes.Date32
		}
	case *format.IntType:
		if !a.IsSigned && is32 && a.BitWidth == 32 {
			return arrow.PrimitiveTypes.Uint32
		} else if !a.IsSigned && is64 {
			return arrow.PrimitiveTypes.Uint64
		}
	case *format.TimeType:
		if unit, ok := timeUnit(a.Unit); ok && is32 {
			return &arrow.Time32Type{Unit: unit}
		} else if ok && is64 {
			return &arrow.Time64Type{Unit: unit}
		}
	case *format.TimestampType:
		if unit, ok := timeUnit(a.Unit); ok && is64 && a.IsAdjustedToUTC {
			return &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}
		} else if ok && is64 {
			return &arrow.TimestampType{Unit: unit}
		}
	}
	return nil
}

func timeUnit(unit format.TimeUnit) (arrow.TimeUnit, bool) {
	if unit.Value == nil {
		return 0, false
	}
	units := map[time.Duration]arrow.TimeUnit{time.Millisecond: arrow.Millisecond, time.Microsecond: arrow.Microsecond, time.Nanosecond: arrow.Nanosecond}
	return units[unit.Value.Duration()], true
}

// annotation returns the logical type of an element, which older writers give as a converted type.
func annotation(e element) format.LogicalTypeValue {
	if e.LogicalType.Value != nil || !e.ConvertedType.Valid {
		return e.LogicalType.Value
	}
	millis, micros := format.TimeUnit{Value: &format.MilliSeconds{}}, format.TimeUnit{Value: &format.MicroSeconds{}}
	switch e.ConvertedType.V {
	case deprecated.UTF8, deprecated.Enum, deprecated.Json:
		return &format.StringType{}
	case deprecated.Decimal:
		return &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	case deprecated.Date:
		return &format.DateType{}
	case deprecated.TimeMillis:
		return &format.TimeType{Unit: millis}
	case deprecated.TimeMicros:
		return &format.TimeType{Unit: micros}
	case deprecated.TimestampMillis:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: millis}
	case deprecated.TimestampMicros:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: micros}
	case deprecated.Uint32:
		return &format.IntType{BitWidth: 32}
	case deprecated.Uint64:
		return &format.IntType{BitWidth: 64}
	}
	return nil
}
