package detect

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/textvalue"
)

// atEveryBoundary loads a text in blocks of several sizes, of which one cuts at every byte,
// and fails unless all give the same.
func (l load) atEveryBoundary(t *testing.T, size int) (loaded, error) {
	summary := func(got loaded, err error) string {
		if err != nil {
			return "refused"
		}
		return fmt.Sprintf("%s %q %v %q", got.schema, got.rows, got.lines, got.bad)
	}
	want, err := l.run(t)
	for _, l.blockBytes = range []int{1 + len(l.text)/400, 2 + size} {
		if got := summary(l.run(t)); got != summary(want, err) {
			t.Fatalf("%q\nin blocks of %d: %s\nin one block: %s", l.text, l.blockBytes, got, summary(want, err))
		}
	}
	return want, err
}

func decodeJSON(t *testing.T, text string) (value any) {
	d := json.NewDecoder(strings.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&value); err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return value
}

func (got loaded) object(t *testing.T, row int) map[string]any {
	values := map[string]any{}
	for i, value := range decodeJSON(t, "["+got.rows[row]+"]").([]any) {
		values[got.names[i]] = value
	}
	return values
}

func checkCSV(t *testing.T, body string, size int) {
	l := load{text: "a,b,c\n" + body, table: "a string, b string, c string", opts: format.Options{Delimiter: ",", SkipLines: new(0)}}
	got, err := l.atEveryBoundary(t, size)
	// The standard library knows no lone CR, no padding and no delimiter at the end of every line.
	if !utf8.ValidString(body) || regexp.MustCompile(`\r($|[^\n])|, |,[^,\n]*,[^,\n]*,(""|\s)*\r?(\n|$)`).MatchString(body) {
		return
	}
	var want [][]string
	var lines []int64
	for r := csv.NewReader(strings.NewReader(l.text)); ; {
		record, stdErr := r.Read()
		if errors.Is(stdErr, io.EOF) {
			break
		} else if errors.Is(stdErr, csv.ErrFieldCount) && strings.TrimSpace(strings.Join(record, "")) != "" && err == nil && len(got.bad) == 0 {
			t.Fatalf("%q: no bad row, but %v", body, stdErr)
		} else if stdErr != nil {
			return
		}
		if line, _ := r.FieldPos(0); line > 1 && strings.Join(record, "") != "" {
			want, lines = append(want, record), append(lines, int64(line))
		}
	}
	var rows [][]string
	var rowLines []int64
	for i, row := range got.rows {
		var record []string
		if err := json.Unmarshal([]byte("["+row+"]"), &record); err != nil {
			t.Fatal(err)
		}
		for i := range record {
			record[i] = strings.ReplaceAll(record[i], "\r\n", "\n") // as the standard library does
		}
		if strings.Join(record, "") != "" {
			rows, rowLines = append(rows, record), append(rowLines, got.lines[i])
		}
	}
	if err != nil || len(got.bad) > 0 || !reflect.DeepEqual(rows, want) || !slices.Equal(rowLines, lines) {
		t.Fatalf("%q:\n got %q on %v, %v, %v\nwant %q on %v", body, rows, rowLines, got.bad, err, want, lines)
	}
}

// sameValue reports whether what was loaded says all that was written. Null and absent are alike.
func sameValue(t *testing.T, written, loaded any) bool {
	if text, ok := loaded.(string); ok && written != nil {
		switch written := written.(type) {
		case string:
			m, isMoment := textvalue.ParseMoment(written)
			instant, _ := textvalue.Timestamp(text, time.UTC)
			dayFirst, _ := m.Micros(textvalue.DayFirst, nil)
			monthFirst, _ := m.Micros(textvalue.MonthFirst, nil)
			_, nonFinite := textvalue.NonFinite(written)
			return written == text || nonFinite || isMoment && (instant == dayFirst || instant == monthFirst)
		default:
			return reflect.DeepEqual(written, decodeJSON(t, text))
		}
	}
	switch loaded := loaded.(type) {
	case json.Number:
		a, ok := new(big.Rat).SetString(fmt.Sprint(written))
		b, _ := new(big.Rat).SetString(string(loaded))
		return ok && a.Cmp(b) == 0 || !ok && b.Sign() == 0 && strings.ContainsAny(fmt.Sprint(written), "eE")
	case bool:
		return strings.EqualFold(fmt.Sprint(written), strconv.FormatBool(loaded))
	case []any:
		list, ok := written.([]any)
		return ok && slices.EqualFunc(list, loaded, func(a, b any) bool { return sameValue(t, a, b) })
	case map[string]any:
		object, ok := written.(map[string]any)
		if _, unnamed := object[""]; unnamed { // it is printed under its safe name
			return true
		}
		for key, value := range loaded {
			ok = ok && sameValue(t, object[key], value)
		}
		for key, value := range object {
			_, kept := loaded[key]
			ok = ok && (kept || value == nil)
		}
		return ok
	}
	return written == nil && loaded == nil
}

