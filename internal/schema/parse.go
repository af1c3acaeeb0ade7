package schema

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow/go/v17/arrow"
)

var simpleTypes = map[string]arrow.DataType{
	"boolean": arrow.FixedWidthTypes.Boolean, "bool": arrow.FixedWidthTypes.Boolean,
	"int": arrow.PrimitiveTypes.Int32, "integer": arrow.PrimitiveTypes.Int32, "int32": arrow.PrimitiveTypes.Int32,
	"smallint": arrow.PrimitiveTypes.Int32, "tinyint": arrow.PrimitiveTypes.Int32,
	"bigint": arrow.PrimitiveTypes.Int64, "long": arrow.PrimitiveTypes.Int64, "int64": arrow.PrimitiveTypes.Int64,
	"float": arrow.PrimitiveTypes.Float32, "real": arrow.PrimitiveTypes.Float32, "float32": arrow.PrimitiveTypes.Float32,
	"double": arrow.PrimitiveTypes.Float64, "float64": arrow.PrimitiveTypes.Float64,
	"string": arrow.BinaryTypes.String, "text": arrow.BinaryTypes.String, "varchar": arrow.BinaryTypes.String,
	"binary": arrow.BinaryTypes.Binary, "bytes": arrow.BinaryTypes.Binary,
	"date":      arrow.FixedWidthTypes.Date32,
	"timestamp": Timestamp, "timestamptz": Timestamp, "timestamp_ntz": LocalTimestamp,
}

const typeList = "boolean, int, bigint, float, double, decimal(P,S), string, binary, date, timestamp, " +
	"timestamp_ntz, array<T>, map<string,T> or struct<name T, ...>"

// Parse reads a list of columns such as `id bigint, "unit price" decimal(9,2), tags array<string>`.
// The result has SafeNames and no ids.
func Parse(text string) (*arrow.Schema, error) {
	p := parser{rest: text}
	fields, err := p.fields(0)
	if err != nil {
		return nil, err
	}
	if !p.atEnd() {
		return nil, p.expected("a comma after column " + QuoteName(fields[len(fields)-1].Name))
	}
	return SafeNames(arrow.NewSchema(fields, nil)), nil
}

// ParseType reads the type at the start of text, and returns the text after it.
func ParseType(text string) (t arrow.DataType, rest string, err error) {
	p := parser{rest: text}
	if t, err = p.dataType(0); err != nil {
		return nil, text, err
	}
	return safeNamesWithin(t), p.rest, nil
}

type parser struct{ rest string }

func (p *parser) atEnd() bool {
	p.rest = strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	return p.rest == ""
}

func (p *parser) take(symbol string) (found bool) {
	if !p.atEnd() {
		p.rest, found = strings.CutPrefix(p.rest, symbol)
	}
	return found
}

func (p *parser) need(symbol string) error {
	if p.take(symbol) {
		return nil
	}
	return p.expected(strconv.Quote(symbol))
}

func (p *parser) expected(what string) error {
	if p.atEnd() {
		return fmt.Errorf("expected %s at the end", what)
	}
	return fmt.Errorf("expected %s at %.24q", what, p.rest)
}

func (p *parser) word() (word string) {
	if p.atEnd() {
		return ""
	}
	end := strings.IndexFunc(p.rest, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",:<>()\"`", r) })
	if end < 0 {
		end = len(p.rest)
	}
	word, p.rest = p.rest[:end], p.rest[end:]
	return word
}

func (p *parser) name() (string, error) {
	for _, quote := range []string{`"`, "`"} {
		if p.take(quote) {
			return p.quoted(quote)
		}
	}
	if word := p.word(); word != "" {
		return word, nil
	}
	return "", p.expected("a column name")
}

// quoted reads up to the closing quote. A doubled one stands for itself.
func (p *parser) quoted(quote string) (string, error) {
	var parts []string
	for more := true; more; {
		part, rest, closed := strings.Cut(p.rest, quote)
		if !closed {
			return "", fmt.Errorf("the quoted name %.24q has no closing quote", p.rest)
		}
		parts = append(parts, part)
		p.rest, more = strings.CutPrefix(rest, quote)
	}
	return strings.Join(parts, quote), nil
}

func (p *parser) fields(depth int) ([]arrow.Field, error) {
	var fields []arrow.Field
	seen := map[string]bool{}
	for {
		name, err := p.name()
		if err != nil {
			return nil, err
		}
		if seen[name] {
			return nil, fmt.Errorf("column %q is listed twice", name)
		}
		seen[name] = true
		p.take(":")
		t, err := p.dataType(depth)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", name, err)
		}
		fields = append(fields, NewField(name, t))
		if !p.take(",") || p.atEnd() {
			return fields, nil
		}
	}
}

func (p *parser) dataType(depth int) (arrow.DataType, error) {
	word := p.word()
	switch kind := strings.ToLower(word); kind {
	case "":
		return nil, p.expected("a type")
	case "decimal", "numeric":
		return p.decimal()
	case "array", "list", "map", "struct":
		if depth == MaxDepth {
			return nil, fmt.Errorf("nested more than %d levels deep", MaxDepth)
		}
		if err := p.need("<"); err != nil {
			return nil, err
		}
		t, err := p.nested(kind, depth+1)
		if err != nil {
			return nil, err
		}
		return t, p.need(">")
	default:
		if t, ok := simpleTypes[kind]; ok {
			return t, nil
		}
		return nil, fmt.Errorf("unknown type %q; use %s, and put a name that has spaces in double quotes", word, typeList)
	}
}

func (p *parser) nested(kind string, depth int) (arrow.DataType, error) {
	if kind == "struct" {
		fields, err := p.fields(depth)
		return arrow.StructOf(fields...), err
	}
	first, err := p.dataType(depth)
	if err != nil {
		return nil, err
	}
	if kind != "map" {
		return ListOf(NewField("", first)), nil
	}
	if first.ID() != arrow.STRING {
		return nil, fmt.Errorf("a map's keys must be string, not %s", TypeName(first))
	}
	if err := p.need(","); err != nil {
		return nil, err
	}
	value, err := p.dataType(depth)
	if err != nil {
		return nil, err
	}
	return arrow.MapOf(first, value), nil
}

func (p *parser) decimal() (arrow.DataType, error) {
	malformed := errors.New("a decimal needs its digits in all and after the point, as in decimal(9,2)")
	if !p.take("(") {
		return nil, malformed
	}
	precision, err := strconv.Atoi(p.word())
	scale := 0
	if err == nil && p.take(",") {
		scale, err = strconv.Atoi(p.word())
	}
	if err != nil || !p.take(")") {
		return nil, malformed
	}
	if precision < 1 || precision > MaxPrecision || scale < 0 || scale > precision {
		return nil, fmt.Errorf("decimal(%d,%d) is out of range: a decimal has 1 to %d digits, and at most as many after the point",
			precision, scale, MaxPrecision)
	}
	return Decimal(int32(precision), int32(scale)), nil
}
