package commitlog

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"

	"ingest/internal/storage"
)

// Claims are posted on a fixed number of boards, chosen by the first bits of the key's hash. A board
// changes only by compare and swap and is never deleted. A claim stays on it until the checkpoint
// covers its instant, so a board also names every commit that advanced its keys since.
const boardBits = 6

type board struct {
	Format int     `json:"format"`
	Nonce  string  `json:"nonce"`
	Pruned string  `json:"pruned"` // claims up to this instant have been taken down
	Claims []claim `json:"claims"`

	version storage.Version // empty if the board does not exist yet
}

// claim is the keys of one instant, each as the first 8 bytes of its hash. Two keys that share
// those only take turns.
type claim struct {
	Instant string `json:"instant"`
	Keys    []byte `json:"keys"`
}

func boardKey(number int) string { return fmt.Sprintf("%s%02d", claimsFolder, number) }

// keyState is what a survey learns of one key.
type keyState struct {
	hash     keyHash
	at       int // in the caller's list
	progress Progress
	held     bool // by the instant that asks
	busy     bool // held by another that is pending
}

func (k *keyState) board() int { return int(k.hash[0] >> (8 - boardBits)) }

func (k *keyState) consider(a *advance) {
	if a.key() == k.hash {
		if p := a.progress(); p.Seq > k.progress.Seq {
			k.progress = p
		}
	}
}

// sortedKeys returns the states of n keys in the order of their hashes.
func sortedKeys(n int, hash func(int) keyHash) []keyState {
	type position struct {
		hash keyHash
		at   int
	}
	order := make([]position, n) // sorts faster than the states themselves
	for i := range order {
		order[i] = position{hash(i), i}
	}
	slices.SortFunc(order, func(a, b position) int {
		if byPrefix := cmp.Compare(a.hash.prefix(), b.hash.prefix()); byPrefix != 0 {
			return byPrefix
		}
		return slices.Compare(a.hash[:], b.hash[:])
	})
	keys := make([]keyState, n)
	for i, p := range order {
		keys[i] = keyState{hash: p.hash, at: p.at}
	}
	return keys
}

// withPrefix returns those of the sorted keys whose hash starts with prefix.
func withPrefix(keys []keyState, prefix uint64) []keyState {
	first := sort.Search(len(keys), func(i int) bool { return keys[i].hash.prefix() >= prefix })
	end := first
	for end < len(keys) && keys[end].hash.prefix() == prefix {
		end++
	}
	return keys[first:end]
}

// byBoard splits sorted keys.
func byBoard(keys []keyState) (groups [][]keyState) {
	for len(keys) > 0 {
		n := sort.Search(len(keys), func(i int) bool { return keys[i].board() > keys[0].board() })
		groups, keys = append(groups, keys[:n]), keys[n:]
	}
	return groups
}

// survey learns the progress and the holders of some keys.
type survey struct {
	log    *Log
	keys   []keyState // sorted
	boards map[int]*board
	own    string // the instant that asks, if any
	// resolving makes the survey learn the fate of every holder, ending those of dead writers.
	// Otherwise it writes nothing, and calls all that are not published busy.
	resolving bool
	// evicting makes it end those of live writers too.
	evicting bool

	head    *Head // whose checkpoint was used
	aborted map[string]bool
}

func (s *survey) run(ctx context.Context) error {
	if err := s.readBoards(ctx); err != nil {
		return err
	}
	for {
		s.head = s.log.knownHead()
		if err := s.log.explainMissing(ctx, s.head, s.learn(ctx)); !errors.Is(err, ErrOvertaken) {
			return err
		}
	}
}

// readBoards reads the boards that are not at hand, then a head that covers what was taken off them.
func (s *survey) readBoards(ctx context.Context) error {
	groups := byBoard(s.keys)
	boards := make([]*board, len(groups))
	err := s.log.fanOut(len(groups), func(i int) (err error) {
		if boards[i] = s.boards[groups[i][0].board()]; boards[i] == nil {
			boards[i], err = s.log.readBoard(ctx, groups[i][0].board())
		}
		return err
	})
	if err != nil {
		return err
	}
	pruned := ""
	for i, b := range boards {
		s.boards[groups[i][0].board()] = b
		pruned = max(pruned, b.Pruned)
	}
	if pruned > s.log.knownHead().Settled {
		_, err = s.log.readHead(ctx)
	}
	return err
}

