package commitlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
)

// retirement announces that the completed files of archived instants are about to be deleted.
// The store's own time of its writing starts the grace time.
type retirement struct {
	Format int `json:"format"`
	// Through is the newest instant whose outcome and pending files are gone.
	Through string `json:"through"`
	// FirstPage is the newest of them that a reader gets with its first request for the timeline.
	FirstPage string `json:"firstPage"`
}

const (
	// firstPageInstants leaves room for the folders among the 1,000 keys of a page.
	firstPageInstants = 900
	// Retire looks for the clustering of the commits that it retires in so many later replacecommits,
	// or in fewer if they lie so many instants apart.
	laterReplaces = 4
	laterInstants = 200
)

// Retire takes archived instants out of the timeline, in two steps that lie a grace time apart: time for
// a copy that is under way to land, and for an outside reader to finish its listing. It returns how long
// until another call can do more, or zero if nothing is left. It measures time by when the head was last written.
func (l *Log) Retire(ctx context.Context, grace time.Duration) (time.Duration, error) {
	head, err := l.readHead(ctx)
	if err != nil || head.Archived == "" {
		return 0, err
	}
	archived, later, err := l.listArchived(ctx, head)
	if err != nil || len(archived) == 0 {
		return 0, err
	}
	grace += time.Second // S3 gives times to the second

	var announced retirement
	data, info, err := l.store.Get(ctx, retireKey)
	if err == nil {
		err = decode(retireKey, data, &announced, &announced.Format)
	}
	if err != nil && !errors.Is(err, storage.ErrNotFound) {
		return 0, err
	}
	if slices.ContainsFunc(archived, func(i Instant) bool { return i.Completed() && i.Time <= announced.Through }) {
		if wait := grace - head.Modified.Sub(info.Modified); wait > 0 {
			return min(wait, grace), nil // the head that was read may be far older than the announcement
		}
		if archived, err = l.deleteCompleted(ctx, archived, later, announced); err != nil || len(archived) == 0 {
			return 0, err
		}
	}
	return grace, l.announce(ctx, head, archived)
}

// listArchived returns the archived instants that are still in the timeline, and the next replacecommits.
func (l *Log) listArchived(ctx context.Context, head *Head) (archived, later []Instant, err error) {
	passed := 0
	for instant, err := range l.Instants(ctx, "") {
		switch {
		case err != nil:
			return nil, nil, err
		case instant.Time <= head.Archived:
			if instant.Action != hudi.Savepoint && (instant.Completed() || !instant.Foreign) {
				archived = append(archived, instant)
			}
			continue
		case instant.Completed() && instant.Action == hudi.Replace:
			later = append(later, instant)
		}
		if passed++; len(archived) == 0 || len(later) == laterReplaces || len(later) > 0 && passed >= laterInstants || passed == maxInstantsAtOnce {
			break
		}
	}
	return archived, later, nil
}

func (l *Log) announce(ctx context.Context, head *Head, archived []Instant) error {
	if err := l.sweepFolder(ctx, head, outcomeFolder, head.Settled); err != nil {
		return err
	}
	if err := l.sweepFolder(ctx, head, declaredFolder, head.Archived); err != nil {
		return err
	}
	var pendingKeys []string
	for _, instant := range archived {
		pendingKeys = append(pendingKeys, instant.pendingKeys...)
	}
	if err := l.delete(ctx, pendingKeys...); err != nil {
		return err
	}
	firstPage := archived[min(len(archived), firstPageInstants)-1].Time
	return l.store.Put(ctx, retireKey, plainjson.Encode(retirement{formatVersion, head.Archived, firstPage}))
}

// deleteCompleted deletes what was announced, and returns the instants that are left. A reader hides
// the files of a missing commit if it sees an older one, so commits with live files go oldest first.
func (l *Log) deleteCompleted(ctx context.Context, archived, later []Instant, announced retirement) (left []Instant, err error) {
	var due []Instant
	for _, instant := range archived {
		if instant.Completed() && instant.Time <= announced.Through && len(due) < 4*maxInstantsAtOnce {
			due = append(due, instant)
		} else {
			left = append(left, instant)
		}
	}
	replaces := filter(append(slices.Clone(archived), later...), func(i Instant) bool { return i.Completed() && i.Action == hudi.Replace })
	records, err := l.readRecords(ctx, slices.Concat(due, replaces))
	if errors.Is(err, storage.ErrNotFound) {
		return nil, ErrOvertaken
	} else if err != nil {
		return nil, err
	}
	replaced := replacedBy(records[len(due):]...)
	var bulk []string
	var live []Instant
	for i, instant := range due {
		if slices.ContainsFunc(records[i].files(), func(file DataFile) bool { return !replaced[groupOf(file)] }) {
			live = append(live, instant)
		} else {
			bulk = append(bulk, instant.completedKey)
		}
	}
	if err := l.delete(ctx, bulk...); err != nil {
		return nil, err
	}
	for ; len(live) > 0 && live[0].Time <= announced.FirstPage; live = live[1:] {
		if err := l.store.Delete(ctx, live[0].completedKey); err != nil {
			return nil, err
		}
	}
	return append(live, left...), nil
}
