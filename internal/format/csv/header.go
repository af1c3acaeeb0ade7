package csv

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format"
	"ingest/internal/format/column"
	"ingest/internal/format/jsonlex"
	"ingest/internal/schema"
	"ingest/internal/textvalue"
)

// readHeader sets the file's names, and returns the offset of its first row of data.
func (f *file) readHeader(s *sample, start int) (int, error) {
	opts, at := f.source.Options, 0
	guess := opts.SkipLines == nil && !opts.NoHeader
	if guess {
		at = s.headerRow()
	}
	header := s.rows[at]
	f.headerLine = lineAt(s.text, header.start, f.newline)
	f.quotesAlways = s.text[header.start] == '"' || opts.NoHeader
	refuse := func(reason string, args ...any) (int, error) {
		return 0, fmt.Errorf("%s, line %d: %s", f.source.Input.Origin.Name, f.headerLine, fmt.Sprintf(reason, args...))
	}
	switch raw := string(s.text[header.start:header.next]); {
	case strings.Contains(raw, "\x00") && (!opts.NoHeader || strings.Count(raw, "\x00") > len(raw)/4):
		return refuse("this is not text, or it is UTF-16 without a byte order mark; check --format, or give --encoding utf-16le")
	case header.fields > format.MaxColumns:
		return 0, f.source.TooManyColumns()
	case opts.NoHeader:
		f.nameByPosition(s)
		if len(f.names) == 1 {
			return start, nil
		}
		return header.start, nil
	case !utf8.ValidString(raw):
		return refuse(jsonlex.NotUTF8)
	case header.badQuotes:
		return refuse(column.BadQuotes)
	case guess && s.looksLikeData(at):
		return refuse("this looks like data, not like the names of columns; give --no-header, or --skip-lines %d if it is the header", f.headerLine-1)
	case guess && s.looksLikeGroups(at):
		return refuse("the header seems to take two rows; give --skip-lines %d to use the second, or --skip-lines %d to use this one",
			lineAt(s.text, s.rows[at+1].start, f.newline)-1, f.headerLine-1)
	}
	if f.guesses = guess; guess && s.looksLikeUnits(at+1, opts.Null) {
		f.unitsLine = lineAt(s.text, s.rows[at+1].start, f.newline)
	}
	for _, name := range s.cells(header) {
		f.names = append(f.names, strings.Clone(name))
	}
	for f.required = len(f.names); f.required > 1 && f.names[f.required-1] == ""; {
		f.required--
	}
	if s.width == len(f.names)+1 && s.endsEmpty(at+1) {
		f.names = append(f.names, "")
	}
	return header.next, nil
}

// endsEmpty reports whether the rows from one on all end with a delimiter.
func (s *sample) endsEmpty(from int) bool {
	return !slices.ContainsFunc(s.rows[from:], func(r sampleRow) bool { return r.fields != s.width || s.cell(r, s.width-1) != "" })
}

func positionalName(field int) string { return "column_" + strconv.Itoa(field+1) }

func (f *file) nameByPosition(s *sample) {
	f.required = max(1, s.width)
	if s.rows[0].fields != s.width {
		f.headerLine = lineAt(s.text, s.rows[max(0, slices.IndexFunc(s.rows, func(r sampleRow) bool { return r.fields == s.width }))].start, f.newline)
	}
	for field := range f.required {
		f.names = append(f.names, positionalName(field))
	}
	if f.required > 1 && s.endsEmpty(0) {
		f.required--
	}
	if declared := f.source.Options.Declared; declared != nil {
		f.names = f.byPosition(declared.Fields())
	}
}

// byPosition names the fields of a file without a header after columns, if there is one for each
// and none has a field's name already.
func (f *file) byPosition(columns []arrow.Field) []string {
	if len(columns) < f.required || len(columns) > len(f.names) || slices.Max(schema.Match(columns, f.names)) >= 0 {
		return f.names
	}
	return append(schema.OriginalNames(columns), f.names[len(columns):]...)
}

// kind is what a cell looks like.
type kind uint8

const (
	empty kind = iota
	word
	numeral
	date
)

