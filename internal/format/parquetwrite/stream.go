package parquetwrite

import (
	"errors"
	"sync"
	"sync/atomic"
)

const (
	maxGroupRows = 256 << 10
	// A column's dictionary takes its share of twice the row group's size, within these limits.
	minDictionaryMemory = 4 << 10
	maxDictionaryMemory = 2 << 20
)

var errEnded = errors.New("the Parquet writer is closed")

// Stream encodes rows into row groups, in order. One goroutine at a time uses it; it plans each page
// there, and encodes it in the background. It holds at most two row groups.
type Stream struct {
	encoder          *Encoder
	emit             func(*Group) error
	groupBytes       int64
	pageBytes        int64
	dictionaryMemory int

	waiting  queue
	gathered queue // rows of a row group that may be copied
	group    *Group
	emitting sync.WaitGroup
	failure  atomic.Pointer[error]
	// plainDone and storedDone predict the size of pages that are still being encoded.
	plainDone, storedDone atomic.Int64
}

// Group is an encoded row group.
type Group struct {
	encoder *Encoder
	chunks  []chunk // of the file
	given   []*chunk
	rows    int
	runs    []run
	copies  bool // it ends where the row group that it copies from does

	encoding             sync.WaitGroup
	plainPending, stored atomic.Int64
}

// NewStream starts row groups of about groupBytes. They are lent to emit one at a time, on another goroutine.
func (e *Encoder) NewStream(groupBytes int64, emit func(*Group) error) *Stream {
	pageBytes := min(max(pageBytesPerColumn*int64(len(e.leaves)), minPageBytes), maxPageBytes, max(1, groupBytes/2))
	return &Stream{
		encoder: e, emit: emit, groupBytes: groupBytes, pageBytes: pageBytes,
		dictionaryMemory: min(max(int(2*groupBytes)/len(e.leaves), minDictionaryMemory), maxDictionaryMemory),
	}
}

// Append adds the rows of a piece.
func (s *Stream) Append(p Piece) error {
	if err := s.err(); err != nil {
		return err
	}
	if !s.gather(p) {
		s.waiting.add(p)
	}
	return s.cutPages()
}

func (s *Stream) cutPages() error {
	for s.err() == nil && s.waiting.fills(s.pageBytes) {
		s.startPages(false)
	}
	return s.err()
}

// Flush encodes the rows that wait for a full page, and so lets go of all Rows.
func (s *Stream) Flush() error {
	s.stopGathering()
	if s.err() == nil && s.waiting.rows > 0 {
		s.startPages(false)
	}
	if s.group != nil {
		s.group.encoding.Wait()
	} else {
		s.emitting.Wait()
	}
	return s.err()
}

// Close emits the last row group, and frees the stream even if it fails.
func (s *Stream) Close() error {
	defer s.Abort()
	s.stopGathering()
	if s.err() == nil && s.waiting.rows > 0 {
		s.startPages(true)
	}
	if s.group != nil {
		s.emitting.Wait()
		s.complete(s.group)
		s.group = nil
	}
	s.emitting.Wait()
	return s.err()
}

// Abort waits for the work in the background, and frees the stream.
func (s *Stream) Abort() {
	s.fail(errEnded)
	s.waiting.release()
	s.gathered.release()
	if s.group != nil {
		s.complete(s.group)
		s.group = nil
	}
	s.emitting.Wait()
}

func (s *Stream) fail(err error) {
	if err != nil {
		s.failure.CompareAndSwap(nil, &err)
	}
}

func (s *Stream) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// startPages makes one page in each column. After cutPages, that takes all the rows that wait.
func (s *Stream) startPages(last bool) {
	e := s.encoder
	if s.group == nil {
		s.group = e.newGroup()
	}
	g, rows := s.group, s.waiting.cut(s.pageBytes, s.group.rows)
	e.workers <- struct{}{}
	work := getScratch()
	pages := make([]*page, len(g.given))
	for index, c := range g.given {
		if c.source == nil {
			pages[index] = c.plan(e, work, index, rows.pieces, s.dictionaryMemory, last && g.rows == 0)
			pages[index].rows = rows.rows
		}
	}
	g.rows, g.runs = g.rows+rows.rows, appendRuns(g.runs, rows.pieces)
	g.plainPending.Add(rows.bytes)
	encode := func() {
		var stored int64
		s.fail(e.encodePages(work, pages, rows.pieces))
		for _, p := range pages {
			if p != nil {
				stored += int64(len(p.stored) + len(p.hashes)/8*filterBitsPerValue/8)
			}
		}
		if !g.copies {
			s.plainDone.Add(rows.bytes)
			s.storedDone.Add(stored)
		}
		g.stored.Add(stored)
		g.plainPending.Add(-rows.bytes)
		rows.release()
		work.release()
		<-e.workers
	}
	if last {
		encode()
		return
	}
	g.encoding.Go(encode)
	if !g.copies && (g.rows >= maxGroupRows || s.expectedBytes(g) >= s.groupBytes) {
		s.endGroup()
	}
}

// endGroup emits the open row group, if there is one, in the background.
func (s *Stream) endGroup() {
	if g := s.group; g != nil {
		s.emitting.Wait()
		s.emitting.Go(func() { s.complete(g) })
		s.group = nil
	}
}

func (s *Stream) expectedBytes(g *Group) int64 {
	ratio := float64(s.storedDone.Load()+1) / float64(s.plainDone.Load()+1)
	bytes := g.stored.Load() + int64(ratio*float64(g.plainPending.Load()))
	for _, c := range g.given {
		if c.dictionary != nil {
			bytes += int64(len(c.dictionary.entries.data)) / 2
		}
	}
	return bytes
}

// complete emits a group once its pages are encoded, unless the stream has failed, and frees it.
func (s *Stream) complete(g *Group) {
	g.encoding.Wait()
	work := getScratch()
	for _, c := range g.given {
		if s.err() == nil {
			s.fail(c.finish(s.encoder, work))
		}
	}
	work.release()
	if s.err() == nil {
		s.fail(s.emit(g))
	}
	g.release()
}

func (g *Group) release() {
	for i := range g.chunks {
		g.chunks[i].release(g.encoder.budget)
	}
}

func (e *Encoder) newGroup() *Group {
	g := &Group{encoder: e, chunks: make([]chunk, len(e.leaves)), given: make([]*chunk, 0, len(e.given))}
	for i, l := range e.leaves {
		g.chunks[i].leaf = l
		if len(g.given) < len(e.given) && e.given[len(g.given)] == l {
			g.given = append(g.given, &g.chunks[i])
		}
	}
	return g
}

// Rows returns the number of rows.
func (g *Group) Rows() int { return g.rows }

// Bytes returns the size of the pages so far.
func (g *Group) Bytes() (total int64) {
	for i := range g.chunks {
		total += int64(len(g.chunks[i].filter))
		for p := range g.chunks[i].allPages {
			total += int64(len(p.stored))
		}
	}
	return total
}

// allPages yields the pages in the order of the file.
func (c *chunk) allPages(yield func(*page) bool) {
	if c.dictionaryPage != nil && !yield(c.dictionaryPage) {
		return
	}
	for _, p := range c.pages {
		if !yield(p) {
			return
		}
	}
}
