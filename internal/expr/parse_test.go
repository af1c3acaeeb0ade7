package expr

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
)

// Tables store canonical text, so none of these may change.
func TestCanonicalText(t *testing.T) {
	for text, want := range map[string]string{
		"DATE( ts )":                          "date(ts)",
		"((a))+b*(c-d)-(e-f)":                 "a + b * (c - d) - (e - f)",
		"a!=1 and(b==2 or not c) -- why":      "a <> 1 AND (b = 2 OR NOT c)",
		"`unit price`||'it''s'":               `"unit price" || 'it''s'`,
		`"a" not between -1 and - - 2`:        "a NOT BETWEEN -1 AND -(-2)",
		"a::NUMERIC(9, 2) is not null":        "CAST(a AS decimal(9,2)) IS NOT NULL",
		"case a when 1 then end else 0 end":   "CASE a WHEN 1 THEN end ELSE 0 END",
		"ts-interval 3 days<date'2025-01-01'": "ts - INTERVAL 3 DAY < DATE '2025-01-01'",
		`r."b c"[1] not ilike 'x' escape '!'`: `r."b c"[1] NOT ILIKE 'x' ESCAPE '!'`,
		"extract(YEAR from d) in(1,2)":        "date_part('year', d) IN (1, 2)",
		`"null" is true`:                      `"null" IS NOT DISTINCT FROM TRUE`,
	} {
		if e, err := Parse(text); err != nil || e.String() != want {
			t.Errorf("%s: got %v, %v, want %s", text, e, err, want)
		}
	}
	bound := mustBind(t, "unit_price > R.A + N", sample(t))
	if bound.String() != `"Unit Price" > r.a + n` || !slices.Equal(bound.Columns(), []int{0, 1, 4}) {
		t.Errorf("bound as %s, to the columns %v", bound, bound.Columns())
	}
}

