package storage

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"sync"

	"ingest/internal/batch"
)

const (
	// minPartBytes is the least that S3 accepts for any part but the last.
	minPartBytes = 5 << 20
	// A part is gathered in blocks that double between these sizes, so a small file takes little memory.
	minBlockBytes = 16 << 10
	maxBlockBytes = 512 << 10
	defaultMemory = 256 << 20
)

// partSpace keeps the parts of a store's uploads until they are sent: in memory while
// the budget allows, and otherwise in one nameless file, however many uploads are open.
type partSpace struct {
	budget   *batch.Budget
	spillDir string
	sending  slots // parts being sent behind a writer's back

	mu        sync.Mutex
	inMemory  int64
	file      *os.File
	fileBytes int64
	freeAt    []int64 // offsets of unused blocks in the file
}

func newPartSpace(opts Options) *partSpace {
	budget := opts.Budget
	if budget == nil {
		budget = batch.NewBudget(defaultMemory)
	}
	parallel := min(max(budget.Limit()/8/minPartBytes, 1), 8)
	return &partSpace{budget: budget, spillDir: opts.SpillDir, sending: make(slots, parallel)}
}

// block is a run of a part's bytes, in memory or at an offset of the spill file.
type block struct {
	memory     []byte
	file       *os.File
	offset     int64
	size, room int
}

func (s *partSpace) newBlock(room int) (block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	eighth, after := s.budget.Limit()/8, s.inMemory+int64(room)
	if after <= eighth || after <= 3*eighth && s.budget.Used()+int64(room) <= s.budget.Limit() {
		s.inMemory = after
		return block{memory: s.budget.Raw(room), room: room}, nil
	}
	if s.file == nil {
		file, err := os.CreateTemp(s.spillDir, "ingest-parts-")
		if err != nil {
			return block{}, err
		}
		discard(file.Name())
		s.file = file
	}
	offset := s.fileBytes
	if last := len(s.freeAt) - 1; last >= 0 {
		offset, s.freeAt = s.freeAt[last], s.freeAt[:last]
	} else {
		s.fileBytes += maxBlockBytes
	}
	return block{file: s.file, offset: offset, room: maxBlockBytes}, nil
}

func (s *partSpace) free(p *part) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range p.blocks {
		if b.file != nil {
			s.freeAt = append(s.freeAt, b.offset)
			continue
		}
		s.inMemory -= int64(b.room)
		s.budget.Free(b.memory)
	}
	p.blocks = nil
	if s.file != nil && int64(len(s.freeAt))*maxBlockBytes == s.fileBytes {
		_ = s.file.Close() // nothing in it is needed
		s.file, s.fileBytes, s.freeAt = nil, 0, nil
	}
}

// part is the body of one request of an upload.
type part struct {
	blocks []block
	size   int
	crc    uint32
}

func (s *partSpace) append(p *part, data []byte) error {
	p.crc = crc32.Update(p.crc, crc32.MakeTable(crc32.Castagnoli), data)
	for len(data) > 0 {
		if last := len(p.blocks) - 1; last < 0 || p.blocks[last].size == p.blocks[last].room {
			b, err := s.newBlock(min(max(p.size, minBlockBytes), maxBlockBytes))
			if err != nil {
				return fmt.Errorf("spill an upload part: %w", err)
			}
			p.blocks = append(p.blocks, b)
		}
		b := &p.blocks[len(p.blocks)-1]
		n := min(len(data), b.room-b.size)
		if b.file == nil {
			copy(b.memory[b.size:], data[:n])
		} else if _, err := b.file.WriteAt(data[:n], b.offset+int64(b.size)); err != nil {
			return fmt.Errorf("spill an upload part: %w", err)
		}
		b.size, p.size, data = b.size+n, p.size+n, data[n:]
	}
	return nil
}

func (p *part) ReadAt(into []byte, offset int64) (int, error) {
	done := 0
	for _, b := range p.blocks {
		if offset >= int64(b.size) {
			offset -= int64(b.size)
			continue
		}
		piece := into[done:min(len(into), done+b.size-int(offset))]
		if b.file == nil {
			copy(piece, b.memory[offset:])
		} else if _, err := b.file.ReadAt(piece, b.offset+offset); err != nil {
			return done, errors.Join(errors.New("read a spilled upload part"), err)
		}
		if done, offset = done+len(piece), 0; done == len(into) {
			return done, nil
		}
	}
	return done, io.EOF
}

// checksum is the part's CRC-32C as S3 spells it. It guards the bytes at a fraction of the cost of MD5 or SHA-256.
func (p *part) checksum() string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, p.crc))
}
