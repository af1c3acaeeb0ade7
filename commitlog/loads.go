package commitlog

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// Load names the rows that one source gave to one commit.
type Load struct {
	Instant string `json:"instant"`
	Source  int    `json:"source"` // index among the commit's sources
}

// event is one advance of a key.
type event struct {
	Load
	storedSource
	progress Progress
}

// story is the events of one key, in order.
type story []event

// loads returns those whose rows the story leaves in the table.
func (s story) loads() (loads []Load) {
	for _, e := range s {
		if e.Resets {
			loads = slices.Clone(e.Kept)
		}
		if !e.NoRows {
			loads = append(loads, e.Load)
		}
	}
	return loads
}

// stories returns, from the snapshot's history, the events of the keys that are in wanted, or that
// a commit has advanced for which all holds.
func (s *Snapshot) stories(ctx context.Context, wanted map[keyHash]story, all func(instant string) bool) (map[keyHash]story, error) {
	history, err := s.log.History(ctx)
	if err != nil {
		return nil, err
	}
	history = filter(history, func(e Entry) bool { return s.Committed(e.Instant) })
	each := func(entries []Entry, do func(keyHash, event)) error {
		for _, entry := range entries {
			err := s.log.eachSource(ctx, entry.Instant, entry.details, func(index int, source storedSource) {
				if a := source.advance(); a != nil {
					do(a.key(), event{Load{entry.Instant, index}, source, a.progress()})
				}
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := each(filter(history, func(e Entry) bool { return all(e.Instant) }), func(key keyHash, _ event) { wanted[key] = nil }); err != nil {
		return nil, err
	}
	err = each(history, func(key keyHash, e event) {
		if events, ok := wanted[key]; ok {
			wanted[key] = append(events, e)
		}
	})
	for _, events := range wanted {
		slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.progress.Seq, b.progress.Seq) })
	}
	return wanted, err
}

// Loads returns, for each key, the loads that no later commit has replaced or taken back.
// It reads the whole history.
func (s *Snapshot) Loads(ctx context.Context, keys []string) ([][]Load, error) {
	wanted := map[keyHash]story{}
	for _, key := range keys {
		wanted[hashKey(key)] = nil
	}
	stories, err := s.stories(ctx, wanted, func(string) bool { return false })
	loads := make([][]Load, len(keys))
	for i, key := range keys {
		loads[i] = stories[hashKey(key)].loads()
	}
	return loads, err
}

// takeBackSources claims the keys whose loads an undo or a restore changes, and returns their next advances.
func (tx *Tx) takeBackSources(ctx context.Context, undoes string) ([]storedSource, error) {
	restores := tx.edit.restores
	if undoes == "" && restores == "" {
		return nil, nil
	}
	stories, err := tx.edit.snapshot.stories(ctx, map[keyHash]story{}, func(instant string) bool {
		return instant == undoes || restores != "" && instant > restores
	})
	if err != nil {
		return nil, err
	}
	var keys []keyHash
	var wants []Want
	var resets []storedSource
	for _, key := range slices.SortedFunc(maps.Keys(stories), func(a, b keyHash) int { return slices.Compare(a[:], b[:]) }) {
		events := stories[key]
		kept := filter(events.loads(), func(load Load) bool { return load.Instant != undoes })
		if restores != "" {
			kept = story(filter(events, func(e event) bool { return e.Instant <= restores })).loads()
		}
		if slices.Equal(kept, events.loads()) {
			continue
		}
		// The key is left as the last load that stays made it.
		last, next := events[len(events)-1], Progress{Reopened: true}
		for _, e := range events {
			if len(kept) > 0 && e.Load == kept[len(kept)-1] {
				next = e.progress
			}
		}
		next.Seq = last.progress.Seq + 1
		keys, wants = append(keys, key), append(wants, Want{Seq: last.progress.Seq})
		resets = append(resets, storedSource{Name: last.Name, Advance: new(newAdvance(key, next, tx.time))[:], Resets: true, Kept: kept, NoRows: true})
	}
	claims, err := tx.claim(ctx, wants, func(i int) keyHash { return keys[i] })
	if slices.ContainsFunc(claims, func(c Claim) bool { return c.State != Won }) {
		return nil, ErrConflict
	}
	return resets, err
}
