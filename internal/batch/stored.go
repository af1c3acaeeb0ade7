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

// Chunk is the pages of a column: perhaps a dictionary, then data pages of one version.
// In a Stored, the column is optional and top-level, and the version is 1.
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

// Outline is what a writer needs to know of a file to take over its row groups without decoding them.
type Outline struct {
	CreatedBy string
	Schema    []format.SchemaElement
	Groups    []VerbatimGroup
}

// VerbatimGroup is a row group as it is stored.
type VerbatimGroup struct {
	Rows, Bytes int64
	Chunks      []VerbatimChunk
}

// VerbatimChunk is a leaf column with its statistics. It has Pages and a Filter only once it has been read.
type VerbatimChunk struct {
	Chunk
	Values, Nulls int64
	Min, Max      []byte
	Filtered      bool
	Filter        []byte // with its header
}
