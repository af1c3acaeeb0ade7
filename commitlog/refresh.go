package commitlog

import (
	"context"
	"errors"
	"maps"
	"slices"
)

// Refresh returns the present snapshot of the same partitions. It reads only the commits since s,
// if it can, and does not bring Unused up to date. s must not be used again.
func (s *Snapshot) Refresh(ctx context.Context) (*Snapshot, error) {
	before, err := s.log.readHead(ctx)
	if err != nil {
		return nil, err
	}
	err = s.log.explainMissing(ctx, before, s.catchUp(ctx, before))
	if errors.Is(err, ErrOvertaken) {
		return s.log.Snapshot(ctx, s.opts)
	}
	return s, err
}

func (s *Snapshot) catchUp(ctx context.Context, before *Head) error {
	l := s.log
	instants, err := l.TimelineAfter(ctx, s.complete)
	if err != nil {
		return err
	}
	after, err := l.readHead(ctx)
	if err != nil {
		return err
	}
	fresh := filter(instants, func(i Instant) bool { return i.IsCommit() && !s.commits[i.Time] })
	if after.Archived > s.complete || len(fresh) > maxInstantsAtOnce || slices.ContainsFunc(fresh, Instant.isForeignWrite) {
		return ErrOvertaken
	}
	records, err := l.readRecords(ctx, fresh)
	if err != nil {
		return err
	}
	for _, r := range records {
		s.commits[r.Time], s.Instant = true, max(s.Instant, r.Time)
		s.Files = append(s.Files, filter(r.files(), func(file DataFile) bool { return within(s.opts.Partitions, file) })...)
	}
	if !s.hasInputs(records) {
		return ErrOvertaken
	}
	known, unused := s.Files, s.Unused
	s.Files, s.Unused = nil, nil
	s.chooseFiles(known, replacedBy(records...))
	s.complete, s.Schema, s.Unused = max(s.complete, before.Settled), after.schema, unused
	s.presumed = s.complete
	maps.DeleteFunc(s.commits, func(instant string, _ bool) bool { return instant <= s.complete })
	return nil
}

// Appended returns the partitions to which commits added files, in order.
func (l *Log) Appended(ctx context.Context, commits []Instant) ([]string, error) {
	partitions := map[string]bool{}
	for instants := range slices.Chunk(commits, maxInstantsAtOnce) {
		head := l.knownHead()
		records, err := l.readRecords(ctx, instants)
		if err != nil {
			return nil, l.explainMissing(ctx, head, err)
		}
		for _, r := range records {
			for partition := range r.Commit.Stats {
				partitions[partition] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(partitions)), nil
}
