package valuetext

import (
	"encoding/base64"
	"math"
	"strconv"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/schema"
)

// Appender writes the value in one row of an array.
type Appender func(dst []byte, row int) []byte

// Of returns the text of one value, or "null", for a message.
func Of(column arrow.Array, row int) string {
	if IsNull(column, row) {
		return "null"
	}
	return string(Text(column)(nil, row))
}

// IsNull reports whether a row is null, also where Arrow's own method does not say so:
// in an array of the null type, and for a null among the entries of a dictionary.
func IsNull(column arrow.Array, row int) bool {
	switch column := column.(type) {
	case *array.Null:
		return true
	case *array.Dictionary:
		return column.IsNull(row) || IsNull(column.Dictionary(), column.GetValueIndex(row))
	}
	return column.IsNull(row)
}

// Text writes the values of column that are not null: text as it is, bytes in base64, nested values as JSON.
func Text(column arrow.Array) Appender {
	switch a := column.(type) {
	case *array.Dictionary:
		return throughDictionary(a, Text(a.Dictionary()))
	case array.ExtensionArray:
		return Text(a.Storage())
	case *array.RunEndEncoded:
		value := Text(a.Values())
		return func(dst []byte, row int) []byte { return value(dst, a.GetPhysicalIndex(row)) }
	case interface{ Value(int) string }:
		return func(dst []byte, row int) []byte { return append(dst, a.Value(row)...) }
	case interface{ Value(int) []byte }:
		return func(dst []byte, row int) []byte { return base64.StdEncoding.AppendEncode(dst, a.Value(row)) }
	}
	for _, kind := range []func(arrow.Array) Appender{exact, temporal, nested} {
		if appender := kind(column); appender != nil {
			return appender
		}
	}
	if value, bits := Floats(column); value != nil {
		return func(dst []byte, row int) []byte { return AppendFloat(dst, value(row), bits) }
	}
	return func(dst []byte, row int) []byte { return append(dst, column.ValueStr(row)...) }
}

// JSON writes the values of column, null ones too. What JSON has no literal for, such as NaN, is its Text in quotes.
func JSON(column arrow.Array) Appender {
	value := jsonValue(column)
	if column.NullN() == 0 {
		return value
	}
	return func(dst []byte, row int) []byte {
		if IsNull(column, row) {
			return append(dst, "null"...)
		}
		return value(dst, row)
	}
}

func jsonValue(column arrow.Array) Appender {
	switch a := column.(type) {
	case *array.Dictionary:
		return throughDictionary(a, JSON(a.Dictionary()))
	case array.ExtensionArray:
		return JSON(a.Storage())
	case *array.RunEndEncoded:
		value := JSON(a.Values())
		return func(dst []byte, row int) []byte { return value(dst, a.GetPhysicalIndex(row)) }
	case interface{ Value(int) string }:
		return func(dst []byte, row int) []byte { return AppendQuoted(dst, a.Value(row)) }
	}
	for _, kind := range []func(arrow.Array) Appender{exact, nested} {
		if appender := kind(column); appender != nil {
			return appender
		}
	}
	text := Text(column)
	value, _ := Floats(column)
	return func(dst []byte, row int) []byte {
		if value != nil && math.Abs(value(row)) <= math.MaxFloat64 {
			return text(dst, row)
		}
		return append(text(append(dst, '"'), row), '"')
	}
}

func throughDictionary(a *array.Dictionary, entry Appender) Appender {
	return func(dst []byte, row int) []byte { return entry(dst, a.GetValueIndex(row)) }
}

// Floats reads an array of floats of any width, and returns nil for other types.
func Floats(column arrow.Array) (value func(row int) float64, bits int) {
	switch a := column.(type) {
	case *array.Float64:
		return a.Value, 64
	case *array.Float32:
		return func(row int) float64 { return float64(a.Value(row)) }, 32
	case *array.Float16:
		return func(row int) float64 { return widenHalf(a.Value(row).Uint16()) }, 32
	}
	return nil, 0
}

// widenHalf stands in for Arrow's conversion, which is wrong for the smallest values.
func widenHalf(half uint16) float64 {
	exponent, fraction := int(half>>10&0x1f), float64(half&0x3ff)
	size := math.Ldexp(1024+fraction, exponent-25)
	switch {
	case exponent == 0:
		size = math.Ldexp(fraction, -24)
	case exponent == 0x1f && fraction == 0:
		size = math.Inf(1)
	case exponent == 0x1f:
		return math.NaN()
	}
	return math.Copysign(size, float64(int16(half)))
}

