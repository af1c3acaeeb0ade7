package expr

import (
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
)

var (
	boolType    arrow.DataType = arrow.FixedWidthTypes.Boolean
	int64Type   arrow.DataType = arrow.PrimitiveTypes.Int64
	float64Type arrow.DataType = arrow.PrimitiveTypes.Float64
	stringType  arrow.DataType = arrow.BinaryTypes.String
	dateType    arrow.DataType = arrow.FixedWidthTypes.Date32
)

func isInteger(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) }

func isFloat(t arrow.DataType) bool { return arrow.IsFloating(t.ID()) }

func isNumber(t arrow.DataType) bool { return isInteger(t) || isFloat(t) || t.ID() == arrow.DECIMAL128 }

func isTime(t arrow.DataType) bool { return t.ID() == arrow.DATE32 || t.ID() == arrow.TIMESTAMP }

// digits returns how many digits the values of an exact type have before and after the point.
func digits(t arrow.DataType) (whole, scale int32) {
	switch t := t.(type) {
	case *arrow.Decimal128Type:
		return t.Precision - t.Scale, t.Scale
	case *arrow.Int32Type:
		return 10, 0
	}
	return 19, 0
}

func decimalOf(whole, scale int32) arrow.DataType {
	return schema.Decimal(min(max(whole+scale, 1), schema.MaxPrecision), scale)
}

// CommonType returns the type in which values of two types are compared or mixed, or nil.
func CommonType(a, b arrow.DataType) arrow.DataType {
	switch {
	case b.ID() == arrow.NULL || arrow.TypeEqual(a, b):
		return a
	case a.ID() == arrow.NULL:
		return b
	case isInteger(a) && isInteger(b):
		return int64Type
	case isNumber(a) && isNumber(b):
		if isFloat(a) || isFloat(b) {
			return float64Type
		}
		wholeA, scaleA := digits(a)
		wholeB, scaleB := digits(b)
		return decimalOf(max(wholeA, wholeB), max(scaleA, scaleB))
	case isTime(a) && isTime(b):
		if arrow.TypeEqual(a, schema.Timestamp) || arrow.TypeEqual(b, schema.Timestamp) {
			return schema.Timestamp
		}
		return schema.LocalTimestamp
	case schema.TypeName(a) == schema.TypeName(b): // nested types that differ only in metadata
		return a
	}
	return nil
}

// constantText returns the value of a text constant.
func constantText(n *node) (string, bool) {
	if text, ok := n.value.(*array.String); ok && !n.isNull() {
		return text.Value(0), true
	}
	return "", false
}

// constantInteger returns the value of a bigint constant.
func constantInteger(n *node) (int64, bool) {
	if whole, ok := n.value.(*array.Int64); ok && !n.isNull() {
		return whole.Value(0), true
	}
	return 0, false
}

// narrowed gives a whole constant the decimal type that just holds it, to spare digits.
func (b *binder) narrowed(n *node) *node {
	if whole, ok := constantInteger(n); ok {
		count := int32(1)
		for ; whole/10 != 0; whole /= 10 {
			count++
		}
		return b.convert(n, schema.Decimal(count, 0), exactly)
	}
	return n
}

// adapt reads a literal as a value of the type that it meets, if that is how SQL reads it.
func (b *binder) adapt(n *node, to arrow.DataType) *node {
	text, isText := constantText(n)
	switch {
	case n.value == nil || to.ID() == arrow.NULL || to.ID() == arrow.STRING:
		return n
	case isText && isNumber(to):
		if unsigned := strings.TrimPrefix(text, "-"); strings.ContainsFunc(unsigned, isDigit) && numberLength(unsigned) == len(unsigned) {
			number := b.number(text)
			number.source = n.source
			return b.adapt(number, to)
		}
		return b.convert(n, to, exactly)
	case isText && to.ID() == arrow.DATE32 && strings.Contains(text, ":"):
		return b.convert(n, schema.Timestamp, exactly)
	case isText:
		return b.convert(n, to, exactly)
	case to.ID() == arrow.FLOAT32 && n.kind.ID() == arrow.DECIMAL128:
		return b.convert(n, to, rounding)
	case to.ID() == arrow.DECIMAL128:
		return b.narrowed(n)
	}
	return n
}

