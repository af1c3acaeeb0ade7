package csv

import (
	"bytes"

	"ingest/internal/format/column"
)

// dialect is how a file separates rows and fields.
type dialect struct {
	delimiter, newline byte
	noQuotes           bool
	// padded means that the spaces after a delimiter are not part of the field.
	padded bool
}

// row is the fields of one row, found a byte at a time. It is the definition of the syntax:
// the vector scan is used only where it must give the same.
type row struct {
	next   int // the offset after it
	fields int
	// unclosed means that a quote is still open where the text ends.
	unclosed bool
	// badQuotes means that the row ends with the line on which a malformed field opens,
	// so that a stray quote does not take the rows after it along.
	badQuotes bool
	empty     bool // every field is
}

// split appends the Bounds of up to keep fields of the row at an offset. text ends in a newline.
func (d *dialect) split(text []byte, at, keep int, bounds []uint32) (row, []uint32) {
	r := row{empty: true}
	for {
		for d.padded && text[at] == ' ' {
			at++
		}
		start, end := at, -1
		if text[at] == '"' && !d.noQuotes {
			end = closingQuote(text, at)
			for at = max(end, at); text[at] == ' ' && d.delimiter != ' '; {
				at++
			}
			if c := text[at]; end < 0 || c != d.delimiter && c != d.newline && c != '\r' {
				r.next, r.unclosed, r.badQuotes, r.empty = start+bytes.IndexByte(text[start:], d.newline)+1, end < 0, true, false
				return r, bounds
			}
		}
		rest := at
		for text[at] != d.delimiter && text[at] != d.newline {
			at++
		}
		last := at
		for text[at] == d.newline && last > rest && text[last-1] == '\r' {
			last--
		}
		if end < 0 || last > rest {
			end = last
		}
		if r.fields++; r.fields <= keep {
			bounds = append(bounds, uint32(start-1), uint32(end))
		}
		r.empty = r.empty && start == end
		if at++; text[at-1] == d.newline {
			r.next = at
			return r, bounds
		}
	}
}

// closingQuote returns the offset after the quote that closes the one at an offset, or -1.
func closingQuote(text []byte, at int) int {
	for {
		found := bytes.IndexByte(text[at+1:], '"')
		if found < 0 {
			return -1
		}
		if at += found + 2; text[at] != '"' {
			return at
		}
	}
}

// blank reports whether a row, which starts at an offset, is nothing but spaces or delimiters.
func (r *row) blank(text []byte, at int) bool {
	return r.empty || r.fields == 1 && len(bytes.TrimSpace(text[at:r.next])) == 0
}

// text returns what a field says.
func (d *dialect) text(field []byte, scratch *[]byte) (text []byte, ok bool) {
	if d.noQuotes {
		return field, true
	}
	return column.Unquote(field, scratch)
}
