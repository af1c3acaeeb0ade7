package transform

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// aggregator holds one aggregate's state for each group. Neither the order of add and merge nor
// how the rows are shared out between aggregators changes a result.
type aggregator interface {
	// resize adds empty groups, or drops the last, to have this many with group 0. It keeps their room.
	resize(groups int)
	// add takes the plain values of the batch numbered seq.
	add(groups []int32, values arrow.Array, seq int64)
	// save appends a group's state.
	save(dst []byte, group int) []byte
	// merge adds the saved state at the start of src to a group, and returns the rest.
	merge(group int, src []byte) []byte
	// results returns the value of each group from 1.
	results() (arrow.Array, error)
	bytes() int64
}

type aggregateCall struct {
	kind       arrow.DataType // of the result
	start      func(*pipeline.Budget) aggregator
	operand    int // among the step's computed columns, or -1
	distinct   bool
	takesNulls bool
}

func bindAggregate(text string, input *arrow.Schema) (call aggregateCall, operand *expr.Bound, err error) {
	parsed, err := expr.ParseAggregate(text)
	if err == nil && parsed.Operand != nil {
		operand, err = parsed.Operand.Bind(input)
	}
	if err != nil {
		return call, nil, err
	}
	switch name := parsed.Function; name {
	case "count":
		start := func(budget *pipeline.Budget) aggregator { return &counter{states[int64]{budget: budget}} }
		return aggregateCall{kind: int64Type, start: start, distinct: parsed.Distinct}, operand, nil
	case "sum", "avg":
		switch operand.Type().ID() {
		case arrow.INT32, arrow.INT64:
			operand, err = parsed.Operand.BindAs(input, int64Type)
		case arrow.FLOAT32, arrow.FLOAT64:
			operand, err = parsed.Operand.BindAs(input, arrow.PrimitiveTypes.Float64)
		case arrow.DECIMAL128:
		default:
			err = fmt.Errorf("%s takes numbers, but %s is %s; CAST it", name, operand, schema.TypeName(operand.Type()))
		}
		if err != nil {
			return call, nil, err
		}
		return sumCall(operand.Type(), name == "avg"), operand, nil
	default:
		return chooserCall(name, operand.Type()), operand, nil
	}
}

// withGroups cuts states to so many groups, or adds zeros.
func withGroups[S any](states []S, groups int) []S {
	added := max(groups-len(states), 0)
	return append(batch.Grow(states, added), make([]S, added)...)[:groups]
}

// states holds a fixed-size state without pointers for each group.
type states[S any] struct {
	budget *pipeline.Budget
	of     []S
}

func (s *states[S]) resize(groups int) { s.of = withGroups(s.of, groups) }

func (s *states[S]) save(dst []byte, group int) []byte {
	return append(dst, batch.View[byte](s.of[group:group+1])...)
}

func (s *states[S]) load(src []byte) (state S, rest []byte) {
	var one [1]S
	rest = src[copy(batch.View[byte](one[:]), src):]
	return one[0], rest
}

func (s *states[S]) bytes() int64 {
	var state S
	return int64(cap(s.of)) * int64(unsafe.Sizeof(state))
}

type counter struct{ states[int64] }

func (c *counter) add(groups []int32, _ arrow.Array, _ int64) {
	counts := c.of
	for _, group := range groups {
		counts[group]++
	}
}

func (c *counter) merge(group int, src []byte) []byte {
	count, rest := c.load(src)
	c.of[group] += count
	return rest
}

func (c *counter) results() (arrow.Array, error) {
	return int64Array(c.budget, len(c.of)-1, func(i int) int64 { return c.of[i+1] }), nil
}

// chooserCall is min, max, first or last.
func chooserCall(name string, kind arrow.DataType) aggregateCall {
	greatest, byPosition := name == "max" || name == "last", name == "first" || name == "last"
	return aggregateCall{kind: kind, takesNulls: byPosition, start: func(budget *pipeline.Budget) aggregator {
		if fixed, ok := kind.(arrow.FixedWidthDataType); ok && !byPosition && fixed.BitWidth() <= 64 {
			e := &extreme{budget: budget, kind: kind}
			if !greatest {
				e.flip = math.MaxUint64
			}
			return e
		}
		return &chooser{budget: budget, kind: kind, greatest: greatest, byPosition: byPosition}
	}}
}

