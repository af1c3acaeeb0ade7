package commitlog

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
)

// ErrOutOfReach means that the timeline cannot tell what has changed since a cursor: take a Snapshot.
var ErrOutOfReach = errors.New("the commits since then are archived, too many, or another engine's")

// FileChange is what one commit did to the set of live files.
type FileChange struct {
	Instant    string
	Clustering bool          // it changed no row
	Schema     *arrow.Schema // that it carries, if any
	Added      []DataFile    // without column statistics
	Removed    []DataFile    // known only by their names
}

// Changes returns the commits that a cursor has not seen, in an order in which they can be applied,
// and the cursor after them. It reads nothing else, and lists no data file.
func (l *Log) Changes(ctx context.Context, since Cursor) ([]FileChange, Cursor, error) {
	fresh, settled, err := l.Unseen(ctx, since)
	if err != nil {
		return nil, since, err
	}
	head, err := l.readHead(ctx)
	if err != nil {
		return nil, since, err
	}
	if head.Archived > since.through || len(fresh) > maxInstantsAtOnce || slices.ContainsFunc(fresh, Instant.isForeignWrite) {
		return nil, since, ErrOutOfReach
	}
	records, err := l.readRecords(ctx, fresh)
	if err != nil {
		return nil, since, l.explainMissing(ctx, head, err)
	}
	var changes []FileChange
	for _, r := range records {
		if r.details == nil {
			return nil, since, ErrOutOfReach
		}
		change := FileChange{Instant: r.Time, Clustering: kindOf(r.Time) == clusterKind, Added: r.files(), Removed: newestVersions(r.details.Replaces)}
		// A listing may pass a commit just before it is published, and then meet what rewrote it.
		if slices.ContainsFunc(change.Removed, since.MayHaveNew) {
			settled = min(settled, justBefore(r.Time))
			break
		}
		for i := range change.Added {
			change.Added[i].Columns = nil
		}
		if change.Schema, err = l.schemaOf(r); err != nil {
			return nil, since, err
		}
		changes, since = append(changes, change), since.With(r.Time)
	}
	since.through = max(since.through, settled)
	since.beyond = filter(since.beyond, func(instant string) bool { return instant > since.through })
	return changes, since, nil
}

// Unseen lists the commits of the active timeline that a cursor has not seen. No other commit
// will appear at or below settled.
func (l *Log) Unseen(ctx context.Context, since Cursor) (commits []Instant, settled string, err error) {
	head, err := l.readHead(ctx)
	if err != nil {
		return nil, "", err
	}
	instants, err := l.TimelineAfter(ctx, since.through)
	return filter(instants, func(i Instant) bool { return i.IsCommit() && !since.Seen(i.Time) }), head.Settled, err
}

// newestVersions picks, of all the versions of some file groups, those that were live.
func newestVersions(paths []string) []DataFile {
	newest := map[fileGroup]DataFile{}
	for _, path := range paths {
		if file, _ := parseDataFile(path); file.Instant > newest[groupOf(file)].Instant {
			newest[groupOf(file)] = file
		}
	}
	return slices.SortedFunc(maps.Values(newest), byInstantAndPath)
}

// With returns the cursor that has also seen a commit.
func (c Cursor) With(instant string) Cursor {
	if at, _ := slices.BinarySearch(c.beyond, instant); !c.Seen(instant) {
		c.beyond = slices.Insert(slices.Clip(c.beyond), at, instant)
	}
	return c
}

// Through returns the time up to which the cursor has seen every commit.
func (c Cursor) Through() string { return c.through }

// Beyond counts the later commits that it has seen.
func (c Cursor) Beyond() int { return len(c.beyond) }

// MarshalText is String.
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is ParseCursor.
func (c *Cursor) UnmarshalText(text []byte) (err error) {
	*c, err = ParseCursor(string(text))
	return err
}
