package output

import (
	"bytes"
	"io"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// quoting marks the bytes for which a field is put in quotes.
type quoting [256]bool

var (
	usualQuoting = quoting{',': true, '"': true, '\n': true, '\r': true}
	// Where a reader has no commas to go by, it could take these for the delimiter.
	warierQuoting = quoting{',': true, '"': true, '\n': true, '\r': true, ';': true, '\t': true, '|': true}
)

// newCSV writes RFC 4180 with line feeds. Null is an empty field, and empty text is "".
func newCSV(w io.Writer, s *arrow.Schema, budget *batch.Budget) Writer {
	lines := newLineWriter(w, s, budget, usualQuoting.cell, "\n")
	if s.NumFields() == 1 {
		lines.cell = warierQuoting.cell
	}
	prefix := ""
	for _, name := range schema.DisplayNames(s.Fields()) {
		lines.header = append(lines.header, prefix...)
		lines.header = warierQuoting.quote(append(lines.header, name...), len(lines.header))
		lines.prefixes, prefix = append(lines.prefixes, prefix), ","
	}
	if s.NumFields() > 0 {
		lines.header = append(lines.header, '\n')
	}
	return lines
}

func (q *quoting) cell(column arrow.Array) valuetext.Appender {
	text := valuetext.Text(column)
	cell := text
	if id := schema.Logical(column.DataType()).ID(); arrow.IsBinaryLike(id) || arrow.IsNested(id) {
		cell = func(dst []byte, row int) []byte { return q.quote(text(dst, row), len(dst)) }
	}
	if column.NullN() == 0 {
		return cell
	}
	return func(dst []byte, row int) []byte {
		if column.IsNull(row) {
			return dst
		}
		return cell(dst, row)
	}
}

// quote puts the field that starts at start in quotes, if it needs them.
func (q *quoting) quote(line []byte, start int) []byte {
	field := line[start:]
	needed := len(field) == 0 || field[0] == ' ' || field[len(field)-1] == ' '
	for i := 0; i < len(field) && !needed; i++ {
		needed = q[field[i]]
	}
	if !needed {
		return line
	}
	quotes, end := bytes.Count(field, []byte{'"'}), len(line)
	line = slices.Grow(line, quotes+2)[:end+quotes+2]
	line[len(line)-1] = '"'
	for ; quotes > 0; quotes-- { // from the back, each part moves once
		at := start + bytes.LastIndexByte(line[start:end], '"')
		copy(line[at+quotes+1:], line[at:end])
		line[at+quotes], end = '"', at
	}
	copy(line[start+1:], line[start:end])
	line[start] = '"'
	return line
}
