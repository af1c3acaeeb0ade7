package parquetwrite

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const (
	magic = "PAR1"
	// createdBy must parse as a name and a version, or parquet-java ignores the statistics of text.
	createdBy = "ingest version 1.0.0"
	// gatherBytes is the most that is gathered into one write.
	gatherBytes = 256 << 10
)

// File stores row groups, and ends with a footer. One goroutine at a time uses it.
type File struct {
	encoder *Encoder
	out     io.Writer
	size    int64
	rows    int64
	// groups is the footer's entry for each row group. Encoded, they take a fifth of the memory.
	groups     bytes.Buffer
	groupCount int
	totals     []total // of each leaf
}

type total struct {
	nulls  int64
	bounds bounds
}

// rowGroup is format.RowGroup without the ordinal, which would limit a file to 32,767 of them.
type rowGroup struct {
	Columns             thrift.Slice[format.ColumnChunk] `thrift:"1,required"`
	TotalByteSize       int64                            `thrift:"2,required"`
	NumRows             int64                            `thrift:"3,required"`
	FileOffset          int64                            `thrift:"5,optional"`
	TotalCompressedSize int64                            `thrift:"6,optional"`
}

// footerHead and footerTail are format.FileMetaData on either side of its row groups, field 4.
type footerHead struct {
	Version int32                              `thrift:"1,required"`
	Schema  thrift.Slice[format.SchemaElement] `thrift:"2,required"`
	NumRows int64                              `thrift:"3,required"`
}

// The compact protocol writes each id as a step from the one before, so these count from 4.
type footerTail struct {
	CreatedBy    string                           `thrift:"2,required"`
	ColumnOrders thrift.Slice[format.ColumnOrder] `thrift:"3,required"`
}

// NewFile starts a file. It writes nothing yet.
func (e *Encoder) NewFile(w io.Writer) *File {
	return &File{encoder: e, out: w, totals: make([]total, len(e.leaves))}
}

// Size returns the bytes written, and before Close about those that the footer will add.
func (f *File) Size() int64 { return f.size + int64(f.groups.Len()) }

// Rows returns the number of rows written.
func (f *File) Rows() int64 { return f.rows }

// Write adds a row group, whose generated columns have all been set.
func (f *File) Write(g *Group) error {
	gathered := f.encoder.budget.Raw(gatherBytes)[:0]
	defer f.encoder.budget.Free(gathered)
	if f.size == 0 {
		gathered = append(gathered, magic...)
	}
	start := max(f.size, int64(len(magic)))
	entry := rowGroup{Columns: make([]format.ColumnChunk, len(g.chunks)), NumRows: int64(g.rows), FileOffset: start}
	for i := range g.chunks {
		c, meta := &g.chunks[i], &entry.Columns[i].MetaData
		c.describe(meta, f.encoder.codec.id, start+entry.TotalCompressedSize)
		entry.TotalByteSize += meta.TotalUncompressedSize
		entry.TotalCompressedSize += meta.TotalCompressedSize
		f.totals[i].nulls += meta.Statistics.NullCount
		f.totals[i].bounds.merge(c.leaf, c.bounds)
		for p := range c.allPages {
			if len(p.stored) < gatherBytes/16 && len(gathered)+len(p.stored) <= gatherBytes {
				gathered = append(gathered, p.stored...)
				continue
			}
			if err := f.write(gathered, p.stored); err != nil {
				return err
			}
			gathered = gathered[:0]
		}
	}
	if err := f.write(gathered); err != nil {
		return err
	}
	for i := range g.chunks {
		if filter, meta := g.chunks[i].filter, &entry.Columns[i].MetaData; filter != nil {
			meta.BloomFilterOffset, meta.BloomFilterLength = f.size, int32(len(filter))
			if err := f.write(filter); err != nil {
				return err
			}
		}
	}
	f.rows += int64(g.rows)
	f.groupCount++
	return encodeThrift(&f.groups, &entry)
}

