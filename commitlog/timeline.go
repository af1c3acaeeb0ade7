package commitlog

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// Instant is one action in the active timeline, in the furthest state seen.
type Instant struct {
	Time     string
	Action   hudi.Action
	State    hudi.State
	Modified time.Time // when it reached that state, by the store's clock
	// Foreign is set if its files' names show that another engine wrote it.
	Foreign bool

	completedKey string
	pendingKeys  []string
}

// Completed reports whether the instant is published.
func (i Instant) Completed() bool { return i.State == hudi.Completed }

// IsCommit reports whether the instant is a published commit or replacecommit.
func (i Instant) IsCommit() bool { return i.Completed() && i.Action.ChangesRows() }

// IsWrite reports whether the instant is a writer's published commit, and not the table's own upkeep.
func (i Instant) IsWrite() bool {
	return i.IsCommit() && (i.Foreign || kindOf(i.Time) != markerKind && kindOf(i.Time) != clusterKind)
}

func (i Instant) isForeignWrite() bool { return i.Foreign && i.IsCommit() }

// Rewrites reports whether the instant is of a kind that can replace files or give them new versions.
func (i Instant) Rewrites() bool {
	return i.Action == hudi.Replace || i.Action == hudi.Commit && (i.Foreign || kindOf(i.Time) == editKind)
}

func timelineKey(instant string, action hudi.Action, state hudi.State) string {
	return hudi.MetaFolder + hudi.TimelineFile{Time: instant, Action: action, State: state}.Name()
}

// published is how a listing would show one of our instants once it is completed.
func published(instant string) Instant {
	action := kindOf(instant).action
	return Instant{Time: instant, Action: action, State: hudi.Completed, completedKey: timelineKey(instant, action, hudi.Completed)}
}

// Instants yields the active timeline above after, oldest first. It lists no further than it is read.
func (l *Log) Instants(ctx context.Context, after string) iter.Seq2[Instant, error] {
	folder := l.properties.TimelineFolder
	opts := storage.ListOptions{Prefix: folder, Shallow: true}
	if after != "" {
		opts.After = folder + after + "~"
	}
	return func(yield func(Instant, error) bool) {
		var same []Instant // of one time: a savepoint shares its commit's
		flush := func() bool {
			stopped := slices.ContainsFunc(same, func(instant Instant) bool { return !yield(instant, nil) })
			same = same[:0]
			return !stopped
		}
		for object, err := range l.store.List(ctx, opts) {
			if err != nil {
				yield(Instant{}, err)
				return
			}
			file, ok := hudi.ParseTimelineFile(strings.TrimPrefix(object.Key, folder))
			if !ok {
				continue
			}
			if len(same) > 0 && same[0].Time != file.Time && !flush() {
				return
			}
			at := slices.IndexFunc(same, func(instant Instant) bool { return instant.Action == file.Action })
			if at < 0 {
				at, same = len(same), append(same, Instant{Time: file.Time, Action: file.Action})
			}
			same[at].add(file.State, object)
		}
		flush()
	}
}

func (i *Instant) add(state hudi.State, object storage.Info) {
	if state >= i.State {
		i.State, i.Modified = state, object.Modified
	}
	if state == hudi.Completed {
		i.completedKey = object.Key
	} else {
		i.pendingKeys = append(i.pendingKeys, object.Key)
	}
	// We write no inflight file, no empty requested file, and each action only at its own times.
	i.Foreign = i.Foreign || state == hudi.Inflight || state == hudi.Requested && object.Size == 0 || kindOf(i.Time).action != i.Action
}

// Timeline returns the active timeline, oldest first.
func (l *Log) Timeline(ctx context.Context) ([]Instant, error) { return l.TimelineAfter(ctx, "") }

// TimelineAfter returns the instants of the active timeline above after.
func (l *Log) TimelineAfter(ctx context.Context, after string) ([]Instant, error) {
	var instants []Instant
	for instant, err := range l.Instants(ctx, after) {
		if err != nil {
			return nil, err
		}
		instants = append(instants, instant)
	}
	return instants, nil
}

// justBefore returns the instant time that precedes one, or none if that is no time.
func justBefore(instant string) string {
	at, err := hudi.InstantTime(instant)
	if err != nil {
		return ""
	}
	return hudi.InstantAt(at.Add(-time.Millisecond))
}

// filter returns the elements of all for which keep holds.
func filter[T any](all []T, keep func(T) bool) (kept []T) {
	for _, element := range all {
		if keep(element) {
			kept = append(kept, element)
		}
	}
	return kept
}
