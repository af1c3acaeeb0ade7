package avro

import (
	"math/big"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/apache/arrow/go/v17/arrow/decimal256"
	"github.com/google/uuid"
	"github.com/twmb/avro"

	"ingest/internal/schema"
)

// leaf is a type whose builder appends what read returns.
func leaf[T any](t arrow.DataType, read func(*datum) T) node {
	return node{t, func(b array.Builder) decodeFunc {
		if text, ok := b.(*array.StringBuilder); ok {
			b = text.BinaryBuilder
		}
		builder := b.(interface{ Append(T) })
		return func(in *datum) { builder.Append(read(in)) }
	}}
}

func fromInt[T ~int32](t arrow.DataType) node {
	return leaf(t, func(in *datum) T { return T(in.int()) })
}

func fromLong[T ~int64](t arrow.DataType) node {
	return leaf(t, func(in *datum) T { return T(in.long()) })
}

func timestamp(unit arrow.TimeUnit, zone string) node {
	return fromLong[arrow.Timestamp](&arrow.TimestampType{Unit: unit, TimeZone: zone})
}

// simpleLeaves is keyed by the type, and then perhaps a colon and the logical type.
var simpleLeaves = map[string]node{
	"null":    {arrow.Null, func(b array.Builder) decodeFunc { return func(*datum) { b.AppendNull() } }},
	"boolean": leaf(arrow.FixedWidthTypes.Boolean, (*datum).boolean),
	"int":     leaf(arrow.PrimitiveTypes.Int32, (*datum).int),
	"long":    leaf(arrow.PrimitiveTypes.Int64, (*datum).long),
	"float":   leaf(arrow.PrimitiveTypes.Float32, (*datum).float),
	"double":  leaf(arrow.PrimitiveTypes.Float64, (*datum).double),
	"string":  leaf(arrow.BinaryTypes.String, (*datum).bytes),
	"bytes":   leaf(arrow.BinaryTypes.Binary, (*datum).bytes),

	"int:date":                    fromInt[arrow.Date32](arrow.FixedWidthTypes.Date32),
	"int:time-millis":             fromInt[arrow.Time32](arrow.FixedWidthTypes.Time32ms),
	"long:time-micros":            fromLong[arrow.Time64](arrow.FixedWidthTypes.Time64us),
	"long:timestamp-millis":       timestamp(arrow.Millisecond, "UTC"),
	"long:timestamp-micros":       timestamp(arrow.Microsecond, "UTC"),
	"long:timestamp-nanos":        timestamp(arrow.Nanosecond, "UTC"),
	"long:local-timestamp-millis": timestamp(arrow.Millisecond, ""),
	"long:local-timestamp-micros": timestamp(arrow.Microsecond, ""),
	"long:local-timestamp-nanos":  timestamp(arrow.Nanosecond, ""),
}

// compileLeaf ignores a logical type that it does not know, as Avro asks.
func compileLeaf(t *avro.SchemaNode) (node, bool) {
	bytes := (*datum).bytes
	if t.Type == "fixed" {
		bytes = func(in *datum) []byte { return in.fixed(int64(t.Size)) }
	}
	switch {
	case t.LogicalType == "decimal" && t.Precision > 0:
		return decimal(int32(t.Precision), int32(t.Scale), bytes), true
	case t.Type == "enum":
		return leaf(arrow.BinaryTypes.String, func(in *datum) []byte { return []byte(t.Symbols[in.index(len(t.Symbols))]) }), len(t.Symbols) > 0
	case t.Type == "fixed" && t.LogicalType == "uuid" && t.Size == len(uuid.Nil):
		return leaf(arrow.BinaryTypes.String, func(in *datum) []byte {
			var id uuid.UUID
			copy(id[:], bytes(in))
			return []byte(id.String())
		}), true
	case t.Type == "fixed" && t.LogicalType == "duration" && t.Size == 12:
		return leaf(arrow.FixedWidthTypes.MonthDayNanoInterval, func(in *datum) arrow.MonthDayNanoInterval {
			return arrow.MonthDayNanoInterval{Months: int32(in.word(4)), Days: int32(in.word(4)), Nanoseconds: int64(in.word(4)) * 1e6}
		}), true
	case t.Type == "fixed":
		return leaf(arrow.BinaryTypes.Binary, bytes), true
	}
	if n, ok := simpleLeaves[t.Type+":"+t.LogicalType]; ok {
		return n, true
	}
	n, ok := simpleLeaves[t.Type]
	return n, ok
}

func decimal(precision, scale int32, bytes func(*datum) []byte) node {
	if precision > schema.MaxPrecision {
		return leaf(&arrow.Decimal256Type{Precision: precision, Scale: scale}, func(in *datum) decimal256.Num {
			return decimal256.FromBigInt(twosComplement(in, bytes(in), 255))
		})
	}
	return leaf(schema.Decimal(precision, scale), func(in *datum) decimal128.Num {
		number := bytes(in)
		if len(number) == 0 || len(number) > 8 {
			return decimal128.FromBigInt(twosComplement(in, number, 127))
		}
		small := int64(int8(number[0]))
		for _, b := range number[1:] {
			small = small<<8 | int64(b)
		}
		return decimal128.FromI64(small)
	})
}

func twosComplement(in *datum, number []byte, maxBits int) *big.Int {
	value := new(big.Int).SetBytes(number)
	if len(number) > 0 && number[0] >= 0x80 {
		value.Sub(value, new(big.Int).Lsh(big.NewInt(1), uint(8*len(number))))
	}
	if value.BitLen() > maxBits {
		in.fail("a decimal has too many digits")
		return new(big.Int)
	}
	return value
}