// unify converts nodes to one type.
func (b *binder) unify(nodes ...*node) []*node {
	lead := nodes[0]
	for _, n := range nodes {
		if _, isText := constantText(lead); lead.kind.ID() == arrow.NULL || n.kind.ID() != arrow.NULL && lead.value != nil && (isText || n.value == nil) {
			lead = n
		}
	}
	unified, kind := make([]*node, len(nodes)), lead.kind
	for i, n := range nodes {
		unified[i] = b.adapt(n, lead.kind)
		if kind = CommonType(kind, unified[i].kind); kind == nil {
			b.refuse("%s is %s, but %s is %s; put text in 'single quotes', or CAST one of them",
				describe(lead), schema.TypeName(lead.kind), describe(n), schema.TypeName(n.kind))
		}
	}
	if kind.ID() == arrow.NULL {
		kind = stringType
	}
	for i, n := range unified {
		unified[i] = b.widen(n, kind)
	}
	return unified
}

// widen converts to a type from CommonType, of which only the floating ones round.
func (b *binder) widen(n *node, to arrow.DataType) *node {
	if isFloat(to) {
		return b.convert(n, to, rounding)
	}
	return b.convert(n, to, exactly)
}

// conversion is what becomes of a value that the new type cannot hold as it is.
type conversion int

const (
	exactly  conversion = iota // the row fails
	rounding                   // it is rounded, or else the row fails
	trying                     // it is rounded, or else null
)

func (b *binder) convert(n *node, to arrow.DataType, how conversion) *node {
	switch {
	case arrow.TypeEqual(n.kind, to):
		return n
	case n.isNull():
		return b.constant(to, nil)
	}
	from, options := n.kind, conform.Options{Budget: constants, Round: how != exactly}
	if _, err := conform.NewConverter(from, to, options); err != nil {
		b.refuse("%s: %v", describe(n), err)
	}
	converted := b.applyMonotonic(to, func(c *call) arrow.Array {
		converter, _ := conform.NewConverter(from, to, conform.Options{Budget: c.budget, Round: options.Round}) // checked above
		result, failures := converter.Convert(c.args[0].Array)
		defer result.Release()
		if how != trying {
			for _, f := range failures {
				c.fail(f.Row, f.Reason)
			}
		}
		return batch.Plain(c.budget, result)
	}, n)
	converted.monotonic = converted.monotonic && how != trying && (isNumber(from) && isNumber(to) || isTime(from) && isTime(to))
	if b.at.form != formCast {
		converted.source = n.source
	}
	return converted
}

func (b *binder) cast(s *syntax) *node {
	to, _, _ := schema.ParseType(s.typeName) // the parser wrote it
	if s.text == "TRY_CAST" {
		return b.convert(b.bind(s.operands[0]), to, trying)
	}
	return b.convert(b.bind(s.operands[0]), to, rounding)
}

// want converts an operand to the type that its function works in. accepts says from which.
func (b *binder) want(n *node, to arrow.DataType, accepts func(arrow.DataType) bool, what string) *node {
	if n = b.adapt(n, to); n.kind.ID() != arrow.NULL && !accepts(n.kind) {
		b.refuse("expected %s, but %s is %s; CAST it", what, describe(n), schema.TypeName(n.kind))
	}
	return b.widen(n, to)
}

func (b *binder) wantText(n *node) *node {
	return b.want(n, stringType, func(t arrow.DataType) bool { return t.ID() == arrow.STRING }, "text")
}

func (b *binder) wantInteger(n *node) *node { return b.want(n, int64Type, isInteger, "an integer") }

func (b *binder) wantDouble(n *node) *node { return b.want(n, float64Type, isNumber, "a number") }

// wantNumber returns a bigint, a decimal or a double.
func (b *binder) wantNumber(n *node) *node {
	if n = b.adapt(n, int64Type); n.kind.ID() == arrow.DECIMAL128 {
		return n
	} else if isFloat(n.kind) {
		return b.wantDouble(n)
	}
	return b.want(n, int64Type, isInteger, "a number")
}

// wantTime returns a date or a timestamp. Text is read as a timestamp.
func (b *binder) wantTime(n *node) *node {
	if isTime(n.kind) {
		return n
	}
	if id := n.kind.ID(); id != arrow.STRING && id != arrow.NULL {
		b.refuse("expected a date or timestamp, but %s is %s; to_timestamp turns seconds since 1970 into one",
			describe(n), schema.TypeName(n.kind))
	}
	return b.convert(n, schema.Timestamp, exactly)
}

// wantConstantText returns the value of an operand that configures its function.
func (b *binder) wantConstantText(n *node, what string) string {
	text, ok := constantText(n)
	if !ok {
		b.refuse("%s must be a text in single quotes, not %s", what, describe(n))
	}
	return text
}