func (f *File) write(parts ...[]byte) error {
	for _, part := range parts {
		if len(part) == 0 {
			continue
		}
		if _, err := f.out.Write(part); err != nil {
			return err
		}
		f.size += int64(len(part))
	}
	return nil
}

func encodeThrift(dst *bytes.Buffer, value any) error {
	return thrift.NewEncoder(new(thrift.CompactProtocol).NewWriter(dst)).Encode(value)
}

// describe fills the footer's entry for a chunk that starts at offset.
func (c *chunk) describe(meta *format.ColumnMetaData, codec format.CompressionCodec, offset int64) {
	*meta = format.ColumnMetaData{
		Type: c.leaf.physical, PathInSchema: c.leaf.path, Codec: codec, DataPageOffset: offset,
		Encoding: append(make([]format.Encoding, 0, 4), format.RLE),
	}
	if c.dictionaryPage != nil {
		meta.DictionaryPageOffset, meta.DataPageOffset = offset, offset+int64(len(c.dictionaryPage.stored))
	}
	meta.Statistics.MinValue, meta.Statistics.MaxValue = c.bounds.encode(c.leaf, maxBoundBytes)
	for p := range c.allPages {
		meta.NumValues += int64(p.slots)
		meta.Statistics.NullCount += int64(p.nulls)
		meta.TotalUncompressedSize += int64(p.plainSize)
		meta.TotalCompressedSize += int64(len(p.stored))
		if !slices.Contains(meta.Encoding, p.encoding) {
			meta.Encoding = append(meta.Encoding, p.encoding)
		}
		// These counts let a reader skip a chunk by its dictionary.
		kind := format.PageEncodingStats{PageType: format.DataPageV2, Encoding: p.encoding}
		if p == c.dictionaryPage {
			kind.PageType = format.DictionaryPage
		}
		at := slices.IndexFunc(meta.EncodingStats, func(s format.PageEncodingStats) bool {
			return s.PageType == kind.PageType && s.Encoding == kind.Encoding
		})
		if at < 0 {
			at, meta.EncodingStats = len(meta.EncodingStats), append(meta.EncodingStats, kind)
		}
		meta.EncodingStats[at].Count++
	}
}

// Close writes the footer, and leaves the destination open.
func (f *File) Close() error {
	var footer bytes.Buffer
	if f.size == 0 {
		footer.WriteString(magic)
	}
	start := footer.Len()
	if err := encodeThrift(&footer, &footerHead{Version: 2, Schema: f.encoder.elements, NumRows: f.rows}); err != nil {
		return err
	}
	footer.Truncate(footer.Len() - 1) // the struct goes on
	footer.Write(appendStructList(footer.AvailableBuffer(), f.groupCount))
	footer.Write(f.groups.Bytes())
	f.groups = bytes.Buffer{}
	orders := slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(f.encoder.leaves))
	if err := encodeThrift(&footer, &footerTail{CreatedBy: createdBy, ColumnOrders: orders}); err != nil {
		return err
	}
	return f.write(append(binary.LittleEndian.AppendUint32(footer.Bytes(), uint32(footer.Len()-start)), magic...))
}

// Statistics bounds one leaf column of a whole file.
type Statistics struct {
	FieldID int32
	Nulls   int64
	// Min and Max are encoded as in a footer, and nil where there is no bound.
	Min, Max []byte
}

// Statistics describes the first leaf columns that have a field id, with text cut to about boundBytes.
func (f *File) Statistics(columns, boundBytes int) []Statistics {
	all := make([]Statistics, 0, min(columns, len(f.totals)))
	for i, l := range f.encoder.leaves {
		if l.fieldID != 0 && len(all) < columns {
			all = append(all, f.LeafStatistics(i, boundBytes))
		}
	}
	return all
}

// LeafStatistics describes one leaf column.
func (f *File) LeafStatistics(index, boundBytes int) Statistics {
	l := f.encoder.leaves[index]
	least, most := f.totals[index].bounds.encode(l, min(boundBytes, maxBoundBytes))
	return Statistics{l.fieldID, f.totals[index].nulls, bytes.Clone(least), bytes.Clone(most)}
}
