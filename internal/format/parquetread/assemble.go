package parquetread

import (
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
)

// column reads the leaves of one top-level column.
type column struct {
	root    *node
	cursors []cursor
	runs    []run
	budget  *batch.Budget
}

// read decodes the next rows into an array. After the last, no value may be left.
func (c *column) read(rows int, last bool) (_ arrow.Array, err error) {
	defer contain(&err)
	for i := range c.cursors {
		defer c.runs[i].release()
		if err := c.cursors[i].read(&c.runs[i], rows); err != nil {
			return nil, err
		}
		if last && !c.cursors[i].atEnd() {
			return nil, damaged("it has more rows than its row group")
		}
	}
	data, err := c.assemble(c.root)
	if err != nil {
		return nil, err
	}
	defer data.Release()
	if data.Len() != rows {
		return nil, errLevels
	}
	return array.MakeFromData(data), nil
}

var errLevels = damaged("the levels of its values contradict each other")

// slots are the places that a node has in a batch.
type slots struct {
	count, nulls int
	validity     block // empty if none is null
}

func (s slots) bit(slot int) int { return int(s.validity.bytes[slot>>3] >> (slot & 7) & 1) }

// newData takes over the validity bitmap, the buffers and the children.
func (s *slots) newData(t arrow.DataType, children []arrow.ArrayData, buffers ...*memory.Buffer) *array.Data {
	buffers = append([]*memory.Buffer{nil}, buffers...)
	if s.nulls > 0 {
		buffers[0] = s.validity.finish()
	}
	data := array.NewData(t, s.count, buffers, children, s.nulls, 0)
	for _, buffer := range buffers {
		if buffer != nil {
			buffer.Release()
		}
	}
	releaseAll(children)
	return data
}

func releaseAll(arrays []arrow.ArrayData) {
	for _, data := range arrays {
		data.Release()
	}
}

// findSlots reads the slots of a node off the levels of a leaf below it.
func (c *column) findSlots(n *node, r *run) slots {
	s := slots{count: r.entries, validity: block{budget: c.budget}}
	repetitions, definitions := r.repetitions.ints(), r.definitions.ints()
	if len(definitions) == 0 {
		for _, level := range repetitions {
			if level > n.lists {
				s.count--
			}
		}
		return s
	}
	bitmap := s.validity.extend((r.entries + 7) / 8)
	if len(repetitions) == 0 {
		packLevels(bitmap, definitions, n.defined)
	} else {
		clear(bitmap)
		s.count = 0
		for i, level := range definitions {
			if repetitions[i] > n.lists || level < n.exists {
				continue
			}
			if level >= n.defined {
				bitmap[s.count>>3] |= 1 << (s.count & 7)
			}
			s.count++
		}
	}
	s.nulls = s.count - bitutil.CountSetBits(bitmap, 0, s.count)
	return s
}

// packLevels sets a bit for each level that reaches lowest.
func packLevels[T int32 | byte](bitmap []byte, levels []T, lowest int32) {
	for i := range bitmap {
		var flags uint32
		for j, level := range levels[8*i : min(8*i+8, len(levels))] {
			flags |= uint32(lowest-1-int32(level)) >> 31 << (j & 7)
		}
		bitmap[i] = byte(flags)
	}
}

func (c *column) assemble(n *node) (arrow.ArrayData, error) {
	leaf := n.firstLeaf - c.root.firstLeaf
	r := &c.runs[leaf]
	s := c.findSlots(n, r)
	defer s.validity.release()
	if n.shape == leafShape {
		return c.cursors[leaf].array(r, &s)
	}
	length, offsets := s.count, block{budget: c.budget}
	defer offsets.release()
	if n.shape != structShape {
		length = listOffsets(offsets.extendInts(s.count+1), n, r)
	}
	children := make([]arrow.ArrayData, 0, len(n.children))
	fields := fieldsOf(n.children)
	for i, child := range n.children {
		data, err := c.assemble(child)
		if err == nil {
			if children, fields[i].Type = append(children, data), data.DataType(); data.Len() != length {
				err = errLevels
			}
		}
		if err != nil {
			releaseAll(children)
			return nil, err
		}
	}
	if n.shape == structShape {
		return s.newData(arrow.StructOf(fields...), children), nil
	}
	t := n.listType(fields[0].Type)
	if n.shape == mapShape {
		entries := children[0]
		defer entries.Release()
		if entries.Children()[0].NullN() > 0 {
			return nil, fmt.Errorf("the map %q has a null key, which a Hudi table cannot hold", n.path)
		}
		children[0] = array.NewData(t.(*arrow.MapType).Elem(), length, []*memory.Buffer{nil}, entries.Children(), 0, 0)
	}
	return s.newData(t, children, offsets.finish()), nil
}

// listOffsets fills in where each list starts, and returns the number of their elements.
func listOffsets(offsets []int32, n *node, r *run) int {
	definitions := r.definitions.ints()
	slot, elements := 0, int32(0)
	for i, repetition := range r.repetitions.ints() {
		definition := n.defined + 1
		if len(definitions) > 0 {
			definition = definitions[i]
		}
		if repetition <= n.lists && definition >= n.exists {
			offsets[slot] = elements
			slot++
		}
		if repetition <= n.lists+1 && definition > n.defined {
			elements++
		}
	}
	offsets[slot] = elements
	return int(elements)
}

// array turns a run into the array of its leaf: a dictionary array if it is a whole column and every value came as an index.
func (c *cursor) array(r *run, s *slots) (arrow.ArrayData, error) {
	if c.leaf.field.Type.ID() == arrow.NULL {
		if s.nulls < s.count {
			return nil, damaged("it has values, and a type that says that all are null")
		}
		return array.NewData(arrow.Null, s.count, []*memory.Buffer{nil}, nil, s.count, 0), nil
	}
	if c.leaf.topLevel && r.values.count() == 0 && len(r.indices.bytes) > 0 && c.leaf.field.Type.ID() != arrow.BOOL {
		return c.dictionaryArray(r, s)
	}
	if err := c.resolve(r); err != nil {
		return nil, err
	}
	if err := place(&r.values, s); err != nil {
		return nil, err
	}
	return c.leaf.toArrow(&r.values, s)
}

func place(v *values, s *slots) error {
	switch {
	case v.count() != s.count-s.nulls:
		return errLevels
	case s.nulls == 0:
		return nil
	}
	return v.spread(*s)
}

func (c *cursor) dictionaryArray(r *run, s *slots) (_ arrow.ArrayData, err error) {
	d := c.dictionary
	if d.array == nil {
		entries := newValues(c.pages.budget, d.entries.width)
		defer entries.release()
		copy(entries.data.extend(len(d.entries.data.bytes)), d.entries.data.bytes)
		if entries.width == 0 {
			copy(entries.extendOffsets(d.entries.count()), d.entries.offsets.ints()[1:])
		}
		if d.array, err = c.leaf.toArrow(&entries, &slots{count: entries.count()}); err != nil {
			return nil, err
		}
	}
	indices := values{width: 4, data: r.indices}
	r.indices.bytes = nil
	defer indices.data.release()
	if err := place(&indices, s); err != nil {
		return nil, err
	}
	data := s.newData(batch.IndexedType(d.array.DataType()), nil, indices.data.finish())
	data.SetDictionary(d.array)
	return data, nil
}
