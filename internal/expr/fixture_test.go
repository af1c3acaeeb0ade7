package expr

import (
	"math/rand/v2"
	"slices"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
)

// awkward holds the values that each type is likeliest to go wrong on.
var awkward = []batchtest.Column{
	{Definition: "b boolean", Values: `true, false, null`},
	{Definition: "c boolean", Values: `true, false, null`},
	{Definition: "i int", Values: `-7, -2, -1, 0, 1, 2, 3, 10, null`},
	{Definition: "n bigint", Values: `-9223372036854775808, -15, -1, 0, 1, 3, 25, 3037000500, 9223372036854775807, null`},
	{Definition: "f float", Values: `-1.5, 0, 0.1, 3, "NaN", null`},
	{Definition: "x double", Values: `"-Inf", -2.25, -0.75, 0, 0.05, 0.1, 1, 3, 1234.5678, "NaN", null`},
	{Definition: "m decimal(9,2)", Values: `"-9999999.99", "-2.50", "-0.01", "0", "0.05", "1", "2.50", "12.345e1", null`},
	{Definition: "w decimal(38,4)", Values: `"-9000000000000000000000000000000000", "-1.5", "0", "0.0001", "3", "123456789012345678901234.5", null`},
	{Definition: "s string", Values: `"", " a ", "a", "abc", "ABC", "a,b,,c", "a%c", "héllo wörld", "12", "日本語", null`},
	{Definition: "p string", Values: `"", "a", "%", "a%", "_b_", "%l_o%", ",", "%_", null`},
	{Definition: "d date", Values: `"1969-12-31", "1970-01-01", "2024-01-31", "2024-02-29", "2024-12-30", "2025-03-01", null`},
	{Definition: "ts timestamp", Values: `"1969-12-31T23:59:59.5Z", "2024-02-29T00:00:00Z", "2024-03-31T23:30:15.000001Z", "2025-03-01T08:30:00Z", null`},
	{Definition: "l array<bigint>", Values: `[], [1], [1, null, 3], [2, 1], null`},
	{Definition: "r struct<a int, t struct<u string>>", Values: `{"a": 1, "t": {"u": "x"}}, {"a": null, "t": null}, {"a": 2, "t": {"u": null}}, null`},
	{Definition: "k map<string,int>", Values: `[], [{"key": "a", "value": 1}, {"key": "abc", "value": null}], [{"key": "", "value": 2}], null`},
}

func awkwardRows(t testing.TB, rows int) batch.Batch {
	return batchtest.Draw(t, rand.New(rand.NewPCG(1, 2)), rows, awkward...)
}

func mustBind(t testing.TB, text string, in batch.Batch) *Bound {
	t.Helper()
	e, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	bound, err := e.Bind(in.Record.Schema())
	if err != nil {
		t.Fatal(err)
	}
	return bound
}

const failed = "failed"

// results returns each row's value in JSON, or failed.
func results(budget *batch.Budget, bound *Bound, in batch.Batch) []string {
	v := bound.eval(budget, in.Rows(), in.Record.Columns())
	defer v.Release()
	values := batchtest.Values(v.Array)
	for row, cause := range v.failed {
		if cause != nil {
			values[row] = failed
		}
	}
	return values
}

