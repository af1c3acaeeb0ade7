package json

import (
	"bytes"
	"fmt"

	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/format/textfile"
)

// Where a block ends, if its rows are not lines.
const (
	outsideArray = iota
	beforeElement
	afterElement
)

// span is the text of a row.
type span struct {
	start, end int
	line       int64
}

func (f *file) Cut(b *textfile.Block) (err error) {
	if f.lines {
		b.End = b.Start + bytes.LastIndexByte(b.Data[b.Start:b.End], f.newline) + 1
	} else {
		err = f.cutValues(b)
	}
	b.Newlines = bytes.Count(b.Data[b.Start:b.End], []byte{f.newline})
	return err
}

// cutValues finds the rows by their brackets, and leaves them in the block's Notes.
func (f *file) cutValues(b *textfile.Block) error {
	var rows []span
	text, at, line, counted := b.Data[:b.End], b.Start, b.Line, b.Start
	fail := func(reason string) error {
		return fmt.Errorf("%s, line %d: malformed JSON: %s", f.source.Input.Origin.Name, line, reason)
	}
	for {
		if at = jsonlex.Space(b.Data, at); at == len(text) {
			break
		}
		line, counted = line+int64(bytes.Count(text[counted:at], []byte{f.newline})), at
		switch c := text[at]; {
		case c == '[' && b.State == outsideArray, c == ',' && b.State == afterElement:
			at, b.State = at+1, beforeElement
			continue
		case c == ']' && b.State != outsideArray:
			at, b.State = at+1, outsideArray
			continue
		case b.State == afterElement:
			return fail(fmt.Sprintf("a row is followed by %q, not by a comma or the end of the array", c))
		case c == ',' || c == ']' || c == '}':
			return fail(fmt.Sprintf("%q stands where a row should start", c))
		}
		end := extent(text, at)
		if end < 0 {
			break
		}
		rows, at = append(rows, span{at, end, line}), end
		if b.State == beforeElement {
			b.State = afterElement
		}
	}
	if b.Final && (at < len(text) || b.State != outsideArray) {
		return fail("a quote or bracket is never closed; the file may be cut short")
	}
	b.End, b.Notes = at, rows
	return nil
}

// extent returns the offset after the value at an offset, or -1 if text ends first.
// It looks only at brackets and quotes. A kernel.Margin follows text.
func extent(text []byte, at int) int {
	if c := text[at]; c != '"' && c != '{' && c != '[' {
		length := bytes.IndexAny(text[at:], ",]} \t\r\n")
		if length < 0 {
			return -1
		}
		return at + length
	}
	for depth := 0; at < len(text); {
		switch c := text[at]; {
		case c == '"':
			at = stringExtent(text, at)
		case c|0x20 == '{':
			depth++
		case c|0x20 == '}':
			depth--
		}
		if at++; depth == 0 && at <= len(text) {
			return at
		}
	}
	return -1
}

// stringExtent returns the offset of the quote that closes the one at an offset, or one past text.
func stringExtent(text []byte, at int) int {
	for at++; at < len(text); {
		word := kernel.Word(text, at)
		found := kernel.First(kernel.Equal(word, '"') | kernel.Equal(word, '\\'))
		if at += found; found < 8 && at < len(text) {
			if text[at] == '"' {
				return at
			}
			at += 2
		}
	}
	return len(text)
}

// cursor goes through the rows of a block.
type cursor struct {
	block   *textfile.Block
	newline byte
	at      int
	line    int64  // at at, if the rows are lines
	spans   []span // left, if they are not
}

func (f *file) newCursor(b *textfile.Block) cursor {
	c := cursor{block: b, newline: f.newline, at: b.Start, line: b.Line}
	if !f.lines {
		c.at, c.spans = b.End, b.Notes.([]span)
	}
	return c
}

func (c *cursor) done() bool { return c.at == c.block.End && len(c.spans) == 0 }

// next returns the next row that is not blank.
func (c *cursor) next() (row span, ok bool) {
	if len(c.spans) > 0 {
		row, c.spans = c.spans[0], c.spans[1:]
		return row, true
	}
	for data := c.block.Data; ; {
		if c.at, c.line = c.block.SkipEmptyLines(c.at, c.line, c.newline); c.at == c.block.End {
			return row, false
		}
		row = span{c.at, c.at + bytes.IndexByte(data[c.at:], c.newline), c.line}
		c.at, c.line = row.end+1, c.line+1
		for row.end > row.start && jsonlex.IsSpace(data[row.end-1]) {
			row.end--
		}
		if row.end > row.start {
			return row, true
		}
	}
}
