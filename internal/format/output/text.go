package output

import (
	"io"
	"runtime"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// lineWriter formats batches on every core, and writes them in order.
type lineWriter struct {
	w      io.Writer
	budget *batch.Budget
	// A line is, for each column, its prefix and its cell, and then the ending.
	prefixes []string
	cell     func(arrow.Array) valuetext.Appender
	ending   string

	dictionaries []atomic.Pointer[formattedEntries] // the last of each column

	header  []byte // until it is written
	pending []chan []byte
	spare   [][]byte
	err     error
}

func newLineWriter(w io.Writer, s *arrow.Schema, budget *batch.Budget, cell func(arrow.Array) valuetext.Appender, ending string) *lineWriter {
	return &lineWriter{w: w, budget: budget, cell: cell, ending: ending, dictionaries: make([]atomic.Pointer[formattedEntries], s.NumFields())}
}

func newJSONLines(w io.Writer, s *arrow.Schema, budget *batch.Budget) Writer {
	lines := newLineWriter(w, s, budget, valuetext.JSON, "}\n")
	before := byte('{')
	for _, name := range schema.DisplayNames(s.Fields()) {
		lines.prefixes, before = append(lines.prefixes, string(valuetext.AppendQuoted([]byte{before}, name))+":"), ','
	}
	return lines
}

func (l *lineWriter) Write(b batch.Batch) error {
	for len(l.pending) > runtime.GOMAXPROCS(0) || len(l.pending) > 1 && l.budget.Used() > l.budget.Limit() {
		l.writeOldest()
	}
	if l.err != nil {
		return l.err
	}
	var text []byte
	if last := len(l.spare) - 1; last >= 0 {
		text, l.spare = l.spare[last], l.spare[:last]
	}
	formatted := make(chan []byte, 1)
	l.pending = append(l.pending, formatted)
	b.Retain()
	go func() {
		text = l.format(text[:0], b.Record)
		b.Release()
		formatted <- text
	}()
	return nil
}

func (l *lineWriter) format(text []byte, record arrow.Record) []byte {
	cells := make([]valuetext.Appender, record.NumCols())
	for i, column := range record.Columns() {
		cells[i] = l.cells(i, column)
	}
	for row := range int(record.NumRows()) {
		for _, cell := range cells {
			text = cell(text, row)
		}
		text = append(text, l.ending...)
	}
	return text
}

// prefixed writes the cells of a column behind a prefix.
func (l *lineWriter) prefixed(prefix string, column arrow.Array) valuetext.Appender {
	cell := l.cell(column)
	return func(dst []byte, row int) []byte { return cell(append(dst, prefix...), row) }
}

// wide is longer than most cells, and a copy of fixed size needs no call.
const wide = 32

// formattedEntries is the prefixed cells of a dictionary, with wide bytes to spare at the end.
type formattedEntries struct {
	id     batch.DictionaryID
	text   []byte
	starts []int
}

// entries formats a column's dictionary once for all the batches that share it.
func (l *lineWriter) entries(index int, column *array.Dictionary) *formattedEntries {
	id, count := batch.IdentifyDictionary(column.Data()), column.Dictionary().Len()
	if known := l.dictionaries[index].Load(); known != nil && known.id == id && len(known.starts) > count {
		return known
	}
	entries, cell := &formattedEntries{id: id, starts: make([]int, count+1)}, l.prefixed(l.prefixes[index], column.Dictionary())
	for i := range count {
		entries.text = cell(entries.text, i)
		entries.starts[i+1] = len(entries.text)
	}
	entries.text = slices.Grow(entries.text, wide)
	l.dictionaries[index].Store(entries)
	return entries
}

func (l *lineWriter) cells(index int, column arrow.Array) valuetext.Appender {
	const maxEntriesPerRow = 2
	direct := l.prefixed(l.prefixes[index], column)
	dictionary, ok := column.(*array.Dictionary)
	if !ok || dictionary.Dictionary().Len() > maxEntriesPerRow*column.Len() {
		return direct
	}
	formatted := l.entries(index, dictionary)
	entries, starts := formatted.text, formatted.starts
	var scratch []int32
	indices, hasNulls := batch.Indices(column.Data(), &scratch), column.NullN() > 0
	return func(dst []byte, row int) []byte {
		if hasNulls && dictionary.IsNull(row) {
			return direct(dst, row)
		}
		text := entries[starts[indices[row]]:starts[indices[row]+1]]
		if len(text) > wide || cap(dst)-len(dst) < wide {
			return append(dst, text...)
		}
		to, from := dst[len(dst):len(dst)+wide], text[:wide]
		*(*[16]byte)(to), *(*[16]byte)(to[16:]) = [16]byte(from), [16]byte(from[16:])
		return dst[:len(dst)+len(text)]
	}
}

func (l *lineWriter) write(text []byte) {
	if l.err == nil && len(text) > 0 {
		_, l.err = l.w.Write(text)
	}
}

func (l *lineWriter) writeOldest() {
	text := <-l.pending[0]
	l.write(l.header)
	l.write(text)
	l.header, l.pending, l.spare = nil, l.pending[1:], append(l.spare, text)
}

func (l *lineWriter) Close() error {
	for len(l.pending) > 0 {
		l.writeOldest()
	}
	l.write(l.header)
	l.header = nil
	return l.err
}

func (l *lineWriter) Abort() {
	for _, formatted := range l.pending {
		<-formatted
	}
	l.pending = nil
}
