package detect

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func objects(values ...string) string {
	text := ""
	for _, value := range values {
		text += `{"k":"k","v":` + value + "}\n"
	}
	return text
}

func TestJSONTypesLoseNothing(t *testing.T) {
	for _, c := range []struct{ written, dataType, values string }{
		{"9223372036854775808|31415926535897932384626", "decimal(38,0)", "9223372036854775808|31415926535897932384626"},
		{`"1"|"2"`, "string", `"1"|"2"`},
		{`1|"2"|null`, "bigint", "1|2|null"},
		{`1|"007"|""`, "string", `"1"|"007"|""`},
		{`1.50|true|"x"|[1, {"a": " "}]`, "string", `"1.50"|"true"|"x"|"[1,{\"a\":\" \"}]"`},
		{`1.5|NaN|"-Infinity"`, "double", `1.5|"NaN"|"-Infinity"`},
		{`"null"|null|"\ud83d\ude00\n\/"`, "string", `"null"|null|"😀\n/"`},
		{`"2025-06-01T10:00:00+02:00"|"2025-06-01T10:00:00-03:00"`, "timestamp", `"2025-06-01T08:00:00Z"|"2025-06-01T13:00:00Z"`},
		{`"01/02/2024"|"13/02/2024"`, "date", `"2024-02-01"|"2024-02-13"`},
		{`["01/02/2024"]`, "array<string>", `["01/02/2024"]`},
		{"{}|null", "string", `"{}"|null`},
		{"[]|null", "array<string>", "[]|null"},
		{`{}|{"a":1}|null`, "struct<a bigint>", `{"a":null}|{"a":1}|null`},
		{`{"a":1,"\u0061":2}|{"a":3}`, "string", `"{\"a\":1,\"\\u0061\":2}"|"{\"a\":3}"`},
		{`[[1],[],null,[2.5]]|[]`, "array<array<double>>", "[[1.0],[],null,[2.5]]|[]"},
		{`[{"b":[true]},{"a":"x"}]`, "array<struct<b array<boolean>, a string>>", `[{"b":[true],"a":null},{"b":null,"a":"x"}]`},
	} {
		load{text: objects(strings.Split(c.written, "|")...)}.expectColumn(t, c.dataType, strings.Split(c.values, "|")...)
	}
}

func TestObjectsWithManyKeysAreAMap(t *testing.T) {
	var values []string
	for i := range 300 {
		values = append(values, fmt.Sprintf(`{"user%d":{"n":%d}}`, i, i))
	}
	load{text: objects(values...)}.expectColumn(t, "map<string,struct<n bigint>>", values...)
	load{text: objects(`{"a":1,"\u0061":2}`), table: "k string, v map<string, int>"}.refused(t, "line 1", `"a" twice`)
}

func TestKeysNeverMerge(t *testing.T) {
	load{text: `{"5min":1,"unit price":2,"unit_price":3,"Unit_Price":4,"o":{"$ref":5,"_ref":6}}`}.expect(t, "", `1,2,3,4,{"$ref":5,"_ref":6}`)
	load{text: `{"ID":1}`, table: "id int"}.expect(t, "", "1")
	load{text: "{\"ID\":1}\n{\"id\":2}\n", table: "id int", ignore: true}.refused(t, "line 2", "--evolve")

	const early = 100_000
	got := load{text: strings.Repeat(`{"a":1,"o":{"x":1}}`+"\n", early) + `{"A":2,"o":{"y":3}}`}.must(t)
	if got.replays != 1 || got.rows[0] != `1,{"x":1,"y":null},null` || got.rows[early] != `null,{"x":null,"y":3},2` {
		t.Errorf("got %s from %s to %s after %d replays", got.schema, got.rows[0], got.rows[early], got.replays)
	}
}

func TestJSONAgainstATable(t *testing.T) {
	const table = "a int, o struct<x: array<int>>, z string"
	got := load{table: table, text: `{"a":1,"extra":[{}]}` + "\n" + `{"o":{"x":[2]}}`, ignore: true}.expect(t, "", "1,null,null", `null,{"x":[2]},null`)
	if !slices.Equal(got.missing, []string{"z"}) {
		t.Errorf("got missing columns %v", got.missing)
	}
	load{table: table, text: "{}\n" + `{"o":{"y":1}}`}.refused(t, "line 2", `"o.y"`, "--evolve")
	load{table: table, text: `{"o":{"x":[1]}}` + "\n" + `{"o":{"x":[1,2.5]}}`}.refused(t, "line 2", `column "o.x"`, `"2.5"`)
	load{table: table, text: `{"o":[1]}`}.refused(t, "line 1", `column "o"`, "struct")
}

func TestAMalformedLineCostsNoOther(t *testing.T) {
	bad := []string{
		`{"a":1,"b":"open}`, `{"a":01,"b":"x"}`, `{"a":1.,"b":"x"}`, `{"a":1,"b":"x"y"}`, `{"a":1,"b":"\x"}`, "{\"a\":1,\"b\":\"\t\"}",
		`{"a":1,"b":"\ud800"}`, "{\"a\":1,\"b\":\"\xff\"}", `{"a":1,"a":2}`, `{"a":1,"new":[`, `[1]`, `{"a":1,"b":"x"},`, `{"a":1,"b":x}`, `{"a":,"b":"x"}`,
	}
	for _, line := range bad {
		const good = `{"a":1,"b":"x"}` + "\n"
		got := load{name: "a.jsonl", text: good + line + "\n" + good}.expect(t, "a bigint, b string", `1,"x"`, `1,"x"`)
		if len(got.bad) != 1 || got.bad[0].Line != 2 || got.bad[0].Raw != line || !slices.Equal(got.lines, []int64{1, 3}) {
			t.Errorf("%s: got bad rows %v, and good ones on lines %v", line, got.bad, got.lines)
		}
	}
	load{text: `{"A":1,"o":{"X":1}` + "\n" + `{"a":2,"o":{"x":3}}`, name: "a.jsonl"}.expect(t, "a bigint, o struct<x bigint>", `2,{"x":3}`)
	load{text: `{"a":1,"b"` + "\n" + `{"a":2}`}.expect(t, "a bigint", "2")
	load{text: "[{\"a\":1},\n{\"a\":2}"}.refused(t, "line 2", "cut short")
	load{text: "[{\"a\":1}\n{\"a\":2}]"}.refused(t, "line 2", "comma")
	load{text: "[1,2]", name: "a.json"}.refused(t, "must be a JSON object")
}