func checkJSON(t *testing.T, body string, size int) {
	l := load{text: body, name: "a.jsonl"}
	if first, _, _ := strings.Cut(body, "\n"); !strings.HasPrefix(first, `{"`) || !json.Valid([]byte(first)) || !utf8.ValidString(first) {
		l.text = `{"first":1}` + "\n" + body // so that the rows are lines, and one has a column
	}
	got, err := l.atEveryBoundary(t, size)
	if err != nil {
		t.Fatalf("%q: %v", body, err)
	}
	for i, line := range strings.Split(l.text, "\n") {
		row := slices.Index(got.lines, int64(i+1))
		bad := slices.IndexFunc(got.bad, func(bad *batch.BadRowError) bool { return bad.Line == int64(i+1) })
		blank := strings.Trim(line, " \t\r") == ""
		valid := json.Valid([]byte(line)) && utf8.ValidString(line) && strings.TrimSpace(line)[0] == '{'
		switch {
		case blank && row < 0 && bad < 0, !valid && row < 0 && bad >= 0:
		case strings.Contains(line, "NaN"), strings.Contains(line, "Infinity"), strings.Contains(strings.ToLower(line), `\ud`):
			// The standard library refuses the first two, and replaces half a surrogate pair.
		case valid && row < 0 && bad >= 0 && regexp.MustCompile("twice|64 deep").MatchString(got.bad[bad].Reason):
		case valid && row >= 0 && bad < 0:
			if !sameValue(t, decodeJSON(t, line), got.object(t, row)) {
				t.Fatalf("%s\nloaded as %s\nwith %s", line, got.rows[row], got.schema)
			}
		default:
			t.Fatalf("%q, line %d, valid %v: got rows on %v and bad rows %v", body, i+1, valid, got.lines, got.bad)
		}
	}
}

func FuzzCSV(f *testing.F) {
	f.Add("1,\"a\"\"b\",\"x\r\ny\"\r\n\n,,z", uint8(3))
	f.Add("1,5\" pipe,\"a\"b\n\"open,2,3\n4,5,6\n", uint8(9))
	f.Fuzz(func(t *testing.T, body string, size uint8) { checkCSV(t, body, int(size)) })
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"a":1,"b":"x\n"}`+"\n"+`{"a":2.5,"b":null}`+"\n", uint8(3))
	f.Add(`{"a":[{"b":true},{}],"c":{"d":"2024-01-31"}}`+"\n"+`{"c":{"e":1e400},"a":[]}`, uint8(20))
	f.Fuzz(func(t *testing.T, body string, size uint8) { checkJSON(t, body, int(size)) })
}

type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) join(most int, between string, part func() string) string {
	parts := make([]string, g.IntN(most+1))
	for i := range parts {
		parts[i] = part()
	}
	return strings.Join(parts, between)
}

// damage changes a byte of some texts.
func (g generator) damage(text string) string {
	if text == "" || g.IntN(3) > 0 {
		return text
	}
	at := g.IntN(len(text))
	return text[:at] + g.pick("", `"`, ",", "\n", `\`, "}", "[", " ", "0", "\xff") + text[at+1:]
}