func TestErrorsPointAtTheFault(t *testing.T) {
	in := sample(t)
	for text, want := range map[string]string{
		"n > 1 AND unit_prise > 2":  "position 11 of `n > 1 AND unit_prise > 2`: unknown column \"unit_prise\"; did you mean \"Unit Price\"?",
		"uper(s) = 'A'":             `unknown function "uper"; did you mean "upper"?`,
		"r.zzz = 1":                 `position 3 of ` + "`r.zzz = 1`" + `: unknown field "zzz"; there are a`,
		"unit price > 1":            `position 6 of ` + "`unit price > 1`" + `: expected an operator, found "price" (a name with spaces`,
		"s = 'é' AND":               "position 12 of `s = 'é' AND`: expected a value or a column, found the end",
		"s = 'open":                 "the quote ' is never closed",
		"5min > 1":                  `if it is a column, write "5min"`,
		`s = "paid"`:                "(if it is text, write 'paid')",
		"s = 7":                     "s is string, but 7 is bigint",
		"n = 'seven'":               "'seven': ",
		"ts > '2025-02-30'":         "'2025-02-30': ",
		"n + 1":                     "expected a condition, but n + 1 is bigint",
		"1 < n < 3":                 "comparisons do not chain",
		"substring(s) = ''":         "expected substring(text, start[, count])",
		"sum(n) > 1":                "sum is an aggregate",
		"CAST(n AS money) = 1":      `unknown type "money"`,
		"CAST(ts AS int) = 1":       "timestamp cannot be converted to int",
		"ts - ts > 1":               "date_diff",
		"ts > ts + INTERVAL '1 d'":  `unknown unit "d"`,
		"ts > ts + INTERVAL 'soon'": "whole numbers with units",
		"regexp_matches(s, '(')":    "missing closing )",
		"year(n) = 1":               "to_timestamp",
		"":                          "found the end",

		strings.Repeat("(", 100_000):                                         "nested more than 200 deep",
		strings.Repeat("NOT ", 201) + "TRUE":                                 "nested more than 200 deep",
		strings.Repeat("n+", 201) + "n > 0":                                  "nested more than 200 deep",
		strings.Repeat("nullif(", 60) + "n" + strings.Repeat(",1)", 60):      "more than 100000 operations",
		strings.Repeat(" ", maxTextBytes) + "TRUE":                           "longer than 1048576 bytes",
		"'" + strings.Repeat("x", 1000) + "' = " + strings.Repeat("y", 1000): "...",
	} {
		e, err := Parse(text)
		if err == nil {
			_, err = e.BindCondition(in.Record.Schema())
		}
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) || len(err.Error()) > 600 {
			t.Errorf("%.60s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestLongConditionsAreNotDeep(t *testing.T) {
	in := sample(t)
	for _, text := range []string{strings.Repeat("n = 1 OR ", 2000) + "n = 4", "n IN (" + strings.Repeat("1, ", 20_000) + "4)"} {
		if got := results(batch.NewCheckedBudget(t, 0), mustBind(t, text, in), in); !slices.Equal(got, []string{"false", "true", "null"}) {
			t.Errorf("%.20s is %v", text, got)
		}
	}
}

func TestLists(t *testing.T) {
	in, budget := sample(t), batch.NewCheckedBudget(t, 1<<20)
	for _, c := range []struct {
		text   string
		extend bool
		want   string
	}{
		{`N as s, S as n, r.a`, false, `s=N, n=S, a=r.a -> s bigint, n string, a int [0 1 2]: 0 "7" 1 | 4 "x" null | null null null`},
		{`unit_price, "5 x"=8//n`, false, `unit_price, "5 x"=8 // n -> "Unit Price" decimal(9,2), "5 x" bigint [0 1]: -2.55 2 | null null`},
		{`R=n+1, day=date(ts), TS=r*2, s`, true, `R=n + 1, day=date(ts), TS=r * 2, s -> n bigint, "Unit Price" decimal(9,2), s string, ts bigint, r bigint, day date [4 5 3 2]: ` +
			`0 0.10 "7" 2 1 "2025-02-01" | 4 -2.55 "x" 10 5 "1969-12-31" | null null null null null null`},
		{`*, 1 as n`, false, `two columns named "n"`},
		{`n, n + 1`, false, `this needs a name, as in: name=n + 1`},
		{`n,`, false, `found the end`},
	} {
		got, err := project(budget, in, c.text, c.extend)
		if got != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s\n got %s, %v\nwant %s", c.text, got, err, c.want)
		}
	}
}

func project(budget *batch.Budget, in batch.Batch, text string, extend bool) (string, error) {
	list, err := ParseList(text)
	if err != nil {
		return "", err
	}
	bind := list.Bind
	if extend {
		bind = list.Extend
	}
	projection, err := bind(in.Record.Schema())
	if err != nil {
		return "", err
	}
	out, err := projection.Apply(budget, in, func(*batch.BadRowError) error { return nil })
	if err != nil {
		return "", err
	}
	defer out.Release()
	return fmt.Sprintf("%s -> %s %v: %s", list, schema.Format(projection.Schema()), projection.Outputs(), strings.Join(batchtest.Lines(out), " | ")), nil
}

func FuzzExpression(f *testing.F) {
	for _, text := range agreed {
		f.Add(text)
	}
	in := awkwardRows(f, 20)
	f.Fuzz(func(t *testing.T, text string) {
		_, listErr := ParseList(text)
		_, aggregateErr := ParseAggregate(text)
		_, keysErr := ParseSortKeys(text)
		e, err := Parse(text)
		if message := errors.Join(listErr, aggregateErr, keysErr, err); message.Error() == "" || err != nil {
			return
		}
		if again, err := Parse(e.String()); err != nil || again.String() != e.String() {
			t.Fatalf("%q prints as %q, which reads as %v, %v", text, e, again, err)
		}
		if bound, err := e.Bind(in.Record.Schema()); err == nil {
			results(batch.NewCheckedBudget(t, 0), bound, in)
		}
	})
}

func TestDocsListEveryFunction(t *testing.T) {
	page, err := os.ReadFile("../../docs/expressions.md")
	if err != nil {
		t.Fatal(err)
	}
	for name, f := range functions {
		entry := "`" + name + "(" + f.usage + ")`"
		if aliases[name] != "" {
			entry = "`" + name + "`"
		}
		if !strings.Contains(string(page), entry) {
			t.Errorf("the page lacks %s", entry)
		}
	}
}
