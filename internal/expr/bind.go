package expr

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/suggest"
)

// constants allocates what lives as long as a bound expression, and is left to the garbage collector.
var constants = batch.NewBudget(math.MaxInt64)

// binder gives syntax its types and kernels. Its methods panic with an *Error, which catch returns.
type binder struct {
	text   string
	fields []arrow.Field
	at     *syntax // what is being bound
	// compared is the right side of the latest comparison, where a shell may have eaten quotes.
	compared *syntax
	used     map[int]bool
	names    map[*syntax]string
}

func catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case *Error:
		*err = cause
	default:
		panic(cause)
	}
}

func (b *binder) refuse(format string, args ...any) *node {
	panic(errorAt(b.text, b.at.offset, format, args...))
}

func (b *binder) bind(s *syntax) *node {
	outer := b.at
	b.at = s
	n := b.bindForm(s)
	if s.negated {
		n = b.not(n)
	}
	b.at = outer
	return n
}

func (b *binder) bindAll(operands []*syntax) []*node {
	nodes := make([]*node, len(operands))
	for i, operand := range operands {
		nodes[i] = b.bind(operand)
	}
	return nodes
}

func (b *binder) bindForm(s *syntax) *node {
	switch s.form {
	case formColumn:
		return b.column(s)
	case formNumber:
		return b.number(s.text)
	case formText:
		return b.constant(stringType, s.text)
	case formKeyword:
		if s.text == "NULL" {
			return b.constant(arrow.Null, nil)
		}
		return b.constant(boolType, s.text == "TRUE")
	case formTyped:
		if s.text == "DATE" {
			return b.convert(b.bind(s.operands[0]), dateType, exactly)
		}
		return b.convert(b.bind(s.operands[0]), schema.Timestamp, exactly)
	case formInterval:
		return b.refuse("an interval can only be added to a date or timestamp, or taken from one")
	case formPrefix:
		if s.text == "NOT" {
			return b.not(b.condition(s.operands[0]))
		}
		return b.negate(b.bind(s.operands[0]))
	case formInfix:
		return b.infix(s)
	case formIsNull:
		return b.isNull(b.bind(s.operands[0]))
	case formIn:
		return b.in(b.bindAll(s.operands))
	case formBetween:
		args := b.bindAll(s.operands)
		return b.connect("AND", b.compare(">=", args[0], args[1]), b.compare("<=", args[0], args[2]))
	case formLike:
		return b.like(s.text == "ILIKE", b.bindAll(s.operands))
	case formCase:
		return b.caseWhen(s.operands)
	case formCast:
		return b.cast(s)
	case formField:
		return b.field(b.bind(s.operands[0]), s.text)
	case formIndex:
		return b.index(b.bind(s.operands[0]), b.bind(s.operands[1]))
	}
	return b.call(s)
}

func (b *binder) infix(s *syntax) *node {
	switch left, right := s.operands[0], s.operands[1]; {
	case s.level() <= levelAnd:
		conditions := make([]*node, len(s.operands))
		for i, operand := range s.operands {
			conditions[i] = b.condition(operand)
		}
		return b.connect(s.text, conditions...)
	case s.text == opDistinct:
		return b.not(b.same(b.bind(left), b.bind(right)))
	case s.text == opNotDistinct:
		return b.same(b.bind(left), b.bind(right))
	case s.level() == levelCompare:
		bound := b.bind(left)
		b.compared = right
		return b.compare(s.text, bound, b.bind(right))
	case s.text == "||":
		return b.join(b.bindAll(s.operands))
	case s.level() == levelAdd && right.form == formInterval:
		return b.addInterval(b.bind(left), right, s.text == "-")
	case s.text == "+" && left.form == formInterval:
		return b.addInterval(b.bind(right), left, false)
	default:
		return b.arithmetic(s.text, b.bind(left), b.bind(right))
	}
}