func (l *Log) readBoard(ctx context.Context, number int) (*board, error) {
	data, info, err := l.store.Get(ctx, boardKey(number))
	if errors.Is(err, storage.ErrNotFound) {
		return new(board), nil
	} else if err != nil {
		return nil, err
	}
	b := &board{version: info.Version}
	return b, decode(boardKey(number), data, b, &b.Format)
}

// holders returns, for each unsettled instant, the keys asked about that it has claimed.
func (s *survey) holders() map[string][]*keyState {
	holders := map[string][]*keyState{}
	for _, group := range byBoard(s.keys) {
		for _, c := range s.boards[group[0].board()].Claims {
			for rest := c.Keys; c.Instant > s.head.Settled && len(rest) >= 8; rest = rest[8:] {
				matches := withPrefix(group, binary.BigEndian.Uint64(rest))
				for i := range matches {
					holders[c.Instant] = append(holders[c.Instant], &matches[i])
				}
			}
		}
	}
	return holders
}

// learn fails with ErrOvertaken, having read a newer head, if the holders were settled meanwhile.
func (s *survey) learn(ctx context.Context) error {
	for i := range s.keys {
		s.keys[i].held, s.keys[i].busy = false, false
	}
	holders := s.holders()
	for _, key := range holders[s.own] {
		key.held = true
	}
	delete(holders, s.own)
	instants := slices.Sorted(maps.Keys(holders))
	fates, records := make([]fate, len(instants)), make([]*record, len(instants))
	err := s.log.fanOut(len(instants), func(i int) (err error) {
		fates[i], records[i], err = s.fateOf(ctx, instants[i])
		return err
	})
	if err != nil {
		return err
	}
	if !s.resolving && slices.Contains(fates, fatePending) { // a commit that is missing may have been archived
		if head, err := s.log.readHead(ctx); err != nil {
			return err
		} else if head.Archived > s.head.Settled {
			return ErrOvertaken
		}
	}

	s.aborted = map[string]bool{}
	for i, instant := range instants {
		switch fates[i] {
		case fateSettled:
			_, err := s.log.readHead(ctx)
			return cmp.Or(err, ErrOvertaken)
		case fateAborted:
			s.aborted[instant] = true
		case fatePending:
			for _, key := range holders[instant] {
				key.busy = true
			}
		case fateCommitted:
			if err := s.log.eachAdvance(ctx, records[i], s.consider); err != nil {
				return err
			}
		}
	}
	return s.log.lookUpCheckpoint(ctx, s.head.Checkpoint, s.keys)
}

func (s *survey) fateOf(ctx context.Context, instant string) (fate, *record, error) {
	r, err := s.log.readRecord(ctx, published(instant))
	if !errors.Is(err, storage.ErrNotFound) {
		return fateCommitted, r, err
	} else if !s.resolving {
		return fatePending, nil, nil
	}
	fate, _, err := s.log.resolve(ctx, instant)
	if err == nil && fate == fatePending && s.evicting {
		fate, err = s.log.overrule(ctx, instant)
	}
	if err == nil && fate == fateCommitted {
		r, err = s.log.readRecord(ctx, published(instant))
	}
	return fate, r, err
}

func (s *survey) consider(a advance) {
	matches := withPrefix(s.keys, a.key().prefix())
	for i := range matches {
		matches[i].consider(&a)
	}
}

// withClaims returns a board with more keys claimed, and without the claims that are of no more use.
func (s *survey) withClaims(old *board, keys []byte) *board {
	next := &board{Format: formatVersion, Pruned: s.head.Settled}
	for _, c := range old.Claims {
		if c.Instant == s.own {
			keys = slices.Concat(c.Keys, keys)
		} else if c.Instant > s.head.Settled && !s.aborted[c.Instant] {
			next.Claims = append(next.Claims, c)
		}
	}
	next.Claims = append(next.Claims, claim{s.own, keys})
	return next
}
