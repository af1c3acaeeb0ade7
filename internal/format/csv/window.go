package csv

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/segmentio/asm/utf8"

	"ingest/internal/batch"
	"ingest/internal/format/column"
	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/format/textfile"
)

// windowBytes of text, and the offsets of its fields, stay in the nearest caches.
const windowBytes = 64 << 10

// notes is what Cut saw of a block.
type notes struct {
	// marks are from the block's Start, and nil if its quotes are too irregular for them.
	marks                 []kernel.Mark
	quotedNewlines, ascii bool
}

func (f *file) Cut(b *textfile.Block) error {
	end := b.Start + bytes.LastIndexByte(b.Data[b.Start:b.End], f.newline) + 1
	if len(f.names) == 1 { // a blank line is a null, unless only blank lines follow
		if content := b.Start + len(bytes.TrimRight(b.Data[b.Start:end], "\r\n")); content == b.Start {
			end = content
		} else {
			end = content + bytes.IndexByte(b.Data[content:end], f.newline) + 1
		}
	}
	var after [kernel.Step]byte
	copy(after[:], b.Data[end:])
	clear(b.Data[end:][:len(after)])
	marks := kernel.View[kernel.Mark](b.Reserve(kernel.Steps(end-b.Start) * kernel.MarkBytes))
	survey := kernel.MarkCSV(b.Data, b.Start, end, f.delimiter, f.newline, marks)
	copy(b.Data[end:], after[:])

	b.End, b.Notes = max(b.Start, survey.End), notes{marks, survey.QuotedNewlines != 0, survey.NonASCII == 0}
	if survey.StrayQuotes != 0 || b.Final && b.End != end || f.padded || f.noQuotes && bytes.IndexByte(b.Data[b.Start:end], '"') >= 0 {
		b.Notes = notes{}
		for b.End = b.Start; b.End < end; {
			r, _ := f.split(b.Data[:end], b.End, 0, nil)
			if r.unclosed && !b.Final {
				break
			}
			b.End = r.next
		}
	}
	b.Newlines = survey.Newlines - bytes.Count(b.Data[b.End:end], []byte{f.newline})
	return nil
}

// window is some consecutive rows of a block, split into fields.
type window struct {
	file  *file
	block *textfile.Block
	notes
	next int   // the offset after the rows
	line int64 // at next
	// totalsAt is the offset of a row of totals, or -1.
	totalsAt int

	rows    int
	lines   batch.Lines
	bounds  []uint32
	step    int      // from a field's bounds to the next field's
	last    []uint32 // the bounds of each row's last field, if they are not in bounds
	spans   []int    // the start and end of each row, unless bounds gives them
	refused []refusal

	each []int64
}

type refusal struct {
	row    int
	reason string
}

// Release does nothing: a window holds nothing of the budget.
func (w *window) Release() {}

func (w *window) start(f *file, b *textfile.Block) {
	w.file, w.block, w.notes, w.next, w.line = f, b, b.Notes.(notes), b.Start, b.Line
	w.totalsAt = f.totalsAt(b)
}

// advance moves on to the next rows, of which it takes at most room.
func (w *window) advance(room int) bool {
	if len(w.file.names) > 1 {
		w.next, w.line = w.block.SkipEmptyLines(w.next, w.line, w.file.newline)
	}
	if w.next == w.block.End {
		return false
	}
	w.last, w.spans, w.refused, w.each = w.last[:0], w.spans[:0], w.refused[:0], w.each[:0]
	size := windowBytes * min(max(1, len(w.file.names)/64), 8)
	limit := min(w.next+size, w.block.End)
	if remarks := w.line <= w.file.unitsLine || 0 <= w.totalsAt && w.totalsAt < limit; remarks || w.marks == nil || !w.scan(limit, room) {
		w.walk(limit, room)
	}
	return true
}