// extreme is min or max for values of up to eight bytes. Its state is those after the mark of their key.
type extreme struct {
	states[uint64]
	seen states[bool] // apart, as it would double the size of a state
	kind arrow.DataType
	flip uint64 // makes the least the greatest
	keys batch.Keys
}

func (e *extreme) resize(groups int) {
	e.states.resize(groups)
	e.seen.resize(groups)
}

func (e *extreme) bytes() int64 { return e.states.bytes() + e.seen.bytes() }

func (e *extreme) add(groups []int32, values arrow.Array, _ int64) {
	e.keys.Encode(e.budget, len(groups), []arrow.Array{values}, nil)
	words, seen, keys, width := e.of, e.seen.of, e.keys.At(0), len(e.keys.At(0))
	for row, group := range groups { // what follows a narrow key only breaks ties
		word := binary.BigEndian.Uint64(keys[row*width+1:row*width+9]) ^ e.flip
		words[group], seen[group] = max(words[group], word), true
	}
}

func (e *extreme) save(dst []byte, group int) []byte {
	return e.seen.save(e.states.save(dst, group), group)
}

func (e *extreme) merge(group int, src []byte) []byte {
	word, rest := e.load(src)
	seen, rest := e.seen.load(rest)
	e.of[group], e.seen.of[group] = max(e.of[group], word), e.seen.of[group] || seen
	return rest
}

func (e *extreme) results() (arrow.Array, error) {
	builder := array.NewBuilder(e.budget, e.kind)
	defer builder.Release()
	builder.Reserve(len(e.of))
	key := []byte{batch.MarkValue, 8: 0}
	for i, word := range e.of[1:] {
		if binary.BigEndian.PutUint64(key[1:], word^e.flip); e.seen.of[i+1] {
			batch.DecodeKey(builder, key)
		} else {
			builder.AppendNull()
		}
	}
	return builder.NewArray(), nil
}

// chooser keeps one value of any type as a key. For first and last, the row's position comes before it.
type chooser struct {
	budget               *pipeline.Budget
	kind                 arrow.DataType
	greatest, byPosition bool
	of                   [][]byte
	size                 int
	keys                 batch.Keys
}

const positionBytes = 12

func (c *chooser) resize(groups int) {
	for group := groups; group < len(c.of); group++ {
		c.size, c.of[group] = c.size-cap(c.of[group]), nil
	}
	c.of = withGroups(c.of, groups)
}

func (c *chooser) offer(group int, candidate []byte) {
	if best := c.of[group]; best == nil || bytes.Compare(candidate, best) > 0 == c.greatest {
		c.of[group] = append(best[:0], candidate...)
		c.size += cap(c.of[group]) - cap(best)
	}
}

func (c *chooser) add(groups []int32, values arrow.Array, seq int64) {
	c.keys.Encode(c.budget, len(groups), []arrow.Array{values}, nil)
	positioned := binary.BigEndian.AppendUint64(nil, uint64(seq))
	for row, group := range groups {
		candidate := c.keys.At(row)
		if c.byPosition {
			positioned = append(binary.BigEndian.AppendUint32(positioned[:8], uint32(row)), candidate...)
			candidate = positioned
		}
		c.offer(int(group), candidate)
	}
}

func (c *chooser) save(dst []byte, group int) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(c.of[group]))), c.of[group]...)
}

func (c *chooser) merge(group int, src []byte) []byte {
	size, read := binary.Uvarint(src)
	if src = src[read:]; size > 0 {
		c.offer(group, src[:size])
	}
	return src[size:]
}

func (c *chooser) results() (arrow.Array, error) {
	builder := array.NewBuilder(c.budget, c.kind)
	defer builder.Release()
	for _, best := range c.of[1:] {
		switch {
		case best == nil:
			builder.AppendNull()
		case c.byPosition:
			batch.DecodeKey(builder, best[positionBytes:])
		default:
			batch.DecodeKey(builder, best)
		}
	}
	return builder.NewArray(), nil
}

func (c *chooser) bytes() int64 { return int64(c.size + 24*cap(c.of)) }
