package detect

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"

	"ingest/internal/format"
	"ingest/internal/textvalue"
)

// expect checks a load's schema and rows, with blocks of the usual size and of a few bytes.
func (l load) expect(t *testing.T, schema string, rows ...string) (got loaded) {
	t.Helper()
	for _, l.blockBytes = range []int{7, 0} {
		if got = l.must(t); schema != "" && got.schema != schema || !slices.Equal(got.rows, rows) {
			t.Errorf("%.300q in blocks of %d:\n got %s %q %v\nwant %s %q", l.text, l.blockBytes, got.schema, got.rows, got.bad, schema, rows)
			break
		}
	}
	return got
}

func (l load) refused(t *testing.T, words ...string) {
	t.Helper()
	got, err := l.run(t)
	if err == nil && len(got.bad) > 0 {
		err = got.bad[0]
	}
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("%.100q: got error %v, want one with %q", l.text, err, word)
		}
	}
}

func gzipped(text string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func zstded(text string) string {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	return string(w.EncodeAll([]byte(text), nil))
}

func utf16(text string, order unicode.Endianness) string {
	encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "id,name,price,day\n1,Zoë,1234.5,2024-01-31\n2,Bo,0.25,2024-02-01\n"
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, l := range map[string]load{
		"clean":                {text: clean},
		"semicolons":           {text: swap(",", ";")},
		"tabs":                 {text: swap(",", "\t"), name: "a.csv"},
		"pipes":                {text: swap(",", "|")},
		"commas named tsv":     {text: clean, name: "a.TSV"},
		"given delimiter":      {text: swap(",", "~"), opts: format.Options{Delimiter: "~"}},
		"sep line":             {text: "sep=~\r\n" + swap(",", "~")},
		"decimal commas":       {text: swap(",", ";", ".", ",")},
		"decimal commas, tabs": {text: swap(",", "\t", ".", ",")},
		"given decimal mark":   {text: swap("1234.5", `"1234,5"`, "0.25", `"0,25"`), opts: format.Options{DecimalMark: ","}},
		"thousands commas":     {text: swap("1234.5", `"1,234.5"`)},
		"thousands points":     {text: swap(",", ";", "1234.5", "1.234,5", ".", ",")},
		"thousands spaces":     {text: swap(",", ";", "1234.5", "1\u00a0234,5", ".", ",")},
		"CRLF":                 {text: swap("\n", "\r\n")},
		"CRCRLF":               {text: swap("\n", "\r\r\n")},
		"CR":                   {text: swap("\n", "\r")},
		"no last newline":      {text: strings.TrimSuffix(clean, "\n")},
		"BOM":                  {text: "\ufeff" + clean},
		"UTF-16LE":             {text: utf16(clean, unicode.LittleEndian)},
		"UTF-16BE in gzip":     {text: gzipped(utf16(clean, unicode.BigEndian))},
		"Windows-1252":         {text: swap("ë", "\xeb"), opts: format.Options{Encoding: "cp1252"}},
		"gzip":                 {text: gzipped(clean)},
		"two gzip members":     {text: gzipped(clean[:25]) + gzipped(clean[25:])},
		"zstd":                 {text: zstded(clean)},
		"all quoted":           {text: `"` + strings.TrimSuffix(swap(",", `","`, "\n", "\"\r\n\""), `"`)},
		"padded":               {text: swap(",Bo", `, "Bo"`, ",", ", ")},
		"spaces after names":   {text: swap("id", "id ", "day", "day ")},
		"blank rows":           {text: "\n" + swap("31\n", "31\n\n  \n,,,\n") + "\r\n,,,\n"},
		"title":                {text: "Sales report\n" + clean},
		"title with a comma":   {text: "Sales, 2024\n\n" + swap(",", ";", ".", ",")},
		"padded title":         {text: "Sales report,,,\n,,,\n" + clean},
		"comments":             {text: "# Exported: today\n# by a, b, c, d\n" + clean},
		"skipped lines":        {text: "a,b,c,d\n" + clean, opts: format.Options{SkipLines: new(1)}},
		"trailing delimiters":  {text: swap("\n", ",\n")},
		"only after the names": {text: swap("day\n", "day,\n")},
		"only after the rows":  {text: swap("day\n", "day\n", "\n", ",\n")},
		"day first":            {text: swap("2024-01-31", "31.01.2024", "2024-02-01", "01.02.2024")},
		"month first":          {text: swap("2024-01-31", "1/31/2024", "2024-02-01", "2/1/2024")},
		"month names":          {text: swap("2024-01-31", "31 Jan 2024", "2024-02-01", `"February 1, 2024"`)},
		"no header":            {text: clean[18:], opts: format.Options{NoHeader: true}, declared: "id bigint, name string, price double, day date"},
		"no header, a table":   {text: clean[18:], opts: format.Options{NoHeader: true}, table: "id bigint, name string, price double, day date"},
		"other order and case": {text: "DAY,Price,name,ID\n2024-01-31,1234.5,Zoë,1\n2024-02-01,0.25,Bo,2\n", table: "id bigint, name string, price double, day date"},
		"JSON Lines":           {text: `{"id":1,"name":"Zo\u00eb","price":1234.5,"day":"2024-01-31"}` + "\r\n\r\n" + `{"day": "2024-02-01", "price": 25e-2, "name": "Bo", "id": 2}`},
		"JSON array":           {text: utf16(`[{"id":1,"name":"Zoë","price":1234.5,"day":"2024-01-31"},`+"\n"+`{"id":2,"name":"Bo","price":0.25,"day":"2024-02-01"}]`, unicode.LittleEndian)},
		"indented JSON":        {text: "{\n \"id\": 1,\n \"name\": \"Zoë\", \"price\": 1234.5, \"day\": \"2024-01-31\"\n}\n" + `{"id":2,"name":"Bo","price":0.25,"day":"2024-02-01"}`},
	} {
		t.Run(name, func(t *testing.T) {
			got := l.expect(t, "id bigint, name string, price double, day date", `1,"Zoë",1234.5,"2024-01-31"`, `2,"Bo",0.25,"2024-02-01"`)
			if len(got.bad) > 0 || len(got.missing) > 0 {
				t.Errorf("bad rows %v, missing columns %v", got.bad, got.missing)
			}
		})
	}
}

func column(cells ...string) string {
	text := "k,v\n"
	for _, cell := range cells {
		text += "k," + cell + "\n"
	}
	return text
}

func (l load) expectColumn(t *testing.T, dataType string, values ...string) loaded {
	t.Helper()
	for i := range values {
		values[i] = `"k",` + values[i]
	}
	return l.expect(t, "k string, v "+dataType, values...)
}

func TestInferenceChangesNoValue(t *testing.T) {
	for _, c := range []struct{ cells, dataType, values string }{
		{"10115|01067|00100", "string", `"10115"|"01067"|"00100"`},
		{"0|0.5|-3", "double", "0.0|0.5|-3.0"},
		{"+4915112345678|5", "string", `"+4915112345678"|"5"`},
		{`1|| 2 |"3"`, "bigint", "1|null|2|3"},
		{`1|""`, "string", `"1"|""`},
		{`a|| |""|5" pipe`, "string", `"a"|null|" "|""|"5\" pipe"`},
		{"9223372036854775807|-9223372036854775808", "bigint", "9223372036854775807|-9223372036854775808"},
		{"9223372036854775808|31415926535897932384626", "decimal(38,0)", "9223372036854775808|31415926535897932384626"},
		{"1|" + strings.Repeat("9", 39), "string", `"1"|"` + strings.Repeat("9", 39) + `"`},
		{"0.30000000000000004|1e-7|1.50", "double", "0.30000000000000004|1e-07|1.5"},
		{"9007199254740993|0.5", "decimal(38,1)", "9007199254740993.0|0.5"},
		{"0.1234567890123456789|-2", "decimal(38,19)", "0.1234567890123456789|-2.0000000000000000000"},
		{"1.5|1e999", "string", `"1.5"|"1e999"`},
		{"1.5|1e-999", "string", `"1.5"|"1e-999"`},
		{"1|NaN|-inf", "double", `1.0|"NaN"|"-Infinity"`},
		{"NaN|inf", "string", `"NaN"|"inf"`},
		{`"1,234"|5`, "string", `"1,234"|"5"`},
		{`"1,234"|"1,234.5"`, "double", "1234.0|1234.5"},
		{"TRUE|false", "boolean", "true|false"},
		{"true|1", "string", `"true"|"1"`},
		{"2024-02-29|2023-02-29", "string", `"2024-02-29"|"2023-02-29"`},
		{"01/02/2024|03/04/2024", "string", `"01/02/2024"|"03/04/2024"`},
		{"01/02/2024|13/04/2024", "date", `"2024-02-01"|"2024-04-13"`},
		{"13/02/2024|02/13/2024", "string", `"13/02/2024"|"02/13/2024"`},
		{"2025-06-01T10:00:00+02:00|2025-06-01T10:00:00-03:00", "timestamp", `"2025-06-01T08:00:00Z"|"2025-06-01T13:00:00Z"`},
		{"2025-03-01|2025-03-01 08:30:00.250000000", "timestamp", `"2025-03-01T00:00:00Z"|"2025-03-01T08:30:00.250Z"`},
		{"2025-03-01T08:30:00.1234567Z", "string", `"2025-03-01T08:30:00.1234567Z"`},
	} {
		load{text: column(strings.Split(c.cells, "|")...)}.expectColumn(t, c.dataType, strings.Split(c.values, "|")...)
	}
}

func TestOptionsSettleValues(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	zoned := format.Options{Timezone: berlin}
	load{text: column("2025-07-01 12:00:00", "2025-10-26 02:30:00", "2025-07-01 12:00:00Z"), opts: zoned}.
		expectColumn(t, "timestamp", `"2025-07-01T10:00:00Z"`, `"2025-10-26T00:30:00Z"`, `"2025-07-01T12:00:00Z"`)
	load{text: column("2025-03-30 02:30:00"), opts: zoned}.expectColumn(t, "string", `"2025-03-30 02:30:00"`)
	load{text: column("01/02/2024"), opts: format.Options{DateOrder: textvalue.MonthFirst}}.expectColumn(t, "date", `"2024-01-02"`)
	load{text: column("1", "NA", `"NA"`, "-999"), opts: format.Options{Null: []string{"NA", "-999"}}}.expectColumn(t, "bigint", "1", "null", "null", "null")
	load{text: column(`""`, "a"), opts: format.Options{Null: []string{""}}}.expectColumn(t, "string", "null", `"a"`)
	load{text: column(`"a`, `b"`, `"c"`), opts: format.Options{NoQuotes: true}}.expectColumn(t, "string", `"\"a"`, `"b\""`, `"\"c\""`)
	load{text: "k\tv\nk\t\"Hi\" he said\nk\t\"open\n"}.expectColumn(t, "string", `"\"Hi\" he said"`, `"\"open"`)
}

func TestOnlyADeclaredTypeMayChangeAValue(t *testing.T) {
	for _, c := range []struct{ dataType, cell, declared, advice string }{
		{"bigint", "007", "7", "--schema"},
		{"double", "0.1234567890123456789", "0.12345678901234568", "rounded"},
		{"float", "16777217", "16777216.0", "rounded"},
		{"boolean", "Y", "true", "boolean"},
		{"timestamp", "2025-03-01T08:30:00.1234567Z", `"2025-03-01T08:30:00.123456Z"`, "microsecond"},
		{"bigint", "2.5", "", "bigint"},
		{"int", "2147483648", "", "int"},
		{"decimal(4,2)", "100", "", "too many digits"},
		{"decimal(4,2)", "0.125", "", "too many digits"},
		{"date", "2025-03-01 08:30:00", "", "time of day"},
		{"date", "01/02/2024", "", "--date-order"},
		{"double", `"1,234"`, "", "thousands"},
		{"array<int>", "[1", "", "malformed JSON"},
	} {
		l := load{text: column(c.cell), table: "k string, v " + c.dataType}
		l.refused(t, "line 2", `column "v"`, strings.Trim(c.cell, `"`), c.advice)
		if l.declared = "v " + c.dataType; c.declared == "" {
			l.refused(t, c.advice)
		} else {
			l.expectColumn(t, c.dataType, c.declared)
		}
	}
}

func TestEveryStorableTypeCanBeGiven(t *testing.T) {
	const table = "a int, b float, c decimal(9,2), d binary, e array<bigint>, f struct<x: date, y: map<string, boolean>>"
	load{table: table, text: "a,b,c,d,e,f\n" +
		`-2147483648,0.1,-12.5,aGk=,"[1, null]","{""y"":{""k"":true},""x"":""2024-01-31""}"` + "\n5.0,,1.230,,,{}\n",
	}.expect(t, "", `-2147483648,0.1,-12.50,"aGk=",[1,null],{"x":"2024-01-31","y":{"k":true}}`, `5,null,1.23,null,null,{"x":null,"y":null}`)
}

func TestALateValueWidensItsColumn(t *testing.T) {
	const early = 100_000
	for _, c := range []struct{ early, late, dataType, first, last string }{
		{"1234567890", "2.5", "double", "1234567890.0", "2.5"},
		{"1234567890", "007", "string", `"1234567890"`, `"007"`},
		{"1234567.50", "n/a", "string", `"1234567.50"`, `"n/a"`},
		{"1234567.25", "0.12345678901234567890", "decimal(38,20)", "1234567.25000000000000000000", "0.12345678901234567890"},
		{"2025-02-28", "2025-03-01 08:30:00", "timestamp", `"2025-02-28T00:00:00Z"`, `"2025-03-01T08:30:00Z"`},
		{"01/02/2025", "01/13/2025", "date", `"2025-01-02"`, `"2025-01-13"`},
		{"          ", "5", "bigint", "null", "5"},
	} {
		got := load{text: "k,v\n" + strings.Repeat("k,"+c.early+"\n", early) + "k," + c.late}.must(t)
		if got.schema != "k string, v "+c.dataType || len(got.rows) != early+1 || got.rows[0] != `"k",`+c.first || got.rows[early] != `"k",`+c.last {
			t.Errorf("%s after %s: got %s, %d rows from %s to %s", c.late, c.early, got.schema, len(got.rows), got.rows[0], got.rows[len(got.rows)-1])
		}
	}
}

func TestABadRowCostsNoOther(t *testing.T) {
	l := load{table: "id bigint, note string", text: "id,note\r\n1,\"two\nlines\"\r\nx,misfit\r\n3\r\n4,a,b\r\n5,\"open\r\n6,\"fine\"\r\n7,\xff\r\n8,\"a\"b\r\n\r\n9,z\r\n10,\"never closed\r\n11,y"}
	got := l.expect(t, "", `1,"two\nlines"`, `6,"fine"`, `9,"z"`, `11,"y"`)
	var bad []string
	for _, row := range got.bad {
		bad = append(bad, fmt.Sprintf("%d %s [%s=%s] %v", row.Line, row.Raw, row.Column, row.Value, row.Misfit))
	}
	want := []string{"4 x,misfit [id=x] true", "5 3 [=] false", "6 4,a,b [=] false", `7 5,"open [=] false`, "9 7,\xff [=] false", `10 8,"a"b [=] false`, `13 10,"never closed [=] false`}
	if !slices.Equal(bad, want) || !slices.Equal(got.lines, []int64{2, 8, 12, 14}) {
		t.Errorf("got bad rows %q, and good ones on lines %v", bad, got.lines)
	}
}

func TestHeaders(t *testing.T) {
	load{text: "5min,unit price,unit_price,a,a,,名前\n1,2,3,4,5,6,7\n"}.expect(t, "", "1,2,3,4,5,6,7")
	load{text: "a,b\n"}.expect(t, "a string, b string")
	load{text: `"a","b"` + "\n" + `"",""` + "\n" + `1,"x"`}.expect(t, "a bigint, b string", `null,""`, `1,"x"`)
	load{text: "a;b\n1.234,5;2.500\n"}.expect(t, "a double, b bigint", "1234.5,2500")
	load{text: "a, b, c\n1, \"x,y\",\"z\"\n"}.expect(t, "", `1,"x,y","z"`)
	load{text: "a;b\n1.234;5\n"}.expect(t, "a string, b bigint", `"1.234",5`)
	load{text: "a;b\n1.234;0.5\n"}.expect(t, "a double, b double", "1.234,0.5")
	load{text: "country,2020\nChad,1\n"}.expect(t, "", `"Chad",1`)
	load{text: ""}.expect(t, "")
	load{text: "a\n1\n\n2\n\n\n"}.expect(t, "a bigint", "1", "null", "2")
	load{text: "#id,name\n1,a\n"}.expect(t, "", `1,"a"`)
	load{text: ",v\n0,a\n1,b\n"}.expect(t, "", `0,"a"`, `1,"b"`)
	load{text: "country,2020,2021\nChad,1,2\n"}.expect(t, "", `"Chad",1,2`)
	load{text: "id,tags\n1,a|b\n2,c|d\n3,e;f|g\n"}.expect(t, "id bigint, tags string", `1,"a|b"`, `2,"c|d"`, `3,"e;f|g"`)
	load{text: "1|a|\n2|b|\n", opts: format.Options{NoHeader: true}}.expect(t, "column_1 bigint, column_2 string", `1,"a"`, `2,"b"`)
	load{text: "a,b,c\n1,2,3\n", table: "b int", ignore: true}.expect(t, "", "2")
	if got := (load{text: "b\n1\n", table: "a array<int>, b int, c string"}).expect(t, "", "null,1,null"); !slices.Equal(got.missing, []string{"a", "c"}) {
		t.Errorf("got missing columns %v", got.missing)
	}
}

func TestWhatIsInDoubtIsRefusedByName(t *testing.T) {
	load{text: "1,a,2.5\n2,b,3.5\n"}.refused(t, "line 1", "--no-header")
	load{text: "Who,,Sales\nid,name,sum\n1,a,2\n"}.refused(t, "two rows", "--skip-lines 1")
	load{text: "name\nSmith, John\nDoe, Jane\n"}.refused(t, "line 2", "--delimiter")
	load{text: "a,b\n1,2\n", table: "a int"}.refused(t, `column "b"`, "--evolve")
	load{text: "a,\n1,\n2,x\n", table: "a int"}.refused(t, "line 3", "--evolve")
	load{text: "a,b\n1,Zo\xeb\n"}.refused(t, "line 2", "--encoding")
	load{text: "Zo\xeb,b\n"}.refused(t, "line 1", "--encoding")
	load{text: "a,b\n1,\x81 \n", opts: format.Options{Encoding: "shift_jis"}}.refused(t, "line 2", "--encoding")
	load{text: utf16("a,b\n1,", unicode.LittleEndian) + "\x00\xd8x\x00"}.refused(t, "line 2", "--encoding")
	load{text: utf16("a,b\n1,2\n", unicode.LittleEndian)[2:]}.refused(t, "--encoding utf-16le")
	load{text: "a;b\n1.234;5\n", table: "a double, b int"}.refused(t, `"1.234"`, "--decimal-mark")
	load{text: "PK\x03\x04"}.refused(t, "spreadsheet")
	whole := gzipped(column("1", "2"))
	load{text: whole[:len(whole)-3]}.refused(t, "cut short")
	whole = zstded(column("1", "2"))
	load{text: whole[:len(whole)-3]}.refused(t, "cut short")
}

func TestLimits(t *testing.T) {
	long := strings.Repeat("x", format.MaxRowBytes+3<<20)
	load{text: "a,b\n1,2\n3,\"\n" + long, table: "a int, b string"}.refused(t, "line 3", "16 MiB")
	load{text: long}.refused(t, "line 1", "16 MiB")
	load{text: "{\"a\":1}\n{\"a\":\"" + long, table: "a string"}.refused(t, "line 2", "16 MiB")
	load{text: strings.Repeat("a,", format.MaxColumns) + "a\n"}.refused(t, "10000 columns")
	var keys strings.Builder
	for i := range format.MaxColumns + 1 {
		fmt.Fprintf(&keys, "{\"k%d\":1}\n", i)
	}
	load{text: keys.String()}.refused(t, "10000 columns")
	load{text: `{"a":` + strings.Repeat("[", 1000) + strings.Repeat("]", 1000) + "}"}.refused(t, "line 1", "64 deep")
	load{text: `{"a":[` + strings.Repeat("1,", format.MaxRowValues) + "1]}", table: "a array<int>"}.refused(t, "2000000 values")
	bomb := zstded("a,b\n") + strings.Repeat(zstded("1,"+long[:1<<20]+"\n"), 300)
	load{text: bomb, table: "a int", ignore: true}.refused(t, "--max-expansion")
}

func TestRowsOfUnitsAndTotalsAreBadRows(t *testing.T) {
	const header, rows = "day,rain,note\n", "2025-01-01,1.5,a\n2025-01-02,2.5,b\n"
	for text, want := range map[string]string{
		header + ",mm,\n" + rows:            "line 2: the row seems to hold units",
		header + rows + "Total,4.0,\n,,\n":  "line 4: the row seems to hold totals",
		header + rows + "\n\"SUM:\",4.0,\r": "line 5: the row seems to hold totals",
	} {
		got := load{text: text}.expect(t, "day date, rain double, note string", load{text: header + rows}.must(t).rows...)
		if len(got.bad) != 1 || !strings.Contains(got.bad[0].Error(), want) {
			t.Errorf("%q has the bad rows %v", text, got.bad)
		}
		if got := (load{text: text, opts: format.Options{SkipLines: new(0)}}).must(t); len(got.rows) != 3 {
			t.Errorf("%q with --skip-lines 0 has the rows %q", text, got.rows)
		}
	}
	for _, data := range []string{",NA,\n" + rows, "x,absent,\n" + rows, rows + "Total,4.0,oil\n", "Total,4.0,\n" + rows} {
		if got := (load{text: header + data}).must(t); len(got.rows) != 3 {
			t.Errorf("%q has the bad rows %v", data, got.bad)
		}
	}
}
