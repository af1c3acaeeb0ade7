// Package avro reads Avro container files into Arrow batches.
//   - Blocks are decoded in parallel, straight into columns.
//   - A file that is cut short or damaged gives an error, never fewer rows.
package avro

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/twmb/avro/ocf"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/typed"
)

const (
	magic         = "Obj\x01"
	syncBytes     = 16
	maxBlockBytes = 128 << 20
	maxBlockRows  = 16 << 20
	// A part is whole blocks, up to about these sizes.
	partBytes = 512 << 10
	partRows  = 8192
)

// Open reads the header of an input.
func Open(_ context.Context, in format.Input, opts format.Options) (format.Reader, error) {
	return typed.Open(in, opts, readHeader)
}

func damaged(why string) error { return errors.New("damaged Avro data: " + why) }

var errCutShort = errors.New("the Avro file is cut short, or still being written")

type file struct {
	source       io.ReaderAt
	start, size  int64 // start is that of the first block
	sync         []byte
	decompressor ocf.BoundedDecompressor // nil if the blocks are not compressed
	columns      []node
	schema       *arrow.Schema
}

// framing reads the lengths and bytes that a container is made of. Its first error sticks.
type framing struct {
	*bufio.Reader
	section *io.SectionReader
	err     error
}

func newFraming(source io.ReaderAt, start, end int64, buffer int) *framing {
	section := io.NewSectionReader(source, start, end-start)
	return &framing{Reader: bufio.NewReaderSize(section, int(min(int64(buffer), end-start))), section: section}
}

func (f *framing) left() int64 {
	fetched, _ := f.section.Seek(0, io.SeekCurrent) // cannot fail
	return f.section.Size() - fetched + int64(f.Buffered())
}

func (f *framing) fail(err error) {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	if f.err == nil {
		f.err = err
	}
}

func (f *framing) long() int64 {
	value, err := binary.ReadVarint(f)
	f.fail(err)
	return value
}

func (f *framing) bytes(n int64) []byte {
	switch {
	case n < 0:
		f.fail(damaged("a length is negative"))
	case n > f.left():
		f.fail(errCutShort)
	case n > maxBlockBytes:
		f.fail(fmt.Errorf("an Avro block has %d bytes, and the limit is %d; write the file with smaller blocks", n, maxBlockBytes))
	}
	if f.err != nil {
		return nil
	}
	data := make([]byte, n)
	_, err := io.ReadFull(f, data)
	f.fail(err)
	return data
}

func readHeader(source io.ReaderAt, size int64) (*file, error) {
	header := newFraming(source, 0, size, 64<<10)
	if string(header.bytes(int64(len(magic)))) != magic {
		header.fail(errors.New("it does not start as an Avro container file does"))
	}
	var schemaText, codec string
	for count := header.long(); count != 0 && header.err == nil; count = header.long() {
		if count < 0 {
			count = -count
			header.long() // the size of these entries
		}
		for ; count > 0 && header.err == nil; count-- {
			switch key, value := string(header.bytes(header.long())), string(header.bytes(header.long())); key {
			case "avro.schema":
				schemaText = value
			case "avro.codec":
				codec = value
			}
		}
	}
	f := &file{source: source, size: size, sync: header.bytes(syncBytes)}
	if header.err != nil {
		return nil, header.err
	}
	f.start = size - header.left()
	var err error
	if f.decompressor, err = decompressorOf(codec); err != nil {
		return nil, err
	}
	f.schema, f.columns, err = compile(schemaText)
	return f, err
}

var zstdCodec = sync.OnceValue(func() ocf.Codec { return ocf.MustZstdCodec(nil, nil) })

func decompressorOf(codec string) (ocf.BoundedDecompressor, error) {
	switch codec {
	case "", "null":
		return nil, nil
	case "deflate":
		return ocf.DeflateCodec(0).(ocf.BoundedDecompressor), nil
	case "snappy":
		return ocf.SnappyCodec().(ocf.BoundedDecompressor), nil
	case "zstandard":
		return zstdCodec().(ocf.BoundedDecompressor), nil
	}
	return nil, fmt.Errorf("it is compressed with %q, which cannot be read; rewrite the file with deflate, snappy or zstandard", codec)
}

func (f *file) Schema() *arrow.Schema { return f.schema }

func (f *file) Stream(budget *batch.Budget, columns []int) typed.Stream {
	return &stream{file: f, budget: budget, chosen: columns, blocks: newFraming(f.source, f.start, f.size, 1<<20), unreported: f.size}
}

type stream struct {
	*file
	budget     *batch.Budget
	chosen     []int
	blocks     *framing
	rows       int64
	unreported int64
}

type block struct {
	rows int64
	data []byte
}

type part struct {
	*stream
	blocks      []block
	first, size int64
}

func (s *stream) Next(ctx context.Context) (typed.Part, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	p := &part{stream: s, first: s.rows + 1}
	for s.blocks.left() > 0 && (len(p.blocks) == 0 || p.size < partBytes && s.rows-p.first < partRows) {
		b := block{rows: s.blocks.long(), data: s.blocks.bytes(s.blocks.long())}
		if !bytes.Equal(s.blocks.bytes(syncBytes), s.sync) || b.rows < 0 || b.rows > maxBlockRows {
			s.blocks.fail(damaged(fmt.Sprintf("the block after row %d is not framed as the header says", s.rows)))
		}
		if s.blocks.err != nil {
			return nil, s.blocks.err
		}
		p.blocks, s.rows, p.size = append(p.blocks, b), s.rows+b.rows, s.unreported-s.blocks.left()
	}
	if len(p.blocks) == 0 {
		return nil, io.EOF
	}
	s.unreported -= p.size
	return p, nil
}

func (s *stream) Close() {}

func (p *part) Bytes() int64 { return p.size }

func (p *part) Decode(context.Context) (batch.Batch, error) {
	builder := array.NewRecordBuilder(p.budget, p.schema)
	defer builder.Release()
	fields := make([]decodeFunc, len(p.columns))
	for i, column := range p.columns {
		fields[i] = column.bind(builder.Field(i))
	}
	row := p.first
	for _, b := range p.blocks {
		if err := p.decodeBlock(b, fields); err != nil {
			return batch.Batch{}, fmt.Errorf("the block that starts with row %d: %w", row, err)
		}
		row += b.rows
	}
	record := builder.NewRecord()
	defer record.Release()
	return batch.Batch{Record: typed.Choose(record, p.chosen), Lines: batch.Lines{First: p.first}}, nil
}

func (p *part) decodeBlock(b block, fields []decodeFunc) (err error) {
	if p.decompressor != nil {
		if b.data, err = p.decompressor.DecompressBounded(b.data, maxBlockBytes); err != nil {
			return fmt.Errorf("it cannot be decompressed: %s", err.Error()) // not wrapped: io.EOF would pass for the end of the input
		}
	}
	in := newDatum(b.data)
	for row := int64(0); row < b.rows && in.spend(); row++ {
		for _, field := range fields {
			field(in)
		}
	}
	if len(in.data) > 0 {
		in.fail("bytes are left after the last row")
	}
	return in.err
}
