// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"
)

// longestName bounds the quadratic comparison; nobody mistypes a longer name by hand.
const longestName = 128

// Hint returns `; did you mean "x"?` for the end of a message, or "" if no candidate is close.
func Hint(name string, candidates []string) string {
	if closest := Closest(name, candidates); closest != "" {
		return fmt.Sprintf("; did you mean %q?", closest)
	}
	return ""
}

// HintOrList is Hint, but lists the candidates if none is close.
func HintOrList(name string, candidates []string) string {
	if hint := Hint(name, candidates); hint != "" || len(candidates) == 0 {
		return hint
	}
	return "; choose from " + strings.Join(candidates, ", ")
}

// Closest returns the candidate that the fewest slips turn name into, or "" if none is close.
func Closest(name string, candidates []string) string {
	typed := []rune(strings.ToLower(name))
	if len(typed) > longestName {
		return ""
	}
	closest, least := "", (len(typed)+1)/3+1
	for _, candidate := range candidates {
		if len(candidate) > 2*longestName {
			continue
		}
		if slips := distance(typed, []rune(strings.ToLower(candidate))); slips < least {
			closest, least = candidate, slips
		}
	}
	return closest
}

// distance counts insertions, deletions, substitutions and swaps of neighbours.
func distance(a, b []rune) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			row[j] = min(substitution, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
