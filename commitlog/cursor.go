package commitlog

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"ingest/commitlog/hudi"
)

// Cursor is the set of commits whose rows a reader has had. Commits finish out of order, so it is a
// time and the commits beyond it. The zero value is the beginning.
type Cursor struct {
	through string
	beyond  []string // sorted
}

// Seen reports whether the reader has had the rows whose _hoodie_commit_time is instant.
func (c Cursor) Seen(instant string) bool {
	_, found := slices.BinarySearch(c.beyond, instant)
	return found || instant <= c.through
}

// MayHaveNew reports whether a file can hold rows that the reader has not had. A snapshot with a
// rewritten file also has the commits that its rows came from, so only the file's own instant matters.
func (c Cursor) MayHaveNew(file DataFile) bool { return !c.Seen(file.Instant) }

// Cursor returns the position of a reader that was at previous, and has now read the snapshot.
func (s *Snapshot) Cursor(previous Cursor) Cursor {
	through := s.complete
	if !s.log.owned() { // nothing fences the table: trust, as Hudi does, that instants begin in order
		through = s.Instant
	}
	for instant := range s.pending {
		if instant <= through {
			through = justBefore(instant)
		}
	}
	next := Cursor{through: max(previous.through, through, hudi.InstantAt(time.Unix(0, 0)))}
	next.beyond = filter(slices.AppendSeq(slices.Clone(previous.beyond), maps.Keys(s.commits)), func(instant string) bool { return instant > next.through })
	slices.Sort(next.beyond)
	next.beyond = slices.Compact(next.beyond)
	return next
}

// String returns the cursor as ParseCursor reads it: the time, then the steps to each later commit.
func (c Cursor) String() string {
	if c.through == "" {
		return "0"
	} else if len(c.beyond) == 0 {
		return c.through
	}
	var steps []byte
	last := instantNumber(c.through)
	for _, instant := range c.beyond {
		steps = binary.AppendUvarint(steps, instantNumber(instant)-last)
		last = instantNumber(instant)
	}
	// The count shows a cursor that was cut short.
	return fmt.Sprintf("%s.%d.%s", c.through, len(c.beyond), base64.RawURLEncoding.EncodeToString(steps))
}

// ParseCursor reads what String wrote. No text, or "0", is the beginning.
func ParseCursor(text string) (Cursor, error) {
	if text == "" || text == "0" {
		return Cursor{}, nil
	}
	through, rest, _ := strings.Cut(text, ".")
	_, encoded, _ := strings.Cut(rest, ".")
	c, last := Cursor{through: through}, instantNumber(through)
	steps, _ := base64.RawURLEncoding.DecodeString(encoded) // what is wrong with it shows below
	for step, n := binary.Uvarint(steps); n > 0 && last+step > last; step, n = binary.Uvarint(steps) {
		last, steps = last+step, steps[n:]
		c.beyond = append(c.beyond, strconv.FormatUint(last, 10))
	}
	if _, err := hudi.InstantTime(through); err != nil || c.String() != text {
		return Cursor{}, fmt.Errorf("%q is not a cursor: give 0, or what the last `cat --since` printed", text)
	}
	return c, nil
}

func instantNumber(instant string) uint64 {
	number, _ := strconv.ParseUint(instant, 10, 64) // instant times are digits
	return number
}
