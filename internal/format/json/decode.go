package json

import (
	"bytes"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/segmentio/asm/utf8"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/column"
	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/format/textfile"
)

// maxPause is the most windows that are walked before a split is tried again.
const maxPause = 64

// decoder reads a window in one of two ways. Flat rows that all have the same keys are split at
// their commas like CSV, and the keys checked a column at a time. Any others are walked.
type decoder struct {
	file    *file
	plan    *column.Plan
	builder *column.Builder
	rows    cursor

	// keys holds the bytes before each value of a flat row, and columns where the values go.
	keys    [][]byte
	columns []int
	// pause counts the windows to walk before the next split, and failures the splits that failed in a row.
	pause, failures int

	marks              []kernel.Mark
	separators, values []uint32
	spans              []span
	lines              []int64
}

// Release does nothing: a decoder holds nothing of the budget.
func (d *decoder) Release() {}

func (f *file) Decode(b *textfile.Block, scratch *format.Scratch, builder *column.Builder, emit func(batch.Batch) error) error {
	d := format.Kept[decoder](scratch)
	if d.file != f || d.plan != f.plan {
		d.file, d.plan, d.keys, d.pause, d.failures = f, f.plan, nil, 0, 0
	}
	for d.builder, d.rows = builder, f.newCursor(b); !d.rows.done(); {
		w, ok := d.trySplit()
		if !ok {
			w = d.walk()
		}
		if err := builder.EndWindow(w, emit); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) trySplit() (w column.Window, ok bool) {
	if d.pause > 0 || !d.file.lines || d.file.newline != '\n' {
		d.pause--
		return w, false
	}
	if d.keys != nil || d.learnKeys() {
		if w, ok = d.split(); ok {
			d.failures = 0
			return w, true
		}
	}
	d.keys, d.pause = nil, min(1<<min(d.failures, 16)-1, maxPause)
	d.failures++
	return w, false
}

// learnKeys takes the keys of the next row, if it is flat and each names a column of scalars.
func (d *decoder) learnKeys() bool {
	peek, data := d.rows, d.rows.block.Data
	row, ok := peek.next()
	if !ok || row.end-row.start > windowBytes || jsonlex.RowFault(data, row.start, row.end) != "" {
		return false
	}
	var scratch []byte
	d.columns = d.columns[:0]
	from := row.start
	at, more := jsonlex.First(data, jsonlex.Space(data, from))
	for more {
		keyEnd, value := jsonlex.Key(data, at)
		target := d.builder.Column(string(jsonlex.KeyText(data[at:keyEnd], &scratch)))
		end := jsonlex.ValueEnd(data, value, 0)
		if target < 0 || end < 0 || slices.Contains(d.columns, target) || arrow.IsNested(d.plan.Target.Field(target).Type.ID()) {
			return false
		}
		d.keys, d.columns = append(d.keys, bytes.Clone(data[from:value])), append(d.columns, target)
		from = jsonlex.Space(data, end) + 1
		at, more = jsonlex.Next(data, end, '{')
	}
	return len(d.keys) > 0
}

// split appends the next rows if all have the known keys, and otherwise changes nothing.
// The builder checks the values, and a row of those keys and well-formed values is well formed.
func (d *decoder) split() (w column.Window, ok bool) {
	data, start, width := d.rows.block.Data, d.rows.at, len(d.keys)
	limit := min(start+windowBytes*min(max(1, width/32), 8), d.rows.block.End)
	steps := kernel.Steps(limit - start)
	d.marks = slices.Grow(d.marks[:0], steps)[:steps]
	ascii := kernel.MarkJSON(data, start, limit, d.marks)
	separators, newlines := kernel.Offsets(d.marks, start, start, d.separators)
	if d.separators = separators; newlines == 0 || len(separators) <= newlines*width {
		return w, false
	}
	for at := width; at <= newlines*width; at += width {
		if data[separators[at]] != '\n' {
			return w, false
		}
	}
	rows := min(newlines, d.builder.Room())
	next := int(separators[rows*width]) + 1
	d.values = slices.Grow(d.values[:0], 2*rows*width)[:2*rows*width]
	for i, key := range d.keys {
		if !kernel.ValuesAfter(&kernel.Cells{Data: data, Bounds: separators[i:], Stride: width, N: rows}, key, d.values[2*rows*i:]) {
			return w, false
		}
	}
	if !dropBraces(data, d.values[2*rows*(width-1):]) || !ascii && !utf8.Valid(data[start:next]) {
		return w, false
	}
	for i, target := range d.columns {
		d.builder.Append(target, kernel.Cells{Data: data, Bounds: d.values[2*rows*i:], Stride: 2, N: rows})
	}
	w = column.Window{Rows: rows, Lines: batch.Lines{First: d.rows.line}, Row: func(i int) ([]byte, string) {
		return describe(data, int(separators[i*width])+1, int(separators[(i+1)*width]))
	}}
	d.rows.at, d.rows.line = next, d.rows.line+int64(rows)
	return w, true
}

// dropBraces ends each row's last value before the closing brace, if there is one.
func dropBraces(data []byte, bounds []uint32) bool {
	for i := 1; i < len(bounds); i += 2 {
		end := bounds[i] - 1
		if data[end] == '\r' {
			end--
		}
		if bounds[i] = end; data[end] != '}' || end <= bounds[i-1]+1 {
			return false
		}
	}
	return true
}

func describe(data []byte, start, end int) (raw []byte, malformed string) {
	return bytes.TrimRight(data[start:end], " \t\r"), jsonlex.RowFault(data, start, end)
}

// walk appends the next rows, whatever they are.
func (d *decoder) walk() column.Window {
	data := d.rows.block.Data
	d.spans, d.lines = d.spans[:0], d.lines[:0]
	for room, size := true, 0; room && size < windowBytes && len(d.spans) < d.builder.Room(); {
		row, ok := d.rows.next()
		if !ok {
			break
		}
		if utf8.Valid(data[row.start:row.end]) {
			room = d.builder.AddObject(len(d.spans), data, row.start, row.end)
		} else {
			d.builder.Refuse(len(d.spans), jsonlex.NotUTF8)
		}
		d.spans, d.lines, size = append(d.spans, row), append(d.lines, row.line), size+row.end-row.start
	}
	rows := len(d.spans)
	d.builder.ReadObjects(data, rows)
	w := column.Window{Rows: rows, Lines: batch.Lines{Each: d.lines}, Row: func(i int) ([]byte, string) {
		return describe(data, d.spans[i].start, d.spans[i].end)
	}}
	if d.file.lines && rows > 0 && d.lines[rows-1] == d.lines[0]+int64(rows-1) {
		w.Lines = batch.Lines{First: d.lines[0]}
	}
	return w
}
