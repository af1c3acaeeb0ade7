package expr

import (
	"slices"
	"strings"

	"ingest/internal/schema"
)

// operand reads a literal, a name, a call or a bracketed expression.
func (p *parser) operand() *syntax {
	t := p.peek(0)
	word := strings.ToUpper(t.text)
	switch {
	case t.kind == tokenNumber:
		return p.build(formNumber, p.next().text, t.offset)
	case t.kind == tokenText:
		return p.build(formText, p.next().text, t.offset)
	case t.kind == tokenName:
		return p.build(formColumn, p.next().text, t.offset)
	case p.accept("("):
		inner := p.expression(levelOr)
		p.expect(")")
		return inner
	case p.accept("TRUE") || p.accept("FALSE") || p.accept("NULL"):
		return p.build(formKeyword, word, t.offset)
	case p.accept("CASE"):
		return p.caseWhen(t.offset)
	case t.kind != tokenWord || isReserved(word):
		p.unexpected("a value or a column")
		return p.build(formKeyword, "NULL", t.offset)
	}
	p.next()
	switch following := p.peek(0); {
	case following.kind == tokenText && (word == "DATE" || word == "TIMESTAMP"):
		return p.build(formTyped, word, t.offset, p.operand())
	case word == "INTERVAL" && (following.kind == tokenText || following.kind == tokenNumber || following.is("(")):
		return p.interval(t.offset)
	case p.accept("("):
		return p.call(strings.ToLower(t.text), t.offset)
	}
	return p.build(formColumn, t.text, t.offset)
}

func (p *parser) interval(at int) *syntax {
	amount := p.operand()
	if unit, ok := findUnit(p.peek(0).text); ok && p.peek(0).kind == tokenWord {
		p.next()
		return p.build(formInterval, unit.name, at, amount)
	}
	if amount.form != formText {
		p.unexpected("a unit such as DAY")
	}
	return p.build(formInterval, "", at, amount)
}

func (p *parser) caseWhen(at int) *syntax {
	var subject, otherwise *syntax
	if !p.peek(0).is("WHEN") {
		subject = p.expression(levelOr)
	}
	s := p.build(formCase, "", at, subject)
	p.expect("WHEN")
	for more := true; more; more = p.accept("WHEN") {
		p.attach(s, p.expression(levelOr))
		p.expect("THEN")
		p.attach(s, p.expression(levelOr))
	}
	if p.accept("ELSE") {
		otherwise = p.expression(levelOr)
	}
	p.attach(s, otherwise)
	p.expect("END")
	return s
}

// call reads what follows a function's opening bracket.
func (p *parser) call(name string, at int) *syntax {
	var s *syntax
	switch {
	case slices.Contains(aggregateNames, name):
		p.fail(at, "%s is an aggregate: it goes alone in a group_by step's aggregate", name)
		return p.build(formCall, name, at)
	case name == "cast" || name == "try_cast":
		s = p.build(formCast, strings.ToUpper(name), at, p.expression(levelOr))
		p.expect("AS")
		s.typeName = p.typeName()
	case name == "extract":
		part := p.build(formText, strings.ToLower(p.name()), at)
		p.expect("FROM")
		s = p.build(formCall, "date_part", at, part, p.expression(levelOr))
	case p.peek(0).is(")"):
		s = p.build(formCall, name, at)
	default:
		return p.build(formCall, name, at, p.operands()...)
	}
	p.expect(")")
	return s
}

// typeName reads a type as --schema spells it, and returns its canonical name.
func (p *parser) typeName() string {
	first := p.peek(0)
	if first.kind != tokenWord {
		p.unexpected("a type")
		return ""
	}
	p.next()
	opening, closing := "(", ")"
	if first.is("array") || first.is("list") || first.is("map") || first.is("struct") {
		opening, closing = "<", ">"
	}
	for open := boolInt(p.accept(opening)); open > 0 && p.peek(0).kind != tokenEnd; {
		t := p.next()
		open += boolInt(t.is(opening)) - boolInt(t.is(closing))
	}
	kind, rest, err := schema.ParseType(p.text[first.offset:p.peek(0).offset])
	if err != nil {
		p.fail(first.offset, "%v", err)
		return ""
	}
	if rest = strings.TrimSpace(rest); rest != "" && !strings.HasPrefix(rest, "--") {
		p.fail(first.offset, "the type %s takes no %.20s", first.text, rest)
	}
	return schema.TypeName(kind)
}
