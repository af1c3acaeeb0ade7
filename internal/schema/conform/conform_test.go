package conform

import (
	"errors"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"pgregory.net/rapid"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

func parse(t *testing.T, text string) *arrow.Schema {
	s, err := schema.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func columnOf(t *testing.T, kind, values string) arrow.Array {
	column, _, err := array.FromJSON(memory.DefaultAllocator, parse(t, "v "+kind).Field(0).Type, strings.NewReader("["+values+"]"), array.WithUseNumber())
	if err != nil {
		t.Fatal(err)
	}
	return column
}

// convert returns each value in JSON, or ! where it fails.
func convert(t *testing.T, column arrow.Array, to string, opts Options) string {
	opts.Budget = batch.NewCheckedBudget(t, 1<<20)
	converter, err := NewConverter(column.DataType(), parse(t, "v "+to).Field(0).Type, opts)
	if err != nil {
		return err.Error()
	}
	converted, failures := converter.Convert(column)
	defer converted.Release()
	values := batchtest.Values(converted)
	for _, failure := range failures {
		if values[failure.Row] == "null" {
			values[failure.Row] = "!"
		}
	}
	return strings.Join(values, " ")
}

func TestConversions(t *testing.T) {
	for _, c := range []struct{ from, values, to, exact, rounded string }{
		{"bigint", `1, null, 2147483648, -2147483648`, "int", `1 null ! -2147483648`, ""},
		{"bigint", `9007199254740992, 9007199254740993`, "double", `9007199254740992.0 !`, `9007199254740992.0 9007199254740992.0`},
		{"bigint", `999, -1000, -9223372036854775808`, "decimal(5,2)", `999.00 ! !`, ""},
		{"bigint", `0, 1, 2`, "boolean", `false true !`, `false true true`},
		{"double", `3, 2.5, -2.5, 1e19, "NaN"`, "bigint", `3 ! ! ! !`, `3 3 -3 ! !`},
		{"double", `0.1, 0.125, -0.005, 1e-300`, "decimal(4,2)", `0.10 ! ! !`, `0.10 0.13 -0.01 0.00`},
		{"double", `0.1, 0.123456789, 1e300, "NaN"`, "float", `0.1 ! ! "NaN"`, `0.1 0.12345679 ! "NaN"`},
		{"float", `0.5`, "double", `0.5`, ""},
		{"decimal(5,2)", `"1.50", "-1.55", "999.96"`, "decimal(4,1)", `1.5 ! !`, `1.5 -1.6 !`},
		{"decimal(5,2)", `"7.00", "7.50"`, "int", `7 !`, `7 8`},
		{"decimal(5,2)", `"0.10"`, "double", `0.1`, ""},
		{"string", `"7", " 7 ", "007", "7.5", "", "n/a"`, "int", `7 7 ! ! ! !`, `7 7 7 8 ! !`},
		{"string", `"0.1", "0.10000000000000000001", "-inf"`, "double", `0.1 ! "-Infinity"`, `0.1 0.1 "-Infinity"`},
		{"string", `"2025-03-01", "2025-03-01 08:30:00", "01/02/2025"`, "date", `"2025-03-01" ! !`, `"2025-03-01" "2025-03-01" !`},
		{"string", `"2025-06-01T10:00:00-03:00", "2025-06-01 10:00:00.0000001"`, "timestamp", `"2025-06-01T13:00:00Z" !`, `"2025-06-01T13:00:00Z" "2025-06-01T10:00:00Z"`},
		{"string", `"TRUE", "no", "maybe"`, "boolean", `true false !`, ""},
		{"string", `"hi"`, "binary", `"aGk="`, ""},
		{"binary", `"aGk=", "/w=="`, "string", `"hi" !`, ""},
		{"timestamp", `"1969-12-31T00:00:00Z", "1969-12-31T00:00:01Z"`, "date", `"1969-12-31" !`, `"1969-12-31" "1969-12-31"`},
		{"date", `"2025-03-01"`, "timestamp", `"2025-03-01T00:00:00Z"`, ""},
		{"boolean", `true`, "int", `boolean cannot be converted to int`, `1`},
		{"date", `"2025-03-01"`, "bigint", `date cannot be converted to bigint`, ""},
		{"array<bigint>", `[1, null], null, [], [2, 3000000000], [4]`, "array<int>", `[1,null] null [] ! [4]`, ""},
		{"array<bigint>", `[1, null]`, "string", `"[1,null]"`, ""},
		{"struct<A bigint>", `{"A": 1}, null, {"A": 3000000000}`, "struct<b date, a int>", `{"b":null,"a":1} null !`, ""},
		{"map<string,string>", `[{"key": "k", "value": "x"}], [{"key": "k", "value": "1"}]`, "map<string,int>", `! {"k":1}`, ""},
	} {
		column := columnOf(t, c.from, c.values)
		if c.rounded == "" {
			c.rounded = c.exact
		}
		for want, opts := range map[*string]Options{&c.exact: {}, &c.rounded: {Round: true}} {
			if got := convert(t, column, c.to, opts); got != *want {
				t.Errorf("%s %s to %s, round %v:\n got %s\nwant %s", c.from, c.values, c.to, opts.Round, got, *want)
			}
		}
	}
}

func TestZones(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	local := columnOf(t, "timestamp_ntz", `"2025-01-01T12:00:00", "2025-07-01T12:00:00", "2025-03-30T02:30:00"`)
	if got, want := convert(t, local, "timestamp", Options{Zone: berlin}), `"2025-01-01T11:00:00Z" "2025-07-01T10:00:00Z" !`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUntrustedText(t *testing.T) {
	builder := array.NewStringBuilder(memory.DefaultAllocator)
	builder.AppendValues([]string{"é", "\xc3", "\xa9"}, nil) // valid as a whole, but not value by value
	if got := convert(t, builder.NewArray(), "string", Options{Untrusted: true}); got != `"é" ! !` {
		t.Errorf("got %s", got)
	}
}

func TestDecimalsAgreeWithFractions(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := &arrow.Decimal128Type{Precision: 38, Scale: rapid.Int32Range(0, 38).Draw(t, "from scale")}
		to := &arrow.Decimal128Type{Precision: rapid.Int32Range(1, 38).Draw(t, "precision")}
		to.Scale = rapid.Int32Range(0, to.Precision).Draw(t, "scale")
		value := decimal128.FromI64(rapid.Int64().Draw(t, "digits")).IncreaseScaleBy(rapid.Int32Range(0, 19).Draw(t, "zeros"))
		round := rapid.Bool().Draw(t, "round")
		builder := array.NewDecimal128Builder(memory.DefaultAllocator, from)
		builder.Append(value)
		converter, _ := NewConverter(from, to, Options{Budget: collected, Round: round})
		converted, failures := converter.Convert(builder.NewArray())

		exact := new(big.Rat).SetFrac(value.BigInt(), decimal128.GetScaleMultiplier(int(from.Scale)).BigInt())
		want, _ := new(big.Rat).SetString(exact.FloatString(int(to.Scale)))
		limit := new(big.Rat).SetInt(decimal128.GetScaleMultiplier(int(to.Precision - to.Scale)).BigInt())
		fits := new(big.Rat).Abs(want).Cmp(limit) < 0 && (round || want.Cmp(exact) == 0)
		if got, _ := new(big.Rat).SetString(valuetext.Of(converted, 0)); fits != (len(failures) == 0) || fits && got.Cmp(want) != 0 {
			t.Fatalf("got %s, want %s (fits: %v)", valuetext.Of(converted, 0), want.FloatString(int(to.Scale)), fits)
		}
	})
}

func TestEveryLayoutKeepsItsValues(t *testing.T) {
	budget, random := batch.NewCheckedBudget(t, 1<<20), rand.New(rand.NewPCG(1, 2))
	plan, err := New(batchtest.EveryType(), schema.AssignIDs(batchtest.EveryType()), Options{Budget: budget, Untrusted: true})
	if err != nil {
		t.Fatal(err)
	}
	for range 100 {
		in := batch.Batch{Record: batchtest.Record(random, budget, batchtest.EveryType(), random.IntN(40))}
		out, err := plan.Apply(in)
		if err != nil || !slices.Equal(batchtest.Rows(out.Record), batchtest.Rows(in.Record)) {
			t.Fatalf("rows changed (%v)", err)
		}
		if out.Record.Column(0).Data() != in.Record.Column(0).Data() && in.Record.Column(0).DataType().ID() != arrow.DICTIONARY {
			t.Fatal("a column of the right type was copied")
		}
		in.Release()
		out.Release()
	}
}

func TestPlanRejectsRowsOfADictionary(t *testing.T) {
	entries := columnOf(t, "string", `"1", "n/a", "3"`)
	kind := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: entries.DataType()}
	from := parse(t, `"unit count" string, extra date`)
	in := batch.Batch{Origin: &batch.Origin{Name: "in.parquet"}, Lines: batch.Lines{First: 10}, Record: batch.NewRecord(from, []arrow.Array{
		array.NewDictionaryArray(kind, columnOf(t, "int", `2, 1, null, 0`), entries), columnOf(t, "date", `null, 0, null, null`)}, 4)}
	to := parse(t, `note string, "Unit Count" int`)
	opts := Options{Budget: batch.NewCheckedBudget(t, 1<<20)}
	if _, err := New(from, to, opts); !errors.As(err, new(*UnknownColumnError)) {
		t.Fatalf("got %v, want an unknown column", err)
	}
	var rejected []batch.BadRowError
	opts.IgnoreUnknown, opts.Reject = true, func(bad *batch.BadRowError) error {
		rejected = append(rejected, *bad)
		return nil
	}
	plan, err := New(from, to, opts)
	if err != nil {
		t.Fatal(err)
	}
	out, err := plan.Apply(in)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Release()
	if got := batchtest.Lines(out); !slices.Equal(got, []string{"null 3", "null null", "null 1"}) || out.Lines.Of(1) != 12 || !slices.Equal(plan.Missing(), []string{"note"}) {
		t.Errorf("got %q on lines %v, missing %q", got, out.Lines, plan.Missing())
	}
	want := batch.BadRowError{Origin: in.Origin, Line: 11, Column: "unit count", Value: "n/a", Misfit: true,
		Raw: `{"unit count":"n/a","extra":"1970-01-01"}`, Reason: "it does not fit the type int"}
	if !slices.Equal(rejected, []batch.BadRowError{want}) {
		t.Errorf("rejected %+v", rejected)
	}
}
