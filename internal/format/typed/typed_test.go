package typed_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	arrowipc "github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/format"
	"ingest/internal/format/output"
	"ingest/internal/schema"
)

func parse(t testing.TB, text string) *arrow.Schema {
	t.Helper()
	s, err := schema.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

// written returns batches of random rows of every storable type in one of our output formats.
func written(t testing.TB, kind string, seed uint64, sizes ...int) (data []byte, rows []string) {
	random, budget := rand.New(rand.NewPCG(seed, 0)), batch.NewCheckedBudget(t, 64<<20)
	var file bytes.Buffer
	w, err := output.New(&file, kind, batchtest.EveryType(), output.Options{Budget: budget})
	for i := 0; i < len(sizes) && err == nil; i++ {
		record := batchtest.Record(random, budget, batchtest.EveryType(), sizes[i])
		rows, err = append(rows, batchtest.Rows(record)...), w.Write(batch.Batch{Record: record})
		record.Release()
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot write: ", err)
	}
	return file.Bytes(), rows
}

func TestOurOutputLoadsBack(t *testing.T) {
	for _, kind := range []string{"parquet", "arrow"} {
		for seed, sizes := range [][]int{{}, {1}, {7, 0, 100}, {300, 2}, {64}, {8300}} {
			data, rows := written(t, kind, uint64(seed), sizes...)
			wantRows(t, mustLoad(t, data, batchtest.EveryType(), checked(t)).rows, rows)
		}
	}
}

// arrowStream holds one column, whose values are given as Arrow's JSON reader takes them.
func arrowStream(t testing.TB, kind arrow.DataType, values string) []byte {
	column, _, err := array.FromJSON(memory.DefaultAllocator, kind, strings.NewReader(values), array.WithUseNumber())
	if err != nil {
		t.Fatal(err)
	}
	s := arrow.NewSchema([]arrow.Field{schema.NewField("v", kind)}, nil)
	var stream bytes.Buffer
	w := arrowipc.NewWriter(&stream, arrowipc.WithSchema(s))
	if err := errors.Join(w.Write(array.NewRecord(s, []arrow.Array{column}, -1)), w.Close()); err != nil {
		t.Fatal(err)
	}
	return stream.Bytes()
}

func TestNanosecondsStayTextUnlessDeclared(t *testing.T) {
	exact := arrowStream(t, arrow.FixedWidthTypes.Timestamp_ns, `["2025-03-01T08:30:00.000001Z"]`)
	finer := arrowStream(t, arrow.FixedWidthTypes.Timestamp_ns, `["2025-03-01T08:30:00.000001Z", "1969-12-31T23:59:59.999999999Z"]`)
	if got := schema.Format(mustLoad(t, exact, nil, checked(t)).schema); got != "v timestamp" {
		t.Errorf("whole microseconds gave %s", got)
	}
	wantRows(t, mustLoad(t, finer, nil, checked(t)).rows[1:], []string{`{"v":"1969-12-31T23:59:59.999999999Z"}`})

	_, err := load(finer, parse(t, "v timestamp"), checked(t))
	if bad, ok := errors.AsType[*batch.BadRowError](err); !ok || !bad.Misfit || bad.Line != 2 || bad.Column != "v" {
		t.Fatalf("got %v, want a misfit in row 2", err)
	}
	opts := checked(t)
	opts.Declared = parse(t, "v timestamp")
	wantRows(t, mustLoad(t, finer, nil, opts).rows[1:], []string{`{"v":"1969-12-31T23:59:59.999999Z"}`})
}

func TestTimestampsWithoutZoneAreReadInTheGivenOne(t *testing.T) {
	opts := checked(t)
	opts.Timezone = time.FixedZone("east", 2*3600)
	got := mustLoad(t, arrowStream(t, schema.LocalTimestamp, `["2025-06-01T10:00:00"]`), nil, opts)
	wantRows(t, got.rows, []string{`{"v":"2025-06-01T08:00:00Z"}`})
	if !schema.HadNoZone(got.schema.Field(0)) {
		t.Error("the column does not remember that it had no zone")
	}
}

func TestColumnsMatchByName(t *testing.T) {
	data := arrowStream(t, arrow.PrimitiveTypes.Int8, `[5]`)
	got := mustLoad(t, data, parse(t, "other string, V decimal(4,1)"), checked(t))
	wantRows(t, got.rows, []string{`{"other":null,"V":5.0}`})
	if !slices.Equal(got.missing, []string{"other"}) {
		t.Errorf("missing = %q", got.missing)
	}
	_, err := load(data, parse(t, "other string"), checked(t))
	if unknown, ok := errors.AsType[*format.UnknownColumnError](err); !ok || unknown.Column != "v" {
		t.Errorf("got %v, want an unknown column", err)
	}
	_, err = load(data, parse(t, "v array<int>"), checked(t))
	wantError(t, err, `input: column "v" is int8, which cannot be converted to array<int>`)
}

func TestInvalidTextIsABadRow(t *testing.T) {
	data := arrowStream(t, arrow.ListOf(arrow.BinaryTypes.String), `[["ok"], ["fine", "bad!"], null]`)
	data = bytes.Replace(data, []byte("bad!"), []byte("bad\xff"), 1)
	var rejected []*batch.BadRowError
	opts := checked(t)
	opts.Reject = func(bad *batch.BadRowError) error {
		rejected = append(rejected, bad)
		return nil
	}
	wantRows(t, mustLoad(t, data, nil, opts).rows, []string{`{"v":["ok"]}`, `{"v":null}`})
	if len(rejected) != 1 || rejected[0].Misfit {
		t.Fatalf("rejected %v", rejected)
	}
	wantError(t, rejected[0], `input, line 2, column "v", value "bad\xff": it is not valid UTF-8`)
}

func TestArrowLayouts(t *testing.T) {
	text, ints := arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int16
	for _, c := range []struct {
		kind                 arrow.DataType
		values, schema, want string
	}{
		{arrow.Null, `[null]`, "string", `null`},
		{arrow.BinaryTypes.LargeString, `["a", null]`, "string", `"a" null`},
		{arrow.LargeListOf(ints), `[[1], null, []]`, "array<int>", `[1] null []`},
		{arrow.FixedSizeListOf(2, ints), `[[1, 2], null, [3, null]]`, "array<int>", `[1,2] null [3,null]`},
		{&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint8, ValueType: ints}, `[7, null, 7]`, "int", `7 null 7`},
		{arrow.RunEndEncodedOf(arrow.PrimitiveTypes.Int32, text), `["a", "a", null, "b"]`, "string", `"a" "a" null "b"`},
		{arrow.FixedWidthTypes.Duration_ms, `[1500]`, "string", `"PT1.500S"`},
		{arrow.FixedWidthTypes.Time32s, `["08:30:00"]`, "string", `"08:30:00"`},
		{arrow.FixedWidthTypes.Date64, `["2025-03-01"]`, "date", `"2025-03-01"`},
		{&arrow.Decimal256Type{Precision: 30, Scale: 2}, `["-1.25"]`, "decimal(30,2)", `-1.25`},
	} {
		got := mustLoad(t, arrowStream(t, c.kind, c.values), nil, checked(t))
		values := strings.NewReplacer(`{"v":`, "", "}", "").Replace(strings.Join(got.rows, " "))
		if schema.Format(got.schema) != "v "+c.schema || values != c.want {
			t.Errorf("%s: got %s: %s, want %s: %s", c.kind, schema.Format(got.schema), values, c.schema, c.want)
		}
	}
	_, err := load(arrowStream(t, &arrow.Decimal256Type{Precision: 50}, `["1"]`), nil, checked(t))
	wantError(t, err, `input: column "v" has the type decimal(50,0), which a Hudi table cannot hold`)
}