// condition binds what must be true, false or null.
func (b *binder) condition(s *syntax) *node { return b.wantCondition(b.bind(s)) }

func (b *binder) wantCondition(n *node) *node {
	if id := n.kind.ID(); id != arrow.BOOL && id != arrow.NULL {
		b.at = n.source
		b.refuse("expected a condition, but %s is %s; compare it with something", describe(n), schema.TypeName(n.kind))
	}
	return b.convert(n, boolType, exactly)
}

func (b *binder) column(s *syntax) *node {
	i, shown := find(b.fields, s.text)
	if i < 0 {
		if name := strings.ToLower(s.text); name == "current_date" || name == "current_timestamp" {
			return functions[name].bind(b, nil)
		}
		if b.compared == s {
			b.refuse("%v (if it is text, write %s)", unknownName("column", s.text, b.fields), shorten(QuoteText(s.text)))
		}
		b.refuse("%v", unknownName("column", s.text, b.fields))
	}
	b.used[i], b.names[s] = true, shown
	n := &node{kind: schema.Logical(b.fields[i].Type), source: s, column: i, size: 1, monotonic: true}
	if stored, err := schema.StorableField(b.fields[i]); err == nil && stored.Type.ID() != n.kind.ID() {
		return b.convert(n, stored.Type, exactly)
	}
	return n
}

// find returns the field that a name means, or -1, and the name that people know it by.
func find(fields []arrow.Field, name string) (int, string) {
	for i := range fields { // spares the tables that matching builds, for each of thousands of columns
		if name != "" && schema.OriginalName(fields[i]) == name {
			return i, name
		}
	}
	if i := schema.Find(fields, name); i >= 0 {
		return i, schema.DisplayNames(fields)[i]
	}
	return -1, ""
}

// FindColumn returns the index of the column that a name means, or an error that suggests another.
func FindColumn(s *arrow.Schema, name string) (int, error) {
	fields := s.Fields()
	if i := schema.Find(fields, name); i >= 0 {
		return i, nil
	}
	return 0, unknownName("column", name, fields)
}

// NamesUnknownColumn reports whether the fault is a column that the rows lack.
func (e *Error) NamesUnknownColumn() bool { return strings.HasPrefix(e.Reason, "unknown column ") }

func unknownName(what, name string, fields []arrow.Field) error {
	const mostListed = 12
	names := schema.DisplayNames(fields)
	hint := suggest.Hint(name, names)
	if hint == "" && len(names) > 0 {
		if len(names) > mostListed {
			names = append(names[:mostListed], "...")
		}
		hint = "; there are " + strings.Join(names, ", ")
	}
	return fmt.Errorf("unknown %s %.80q%s", what, name, hint)
}

// number types a literal: bigint if whole, double with an exponent, and else an exact decimal.
func (b *binder) number(text string) *node {
	if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
		return b.constant(int64Type, whole)
	}
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(text, "-"), ".")
	digits := max(len(strings.TrimLeft(whole, "0"))+len(fraction), 1)
	kind := float64Type
	if !strings.ContainsAny(text, "eE") && digits <= schema.MaxPrecision {
		kind = schema.Decimal(int32(digits), int32(len(fraction)))
		var unscaled decimal128.Num
		for _, digit := range whole + fraction {
			unscaled = unscaled.Mul(decimal128.FromU64(10)).Add(decimal128.FromU64(uint64(digit - '0')))
		}
		if text[0] == '-' {
			unscaled = unscaled.Negate()
		}
		return b.constant(kind, unscaled)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		b.refuse("%.40s is too large for a double", text)
	}
	return b.constant(kind, value)
}

func (b *binder) constant(kind arrow.DataType, value any) *node {
	values, _ := arrayOf(kind, value)
	return &node{kind: kind, source: b.at, value: values, column: noColumn, size: 1}
}

