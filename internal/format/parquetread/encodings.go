package parquetread

import (
	"encoding/binary"
	"fmt"
	"unsafe"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

// decoder reads the values of one page that has no dictionary.
type decoder interface {
	// reset starts on the padded bytes of a page.
	reset(data []byte) error
	// decode appends the next n values.
	decode(out *values, n int) error
}

func newDecoder(encoding format.Encoding, t leafType) (decoder, error) {
	switch {
	case encoding == format.Plain && t.physical == format.Boolean:
		return new(plainBooleans), nil
	case encoding == format.Plain && t.width == 0:
		return new(plainText), nil
	case encoding == format.Plain:
		return new(plainFixed), nil
	case encoding == format.RLE && t.physical == format.Boolean:
		return new(runBooleans), nil
	case encoding == format.DeltaBinaryPacked && t.physical == format.Int32:
		return new(deltaIntegers[int32]), nil
	case encoding == format.DeltaBinaryPacked && t.physical == format.Int64:
		return new(deltaIntegers[int64]), nil
	case encoding == format.DeltaLengthByteArray && t.width == 0:
		return new(deltaLengths), nil
	case encoding == format.DeltaByteArray && (t.width == 0 || t.physical == format.FixedLenByteArray):
		return new(deltaPrefixes), nil
	case encoding == format.ByteStreamSplit && t.width > 0 && t.physical != format.Boolean:
		return new(splitStreams), nil
	}
	return nil, fmt.Errorf("its %s values have the encoding %d (%s), which cannot be read", t.physical, encoding, encoding)
}

type plainFixed struct{ data []byte }

func (d *plainFixed) reset(data []byte) error { d.data = data; return nil }

func (d *plainFixed) decode(out *values, n int) error {
	if n*out.width > len(d.data) {
		return errShortPage
	}
	d.data = d.data[copy(out.extend(n), d.data):]
	return nil
}

// plainText decodes values that each follow their length.
type plainText struct {
	data  []byte
	usual int // length, of late
}

func (d *plainText) reset(data []byte) error { d.data = data; return nil }

// decode learns the size of the text only as it copies it, so it makes room as it goes.
func (d *plainText) decode(out *values, n int) error {
	if 4*n > len(d.data) {
		return errShortPage
	}
	for ends := out.extendOffsets(n); len(ends) > 0; {
		if len(d.data) < 4 || int(binary.LittleEndian.Uint32(d.data)) > len(d.data)-4 {
			return errShortPage
		}
		start := len(out.data.bytes)
		if _, err := out.extendText(max(int(binary.LittleEndian.Uint32(d.data)), min(d.usual*len(ends), len(d.data), usualBatchBytes))); err != nil {
			return err
		}
		text := out.data.bytes[:min(cap(out.data.bytes)-batch.Padding, maxBatchBytes)]
		done, end := copyWithoutLengths(text, start, d.data, ends)
		out.data.bytes, d.data, ends, d.usual = text[:end], d.data[end-start+4*done:], ends[done:], (end-start)/done+1
	}
	return nil
}

// copyWithoutLengths stops at a value that either slice has no room for. It relies on the padding
// of both: most values are short, and a copy of fixed size needs no call.
func copyWithoutLengths(text []byte, end int, data []byte, ends []int32) (done, _ int) {
	const wide = 48
	_, _ = text[:len(text)+wide], data[:len(data)+4+wide]
	to, from, read := unsafe.Pointer(unsafe.SliceData(text)), unsafe.Pointer(unsafe.SliceData(data)), 0
	for i := range ends {
		size := int(binary.LittleEndian.Uint32((*[4]byte)(unsafe.Add(from, read))[:]))
		if read += 4; read+size > len(data) || end+size > len(text) {
			return i, end
		}
		if size <= wide {
			to, from := (*[3][16]byte)(unsafe.Add(to, end)), (*[3][16]byte)(unsafe.Add(from, read))
			to[0], to[1], to[2] = from[0], from[1], from[2]
		} else {
			copy(text[end:end+size], data[read:])
		}
		read, end = read+size, end+size
		ends[i] = int32(end)
	}
	return len(ends), end
}

type plainBooleans struct {
	data []byte
	next int
}

func (d *plainBooleans) reset(data []byte) error { *d = plainBooleans{data: data}; return nil }

func (d *plainBooleans) decode(out *values, n int) error {
	if d.next+n > 8*len(d.data) {
		return errShortPage
	}
	flags := out.extend(n)
	for i := range flags {
		flags[i] = d.data[(d.next+i)>>3] >> ((d.next + i) & 7) & 1
	}
	d.next += n
	return nil
}

type runBooleans struct{ runs hybrid }

func (d *runBooleans) reset(data []byte) error {
	runs, _, err := cutSized(data)
	d.runs.reset(runs, 1)
	return err
}

func (d *runBooleans) decode(out *values, n int) error {
	var scratch [512]int32
	for flags := out.extend(n); len(flags) > 0; flags = flags[min(len(flags), len(scratch)):] {
		part := scratch[:min(len(flags), len(scratch))]
		if err := d.runs.read(part); err != nil {
			return err
		}
		for i, flag := range part {
			flags[i] = byte(flag & 1)
		}
	}
	return nil
}

// cutSized splits off bytes that follow their length.
func cutSized(data []byte) (sized, rest []byte, err error) {
	if len(data) < 4 || int(binary.LittleEndian.Uint32(data)) > len(data)-4 {
		return nil, nil, errShortPage
	}
	end := 4 + int(binary.LittleEndian.Uint32(data))
	return data[4:end], data[end:], nil
}

// splitStreams decodes BYTE_STREAM_SPLIT: the first bytes of all values, then the second ones, and so on.
type splitStreams struct {
	data []byte
	next int
}

func (d *splitStreams) reset(data []byte) error { *d = splitStreams{data: data}; return nil }

func (d *splitStreams) decode(out *values, n int) error {
	width := out.width
	count := len(d.data) / width
	if len(d.data)%width != 0 || d.next+n > count {
		return errShortPage
	}
	joined := out.extend(n)
	for stream := range width {
		for i, b := range d.data[stream*count+d.next:][:n] {
			joined[i*width+stream] = b
		}
	}
	d.next += n
	return nil
}
