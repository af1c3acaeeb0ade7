package ipc

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow/ipc"
	"github.com/apache/arrow/go/v17/arrow/memory"
)

const (
	fileMagic = "ARROW1"
	readAhead = 1 << 20
)

var errCutShort = errors.New("the Arrow data is cut short: its writer has failed, is still at work, or was not closed")

// messages frames a stream, or a file as if it were one. Arrow's own framing
// takes a stream that is cut short for a whole one, and trusts every length.
type messages struct {
	source       io.ReaderAt
	buffered     *bufio.Reader
	offset, size int64
	last         *ipc.Message
	ended        bool

	isFile  bool
	schema  []byte  // of a file, until it is handed out
	offsets []int64 // of the messages that a file has left
}

func openMessages(source io.ReaderAt, size int64) (*messages, error) {
	m := &messages{source: source, size: size, buffered: bufio.NewReaderSize(nil, int(min(size, readAhead)))}
	m.seek(0)
	if head, _ := m.buffered.Peek(len(fileMagic)); string(head) != fileMagic { // an error shows at the first message
		return m, nil
	}
	m.seek(max(size-4-int64(len(fileMagic)), 0))
	footerEnd := m.offset
	length, err := m.length()
	if err != nil {
		return nil, err
	}
	if tail, _ := m.buffered.Peek(len(fileMagic)); string(tail) != fileMagic || length <= 0 || length > footerEnd {
		return nil, errCutShort
	}
	m.seek(footerEnd - length)
	footer, err := m.read(length)
	if err != nil {
		return nil, err
	}
	m.isFile = true
	m.schema, m.offsets = parseFooter(footer.Bytes())
	m.seek(0)
	return m, nil
}

func (m *messages) seek(offset int64) {
	m.offset = offset
	m.buffered.Reset(io.NewSectionReader(m.source, offset, m.size-offset))
}

func (m *messages) read(size int64) (*memory.Buffer, error) {
	switch {
	case size < 0 || m.offset < 0 || size > m.size-m.offset:
		return nil, errCutShort
	case size > maxRecordBytes:
		return nil, tooLarge(size)
	}
	buffer := allocator.Buffer(int(size))
	_, err := io.ReadFull(m.buffered, buffer.Bytes())
	if m.offset += size; errors.Is(err, io.EOF) {
		err = errCutShort
	}
	return buffer, err
}

func (m *messages) length() (int64, error) {
	word, err := m.read(4)
	if err != nil {
		return 0, err
	}
	defer word.Release()
	return int64(int32(binary.LittleEndian.Uint32(word.Bytes()))), nil
}

// nextMetadata returns nil at the end.
func (m *messages) nextMetadata() (*memory.Buffer, error) {
	const continuation = -1
	switch {
	case m.schema != nil:
		defer func() { m.schema = nil }()
		return memory.NewBufferBytes(m.schema), nil
	case m.ended || m.isFile && len(m.offsets) == 0:
		return nil, nil
	case m.isFile:
		if m.offsets[0] != m.offset {
			m.seek(m.offsets[0])
		}
		m.offsets = m.offsets[1:]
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
		return nil, nil
	}
	return m.read(length)
}

func (m *messages) Message() (*ipc.Message, error) {
	meta, err := m.nextMetadata()
	if err != nil {
		return nil, err
	}
	if m.ended = meta == nil; m.ended {
		return nil, io.EOF
	}
	if err := checkMessage(meta.Bytes()); err != nil {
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
