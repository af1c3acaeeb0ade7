package textvalue

import (
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"
)

func TestNumbersAgreeWithExactArithmetic(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	pick := func(options ...string) string { return options[r.IntN(len(options))] }
	digits := func() string {
		return pick("", "0", "00") + pick("", "7", "9223372036854775807", "9223372036854775808", strconv.Itoa(r.Int()>>r.IntN(63))) + pick("", "0", "000")
	}
	for range 10000 {
		text := pick("", "-", "+") + digits() + pick("", "."+digits()) + pick("", "", "e"+strconv.Itoa(r.IntN(50)-25))
		exact, valid := new(big.Rat).SetString(text)
		n, ok := ParseNumber(text)
		if ok != valid {
			t.Fatalf("%q: parsed is %v", text, ok)
		} else if !ok {
			continue
		}
		if v, ok := n.Int(64); ok != (exact.IsInt() && exact.Num().IsInt64()) || ok && v != exact.Num().Int64() {
			t.Fatalf("%q: as an integer %d, %v", text, v, ok)
		}
		scaled := new(big.Rat).Mul(exact, big.NewRat(1e6, 1))
		fits := scaled.IsInt() && len(strings.TrimPrefix(scaled.Num().String(), "-")) <= 30
		if v, ok := n.Decimal(30, 6); ok != fits || ok && v.BigInt().Cmp(scaled.Num()) != 0 {
			t.Fatalf("%q: as a decimal %v, %v", text, v.BigInt(), ok)
		}
		nearest, _ := exact.Float64()
		printed, _ := new(big.Rat).SetString(strconv.FormatFloat(nearest, 'e', -1, 64))
		if v, _ := n.Float(64); v != nearest || n.Survives(64) != (printed.Cmp(exact) == 0) {
			t.Fatalf("%q: as a double %v, survives %v", text, v, n.Survives(64))
		}
	}
}

func TestLocalNumbers(t *testing.T) {
	for _, c := range []struct {
		text     string
		mark     byte
		want     float64 // 0 if it is no number
		grouping Grouping
	}{
		{"1,5", ',', 1.5, Ungrouped}, {"\u22121.5", '.', -1.5, Ungrouped}, {"1,234", '.', 1234, MaybeGrouped},
		{"-1.234.567,5", ',', -1234567.5, Grouped}, {"1'234.5", '.', 1234.5, Grouped},
		{"1.5", ',', 0, 0}, {"1,23.5", '.', 0, 0}, {"0,234", '.', 0, 0}, {"1,234 567", '.', 0, 0}, {"1_000", '.', 0, 0}, {"0x10", '.', 0, 0},
	} {
		n, grouping, ok := ParseLocalNumber(c.text, c.mark)
		if v, _ := n.Float(64); ok != (c.want != 0) || ok && (v != c.want || grouping != c.grouping) {
			t.Errorf("%q: got %v, %v, %v", c.text, v, grouping, ok)
		}
	}
}

func TestTimestamps(t *testing.T) {
	for text, want := range map[string]string{
		"0001-01-01": "0001-01-01T00:00:00Z", "2000/2/29 8:05": "2000-02-29T08:05:00Z", "31-Jan-2024 12:30 AM": "2024-01-31T00:30:00Z",
		"1/31/2024 1:02:03 pm": "2024-01-31T13:02:03Z", "2024-01-31 08:30:00,5 UTC": "2024-01-31T08:30:00.5Z",
		"2024-01-31T08:30+0530": "2024-01-31T03:00:00Z", "1969-12-31 23:59:59.999999-01": "1970-01-01T00:59:59.999999Z",
		"1900-02-29": "", "0000-01-01": "", "01/02/2024": "", "1/31/24": "", "2024.1.3": "", "2024-01/31": "", "2024-01-31T24:00": "",
		"2024-01-31T23:59:60Z": "", "2024-01-31 08:30 EST": "", "2024-01-31 08:30 ": "", "2024-01-31T": "", "20240131": "",
	} {
		micros, ok := Timestamp(text, nil)
		if got := time.UnixMicro(micros).UTC().Format(time.RFC3339Nano); ok != (want != "") || ok && got != want {
			t.Errorf("%q: got %s, %v", text, got, ok)
		}
	}
}
