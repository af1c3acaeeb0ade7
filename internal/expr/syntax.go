package expr

import (
	"slices"
	"strings"
)

// form is the shape of a piece of syntax.
type form int

const (
	formColumn   form = iota // text is the name
	formNumber               // text is as written, sign included
	formText                 // text is the value
	formKeyword              // TRUE, FALSE or NULL
	formTyped                // DATE '2025-01-01': text is the keyword
	formInterval             // INTERVAL 3 DAY: text is the unit, or empty if the operand holds it
	formPrefix               // NOT a, -a
	formInfix                // AND and OR take any number of operands
	formIsNull
	formIn
	formBetween
	formLike // text is LIKE or ILIKE; a third operand is the escape
	formCase // operands: the subject or nil, WHEN and THEN in pairs, ELSE or nil
	formCast // text is CAST or TRY_CAST
	formCall // text is the function, in lower case
	formField
	formIndex
)

// syntax is one node of a parsed expression.
type syntax struct {
	form     form
	text     string
	typeName string // of a cast, canonical
	negated  bool   // IS NOT NULL, NOT IN, NOT BETWEEN, NOT LIKE
	operands []*syntax
	offset   int
	depth    int
}

// How tightly operators bind, loosest first.
const (
	levelOr = iota
	levelAnd
	levelNot
	levelCompare
	levelConcat
	levelAdd
	levelMultiply
	levelSign
	levelOperand
)

const (
	opDistinct    = "IS DISTINCT FROM"
	opNotDistinct = "IS NOT DISTINCT FROM"
)

var infixLevels = map[string]int{
	"OR": levelOr, "AND": levelAnd,
	"=": levelCompare, "<>": levelCompare, "<": levelCompare, "<=": levelCompare, ">": levelCompare, ">=": levelCompare,
	opDistinct: levelCompare, opNotDistinct: levelCompare,
	"||": levelConcat, "+": levelAdd, "-": levelAdd,
	"*": levelMultiply, "/": levelMultiply, "//": levelMultiply, "%": levelMultiply,
}

// reserved words name a column only in quotes.
var reserved = strings.Fields("AND OR NOT IS IN BETWEEN LIKE ILIKE CASE WHEN THEN ELSE AS NULL TRUE FALSE")

func isReserved(word string) bool { return slices.Contains(reserved, strings.ToUpper(word)) }

func (s *syntax) level() int {
	switch s.form {
	case formInfix:
		return infixLevels[s.text]
	case formIsNull, formIn, formBetween, formLike:
		return levelCompare
	case formPrefix:
		if s.text == "NOT" {
			return levelNot
		}
		return levelSign
	case formNumber:
		if s.text[0] == '-' {
			return levelSign
		}
	}
	return levelOperand
}

// walk visits s and all below it.
func (s *syntax) walk(visit func(*syntax)) {
	if s == nil {
		return
	}
	visit(s)
	for _, operand := range s.operands {
		operand.walk(visit)
	}
}

// QuoteName returns a column's name as an expression must spell it.
func QuoteName(name string) string {
	if name != "" && wordLength(name) == len(name) && !isDigit(rune(name[0])) && !isReserved(name) &&
		!strings.EqualFold(name, "interval") && !strings.EqualFold(name, "distinct") {
		return name
	}
	return quote(name, `"`)
}

// QuoteText returns the literal for a text.
func QuoteText(text string) string { return quote(text, "'") }

// printer writes canonical text. Tables store that text, so what it writes must not change.
type printer struct {
	strings.Builder
	names map[*syntax]string // spellings that replace those typed
}

func (s *syntax) canonical(names map[*syntax]string) string {
	p := printer{names: names}
	p.print(s, levelOr)
	return p.String()
}

func (p *printer) write(parts ...string) {
	for _, part := range parts {
		p.WriteString(part)
	}
}

func (p *printer) name(s *syntax) {
	name, ok := p.names[s]
	if !ok {
		name = s.text
	}
	p.write(QuoteName(name))
}

func (p *printer) join(operands []*syntax, separator string, level int) {
	for i, operand := range operands {
		if i > 0 {
			p.write(separator)
		}
		p.print(operand, level)
	}
}

// print writes s, in brackets if it binds more loosely than level.
func (p *printer) print(s *syntax, level int) {
	if s.level() < level {
		p.write("(")
		defer p.write(")")
	}
	not := ""
	if s.negated {
		not = " NOT"
	}
	switch s.form {
	case formColumn:
		p.name(s)
	case formNumber, formKeyword:
		p.write(s.text)
	case formText:
		p.write(QuoteText(s.text))
	case formTyped:
		p.write(s.text, " ", QuoteText(s.operands[0].text))
	case formInterval:
		p.interval(s)
	case formPrefix:
		if p.write(s.text); s.text == "NOT" {
			p.write(" ")
			p.print(s.operands[0], levelNot)
		} else {
			p.print(s.operands[0], levelOperand)
		}
	case formInfix:
		p.print(s.operands[0], s.level()+boolInt(s.level() == levelCompare))
		p.write(" ", s.text, " ")
		p.join(s.operands[1:], " "+s.text+" ", s.level()+1)
	case formIsNull:
		p.print(s.operands[0], levelConcat)
		p.write(" IS", not, " NULL")
	case formIn:
		p.print(s.operands[0], levelConcat)
		p.write(not, " IN (")
		p.join(s.operands[1:], ", ", levelOr)
		p.write(")")
	case formBetween:
		p.print(s.operands[0], levelConcat)
		p.write(not, " BETWEEN ")
		p.join(s.operands[1:], " AND ", levelConcat)
	case formLike:
		p.print(s.operands[0], levelConcat)
		p.write(not, " ", s.text, " ")
		p.join(s.operands[1:], " ESCAPE ", levelConcat)
	case formCase:
		p.caseWhen(s)
	case formCast:
		p.write(s.text, "(")
		p.print(s.operands[0], levelOr)
		p.write(" AS ", s.typeName, ")")
	case formCall:
		p.write(s.text, "(")
		p.join(s.operands, ", ", levelOr)
		p.write(")")
	case formField:
		p.print(s.operands[0], levelOperand+boolInt(s.operands[0].form == formNumber))
		p.write(".")
		p.name(s)
	case formIndex:
		p.print(s.operands[0], levelOperand)
		p.write("[")
		p.print(s.operands[1], levelOr)
		p.write("]")
	}
}

func (p *printer) interval(s *syntax) {
	amount := s.operands[0]
	literal := amount.form == formText || amount.form == formNumber
	p.write("INTERVAL ")
	p.print(amount, levelOperand+boolInt(!literal))
	if s.text != "" {
		p.write(" ", strings.ToUpper(s.text))
	}
}

func (p *printer) caseWhen(s *syntax) {
	p.write("CASE")
	last := len(s.operands) - 1
	for i, operand := range s.operands {
		switch {
		case operand == nil:
			continue
		case i == 0:
			p.write(" ")
		case i == last:
			p.write(" ELSE ")
		case i%2 == 1:
			p.write(" WHEN ")
		default:
			p.write(" THEN ")
		}
		p.print(operand, levelOr)
	}
	p.write(" END")
}

func boolInt(b bool) int {
	if b {
		return 1
	}
	return 0
}
