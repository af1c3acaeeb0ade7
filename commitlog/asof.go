package commitlog

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// checkPast makes sure that a snapshot of an earlier time has all the files that the table had then.
func (s *Snapshot) checkPast(ctx context.Context, head *Head, timeline []Instant) error {
	l, asOf := s.log, s.opts.AsOf
	onlyOurs := l.owned() && head.Adopted == "" && !slices.ContainsFunc(timeline, Instant.isForeignWrite)
	if onlyOurs && s.Instant != "" && asOf >= max(head.Cleaning, head.Archived) {
		return nil
	}
	history, err := l.History(ctx)
	if err != nil {
		return err
	}
	gone := fmt.Errorf("%s cannot be read as of %s: %w; `ingest config` sets how long they are kept", l.store.URL(), asOf, ErrFilesGone)
	if partial, err := l.hasUnreadArchive(ctx); err != nil {
		return err
	} else if partial && (s.Instant == "" || slices.ContainsFunc(history, func(e Entry) bool { return e.retains > asOf })) {
		return gone
	}

	past := filter(history, func(e Entry) bool { return s.Committed(e.Instant) && hudi.Action(e.Action).ChangesRows() })
	if len(past) == 0 {
		return fmt.Errorf("%s has no commit as old as %s; `ingest log` lists its commits", l.store.URL(), asOf)
	}
	missing := map[fileGroup]DataFile{}
	for _, entry := range past {
		for _, file := range entry.Files {
			missing[groupOf(file)] = file
		}
		for partition, ids := range entry.Replaced {
			for _, id := range ids {
				delete(missing, fileGroup{partition, id})
			}
		}
	}
	for _, file := range s.Files {
		if missing[groupOf(file)].Instant == file.Instant {
			delete(missing, groupOf(file))
		}
	}
	maps.DeleteFunc(missing, func(_ fileGroup, file DataFile) bool { return !within(s.opts.Partitions, file) })
	if len(missing) > 0 {
		return gone
	}
	for _, entry := range slices.Backward(past) {
		if entry.Instant <= s.Instant {
			break
		}
		if entry.avroSchema != "" { // the newest commit of that time is in the archive
			s.Instant = entry.Instant
			s.Schema, err = hudi.ArrowSchema(entry.avroSchema)
			return err
		}
	}
	return nil
}

// hasUnreadArchive reports whether part of the history is in the archive of table versions 8 and 9.
func (l *Log) hasUnreadArchive(ctx context.Context) (bool, error) {
	for _, err := range l.store.List(ctx, storage.ListOptions{Prefix: l.properties.TimelineFolder + "history/"}) {
		return err == nil, err
	}
	return false, nil
}
