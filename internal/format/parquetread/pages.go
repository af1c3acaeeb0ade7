package parquetread

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

const (
	maxPageBytes       = 512 << 20
	maxPageHeaderBytes = 16 << 20
)

// window is fetched bytes of a column chunk. Neighbouring chunks may share a buffer.
type window struct {
	buffer *memory.Buffer
	unread []byte
}

func (w *window) release() {
	if w.buffer != nil {
		w.buffer.Release()
	}
	*w = window{}
}

// pageReader walks the pages of one column chunk.
type pageReader struct {
	file        *File
	budget      *batch.Budget
	codec       format.CompressionCodec
	window      window
	next, end   int64 // the part of the chunk that is yet to be fetched
	windowBytes int64
	inflated    []byte
	kept        *batch.Chunk // for copying; nil if that is ruled out
}

// page is valid until the next one is read. Its slices are padded.
type page struct {
	format.PageHeader
	levels []byte // only in a page of version 2
	data   []byte
}

func (r *pageReader) left() int64 { return int64(len(r.window.unread)) + r.end - r.next }

// ensure fetches until n bytes are at hand, or all that are left.
func (r *pageReader) ensure(n int64) error {
	missing := n - int64(len(r.window.unread))
	if missing <= 0 || r.next == r.end {
		return nil
	}
	size := min(max(missing, r.windowBytes), r.end-r.next)
	fetched, err := r.file.fetch(r.budget, r.window.unread, r.next, size)
	if err != nil {
		return err
	}
	r.window.release()
	r.window, r.next = fetched, r.next+size
	return nil
}

func (r *pageReader) readHeader(header *format.PageHeader) error {
	for want := int64(1); ; want = 2 * int64(len(r.window.unread)) {
		if err := r.ensure(want); err != nil {
			return err
		}
		*header = format.PageHeader{}
		size, err := decodeThrift(r.window.unread, header)
		if err == nil {
			r.window.unread = r.window.unread[size:]
			return nil
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) || r.next == r.end || want > maxPageHeaderBytes {
			return damaged("the header of a page cannot be decoded: %v", err)
		}
	}
}

func (r *pageReader) read(p *page) error {
	r.budget.Free(r.inflated)
	r.inflated = nil
	if r.left() == 0 {
		return damaged("its pages hold fewer values than the footer counts")
	}
	start := r.window.unread
	if err := r.readHeader(&p.PageHeader); err != nil {
		return err
	}
	stored, size := int(p.CompressedPageSize), int(p.UncompressedPageSize)
	if stored < 0 || size < 0 || int64(stored) > r.left() {
		return damaged("a page is longer than its column")
	}
	if max(size, stored) > maxPageBytes {
		return fmt.Errorf("a page has %d bytes, and the limit is %d; write the file with smaller pages or row groups", max(size, stored), maxPageBytes)
	}
	if err := r.ensure(int64(stored)); err != nil {
		return err
	}
	r.keepPage(&p.PageHeader, start, len(start)-len(r.window.unread))
	p.levels, p.data, r.window.unread = nil, r.window.unread[:stored], r.window.unread[stored:]
	if p.CRC != 0 && uint32(p.CRC) != crc32.ChecksumIEEE(p.data) {
		return damaged("a page does not match its checksum")
	}
	return r.inflate(p, size)
}

func (r *pageReader) inflate(p *page, size int) error {
	compressed := r.codec != format.Uncompressed
	if p.Type == format.DataPageV2 {
		header := &p.DataPageHeaderV2.V
		levelBytes := int(header.RepetitionLevelsByteLength) + int(header.DefinitionLevelsByteLength)
		if header.RepetitionLevelsByteLength < 0 || header.DefinitionLevelsByteLength < 0 || levelBytes > min(len(p.data), size) {
			return damaged("the levels of a page are longer than the page")
		}
		p.levels, p.data, size = p.data[:levelBytes], p.data[levelBytes:], size-levelBytes
		compressed = compressed && (header.IsCompressed.V || !header.IsCompressed.Valid)
	}
	if !compressed {
		return nil
	}
	r.inflated = r.budget.Raw(len(p.levels) + size)
	levels, data := r.inflated[:len(p.levels)], r.inflated[len(p.levels):]
	copy(levels, p.levels)
	if size > 0 {
		if err := decompress(r.codec, data, p.data); err != nil {
			return err
		}
	}
	p.levels, p.data = levels, data
	if len(r.window.unread) == 0 {
		r.window.release()
	}
	return nil
}

func (r *pageReader) release() {
	r.dropChunk()
	r.window.release()
	r.budget.Free(r.inflated)
	r.inflated = nil
}
