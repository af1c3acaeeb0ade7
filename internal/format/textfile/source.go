package textfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"ingest/internal/format"
	"ingest/internal/format/kernel"
)

const (
	// rangeBytes is the unit in which an Input is read.
	rangeBytes    = 64 << 10
	maxZstdWindow = 128 << 20
)

const (
	gzipMagic = "\x1f\x8b"
	zstdMagic = "\x28\xb5\x2f\xfd"
	// zstdSkippableMagic starts the files of pzstd.
	zstdSkippableMagic = "\x50\x2a\x4d\x18"
	byteOrderMark      = "\ufeff"
)

// Source is the text of an input, as UTF-8.
type Source struct {
	Input   format.Input
	Options *format.Options
	// BlockBytes, if set, replaces the size that a syntax asks for. Any size gives the same rows.
	BlockBytes int

	first    []byte // the input's first bytes, as they are
	encoding encoding.Encoding
	head     []byte
	complete bool // head is all of the text
}

// NewSource reads the first bytes of an input.
func NewSource(in format.Input, opts *format.Options) (*Source, error) {
	s := &Source{Input: in, Options: opts}
	var err error
	if s.encoding, err = opts.TextEncoding(); err != nil {
		return nil, err
	}
	s.first = firstRanges.Get().(*firstRange)[:min(in.Size, rangeBytes)]
	clear(s.first[len(s.first):][:padding])
	return s, s.readAt(in.Data, s.first, 0)
}

const padding = 1 + kernel.Margin

// firstRanges spares the collector a copy of every small file.
var firstRanges = sync.Pool{New: func() any { return new(firstRange) }}

type firstRange [rangeBytes + padding]byte

// Recycle ends the use of the source's bytes. A source that is only dropped leaks nothing.
func (s *Source) Recycle() {
	if s.first != nil {
		firstRanges.Put((*firstRange)(s.first[:cap(s.first)]))
		s.first, s.head = nil, nil
	}
}

// Magic returns the input's first bytes, as they are.
func (s *Source) Magic() []byte { return s.first }

func (s *Source) readAt(from io.ReaderAt, into []byte, offset int64) error {
	if len(into) == 0 {
		return nil
	}
	n, err := from.ReadAt(into, offset)
	switch {
	case n == len(into) && (err == nil || errors.Is(err, io.EOF)):
		return nil
	case errors.Is(err, io.EOF):
		return s.Errorf("it became shorter while it was read; load it once it is complete")
	}
	return s.Errorf("%w", err)
}

// Errorf returns an error that names the input.
func (s *Source) Errorf(message string, args ...any) error {
	return fmt.Errorf("%s: %w", s.Input.Origin.Name, fmt.Errorf(message, args...))
}

func startsWith(data []byte, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if bytes.HasPrefix(data, []byte(prefix)) {
			return true
		}
	}
	return false
}

// direct reports whether the input's bytes are its text, so that any part can be read alone.
func (s *Source) direct() bool {
	return s.encoding == nil && !startsWith(s.first, gzipMagic, zstdMagic, zstdSkippableMagic, "\xff\xfe", "\xfe\xff")
}

// Head returns at least the first n bytes of the text, or else all of it, and whether it is all.
// They start with the byte order mark, if there is one, and a Margin of zeros follows them.
func (s *Source) Head(n int) (head []byte, complete bool, err error) {
	if s.head == nil && s.direct() {
		s.head, s.complete = s.first, int64(len(s.first)) == s.Input.Size
	}
	if s.complete || len(s.head) >= n {
		return s.head, s.complete, nil
	}
	text, err := s.open()
	if err != nil {
		return nil, false, err
	}
	defer text.close()
	n = max(n, rangeBytes)
	head = make([]byte, n, n+padding)
	read, err := text.fill(head)
	s.head, s.complete = head[:read], read < len(head)
	return s.head, s.complete, err
}

