package parquetwrite

import (
	"runtime"
	"sync"
	"sync/atomic"

	"ingest/internal/batch"
)

// Spool regroups rows that are bound for many streams, and packs them tightly to be set aside.
// It works a column at a time over many batches, so a row costs the same however few share its bucket.
// One goroutine at a time fills and drains it; after the last Drain, any number may unpack.
type Spool struct {
	encoder *Encoder
	shared  []sharedDictionary // by column

	blockBytes int // stays the same while it can, so that one block serves again and again

	pieces  []Piece
	owners  [][]byte // for each piece, the int32 place in buckets of each row's bucket
	buckets []int32  // that have rows, in order of appearance
	rows    []int    // by place
	places  []int32  // by bucket, counted from 1
}

// sharedDictionary numbers a column's values for all packs, until it is full.
type sharedDictionary struct {
	*dictionary
	full bool
}

// Pack is the rows of one bucket, as a range of the block that Drain returns.
type Pack struct {
	Bucket       int32
	Offset, Size int
	// Unpacked is about the memory that its rows take again, which may be many times Size.
	Unpacked int
}

// NewSpool returns an empty spool.
func (e *Encoder) NewSpool() *Spool {
	return &Spool{encoder: e, shared: make([]sharedDictionary, len(e.given))}
}

// Add holds a piece, each of whose rows goes to a bucket. Buckets are small numbers.
func (s *Spool) Add(p Piece, buckets []int32) {
	if p.len() == 0 {
		return
	}
	block := s.encoder.budget.Raw(4 * p.len())
	owners := batch.View[int32](block)
	for row, bucket := range buckets {
		if int(bucket) >= len(s.places) || s.places[bucket] == 0 {
			s.places = append(s.places, make([]int32, max(0, int(bucket)+1-len(s.places)))...)
			s.buckets, s.rows = append(s.buckets, bucket), append(s.rows, 0)
			s.places[bucket] = int32(len(s.buckets))
		}
		place := s.places[bucket] - 1
		owners[row] = place
		s.rows[place]++
	}
	p.rows.holders.Add(1)
	s.pieces, s.owners = append(s.pieces, p), append(s.owners, block)
}

// Release drops the rows that were not drained.
func (s *Spool) Release() {
	for i, p := range s.pieces {
		p.rows.Release()
		s.encoder.budget.Free(s.owners[i])
	}
	for _, bucket := range s.buckets {
		s.places[bucket] = 0
	}
	s.pieces, s.owners, s.buckets, s.rows = nil, nil, s.buckets[:0], s.rows[:0]
}

// Drain empties the spool into one pack for each bucket, on every core. The caller frees the block to the budget.
func (s *Spool) Drain() (block []byte, packs []Pack) {
	if len(s.pieces) == 0 {
		return nil, nil
	}
	defer s.Release()
	sections := make([]*section, 1+len(s.encoder.given))
	sections[0] = s.planTags()
	inParallel(len(s.encoder.given), func(work *scratch, index int) { sections[1+index] = s.planColumn(work, index) })

	parts := arrange(sections)
	packs = make([]Pack, len(s.buckets))
	next, total := make([]int, len(packs)), 0
	for place, bucket := range s.buckets {
		next[place] = total
		for _, part := range parts {
			total += part.size(place)
		}
		packs[place] = Pack{Bucket: bucket, Offset: next[place], Size: total - next[place]}
		for _, section := range sections {
			packs[place].Unpacked += section.unpacked(place)
		}
	}
	if total > s.blockBytes || total < s.blockBytes/4*3 {
		s.blockBytes = total
	}
	block = s.encoder.budget.Raw(s.blockBytes)[:total]

	// Parts are handed out in order, as each starts where the one before ends.
	var mu sync.Mutex
	inParallel(len(parts), func(work *scratch, _ int) {
		mu.Lock()
		part := parts[0]
		parts, work.cursors = parts[1:], append(work.cursors[:0], next...)
		for place := range next {
			next[place] += part.size(place)
		}
		mu.Unlock()
		part.write(work, block, work.cursors)
	})
	return block, packs
}

func inParallel(tasks int, do func(work *scratch, task int)) {
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(tasks, runtime.GOMAXPROCS(0)) {
		workers.Go(func() {
			work := getScratch()
			defer work.release()
			for task := int(taken.Add(1)) - 1; task < tasks; task = int(taken.Add(1)) - 1 {
				do(work, task)
			}
		})
	}
	workers.Wait()
}

// code adds the entries of the pieces' dictionaries to a column's shared one, and returns the code of
// each for every piece. It returns nil unless all pieces have dictionaries, and these are small.
func (s *Spool) code(index int) [][]int32 {
	e, shared := s.encoder, &s.shared[index]
	for _, p := range s.pieces {
		if c, from, to := p.slots(index); shared.full || c.indices == nil || c.count(e.given[index]) > max(smallDictionary, 4*(to-from)) {
			return nil
		}
	}
	if shared.dictionary == nil {
		shared.dictionary = newDictionary(e.given[index])
	}
	maxMemory := max(int(e.GroupBytes())/len(e.given), minDictionaryMemory)
	tables, known := make([][]int32, len(s.pieces)), map[batch.DictionaryID][]int32{}
	for i, p := range s.pieces {
		c := &p.rows.columns[index]
		table, entries := known[c.dictionary], c.count(shared.leaf)
		for len(table) < entries {
			if shared.full = shared.len() > maxEntries || shared.memory() > maxMemory; shared.full {
				return nil
			}
			done := len(table)
			table = append(table, make([]int32, min(codingStep, entries-done))...)
			shared.code(c.slice(shared.leaf, done, len(table)), table[done:])
		}
		tables[i], known[c.dictionary] = table, table
	}
	return tables
}
