package batch

import (
	"fmt"
	"strings"
)

// shownValueRunes keeps a message readable when the value is a whole document.
const shownValueRunes = 80

// BadRowError is a row that cannot be loaded as it is.
type BadRowError struct {
	Origin *Origin
	Line   int64  // 0 if unknown
	Column string // empty if the fault is in the row as a whole
	Value  string
	Raw    string // the row as it stands in the input
	Reason string // the cause and the next step
	// Misfit means that the row is well formed, and a wider schema would hold it.
	Misfit bool
}

func (e *BadRowError) Error() string {
	var place []string
	if e.Origin != nil {
		place = append(place, e.Origin.Name)
	}
	if e.Line > 0 {
		place = append(place, e.Origin.Place(e.Line))
	}
	if e.Column != "" {
		place = append(place, fmt.Sprintf("column %q", e.Column), fmt.Sprintf("value %.*q", shownValueRunes, e.Value))
	}
	if len(place) == 0 {
		return e.Reason
	}
	return strings.Join(place, ", ") + ": " + e.Reason
}

// Reject decides the fate of a bad row: nil leaves the row out, and an error ends the work.
// It is called from many goroutines.
type Reject func(*BadRowError) error

// Row applies r to a bad row. A nil Reject ends the work.
func (r Reject) Row(bad *BadRowError) error {
	if r == nil {
		return bad
	}
	return r(bad)
}
