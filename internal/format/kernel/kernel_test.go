package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ingest/internal/textvalue"
)

// twins returns what f gives, and fails unless the assembly and the portable loops agree on it.
func twins[T any](t *testing.T, input any, f func() T) T {
	t.Helper()
	defer func(narrow, wide bool) { useAVX2, useAVX512 = narrow, wide }(useAVX2, useAVX512)
	wide := f()
	useAVX512 = false
	narrow := f()
	useAVX2 = false
	if portable := f(); !reflect.DeepEqual(wide, portable) || !reflect.DeepEqual(narrow, portable) {
		t.Fatalf("%q:\nAVX-512 %v\nAVX2 %v\nportable %v", input, wide, narrow, portable)
	}
	return wide
}

func jumble(r *rand.Rand, most int, pieces ...string) string {
	var s strings.Builder
	for range r.IntN(most + 1) {
		s.WriteString(pieces[r.IntN(len(pieces))])
	}
	return s.String()
}

// cellsOf separates cells by digits, which a loop that overruns one would take in.
func cellsOf(texts ...string) *Cells {
	c := &Cells{Data: []byte(strings.Repeat("7", Margin)), Bounds: []uint32{Margin - 1}, Stride: 1, N: len(texts)}
	for _, text := range texts {
		c.Data = append(append(c.Data, text...), '7')
		c.Bounds = append(c.Bounds, uint32(len(c.Data)-1))
	}
	c.Data = append(c.Data, strings.Repeat("7", Margin)...)
	return c
}