// MarkBytes returns the length of the byte order mark that a head starts with.
func MarkBytes(head []byte) int {
	if startsWith(head, byteOrderMark) {
		return len(byteOrderMark)
	}
	return 0
}

// stream is the text of an input, read from its start.
type stream struct {
	source   *Source
	text     io.Reader
	close    func()
	consumed int64 // of the input
	produced int64
}

// Read reads the input itself.
func (t *stream) Read(into []byte) (int, error) {
	n := min(int64(len(into)), t.source.Input.Size-t.consumed)
	if n == 0 {
		return 0, io.EOF
	}
	if n > rangeBytes && t.consumed+n < t.source.Input.Size {
		n -= n % rangeBytes
	}
	if err := t.source.readAt(t.source.Input.Data, into[:n], t.consumed); err != nil {
		return 0, inputError{err}
	}
	t.consumed += n
	return int(n), nil
}

// inputError is a failure to read an input, rather than to make sense of it.
type inputError struct{ error }

func (s *Source) open() (*stream, error) {
	t := &stream{source: s, close: func() {}}
	t.text = bufio.NewReaderSize(t, int(min(s.Input.Size, 4*rangeBytes)))
	var err error
	switch {
	case startsWith(s.first, gzipMagic):
		t.text, err = gzip.NewReader(t.text)
	case startsWith(s.first, zstdMagic, zstdSkippableMagic):
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(t.text, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow)); err == nil {
			t.text, t.close = decoder, decoder.Close
		}
	}
	if err != nil {
		return nil, t.explain(err)
	}
	start := make([]byte, len(byteOrderMark))
	n, err := t.fill(start)
	if err != nil {
		t.close()
		return nil, err
	}
	t.text = io.MultiReader(bytes.NewReader(start[:n]), t.text)
	from := s.encoding
	switch {
	case startsWith(start, "\xff\xfe"):
		from = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case startsWith(start, "\xfe\xff"):
		from = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	case startsWith(start, byteOrderMark):
		from = nil
	}
	if from != nil {
		genuine, _ := from.NewEncoder().Bytes([]byte(replacement))
		t.text = transform.NewReader(t.text, strictDecoder{from.NewDecoder(), genuine})
	}
	return t, nil
}

// fill reads until into is full or the text ends.
func (t *stream) fill(into []byte) (n int, err error) {
	for n < len(into) && err == nil {
		var read int
		read, err = t.text.Read(into[n:])
		n += read
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return n, t.explain(err)
	}
	t.produced += int64(n)
	limit := int64(t.source.Options.MaxExpansion)
	if limit == 0 {
		limit = format.DefaultMaxExpansion
	}
	if t.produced > format.FreeExpansionBytes && t.produced/t.consumed >= limit {
		return n, t.source.Errorf("it expands to more than %d times its size, which is the limit; if that is right, raise --max-expansion", limit)
	}
	return n, nil
}

func (t *stream) explain(err error) error {
	if failed, ok := errors.AsType[inputError](err); ok {
		return failed.error
	}
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return t.source.Errorf("it needs a zstd window of more than %d MiB, which is the limit; compress it without --long", maxZstdWindow>>20)
	}
	return t.source.Errorf("the compressed data is cut short or damaged (%w); get the file again", err)
}

const replacement = "\ufffd"

// strictDecoder turns the U+FFFD that a decoder puts for invalid bytes into invalid UTF-8,
// so that the row is refused, with its line, rather than changed.
type strictDecoder struct {
	transform.Transformer
	genuine []byte // U+FFFD in the input's encoding, if it has it
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	text := dst[:written]
	if n := bytes.Count(text, []byte(replacement)); n > 0 && (len(d.genuine) == 0 || n > bytes.Count(src[:read], d.genuine)) {
		copy(text, bytes.ReplaceAll(text, []byte(replacement), []byte("\xff\xff\xff")))
	}
	return written, read, err
}
