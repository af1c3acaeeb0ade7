package valuetext

import (
	"encoding/json"
	"math"
	"math/big"
	"strconv"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"pgregory.net/rapid"

	"ingest/internal/textvalue"
)

func TestSpellings(t *testing.T) {
	at := time.Date(2025, 3, 1, 9, 30, 0, 0, time.FixedZone("", 3600))
	for _, c := range []struct {
		got  []byte
		want string
	}{
		{AppendFloat(nil, 1, 64), "1.0"},
		{AppendFloat(nil, math.Copysign(0, -1), 64), "-0.0"},
		{AppendFloat(nil, float64(float32(0.1)), 32), "0.1"},
		{AppendFloat(nil, 1e21, 64), "1e+21"},
		{AppendFloat(nil, 1.5e-7, 64), "1.5e-07"},
		{AppendFloat(nil, math.Inf(-1), 64), "-Infinity"},
		{AppendFloat(nil, math.NaN(), 32), "NaN"},
		{AppendDecimal(nil, decimal128.FromI64(-5), 3), "-0.005"},
		{AppendDecimal(nil, decimal128.FromI64(0), 2), "0.00"},
		{AppendDecimal(nil, decimal128.FromI64(12), -2), "1200"},
		{AppendDecimal(nil, decimal128.FromU64(math.MaxUint64), 1), "1844674407370955161.5"},
		{AppendDate(nil, -1), "1969-12-31"},
		{AppendDate(nil, -719162), "0001-01-01"},
		{AppendDate(nil, 2932897), "10000-01-01"},
		{AppendTimestamp(nil, at, true), "2025-03-01T08:30:00Z"},
		{AppendTimestamp(nil, at.Add(50*time.Millisecond), false), "2025-03-01T08:30:00.050"},
		{AppendTimestamp(nil, at.Add(time.Nanosecond), true), "2025-03-01T08:30:00.000000001Z"},
		{AppendQuoted(nil, "a\"\\\n\x1bé\xff"), `"a\"\\\n\u001bé` + "\uFFFD\""},
	} {
		if string(c.got) != c.want {
			t.Errorf("got %s, want %s", c.got, c.want)
		}
	}
}

func TestHalfFloats(t *testing.T) {
	for half, want := range map[uint16]float64{0x3c00: 1, 0xc000: -2, 0x7bff: 65504, 0x0001: 0x1p-24, 0x83ff: -1023 * 0x1p-24, 0xfc00: math.Inf(-1)} {
		if got := widenHalf(half); got != want {
			t.Errorf("%#x is %v, want %v", half, got, want)
		}
	}
}

func TestTextParsesBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const first, last = -62135596800_000_000, 253402300799_999_999 // the years 1 to 9999
		micros := rapid.Int64Range(first, last).Draw(t, "micros")
		if got, ok := textvalue.Timestamp(string(AppendTimestamp(nil, time.UnixMicro(micros), true)), time.Local); !ok || got != micros {
			t.Fatalf("timestamp came back as %d", got)
		}
		number := decimal128.New(rapid.Int64Range(-1<<62, 1<<62).Draw(t, "high"), rapid.Uint64().Draw(t, "low"))
		scale := rapid.Int32Range(0, 38).Draw(t, "scale")
		want := new(big.Rat).SetFrac(number.BigInt(), decimal128.GetScaleMultiplier(int(scale)).BigInt()).FloatString(int(scale))
		if got := string(AppendDecimal(nil, number, scale)); got != want {
			t.Fatalf("decimal is %s, want %s", got, want)
		}
		text, back := rapid.String().Draw(t, "text"), ""
		if err := json.Unmarshal(AppendQuoted(nil, text), &back); err != nil || back != text {
			t.Fatalf("text came back as %q (%v)", back, err)
		}
	})
}

func TestFloatsAreTheShortestText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Float64().Draw(t, "any")
		if rapid.Bool().Draw(t, "few digits") {
			v = float64(rapid.Int64Range(-1e16, 1e16).Draw(t, "digits")) / math.Pow10(rapid.IntRange(0, 9).Draw(t, "places"))
		}
		got, _ := new(big.Rat).SetString(string(AppendFloat(nil, v, 64)))
		want, _ := new(big.Rat).SetString(strconv.FormatFloat(v, 'e', -1, 64))
		if got.Cmp(want) != 0 {
			t.Fatalf("got %s for %v", AppendFloat(nil, v, 64), v)
		}
	})
}
