// Package output writes batches as CSV, JSON Lines, Parquet, an Arrow stream, or a table for a terminal.
//   - Rows keep their order, and columns have the names that the input gave them.
//   - Every format but the table keeps each value exactly, and null apart from empty text.
//   - The table shows control characters as escapes, so that no value can drive the terminal.
package output

import (
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
)

// Formats lists what New takes.
var Formats = []string{"csv", "jsonl", "parquet", "arrow", "table"}

// Options holds what every format needs.
type Options struct {
	Budget *batch.Budget
}

// Writer writes one stream of rows. One goroutine uses it.
type Writer interface {
	// Write borrows a batch. An error may show only at a later call.
	Write(batch.Batch) error
	// Close ends the stream and frees the writer. It does not close the destination.
	Close() error
	// Abort frees the writer without ending the stream, so that a Parquet file that lacks rows
	// cannot pass for whole. It does nothing after Close.
	Abort()
}

// New returns a writer of batches of schema s, in one of the Formats.
func New(w io.Writer, format string, s *arrow.Schema, opts Options) (Writer, error) {
	switch format {
	case "csv":
		return newCSV(w, s, opts.Budget), nil
	case "jsonl":
		return newJSONLines(w, s, opts.Budget), nil
	case "parquet":
		return newParquet(w, s, opts.Budget)
	case "arrow":
		return newArrow(w, s, opts.Budget)
	case "table":
		return newTable(w, s), nil
	}
	return nil, fmt.Errorf("unknown format %q; use one of %s", format, strings.Join(Formats, ", "))
}
