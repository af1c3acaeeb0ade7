// Package ipc reads Arrow IPC files (Feather version 2) and streams.
//   - A stream that is cut short, even between two batches, gives an error.
//   - Offsets, indices and lengths are checked before anything relies on them.
//   - Each record batch is read whole, so memory follows the largest of them.
package ipc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/typed"
)

const (
	fileMagic = "ARROW1"
	// maxRecordBytes bounds one record batch as stored, and each of its buffers once decompressed.
	maxRecordBytes = 1 << 30
	partRows       = 8192
)

// Open reads the schema of an input.
func Open(_ context.Context, in format.Input, opts format.Options) (format.Reader, error) {
	return typed.Open(in, opts, readSchema)
}

// records is one pass over a file or a stream.
type records interface {
	Schema() *arrow.Schema
	// next returns a record for the caller to release, and the offset up to which the input is then read; or io.EOF.
	next() (arrow.Record, int64, error)
}

type file struct {
	source io.ReaderAt
	size   int64
	schema *arrow.Schema
}

func readSchema(source io.ReaderAt, size int64) (*file, error) {
	f := &file{source: source, size: size}
	pass, err := f.start()
	if err == nil {
		f.schema = pass.Schema()
	}
	return f, err
}

func (f *file) start() (records, error) {
	head := make([]byte, min(int64(len(fileMagic)), f.size))
	if n, err := f.source.ReadAt(head, 0); n < len(head) {
		return nil, notEOF(err)
	}
	if string(head) != fileMagic {
		return openStream(f.source, f.size)
	}
	reader, err := ipc.NewFileReader(io.NewSectionReader(f.source, 0, f.size), ipc.WithAllocator(allocator))
	if err != nil {
		return nil, fmt.Errorf("the Arrow file is cut short, still being written, or damaged: %w", notEOF(err))
	}
	return &indexed{FileReader: reader, size: f.size}, nil
}

// notEOF keeps an early end from passing for the end of the input.
func notEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return errCutShort
	}
	return err
}

// indexed reads the file format, whose footer lists its batches.
type indexed struct {
	*ipc.FileReader
	size int64
	done int
}

func (r *indexed) next() (arrow.Record, int64, error) {
	if r.done == r.NumRecords() {
		return nil, 0, io.EOF
	}
	record, err := r.RecordAt(r.done)
	r.done++
	return record, int64(float64(r.size) * float64(r.done) / float64(r.NumRecords())), notEOF(err)
}

// allocator gives Arrow's readers padded memory that the garbage collector owns, as they do not free all that they take.
var allocator = boundedAllocator{batch.NewBudget(math.MaxInt64)}

type boundedAllocator struct{ *batch.Budget }

func (a boundedAllocator) Allocate(n int) []byte { return a.Reallocate(n, nil) }

// Reallocate refuses by a panic, which is how Arrow's readers fail within.
func (a boundedAllocator) Reallocate(n int, block []byte) []byte {
	if n < 0 || n > maxRecordBytes {
		panic(tooLarge(int64(n)))
	}
	return a.Budget.Reallocate(n, block)
}

func tooLarge(size int64) error {
	return fmt.Errorf("a record batch takes %d bytes, and the limit is %d; write smaller batches", size, maxRecordBytes)
}

func (f *file) Schema() *arrow.Schema { return f.schema }

func (f *file) Stream(_ *batch.Budget, columns []int) typed.Stream {
	return &stream{file: f, columns: columns}
}

// stream cuts record batches into parts.
type stream struct {
	*file
	columns []int
	records records

	current          arrow.Record
	row, rows        int64 // handed out of the current record, and of all
	reported, offset int64
}

func (s *stream) Next(ctx context.Context) (typed.Part, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	for s.current == nil || s.row == s.current.NumRows() {
		if err := s.nextRecord(); err != nil {
			return nil, err
		}
	}
	left := s.current.NumRows() - s.row
	rows := min(left, partRows)
	p := part{
		rows: batch.Batch{Record: s.current.NewSlice(s.row, s.row+rows), Lines: batch.Lines{First: s.rows + 1}},
		size: int64(float64(s.offset-s.reported) * float64(rows) / float64(left)),
	}
	s.row, s.rows, s.reported = s.row+rows, s.rows+rows, s.reported+p.size
	return p, nil
}

func (s *stream) nextRecord() (err error) {
	s.Close()
	if s.records == nil {
		if s.records, err = s.start(); err != nil {
			return err
		}
	}
	record, offset, err := s.records.next()
	if err != nil {
		return err
	}
	defer record.Release()
	for _, i := range s.columns {
		if column := record.Column(i); int64(column.Len()) != record.NumRows() || !sound(column.Data()) {
			return fmt.Errorf("damaged Arrow data: column %q, in the batch that starts with row %d", record.ColumnName(i), s.rows+1)
		}
	}
	s.current, s.row, s.offset = typed.Choose(record, s.columns), 0, offset
	return nil
}

func (s *stream) Close() {
	if s.current != nil {
		s.current.Release()
		s.current = nil
	}
}

type part struct {
	rows batch.Batch
	size int64
}

func (p part) Decode(context.Context) (batch.Batch, error) { return p.rows, nil }
func (p part) Bytes() int64                                { return p.size }
