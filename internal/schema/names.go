package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/text/unicode/norm"
)

const reservedPrefix = "_hoodie_"

// SafeNames gives every field, nested ones too, a name that Hudi accepts and that no sibling has in
// any letter case. A renamed field keeps its OriginalName. A schema that is safe stays as it is.
func SafeNames(s *arrow.Schema) *arrow.Schema {
	return arrow.NewSchema(safeNames(s.Fields(), 0), nil)
}

// safeNames renames fields in place, except for the first settled ones.
func safeNames(fields []arrow.Field, settled int) []arrow.Field {
	taken := make(map[string]bool, len(fields))
	var pending []int // names that are fine as they are go first, so that a renamed field never takes one
	for i, f := range fields {
		if key := strings.ToLower(f.Name); i < settled || !taken[key] && safeName(f.Name, i) == f.Name {
			taken[key] = true
		} else {
			pending = append(pending, i)
		}
		if i >= settled {
			fields[i].Type = safeNamesWithin(f.Type)
		}
	}
	suffixes := map[string]int{}
	for _, i := range pending {
		original := OriginalName(fields[i])
		stem := safeName(original, i)
		name := stem
		for taken[strings.ToLower(name)] {
			suffixes[stem]++
			name = strings.TrimSuffix(stem, "_") + "_" + strconv.Itoa(suffixes[stem]+1)
			name = safeName(name, i)
		}
		taken[strings.ToLower(name)] = true
		fields[i].Name = name
		fields[i] = WithOriginalName(fields[i], original)
	}
	return fields
}

func safeNamesWithin(t arrow.DataType) arrow.DataType {
	children := Children(t)
	if t.ID() == arrow.STRUCT {
		return WithChildren(t, safeNames(children, 0))
	}
	for i := range children {
		children[i].Type = safeNamesWithin(children[i].Type)
	}
	return WithChildren(t, children)
}

// safeName spells name in ASCII letters, digits and underscores. Accents are dropped, a letter or
// digit of another script becomes its code point, and each run of anything else one underscore.
func safeName(name string, position int) string {
	var safe strings.Builder
	gap, afterASCII := false, false
	for _, r := range norm.NFD.String(name) {
		mark := unicode.IsMark(r)
		switch {
		case isNameRune(r):
			if gap {
				safe.WriteByte('_')
			}
			safe.WriteRune(r)
			gap, afterASCII = false, true
		case mark && afterASCII:
		case mark || unicode.IsLetter(r) || unicode.IsNumber(r):
			if safe.Len() > 0 {
				safe.WriteByte('_')
			}
			fmt.Fprintf(&safe, "u%04x", r)
			gap, afterASCII = true, false
		default:
			gap, afterASCII = true, false
		}
	}
	switch spelled := safe.String(); {
	case spelled == "":
		return "column_" + strconv.Itoa(position+1)
	case '0' <= spelled[0] && spelled[0] <= '9':
		return "_" + spelled
	case strings.HasPrefix(strings.ToLower(spelled), reservedPrefix):
		return "source" + spelled
	default:
		return spelled
	}
}

func isNameRune(r rune) bool {
	return r == '_' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}

// OriginalNames returns the OriginalName of each field.
func OriginalNames(fields []arrow.Field) []string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = OriginalName(f)
	}
	return names
}

// DisplayNames returns the distinct names that people know the fields by:
// the original one, unless it is empty or an earlier field has it too.
func DisplayNames(fields []arrow.Field) []string {
	names := OriginalNames(fields)
	seen := make(map[string]bool, len(names))
	for i, name := range names {
		if name == "" || seen[name] {
			names[i] = fields[i].Name
		}
		seen[name] = true
	}
	return names
}

// Match returns, for each of an input's column names, the index of its field in target, or -1.
// No field is matched twice. In order of preference, a name matches an original name (the second of
// two equal names the second such field), a safe name, and either in another letter case if that
// leaves no choice.
func Match(target []arrow.Field, names []string) []int {
	m := matcher{target: target, found: slices.Repeat([]int{-1}, len(names)), taken: make([]bool, len(target)), left: min(len(names), len(target))}
	// The usual case, names in the order of the fields, needs no map.
	for i := 0; m.left > 0 && OriginalName(target[i]) == names[i]; i++ {
		m.found[i], m.taken[i], m.left = i, true, m.left-1
	}
	m.pair(OriginalName, func(i int) string { return names[i] }, true)
	m.pair(func(f arrow.Field) string { return f.Name }, func(i int) string { return names[i] }, true)
	m.pairRepeats(names)
	folded := func(i int) string { return fold(names[i]) }
	m.pair(func(f arrow.Field) string { return fold(OriginalName(f)) }, folded, false)
	m.pair(func(f arrow.Field) string { return fold(f.Name) }, folded, false)
	return m.found
}

// Locate is Match the other way round: for each of target, the index of its field in an input, or -1.
func Locate(input, target []arrow.Field) []int {
	found := slices.Repeat([]int{-1}, len(target))
	for source, at := range Match(target, OriginalNames(input)) {
		if at >= 0 {
			found[at] = source
		}
	}
	return found
}

// LocateStored is Locate for the fields of a data file. There only safe names count:
// one column's may be the original name of another.
func LocateStored(stored, target []arrow.Field) []int {
	bare := make([]arrow.Field, len(target))
	for i, f := range target {
		bare[i] = NewField(f.Name, f.Type)
	}
	return Locate(stored, bare)
}

// Displayed returns s as it is shown outside a table: with DisplayNames at every depth, and no metadata.
func Displayed(s *arrow.Schema) *arrow.Schema { return arrow.NewSchema(displayed(s.Fields()), nil) }

func displayed(fields []arrow.Field) []arrow.Field {
	for i, name := range DisplayNames(fields) {
		fields[i] = NewField(name, WithChildren(fields[i].Type, displayed(Children(fields[i].Type))))
	}
	return fields
}

// Find returns the index of the field that a user's name means, or -1.
func Find(fields []arrow.Field, name string) int { return Match(fields, []string{name})[0] }

func fold(name string) string { return strings.ToLower(norm.NFC.String(name)) }

type matcher struct {
	target []arrow.Field
	found  []int
	taken  []bool
	left   int // the most pairs still to find
}

// pair matches the remaining names and fields that have equal keys: in order, or else only where
// there is one of each.
func (m *matcher) pair(fieldKey func(arrow.Field) string, nameKey func(int) string, inOrder bool) {
	if m.left == 0 {
		return
	}
	free := make(map[string][]int, len(m.target))
	for i, f := range m.target {
		if !m.taken[i] {
			key := fieldKey(f)
			free[key] = append(free[key], i)
		}
	}
	rivals := map[string]int{}
	for i, at := range m.found {
		if at < 0 && !inOrder {
			rivals[nameKey(i)]++
		}
	}
	for i, at := range m.found {
		if at >= 0 {
			continue
		}
		key := nameKey(i)
		if fields := free[key]; len(fields) > 0 && (inOrder || len(fields) == 1 && rivals[key] == 1) {
			m.found[i], m.taken[fields[0]], free[key] = fields[0], true, fields[1:]
			m.left--
		}
	}
}

// pairRepeats matches empty and repeated names by the DisplayNames that they would get.
func (m *matcher) pairRepeats(names []string) {
	if m.left == 0 {
		return
	}
	fields := make([]arrow.Field, len(names))
	for i, name := range names {
		fields[i] = NewField(name, arrow.Null)
	}
	shown := DisplayNames(safeNames(fields, 0))
	m.pair(OriginalName, func(i int) string { return shown[i] }, true)
}