// arrayOf builds an array of values in the form of Bounds, and reports whether all have that form.
func arrayOf(kind arrow.DataType, values ...any) (arrow.Array, bool) {
	builder := array.NewBuilder(memory.DefaultAllocator, kind)
	defer builder.Release()
	for _, value := range values {
		whole, isWhole := value.(int64)
		fraction, isFraction := value.(float64)
		text, isText := value.(string)
		truth, isTruth := value.(bool)
		exact, isExact := value.(decimal128.Num)
		switch id := kind.ID(); {
		case value == nil:
			builder.AppendNull()
		case id == arrow.BOOL && isTruth:
			builder.(*array.BooleanBuilder).Append(truth)
		case id == arrow.INT32 && isWhole:
			builder.(*array.Int32Builder).Append(int32(min(max(whole, math.MinInt32), math.MaxInt32)))
		case id == arrow.DATE32 && isWhole:
			builder.(*array.Date32Builder).Append(arrow.Date32(whole))
		case id == arrow.INT64 && isWhole:
			builder.(*array.Int64Builder).Append(whole)
		case id == arrow.TIMESTAMP && isWhole:
			builder.(*array.TimestampBuilder).Append(arrow.Timestamp(whole))
		case id == arrow.FLOAT32 && isFraction:
			builder.(*array.Float32Builder).Append(float32(fraction))
		case id == arrow.FLOAT64 && isFraction:
			builder.(*array.Float64Builder).Append(fraction)
		case id == arrow.DECIMAL128 && isExact:
			builder.(*array.Decimal128Builder).Append(exact)
		case id == arrow.STRING && isText:
			builder.(*array.StringBuilder).Append(text)
		case id == arrow.BINARY && isText:
			builder.(*array.BinaryBuilder).AppendString(text)
		default:
			return nil, false
		}
	}
	return builder.NewArray(), true
}

// apply makes a node that is null wherever an operand is.
func (b *binder) apply(kind arrow.DataType, k kernel, operands ...*node) *node {
	for _, operand := range operands {
		if operand.isNull() {
			return b.constant(kind, nil)
		}
	}
	return b.complete(&node{kind: kind, kernel: k, operands: operands})
}

// applyLenient makes a node whose kernel evaluates its own operands.
func (b *binder) applyLenient(kind arrow.DataType, k kernel, operands ...*node) *node {
	return b.complete(&node{kind: kind, kernel: k, operands: operands, lenient: true})
}

// applyMonotonic is apply for a function that keeps the order of its first operand.
func (b *binder) applyMonotonic(kind arrow.DataType, k kernel, operands ...*node) *node {
	n := b.apply(kind, k, operands...)
	n.monotonic = n.value == nil && operands[0].monotonic
	for _, other := range operands[1:] {
		n.monotonic = n.monotonic && other.value != nil
	}
	return n
}

// complete works out what a node depends on, and computes it now if that is nothing.
func (b *binder) complete(n *node) *node {
	n.source, n.column, n.size = b.at, noColumn, 1
	for _, operand := range n.operands {
		n.size += operand.size
		if n.column == noColumn {
			n.column = operand.column
		} else if operand.column != noColumn && operand.column != n.column {
			n.column = manyColumns
		}
	}
	if n.size > maxNodes {
		b.refuse("the expression takes more than %d operations; compute it in parts", maxNodes)
	}
	if n.column != noColumn {
		return n
	}
	v := (&frame{budget: constants, rows: 1}).evalPlain(n)
	if cause := v.failure(0); cause != nil {
		b.refuse("%s: %s", describe(n.operands[0]), cause.reason)
	}
	return &node{kind: n.kind, source: b.at, value: v.Array, column: noColumn, size: 1}
}

// describe names a node in a message.
func describe(n *node) string { return shorten(n.source.canonical(nil)) }

func shorten(text string) string {
	const most = 80
	if short := fmt.Sprintf("%.*s", most, text); short != text {
		return short + "..."
	}
	return text
}
