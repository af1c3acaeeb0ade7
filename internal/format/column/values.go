package column

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// buffer is memory of the budget that grows by moving, so arrays that share it are not disturbed.
type buffer struct {
	*memory.Buffer
	bytes []byte
	// expected is what the last batch needed, so that the next seldom has to move.
	expected int
}

func (b *buffer) reserve(budget *batch.Budget, size, keep int) {
	if b.Buffer != nil && size <= len(b.bytes) {
		return
	}
	grown := budget.Buffer(max(size, 2*len(b.bytes), b.expected))
	copy(grown.Bytes(), b.bytes[:min(keep, len(b.bytes))])
	b.release()
	b.Buffer, b.bytes = grown, grown.Bytes()
}

// take hands over the first bytes, and leaves the buffer empty.
func (b *buffer) take(budget *batch.Budget, size int) *memory.Buffer {
	b.reserve(budget, size, 0)
	taken := b.Buffer
	if len(b.bytes) > 4*size+4096 { // a short batch after a long one
		taken = budget.Buffer(size)
		copy(taken.Bytes(), b.bytes)
		b.Release()
	}
	if size > 0 {
		taken.ResizeNoShrink(size)
	}
	*b = buffer{expected: size + size/16}
	return taken
}

func (b *buffer) release() {
	if b.Buffer != nil {
		b.Release()
	}
	b.Buffer, b.bytes = nil, nil
}

// value is one scalar of any type.
type value struct {
	low, high uint64
	text      []byte
}

// values is a growing run of scalars in Arrow's layout, but with a byte for each boolean.
type values struct {
	budget *batch.Budget
	width  int // 0 for text, which has offsets in fixed
	fixed  buffer
	text   buffer
	n      int
}

func newValues(budget *batch.Budget, t arrow.DataType) values {
	v := values{budget: budget}
	if fixed, ok := t.(arrow.FixedWidthDataType); ok {
		v.width = max(1, fixed.BitWidth()/8)
	}
	return v
}

// reserve makes room for more values, apart from their text.
func (v *values) reserve(more int) {
	if v.width > 0 {
		v.fixed.reserve(v.budget, (v.n+more)*v.width, v.n*v.width)
		return
	}
	fresh := v.fixed.Buffer == nil
	if v.fixed.reserve(v.budget, (v.n+more+1)*4, (v.n+1)*4); fresh {
		v.offsets()[0] = 0
		v.text.reserve(v.budget, 1, 0)
	}
}

func (v *values) offsets() []int32 { return kernel.View[int32](v.fixed.bytes) }

// set writes a reserved value. Texts are written in order.
func (v *values) set(i int, x *value) {
	switch v.width {
	case 0:
		offsets := v.offsets()
		start := int(offsets[i])
		v.text.reserve(v.budget, start+len(x.text), start)
		offsets[i+1] = int32(start + copy(v.text.bytes[start:], x.text))
	case 1:
		v.fixed.bytes[i] = byte(x.low)
	case 4:
		kernel.View[uint32](v.fixed.bytes)[i] = uint32(x.low)
	case 8:
		kernel.View[uint64](v.fixed.bytes)[i] = x.low
	default:
		kernel.View[[2]uint64](v.fixed.bytes)[i] = [2]uint64{x.low, x.high}
	}
}

func (v *values) textAt(i int) []byte { return v.text.bytes[v.offsets()[i]:v.offsets()[i+1]] }

// appendFrom appends values of a dictionary, and zero for a negative index.
func (v *values) appendFrom(dictionary *values, indices []int32) {
	v.reserve(len(indices))
	for _, index := range indices {
		var x value
		if index >= 0 && v.width > 0 {
			copy(v.fixed.bytes[v.n*v.width:], dictionary.fixed.bytes[int(index)*v.width:][:v.width])
		} else {
			if index >= 0 {
				x.text = dictionary.textAt(int(index))
			}
			v.set(v.n, &x)
		}
		v.n++
	}
}

// take hands over the values as an array, and leaves none.
func (v *values) take(t arrow.DataType, nulls []int32) *array.Data {
	v.reserve(0)
	n := v.n
	v.n = 0
	switch v.width {
	case 0:
		size := int(v.offsets()[n])
		return newData(v.budget, t, n, nulls, nil, v.fixed.take(v.budget, (n+1)*4), v.text.take(v.budget, size))
	case 1:
		packed := v.budget.Buffer(int(bitutil.BytesForBits(int64(n))))
		bits := packed.Bytes()
		clear(bits)
		for i, truth := range v.fixed.bytes[:n] {
			bits[i>>3] |= truth << (i & 7)
		}
		return newData(v.budget, t, n, nulls, nil, packed)
	}
	return newData(v.budget, t, n, nulls, nil, v.fixed.take(v.budget, n*v.width))
}

func (v *values) release() {
	v.fixed.release()
	v.text.release()
	v.n = 0
}

// newData builds an array that takes over the caller's hold on children and buffers.
func newData(budget *batch.Budget, t arrow.DataType, n int, nulls []int32, children []arrow.ArrayData, buffers ...*memory.Buffer) *array.Data {
	all := make([]*memory.Buffer, 1, 1+len(buffers))
	if len(nulls) > 0 {
		all[0] = budget.Buffer(int(bitutil.BytesForBits(int64(n))))
		valid := all[0].Bytes()
		memory.Set(valid, 0xff)
		for _, row := range nulls {
			valid[row>>3] &^= 1 << (row & 7)
		}
		defer all[0].Release()
	}
	data := array.NewData(t, n, append(all, buffers...), children, len(nulls), 0)
	for _, b := range buffers {
		b.Release()
	}
	for _, child := range children {
		child.Release()
	}
	return data
}
