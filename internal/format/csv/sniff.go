package csv

import (
	"bytes"
	"slices"
	"strings"

	"ingest/internal/format"
	"ingest/internal/format/kernel"
	"ingest/internal/format/textfile"
	"ingest/internal/textvalue"
)

const (
	// sampleRows decide the dialect, or plainRows if they leave no doubt; markRows the decimal mark.
	plainRows  = 8
	sampleRows = 40
	markRows   = 1000
	firstHead  = 64 << 10
)

// delimiters are in order of preference, as commas also occur within fields.
var delimiters = []byte{'\t', ';', '|', ','}

// sampleRow is a row that is not blank.
type sampleRow struct {
	row
	start      int
	bounds     []uint32
	afterBlank bool
}

// sample is the first rows of a text, as one dialect reads them.
type sample struct {
	dialect
	text  []byte
	rows  []sampleRow
	width int // the most common number of fields

	// The cells of the header are asked for many times.
	lastStart int
	lastCells []string
}

func newSample(d dialect, text []byte, at, most int) *sample {
	s := &sample{dialect: d, text: text, rows: make([]sampleRow, 0, min(most, sampleRows))}
	counts := map[int]int{}
	bounds := make([]uint32, 0, 512)
	for afterBlank := false; at < len(text) && len(s.rows) < most; {
		r, more := d.split(text, at, format.MaxColumns+1, bounds)
		blank := r.blank(text, at)
		if !blank {
			s.rows, bounds = append(s.rows, sampleRow{r, at, more[len(bounds):], afterBlank}), more
			if !r.badQuotes && text[at] != '#' {
				if counts[r.fields]++; counts[r.fields] > counts[s.width] {
					s.width = r.fields
				}
			}
		}
		at, afterBlank = r.next, blank
	}
	return s
}

// cells returns the texts of a row's fields, trimmed.
func (s *sample) cells(r sampleRow) []string {
	if s.lastCells == nil || s.lastStart != r.start {
		s.lastStart, s.lastCells = r.start, make([]string, len(r.bounds)/2)
		for i := range s.lastCells {
			s.lastCells[i] = s.cell(r, i)
		}
	}
	return s.lastCells
}

func (s *sample) cell(r sampleRow, i int) string {
	if 2*i >= len(r.bounds) {
		return ""
	}
	var scratch []byte
	text, _ := s.dialect.text(s.text[r.bounds[2*i]+1:r.bounds[2*i+1]], &scratch)
	return strings.TrimSpace(kernel.String(text))
}

// score is higher the better the sample's delimiter explains it, and 0 if it splits no row.
func (s *sample) score() float64 {
	if s.width < 2 {
		if len(s.rows) > 0 && s.rows[0].fields > 1 && s.text[s.rows[0].start] != '#' {
			return 0.01
		}
		return 0
	}
	first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return r.fields == s.width })
	alike, unsplit := 0, 0
	for _, r := range s.rows[first:] {
		if r.fields == s.width && !r.badQuotes {
			alike++
		} else if r.fields == 1 {
			unsplit++
		}
	}
	score := 1 + float64(alike-unsplit)/float64(len(s.rows))
	if s.rows[0].fields > 1 {
		score += 0.25
	}
	return score
}

