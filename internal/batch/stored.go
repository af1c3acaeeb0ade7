package batch

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/parquet-go/parquet-go/format"
)

// Stored says where in a Parquet row group a batch was decoded from. A writer that gets all batches
// of the group, in order, may copy the chunk of each column whose arrays are still these very ones.
// Steps need not know of it: whatever changes a column makes another array.
type Stored struct {
	Group   *RowGroup
	First   int64             // the batch's first row within the group
	Columns []arrow.ArrayData // compared, never read
	// Chunks is set in the group's last batch, when every page has been decoded. It has nil for a column
	// that must not be copied. The array of each other column keeps its chunk's Buffer alive.
	Chunks []*Chunk
}

// RowGroup is shared by the batches of one row group.
type RowGroup struct{ Rows, Bytes int64 }

// Chunk is the pages of an optional, top-level column: perhaps a dictionary, then data pages of version 1.
type Chunk struct {
	Codec    format.CompressionCodec
	Physical format.Type
	Width    int // of a fixed-length value
	Buffer   *memory.Buffer
	Pages    []Page
}

// Page is one page of a Chunk.
type Page struct {
	Type       format.PageType
	Encoding   format.Encoding
	Values     int    // nulls included; 0 in a dictionary page
	Stored     []byte // with its header
	PlainBytes int    // of Stored, were it not compressed
}
