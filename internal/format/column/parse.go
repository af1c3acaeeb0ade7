package column

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
	"ingest/internal/textvalue"
)

// outcome is what became of a cell.
type outcome uint8

const (
	parsed outcome = iota
	parsedNull
	refused
)

// BadQuotes is the reason given for a quoted field that does not end as one.
const BadQuotes = `a quoted field has no closing quote at its end; write a quote within a field twice (""), or use --no-quotes if no field is quoted`

// Unquote returns the text of a CSV field, in *scratch if it has doubled quotes.
func Unquote(field []byte, scratch *[]byte) (text []byte, ok bool) {
	if len(field) == 0 || field[0] != '"' {
		return field, true
	}
	if !isQuoted(field) {
		return field, false
	}
	rest, text := field[1:len(field)-1], (*scratch)[:0]
	for {
		at := bytes.IndexByte(rest, '"')
		switch {
		case at < 0 && len(text) == 0:
			return rest, true
		case at < 0:
			*scratch = append(text, rest...)
			return *scratch, true
		case at+1 == len(rest) || rest[at+1] != '"':
			return field, false
		}
		text, rest = append(text, rest[:at+1]...), rest[at+2:]
	}
}

func (b *Builder) unquote(field []byte) (text []byte, ok bool) {
	if b.plan.NoQuotes {
		return field, true
	}
	return Unquote(field, &b.text)
}

// parse reads any cell, and records a fault of the row if it is refused.
func (l *leaf) parse(cell []byte, row int, x *value) outcome {
	b := l.builder
	if len(cell) == 0 {
		return parsedNull
	}
	text, isString, malformed := l.unwrap(cell)
	switch {
	case malformed != "":
		b.faults = append(b.faults, fault{row: row, column: l.name, value: string(cell), reason: malformed})
		return refused
	case l.json && !isString && string(text) == "null",
		!l.mapKey && slices.Contains(b.plan.Options.Null, kernel.String(text)):
		return parsedNull
	case l.id == arrow.STRING:
		x.text = text
		return parsed
	}
	s := kernel.String(text)
	if l.id != arrow.BINARY && (!l.json || l.declared) {
		if s = infer.TrimCell(s); s == "" {
			return parsedNull
		}
	}
	result, why := l.convert(s, x)
	if result == refused {
		b.faults = append(b.faults, l.misfit(row, text, why))
	}
	return result
}

// misfit is the fault of a well-formed value that the column's type cannot hold.
func (l *leaf) misfit(row int, text []byte, why string) fault {
	if why == "" {
		why = "correct it, or set such rows aside with --on-bad-row quarantine"
	}
	reason := fmt.Sprintf("it does not fit the column's type, %s: %s", schema.TypeName(l.dataType), why)
	return fault{row: row, column: l.name, value: string(text), reason: reason, misfit: !l.declared}
}

// unwrap returns the text of a cell, or why it is malformed.
func (l *leaf) unwrap(cell []byte) (text []byte, isString bool, malformed string) {
	scratch := &l.builder.text
	if !l.json {
		text, ok := l.builder.unquote(cell)
		if !ok {
			malformed = BadQuotes
		}
		return text, false, malformed
	}
	for len(cell) > 1 && jsonlex.IsSpace(cell[len(cell)-1]) {
		cell = cell[:len(cell)-1]
	}
	switch cell[0] {
	case '"':
		text, ok := jsonlex.Unquote(cell, scratch)
		if !ok {
			malformed = `a \u escape is half of a surrogate pair, which is no character`
		}
		return text, true, malformed
	case '{', '[':
		*scratch = jsonlex.AppendCompact((*scratch)[:0], cell)
		return *scratch, false, ""
	}
	if !jsonlex.IsWord(cell) {
		malformed = "malformed JSON"
	}
	return cell, false, malformed
}

