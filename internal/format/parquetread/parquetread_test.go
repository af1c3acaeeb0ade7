package parquetread

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/delta"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"pgregory.net/rapid"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

func padded(data []byte) []byte { return slices.Grow(data, batch.Padding) }

// readInSteps reads n values, in pieces of any size.
func readInSteps[T any](t *rapid.T, n int, read func([]T) error) []T {
	values := make([]T, n)
	for left := values; len(left) > 0; {
		step := rapid.IntRange(1, len(left)).Draw(t, "step")
		if err := read(left[:step]); err != nil {
			t.Fatal(err)
		}
		left = left[step:]
	}
	return values
}

func TestHybridAgreesWithParquetGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		width := rapid.IntRange(1, 31).Draw(t, "width")
		var want []int32
		for range rapid.IntRange(1, 60).Draw(t, "runs") {
			value := rapid.Int32Range(0, 1<<width-1).Draw(t, "value")
			want = append(want, slices.Repeat([]int32{value}, rapid.SampledFrom([]int{1, 1, 1, 2, 40}).Draw(t, "length"))...)
		}
		encoded, err := (&rle.Encoding{BitWidth: width}).EncodeInt32(nil, want)
		if err != nil {
			t.Fatal(err)
		}
		var h hybrid
		h.reset(padded(encoded), width)
		skipped := slices.Repeat(want[:1], h.skipRun(want[0], len(want)))
		if got := append(skipped, readInSteps(t, len(want)-len(skipped), h.read)...); !slices.Equal(got, want) {
			t.Fatalf("got %v", got)
		}
		if limit := rapid.Int32Min(0).Draw(t, "limit"); allBelow(want, int(limit)) != (slices.Max(want) < limit) || allBelow(append(want, -1), int(limit)) {
			t.Fatal("allBelow is wrong")
		}
	})
}

func TestDeltasAgreeWithParquetGo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.Int64(), 1, 50).Draw(t, "values")
		want = slices.Repeat(want, rapid.IntRange(1, 9).Draw(t, "times"))
		encoded, err := new(delta.BinaryPackedEncoding).EncodeInt64(nil, want)
		var d deltas[int64]
		if err = errors.Join(err, d.reset(padded(append(encoded, "rest"...)))); err != nil {
			t.Fatal(err)
		}
		if rest, err := d.rest(); err != nil || string(rest) != "rest" {
			t.Fatalf("the rest is %q (%v)", rest, err)
		}
		if got := readInSteps(t, len(want), d.read); !slices.Equal(got, want) || d.read(make([]int64, 1)) == nil {
			t.Fatalf("got %v, or more", got)
		}
	})
}

func TestOlderListLayouts(t *testing.T) {
	leaf := func(name string, repetition format.FieldRepetitionType) format.SchemaElement {
		return format.SchemaElement{Name: name, RepetitionType: thrift.New(repetition), Type: thrift.New(format.Int32)}
	}
	group := func(name string, children int32) format.SchemaElement {
		return format.SchemaElement{Name: name, RepetitionType: thrift.New(format.Repeated), NumChildren: thrift.New(children)}
	}
	x, y := leaf("x", format.Required), leaf("y", format.Optional)
	list, inner := group("c", 1), group("array", 1)
	list.RepetitionType, list.ConvertedType, inner.ConvertedType = thrift.New(format.Optional), thrift.New(deprecated.List), thrift.New(deprecated.List)
	for _, c := range []struct {
		elements []format.SchemaElement
		want     string
	}{
		{[]format.SchemaElement{list, group("bag", 1), y}, "c array<int>"},
		{[]format.SchemaElement{list, leaf("array", format.Repeated)}, "c array<int>"},
		{[]format.SchemaElement{list, group("array", 1), x}, "c array<struct<x int>>"},
		{[]format.SchemaElement{list, group("c_tuple", 1), x}, "c array<struct<x int>>"},
		{[]format.SchemaElement{list, group("element", 2), x, y}, "c array<struct<x int, y int>>"},
		{[]format.SchemaElement{list, inner, leaf("array", format.Repeated)}, "c array<array<int>>"},
		{[]format.SchemaElement{group("c", 1), x}, "c array<struct<x int>>"},
	} {
		columns, _, err := buildTree(append([]format.SchemaElement{group("root", 1)}, c.elements...))
		if got := schema.Format(arrow.NewSchema(fieldsOf(columns), nil)); err != nil || got != c.want {
			t.Errorf("got %s (%v), want %s", got, err, c.want)
		}
	}
}

func TestHostileFootersAreRefused(t *testing.T) {
	for name, footer := range map[string][]byte{
		"a list of two billion": {0x29, 0xfc, 0xff, 0xff, 0xff, 0xff, 0x07},
		"endless nesting":       append([]byte{0xfc}, bytes.Repeat([]byte{0x1c}, 1<<20)...),
	} {
		data := append(binary.LittleEndian.AppendUint32(append([]byte(magic), footer...), uint32(len(footer))), magic...)
		if _, err := ReadFooter(bytes.NewReader(data), int64(len(data))); err == nil || !strings.Contains(err.Error(), "footer cannot be decoded") {
			t.Errorf("%s: got %.200v", name, err)
		}
	}
}

type countedReads struct {
	io.ReaderAt
	requests atomic.Int64
}

func (r *countedReads) ReadAt(p []byte, offset int64) (int, error) {
	r.requests.Add(1)
	return r.ReaderAt.ReadAt(p, offset)
}

// oneRowGroup is about 12 MB in three columns.
func oneRowGroup(t *testing.T) (*File, *countedReads) {
	type row struct{ A, B, C uint64 }
	rows, random := make([]row, 500_000), rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		rows[i] = row{uint64(i), random.Uint64(), random.Uint64()}
	}
	var data bytes.Buffer
	if err := parquet.Write(&data, rows, parquet.PageBufferSize(32<<10)); err != nil {
		t.Fatal(err)
	}
	source := &countedReads{ReaderAt: bytes.NewReader(data.Bytes())}
	file, err := ReadFooter(source, int64(data.Len()))
	if err != nil || file.RowGroups() != 1 {
		t.Fatal(file.RowGroups(), err)
	}
	return file, source
}

// drain returns the most memory in use.
func drain(t *testing.T, file *File, limit int64) (peak int64, err error) {
	budget := batch.NewCheckedBudget(t, limit)
	rows := file.Stream(budget, []int{0, 1, 2})
	defer rows.Close()
	for {
		part, err := rows.Next(t.Context())
		if err != nil {
			return peak, err
		}
		b, err := part.Decode(t.Context())
		if err != nil {
			return peak, err
		}
		if first := batch.Values[int64](b.Record.Column(0).Data())[0]; first != b.Lines.First-1 {
			t.Fatalf("row %d holds %d", b.Lines.First, first)
		}
		peak = max(peak, budget.Used())
		b.Release()
	}
}

func TestOneLargeRowGroup(t *testing.T) {
	file, source := oneRowGroup(t)
	if _, err := drain(t, file, 256<<20); !errors.Is(err, io.EOF) || source.requests.Load() > 4 {
		t.Errorf("with memory to spare: %d requests (%v)", source.requests.Load(), err)
	}
	if peak, err := drain(t, file, 4<<20); !errors.Is(err, io.EOF) || peak > 2<<20 {
		t.Errorf("with little memory: used %d bytes (%v)", peak, err)
	}
	for change, want := range map[int64]string{-1: "more rows than its row group", 1: "fewer rows than its row group"} {
		file.meta.RowGroups[0].NumRows = 500_000 + change
		if _, err := drain(t, file, 4<<20); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
