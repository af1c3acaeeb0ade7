// Package json reads rows that are JSON objects: one a line, one after another, or in an array.
//   - No number passes through a float, and no key or value is dropped in silence.
//   - A malformed line is a bad row, and costs no other.
package json

import (
	"bytes"
	"sync"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/column"
	"ingest/internal/format/jsonlex"
	"ingest/internal/format/textfile"
)

const (
	headBytes = 64 << 10
	// windowBytes of text, and the offsets of its values, stay in the nearest caches.
	windowBytes = 64 << 10
)

// file is the syntax of one JSON file.
type file struct {
	source  *textfile.Source
	newline byte
	// lines means that each row is a line. Otherwise only brackets show where one ends.
	lines bool
	plan  *column.Plan

	mu       sync.Mutex
	firstBad *batch.BadRowError // that Observe passed over
}

// Looks reports whether a text starts as JSON rows do.
func Looks(head []byte) bool {
	rest := bytes.TrimLeft(head[textfile.MarkBytes(head):], " \t\r\n")
	if len(rest) == 0 {
		return false
	}
	open, rest := rest[0], bytes.TrimLeft(rest[1:], " \t\r\n")
	return len(rest) > 0 && (open == '{' && (rest[0] == '"' || rest[0] == '}') || open == '[' && (rest[0] == '{' || rest[0] == ']'))
}

// Open finds out how a source's rows are laid out.
func Open(source *textfile.Source) (format.Reader, error) {
	head, _, err := source.Head(headBytes)
	if err != nil {
		return nil, err
	}
	f := &file{source: source, newline: '\n'}
	known := source.Options.OneRowPerLine
	if !known && bytes.IndexByte(head, '\n') < 0 && bytes.Contains(head, []byte("}\r{")) {
		f.newline = '\r'
	}
	skip := textfile.MarkBytes(head)
	f.lines = known || f.isLines(bytes.TrimLeft(head[skip:], " \t\r\n"))
	layout := textfile.Layout{Skip: skip, FirstLine: 1, Newline: f.newline, DecimalMark: '.', BlockBytes: 2 * textfile.BlockBytes}
	return textfile.NewReader(source, f, layout), nil
}

// isLines is false for an array, and where one of the first objects goes on past its line.
func (f *file) isLines(text []byte) bool {
	if len(text) == 0 || text[0] != '{' {
		return len(text) == 0 || text[0] != '['
	}
	end := extent(text, 0)
	if end < 0 { // cut short by a fault, or by the end of the head
		first, rest, _ := bytes.Cut(text, []byte{f.newline})
		return len(rest) == 0 && len(first) > 1 || len(rest) > 0 && rest[0] == '{'
	}
	if line, _, _ := bytes.Cut(text[end:], []byte{f.newline}); bytes.HasPrefix(bytes.TrimSpace(line), []byte("{")) {
		return false
	}
	return bytes.IndexByte(text[:end], f.newline) < 0 || jsonlex.Fault(text[:end+1], 0, end) != ""
}

func (f *file) Start(plan *column.Plan) (missing []string, err error) {
	f.plan, plan.JSON = plan, true
	return nil, nil
}

func (f *file) Names() []string { return nil }