// convert reads text as the column's type. If that would change it, it may say what to do.
func (l *leaf) convert(s string, x *value) (result outcome, why string) {
	switch l.id {
	case arrow.BOOL:
		truth, ok := textvalue.TrueOrFalse(s)
		if !ok && l.declared {
			truth, ok = textvalue.Bool(s)
		}
		if truth {
			x.low = 1
		}
		return refusedIf(!ok), ""
	case arrow.BINARY:
		var err error
		x.text, err = base64.StdEncoding.DecodeString(s)
		return refusedIf(err != nil), "binary values are written in base64"
	case arrow.DATE32, arrow.TIMESTAMP:
		return l.convertMoment(s, x)
	}
	return l.convertNumber(s, x)
}

func refusedIf(failed bool) outcome {
	if failed {
		return refused
	}
	return parsed
}

func (l *leaf) convertNumber(s string, x *value) (result outcome, why string) {
	bits := 8 * l.plain.width
	n, grouping, ok := textvalue.ParseLocalNumber(s, l.decimalMark())
	switch {
	case !ok:
		v, ok := textvalue.NonFinite(s)
		x.low = floatBits(v, bits)
		return refusedIf(!ok || !arrow.IsFloating(l.id)), ""
	case n.Code && !l.declared:
		return refused, "its leading zero or plus sign would be lost; to allow that, give the type with --schema"
	case grouping != textvalue.Ungrouped && l.json:
		return refused, ""
	case grouping == textvalue.MaybeGrouped && (!l.declared || l.builder.plan.Options.DecimalMark == ""):
		if !l.notation(func(n infer.Notation) bool { return n.Grouped }).Grouped {
			return refused, "the mark in it may or may not set off thousands; give the type with --schema, and --decimal-mark"
		}
	}
	switch t := l.dataType.(type) {
	case *arrow.Decimal128Type:
		v, ok := n.Decimal(t.Precision, t.Scale)
		x.low, x.high = v.LowBits(), uint64(v.HighBits())
		return refusedIf(!ok), "it has too many digits; give a wider type with --schema, and --evolve for an existing table"
	case *arrow.Float32Type, *arrow.Float64Type:
		v, ok := n.Float(bits)
		if x.low = floatBits(v, bits); ok && !l.declared && !n.Survives(bits) {
			return refused, "digits would be rounded; to allow that, give the type with --schema"
		}
		return refusedIf(!ok), "it is too large"
	}
	v, ok := n.Int(bits)
	x.low = uint64(v)
	return refusedIf(!ok), ""
}

func floatBits(v float64, bits int) uint64 {
	if bits == 32 {
		return uint64(math.Float32bits(float32(v)))
	}
	return math.Float64bits(v)
}

func (l *leaf) convertMoment(s string, x *value) (result outcome, why string) {
	m, ok := textvalue.ParseMoment(s)
	if !ok {
		return refused, ""
	}
	order := l.builder.plan.Options.DateOrder
	if m.Ordered && order == textvalue.UnknownOrder {
		order = l.notation(func(n infer.Notation) bool { return n.DateOrder != textvalue.UnknownOrder }).DateOrder
	}
	if _, ok := m.Days(order); !ok {
		return refused, "the order of day and month is in doubt; give it with --date-order dmy or mdy"
	}
	if l.id == arrow.DATE32 {
		days, ok := m.Date(order)
		x.low = uint64(days)
		return refusedIf(!ok), "its time of day would be lost"
	}
	zone, local := l.zone()
	switch {
	case m.SubMicro && !l.declared:
		return refused, "digits below a microsecond would be lost; to allow that, give the type with --schema"
	case m.HasZone && local:
		return refused, "its offset would be lost"
	}
	micros, ok := m.Micros(order, zone)
	if x.low = uint64(micros); !ok {
		return refused, fmt.Sprintf("the clocks of %s skipped that time; check --timezone", zone)
	}
	return parsed, ""
}

func (l *leaf) notation(enough func(infer.Notation) bool) infer.Notation {
	b := l.builder
	if l.column >= 0 && b.err == nil && !l.asked {
		l.known, b.err = b.plan.Notation(b.ctx, l.column, enough)
		l.asked = true
	}
	return l.known
}
