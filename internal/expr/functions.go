package expr

import (
	"crypto/md5"
	"crypto/sha256"
	"maps"
	"math"
	"slices"
	"strings"

	"ingest/internal/suggest"
)

// function is one entry of the function table.
type function struct {
	// usage lists the operands. Optional ones are in square brackets, and "..." repeats the last.
	usage string
	bind  func(b *binder, args []*node) *node
}

func (f function) takes(operands int) bool {
	required, _, _ := strings.Cut(strings.TrimSuffix(f.usage, ", ..."), "[")
	return operands >= len(strings.Fields(required)) && (operands <= len(strings.Fields(f.usage)) || strings.HasSuffix(f.usage, "..."))
}

// aliases are the names that other SQL dialects use.
var aliases = map[string]string{
	"ifnull": "coalesce", "substr": "substring", "len": "length", "ceiling": "ceil", "pow": "power",
	"string_split": "split", "current_timestamp": "now", "regexp_like": "regexp_matches",
}

func functionTable() map[string]function {
	table := map[string]function{
		"coalesce": {"value, ...", (*binder).coalesce},
		"nullif":   {"value, other", (*binder).nullIf},
		"if":       {"condition, then, else", (*binder).ifElse},
		"greatest": {"value, ...", extreme(1)},
		"least":    {"value, ...", extreme(-1)},

		"abs":   {"number", (*binder).abs},
		"sign":  {"number", (*binder).sign},
		"round": {"number[, digits]", toNearest.bind},
		"trunc": {"number[, digits]", toZero.bind},
		"floor": {"number", downward.bind},
		"ceil":  {"number", upward.bind},
		"sqrt":  {"number", realFunction(math.Sqrt)},
		"exp":   {"number", realFunction(math.Exp)},
		"ln":    {"number", realFunction(math.Log)},
		"log10": {"number", realFunction(math.Log10)},
		"power": {"base, exponent", (*binder).power},
		"isnan": {"number", (*binder).isNaN},

		"length":         {"value", (*binder).length},
		"lower":          {"text", mapText(strings.ToLower)},
		"upper":          {"text", mapText(strings.ToUpper)},
		"trim":           {"text[, characters]", trimming(strings.Trim)},
		"ltrim":          {"text[, characters]", trimming(strings.TrimLeft)},
		"rtrim":          {"text[, characters]", trimming(strings.TrimRight)},
		"substring":      {"text, start[, count]", textFunction("tii", substring)},
		"left":           {"text, count", textFunction("ti", left)},
		"right":          {"text, count", textFunction("ti", right)},
		"lpad":           {"text, width[, fill]", padding(true)},
		"rpad":           {"text, width[, fill]", padding(false)},
		"replace":        {"text, old, new", textFunction("ttt", replace)},
		"reverse":        {"text", textFunction("t", reverse)},
		"concat":         {"value, ...", (*binder).concat},
		"concat_ws":      {"separator, value, ...", (*binder).concatWith},
		"split":          {"text, separator", (*binder).split},
		"split_part":     {"text, separator, position", textFunction("tti", splitPart)},
		"strpos":         {"text, part", (*binder).position},
		"contains":       {"text, part", textTest(strings.Contains)},
		"starts_with":    {"text, part", textTest(strings.HasPrefix)},
		"ends_with":      {"text, part", textTest(strings.HasSuffix)},
		"regexp_matches": {"text, pattern", (*binder).regexpMatches},
		"regexp_extract": {"text, pattern[, group]", (*binder).regexpExtract},
		"regexp_replace": {"text, pattern, replacement[, 'g']", (*binder).regexpReplace},
		"md5":            {"text", digest(md5.New)},
		"sha256":         {"text", digest(sha256.New)},

		"date":         {"time", (*binder).date},
		"date_part":    {"part, time", (*binder).datePart},
		"date_trunc":   {"unit, time", (*binder).dateTrunc},
		"date_diff":    {"unit, start, end", (*binder).dateDiff},
		"make_date":    {"year, month, day", (*binder).makeDate},
		"epoch":        {"time", (*binder).epoch},
		"epoch_ms":     {"value", (*binder).epochMillis},
		"to_timestamp": {"seconds", (*binder).toTimestamp},
		"now":          {"", (*binder).now},
		"current_date": {"", (*binder).today},
	}
	for name := range timeParts {
		table[name] = function{"time", func(b *binder, args []*node) *node { return b.timePart(name, args[0]) }}
	}
	for alias, name := range aliases {
		table[alias] = table[name]
	}
	return table
}

var functions = functionTable()

func (b *binder) call(s *syntax) *node {
	f, ok := functions[s.text]
	if !ok {
		b.refuse("unknown function %q%s", s.text, suggest.Hint(s.text, slices.Sorted(maps.Keys(functions))))
	}
	if !f.takes(len(s.operands)) {
		b.refuse("expected %s(%s)", s.text, f.usage)
	}
	return f.bind(b, b.bindAll(s.operands))
}

func (b *binder) nullIf(args []*node) *node {
	return b.choose([]*node{b.compare("=", args[0], args[1])}, []*node{b.constant(args[0].kind, nil), args[0]})
}

func (b *binder) ifElse(args []*node) *node {
	return b.choose([]*node{b.wantCondition(args[0])}, args[1:])
}
