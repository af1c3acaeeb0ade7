package expr

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
)

// TestAnyCombinationBindsOrIsRefused builds expressions from those that have bound so far.
// Each must have the type that it declares, and the same values in any layout.
func TestAnyCombinationBindsOrIsRefused(t *testing.T) { combine(t, 6000) }

func TestSoakAnyCombination(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
	combine(t, 100_000)
}

func combine(t *testing.T, attempts int) {
	in, budget, random := awkwardRows(t, 40), batch.NewCheckedBudget(t, 0), rand.New(rand.NewPCG(7, 7))
	parts := batchtest.Scatter(budget, random, in, 30)
	forms := strings.Split("-(?);NOT (?);(?) + (?);(?) - (?);(?) * (?);(?) / (?);(?) // (?);(?) % (?);(?) || (?);(?) < (?);(?) = (?);(?) AND (?);"+
		"(?) IS NULL;(?) IS DISTINCT FROM (?);(?) IN (?, ?);(?) BETWEEN (?) AND (?);(?) LIKE (?);(?)[?];(?).a;(?) + INTERVAL (?) MONTH;"+
		"CASE ? WHEN ? THEN ? END;(?)::string;(?)::int;(?)::date;(?)::decimal(38,30);TRY_CAST(? AS float);(?)::array<string>", ";")
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		for operands := 1; operands <= 3; operands++ {
			if functions[name].takes(operands) {
				forms = append(forms, name+"(?"+strings.Repeat(", ?", operands-1)+")")
			}
		}
	}
	simple := append(schema.OriginalNames(in.Record.Schema().Fields()),
		"NULL", "TRUE", "0", "2", "-1", "9223372036854775807", "0.5", "1e308", "''", "'a'", "'day'", "'2025-03-01'", "DATE '9999-12-31'")
	built := slices.Clone(simple)
	for range attempts {
		var text strings.Builder
		for i, piece := range strings.Split(forms[random.IntN(len(forms))], "?") {
			if from := [][]string{simple, built}[random.IntN(2)]; i > 0 {
				text.WriteString(from[random.IntN(len(from))])
			}
			text.WriteString(piece)
		}
		if checkCombination(t, budget, text.String(), in, parts) && text.Len() < 60 {
			built = append(built, text.String())
		}
	}
	for _, part := range parts {
		part.Release()
	}
	if len(built) < attempts/10 {
		t.Errorf("only %d expressions bound", len(built))
	}
}

func checkCombination(t *testing.T, budget *batch.Budget, text string, in batch.Batch, parts []batch.Batch) bool {
	defer func() {
		if cause := recover(); cause != nil {
			t.Errorf("%s: %v", text, cause)
		}
	}()
	e, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	bound, err := e.Bind(in.Record.Schema())
	if err != nil {
		return false
	}
	v := bound.eval(budget, in.Rows(), in.Record.Columns())
	defer v.Release()
	if got := fmt.Sprint(v.Len(), schema.TypeName(v.DataType())); got != fmt.Sprint(in.Rows(), schema.TypeName(bound.Type())) {
		t.Errorf("%s declares %s, but gives %s", text, bound.Type(), got)
	}
	var got []string
	for _, part := range parts {
		got = append(got, results(budget, bound, part)...)
	}
	if want := results(budget, bound, in); !slices.Equal(got, want) {
		t.Errorf("%s: in pieces %v, and whole %v", text, got, want)
	}
	return true
}
