package parquetread

import (
	"fmt"

	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/parquet-go/bitpack/unsafecast"

	"ingest/internal/batch"
)

// maxBatchBytes bounds one column of one batch, well within Arrow's 32-bit offsets.
const maxBatchBytes = 1 << 30

var errHugeRows = fmt.Errorf("a few neighbouring rows hold more than %d bytes, which is the limit", maxBatchBytes)

func view[T any](bytes []byte) []T { return unsafecast.Slice[T](bytes) }

// block is growing, padded memory from a budget.
type block struct {
	budget *batch.Budget
	bytes  []byte
}

// extend adds n bytes that are not zeroed, and returns them.
func (b *block) extend(n int) []byte {
	start := len(b.bytes)
	if start+n+batch.Padding > cap(b.bytes) {
		grown := b.budget.Raw(max(start+n, 2*start))
		copy(grown, b.bytes)
		b.budget.Free(b.bytes)
		b.bytes = grown
	}
	b.bytes = b.bytes[:start+n]
	return b.bytes[start:]
}

func (b *block) extendInts(n int) []int32 { return view[int32](b.extend(4 * n)) }
func (b *block) ints() []int32            { return view[int32](b.bytes) }

// finish hands the memory over.
func (b *block) finish() *memory.Buffer {
	b.extend(0)
	buffer := memory.NewBufferWithAllocator(b.bytes, b.budget)
	b.bytes = nil
	return buffer
}

func (b *block) release() {
	b.budget.Free(b.bytes)
	b.bytes = nil
}

// values are decoded values of a physical type. A boolean takes a byte.
type values struct {
	width   int // 0 if offsets part the values
	data    block
	offsets block
}

func newValues(budget *batch.Budget, width int) values {
	v := values{width: width, data: block{budget: budget}, offsets: block{budget: budget}}
	if width == 0 {
		v.offsets.extendInts(1)[0] = 0
	}
	return v
}

func (v *values) count() int {
	if v.width == 0 {
		return len(v.offsets.ints()) - 1
	}
	return len(v.data.bytes) / v.width
}

func (v *values) at(i int) []byte {
	if v.width == 0 {
		offsets := v.offsets.ints()
		return v.data.bytes[offsets[i]:offsets[i+1]]
	}
	return v.data.bytes[i*v.width:][:v.width]
}

// extend makes room for n values of a fixed width.
func (v *values) extend(n int) []byte { return v.data.extend(n * v.width) }

// extendOffsets makes room for the ends of n values, if they vary in width.
func (v *values) extendOffsets(n int) []int32 {
	if v.width > 0 {
		return nil
	}
	return v.offsets.extendInts(n)
}

func (v *values) extendText(size int) ([]byte, error) {
	if len(v.data.bytes)+size > maxBatchBytes {
		return nil, errHugeRows
	}
	return v.data.extend(size), nil
}

func (v *values) release() {
	v.data.release()
	v.offsets.release()
}

// appendEntries looks indices up in a dictionary.
func (v *values) appendEntries(dictionary *values, indices []int32) error {
	switch v.width {
	case 4:
		gather(view[uint32](v.extend(len(indices))), view[uint32](dictionary.data.bytes), indices)
		return nil
	case 8:
		gather(view[uint64](v.extend(len(indices))), view[uint64](dictionary.data.bytes), indices)
		return nil
	}
	start, total, ends := len(v.data.bytes), 0, v.extendOffsets(len(indices))
	for i, index := range indices {
		if total += len(dictionary.at(int(index))); ends != nil {
			ends[i] = int32(start + total)
		}
	}
	room, err := v.extendText(total)
	if err != nil {
		return err
	}
	for _, index := range indices {
		room = room[copy(room, dictionary.at(int(index))):]
	}
	return nil
}

func gather[T any](out, entries []T, indices []int32) {
	out = out[:len(indices)]
	for i, index := range indices {
		out[i] = entries[index]
	}
}

// spread moves the values apart, so that each is in its slot and null slots are zero or empty.
func (v *values) spread(slots slots) error {
	dense := v.count()
	if slots.count*v.width > maxBatchBytes {
		return errHugeRows
	}
	v.extend(slots.nulls)
	switch v.width {
	case 0:
		v.extendOffsets(slots.nulls)
		offsets := v.offsets.ints()
		for slot := slots.count; slot > dense; slot-- {
			offsets[slot] = offsets[dense]
			dense -= slots.bit(slot - 1)
		}
	case 4:
		spreadWords(view[uint32](v.data.bytes), dense, slots)
	case 8:
		spreadWords(view[uint64](v.data.bytes), dense, slots)
	default:
		for slot := slots.count - 1; slot >= dense; slot-- {
			if slots.bit(slot) == 0 {
				clear(v.at(slot))
				continue
			}
			dense--
			copy(v.at(slot), v.at(dense))
		}
	}
	return nil
}

func spreadWords[T uint32 | uint64](words []T, dense int, slots slots) {
	for slot := len(words) - 1; slot >= dense; slot-- {
		set := slots.bit(slot)
		dense -= set
		words[slot] = words[dense] & -T(set)
	}
}
