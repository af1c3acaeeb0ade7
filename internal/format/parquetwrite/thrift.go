package parquetwrite

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// createdBy must parse as a name and a version, or parquet-java ignores the statistics of text.
const createdBy = "ingest version 1.0.0"

// What comes once for each page or chunk is spelled out in Thrift's compact protocol, as reflection
// would cost more than encoding a small file. The ids are those of the types in parquet-go's format package.
const (
	thriftStop   = 0
	thriftTrue   = 1
	thriftFalse  = 2
	thriftInt32  = 5
	thriftInt64  = 6
	thriftBinary = 8
	thriftList   = 9
	thriftStruct = 12
)

// fields appends one struct. Ids must ascend, by at most 15 at a time.
type fields struct {
	out  []byte
	last byte
}

func (f *fields) begin(id, thriftType byte) {
	f.out, f.last = append(f.out, (id-f.last)<<4|thriftType), id
}

// int32s writes fields with consecutive ids.
func (f *fields) int32s(id byte, numbers ...int) {
	for i, n := range numbers {
		f.begin(id+byte(i), thriftInt32)
		f.out = binary.AppendVarint(f.out, int64(n))
	}
}

func (f *fields) int64(id byte, n int64) {
	f.begin(id, thriftInt64)
	f.out = binary.AppendVarint(f.out, n)
}

func (f *fields) binary(id byte, value []byte) {
	f.begin(id, thriftBinary)
	f.out = appendBinary(f.out, value)
}

func appendBinary[T string | []byte](dst []byte, value T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))), value...)
}

// list starts a list, whose elements the caller appends to out.
func (f *fields) list(id, elementType byte, count int) {
	const long = 15
	f.begin(id, thriftList)
	if f.out = append(f.out, byte(min(count, long))<<4|elementType); count >= long {
		f.out = binary.AppendUvarint(f.out, uint64(count))
	}
}

// nested starts a struct, whose end the caller stores in out.
func (f *fields) nested(id byte) fields {
	f.begin(id, thriftStruct)
	return fields{out: f.out}
}

// firstMember writes a union that holds its first member, an empty struct.
func (f *fields) firstMember() []byte {
	member := f.nested(1)
	f.out = member.end()
	return f.end()
}

func (f *fields) end() []byte { return append(f.out, thriftStop) }

func appendDataHeader(dst []byte, p *page, repBytes, defBytes, plainBody, storedBody int, compressed bool) []byte {
	header := fields{out: dst}
	header.int32s(1, int(format.DataPageV2), repBytes+defBytes+plainBody, repBytes+defBytes+storedBody)
	data := header.nested(8)
	data.int32s(1, p.slots, p.nulls, p.rows, int(p.encoding), defBytes, repBytes)
	if compressed {
		data.begin(7, thriftTrue)
	} else {
		data.begin(7, thriftFalse)
	}
	header.out = data.end()
	return header.end()
}

func appendDictionaryHeader(dst []byte, entries, plainBody, storedBody int) []byte {
	header := fields{out: dst}
	header.int32s(1, int(format.DictionaryPage), plainBody, storedBody)
	dictionary := header.nested(7)
	dictionary.int32s(1, entries, int(format.Plain))
	header.out = dictionary.end()
	return header.end()
}

// appendFilterHeader describes a split-block filter of xxHash values, uncompressed.
func appendFilterHeader(dst []byte, size int) []byte {
	header := fields{out: dst}
	header.int32s(1, size)
	for id := byte(2); id <= 4; id++ {
		union := header.nested(id)
		header.out = union.firstMember()
	}
	return header.end()
}

// encodeSchema returns the first two fields of a FileMetaData.
func encodeSchema(elements []format.SchemaElement) ([]byte, error) {
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), &struct {
		Version int32                              `thrift:"1,required"`
		Schema  thrift.Slice[format.SchemaElement] `thrift:"2,required"`
	}{2, elements})
	if err != nil {
		return nil, err
	}
	return encoded[:len(encoded)-1], nil // the struct goes on
}

func appendFooter(dst []byte, f *File) []byte {
	footer := fields{append(dst, f.encoder.schemaFields...), 2}
	footer.int64(3, f.rows)
	footer.list(4, thriftStruct, f.groupCount)
	footer.out = append(footer.out, f.groups...)
	footer.binary(6, []byte(createdBy))
	footer.list(7, thriftStruct, len(f.encoder.leaves))
	for range f.encoder.leaves {
		order := fields{out: footer.out}
		footer.out = order.firstMember() // the type's own
	}
	return footer.end()
}

