package commitlog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ingest/internal/plainjson"
)

// Progress returns how far each key has been loaded, by every commit acknowledged before the call.
// It lists nothing, and its requests hardly grow with the number of keys.
func (l *Log) Progress(ctx context.Context, keys []string) ([]Progress, error) {
	s := l.newSurvey(keys)
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	progress := make([]Progress, len(keys))
	for i := range s.keys {
		progress[s.keys[i].at] = s.keys[i].progress
	}
	return progress, nil
}

// Want asks for the right to advance a key from the Seq that the caller saw.
type Want struct {
	Key string
	Seq int64
}

// ClaimState answers a Want.
type ClaimState int

// The answers.
const (
	Won  ClaimState = iota // only this transaction can advance the key, which has not moved
	Done                   // the key has moved on, and is not held
	Busy                   // a live writer holds the key
)

// Claim is an answer, with the key's progress.
type Claim struct {
	State    ClaimState
	Progress Progress
}

// Claim takes keys until the transaction ends, and never waits for another writer. A call costs
// two requests for each of the 64 boards that its keys fall on, so many keys are best claimed at once.
func (tx *Tx) Claim(ctx context.Context, wants []Want) ([]Claim, error) {
	return tx.claim(ctx, wants, func(i int) keyHash { return hashKey(wants[i].Key) })
}

func (tx *Tx) claim(ctx context.Context, wants []Want, hash func(int) keyHash) ([]Claim, error) {
	if err := tx.awaitSecured(); err != nil {
		return nil, err
	}
	if err := tx.claiming.enter(ctx); err != nil {
		return nil, err
	}
	defer tx.claiming.leave()
	l, claims := tx.log, make([]Claim, len(wants))
	keys := sortedKeys(len(wants), hash)
	for tries, unanswered := 0, 0; len(keys) > 0; tries++ {
		if tries > 1 { // the first retry is for boards that were merely out of date
			if err := l.backOff(ctx, min(tries, 5)); err != nil {
				return nil, err
			}
		}
		s := survey{log: l, keys: keys, boards: tx.boards, own: tx.time, resolving: true}
		if err := s.run(ctx); err != nil {
			return nil, err
		}
		if tx.time <= s.head.Settled {
			return nil, fmt.Errorf("instant %s: %w", tx.time, ErrAborted)
		}
		var err error
		if keys, err = tx.post(ctx, &s, wants, claims); unclear(err) && unanswered < maxSends {
			unanswered++
		} else if err != nil {
			return nil, err
		}
	}
	return claims, nil
}

// post answers the wants of a survey, and swaps the keys won onto their boards. A swap that succeeds
// proves that the survey saw every earlier claim. It returns the keys to survey again.
func (tx *Tx) post(ctx context.Context, s *survey, wants []Want, claims []Claim) (again []keyState, err error) {
	l, groups := tx.log, byBoard(s.keys)
	next, errs := make([]*board, len(groups)), make([]error, len(groups))
	for g, group := range groups {
		var taken []byte
		for _, key := range group {
			claims[key.at] = Claim{Won, key.progress}
			switch {
			case key.progress.Seq > wants[key.at].Seq:
				claims[key.at].State = Done
			case key.busy:
				claims[key.at].State = Busy
			case !key.held:
				taken = append(taken, key.hash[:8]...)
			}
		}
		if taken != nil {
			next[g] = s.withClaims(tx.boards[group[0].board()], taken)
			next[g].Nonce = l.Nonce()
		}
	}
	_ = l.fanOut(len(groups), func(g int) error { // errors are kept by board
		number := groups[g][0].board()
		if old := tx.boards[number].version; next[g] != nil && old == "" {
			next[g].version, errs[g] = l.store.Create(ctx, boardKey(number), plainjson.Encode(next[g]))
		} else if next[g] != nil {
			next[g].version, errs[g] = l.store.Swap(ctx, boardKey(number), old, plainjson.Encode(next[g]))
		}
		return nil
	})
	for g, group := range groups {
		delete(tx.boards, group[0].board())
		if errs[g] != nil {
			again = append(again, group...)
			if !lostRace(errs[g]) {
				err = errs[g]
			}
			continue
		}
		if next[g] != nil {
			tx.boards[group[0].board()] = next[g]
		}
		for _, key := range group {
			if claims[key.at].State == Won {
				tx.won[key.hash] = wants[key.at].Seq
			}
		}
	}
	return again, err
}

// Evict ends the commits that hold any of the keys, alive or not: one that is decided is finished,
// and any other aborted. It is for keys that are known to have passed to the caller.
func (l *Log) Evict(ctx context.Context, keys []string) error {
	s := l.newSurvey(keys)
	s.resolving, s.evicting = true, true
	return s.run(ctx)
}

func (l *Log) newSurvey(keys []string) survey {
	return survey{log: l, keys: sortedKeys(len(keys), func(i int) keyHash { return hashKey(keys[i]) }), boards: map[int]*board{}}
}

// Wait returns once at least one of keys is no longer busy. The caller must hold no claim, or two
// writers could wait for each other.
func (l *Log) Wait(ctx context.Context, keys []string) error {
	if err := l.Prepare(ctx); err != nil {
		return err
	}
	// The boards are read once: it is enough that one of the present holders ends.
	s := l.newSurvey(keys)
	s.resolving = true
	for pause := 10 * time.Millisecond; ; pause = min(pause*3/2, time.Second) {
		err := s.run(ctx)
		if err != nil || len(keys) == 0 || slices.ContainsFunc(s.keys, func(k keyState) bool { return !k.busy }) {
			return err
		}
		if err := l.opts.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
