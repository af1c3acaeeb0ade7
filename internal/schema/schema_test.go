package schema

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"pgregory.net/rapid"
)

func mustParse(t rapid.TB, text string) *arrow.Schema {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

func named(names ...string) []arrow.Field {
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = NewField(name, arrow.PrimitiveTypes.Int64)
	}
	return SafeNames(arrow.NewSchema(fields, nil)).Fields()
}

func namesOf(fields []arrow.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}

func TestParseAndFormat(t *testing.T) {
	for text, want := range map[string]string{
		"id bigint, price decimal(9,2), tags array<string>":     "",
		`"unit price" double, "say ""hi""" string, "5min" date`: "",
		`m map<string,struct<"$ref" binary, at timestamp_ntz>>`: "",
		"a INTEGER,\n b Numeric( 5 ) ,`c d`: list< BOOL >,":     `a int, b decimal(5,0), "c d" array<boolean>`,
		"größe float, s STRUCT<x: LONG, y: TIMESTAMPTZ>":        `"größe" float, s struct<x bigint, y timestamp>`,
	} {
		if want == "" {
			want = text
		}
		if got := Format(mustParse(t, text)); got != want {
			t.Errorf("%s\n gave %s\n want %s", text, got, want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "expected a column name at the end",
		"id":                                 `column "id": expected a type at the end`,
		"unit price double":                  `unknown type "price"`,
		"a int b int":                        `expected a comma after column a at "b int"`,
		"a int, a int":                       `column "a" is listed twice`,
		"a decimal":                          "as in decimal(9,2)",
		"a decimal(39,0)":                    "decimal(39,0) is out of range",
		"a decimal(2,3)":                     "decimal(2,3) is out of range",
		"a map<int,int>":                     "keys must be string",
		"a array<int":                        `expected ">"`,
		"a struct<>":                         "expected a column name",
		`"a int`:                             "no closing quote",
		"a " + strings.Repeat("array<", 1e5): "nested more than 64 levels",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`id bigint, "a ""b""" struct<x: decimal(9,2), "" map<string,array<date>>>`)
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text); err == nil && Format(mustParse(t, Format(s))) != Format(s) {
			t.Fatalf("%q does not parse back", Format(s))
		}
	})
}

func TestSafeNames(t *testing.T) {
	for _, c := range []struct{ names, want []string }{
		{[]string{"5min", "unit price", "unit_price", "$ref"}, []string{"_5min", "unit_price_2", "unit_price", "_ref"}},
		{[]string{"id", "ID", "id", "id_2"}, []string{"id", "ID_3", "id_4", "id_2"}},
		{[]string{"Café (€)", "名前", "", "%"}, []string{"Cafe", "u540d_u524d", "column_3", "column_4"}},
		{[]string{"_hoodie_commit_time", "_HOODIE_x", "_hoodie", "_hoodie"}, []string{"source_hoodie_commit_time", "source_HOODIE_x", "_hoodie", "source_hoodie_2"}},
	} {
		if fields := named(c.names...); !slices.Equal(namesOf(fields), c.want) || !slices.Equal(OriginalNames(fields), c.names) {
			t.Errorf("%q became %q, originally %q; want %q", c.names, namesOf(fields), OriginalNames(fields), c.want)
		}
	}
	nested := Children(Children(mustParse(t, `a array<struct<"x y" int>>`).Field(0).Type)[0].Type)[0]
	if nested.Name != "x_y" || OriginalName(nested) != "x y" {
		t.Errorf("nested field is %v", nested)
	}
}

func TestAnyHeaderKeepsItsColumnsApart(t *testing.T) {
	valid := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	pieces := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "A", "_", " ", "2", "é", "名", `"`, "_hoodie_", "column_"}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.Map(pieces, func(p []string) string { return strings.Join(p, "") }), 1, 8).Draw(t, "names")
		fields := named(names...)
		seen := map[string]bool{}
		for _, f := range fields {
			lower := strings.ToLower(f.Name)
			if !valid.MatchString(f.Name) || seen[lower] || strings.HasPrefix(lower, reservedPrefix) {
				t.Fatalf("%q became %q", names, namesOf(fields))
			}
			seen[lower] = true
		}
		s := arrow.NewSchema(fields, nil)
		for _, target := range []*arrow.Schema{s, SafeNames(s), mustParse(t, Format(s))} {
			for i, at := range Match(target.Fields(), names) {
				if at != i {
					t.Fatalf("%q: column %d matches %d of %s", names, i, at, Format(target))
				}
			}
		}
	})
}

