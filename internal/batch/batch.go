// Package batch holds rows in memory: Arrow records with their place in the input,
// the budget that bounds them, and the spill files that take what does not fit.
package batch

import (
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
)

// Batch is an immutable run of rows. Whoever holds one releases it once.
//
// Any top-level column may arrive as a dictionary array of its declared type. Dictionaries only
// grow: two that start at the same place in the same memory.Buffers agree on every index both have.
type Batch struct {
	Record arrow.Record
	// Seq counts the batches of one stream from zero, without gaps.
	Seq int64
	// Origin is the input that every row came from, or nil if there is no single one.
	Origin *Origin
	Lines  Lines
	// Stored is set by the Parquet reader, for a writer that can copy pages.
	Stored *Stored
}

// Origin is one input, such as a file. Its batches share one pointer.
type Origin struct {
	// Name is what messages call the input.
	Name string
	// Key is the name under which a table remembers the input, or empty.
	Key string
	// Offsets, if set, gives the place in a log of the record on each line.
	Offsets interface{ Offset(line int64) int64 }
}

// Place names a line as messages do. The origin may be nil.
func (o *Origin) Place(line int64) string {
	if o != nil && o.Offsets != nil {
		return fmt.Sprintf("offset %d", o.Offsets.Offset(line))
	}
	return fmt.Sprintf("line %d", line)
}

// Lines gives each row's line in its input, or its row number where the input has no lines.
type Lines struct {
	First int64   // of row 0, counted from 1; 0 if unknown
	Each  []int64 // nil if the rows are on consecutive lines
}

// Of returns the line of a row, or 0 if it is unknown.
func (l Lines) Of(row int) int64 {
	switch {
	case l.Each != nil:
		return l.Each[row]
	case l.First == 0:
		return 0
	}
	return l.First + int64(row)
}

// Rows returns the number of rows.
func (b Batch) Rows() int { return int(b.Record.NumRows()) }

// Retain adds a holder.
func (b Batch) Retain() { b.Record.Retain() }

// Release gives up the caller's hold.
func (b Batch) Release() { b.Record.Release() }