func (g generator) value(family, depth int) string {
	if g.IntN(30) == 0 {
		family = g.IntN(8)
	}
	switch family % 8 {
	case 0:
		return strconv.FormatInt(g.Int64()>>g.IntN(64)-5, 10)
	case 1:
		return strconv.FormatFloat(g.NormFloat64()*100, g.pick("f", "f", "e")[0], g.IntN(2)*(g.IntN(18)+1)-1, 64)
	case 2:
		return `"` + g.join(5, "", func() string {
			return g.pick("a", "é", ",", `\"`, `\\`, `\u00e9`, `:`, "}", strings.Repeat("long", 9))
		}) + `"`
	case 3:
		return `"` + time.Unix(g.Int64N(4e9), 0).UTC().Format(g.pick(time.DateOnly, time.RFC3339)) + `"`
	case 4:
		return g.pick("true", "false", "null")
	case 5, 6:
		if depth > 0 && family%2 == 0 {
			return "[" + g.join(3, ",", func() string { return g.value(family/8, depth-1) }) + "]"
		} else if depth > 0 {
			return g.object(family/8, depth-1, true)
		}
	}
	return "null"
}

func (g generator) object(families, depth int, irregular bool) string {
	var members []string
	for i, key := range []string{"id", "a key of more than thirty-two bytes", `q\"`, "é"} {
		if !irregular || g.IntN(4) > 0 {
			members = append(members, `"`+key+`":`+g.value(families>>(3*i), depth))
		}
	}
	if irregular {
		g.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		return "{" + strings.Join(members, g.pick(",", " , ")) + "}"
	}
	return "{" + strings.Join(members, ",") + "}"
}

func compareWithStandardLibrary(t *testing.T, rounds int) {
	for seed := range uint64(rounds) {
		g := generator{rand.New(rand.NewPCG(seed, 0))}
		field := func() string {
			text := g.join(4, "", func() string { return g.pick("a", "é", `"`, ",", "\n", "\r\n", strings.Repeat("long", 9)) })
			if strings.ContainsAny(text, "\",\n") || g.IntN(4) == 0 {
				return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
			}
			return text
		}
		checkCSV(t, g.damage(g.join(8, g.pick("\n", "\r\n"), func() string { return field() + "," + field() + "," + field() })), g.IntN(200))
		families, irregular := int(g.Int32()), seed%2 == 0
		checkJSON(t, g.damage(g.join(8, "\n", func() string { return g.object(families, 2*int(1-seed%2), irregular) })), g.IntN(400))
	}
}

func TestParsersAgreeWithTheStandardLibrary(t *testing.T) { compareWithStandardLibrary(t, 100) }

func TestSoakParsersAgreeWithTheStandardLibrary(t *testing.T) {
	if os.Getenv("INGEST_SOAK") == "" {
		t.Skip("set INGEST_SOAK=1")
	}
	compareWithStandardLibrary(t, 3000)
}

// Columns of few values, of many, and of few that become many, take every path through a dictionary.
func TestLongFilesKeepEveryValue(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(7, 7))}
	const rows = 12_000
	var want []string
	var csvText, jsonText bytes.Buffer
	csvText.WriteString("n,x,d,t,s,m\n")
	for row := range rows {
		n := g.IntN([]int{5, 300, 1 << 30}[3*row/rows])
		values := []string{
			strconv.Itoa(n - 2), fmt.Sprintf("%d.%d5", row/2, n%10), `"` + time.Unix(int64(n%9000)*86400, 0).UTC().Format(time.DateOnly) + `"`,
			`"` + time.Unix(int64(n), 0).UTC().Format(time.RFC3339) + `"`, `"` + strings.Repeat("é", n%19) + strconv.Itoa(n) + `,"`, fmt.Sprintf("-%d.25", n),
		}
		values[g.IntN(len(values))] = "null"
		want = append(want, strings.Join(values, ","))
		csvText.WriteString(strings.ReplaceAll(want[row], "null", "") + "\n")
		fmt.Fprintf(&jsonText, `{"n":%s,"x":%s,"d":%s,"t":%s,"s":%s,"m":%s}`+"\n", values[0], values[1], values[2], values[3], values[4], values[5])
	}
	for _, text := range []string{csvText.String(), gzipped(jsonText.String())} {
		for _, blockBytes := range []int{0, 8 << 10} {
			got := load{text: text, declared: "m decimal(12,2)", blockBytes: blockBytes}.must(t)
			if got.schema != "n bigint, x double, d date, t timestamp, s string, m decimal(12,2)" || !slices.Equal(got.rows, want) || got.lines[rows-1]-got.lines[0] != rows-1 {
				t.Errorf("blocks of %d: got %s and %d rows, not all as written", blockBytes, got.schema, len(got.rows))
			}
		}
	}
}