func TestMatch(t *testing.T) {
	for _, c := range []struct {
		table, input []string
		want         []int
	}{
		{[]string{"id", "Name"}, []string{"NAME", "other", "ID"}, []int{1, -1, 0}},
		{[]string{"id"}, []string{"ID", "id"}, []int{-1, 0}},
		{[]string{"id"}, []string{"ID", "Id"}, []int{-1, -1}},
		{[]string{"unit price"}, []string{"unit_price"}, []int{0}},
		{[]string{"unit price"}, []string{"unit_price", "unit price"}, []int{-1, 0}},
		{[]string{"a+b"}, []string{"a-b"}, []int{-1}},
		{[]string{"caf\u00e9"}, []string{"cafe\u0301"}, []int{0}},
	} {
		if got := Match(named(c.table...), c.input); !slices.Equal(got, c.want) {
			t.Errorf("%q in %q: got %v, want %v", c.input, c.table, got, c.want)
		}
	}
}

func TestStoredColumnsMatchBySafeNameOnly(t *testing.T) {
	table := Evolve(mustParse(t, `"a b" int`), mustParse(t, `"a b" int, a_b int`))
	if got := LocateStored(named("a_b"), table.Fields()); !slices.Equal(got, []int{0, -1}) {
		t.Errorf("the old file's column feeds %v of %q", got, namesOf(table.Fields()))
	}
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ table, other, want, clash string }{
		{"id int", "x string, ID bigint", "id bigint, x string", ""},
		{"id bigint", "id int", "id bigint", ""},
		{"p decimal(5,2)", "p decimal(7,1)", "p decimal(8,2)", ""},
		{"s array<struct<a int>>", "s array<struct<b date, a bigint>>", "s array<struct<a bigint, b date>>", ""},
		{"m map<string,int>", "m map<string,bigint>", "m map<string,bigint>", ""},
		{"n bigint", "n double", "n bigint", "n"},
		{"n float", "n double", "n float", "n"},
		{"p decimal(38,0)", "p decimal(3,2)", "p decimal(38,0)", "p"},
		{"s struct<d date>", "s struct<d timestamp, e int>", "s struct<d date, e int>", "s.d"},
		{"s array<int>", "s int", "s array<int>", "s"},
	} {
		table, other := AssignIDs(mustParse(t, c.table)), mustParse(t, c.other)
		if evolved := Evolve(table, other); Format(evolved) != c.want || !Holds(evolved, table) {
			t.Errorf("%s with %s: got %s, want %s", c.table, c.other, Format(evolved), c.want)
		}
		merged, err := Merge(table, other)
		if clash, ok := errors.AsType[*ClashError](err); ok && clash.Column != c.clash || !ok && (c.clash != "" || Format(merged) != c.want) {
			t.Errorf("%s with %s: got %v, want a clash in %q", c.table, c.other, err, c.clash)
		}
	}
}

func TestConcurrentColumnsGetDistinctIDs(t *testing.T) {
	table := AssignIDs(mustParse(t, "id int, tags array<string>"))
	withX, withY := Evolve(table, mustParse(t, "x int")), Evolve(table, mustParse(t, "y map<string,int>"))
	both, err := Merge(withX, withY)
	if err != nil {
		t.Fatal(err)
	}
	var ids []int32
	mapFields(both.Fields(), func(f arrow.Field) arrow.Field {
		ids = append(ids, FieldID(f))
		return f
	})
	if want := []int32{1, 2, 4, 5, 3, 6, 7}; !slices.Equal(ids, want) {
		t.Errorf("ids are %v, want %v", ids, want)
	}
	if !Holds(both, withX) || Holds(both, withY) || Holds(table, withX) {
		t.Error("only files whose fields kept their ids can stay")
	}
}

func TestStorableRefusalsNameTheColumn(t *testing.T) {
	deep := arrow.PrimitiveTypes.Int32
	for range MaxDepth + 1 {
		deep = arrow.ListOf(deep)
	}
	for want, kind := range map[string]arrow.DataType{
		`column "c.gap" has the type month_interval`: arrow.StructOf(NewField("gap", arrow.FixedWidthTypes.MonthInterval)),
		`column "c" has the type struct<>`:           arrow.StructOf(),
		`column "c" is a map with date keys`:         arrow.MapOf(arrow.FixedWidthTypes.Date32, arrow.Null),
		`column "c" is nested more than 64`:          deep,
	} {
		if _, err := Storable(arrow.NewSchema([]arrow.Field{NewField("c", kind)}, nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
