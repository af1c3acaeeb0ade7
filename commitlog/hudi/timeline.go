// Package hudi holds the names and bytes of an Apache Hudi copy-on-write table. It does no I/O.
//   - What it writes is table version 6.
//   - It reads versions 6, 8 and 9, and passes over fields that it does not know.
package hudi

import (
	"fmt"
	"strings"
	"time"
)

// Action is the kind of an instant.
type Action string

// The actions that a copy-on-write reader or writer must tell apart.
const (
	Commit    Action = "commit"
	Replace   Action = "replacecommit"
	Clean     Action = "clean"
	Savepoint Action = "savepoint"
)

// ChangesRows reports whether instants of this action add or replace data files.
func (a Action) ChangesRows() bool { return a == Commit || a == Replace }

// State is how far an instant has come.
type State int

// The states, in order.
const (
	Requested State = iota
	Inflight
	Completed
)

const (
	secondsLayout = "20060102150405"
	instantLength = len(secondsLayout) + 3
)

// InstantAt returns the instant time for t: yyyyMMddHHmmssSSS in UTC. Instant times compare as strings.
func InstantAt(t time.Time) string {
	return strings.Replace(t.UTC().Format(secondsLayout+".000"), ".", "", 1)
}

// InstantTime is the inverse of InstantAt. It also takes the 14 digits of old tables.
func InstantTime(instant string) (time.Time, error) {
	if isInstant(instant) {
		seconds, millis := instant[:len(secondsLayout)], (instant + "000")[len(secondsLayout):instantLength]
		if t, err := time.Parse(secondsLayout+".000", seconds+"."+millis); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not an instant time such as 20250301083000123", instant)
}

func isInstant(text string) bool {
	return (len(text) == instantLength || len(text) == len(secondsLayout)) &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// TimelineFile is what the name of a file in the timeline says.
type TimelineFile struct {
	Time   string
	Action Action
	State  State
}

// Name is the file's name in a version 6 table.
func (f TimelineFile) Name() string {
	switch {
	case f.State == Completed:
		return f.Time + "." + string(f.Action)
	case f.State == Requested:
		return f.Time + "." + string(f.Action) + ".requested"
	case f.Action == Commit:
		return f.Time + ".inflight"
	default:
		return f.Time + "." + string(f.Action) + ".inflight"
	}
}

// ParseTimelineFile reads a name in any table version. Other files give false.
func ParseTimelineFile(name string) (TimelineFile, bool) {
	times, suffix, _ := strings.Cut(name, ".")
	instant, _, _ := strings.Cut(times, "_") // versions 8 and 9 add the completion time
	if !isInstant(instant) {
		return TimelineFile{}, false
	}
	if suffix == "inflight" {
		return TimelineFile{instant, Commit, Inflight}, true
	}
	action, state, _ := strings.Cut(suffix, ".")
	file := TimelineFile{Time: instant, Action: Action(action)}
	switch file.Action {
	case "clustering": // completes as a replacecommit
		file.Action = Replace
	case Commit, Replace, Clean, Savepoint, "rollback", "restore", "indexing", "deltacommit", "compaction", "logcompaction":
	default:
		return TimelineFile{}, false
	}
	switch state {
	case "requested":
		file.State = Requested
	case "inflight":
		file.State = Inflight
	case "":
		file.State = Completed
	default:
		return TimelineFile{}, false
	}
	return file, true
}
