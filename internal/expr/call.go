package expr

import (
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
)

// kernel computes a node for every row of a frame. It may compute on the slots of null rows,
// which hold anything.
type kernel func(c *call) arrow.Array

// call is one run of a kernel.
type call struct {
	*frame
	node    *node
	args    []vector
	valid   *memory.Buffer // nil if no row is null
	failed  []*failure
	latest  *failure
	scratch [][]byte
}

// evalOperands fills args, and passes their nulls and failures on to the result.
func (c *call) evalOperands() {
	for _, operand := range c.node.operands {
		v := c.hold(operand)
		for row, cause := range v.failed {
			if cause != nil && (c.failed == nil || c.failed[row] == nil) {
				c.failWith(row, cause)
			}
		}
		if bitmap := batch.Validity(v.Data()); bitmap != nil {
			own := c.validity()
			bitutil.BitmapAnd(own, bitmap, 0, int64(v.Data().Offset()), own, 0, int64(c.rows))
		}
	}
}

// hold evaluates an operand, which lives as long as the call.
func (c *call) hold(operand *node) vector {
	v := c.evalPlain(operand)
	c.args = append(c.args, v)
	return v
}

func (c *call) release() {
	for _, v := range c.args {
		v.Release()
	}
	for _, block := range c.scratch {
		c.budget.Free(block)
	}
	if c.valid != nil {
		c.valid.Release()
	}
}

func (c *call) validity() []byte {
	if c.valid == nil {
		c.valid = c.budget.Buffer((c.rows + 7) / 8)
		memory.Set(c.valid.Bytes(), 0xFF)
	}
	return c.valid.Bytes()
}

func (c *call) isNull(row int) bool { return c.valid != nil && !bitutil.BitIsSet(c.valid.Bytes(), row) }

func (c *call) setNull(row int) { bitutil.ClearBit(c.validity(), row) }

// fail gives a row no result, unless it is null anyway.
func (c *call) fail(row int, reason string) {
	if c.isNull(row) {
		return
	}
	if c.latest == nil || c.latest.reason != reason {
		c.latest = &failure{at: c.node, reason: reason}
	}
	c.failWith(row, c.latest)
}

func (c *call) failWith(row int, cause *failure) {
	if c.failed == nil {
		c.failed = make([]*failure, c.rows)
	}
	c.failed[row] = cause
	c.setNull(row)
}

// temporary returns n elements of arbitrary content that live as long as the call.
func temporary[T any](c *call, n int) []T {
	var element T
	block := c.budget.Raw(n * int(unsafe.Sizeof(element)))
	c.scratch = append(c.scratch, block)
	return batch.View[T](block)
}

// output returns the values of a fixed-width result, and the buffer to pass to finish.
func output[T any](c *call) ([]T, *memory.Buffer) {
	var element T
	values := c.budget.Buffer(c.rows * int(unsafe.Sizeof(element)))
	return batch.View[T](values.Bytes()), values
}

// operand returns the values of a fixed-width operand. Those of a row are at row&mask.
func operand[T any](c *call, i int) (values []T, mask int) {
	return batch.Values[T](c.args[i].Data()), c.args[i].mask
}

// finish builds the result, and takes over the buffers.
func (c *call) finish(buffers ...*memory.Buffer) arrow.Array {
	nulls := 0
	if c.valid != nil {
		nulls = c.rows - bitutil.CountSetBits(c.valid.Bytes(), 0, c.rows)
	}
	data := array.NewData(c.node.kind, c.rows, append([]*memory.Buffer{c.valid}, buffers...), nil, nulls, 0)
	defer data.Release()
	for _, buffer := range buffers {
		buffer.Release()
	}
	return array.MakeFromData(data)
}

// truths returns room for one bool for each row, to pass to booleans.
func (c *call) truths() []bool { return temporary[bool](c, c.rows+7)[:c.rows] }

func (c *call) booleans(truth []bool) arrow.Array {
	bitmap := c.budget.Buffer((c.rows + 7) / 8)
	pack(bitmap.Bytes(), truth)
	return c.finish(bitmap)
}

// truthOf returns which rows of a boolean array are true: null is not.
func (c *call) truthOf(values arrow.Array) []bool {
	data := values.Data()
	truth := temporary[bool](c, data.Len())
	if data.Len() == 0 {
		return truth
	}
	bitmap, offset := data.Buffers()[1].Bytes(), data.Offset()
	if valid := batch.Validity(data); valid != nil {
		both := temporary[byte](c, (data.Len()+7)/8)
		bitutil.BitmapAnd(bitmap, valid, int64(offset), int64(offset), both, 0, int64(data.Len()))
		bitmap, offset = both, 0
	}
	unpack(truth, bitmap, offset)
	return truth
}

// texts reads a string or binary operand.
type texts struct {
	offsets []int32
	data    string
	mask    int
}

func textsOf(v vector) texts {
	data := batch.Text(v.Data())
	return texts{batch.Offsets(v.Data()), unsafe.String(unsafe.SliceData(data), len(data)), v.mask}
}

func (t *texts) at(row int) string {
	row &= t.mask
	return t.data[t.offsets[row]:t.offsets[row+1]]
}

// Limits of computed text.
const (
	maxValueBytes  = 64 << 20
	maxColumnBytes = 1 << 30
	textTooLong    = "the text would be too long: the limits are 64 MiB for a value and 1 GiB for a batch"
)

// buildTexts makes a string result. write appends the value of each row that is not null.
func (c *call) buildTexts(write func(dst []byte, row int) []byte) arrow.Array {
	offsets := c.budget.Buffer((c.rows + 1) * arrow.Int32SizeBytes)
	ends := batch.View[int32](offsets.Bytes())
	ends[0] = 0
	text, value := c.budget.Raw(16 * c.rows)[:0], []byte(nil)
	for row := range c.rows {
		if !c.isNull(row) {
			value = write(value[:0], row)
			total := len(text) + len(value)
			if len(value) > maxValueBytes || total > maxColumnBytes {
				c.fail(row, textTooLong)
			} else {
				if total+batch.Padding > cap(text) {
					grown := append(c.budget.Raw(2 * total)[:0], text...)
					c.budget.Free(text)
					text = grown
				}
				text = append(text, value...)
			}
		}
		ends[row+1] = int32(len(text))
	}
	return c.finish(offsets, memory.NewBufferWithAllocator(text, c.budget))
}

// mapValues makes a kernel of a function of one fixed-width value, which may refuse it.
func mapValues[A, R any](f func(A) (R, bool), reason string) kernel {
	return func(c *call) arrow.Array {
		values, _ := operand[A](c, 0)
		out, buffer := output[R](c)
		for row, v := range values {
			var ok bool
			if out[row], ok = f(v); !ok {
				c.fail(row, reason)
			}
		}
		return c.finish(buffer)
	}
}

// mapPairs is mapValues for two values. The function returns why it refuses them, or "".
func mapPairs[A, B, R any](f func(A, B) (R, string)) kernel {
	return func(c *call) arrow.Array {
		left, leftMask := operand[A](c, 0)
		right, rightMask := operand[B](c, 1)
		out, buffer := output[R](c)
		for row := range out {
			var reason string
			if out[row], reason = f(left[row&leftMask], right[row&rightMask]); reason != "" {
				c.fail(row, reason)
			}
		}
		return c.finish(buffer)
	}
}
