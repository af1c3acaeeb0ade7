package ingest_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"

	"ingest"
)

type copiedRow struct {
	ID    int64    `parquet:"id"` // required, so it is encoded anew
	Noise *string  `parquet:"noise,plain"`
	Kind  *string  `parquet:"kind,dict"`
	Ratio *float64 `parquet:"ratio"`
}

// copiedFile has two row groups that are worth copying, and then one that is not.
func copiedFile(l lake) (data []byte, lines []string) {
	random := rand.New(rand.NewPCG(1, 2))
	rows := make([]copiedRow, 20_100)
	for i := range rows {
		noise := fmt.Sprintf("%x", []uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()})
		rows[i] = copiedRow{ID: int64(i), Noise: &noise}
		line := fmt.Sprintf("%d,%s,,", i, noise)
		if i%3 > 0 {
			rows[i].Kind, rows[i].Ratio = new(fmt.Sprint("k", i/5000)), new(float64(i)+0.5)
			line = fmt.Sprintf("%d,%s,k%d,%d.5", i, noise, i/5000, i)
		}
		lines = append(lines, line)
	}
	var file bytes.Buffer
	l.must(parquet.Write(&file, rows, parquet.CreatedBy("parquet-mr", "1.13.1", "test"), parquet.DataPageVersion(1),
		parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(10_000)))
	return file.Bytes(), lines
}

func TestParquetChunksAreCopiedOnlyIfUnchanged(t *testing.T) {
	data, lines := copiedFile(newLake(t))
	source, err := parquet.OpenFile(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		opts   ingest.LoadOptions
		copied []bool // the chunks of noise
		want   []string
	}{
		"as it is":      {ingest.LoadOptions{}, []bool{true, true, false}, lines},
		"keyed":         {ingest.LoadOptions{Write: ingest.WriteOptions{Key: []string{"id"}, Op: "bulk_insert"}}, []bool{true, true, false}, lines},
		"a row less":    {ingest.LoadOptions{Where: "id <> 9999"}, []bool{false, true, false}, slices.Delete(slices.Clone(lines), 9999, 10_000)},
		"half a group":  {ingest.LoadOptions{Where: "id < 15000"}, []bool{true, false, false}, lines[:15_000]},
		"another codec": {ingest.LoadOptions{Write: ingest.WriteOptions{Compression: "none"}}, []bool{false, false, false}, lines},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLake(t)
			_, err := ingest.Load(l.Context(), []string{l.file("in.parquet", string(data))}, l.path("t"), c.opts)
			l.must(err)
			l.wantRows("t", slices.Clone(c.want)...)
			files, err := l.open("t").Files(l.Context(), ingest.ScanOptions{})
			l.must(err)
			written, err := os.ReadFile(files[0])
			l.must(err)
			for i, group := range source.Metadata().RowGroups {
				chunk := group.Columns[1].MetaData
				if bytes.Contains(written, data[chunk.DataPageOffset:][:chunk.TotalCompressedSize]) != c.copied[i] {
					t.Errorf("row group %d: want copied = %v", i, c.copied[i])
				}
			}
			if c.copied[0] {
				wantFirstGroupStatistics(l, written)
			}
		})
	}
}

func wantFirstGroupStatistics(l lake, written []byte) {
	file, err := parquet.OpenFile(bytes.NewReader(written), int64(len(written)))
	l.must(err)
	var got []string
	for _, chunk := range file.RowGroups()[0].ColumnChunks()[7:] {
		least, most, _ := chunk.(*parquet.FileColumnChunk).Bounds()
		got = append(got, fmt.Sprint(least, most, chunk.(*parquet.FileColumnChunk).NullCount()))
	}
	if want := "k0 k1 3334, 1.5 9998.5 3334"; strings.Join(got, ", ") != want {
		l.Errorf("bounds and nulls are %q, want %s", got, want)
	}
}
