package csv

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"ingest/internal/format/textfile"
)

// Spreadsheets add rows of units and of totals. Taken as data, one turns numbers into text and the
// other doubles every sum, so they are bad rows. Each rule is narrow, as it must not refuse real data.

var (
	totalWords   = []string{"total", "totals", "grand total", "sum", "summe", "gesamt"}
	missingWords = []string{"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", `\n`}
)

// looksLikeUnits reports whether a row has words above numbers, and leaves the other columns empty.
func (s *sample) looksLikeUnits(at int, nulls []string) bool {
	if at+2 >= len(s.rows) || s.rows[at].fields != s.width || s.cell(s.rows[at], 0) != "" {
		return false
	}
	units := 0
	for field, cell := range s.cells(s.rows[at]) {
		if slices.Contains(missingWords, strings.ToLower(cell)) || slices.Contains(nulls, cell) {
			continue
		} else if kindOf(cell) != word || s.kindBelow(at, field) != numeral {
			return false
		}
		units++
	}
	return units > 0
}

// totalsAt returns the offset of the file's last row, if the block has it and it is a word such as Total and then
// nothing but numbers. Otherwise it returns -1.
func (f *file) totalsAt(b *textfile.Block) int {
	if !b.Final || !f.guesses || len(f.names) < 2 {
		return -1
	}
	s, last := sample{dialect: f.dialect, text: b.Data[:b.End]}, sampleRow{}
	content := bytes.TrimRight(s.text[b.Start:], " \r\n"+string(f.delimiter))
	if len(content) == 0 {
		return -1
	}
	at := b.Start + bytes.LastIndexByte(content, f.newline) + 1
	last.row, last.bounds = f.split(s.text, at, len(f.names), make([]uint32, 0, 2*len(f.names)))
	label, numbers := false, 0
	for field := range len(last.bounds) / 2 {
		switch cell := s.cell(last, field); {
		case cell == "":
		case !label && slices.Contains(totalWords, strings.ToLower(strings.TrimSuffix(cell, ":"))):
			label = true
		case label && kindOf(cell) == numeral:
			numbers++
		default:
			return -1
		}
	}
	if numbers == 0 {
		return -1
	}
	return at
}

// remarkFault says why the row at an offset of a block, and on a line, is no data, or returns "".
func (w *window) remarkFault(start int, line int64) string {
	what := "units"
	if start == w.totalsAt {
		what = "totals"
	} else if line != w.file.unitsLine {
		return ""
	}
	return fmt.Sprintf("the row seems to hold %s, not data; set it aside with --on-bad-row quarantine, or load it with --skip-lines %d",
		what, w.file.headerLine-1)
}
