package expr

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
)

func TestAgreesWithDuckDB(t *testing.T) {
	in, budget := awkwardRows(t, 1500), batch.NewCheckedBudget(t, 1<<20)
	queries := make([]string, len(agreed))
	for i, text := range agreed {
		queries[i] = "SELECT TRY(" + text + ") FROM t ORDER BY id"
	}
	for i, answer := range batchtest.DuckDB(t, map[string]batch.Batch{"t": in}, queries) {
		bound, theirs := mustBind(t, agreed[i], in), answer.Record.Column(0)
		converter, err := conform.NewConverter(theirs.DataType(), bound.Type(), conform.Options{Budget: constants})
		if err != nil {
			t.Errorf("%s: %v", agreed[i], err)
			continue
		}
		converted, misfits := converter.Convert(theirs)
		if len(misfits) > 0 {
			t.Errorf("%s: DuckDB's result is no %s: %+v", agreed[i], bound.Type(), misfits[0])
		}
		want := batchtest.Values(converted)
		for row, got := range results(budget, bound, in) {
			if got != want[row] && (got != failed || want[row] != "null") {
				t.Errorf("%s is %s, and in DuckDB %s, for %s", agreed[i], got, want[row], RowText(in, row))
				break
			}
		}
	}
}

func TestLayoutChangesNoResult(t *testing.T) {
	in, budget := awkwardRows(t, 400), batch.NewCheckedBudget(t, 1<<20)
	parts := batchtest.Scatter(budget, rand.New(rand.NewPCG(3, 4)), in, 70)
	for _, text := range append(agreed, "10 / i", "s::int", "'constant'", "NULL", "coalesce(s, 'none')") {
		bound := mustBind(t, text, in)
		var got []string
		for _, part := range parts {
			got = append(got, results(budget, bound, part)...)
		}
		if want := results(budget, bound, in); !slices.Equal(got, want) {
			t.Errorf("%s: in pieces %v, and whole %v", text, got, want)
		}
	}
	for _, part := range parts {
		part.Release()
	}
}

func sample(t testing.TB) batch.Batch {
	return batchtest.Table(t,
		batchtest.Column{Definition: "n bigint", Values: `0, 4, null`},
		batchtest.Column{Definition: `"Unit Price" decimal(9,2)`, Values: `"0.10", "-2.55", null`},
		batchtest.Column{Definition: "s string", Values: `"7", "x", null`},
		batchtest.Column{Definition: "ts timestamp", Values: `"2025-01-31T23:30:00-02:00", "1969-12-31T23:59:59Z", null`},
		batchtest.Column{Definition: "r struct<a int>", Values: `{"a": 1}, {"a": null}, null`},
	)
}