// agreed holds expressions that mean the same in DuckDB.
var agreed = slices.Concat(agreedConditions, []string{
	"n + i", "n - i", "n * n", "-n", "n // i", "n % 7", "i * 2 + 1", "x + i", "x * m", "x - 0.1", "-x", "-m", "i / 4", "m / 8",
	"m + 1", "m - w", "m * m", "m * i", "w + w", "w * 2", "m * 1.005", "m % 0.3", "1.10 + 2.205",
	"abs(n)", "abs(m)", "abs(x)", "sign(m)", "round(m)", "round(m, 1)", "round(w, 0)", "round(i * 15, -1)", "round(x, 2)", "trunc(m)", "floor(m)",
	"ceil(m)", "floor(x)", "ceil(w)", "sqrt(abs(i))", "power(i, 2)", "isnan(x)",
	"round(ln(abs(i) + 1), 12)", // Go and C round a logarithm's last bit differently
	"CAST(m AS int)", "CAST(w AS decimal(9,1))", "CAST(n AS int)", "n::string", "m::string", "d::string", "TRY_CAST(s AS bigint)",
	"CAST(ts AS date)", "CAST(m AS double)", "CAST(b AS int)",
	"coalesce(i, n, 0)", "coalesce(s, p)", "coalesce(m, i)", "coalesce(l, l)", "nullif(i, 0)", "nullif(s, 'a')", "if(b, s, 'no')",
	"greatest(i, n)", "least(s, p, 'b')", "greatest(x, 0)", "least(d, DATE '2024-02-01')",
	"CASE WHEN b THEN 1 WHEN c THEN 2.5 END", "CASE i WHEN 1 THEN 'one' WHEN 2 THEN s ELSE p END", "CASE WHEN b THEN r END",
	"CASE WHEN n BETWEEN -100 AND 100 THEN n * n ELSE -1 END", "CASE WHEN s = '12' THEN s::bigint ELSE 0 END", "CASE WHEN i > 0 THEN b ELSE c END",
	"length(s)", "length(l)", "lower(s)", "upper(s)", "trim(s)", "ltrim(s, 'a ')", "rtrim(s, p)", "substring(s, 2)", "substr(s, abs(i), 2)", "substr(s, -2)",
	"left(s, i)", "right(s, i)", "lpad(s, i, 'é-')", "rpad(s, 5, '.')", "replace(s, p, '--')", "reverse(s)", "s || p", "s || i", "concat(s, p, i)",
	"concat_ws(p, s, NULL, i)", "split(s, ',')", "split_part(s, ',', i)", "strpos(s, p)", "strpos(s, 'w')", "md5(s)", "sha256(s)",
	"regexp_extract(s, '(\\w+) (\\w)', 2)", "regexp_replace(s, '([ac])', '<\\1$>')", "regexp_replace(s, 'l|,', '', 'g')",
	"year(ts)", "quarter(d)", "month(ts)", "week(d)", "day(ts)", "dayofweek(d)", "dayofyear(ts)", "hour(ts)", "minute(ts)", "second(ts)", "date(ts)",
	"extract(year FROM d)", "date_trunc('month', ts)", "date_trunc('week', ts)", "date_trunc('hour', ts)", "date_trunc('quarter', d)",
	"date_diff('day', d, ts)", "date_diff('month', d, ts)", "date_diff('year', ts, d)", "d + i", "d - 1", "d - DATE '2024-01-01'",
	"d + INTERVAL 1 MONTH", "d - INTERVAL '1 year'", "ts + INTERVAL (i) MONTH", "ts - INTERVAL '1 day 2 hours'", "d + INTERVAL 90 MINUTE",
	"epoch(ts)", "epoch_ms(d)", "epoch_ms(i)", "to_timestamp(i)", "make_date(2024, i, 30)",
	"r.a", "r.t.u", "r['a'] + 1", "l[1]", "l[i]", "k['a']", "k[s]",
})

var agreedConditions = []string{
	"b", "NOT b", "b AND c", "b OR c", "b AND NULL", "b OR TRUE", "NOT (b OR c) AND i > 0", "b = c", "b < c", "b IS NOT TRUE", "c IS FALSE",
	"i < n", "i = 3", "3 <= i", "i <> 3", "NOT i >= 2", "i < 2.5", "n > 9223372036854775806", "i = '3'", "i + 1 > 2",
	"x > 1", "x <= 0.05", "x = 0.1", "x <> x", "x >= f", "f = 0.1", "NOT x < 3", "m = 2.5", "m < w", "m >= i", "m > x", "w > 0",
	"s = 'abc'", "s < p", "s >= 'a'", "upper(s) = 'ABC'", "l = l", "d < ts", "d = '2024-02-29'", "ts >= '2024-03-31'", "ts < TIMESTAMP '2024-03-31 23:30:15'",
	"date(ts) = DATE '2025-03-01'", "year(d) > 2024", "month(d) = 2", "date_trunc('year', ts) <= '2024-01-01'",
	"i IS NULL", "s IS NOT NULL", "r.t IS NULL", "(i + n // 2) IS NULL", "coalesce(i, 5) = 5", "i IS DISTINCT FROM n", "s IS NOT DISTINCT FROM NULL",
	"i IN (1, 3)", "i NOT IN (1, 3)", "i IN (1, NULL)", "i NOT IN (1, NULL)", "i IN (n, 10)", "s IN ('a', 'héllo wörld', '')", "m IN (1, 2.5)", "d IN ('2025-03-01')",
	"i BETWEEN -1 AND 2", "x NOT BETWEEN 0 AND 1", "d BETWEEN '2024-01-31' AND '2024-02-29'",
	"s LIKE p", "s LIKE 'a%'", "s NOT LIKE 'a%'", "s LIKE '%b%c'", "s LIKE '___'", "s LIKE 'h_llo%w_r%'", "s ILIKE 'a_c'", "s LIKE 'a!%c' ESCAPE '!'",
	"starts_with(s, p)", "ends_with(s, 'c')", "contains(s, p)", "regexp_matches(s, '^[a-c]+$')",
}
