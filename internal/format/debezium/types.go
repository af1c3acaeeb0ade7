package debezium

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/twmb/avro"

	"ingest/internal/format/jsonlex"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// Type is a schema of Kafka Connect, as its JSON converter writes it. A nil Type is one that is not known.
type Type struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Field      string            `json:"field"`
	Parameters map[string]string `json:"parameters"`
	Fields     []*Type           `json:"fields"`
	Items      *Type             `json:"items"`
	Values     *Type             `json:"values"`

	asColumns *arrow.Schema
	byName    map[string]*Type
}

// TypeOf returns the Connect schema that an Avro schema was made from.
func TypeOf(parsed *avro.Schema) *Type { return typeOf(parsed.Root().ExpandReferences(), 0) }

var avroKinds = map[string]string{"int": "int32", "long": "int64", "record": "struct", "enum": "string", "fixed": "bytes"}

func typeOf(node *avro.SchemaNode, depth int) *Type {
	if node == nil || depth > schema.MaxDepth {
		return nil
	} else if node.Type == "union" {
		branches := slices.DeleteFunc(slices.Clone(node.Branches), func(b avro.SchemaNode) bool { return b.Type == "null" })
		if len(branches) != 1 {
			return nil
		}
		return typeOf(&branches[0], depth)
	}
	name, _ := node.Props["connect.name"].(string)
	t := &Type{Type: cmp.Or(avroKinds[node.Type], node.Type), Name: name, Items: typeOf(node.Items, depth+1), Values: typeOf(node.Values, depth+1)}
	if node.LogicalType == "decimal" {
		t.Name, t.Parameters = decimalName, map[string]string{"scale": strconv.Itoa(node.Scale), precisionParameter: strconv.Itoa(node.Precision)}
		// Avro's converter says 64 where the source says nothing.
		if stated, _ := node.Props["connect.parameters"].(map[string]any); node.Precision == 64 && stated[precisionParameter] == nil {
			delete(t.Parameters, precisionParameter)
		}
	}
	for _, field := range node.Fields {
		member := cmp.Or(typeOf(&field.Type, depth+1), &Type{})
		member.Field, t.Fields = field.Name, append(t.Fields, member)
	}
	return t
}

func (t *Type) field(name string) *Type {
	if t == nil {
		return nil
	}
	if t.byName == nil {
		t.byName = map[string]*Type{}
		for _, field := range t.Fields {
			if field != nil {
				t.byName[field.Field] = field
			}
		}
	}
	return t.byName[name]
}

const (
	decimalName         = "org.apache.kafka.connect.data.Decimal"
	variableDecimalName = "io.debezium.data.VariableScaleDecimal"
	precisionParameter  = "connect.decimal.precision"
)

// moment is a logical type that counts units since midnight or since 1970.
type moment struct {
	column arrow.DataType
	unit   time.Duration
}

var text = arrow.BinaryTypes.String

// moments gives nanoseconds as text, as no timestamp column holds them.
var moments = map[string]moment{
	"Date":      {arrow.FixedWidthTypes.Date32, 24 * time.Hour},
	"Timestamp": {schema.Timestamp, time.Millisecond}, "MicroTimestamp": {schema.Timestamp, time.Microsecond}, "NanoTimestamp": {text, 1},
	"Time": {text, time.Millisecond}, "MicroTime": {text, time.Microsecond}, "NanoTime": {text, 1},
	"ZonedTimestamp": {column: schema.Timestamp}, "IsoTimestamp": {column: schema.Timestamp},
}

func (t *Type) moment() (moment, bool) {
	name := strings.TrimPrefix(strings.TrimPrefix(t.Name, "io.debezium.time."), "org.apache.kafka.connect.data.")
	m, ok := moments[name]
	return m, ok && name != t.Name
}

var primitives = map[string]arrow.DataType{
	"boolean": arrow.FixedWidthTypes.Boolean, "string": text, "bytes": arrow.BinaryTypes.Binary,
	"int8": arrow.PrimitiveTypes.Int32, "int16": arrow.PrimitiveTypes.Int32, "int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64,
	"float": arrow.PrimitiveTypes.Float32, "double": arrow.PrimitiveTypes.Float64,
}