// sniff settles the file's dialect and names.
func (f *file) sniff(hint byte) (layout textfile.Layout, err error) {
	text, at, err := f.firstLines()
	if err != nil {
		return layout, err
	}
	opts := f.source.Options
	given, err := opts.DelimiterByte()
	if err != nil {
		return layout, err
	}
	// Excel's way to name the delimiter.
	if line, _, _ := bytes.Cut(text[at:], []byte{f.newline}); len(bytes.TrimRight(line, "\r")) == len("sep=;") && bytes.HasPrefix(line, []byte("sep=")) {
		if at += len(line) + 1; given == 0 {
			given = line[len("sep=")]
		}
	}
	s := f.chooseDialect(text, at, given, hint)
	f.dialect = s.dialect
	layout = textfile.Layout{Skip: len(text), Newline: f.newline, DecimalMark: '.'}
	if len(s.rows) > 0 {
		if layout.Skip, err = f.readHeader(s, at); err != nil {
			return layout, err
		}
	}
	layout.FirstLine = lineAt(text, layout.Skip, f.newline)
	if opts.DecimalMark != "" {
		layout.DecimalMark = opts.DecimalMark[0]
	} else if f.delimiter == ';' || f.delimiter == '\t' {
		layout.DecimalMark = newSample(f.dialect, text, layout.Skip, markRows).decimalMark()
	}
	return layout, nil
}

func lineAt(text []byte, at int, newline byte) int64 {
	return 1 + int64(bytes.Count(text[:at], []byte{newline}))
}

// firstLines returns enough whole lines to sniff, and the offset after those to be skipped.
// It sets the file's newline.
func (f *file) firstLines() (text []byte, at int, err error) {
	for size := firstHead; ; size *= 4 {
		head, complete, err := f.source.Head(min(size, format.MaxRowBytes+firstHead))
		if err != nil {
			return nil, 0, err
		}
		at, f.newline = textfile.MarkBytes(head), newlineOf(head)
		if text = head[:bytes.LastIndexByte(head, f.newline)+1]; complete && len(text) < len(head) {
			text = append(slices.Clip(head), f.newline)
		}
		at = min(at, len(text))
		if skip := f.source.Options.SkipLines; skip != nil {
			for skipped := 0; skipped < *skip && at < len(text); skipped++ {
				at += bytes.IndexByte(text[at:], f.newline) + 1
			}
		}
		content := bytes.TrimLeft(text[at:], "\r\n")
		lines := bytes.Count(content, []byte{f.newline})
		switch {
		case complete, lines >= sampleRows/4, lines > 0 && size >= 16*firstHead:
			return text, at, nil
		case size > format.MaxRowBytes:
			return nil, 0, f.source.RowTooLong(lineAt(text, len(text), f.newline))
		}
	}
}

// newlineOf returns CR if that alone ends the first line that is not within quotes, and else LF.
func newlineOf(head []byte) byte {
	quoted := false
	for i, c := range head {
		switch {
		case c == '"':
			quoted = !quoted
		case c == '\n' && !quoted:
			return '\n'
		case c == '\r' && !quoted:
			if rest := bytes.TrimLeft(head[i:], "\r"); len(rest) > 0 && rest[0] == '\n' || bytes.Count(head, []byte{'\n'}) > bytes.Count(head, []byte{'\r'}) {
				return '\n'
			}
			return '\r'
		}
	}
	if bytes.IndexByte(head, '\n') < 0 && bytes.IndexByte(head, '\r') >= 0 {
		return '\r'
	}
	return '\n'
}

func (f *file) chooseDialect(text []byte, at int, given, hint byte) *sample {
	read := func(delimiter byte, rows int) *sample {
		d := dialect{delimiter: delimiter, newline: f.newline, noQuotes: f.source.Options.NoQuotes}
		s := newSample(d, text, at, rows)
		if delimiter != ' ' && s.mayBePadded() {
			spaced := d
			spaced.padded = true
			if padded := newSample(spaced, text, at, rows); padded.alwaysPadded() {
				return padded
			}
		}
		// Many programs write tabs and never quote.
		if delimiter == '\t' && slices.ContainsFunc(s.rows, func(r sampleRow) bool { return r.badQuotes && !r.unclosed }) {
			d.noQuotes = true
			if plain := newSample(d, text, at, rows); plain.neverQuotes() {
				return plain
			}
		}
		return s
	}
	if given != 0 {
		return read(given, sampleRows)
	}
	if s := read(hint, plainRows); s.isPlain() {
		return s
	}
	best := read(hint, sampleRows)
	first := text[at:]
	if len(best.rows) > 0 {
		first = text[at:best.rows[len(best.rows)-1].next]
	}
	for _, delimiter := range delimiters {
		if delimiter == hint || bytes.IndexByte(first, delimiter) < 0 {
			continue
		}
		if s := read(delimiter, sampleRows); s.score() > best.score() || s.score() == best.score() && s.score() > 0 && best.delimiter == ',' {
			best = s
		}
	}
	return best
}

