package source

import (
	"errors"
	"io"
	"slices"
	"sort"
	"sync/atomic"

	"ingest/internal/batch"
)

// A draft's blocks double in size, so that a small input takes little memory.
const (
	smallestBlock = 4 << 10
	largestBlock  = 256 << 10
	// tightBlock is the largest while memory is short, as each of a thousand drafts holds one.
	tightBlock = 32 << 10
)

// Holding is where input that has arrived waits to be read: in a share of the memory, and past
// that on disk. It is safe for concurrent use.
type Holding struct {
	budget *batch.Budget
	spill  *batch.SpillDir
	room   atomic.Int64
}

// NewHolding returns a Holding that keeps up to memory bytes in memory.
func NewHolding(budget *batch.Budget, spill *batch.SpillDir, memory int64) *Holding {
	h := &Holding{budget: budget, spill: spill}
	h.room.Store(memory)
	return h
}

// Spool makes Files that end together, and so share one spill file. It has one writer.
type Spool struct {
	*Holding
	disk   *batch.SpillFile
	drafts []*Draft
}

// NewSpool returns an empty Spool, which the caller closes.
func (h *Holding) NewSpool() *Spool { return &Spool{Holding: h} }

// Close frees the bytes of all its files.
func (s *Spool) Close() error {
	for _, d := range s.drafts {
		for _, p := range d.pieces {
			s.free(p.block)
		}
		s.free(d.open)
	}
	disk := s.disk
	if s.disk, s.drafts = nil, nil; disk == nil {
		return nil
	}
	return disk.Close()
}

func (s *Spool) free(block []byte) {
	if block != nil {
		s.room.Add(int64(cap(block)))
		s.budget.Free(block)
	}
}

// Draft is a File that is being written.
type Draft struct {
	File
	spool  *Spool
	pieces []piece
	open   []byte
}

// piece is a run of a draft's bytes: a block, or else a range of the spill file.
type piece struct {
	start, size int64
	block       []byte
	offset      int64
}

// NewDraft starts a file.
func (s *Spool) NewDraft(origin batch.Origin, format string) *Draft {
	d := &Draft{Origin: origin, Format: format, spool: s}
	d.held, s.drafts = d, append(s.drafts, d)
	return d
}

// Write appends p.
func (d *Draft) Write(p []byte) (n int, err error) {
	for n < len(p) {
		if err := d.makeRoom(); err != nil {
			return n, err
		}
		n += d.took(copy(d.open[len(d.open):cap(d.open)], p[n:]))
	}
	return n, nil
}

// ReadFrom appends all of r.
func (d *Draft) ReadFrom(r io.Reader) (total int64, err error) {
	for err == nil {
		if err = d.makeRoom(); err == nil {
			var n int
			n, err = r.Read(d.open[len(d.open):cap(d.open)])
			total += int64(d.took(n))
		}
	}
	if err == io.EOF { //nolint:errorlint // A wrapped EOF is input cut short.
		err = nil
	}
	return total, err
}

func (d *Draft) took(n int) int {
	d.open, d.Size = d.open[:len(d.open)+n], d.Size+int64(n)
	return n
}

func (d *Draft) makeRoom() error {
	if len(d.open) < cap(d.open) {
		return nil
	}
	s, size := d.spool, min(max(2*cap(d.open), smallestBlock), largestBlock)
	if err := d.shelve(); err != nil {
		return err
	}
	if s.room.Load() < -s.budget.Limit()/16 {
		size = min(size, tightBlock)
	}
	d.open = s.budget.Raw(size)[:0]
	s.room.Add(-int64(cap(d.open)))
	return nil
}

// shelve turns the open block into a piece.
func (d *Draft) shelve() (err error) {
	s, p := d.spool, piece{start: d.Size - int64(len(d.open)), size: int64(len(d.open)), block: d.open}
	if p.size == 0 {
		return nil
	}
	if s.room.Load() < 0 {
		if s.disk == nil {
			if s.disk, err = s.spill.Create(); err != nil {
				return err
			}
		}
		if p.offset, err = s.disk.Append(p.block); err != nil {
			return err
		}
		s.free(p.block)
		p.block = nil
	}
	d.pieces, d.open = append(d.pieces, p), nil
	return nil
}

// Seal ends the writing. The file can be read until the Spool is closed.
func (d *Draft) Seal() (*File, error) { return &d.File, d.shelve() }

// ReadAt reads a sealed draft.
func (d *Draft) ReadAt(p []byte, offset int64) (n int, err error) {
	first := sort.Search(len(d.pieces), func(i int) bool { return d.pieces[i].start+d.pieces[i].size > offset })
	for piece := range slices.Values(d.pieces[first:]) {
		skip := offset + int64(n) - piece.start
		into := p[n:][:min(int64(len(p)-n), piece.size-skip)]
		if piece.block != nil {
			copy(into, piece.block[skip:])
		} else if _, err := d.spool.disk.ReadAt(into, piece.offset+skip); err != nil && !errors.Is(err, io.EOF) {
			return n, err
		}
		if n += len(into); n == len(p) {
			return n, nil
		}
	}
	return n, io.EOF
}
