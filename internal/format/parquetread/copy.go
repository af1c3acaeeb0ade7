package parquetread

import (
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

// This reader forgives more than others do, so pages are offered for copying only from
// writers, and in encodings, that every reader of a table is used to.
var (
	trustedWriters  = []string{"DuckDB", "Polars", "parquet-cpp-arrow", "parquet-mr"}
	copiedEncodings = []format.Encoding{format.Plain, plainDictionary, format.RLEDictionary}
)

func (f *File) hasTrustedWriter() bool {
	return slices.ContainsFunc(trustedWriters, func(name string) bool { return strings.HasPrefix(f.meta.CreatedBy, name) })
}

// keepChunk starts to note the pages of a leaf, if its window holds them all and a table could take them as they are.
func (c *cursor) keepChunk() {
	leaf, pages := c.leaf, &c.pages
	if leaf.topLevel && leaf.defined == 1 && pages.next == pages.end && leaf.physical != format.Boolean && !leaf.isUUID && leaf.field.Type.ID() != arrow.NULL {
		pages.window.buffer.Retain()
		pages.kept = &batch.Chunk{Codec: pages.codec, Physical: leaf.physical, Width: leaf.width, Buffer: pages.window.buffer}
	}
}

// keepPage notes a page whose header and body lie at the start of stored.
func (r *pageReader) keepPage(header *format.PageHeader, stored []byte, headerBytes int) {
	if r.kept == nil {
		return
	}
	kept := describePage(header, stored, headerBytes)
	if kept.Type == format.DictionaryPage && len(r.kept.Pages) == 0 ||
		kept.Type == format.DataPage && kept.Values > 0 && slices.Contains(copiedEncodings, kept.Encoding) {
		r.kept.Pages = append(r.kept.Pages, kept)
	} else {
		r.dropChunk()
	}
}

func (r *pageReader) dropChunk() {
	if r.kept != nil {
		r.kept.Buffer.Release()
		r.kept = nil
	}
}

// describe returns where the columns of a slice are stored. In the last slice it exchanges each array
// that can be copied for one that holds its chunk.
func (g *group) describe(columns []arrow.Array, start, end int64) *batch.Stored {
	if g.whole == nil {
		return nil
	}
	stored := &batch.Stored{Group: g.whole, First: start, Columns: make([]arrow.ArrayData, len(columns))}
	if end == g.meta.NumRows {
		stored.Chunks = make([]*batch.Chunk, len(columns))
		for i := range columns {
			if stored.Chunks[i] = g.columns[i].cursors[0].pages.kept; stored.Chunks[i] != nil {
				columns[i] = holding(columns[i], stored.Chunks[i].Buffer)
			}
		}
	}
	for i, column := range columns {
		stored.Columns[i] = column.Data()
	}
	return stored
}

// holding exchanges a flat array for an equal one that also holds a buffer.
func holding(column arrow.Array, extra *memory.Buffer) arrow.Array {
	defer column.Release()
	source := column.Data()
	buffers := slices.Clone(source.Buffers())
	buffers[1].Retain()
	extra.Retain()
	buffers[1] = memory.NewBufferWithAllocator(buffers[1].Bytes(), releaser{held: [2]*memory.Buffer{buffers[1], extra}})
	defer buffers[1].Release()
	data := array.NewData(source.DataType(), source.Len(), buffers, nil, source.NullN(), 0)
	defer data.Release()
	if source.DataType().ID() == arrow.DICTIONARY {
		data.SetDictionary(source.Dictionary())
	}
	return array.MakeFromData(data)
}

// releaser stands as the allocator of a buffer that is never resized.
type releaser struct {
	memory.Allocator
	held [2]*memory.Buffer
}

func (r releaser) Free([]byte) {
	r.held[0].Release()
	r.held[1].Release()
}