// exact handles the types whose text is always a JSON literal.
func exact(column arrow.Array) Appender {
	switch a := column.(type) {
	case *array.Boolean:
		return func(dst []byte, row int) []byte { return strconv.AppendBool(dst, a.Value(row)) }
	case *array.Int8:
		return integers(a.Int8Values())
	case *array.Int16:
		return integers(a.Int16Values())
	case *array.Int32:
		return integers(a.Int32Values())
	case *array.Int64:
		return integers(a.Int64Values())
	case *array.Uint8:
		return integers(a.Uint8Values())
	case *array.Uint16:
		return integers(a.Uint16Values())
	case *array.Uint32:
		return integers(a.Uint32Values())
	case *array.Uint64:
		return func(dst []byte, row int) []byte { return strconv.AppendUint(dst, a.Value(row), 10) }
	case *array.Decimal128:
		scale := a.DataType().(arrow.DecimalType).GetScale()
		return func(dst []byte, row int) []byte { return AppendDecimal(dst, a.Value(row), scale) }
	case *array.Decimal256:
		scale := a.DataType().(arrow.DecimalType).GetScale()
		return func(dst []byte, row int) []byte { return appendBigDecimal(dst, a.Value(row).BigInt(), scale) }
	}
	return nil
}

func integers[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](values []T) Appender {
	return func(dst []byte, row int) []byte { return strconv.AppendInt(dst, int64(values[row]), 10) }
}

func temporal(column arrow.Array) Appender {
	switch a := column.(type) {
	case *array.Date32:
		return func(dst []byte, row int) []byte { return AppendDate(dst, int32(a.Value(row))) }
	case *array.Date64:
		return func(dst []byte, row int) []byte {
			if millis := int64(a.Value(row)); millis%(1000*secondsPerDay) != 0 {
				return AppendTimestamp(dst, time.UnixMilli(millis), false)
			}
			return appendDay(dst, time.UnixMilli(int64(a.Value(row))).UTC())
		}
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		return func(dst []byte, row int) []byte {
			return AppendTimestamp(dst, instant(int64(a.Value(row)), t.Unit), t.TimeZone != "")
		}
	case *array.Time32:
		return timesOfDay(a.Time32Values(), a.DataType().(*arrow.Time32Type).Unit)
	case *array.Time64:
		return timesOfDay(a.Time64Values(), a.DataType().(*arrow.Time64Type).Unit)
	case *array.Duration:
		unit := a.DataType().(*arrow.DurationType).Unit
		return func(dst []byte, row int) []byte { return appendDuration(dst, int64(a.Value(row)), unit) }
	}
	return nil
}

func instant(ticks int64, unit arrow.TimeUnit) time.Time {
	perSecond := int64(time.Second / unit.Multiplier())
	return time.Unix(ticks/perSecond, ticks%perSecond*int64(unit.Multiplier())).UTC()
}

func timesOfDay[T arrow.Time32 | arrow.Time64](values []T, unit arrow.TimeUnit) Appender {
	day := secondsPerDay * int64(time.Second/unit.Multiplier())
	return func(dst []byte, row int) []byte {
		switch ticks := int64(values[row]); {
		case ticks == day:
			return append(dst, "24:00:00"...)
		case ticks < 0 || ticks > day:
			return appendDuration(dst, ticks, unit)
		default:
			return appendClock(dst, instant(ticks, unit))
		}
	}
}

// appendDuration writes seconds in the manner of ISO 8601: PT1.500S.
func appendDuration(dst []byte, ticks int64, unit arrow.TimeUnit) []byte {
	digits := [...]int32{arrow.Second: 0, arrow.Millisecond: 3, arrow.Microsecond: 6, arrow.Nanosecond: 9}
	return append(AppendDecimal(append(dst, "PT"...), decimal128.FromI64(ticks), digits[unit]), 'S')
}

func nested(column arrow.Array) Appender {
	switch a := column.(type) {
	case *array.Struct:
		fields := make([]arrow.Array, a.NumField())
		for i := range fields {
			fields[i] = a.Field(i)
		}
		return Object(schema.DisplayNames(schema.Children(a.DataType())), fields)
	case *array.Map:
		key, value := Text(a.Keys()), JSON(a.Items())
		return sequence(a, '{', '}', func(dst []byte, entry int) []byte {
			start := len(dst)
			dst = key(dst, entry)
			return value(append(AppendQuoted(dst[:start], string(dst[start:])), ':'), entry)
		})
	case array.ListLike:
		return sequence(a, '[', ']', JSON(a.ListValues()))
	}
	return nil
}

// Object writes the rows of columns as JSON objects.
func Object(names []string, columns []arrow.Array) Appender {
	keys, values := make([][]byte, len(names)), make([]Appender, len(names))
	for i, name := range names {
		if i > 0 {
			keys[i] = []byte{','}
		}
		keys[i], values[i] = append(AppendQuoted(keys[i], name), ':'), JSON(columns[i])
	}
	return func(dst []byte, row int) []byte {
		dst = append(dst, '{')
		for i, value := range values {
			dst = value(append(dst, keys[i]...), row)
		}
		return append(dst, '}')
	}
}

func sequence(list array.ListLike, opening, closing byte, element Appender) Appender {
	return func(dst []byte, row int) []byte {
		dst = append(dst, opening)
		start, end := list.ValueOffsets(row)
		for i := start; i < end; i++ {
			if i > start {
				dst = append(dst, ',')
			}
			dst = element(dst, int(i))
		}
		return append(dst, closing)
	}
}
