package parquetwrite

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
	"ingest/internal/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeRandom writes records of every type, and shows each to see.
func writeRandom(t *testing.T, seed uint64, see func(*batch.Budget, arrow.Record)) []byte {
	random := rand.New(rand.NewPCG(seed, 1))
	budget := batch.NewCheckedBudget(t, []int64{64 << 10, 1 << 20, 256 << 20}[seed%3])
	var out bytes.Buffer
	w := must(NewWriter(&out, batchtest.EveryType(), Options{Budget: budget, Compression: []Compression{"", Zstd, Snappy, None, Gzip}[seed%5]}))
	defer w.Abort()
	for range 1 + random.IntN(5) {
		record := batchtest.Record(random, budget, batchtest.EveryType(), random.IntN([]int{2, 40, 700}[random.IntN(3)]))
		see(budget, record)
		succeed(t, w.Write(record))
		record.Release()
	}
	succeed(t, w.Close())
	return out.Bytes()
}

func TestEveryTypeAndLayoutReadsBack(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var want model
			want.check(t, writeRandom(t, seed, want.add))
		})
	}
}

func TestPyArrowAndDuckDBReadEveryType(t *testing.T) {
	python, dir := testenv.Python(t), t.TempDir()
	for seed := range uint64(15) {
		var stream bytes.Buffer
		want := ipc.NewWriter(&stream, ipc.WithSchema(batchtest.EveryType()))
		data := writeRandom(t, seed, func(budget *batch.Budget, record arrow.Record) {
			rows := make([]int32, record.NumRows())
			for i := range rows {
				rows[i] = int32(i)
			}
			plain := batch.PlainRecord(budget, record)
			defer plain.Release()
			unsliced := batch.Take(budget, batch.Batch{Record: plain}, rows)
			defer unsliced.Release()
			succeed(t, want.Write(unsliced.Record))
		})
		succeed(t, want.Close())
		succeed(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(seed, ".parquet")), data, 0o600))
		succeed(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(seed, ".arrow")), stream.Bytes(), 0o600))
	}
	if out, err := exec.Command(python, "testdata/compare.py", dir).CombinedOutput(); err != nil || string(out) != "15 files agree\n" {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestSpoolKeepsEachBucketsRowsAndTags(t *testing.T) {
	const buckets = 3
	for seed := range uint64(20) {
		random, budget := rand.New(rand.NewPCG(seed, 2)), batch.NewCheckedBudget(t, 16<<20)
		e := must(NewEncoder(batchtest.EveryType(), Options{Budget: budget}))
		spool := e.NewSpool()
		var want [buckets]model
		var wantTags [buckets][]int32
		var packs [buckets][][]byte
		for tag := range int32(9) {
			record, from := batchtest.Record(random, budget, batchtest.EveryType(), 40), random.IntN(30)
			var owners []int32
			for row := from; row < 35; row++ {
				bucket, slice := random.Int32N(buckets), record.NewSlice(int64(row), int64(row+1))
				owners, wantTags[bucket] = append(owners, bucket), append(wantTags[bucket], tag/2*300-1)
				want[bucket].add(budget, slice)
				slice.Release()
			}
			rows := must(e.Shred(record))
			spool.Add(rows.Piece(from, 35, tag/2*300-1), owners)
			record.Release()
			rows.Release()
			if tag == 8 || random.IntN(2) == 0 {
				block, drained := spool.Drain()
				for _, pack := range drained {
					packs[pack.Bucket] = append(packs[pack.Bucket], bytes.Clone(block[pack.Offset:][:pack.Size]))
				}
				budget.Free(block)
			}
		}
		for bucket := range buckets {
			var out bytes.Buffer
			var tags []int32
			file := e.NewFile(&out)
			stream := e.NewStream(e.GroupBytes(), func(g *Group) error {
				for _, run := range g.runs {
					tags = append(tags, slices.Repeat([]int32{run.tag}, int(run.rows))...)
				}
				return file.Write(g)
			})
			for _, pack := range packs[bucket] {
				succeed(t, spool.Unpack(pack, stream))
			}
			succeed(t, errors.Join(stream.Close(), file.Close()))
			want[bucket].check(t, out.Bytes())
			if !slices.Equal(tags, wantTags[bucket]) {
				t.Fatalf("tags are %v, want %v", tags, wantTags[bucket])
			}
		}
	}
}

// writeColumn writes arrays as one column, releases them, and returns the file.
func writeColumn(t *testing.T, arrays ...arrow.Array) ([]byte, error) {
	s := arrow.NewSchema([]arrow.Field{schema.NewField("c", schema.Logical(arrays[0].DataType()))}, nil)
	var out bytes.Buffer
	w := must(NewWriter(&out, s, Options{Budget: batch.NewCheckedBudget(t, 256<<20)}))
	var err error
	for _, column := range arrays {
		record := batch.NewRecord(s, []arrow.Array{column}, column.Len())
		err = errors.Join(err, w.Write(record))
		record.Release()
	}
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func build[T any, B interface {
	array.Builder
	AppendValues([]T, []bool)
}](builder B, values ...T) arrow.Array {
	builder.AppendValues(values, nil)
	return builder.NewArray()
}

func texts(values ...string) arrow.Array {
	return build(array.NewStringBuilder(memory.DefaultAllocator), values...)
}

func doubles(values ...float64) arrow.Array {
	return build(array.NewFloat64Builder(memory.DefaultAllocator), values...)
}

func firstChunk(t *testing.T, arrays ...arrow.Array) *format.ColumnMetaData {
	return &open(t, must(writeColumn(t, arrays...))).Metadata().RowGroups[0].Columns[0].MetaData
}

func TestStatisticsAtTheEdges(t *testing.T) {
	indices := build(array.NewInt32Builder(memory.DefaultAllocator), slices.Repeat([]int32{1, 2}, 50)...)
	partlyUsed := array.NewDictionaryArray(&arrow.DictionaryType{IndexType: indices.DataType(), ValueType: arrow.BinaryTypes.String},
		indices, texts("a", "m", "n", "z"))
	negativeZero := math.Copysign(0, -1)
	for want, column := range map[string]arrow.Array{
		"-0 0":       doubles(0),
		"-1 0":       doubles(-1, negativeZero),
		"-Inf +Inf":  doubles(1, math.Inf(1), math.Inf(-1)),
		"none":       doubles(1, math.NaN(), 2),
		"none again": build(array.NewFloat32Builder(memory.DefaultAllocator), 1, math.Float32frombits(0xffc00000)),
		"m n":        partlyUsed,
		" ":          texts("", ""),
		"a a\x00":    texts("a\x00", "a", "a\x00"),
		"z é":        texts("é", "z"),
	} {
		meta, got := firstChunk(t, column), "none"
		if s := meta.Statistics; s.MinValue != nil || s.MaxValue != nil {
			got = fmt.Sprintf("%v %v", plainValue(meta.Type, s.MinValue), plainValue(meta.Type, s.MaxValue))
		}
		if got != strings.TrimSuffix(want, " again") {
			t.Errorf("bounds are %q, want %q", got, want)
		}
	}
}

func TestLongTextGetsShortTrueBounds(t *testing.T) {
	for _, unit := range []string{"a", "é", "€", "\x7f", "\ud7ff", "a" + strings.Repeat("\U0010ffff", 200)} {
		long := strings.Repeat(unit, 600)
		s := firstChunk(t, texts(long+"1", long+"2")).Statistics
		if string(s.MinValue) > long+"1" || string(s.MaxValue) < long+"2" || len(s.MaxValue) > maxBoundBytes+1 ||
			!utf8.Valid(s.MinValue) || !utf8.Valid(s.MaxValue) {
			t.Errorf("%.9q repeated is bounded by %q and %q", unit, s.MinValue, s.MaxValue)
		}
	}
	if s := firstChunk(t, texts(strings.Repeat("\U0010ffff", 600))).Statistics; s.MaxValue != nil {
		t.Errorf("text that nothing shorter bounds has the bound %q", s.MaxValue)
	}
}

func TestDictionaryIsUsedWhileItPays(t *testing.T) {
	const rows = 6 * pageRows
	random := rand.New(rand.NewPCG(1, 3))
	for name, test := range map[string]struct {
		value func(row int) int64
		want  string
	}{
		"few":              {func(int) int64 { return random.Int64N(50) << 30 }, "[RLE_DICTIONARY]"},
		"many, and wide":   {func(int) int64 { return random.Int64N(9000) * 0x1234567890abc }, "[RLE_DICTIONARY]"},
		"many, and near":   {func(int) int64 { return random.Int64N(9000) }, "[RLE_DICTIONARY DELTA_BINARY_PACKED]"},
		"steps of 31 bits": {func(row int) int64 { return int64(row%2*2-1) * ((1 << 29) - 1 - int64(row/2)) }, "[DELTA_BINARY_PACKED]"},
		"unique":           {func(int) int64 { return random.Int64() }, "[DELTA_BINARY_PACKED]"},
		"few, then many":   {func(row int) int64 { return int64(max(row, rows/2)) }, "[RLE_DICTIONARY DELTA_BINARY_PACKED]"},
	} {
		var pages []arrow.Array
		want := model{make([][]slot, 1)}
		for values := range slices.Chunk(make([]int64, rows), pageRows) {
			for i := range values {
				values[i] = test.value(len(want.leaves[0]))
				want.put(0, slot{0, 1, values[i]})
			}
			pages = append(pages, build(array.NewInt64Builder(memory.DefaultAllocator), values...))
		}
		data := must(writeColumn(t, pages...))
		want.check(t, data)
		var encodings []format.Encoding
		for _, kind := range open(t, data).Metadata().RowGroups[0].Columns[0].MetaData.EncodingStats {
			if kind.PageType == format.DataPageV2 {
				encodings = append(encodings, kind.Encoding)
			}
		}
		if fmt.Sprint(encodings) != test.want {
			t.Errorf("%s: pages are %v, want %s", name, encodings, test.want)
		}
	}
}

func TestDecimalsAreFixedBytesAndNeverCut(t *testing.T) {
	decimals := func(n int64) arrow.Array {
		return build(array.NewDecimal128Builder(memory.DefaultAllocator, &arrow.Decimal128Type{Precision: 4, Scale: 1}), decimal128.FromI64(n))
	}
	if meta := firstChunk(t, decimals(-9999)); meta.Type != format.FixedLenByteArray || len(meta.Statistics.MinValue) != 2 {
		t.Errorf("stored as %v with the bound %x", meta.Type, meta.Statistics.MinValue)
	}
	if _, err := writeColumn(t, decimals(70_000)); err == nil || !strings.Contains(err.Error(), `"c" holds 7000.0`) {
		t.Errorf("got %v", err)
	}
}

func TestRowsOfAnotherTypeAreRefused(t *testing.T) {
	if _, err := writeColumn(t, texts("a"), doubles(1)); err == nil || !strings.Contains(err.Error(), "double in the rows, and string in the file") {
		t.Errorf("got %v", err)
	}
}

func TestEmptyFileKeepsFieldIDs(t *testing.T) {
	var out bytes.Buffer
	s := schema.AssignIDs(must(schema.Parse("a int, b map<string,list<int>>")))
	succeed(t, must(NewWriter(&out, s, Options{Budget: batch.NewCheckedBudget(t, 1<<20)})).Close())
	var got []string
	for _, element := range open(t, out.Bytes()).Metadata().Schema[1:] {
		got = append(got, fmt.Sprint(element.Name, element.FieldID))
	}
	if want := "[a1 b2 key_value0 key3 value4 list0 element5]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestFailingDestinationFailsTheWriterAndFreesIt(t *testing.T) {
	random, budget := rand.New(rand.NewPCG(1, 4)), batch.NewCheckedBudget(t, 64<<10)
	reader, broken := io.Pipe()
	full := errors.New("disk full")
	reader.CloseWithError(full)
	w := must(NewWriter(broken, batchtest.EveryType(), Options{Budget: budget}))
	record := batchtest.Record(random, budget, batchtest.EveryType(), 2000)
	defer record.Release()
	if written, closed := w.Write(record), w.Close(); !errors.Is(written, full) || !errors.Is(closed, full) {
		t.Errorf("Write gave %v, and Close %v", written, closed)
	}
}

func TestAPackKnowsItsUnpackedSize(t *testing.T) {
	const rows = 4000
	budget := batch.NewCheckedBudget(t, 16<<20)
	s := arrow.NewSchema([]arrow.Field{schema.NewField("flag", arrow.PrimitiveTypes.Int64)}, nil)
	builder := array.NewInt64Builder(budget)
	defer builder.Release()
	for row := range int64(rows) {
		builder.Append(row % 2)
	}
	record := batch.NewRecord(s, []arrow.Array{builder.NewArray()}, rows)
	defer record.Release()
	e := must(NewEncoder(s, Options{Budget: budget}))
	shredded, spool := must(e.Shred(record)), e.NewSpool()
	defer shredded.Release()
	spool.Add(shredded.Piece(0, rows, 0), make([]int32, rows))
	block, packs := spool.Drain()
	defer budget.Free(block)
	if pack := packs[0]; pack.Size > rows+100 || pack.Unpacked < 8*rows || pack.Unpacked > 16*rows {
		t.Errorf("%d flags of 8 bytes give %+v", rows, pack)
	}
}