// isPlain reports whether the rows are alike, and the first is a header that only this delimiter splits.
func (s *sample) isPlain() bool {
	if len(s.rows) == 0 || s.width < 2 || s.padded || s.delimiter == '\t' {
		return false
	}
	header := s.text[s.rows[0].start:s.rows[0].next]
	return !slices.ContainsFunc(s.rows, func(r sampleRow) bool { return r.fields != s.width || r.badQuotes }) &&
		!slices.ContainsFunc(delimiters, func(d byte) bool { return d != s.delimiter && bytes.IndexByte(header, d) >= 0 }) &&
		!slices.ContainsFunc(s.cells(s.rows[0]), func(name string) bool { return kindOf(name) != word || name[0] == '#' })
}

// mayBePadded reports whether a space follows the first delimiter of some row.
func (s *sample) mayBePadded() bool {
	return slices.ContainsFunc(s.rows, func(r sampleRow) bool { return len(r.bounds) > 2 && s.text[r.bounds[2]+1] == ' ' })
}

// alwaysPadded reports whether spaces stand before every unquoted field but a row's first.
func (s *sample) alwaysPadded() bool {
	spaces := 0
	for _, r := range s.rows {
		for i := 2; i < len(r.bounds) && s.text[r.start] != '#'; i += 2 {
			switch before, end := r.bounds[i], r.bounds[i+1]; {
			case s.text[before] == ' ':
				spaces++
			case end > before+1 && s.text[before+1] != '"':
				return false
			}
		}
	}
	return spaces > 0
}

// neverQuotes reports whether the rows are alike without quoting, and most quotes are not around a field.
func (s *sample) neverQuotes() bool {
	around, within := 0, 0
	for _, r := range s.rows {
		if r.fields != s.width {
			return false
		}
		for _, cell := range s.cells(r) {
			if len(cell) > 1 && cell[0] == '"' && cell[len(cell)-1] == '"' {
				around++
			} else if strings.Contains(cell, `"`) {
				within++
			}
		}
	}
	return within > around
}

// decimalMark returns the mark that more numbers need. 1,234 and 1.234 speak for neither.
// Between tabs, where 1,2 may well be a list, commas need a longer fraction and no rival.
func (s *sample) decimalMark() byte {
	var commas, longFractions, points, doubtfulPoints int
	for _, r := range s.rows {
		if bytes.IndexByte(s.text[r.start:r.next], ',') < 0 && bytes.IndexByte(s.text[r.start:r.next], '.') < 0 {
			continue
		}
		for i := range len(r.bounds) / 2 {
			cell := s.cell(r, i)
			if !strings.ContainsAny(cell, ",.") {
				continue
			}
			n, _, withComma := textvalue.ParseLocalNumber(cell, ',')
			_, _, withPoint := textvalue.ParseLocalNumber(cell, '.')
			if withComma && !withPoint && strings.Contains(cell, ",") {
				if commas++; n.Scale > 1 || n.WholeDigits() == 0 || strings.HasSuffix(cell, ",0") {
					longFractions++
				}
			} else if withPoint && !withComma {
				points++
			} else if withPoint && !strings.Contains(cell, ",") {
				doubtfulPoints++
			}
		}
	}
	// With commas for the mark, 1.234 is in doubt, and so is not read as either number.
	if s.delimiter == ';' && (commas > points || points == 0 && doubtfulPoints > 0) || longFractions > 0 && points == 0 {
		return ','
	}
	return '.'
}
