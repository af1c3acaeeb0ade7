// Package csv reads delimited text.
//   - It reads RFC 4180 as the standard library does, and takes a quote within an unquoted field as text.
//   - A row with bad quotes, invalid UTF-8 or the wrong number of fields is a bad row, and costs no other.
//   - Where the first rows leave the header in doubt, it says so rather than guess.
package csv

import (
	"slices"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/column"
	"ingest/internal/format/kernel"
	"ingest/internal/format/textfile"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

// observedValues bounds the rows that are split at once for inference.
const observedValues = 1 << 18

// file is the syntax of one delimited file.
type file struct {
	dialect
	source *textfile.Source
	// names has one for each field. A row may lack those past required, which are unnamed.
	names      []string
	required   int
	headerLine int64
	// guesses means that the user has not said where the data starts. unitsLine is 0 if no row holds units.
	guesses   bool
	unitsLine int64
	// quotesAlways means that "" may be how the file writes a missing number.
	quotesAlways bool

	plan    *column.Plan
	matched []string // the names that the target knows the fields by
	columns []int    // of the target, for each field; -1 for none
}

// Open finds the dialect and header of a source. hint is the delimiter that its name suggests.
func Open(source *textfile.Source, hint byte) (format.Reader, error) {
	f := &file{source: source}
	layout, err := f.sniff(hint)
	if err != nil {
		return nil, err
	}
	// Wide rows get larger blocks, so that a batch has enough of them to be worth its columns.
	layout.BlockBytes = textfile.BlockBytes * min(max(1, len(f.names)/64), 4)
	return textfile.NewReader(source, f, layout), nil
}

func (f *file) Observe(b *textfile.Block, locale *infer.Locale) (*infer.Columns, error) {
	seen, nulls := infer.NewColumns(f.names), f.source.Options.Null
	var w window
	var scratch []byte
	for w.start(f, b); w.advance(1 + observedValues/max(1, len(f.names))); {
		for field, shape := range seen.Shapes() {
			cells := w.cells(field)
			var last []byte
			for i := 0; i < cells.N && (!shape.IsText() || locale.Thorough); i++ {
				if cell := cells.At(i); string(cell) != string(last) {
					if text, ok := f.text(cell, &scratch); ok && !slices.Contains(nulls, kernel.String(text)) {
						if shape.AddCell(kernel.String(text), locale); string(cell) == `""` && !f.quotesAlways {
							shape.AddText()
						}
					}
					last = cell
				}
			}
		}
	}
	return seen, nil
}

// Columns leaves out the unnamed, empty columns that delimiters at the ends of lines make.
func (f *file) Columns(seen *infer.Columns) (*infer.Columns, error) {
	n := len(seen.Names())
	for n > f.required && seen.Shapes()[n-1].IsEmpty() {
		n--
	}
	return seen.First(n), nil
}

func (f *file) Names() []string { return f.matched }

func (f *file) Start(plan *column.Plan) (missing []string, err error) {
	if len(f.names) == 0 {
		return nil, nil
	}
	fields := plan.Target.Fields()
	f.plan, f.matched, plan.NoQuotes = plan, f.names, f.noQuotes
	if f.source.Options.NoHeader {
		f.matched = f.byPosition(fields)
	}
	f.columns = schema.Match(fields, f.matched)
	found := make([]bool, len(fields))
	for field, at := range f.columns {
		if at >= 0 {
			found[at] = true
		} else if field < f.required && !plan.IgnoreUnknown {
			return nil, f.unknown(field, 0)
		}
	}
	for at, field := range fields {
		if !found[at] {
			missing = append(missing, field.Name)
		}
	}
	return missing, nil
}

func (f *file) unknown(field int, line int64) error {
	name := f.matched[field]
	if name == "" {
		name = positionalName(field)
	}
	return &format.UnknownColumnError{Origin: f.plan.Origin, Line: line, Column: name}
}

func (f *file) Decode(b *textfile.Block, scratch *format.Scratch, builder *column.Builder, emit func(batch.Batch) error) error {
	w := format.Kept[window](scratch)
	row := w.row
	for w.start(f, b); w.advance(builder.Room()); {
		if err := f.checkUnnamed(w); err != nil {
			return err
		}
		for _, bad := range w.refused {
			builder.Refuse(bad.row, bad.reason)
		}
		for field, at := range f.columns {
			if at >= 0 {
				builder.Append(at, w.cells(field))
			}
		}
		if err := builder.EndWindow(column.Window{Rows: w.rows, Lines: w.lines, Row: row}, emit); err != nil {
			return err
		}
	}
	return nil
}

// checkUnnamed makes sure that the fields at the end of a line that have no column are empty.
func (f *file) checkUnnamed(w *window) error {
	var scratch []byte
	for field := f.required; field < len(f.names) && !f.plan.IgnoreUnknown; field++ {
		cells := w.cells(field)
		for i := 0; i < cells.N && f.columns[field] < 0; i++ {
			text, _ := f.text(cells.At(i), &scratch)
			if value := kernel.String(text); infer.TrimCell(value) != "" && !slices.Contains(f.plan.Options.Null, value) {
				return f.unknown(field, w.lines.Of(i))
			}
		}
	}
	return nil
}
