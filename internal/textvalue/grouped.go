package textvalue

import "strings"

// Grouping tells how a numeral sets off its thousands.
type Grouping uint8

const (
	// Ungrouped is 1234.5.
	Ungrouped Grouping = iota
	// MaybeGrouped is 1,234, which could also be a fraction or a list.
	MaybeGrouped
	// Grouped is 1,234.5.
	Grouped
)

// groupMarks may stand between thousands, unless they are the decimal mark.
var groupMarks = []string{",", ".", " ", "'", "\u00a0", "\u202f", "\u2019"}

// ParseLocalNumber reads a numeral with the given decimal mark, whose thousands may be set off.
func ParseLocalNumber(s string, mark byte) (n Number, grouping Grouping, ok bool) {
	if rest, typeset := strings.CutPrefix(s, "\u2212"); typeset {
		s = "-" + rest
	}
	if mark == '.' || !strings.Contains(s, ".") {
		plain := s
		if mark != '.' {
			plain = strings.Replace(s, string(mark), ".", 1)
		}
		if n, ok = ParseNumber(plain); ok {
			return n, Ungrouped, true
		}
	}
	rest, negative := strings.CutPrefix(s, "-")
	lead, rest := cutDigits(rest)
	if lead == "" || len(lead) > 3 || lead[0] == '0' {
		return n, Ungrouped, false
	}
	for _, between := range groupMarks {
		if between[0] != mark && strings.HasPrefix(rest, between) {
			return parseGroups(negative, lead, rest, between, mark)
		}
	}
	return n, Ungrouped, false
}

func parseGroups(negative bool, lead, rest, between string, mark byte) (Number, Grouping, bool) {
	var plain strings.Builder
	if negative {
		plain.WriteByte('-')
	}
	plain.WriteString(lead)
	for strings.HasPrefix(rest, between) {
		var group string
		if group, rest = cutDigits(rest[len(between):]); len(group) != 3 {
			return Number{}, Ungrouped, false
		}
		plain.WriteString(group)
	}
	grouping := MaybeGrouped
	if len(between) > 1 { // typeset marks have no other use
		grouping = Grouped
	}
	if rest != "" {
		fraction, after := cutDigits(rest[1:])
		if rest[0] != mark || fraction == "" || after != "" {
			return Number{}, Ungrouped, false
		}
		plain.WriteString("." + fraction)
		grouping = Grouped
	}
	n, ok := ParseNumber(plain.String())
	return n, grouping, ok
}
