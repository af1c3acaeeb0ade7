// Package parquetwrite writes Arrow records as Parquet files, on every core.
//   - Rows keep their order, and every storable type its values.
//   - Statistics are true bounds. They are exact but for long text, and absent where there is a NaN.
//   - Memory depends on the budget, not on the number of rows.
//
// Writer makes one file. Callers that spread rows over many files use its parts: an Encoder shreds
// records into Rows, a Stream encodes Pieces of them into row groups, and a File stores those.
// A Spool sets aside the rows for which there is no Stream yet.
package parquetwrite

import (
	"io"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
)

// Options says how to encode.
type Options struct {
	Compression Compression
	Budget      *batch.Budget
	// Generated names text columns that records leave out. Each Group is told their values.
	Generated []string
	// Sequential names text columns in which a value mostly starts like the one before.
	Sequential []string
	// Filtered names Sequential columns that get a bloom filter in each row group.
	Filtered []string
}

// Writer writes one file. One goroutine uses it; work goes on in the background, so an error may come late.
type Writer struct {
	encoder *Encoder
	stream  *Stream
	file    *File
}

// NewWriter starts a file of storable columns. The caller ends it with Close or Abort.
func NewWriter(w io.Writer, schema *arrow.Schema, opts Options) (*Writer, error) {
	encoder, err := NewEncoder(schema, opts)
	if err != nil {
		return nil, err
	}
	file := encoder.NewFile(w)
	return &Writer{encoder, encoder.NewStream(encoder.GroupBytes(), file.Write), file}, nil
}

// Write adds the rows of a record, whose columns may be dictionary arrays.
func (w *Writer) Write(record arrow.Record) error {
	rows, err := w.encoder.Shred(record)
	if err != nil {
		return err
	}
	defer rows.Release()
	if err := w.stream.Append(rows.Piece(0, rows.Len(), 0)); err != nil {
		return err
	}
	if w.encoder.Crowded() {
		return w.stream.Flush()
	}
	return nil
}

// Close completes the file, and leaves the destination open.
func (w *Writer) Close() error {
	if err := w.stream.Close(); err != nil {
		return err
	}
	return w.file.Close()
}

// Abort stops the work and frees its memory. It does nothing after Close.
func (w *Writer) Abort() { w.stream.Abort() }