// column returns the type of a column of these values. What has no other is JSON text.
func (t *Type) column() arrow.DataType {
	if t == nil {
		return text
	}
	if m, ok := t.moment(); ok {
		return m.column
	}
	switch {
	case t.Name == decimalName:
		precision, _ := strconv.Atoi(t.Parameters[precisionParameter])
		if precision = max(cmp.Or(precision, schema.MaxPrecision)-min(t.scale(), 0), t.scale()); precision < 1 || precision > schema.MaxPrecision {
			return text
		}
		return schema.Decimal(int32(precision), int32(max(t.scale(), 0)))
	case t.Type == "struct" && t.Name != variableDecimalName && len(t.columns().Fields()) > 0:
		return arrow.StructOf(t.columns().Fields()...)
	case t.Type == "array":
		return schema.ListOf(schema.NewField("", t.Items.column()))
	case t.Type == "map":
		return arrow.MapOf(text, t.Values.column())
	}
	return cmp.Or(primitives[t.Type], arrow.DataType(text))
}

func (t *Type) scale() int {
	scale, _ := strconv.Atoi(t.Parameters["scale"])
	return scale
}

// columns returns the same schema every time, or nil for a nil Type.
func (t *Type) columns() *arrow.Schema {
	if t == nil {
		return nil
	}
	if t.asColumns == nil {
		var fields []arrow.Field
		for _, field := range t.Fields {
			if field != nil {
				fields = append(fields, schema.NewField(field.Field, field.column()))
			}
		}
		t.asColumns = schema.SafeNames(arrow.NewSchema(fields, nil))
	}
	return t.asColumns
}

// appendValue appends v in the form that the readers of JSON take for its column.
func (t *Type) appendValue(dst []byte, v value) (_ []byte, err error) {
	if t == nil || v.isNull() {
		return jsonlex.AppendCompact(dst, v.text()), nil
	}
	switch m, isMoment := t.moment(); {
	case isMoment && m.unit > 0 && !v.is('"'):
		count, err := strconv.ParseInt(string(v.text()), 10, 64)
		return append(m.append(append(dst, '"'), count, strings.HasSuffix(t.Name, "Time")), '"'), err
	case t.Name == decimalName && v.is('"'):
		return appendDecimal(dst, v, t.scale())
	case t.Name == variableDecimalName && v.is('{'):
		parts := v.fields()
		scale, err := strconv.Atoi(string(parts["scale"].text()))
		if err != nil {
			return nil, err
		}
		dst, err = appendDecimal(append(dst, '"'), parts["value"], scale)
		return append(dst, '"'), err
	case !v.is('{') && !v.is('['):
		return append(dst, v.text()...), nil
	}
	start := len(dst)
	dst = append(dst, v.text()[0])
	for key, member := range v.members() {
		if len(dst) > start+1 {
			dst = append(dst, ',')
		}
		if v.is('{') {
			dst = append(valuetext.AppendQuoted(dst, key), ':')
		}
		if dst, err = cmp.Or(t.Items, t.Values, t.field(key)).appendValue(dst, member); err != nil {
			return nil, err
		}
	}
	return append(dst, v.data[v.end-1]), nil
}

// append gives a timestamp no zone: Debezium counts the source's wall clock as if it were UTC.
func (m moment) append(dst []byte, count int64, timeOfDay bool) []byte {
	if m.unit > time.Second {
		return valuetext.AppendDate(dst, int32(max(min(count, math.MaxInt32), math.MinInt32)))
	}
	perSecond := int64(time.Second / m.unit)
	if !timeOfDay {
		return valuetext.AppendTimestamp(dst, time.Unix(count/perSecond, count%perSecond*int64(m.unit)).UTC(), false)
	}
	// MySQL's times run from -838:59:59 to 838:59:59.
	if count < 0 {
		dst, count = append(dst, '-'), -count
	}
	at := time.Unix(count/perSecond, count%perSecond*int64(m.unit)).UTC()
	return at.AppendFormat(fmt.Appendf(dst, "%02d", count/perSecond/3600), ":04:05.999999999")
}

// maxScale is PostgreSQL's, which is the largest of any source.
const maxScale = 16383

func appendDecimal(dst []byte, v value, scale int) ([]byte, error) {
	var scratch []byte
	if !v.is('"') || max(scale, -scale) > maxScale {
		return nil, errors.New("a decimal has no bytes, or its scale is out of range")
	}
	encoded, _ := jsonlex.Unquote(v.text(), &scratch)
	unscaled, err := base64.StdEncoding.AppendDecode(nil, encoded)
	if err != nil {
		return nil, fmt.Errorf("a decimal's bytes are not base64: %w", err)
	}
	number := avro.RatFromBytes(unscaled, max(scale, 0))
	if scale < 0 {
		number.Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(-scale)), nil)))
	}
	return append(dst, number.FloatString(max(scale, 0))...), nil
}
