package batch

import (
	"bytes"
	"context"
	"io"
	"math"
)

// run is sorted rows, in blocks.
type run struct {
	blocks       heldQueue
	rows         int
	bytes        int64
	largestBlock int64 // with its keys, as a merge holds it
}

func (r *run) add(s *Sorter, b Batch, spill bool) error {
	size := blockBytes(b)
	r.rows, r.bytes, r.largestBlock = r.rows+b.Rows(), r.bytes+size, max(r.largestBlock, size+32*int64(b.Rows()))
	if !spill {
		r.blocks.keep(b)
		return nil
	}
	return r.blocks.spill(s.budget, &s.spill, b, true)
}

func (r *run) release() { r.blocks.release() }

// cursor is the place of a merge in one run.
type cursor struct {
	high, low uint64 // the first 16 bytes of the key; all ones once the run has ended
	pick      Pick   // of the row, in the merger's sources
	rows      int32  // of the block
	keys      Keys
}

func (c *cursor) load() {
	key := c.keys.At(int(c.pick.Row))
	c.high, c.low = keyWord(key, 0), keyWord(key, 8)
}

// merger merges runs through a tournament tree.
type merger struct {
	sorter    *Sorter
	runs      []*run
	emitsRows int

	cursors []cursor
	losers  []int32 // of each match; the winner of all is at 0
	sources []Batch // the blocks that picks refer to
	picks   []Pick
}

// before breaks ties by the order of the runs, which keeps the sort stable.
func (m *merger) before(i, j int32) bool {
	a, b := &m.cursors[i], &m.cursors[j]
	if a.high != b.high {
		return a.high < b.high
	}
	if a.low != b.low {
		return a.low < b.low
	}
	if a.rows > 0 && b.rows > 0 {
		if key := a.keys.At(int(a.pick.Row)); len(key) > 16 {
			if order := bytes.Compare(key, b.keys.At(int(b.pick.Row))); order != 0 {
				return order < 0
			}
		}
	}
	return i < j
}

// advance moves a cursor to the next block of its run.
func (m *merger) advance(i int32) error {
	c, blocks := &m.cursors[i], &m.runs[i].blocks
	if blocks.empty() {
		c.high, c.rows = math.MaxUint64, 0 // no key starts with that byte
		return nil
	}
	b, err := blocks.take(m.sorter.budget)
	if err != nil {
		return err
	}
	c.pick, c.rows = Pick{Source: int32(len(m.sources))}, int32(b.Rows())
	m.sources = append(m.sources, b)
	m.sorter.encode(&c.keys, b)
	c.load()
	return nil
}

func (m *merger) start() error {
	m.cursors, m.losers = make([]cursor, len(m.runs)), make([]int32, len(m.runs))
	for i := range m.cursors {
		if err := m.advance(int32(i)); err != nil {
			return err
		}
	}
	m.losers[0] = m.play(1)
	return nil
}

// play returns the winner below a node of the tree, whose leaves are the cursors.
func (m *merger) play(node int) int32 {
	if node >= len(m.cursors) {
		return int32(node - len(m.cursors))
	}
	winner, loser := m.play(2*node), m.play(2*node+1)
	if m.before(loser, winner) {
		winner, loser = loser, winner
	}
	m.losers[node] = loser
	return winner
}

func (m *merger) next(ctx context.Context) (Batch, error) {
	switch {
	case ctx.Err() != nil:
		return Batch{}, ctx.Err()
	case len(m.runs) == 0 || len(m.runs) == 1 && m.runs[0].blocks.empty():
		return Batch{}, io.EOF
	case len(m.runs) == 1:
		return m.runs[0].blocks.take(m.sorter.budget)
	case m.cursors == nil:
		if err := m.start(); err != nil {
			return Batch{}, err
		}
	}
	if err := m.choose(); err != nil {
		return Batch{}, err
	}
	if len(m.picks) == 0 {
		return Batch{}, io.EOF
	}
	defer m.dropSpentSources()
	return InterleaveBatches(m.sorter.budget, m.sorter.schema, m.sources, m.picks)
}

// choose fills picks. It stops early when several blocks are spent, which bounds the memory for wide rows.
func (m *merger) choose() error {
	const mostSpent = 4
	winner, limit := m.losers[0], len(m.sources)+mostSpent
	for m.picks = m.picks[:0]; len(m.picks) < m.emitsRows && len(m.sources) < limit; {
		c := &m.cursors[winner]
		if c.rows == 0 {
			break
		}
		m.picks = append(m.picks, c.pick)
		if c.pick.Row++; c.pick.Row < c.rows {
			c.load()
		} else if err := m.advance(winner); err != nil {
			return err
		}
		for node := (int(winner) + len(m.cursors)) / 2; node > 0; node /= 2 {
			if rival := m.losers[node]; m.before(rival, winner) {
				winner, m.losers[node] = rival, winner
			}
		}
	}
	m.losers[0] = winner
	return nil
}

func (m *merger) dropSpentSources() {
	live := make([]Batch, 0, len(m.sources))
	for i := range m.cursors {
		if c := &m.cursors[i]; c.rows > 0 {
			live = append(live, m.sources[c.pick.Source])
			m.sources[c.pick.Source], c.pick.Source = Batch{}, int32(len(live)-1)
		}
	}
	for _, b := range m.sources {
		if b.Record != nil {
			b.Release()
		}
	}
	m.sources = live
}

func (m *merger) release() {
	for _, b := range m.sources {
		b.Release()
	}
	for _, r := range m.runs {
		r.release()
	}
	m.sources, m.runs = nil, nil
}
