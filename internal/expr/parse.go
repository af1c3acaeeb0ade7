package expr

import (
	"fmt"
	"strings"
)

// parser is a precedence climber. After its first error it sees only the end of the text,
// so its callers need not check each step.
type parser struct {
	text    string
	tokens  []token
	nesting int
	err     error
}

func newParser(text string) *parser {
	tokens, err := lex(text)
	if err != nil {
		tokens = []token{{}}
	}
	return &parser{text: text, tokens: tokens, err: err}
}

func (p *parser) peek(ahead int) token { return p.tokens[min(ahead, len(p.tokens)-1)] }

func (p *parser) next() token {
	t := p.tokens[0]
	if len(p.tokens) > 1 {
		p.tokens = p.tokens[1:]
	}
	return t
}

// accept consumes the given words or symbols if all come next.
func (p *parser) accept(words ...string) bool {
	for i, word := range words {
		if !p.peek(i).is(word) {
			return false
		}
	}
	p.tokens = p.tokens[len(words):]
	return true
}

func (p *parser) expect(word string) {
	if !p.accept(word) {
		p.unexpected(word)
	}
}

func (p *parser) fail(offset int, format string, args ...any) {
	if p.err == nil {
		p.err = errorAt(p.text, offset, format, args...)
	}
	p.tokens = p.tokens[len(p.tokens)-1:]
}

func (p *parser) unexpected(wanted string) {
	t := p.peek(0)
	found := fmt.Sprintf("%.40q", t.text)
	switch t.kind {
	case tokenEnd:
		found = "the end"
	case tokenWord:
		found += ` (a name with spaces, or that is a keyword, goes in "double quotes")`
	}
	p.fail(t.offset, "expected %s, found %s", wanted, found)
}

// finish requires the end of the text, and returns the first error.
func (p *parser) finish(wanted string) error {
	if p.peek(0).kind != tokenEnd {
		p.unexpected(wanted)
	}
	return p.err
}

func (p *parser) build(f form, text string, offset int, operands ...*syntax) *syntax {
	s := &syntax{form: f, text: text, offset: offset}
	for _, operand := range operands {
		p.attach(s, operand)
	}
	return s
}

func (p *parser) attach(s, operand *syntax) {
	s.operands = append(s.operands, operand)
	if operand != nil {
		s.depth = max(s.depth, operand.depth+1)
	}
	if s.depth > maxDepth {
		p.tooDeep(s.offset)
	}
}

func (p *parser) tooDeep(offset int) {
	p.fail(offset, "the expression is nested more than %d deep; compute it in parts", maxDepth)
}

// expression reads operators that bind at least as tightly as level.
func (p *parser) expression(level int) *syntax {
	// Canonical text may put brackets around each node, and must still parse.
	if p.nesting++; p.nesting > 2*maxDepth+2 {
		p.tooDeep(p.peek(0).offset)
	}
	defer func() { p.nesting-- }()
	left := p.prefixed(level)
	for compared := false; ; {
		at := p.peek(0).offset
		var longer *syntax
		if level <= levelCompare {
			longer = p.predicate(left)
		}
		if longer == nil {
			longer = p.infix(left, level)
		}
		if longer == nil {
			return left
		}
		if compared && longer.level() == levelCompare && longer.form != formIsNull {
			p.fail(at, "comparisons do not chain; join them with AND")
		}
		left, compared = longer, longer.level() == levelCompare
	}
}

func (p *parser) infix(left *syntax, level int) *syntax {
	t := p.peek(0)
	op := strings.ToUpper(t.text)
	switch op {
	case "!=":
		op = "<>"
	case "==":
		op = "="
	}
	own, ok := infixLevels[op]
	if !ok || own < level || t.kind != tokenWord && t.kind != tokenSymbol {
		return nil
	}
	p.next()
	right := p.expression(own + 1)
	if own <= levelAnd && left.form == formInfix && left.text == op {
		p.attach(left, right)
		return left
	}
	return p.build(formInfix, op, t.offset, left, right)
}

// predicate reads IS, IN, BETWEEN or LIKE after left, and returns nil if none follows.
func (p *parser) predicate(left *syntax) *syntax {
	at := p.peek(0).offset
	if p.accept("IS") {
		return p.is(left, at)
	}
	negated := p.accept("NOT")
	var s *syntax
	switch word := p.peek(0).text; {
	case p.accept("IN"):
		p.expect("(")
		s = p.build(formIn, "", at, append([]*syntax{left}, p.operands()...)...)
	case p.accept("BETWEEN"):
		s = p.build(formBetween, "", at, left, p.expression(levelConcat))
		p.expect("AND")
		p.attach(s, p.expression(levelConcat))
	case p.accept("LIKE") || p.accept("ILIKE"):
		s = p.build(formLike, strings.ToUpper(word), at, left, p.expression(levelConcat))
		if p.accept("ESCAPE") {
			p.attach(s, p.expression(levelConcat))
		}
	default:
		if negated {
			p.unexpected("IN, BETWEEN or LIKE")
		}
		return nil
	}
	s.negated = negated
	return s
}

func (p *parser) is(left *syntax, at int) *syntax {
	negated := p.accept("NOT")
	same, differs := opNotDistinct, opDistinct
	if negated {
		same, differs = differs, same
	}
	switch {
	case p.peek(0).is("TRUE") || p.peek(0).is("FALSE"):
		return p.build(formInfix, same, at, left, p.operand())
	case p.accept("DISTINCT", "FROM"):
		return p.build(formInfix, differs, at, left, p.expression(levelConcat))
	}
	p.expect("NULL")
	s := p.build(formIsNull, "", at, left)
	s.negated = negated
	return s
}

// operands reads one or more expressions and the closing bracket.
func (p *parser) operands() []*syntax {
	list := []*syntax{p.expression(levelOr)}
	for p.accept(",") {
		list = append(list, p.expression(levelOr))
	}
	p.expect(")")
	return list
}

func (p *parser) prefixed(level int) *syntax {
	at := p.peek(0).offset
	switch {
	case level <= levelNot && p.accept("NOT"):
		return p.build(formPrefix, "NOT", at, p.expression(levelNot))
	case p.accept("+"):
		return p.expression(levelSign)
	case p.accept("-"):
		operand := p.expression(levelSign)
		if operand.form == formNumber && operand.text[0] != '-' {
			return p.build(formNumber, "-"+operand.text, at)
		}
		return p.build(formPrefix, "-", at, operand)
	}
	for s := p.operand(); ; {
		switch at := p.peek(0).offset; {
		case p.accept("."):
			s = p.build(formField, p.name(), at+1, s)
		case p.accept("["):
			s = p.build(formIndex, "", at, s, p.expression(levelOr))
			p.expect("]")
		case p.accept("::"):
			s = p.build(formCast, "CAST", at, s)
			s.typeName = p.typeName()
		default:
			return s
		}
	}
}

func (p *parser) name() string {
	if kind := p.peek(0).kind; kind != tokenWord && kind != tokenName {
		p.unexpected("a name")
	}
	return p.next().text
}
