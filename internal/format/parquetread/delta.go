package parquetread

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/parquet-go/bitpack"
)

const maxDeltaBlock = 1 << 16

// deltas decodes DELTA_BINARY_PACKED integers, a miniblock at a time.
type deltas[T int32 | int64] struct {
	data       []byte // padded
	miniblocks int
	size       int // of a miniblock, in values
	left       int // values not yet unpacked
	last, step T
	widths     []byte // of the miniblocks that are left of the block
	ready      []T
	scratch    []T
}

func (d *deltas[T]) reset(data []byte) error {
	var header [3]uint64
	for i := range header {
		value, size := binary.Uvarint(data)
		if size <= 0 || value > math.MaxInt32 {
			return errShortPage
		}
		header[i], data = value, data[size:]
	}
	block, miniblocks, count := int(header[0]), int(header[1]), int(header[2])
	first, size := binary.Varint(data)
	if size <= 0 || block == 0 || block > maxDeltaBlock || miniblocks == 0 || block%(8*miniblocks) != 0 {
		return damaged("the header of delta-encoded values is not valid")
	}
	*d = deltas[T]{data: data[size:], miniblocks: miniblocks, size: block / miniblocks, last: T(first), scratch: d.scratch}
	d.scratch = slices.Grow(d.scratch[:0], d.size)[:d.size]
	if count > 0 {
		d.scratch[0], d.ready, d.left = d.last, d.scratch[:1], count-1
	}
	return nil
}

// nextMiniblock returns the bytes, bit width and number of the next deltas.
func (d *deltas[T]) nextMiniblock() (packed []byte, width, count int, err error) {
	if d.left == 0 {
		return nil, 0, 0, errShortPage
	}
	if len(d.widths) == 0 {
		step, size := binary.Varint(d.data)
		if size <= 0 || size+d.miniblocks > len(d.data) {
			return nil, 0, 0, errShortPage
		}
		d.step, d.widths, d.data = T(step), d.data[size:size+d.miniblocks], d.data[size+d.miniblocks:]
	}
	packed, width, count = d.data, int(d.widths[0]), min(d.size, d.left)
	if width > 8*int(unsafe.Sizeof(d.last)) || count*width > 8*len(packed) {
		return nil, 0, 0, errShortPage
	}
	d.data, d.widths, d.left = packed[min(d.size*width/8, len(packed)):], d.widths[1:], d.left-count
	return packed, width, count, nil
}

func (d *deltas[T]) read(out []T) error {
	for {
		n := copy(out, d.ready)
		if d.ready, out = d.ready[n:], out[n:]; len(out) == 0 {
			return nil
		}
		packed, width, count, err := d.nextMiniblock()
		if err != nil {
			return err
		}
		values := d.scratch[:count]
		if count <= len(out) {
			values, out = out[:count], out[count:]
		} else {
			d.ready = values
		}
		if width == 0 {
			clear(values)
		} else {
			bitpack.Unpack(values, packed, uint(width))
		}
		last, step := d.last, d.step
		for i, delta := range values {
			last += delta + step
			values[i] = last
		}
		d.last = last
	}
}

// rest returns the bytes that follow the integers.
func (d deltas[T]) rest() ([]byte, error) {
	for d.left > 0 {
		if _, _, _, err := d.nextMiniblock(); err != nil {
			return nil, err
		}
	}
	return d.data, nil
}

type deltaIntegers[T int32 | int64] struct{ deltas[T] }

func (d *deltaIntegers[T]) decode(out *values, n int) error { return d.read(view[T](out.extend(n))) }

// deltaLengths decodes DELTA_LENGTH_BYTE_ARRAY: all the lengths, then all the bytes.
type deltaLengths struct {
	lengths deltas[int32]
	text    []byte
}

func (d *deltaLengths) reset(data []byte) (err error) {
	if err = d.lengths.reset(data); err == nil {
		d.text, err = d.lengths.rest()
	}
	return err
}

// take reads the next lengths, and returns the bytes of those values.
func (d *deltaLengths) take(lengths []int32) ([]byte, error) {
	if err := d.lengths.read(lengths); err != nil {
		return nil, err
	}
	total := 0
	for _, length := range lengths {
		total += int(uint32(length))
	}
	if total > len(d.text) {
		return nil, errShortPage
	}
	taken := d.text[:total]
	d.text = d.text[total:]
	return taken, nil
}

func (d *deltaLengths) decode(out *values, n int) error {
	ends := out.extendOffsets(n)
	text, err := d.take(ends)
	if err != nil {
		return err
	}
	end := int32(len(out.data.bytes))
	for i, length := range ends {
		end += length
		ends[i] = end
	}
	room, err := out.extendText(len(text))
	copy(room, text)
	return err
}

// deltaPrefixes decodes DELTA_BYTE_ARRAY, in which a value starts with part of the one before.
type deltaPrefixes struct {
	prefixes deltas[int32]
	suffixes deltaLengths
	previous []byte
}

func (d *deltaPrefixes) reset(data []byte) error {
	if err := d.prefixes.reset(data); err != nil {
		return err
	}
	rest, err := d.prefixes.rest()
	if err != nil {
		return err
	}
	return d.suffixes.reset(rest)
}

func (d *deltaPrefixes) decode(out *values, n int) error {
	scratch := out.data.budget.Raw(8 * n)
	defer out.data.budget.Free(scratch)
	prefixes, suffixes := view[int32](scratch)[:n], view[int32](scratch)[n:]
	if err := d.prefixes.read(prefixes); err != nil {
		return err
	}
	text, err := d.suffixes.take(suffixes)
	if err != nil {
		return err
	}
	total, length := 0, len(d.previous)
	for i, prefix := range prefixes {
		if prefix < 0 || int(prefix) > length || out.width > 0 && int(prefix)+int(suffixes[i]) != out.width {
			return damaged("the lengths of delta-encoded values are not valid")
		}
		length = int(prefix) + int(suffixes[i])
		total += length
	}
	end := len(out.data.bytes)
	room, err := out.extendText(total)
	if err != nil {
		return err
	}
	ends, previous := out.extendOffsets(n), d.previous
	if total == len(text) && n > 0 && ends != nil { // nothing is shared, as in our own files
		copy(room, text)
		for i, length := range suffixes {
			end += int(length)
			ends[i] = int32(end)
		}
		d.previous = append(d.previous[:0], text[total-length:]...)
		return nil
	}
	for i, prefix := range prefixes {
		value := room[:prefix+suffixes[i]]
		copy(value, previous[:prefix])
		text, room, previous = text[copy(value[prefix:], text):], room[len(value):], value
		if end += len(value); ends != nil {
			ends[i] = int32(end)
		}
	}
	d.previous = append(d.previous[:0], previous...)
	return nil
}
