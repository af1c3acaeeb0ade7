package ipc

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

var errCutShort = errors.New("the Arrow data is cut short: its writer has failed, is still at work, or was not closed")

// messages frames a stream. Arrow's own reader takes a stream that is cut short for a whole one.
type messages struct {
	source       *bufio.Reader
	offset, size int64
	last         *ipc.Message
	ended        bool
}

func (m *messages) read(size int64) (*memory.Buffer, error) {
	switch {
	case size < 0 || size > m.size-m.offset:
		return nil, errCutShort
	case size > maxRecordBytes:
		return nil, tooLarge(size)
	}
	buffer := allocator.Buffer(int(size))
	_, err := io.ReadFull(m.source, buffer.Bytes())
	m.offset += size
	return buffer, notEOF(err)
}

func (m *messages) length() (int64, error) {
	word, err := m.read(4)
	if err != nil {
		return 0, err
	}
	defer word.Release()
	return int64(int32(binary.LittleEndian.Uint32(word.Bytes()))), nil
}

func (m *messages) Message() (*ipc.Message, error) {
	const continuation = -1
	if m.ended {
		return nil, io.EOF
	}
	length, err := m.length()
	if length == continuation {
		length, err = m.length()
	}
	switch {
	case err != nil:
		return nil, err
	case length == 0 && m.offset < m.size:
		return nil, fmt.Errorf("%d bytes follow the end of the Arrow stream; keep each stream in a file of its own", m.size-m.offset)
	case length == 0:
		m.ended = true
		return nil, io.EOF
	}
	meta, err := m.read(length)
	if err != nil {
		return nil, err
	}
	body, err := m.read(ipc.NewMessage(meta, meta).BodyLen())
	if err != nil {
		return nil, err
	}
	defer body.Release()
	if m.last != nil {
		m.last.Release()
	}
	m.last = ipc.NewMessage(meta, body)
	return m.last, nil
}

func (m *messages) Retain()  {}
func (m *messages) Release() {}

// sequential reads the stream format.
type sequential struct {
	*ipc.Reader
	messages *messages
}

func openStream(source io.ReaderAt, size int64) (records, error) {
	framed := &messages{source: bufio.NewReaderSize(io.NewSectionReader(source, 0, size), int(min(size, 1<<20))), size: size}
	reader, err := ipc.NewReaderFromMessageReader(framed, ipc.WithAllocator(allocator))
	if err != nil {
		return nil, fmt.Errorf("it does not start as an Arrow file or stream does: %w", notEOF(err))
	}
	return sequential{Reader: reader, messages: framed}, nil
}

func (s sequential) next() (arrow.Record, int64, error) {
	switch {
	case s.Next():
		s.Record().Retain()
		return s.Record(), s.messages.offset, nil
	case s.Err() != nil:
		return nil, 0, notEOF(s.Err())
	case !s.messages.ended:
		return nil, 0, errCutShort
	}
	return nil, 0, io.EOF
}