// appendRowGroup describes a group whose chunks start at an offset, and are followed by their filters.
// It has no ordinal, which would limit a file to 32,767 groups.
func appendRowGroup(dst []byte, g *Group, start int64) []byte {
	var plain, stored int64
	summaries := make([]chunkSummary, len(g.chunks))
	for i := range g.chunks {
		summaries[i].fill(&g.chunks[i], start+stored)
		plain, stored = plain+summaries[i].plain, stored+summaries[i].stored
	}
	group, filterOffset := fields{out: dst}, start+stored
	group.list(1, thriftStruct, len(g.chunks))
	for i := range g.chunks {
		chunk := fields{out: group.out}
		chunk.int64(2, 0) // an offset that the format has given up
		chunk.out = summaries[i].append(chunk.nested(3), &g.chunks[i], g.encoder.codec.id, filterOffset)
		group.out, filterOffset = chunk.end(), filterOffset+int64(len(g.chunks[i].filter))
	}
	group.int64(2, plain)
	group.int64(3, int64(g.rows))
	group.int64(5, start)
	group.int64(6, stored)
	return group.end()
}

// chunkSummary adds up the pages of a chunk.
type chunkSummary struct {
	offset, slots, nulls, plain, stored int64
	dataPages                           [format.ByteStreamSplit + 1]int32 // by encoding
}

func (s *chunkSummary) fill(c *chunk, offset int64) {
	s.offset = offset
	for p := range c.allPages {
		s.slots, s.nulls = s.slots+int64(p.slots), s.nulls+int64(p.nulls)
		s.plain, s.stored = s.plain+int64(p.plainSize), s.stored+int64(len(p.stored))
		if p != c.dictionaryPage {
			s.dataPages[p.encoding]++
		}
	}
}

// append writes a ColumnMetaData.
func (s *chunkSummary) append(meta fields, c *chunk, codec format.CompressionCodec, filterOffset int64) []byte {
	encodings, kinds := append(make([]format.Encoding, 0, 8), format.RLE), make([]format.PageEncodingStats, 0, 8)
	if c.dictionaryPage != nil {
		kinds = append(kinds, format.PageEncodingStats{PageType: format.DictionaryPage, Encoding: c.dictionaryPage.encoding, Count: 1})
	}
	dataPage := format.DataPageV2
	if c.source != nil {
		dataPage = c.source.Pages[len(c.source.Pages)-1].Type
	}
	for encoding, count := range slices.Backward(s.dataPages[:]) {
		if count > 0 {
			kinds = append(kinds, format.PageEncodingStats{PageType: dataPage, Encoding: format.Encoding(encoding), Count: count})
		}
	}
	for _, kind := range kinds {
		if !slices.Contains(encodings, kind.Encoding) {
			encodings = append(encodings, kind.Encoding)
		}
	}

	meta.int32s(1, int(c.leaf.physical))
	meta.list(2, thriftInt32, len(encodings))
	for _, encoding := range encodings {
		meta.out = binary.AppendVarint(meta.out, int64(encoding))
	}
	meta.list(3, thriftBinary, len(c.leaf.path))
	for _, name := range c.leaf.path {
		meta.out = appendBinary(meta.out, name)
	}
	meta.int32s(4, int(codec))
	meta.int64(5, s.slots)
	meta.int64(6, s.plain)
	meta.int64(7, s.stored)
	if c.dictionaryPage == nil {
		meta.int64(9, s.offset)
	} else {
		meta.int64(9, s.offset+int64(len(c.dictionaryPage.stored)))
		meta.int64(11, s.offset)
	}
	statistics := meta.nested(12)
	statistics.int64(3, s.nulls)
	if least, most := c.bounds.encode(c.leaf, maxBoundBytes); most != nil {
		statistics.binary(5, most)
		statistics.binary(6, least)
	}
	meta.out = statistics.end()
	meta.list(13, thriftStruct, len(kinds)) // these let a reader skip a chunk by its dictionary
	for _, kind := range kinds {
		counts := fields{out: meta.out}
		counts.int32s(1, int(kind.PageType), int(kind.Encoding), int(kind.Count))
		meta.out = counts.end()
	}
	if c.filter != nil {
		meta.int64(14, filterOffset)
		meta.int32s(15, len(c.filter))
	}
	return meta.end()
}