// scan splits the rows that end before limit at once, if none of them is blank or malformed.
func (w *window) scan(limit, room int) bool {
	f, data, width := w.file, w.block.Data, len(w.file.names)
	first, before := (w.next-w.block.Start)/kernel.Step, (w.next-w.block.Start)%kernel.Step
	marks := w.marks[first:kernel.Steps(limit-w.block.Start)]
	marks[0].Separators &^= 1<<before - 1 // those of earlier rows
	marks[0].Newlines &^= 1<<before - 1
	bounds, newlines := kernel.Offsets(marks, w.next-before, w.next, w.bounds)
	if w.bounds, w.step = bounds, 1; newlines == 0 || len(bounds) <= newlines*width {
		return false
	}
	returns := false
	for at := width; at <= newlines*width; at += width {
		end := bounds[at]
		if data[end] != f.newline {
			return false
		}
		for end-1 > bounds[at-1] && data[end-1] == '\r' {
			end, returns = end-1, true
		}
		if int(end-bounds[at-width]) == width && width > 1 {
			return false
		}
	}
	rows := min(newlines, room)
	next := int(bounds[rows*width]) + 1
	if !w.ascii && !utf8.Valid(data[w.next:next]) {
		return false
	}
	for at := width; returns && at <= rows*width; at += width {
		end := bounds[at]
		for end-1 > bounds[at-1] && data[end-1] == '\r' {
			end--
		}
		w.last = append(w.last, bounds[at-1], end)
	}
	w.rows, w.next, w.lines = rows, next, batch.Lines{First: w.line}
	if !w.quotedNewlines {
		w.line += int64(rows)
		return true
	}
	for row := range rows {
		w.each = append(w.each, w.line)
		w.line += int64(bytes.Count(data[bounds[row*width]+1:bounds[(row+1)*width]+1], []byte{f.newline}))
	}
	w.lines.Each = w.each
	return true
}

// walk splits the rows that start before limit one by one.
func (w *window) walk(limit, room int) {
	f, text, width := w.file, w.block.Data[:w.block.End], len(w.file.names)
	w.rows, w.bounds, w.step = 0, w.bounds[:0], 2
	for w.next < limit && w.rows < room {
		start, line, kept := w.next, w.line, len(w.bounds)
		var r row
		r, w.bounds = f.split(text, start, width, w.bounds)
		w.next = r.next
		w.line += int64(bytes.Count(text[start:r.next], []byte{f.newline}))
		if width > 1 && r.blank(text, start) {
			w.bounds = w.bounds[:kept]
			continue
		}
		if reason := cmp.Or(f.fault(r, text[start:r.next]), w.remarkFault(start, line)); reason != "" {
			w.bounds, w.refused = w.bounds[:kept], append(w.refused, refusal{w.rows, reason})
		}
		for len(w.bounds) < kept+2*width {
			w.bounds = append(w.bounds, uint32(start-1), uint32(start))
		}
		w.rows, w.spans, w.each = w.rows+1, append(w.spans, start, r.next), append(w.each, line)
	}
	if w.rows > 0 {
		if w.lines = (batch.Lines{First: w.each[0]}); w.each[w.rows-1] != w.each[0]+int64(w.rows-1) {
			w.lines.Each = w.each
		}
	}
}

func (f *file) fault(r row, raw []byte) string {
	switch {
	case !utf8.Valid(raw):
		return jsonlex.NotUTF8
	case r.badQuotes:
		return column.BadQuotes
	case r.fields > len(f.names) || r.fields < f.required:
		return fmt.Sprintf("the row has %s separated by %q, but line %d has %d; correct it, check --delimiter and --skip-lines, or set such rows aside with --on-bad-row quarantine",
			plural(r.fields, "field"), f.delimiter, f.headerLine, f.required)
	}
	return ""
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// cells returns one field of every row.
func (w *window) cells(field int) kernel.Cells {
	width := len(w.file.names)
	if field == width-1 && len(w.last) > 0 {
		return kernel.Cells{Data: w.block.Data, Bounds: w.last, Stride: 2, N: w.rows}
	}
	return kernel.Cells{Data: w.block.Data, Bounds: w.bounds[min(field*w.step, len(w.bounds)):], Stride: width * w.step, N: w.rows}
}

// row returns the text of a row. The builder has been told if it is malformed.
func (w *window) row(i int) (raw []byte, malformed string) {
	if width := len(w.file.names); w.step == 1 {
		raw = w.block.Data[w.bounds[i*width]+1 : w.bounds[(i+1)*width]]
	} else {
		raw = w.block.Data[w.spans[2*i] : w.spans[2*i+1]-1]
	}
	return bytes.TrimRight(raw, "\r"), ""
}