func kindOf(cell string) kind {
	if cell == "" {
		return empty
	}
	if last := cell[len(cell)-1]; cell[0] > '9' && cell[0] < utf8.RuneSelf && (last > '9' || strings.IndexByte(cell, ' ') < 0) {
		return word // most names, quickly
	}
	if _, ok := textvalue.ParseMoment(cell); ok {
		return date
	}
	for _, mark := range []byte{'.', ','} {
		if _, _, ok := textvalue.ParseLocalNumber(cell, mark); ok {
			return numeral
		}
	}
	return word
}

// kindBelow returns the kind that the values of a field share in the rows after one, or word.
func (s *sample) kindBelow(at, field int) kind {
	shared := empty
	for _, r := range s.rows[at+1:] {
		switch k := kindOf(s.cell(r, field)); {
		case r.fields != s.width || k == empty:
		case k == word || shared != empty && k != shared:
			return word
		default:
			shared = k
		}
	}
	return shared
}

// namesValues reports whether a row is all words, and one of them is above numbers or dates.
func (s *sample) namesValues(at int) bool {
	if !s.allWords(at) {
		return false
	}
	for field, cell := range s.cells(s.rows[at]) {
		if cell != "" && s.kindBelow(at, field) > word {
			return true
		}
	}
	return false
}

func (s *sample) allWords(at int) bool {
	return !slices.ContainsFunc(s.cells(s.rows[at]), func(cell string) bool { return kindOf(cell) > word })
}

func (s *sample) filled(at int) (count int) {
	for _, cell := range s.cells(s.rows[at]) {
		if cell != "" {
			count++
		}
	}
	return count
}

// headerRow returns the first row that is not a title. As rows above it are left out,
// it is not the very first only on good evidence.
func (s *sample) headerRow() int {
	onlyTitles := true // a comment, or one cell at the start of its line
	for at, r := range s.rows {
		if s.isComment(at) {
			continue
		}
		short := r.fields < s.width-1 || r.fields == s.width-1 && !s.endsEmpty(at+1)
		if filled := s.filled(at); short || filled < 2 {
			onlyTitles = onlyTitles && filled == 1 && s.cell(r, 0) != ""
			continue
		}
		if at == 0 {
			break
		}
		doubleSpaced := at+1 < len(s.rows) && s.rows[at+1].afterBlank
		setOff := r.afterBlank && !doubleSpaced || s.isComment(at-1)
		if s.namesValues(at) || setOff && (onlyTitles || s.allWords(at)) {
			return at
		}
		break
	}
	return 0
}

// isComment reports whether a row starts with # and is not the header.
func (s *sample) isComment(at int) bool {
	r := s.rows[at]
	if s.text[r.start] != '#' || at+1 == len(s.rows) || s.width < 2 {
		return false
	}
	return r.fields != s.width || s.namesValues(at+1)
}

// looksLikeData reports whether a row has numbers or dates wherever the rows below it do.
// Years, and the numbers from zero that pandas writes, are names.
func (s *sample) looksLikeData(at int) bool {
	alike, years, counted := 0, true, true
	for field, cell := range s.cells(s.rows[at]) {
		k := kindOf(cell)
		if k == empty || k == word && at+1 < len(s.rows) && kindOf(s.cell(s.rows[at+1], field)) == word {
			continue
		}
		if below := s.kindBelow(at, field); below > word && k != below {
			return false
		} else if below > word {
			n, err := strconv.Atoi(cell)
			years, counted = years && isYear(cell) && !isYear(s.cell(s.rows[at+1], field)), counted && err == nil && n == alike
			alike++
		}
	}
	return !years && (alike == 1 || !counted)
}

func isYear(cell string) bool {
	n, err := strconv.Atoi(cell)
	return err == nil && 1800 <= n && n <= 2200
}

// looksLikeGroups reports whether a row has gaps, and the next names every column.
func (s *sample) looksLikeGroups(at int) bool {
	if at+2 >= len(s.rows) || s.rows[at].fields != s.width || !slices.Contains(s.cells(s.rows[at])[1:], "") {
		return false
	}
	return s.filled(at+1) == s.width && s.namesValues(at+1)
}
