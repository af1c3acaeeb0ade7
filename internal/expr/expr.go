// Package expr evaluates SQL expressions over batches.
//   - Names and types are checked once, against a schema, before any row moves.
//   - Nulls follow SQL's rules. Integers and decimals are exact: what does not fit fails its row.
//   - A value fails a row only if the result needs it, so CASE, coalesce, AND and OR can guard it.
//   - No result depends on the host's time zone, on batch sizes or on dictionary encoding.
//   - Parsed and bound expressions are immutable, and safe for concurrent use.
package expr

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Limits of one expression, or of one list of them.
const (
	maxTextBytes = 1 << 20
	maxDepth     = 200
	maxNodes     = 100_000 // of the bound tree, where BETWEEN and its kin repeat an operand
)

// Error is a fault at a place in an expression.
type Error struct {
	Text   string
	Offset int // in bytes
	Reason string
}

func errorAt(text string, offset int, format string, args ...any) error {
	return &Error{Text: text, Offset: offset, Reason: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	const shownRunes = 60 // on each side of the place
	before, after := []rune(e.Text[:e.Offset]), []rune(e.Text[e.Offset:])
	position := utf8.RuneCountInString(e.Text[:e.Offset]) + 1
	if len(before) > shownRunes {
		before = append([]rune("..."), before[len(before)-shownRunes:]...)
	}
	if len(after) > shownRunes {
		after = append(after[:shownRunes], []rune("...")...)
	}
	excerpt := strings.Join(strings.Fields(string(before)+string(after)), " ")
	return fmt.Sprintf("at position %d of `%s`: %s", position, excerpt, e.Reason)
}

// Expr is a parsed expression, not yet checked against a schema.
type Expr struct {
	text string
	root *syntax
}

// Parse reads one expression.
func Parse(text string) (*Expr, error) {
	p := newParser(text)
	e := p.expr()
	if err := p.finish("an operator"); err != nil {
		return nil, err
	}
	return e, nil
}

func (p *parser) expr() *Expr { return &Expr{text: p.text, root: p.expression(levelOr)} }

// Column returns a reference to a column, whatever its name holds.
func Column(name string) *Expr {
	return &Expr{text: QuoteName(name), root: &syntax{form: formColumn, text: name}}
}

// String returns the canonical text, which Parse reads back. Names stay as they were typed.
func (e *Expr) String() string { return e.root.canonical(nil) }

// Column returns the name of the column, if that is all the expression is.
func (e *Expr) Column() (name string, ok bool) {
	if e.root.form != formColumn {
		return "", false
	}
	return e.root.text, true
}

// Sides returns both sides of an equality, and any other expression twice.
func (e *Expr) Sides() [2]*Expr {
	if e.root.form != formInfix || e.root.text != "=" {
		return [2]*Expr{e, e}
	}
	return [2]*Expr{{e.text, e.root.operands[0]}, {e.text, e.root.operands[1]}}
}

// Columns returns the names that the expression uses, as typed, each once.
func (e *Expr) Columns() []string {
	names, _ := List{{Expr: e}}.Columns()
	return names
}

// aggregateNames are the functions that only ParseAggregate accepts.
var aggregateNames = []string{"count", "sum", "avg", "min", "max", "first", "last"}

// Aggregate is a call such as sum(amount), count(*) or count(DISTINCT customer).
type Aggregate struct {
	Function string // in lower case
	Distinct bool
	Operand  *Expr // nil for count(*)
}

// ParseAggregate reads one call of an aggregate function.
func ParseAggregate(text string) (Aggregate, error) {
	p := newParser(text)
	var a Aggregate
	for _, name := range aggregateNames {
		if p.accept(name, "(") {
			a.Function = name
			break
		}
	}
	if a.Function == "" {
		p.fail(0, "expected a call of one of %s", strings.Join(aggregateNames, ", "))
	}
	if a.Function != "count" || !p.accept("*") {
		at := p.peek(0).offset
		if a.Distinct = p.accept("DISTINCT"); a.Distinct && a.Function != "count" {
			p.fail(at, "only count takes DISTINCT")
		}
		a.Operand = p.expr()
	}
	p.expect(")")
	return a, p.finish("the end (a later compute step can work on an aggregate)")
}

// SortKey is an expression and a direction, such as `amount DESC NULLS FIRST`.
type SortKey struct {
	Expr                   *Expr
	Descending, NullsFirst bool
}

// ParseSortKeys reads sort keys separated by commas. Nulls come last unless a key says otherwise.
func ParseSortKeys(text string) ([]SortKey, error) {
	p := newParser(text)
	var keys []SortKey
	for more := true; more; more = p.accept(",") {
		key := SortKey{Expr: p.expr()}
		key.Descending = !p.accept("ASC") && p.accept("DESC")
		key.NullsFirst = !p.accept("NULLS", "LAST") && p.accept("NULLS", "FIRST")
		keys = append(keys, key)
	}
	return keys, p.finish("ASC, DESC, NULLS FIRST, NULLS LAST or a comma")
}
