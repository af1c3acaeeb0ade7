package textfile

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"ingest/internal/format"
	"ingest/internal/format/kernel"
)

// headroom is the space before a block's bytes, into which the end of the block before usually fits.
const headroom = 8 << 10

// Block is a run of whole rows, Data[Start:End], with a kernel.Margin on both sides.
// Until it is cut, it ends wherever the read did.
type Block struct {
	Data       []byte
	Start, End int
	Line       int64 // of the byte at Start
	// Final means that the text ends with this block. Its last byte is then a newline.
	Final bool

	// Cut sets the rest.

	Newlines int
	// State is passed to the next block's Cut.
	State int
	// Notes is for the syntax's own use.
	Notes any

	chunk *chunk
}

// Reserve returns memory for the Notes, which is not zeroed, and is freed with the block. It is called once at most.
func (b *Block) Reserve(bytes int) []byte {
	b.chunk.notes = b.chunk.pass.allocate(bytes)
	return b.chunk.notes
}

// SkipEmptyLines moves an offset at the start of a line, and its line, past those that are empty.
func (b *Block) SkipEmptyLines(at int, line int64, newline byte) (int, int64) {
	for next := at; next < b.End && (b.Data[next] == newline || b.Data[next] == '\r'); next++ {
		if b.Data[next] == newline {
			at, line = next+1, line+1
		}
	}
	return at, line
}

// handoff is what a block passes to the next: the start of a row, and its line.
type handoff struct {
	ready chan struct{}
	tail  []byte
	line  int64
	state int
	err   error
}

// pass reads the text once, from its start.
type pass struct {
	reader     *reader
	blockBytes int
	text       io.ReaderAt // nil if it comes from stream
	size       int64
	stream     *stream
	offset     int64
	counted    int64 // of the input
	last       *handoff
	done       bool
}

func (r *reader) newPass(blockBytes int) (*pass, error) {
	s := r.source
	p := &pass{reader: r, blockBytes: blockBytes, last: &handoff{ready: make(chan struct{}), line: r.layout.FirstLine}}
	close(p.last.ready)
	var err error
	switch {
	case s.complete:
		p.text, p.size = bytes.NewReader(s.head), int64(len(s.head))
	case s.direct():
		p.text, p.size = s.Input.Data, s.Input.Size
	default:
		p.stream, err = s.open()
	}
	return p, err
}

func (p *pass) close() {
	if p != nil && p.stream != nil {
		p.stream.close()
	}
}

// chunk is a stretch of text, before its rows are known.
type chunk struct {
	pass          *pass
	offset        int64
	length        int
	share         int64
	final         bool
	buffer        []byte // already filled, if the text is a stream
	notes         []byte
	before, after *handoff
}

func (p *pass) next(ctx context.Context) (*chunk, error) {
	if p.done {
		return nil, io.EOF
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c := &chunk{pass: p, offset: p.offset, before: p.last, after: &handoff{ready: make(chan struct{})}}
	counted := p.reader.source.Input.Size
	if p.stream == nil {
		c.length = int(min(int64(p.blockBytes), p.size-p.offset))
		if c.final = c.offset+int64(c.length) == p.size; !c.final {
			counted = min(counted, c.offset+int64(c.length))
		}
	} else {
		var err error
		c.buffer = p.allocate(headroom + p.blockBytes)
		if c.length, err = p.stream.fill(c.buffer[headroom:][:p.blockBytes]); err != nil {
			c.free()
			return nil, err
		}
		if c.final = c.length < p.blockBytes; !c.final {
			counted = p.stream.consumed
		}
	}
	c.share = counted - p.counted
	p.offset, p.counted, p.last, p.done = p.offset+int64(c.length), counted, c.after, c.final
	return c, nil
}

// allocate leaves room for a last newline, a zero byte and a Margin.
func (p *pass) allocate(n int) []byte {
	return p.reader.source.Options.Budget.Raw(n + 2 + kernel.Margin)
}

func (c *chunk) free() {
	budget := c.pass.reader.source.Options.Budget
	budget.Free(c.buffer)
	budget.Free(c.notes)
}

func (c *chunk) Bytes() int64 { return c.share }

// block reads the chunk, waits for the start of its first row, and passes on that of the next
// chunk's. Only the last step is serial. The caller frees the chunk.
func (c *chunk) block(ctx context.Context) (b *Block, err error) {
	defer func() {
		c.after.err = err
		close(c.after.ready)
	}()
	r := c.pass.reader
	if c.buffer == nil {
		c.buffer = c.pass.allocate(headroom + c.length)
		if err := r.source.readAt(c.pass.text, c.buffer[headroom:][:c.length], c.offset); err != nil {
			return nil, err
		}
	}
	select {
	case <-c.before.ready:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if c.before.err != nil {
		return nil, c.before.err
	}
	b = c.join(c.before.tail)
	end := b.End
	if err := r.syntax.Cut(b); err != nil {
		return nil, err
	}
	c.after.tail, c.after.line, c.after.state = bytes.Clone(b.Data[b.End:end]), b.Line+int64(b.Newlines), b.State
	if len(c.after.tail) > format.MaxRowBytes {
		return nil, r.source.RowTooLong(c.after.line)
	}
	clear(b.Data[b.End:][:1+kernel.Margin])
	return b, nil
}

// join puts the end of the block before in front of the chunk's bytes.
func (c *chunk) join(tail []byte) *Block {
	layout := &c.pass.reader.layout
	skipped := int(min(max(0, int64(layout.Skip)-c.offset), int64(c.length)))
	start, end := headroom+skipped, headroom+c.length
	if needed := kernel.Margin + len(tail); needed > start {
		moved := c.pass.allocate(needed + end - start)
		start, end = needed, needed+copy(moved[needed:], c.buffer[start:end])
		c.free()
		c.buffer = moved
	}
	start -= copy(c.buffer[start-len(tail):], tail)
	if c.final && end > start && c.buffer[end-1] != layout.Newline {
		c.buffer[end] = layout.Newline
		end++
	}
	clear(c.buffer[end:][:1+kernel.Margin])
	return &Block{Data: c.buffer, Start: start, End: end, Line: c.before.line, Final: c.final, State: c.before.state, chunk: c}
}

// RowTooLong is the error for a row past the limit.
func (s *Source) RowTooLong(line int64) error {
	return fmt.Errorf("%s, line %d: the row is longer than %d MiB, which is the limit; if it should not be, look there for a quote or bracket that is never closed",
		s.Input.Origin.Name, line, format.MaxRowBytes>>20)
}

// TooManyColumns is the error for columns past the limit.
func (s *Source) TooManyColumns() error {
	return s.Errorf("it has more than %d columns and nested fields, which is the limit", format.MaxColumns)
}
