package output

import (
	"bufio"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/mattn/go-runewidth"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

const (
	// Columns are sized by the first rows. A longer value is shown whole, and pushes its neighbours aside.
	measuredRows  = 1000
	measuredBytes = 4 << 20
	widestColumn  = 48
)

type tableWriter struct {
	w         *bufio.Writer
	numeric   []bool
	widths    []int      // nil until the first rows are measured
	held      [][]string // the header and those rows
	heldBytes int
}

func newTable(w io.Writer, s *arrow.Schema) Writer {
	t := &tableWriter{w: bufio.NewWriter(w)}
	header := schema.DisplayNames(s.Fields())
	for i, f := range s.Fields() {
		id := f.Type.ID()
		header[i], t.numeric = Escape(header[i]), append(t.numeric, arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id))
	}
	t.held = [][]string{header}
	return t
}

// Escape spells out the characters of s that a terminal would act on, or not show.
func Escape(s string) string {
	hidden := func(r rune) bool { return !strconv.IsGraphic(r) }
	if utf8.ValidString(s) && !strings.ContainsFunc(s, hidden) {
		return s
	}
	quoted := strconv.QuoteToGraphic(s)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

func (t *tableWriter) Write(b batch.Batch) error {
	texts := make([]valuetext.Appender, b.Record.NumCols())
	for i, column := range b.Record.Columns() {
		texts[i] = valuetext.Text(column)
	}
	for row := range b.Rows() {
		cells := make([]string, len(texts))
		for i, column := range b.Record.Columns() {
			if cells[i] = "NULL"; !valuetext.IsNull(column, row) {
				cells[i] = Escape(string(texts[i](nil, row)))
			}
			t.heldBytes += len(cells[i])
		}
		if t.held = append(t.held, cells); t.widths != nil || len(t.held) > measuredRows || t.heldBytes > measuredBytes {
			t.writeHeld()
		}
	}
	return t.w.Flush()
}

func (t *tableWriter) writeHeld() {
	if t.widths == nil && len(t.numeric) > 0 {
		t.widths = make([]int, len(t.numeric))
		rule := make([]string, len(t.widths))
		for i := range t.widths {
			for _, cells := range t.held {
				t.widths[i] = min(max(t.widths[i], runewidth.StringWidth(cells[i])), widestColumn)
			}
			rule[i] = strings.Repeat("-", t.widths[i])
		}
		t.writeRow(t.held[0])
		t.held[0] = rule
	}
	for _, cells := range t.held {
		t.writeRow(cells)
	}
	t.held = t.held[:0]
}

// writeRow leaves errors to the next Flush.
func (t *tableWriter) writeRow(cells []string) {
	for i, cell := range cells {
		last := i == len(cells)-1
		switch {
		case t.numeric[i]:
			cell = runewidth.FillLeft(cell, t.widths[i])
		case !last:
			cell = runewidth.FillRight(cell, t.widths[i])
		}
		if last {
			_, _ = t.w.WriteString(cell + "\n")
		} else {
			_, _ = t.w.WriteString(cell + "  ")
		}
	}
}

func (t *tableWriter) Close() error {
	t.writeHeld()
	return t.w.Flush()
}

func (t *tableWriter) Abort() {}