func TestValues(t *testing.T) {
	in, budget := sample(t), batch.NewCheckedBudget(t, 1<<20)
	for text, want := range map[string]string{
		`"unit price" + 0.2`:                    `decimal(10,2): 0.30 -2.35 null`,
		`UNIT_PRICE * n`:                        `decimal(28,2): 0.00 -10.20 null`,
		`round(unit_price, 1)`:                  `decimal(9,1): 0.1 -2.6 null`,
		`10 / n`:                                `double: failed 2.5 null`,
		`10 % n`:                                `bigint: failed 2 null`,
		`n + 9223372036854775807`:               `bigint: 9223372036854775807 failed null`,
		`n * 1e308`:                             `double: 0.0 failed null`,
		`(n + 1) * 1` + strings.Repeat("0", 37): `decimal(38,0): 1` + strings.Repeat("0", 37) + ` 5` + strings.Repeat("0", 37) + ` null`,
		`(n + 6) * 1` + strings.Repeat("0", 37): `decimal(38,0): 6` + strings.Repeat("0", 37) + ` failed null`,
		`CASE WHEN n <> 0 THEN 10 // n END`:     `bigint: null 2 null`,
		`CASE WHEN 10 / n > 1 THEN 1 END`:       `bigint: failed 1 null`,
		`n <> 0 AND 10 / n > 1`:                 `boolean: false true null`,
		`10 / n > 1 OR n = 0`:                   `boolean: true true null`,
		`10 / n > 1 AND n = 0`:                  `boolean: failed false null`,
		`coalesce(n, 10 // n, 5)`:               `bigint: 0 4 5`,
		`coalesce(10 // n, 5)`:                  `bigint: failed 2 5`,
		`(10 / n) IS NULL`:                      `boolean: failed false true`,
		`concat(10 // n)`:                       `string: failed "2" ""`,
		`greatest(10 // n, 1)`:                  `bigint: failed 2 1`,
		`s::int`:                                `int: 7 failed null`,
		`TRY_CAST(s AS int)`:                    `int: 7 null null`,
		`TRY_CAST(10 / n AS int)`:               `int: failed 3 null`,
		`n IN (4, NULL)`:                        `boolean: null true null`,
		`date(ts)`:                              `date: "2025-02-01" "1969-12-31" null`,
		`hour(ts)`:                              `int: 1 23 null`,
		`date(ts) + INTERVAL 2 MONTHS`:          `date: "2025-04-01" "1970-02-28" null`,
		`ts + INTERVAL 8000 YEAR`:               `timestamp: failed "9969-12-31T23:59:59Z" null`,
		`ts > '2025-02-01T03:00:00+02:00'`:      `boolean: true false null`,
		`ts < now() AND current_date > ts`:      `boolean: true true null`,
		`year('2025-03-01')`:                    `int: 2025 2025 2025`,
		`ln(n)`:                                 `double: failed 1.3862943611198906 null`,
		`R.A`:                                   `int: 1 null null`,
		`lpad(s, 100000)`:                       `string: failed failed null`,
		`NULL`:                                  `string: null null null`,
	} {
		bound := mustBind(t, text, in)
		if got := schema.TypeName(bound.Type()) + ": " + strings.Join(results(budget, bound, in), " "); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestFailingValueNamesItsLine(t *testing.T) {
	in, budget := sample(t), batch.NewCheckedBudget(t, 1<<20)
	_, err := mustBind(t, `1 + "unit price" / (n - 4)`, in).Eval(budget, in)
	want := `in.csv, line 3, column "Unit Price", value "-2.55": "unit price" / (n - 4): ` + divisionByZero + ` (n is "4")`
	bad, ok := errors.AsType[*batch.BadRowError](err)
	if !ok || err.Error() != want || bad.Raw != `{"n":4,"Unit Price":-2.55,"s":"x","ts":"1969-12-31T23:59:59Z","r":{"a":null}}` {
		t.Errorf("got %+v\nwant %s", err, want)
	}
}

func TestFilterKeepsTrueRowsAndRejectsFailedOnes(t *testing.T) {
	in, budget := sample(t), batch.NewCheckedBudget(t, 1<<20)
	bound := mustBind(t, "8 / n = 2", in)
	if _, err := bound.Filter(budget, in, nil); err == nil {
		t.Error("division by zero passed")
	}
	var rejected []int64
	out, err := bound.Filter(budget, in, func(bad *batch.BadRowError) error {
		rejected = append(rejected, bad.Line)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	defer out.Release()
	if out.Rows() != 1 || out.Lines.Of(0) != 3 || !slices.Equal(rejected, []int64{2}) {
		t.Errorf("kept %v, rejected lines %v", batchtest.Lines(out), rejected)
	}
}

func TestMatchesAreTheTrueRows(t *testing.T) {
	in, budget := awkwardRows(t, 131), batch.NewCheckedBudget(t, 1<<20)
	for _, text := range append(agreedConditions, "TRUE", "1 = NULL") {
		bound := mustBind(t, text, in)
		var want []int32
		for row, value := range results(budget, bound, in) {
			if value == "true" {
				want = append(want, int32(row))
			}
		}
		if got, err := bound.Matches(budget, in, func(*batch.BadRowError) error { return nil }); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v, want %v", text, got, err, want)
		}
	}
}
