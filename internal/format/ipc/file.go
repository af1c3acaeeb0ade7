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
	// maxRecordBytes bounds one record batch as stored, and each of its buffers once decompressed.
	maxRecordBytes = 1 << 30
	partRows       = 8192
)

// Open reads the schema of an input.
func Open(_ context.Context, in format.Input, opts format.Options) (format.Reader, error) {
	return typed.Open(in, opts, readSchema)
}

type file struct {
	source io.ReaderAt
	size   int64
	schema *arrow.Schema
}

func readSchema(source io.ReaderAt, size int64) (*file, error) {
	f := &file{source: source, size: size}
	records, _, err := f.start()
	if err == nil {
		f.schema = records.Schema()
	}
	return f, err
}

func (f *file) start() (*ipc.Reader, *messages, error) {
	framed, err := openMessages(f.source, f.size)
	if err != nil {
		return nil, nil, err
	}
	records, err := ipc.NewReaderFromMessageReader(framed, ipc.WithAllocator(allocator))
	if errors.Is(err, io.EOF) {
		err = errors.New("the Arrow stream has no schema")
	}
	return records, framed, err
}

// allocator gives Arrow's reader padded memory that the garbage collector owns, as it does not free all that it takes.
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
	columns  []int
	records  *ipc.Reader
	messages *messages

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
		if s.records, s.messages, err = s.start(); err != nil {
			return err
		}
	}
	switch {
	case s.records.Next():
	case s.records.Err() != nil:
		return s.records.Err()
	case !s.messages.ended:
		return errCutShort
	default:
		return io.EOF
	}
	record := s.records.Record()
	for _, i := range s.columns {
		if column := record.Column(i); int64(column.Len()) != record.NumRows() || !sound(column.Data()) {
			return fmt.Errorf("damaged Arrow data: column %q, in the batch that starts with row %d", record.ColumnName(i), s.rows+1)
		}
	}
	s.current, s.row, s.offset = typed.Choose(record, s.columns), 0, s.messages.offset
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