func TestScansAgreeWithAByteAtATime(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 4000 {
		text := jumble(r, 200, ",", ",", "\n", "a", "bcdefg", `"`, `\`, "\r", "é")
		if i%2 == 0 {
			text = jumble(r, 60, `,"a,b",`, "\n", `,"""\n",`, "abc,", ",\"x\ny\"\r\n")
		}
		if i%5 == 0 {
			text = jumble(r, 200, ",", ",", "\n", ",,,,,,", "abcdefghijklmnopqrstuvwxyzabcdefghijklmnopqrstuvwxyz", strings.Repeat("x", 100))
		}
		data := append([]byte("x"+text), make([]byte, 2*Step)...)
		want := map[bool][]uint32{false: {}, true: {}}
		var inCSV, inJSON, escaped, stray bool
		end := 0
		for at := 1; at <= len(text); at++ {
			c := data[at]
			if c == '"' {
				inCSV, inJSON = !inCSV, inJSON == escaped
				stray = stray || inCSV && at > 1 && !strings.ContainsRune(",\n\"", rune(data[at-1])) ||
					!inCSV && !strings.ContainsRune(",\n\r\"", rune(data[at+1])) && at != (len(text)+Step-1)/Step*Step
			}
			escaped = c == '\\' && !escaped
			if !inCSV && (c == ',' || c == '\n') {
				if want[false] = append(want[false], uint32(at)); c == '\n' {
					end = at + 1
				}
			}
			if !inJSON && c == ',' || c == '\n' {
				want[true] = append(want[true], uint32(at))
			}
		}
		for json, want := range want {
			got := twins(t, text, func() []any {
				marks := make([]Mark, Steps(len(text)))
				ascii := MarkCSV(data, 1, 1+len(text), ',', '\n', marks).NonASCII == 0
				if json {
					ascii = MarkJSON(data, 1, 1+len(text), marks)
				}
				bounds, newlines := Offsets(marks, 1, 1, nil)
				return []any{bounds[1:], !ascii, newlines}
			})
			if !reflect.DeepEqual(got[0], want) || got[1] != strings.Contains(text, "é") {
				t.Fatalf("%q, JSON %v: got %v, want %v", text, json, got, want)
			}
		}
		marks := twins(t, text, func() []byte {
			out := make([]byte, len(data))
			MarkStringEnds(data, 1, 1+len(text), out)
			return out[:(len(text)+7)/8]
		})
		for at, c := range []byte(text) {
			if marked := marks[at/8]>>(at%8)&1 == 1; marked != (c < ' ' || c == '"' || c == '\\') {
				t.Fatalf("%q: byte %d has mark %v", text, at, marked)
			}
		}
		s := twins(t, text, func() Survey {
			s := MarkCSV(data, 1, 1+len(text), ',', '\n', make([]Mark, Steps(len(text))))
			s.NonASCII = 0 // its bits differ
			return s
		})
		if s.End != end || s.Newlines != strings.Count(text, "\n") || (s.StrayQuotes != 0) != stray {
			t.Fatalf("%q: got %+v, want end %d, stray %v", text, s, end, stray)
		}
	}
}

func TestNumbersAgreeWithStrconv(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	canonical := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`)
	for range 3000 {
		texts := make([]string, 1+r.IntN(9))
		for i := range texts {
			texts[i] = jumble(r, 1, "-") + jumble(r, 5, "0", "1", "9", "42", "73051", ".", "0", "5") + jumble(r, 1, "", "", "", "", "", "-", "e", "/", ":", "\xfa", "0")
		}
		c := cellsOf(texts...)
		for _, mark := range []byte{0, '.'} {
			out := twins(t, texts, func() []uint64 {
				out := make([]uint64, c.N+1)
				if ShortNumbers(c, mark, out) {
					out[c.N] = 1
				}
				return out
			})
			for i, text := range texts {
				want := uint64(Skipped)
				if whole, err := strconv.ParseInt(text, 10, 64); len(text) <= 8 && canonical.MatchString(text) {
					if v, _ := strconv.ParseFloat(text, 64); mark != 0 {
						want = math.Float64bits(v)
					} else if err == nil {
						want = uint64(whole)
					}
				}
				if out[i] != want || want == Skipped && out[c.N] == 0 && !strings.HasPrefix(text, "-0") {
					t.Fatalf("%q with mark %q: got %x, want %x", text, mark, out[i], want)
				}
			}
		}
		for i, text := range texts {
			start, end := c.Span(i)
			n, ok := ParseNumeral(c.Data, start, end, '.')
			if want, _ := strconv.ParseFloat(text, 64); !slices.Contains([]uint64{Skipped, math.Float64bits(want)}, longDouble(t, text)) {
				t.Fatalf("%q: not read as %v", text, want)
			}
			digits := strings.NewReplacer("-", "", ".", "").Replace(text)
			if want, _ := strconv.ParseUint(digits, 10, 64); ok != (canonical.MatchString(text) && len(digits) <= MaxDigits) || ok && n.Digits != want {
				t.Fatalf("%q: got %+v, %v", text, n, ok)
			}
		}
	}
}

func longDouble(t *testing.T, text string) uint64 {
	c := cellsOf("1.5", text, "", "-")
	return twins(t, text, func() [4]uint64 {
		out := [...]uint64{Skipped, Skipped, Skipped, Skipped}
		LongDoubles(c, '.', out[:])
		return out
	})[1]
}

func TestDoubleTakesOnlyWhatPrintsTheSame(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	const rounds = 40000
	taken := 0
	for i := range rounds {
		v := (1 + r.Float64()) * math.Pow(10, float64(r.IntN(17)-2))
		text := jumble(r, 1, "-") + strconv.FormatFloat(v, 'f', -1, 64)
		if i%2 == 1 {
			text = text[:len(text)-1] + jumble(r, 2, "0", "1", "2", "3", "4", "5", "6", "7", "8", "9")
		}
		if got := longDouble(t, text); got != Skipped {
			exact, _ := textvalue.ParseNumber(text)
			if want, _ := exact.Float(64); got != math.Float64bits(want) || !exact.Survives(64) {
				t.Fatalf("%s: took it as %v", text, math.Float64frombits(got))
			}
			taken += 1 - i%2
		}
	}
	if taken < rounds/2*9/10 {
		t.Errorf("took %d of %d shortest doubles; the rest go the slow way", taken, rounds/2)
	}
}

func TestMomentsAgreeWithTheTimePackage(t *testing.T) {
	r := rand.New(rand.NewPCG(4, 4))
	for i := range 20000 {
		zone := time.FixedZone("", (r.IntN(97)-48)*900)
		text := []byte(time.UnixMicro(r.Int64N(7e15) - 2e15).Round(time.Duration(Pow10[3+r.IntN(7)])).In(zone).Format(time.RFC3339Nano))
		if i%2 == 1 {
			text[r.IntN(len(text))] = "0123456789-:.Z+/\xfa"[r.IntN(17)]
		}
		c := cellsOf(string(text))
		start, end := c.Span(0)
		got, zoned, ok := Timestamp(c.Data, start, end)
		want, err := time.Parse(time.RFC3339Nano, string(text))
		if ok && zoned && (err != nil || got != want.UnixMicro()) || !ok && i%2 == 0 {
			t.Fatalf("%s: got %d, %v; want %v, %v", text, got, ok, want, err)
		}
		var days [1]int32
		ok = Dates(cellsOf(string(text[:10])), 0, days[:]) == 1
		if want, err = time.Parse(time.DateOnly, string(text[:10])); ok != (err == nil && uint(want.Year()-firstYear) < years) || ok && int64(days[0])*86400 != want.Unix() {
			t.Fatalf("%s: got day %d, %v; want %v, %v", text, days, ok, want, err)
		}
	}
}

func TestCopyTextTwinsAgree(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	for range 8000 {
		texts := make([]string, 1+r.IntN(3))
		for i := range texts {
			texts[i] = jumble(r, 8, "a", "é", strings.Repeat("b", 31), strings.Repeat("c", 61), jumble(r, 1, `""`, `\n`, `\"`, `\\`, `"`, `\`, `\u`, "\t"))
			if r.IntN(4) > 0 {
				texts[i] = `"` + texts[i] + `"`
			}
		}
		c, json, room := cellsOf(texts...), r.IntN(2) == 0, 1+r.IntN(600)
		twins(t, texts, func() (copied []string) {
			offsets, text := make([]int32, c.N+1), make([]byte, room, room+Margin)
			for i := range CopyText(c, 0, offsets, text, json) {
				copied = append(copied, string(text[offsets[i]:offsets[i+1]]))
			}
			return copied
		})
	}
}

func TestKeysActAsAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	word := func() string { return jumble(r, 4, "a", "b", "\x00", "7", "é") }
	// The calendar starts with 1980, and ends within 2061.
	date := func() string {
		return fmt.Sprintf("%d-%02d-%02d", []int{1980, 1999, 2000, 2061}[r.IntN(4)], r.IntN(20), r.IntN(40))
	}
	// One byte of a few dates becomes a neighbour of a digit or a dash, a quote, or another digit.
	blemished := func(cell string) string {
		if at := r.IntN(40 * len(cell)); at < len(cell) {
			return cell[:at] + string(`,./:"0123456789`[r.IntN(15)]) + cell[at+1:]
		}
		return cell
	}
	for name, text := range map[string]func(int) string{
		"any":             func(int) string { return jumble(r, 6, "a", "b", "\x00", "0123456789", "é") },
		"words":           func(int) string { return word() },
		"words first":     func(i int) string { return word() + strings.Repeat("7", i/15000*r.IntN(9)) },
		"dates":           func(int) string { return date() },
		"blemished dates": func(int) string { return blemished(date()) },
		"quoted dates":    func(int) string { return blemished(`"` + date() + `"`) },
		"odd dates": func(int) string {
			d := date()
			return []string{d, d, d, `"` + d + `"`, "7" + d + "7", d[:4] + d[2:], d[:4] + d[3:], word()}[r.IntN(8)]
		},
	} {
		t.Run(name, func(t *testing.T) {
			texts := make([]string, 20000)
			for i := range texts {
				texts[i] = text(i)
			}
			expectAMap(t, texts)
		})
	}
}

func expectAMap(t *testing.T, texts []string) {
	c := cellsOf(texts...)
	got := twins(t, "", func() []int32 {
		var k Keys
		out, next := make([]int32, c.N), -Negatives
		for i := k.Lookup(c, 0, out); i < c.N; i = k.Lookup(c, i+1, out) {
			out[i] = int32(next)
			k.Add(next)
			next++
		}
		return out
	})
	known, next := map[string]int32{}, int32(-Negatives)
	for i, text := range texts {
		if _, ok := known[text]; !ok || len(text) > KeyBytes {
			known[text] = next
			next++
		}
		if got[i] != known[text] {
			t.Fatalf("cell %d, %q: got index %d, want %d", i, text, got[i], known[text])
		}
	}
}

func TestValuesAfterChecksTheKey(t *testing.T) {
	for _, length := range []int{1, 29, 30} {
		key := fmt.Sprintf(`"%s":`, strings.Repeat("k", length))
		for cell, want := range map[string]bool{
			key + "1": true, key + `"x"`: true, key: false, key[1:]: false, key + " 1": false, key + "[1": false, key + "{": false,
			key[:len(key)-1] + ";1": false,
		} {
			c := cellsOf(key+"0", cell)
			got := twins(t, cell, func() string {
				values := Cells{Data: c.Data, Bounds: make([]uint32, 4), Stride: 2, N: 2}
				if !ValuesAfter(c, []byte(key), values.Bounds) {
					return "refused"
				}
				return key + string(values.At(1))
			})
			if (got == cell) != want || !want && got != "refused" {
				t.Errorf("%s: got %s", cell, got)
			}
		}
	}
}

func TestTheCalendarTakesKnownDates(t *testing.T) {
	for _, quote := range []string{"", `"`} {
		var texts []string
		for day := range 301 {
			texts = append(texts, quote+time.Date(1980, 1, 1+day*97, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)+quote)
		}
		c := cellsOf(texts...)
		taken := twins(t, quote, func() int {
			var k Keys
			out := make([]int32, c.N)
			for i := k.Lookup(c, 0, out); i < c.N; i = k.Lookup(c, i+1, out) {
				k.Add(i)
			}
			for from := 0; from < c.N; {
				from = k.lookupDates(c, from, out)
			}
			if days := k.dates[len(quote)]; useAVX2 && lookupDatesAVX2(&c.Data[0], &c.Bounds[0], 1, 300, &out[0], days) != 300 {
				return -1
			}
			return k.lookupDates(c, 0, out)
		})
		if taken != c.N {
			t.Errorf("quote %q: it took %d of %d cells", quote, taken, c.N)
		}
	}
}

func TestCopyTextUndoesDoubledQuotesAnywhere(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for range 3000 {
		want := jumble(r, 150, "a", "bc", `"`)
		cell := strings.ReplaceAll(want, `"`, `""`)
		stray := r.IntN(3) == 0
		if at := r.IntN(len(cell) + 1); stray {
			cell = cell[:at] + `"` + cell[at:]
		}
		c := cellsOf(`"`+cell+`"`, "next")
		got := twins(t, cell, func() string {
			offsets, text := make([]int32, 3), make([]byte, 1000, 1000+Margin)
			return string(text[:offsets[CopyText(c, 0, offsets, text, false)]])
		})
		if stray && got != "" || !stray && got != want+"next" {
			t.Fatalf("%q gave %q", cell, got)
		}
	}
}
