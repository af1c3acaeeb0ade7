package column

import (
	"fmt"
	"slices"
	"sort"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/format/kernel"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

// slot is a JSON value that was found but not yet read. For a scalar it holds the Bounds of
// its token. For a list or map, before is its number of members, and end is present or null.
type slot struct{ before, end uint32 }

const (
	present = 1
	null    = 2
)

// absent is an empty cell that lies before any other.
var (
	absent     = slot{kernel.Margin - 1, kernel.Margin}
	absentData [2*kernel.Margin + 1]byte
)

// node builds a column, or a part of one.
type node struct {
	builder  *Builder
	kind     arrow.Type
	dataType arrow.DataType
	name     string
	declared bool
	ordinal  int // the same in every builder of a schema; 0 for the rows
	// width is the number of slots that one value takes, here and in the fields of a struct.
	width int

	leaf     *leaf
	children []*node
	fields   []arrow.Field // of a struct
	keys     keyTable

	slots   []slot // of the window
	members int    // of a list or map, in the window

	length  int // of the batch
	nulls   []int32
	offsets values
}

func newNode(b *Builder, t arrow.DataType, name string, declared bool) *node {
	budget := b.plan.Options.Budget
	n := &node{builder: b, kind: t.ID(), dataType: t, name: name, declared: declared, width: 1, fields: schema.Children(t)}
	b.nodes++
	n.ordinal, n.offsets = b.nodes, newValues(budget, arrow.PrimitiveTypes.Int32)
	switch n.kind {
	case arrow.STRUCT:
		for _, f := range n.fields {
			child := newNode(b, f.Type, name+"."+schema.OriginalName(f), declared)
			n.children, n.width = append(n.children, child), n.width+child.width
		}
	case arrow.LIST, arrow.MAP:
		for _, f := range n.fields {
			n.children = append(n.children, newNode(b, f.Type, name, declared))
		}
		if n.kind == arrow.MAP {
			n.children[0].leaf.mapKey = true
		}
	default:
		n.leaf = &leaf{
			builder: b, dataType: t, id: t.ID(), name: name, column: -1, declared: declared, json: true,
			plain: newValues(budget, t), indices: n.offsets,
		}
	}
	return n
}

func (n *node) rows() int {
	if n.leaf != nil {
		return n.leaf.rows()
	}
	return n.length
}

// reserve makes room for a number of slots.
func (n *node) reserve(count int) {
	if count <= len(n.slots) {
		return
	}
	count = max(count, 2*len(n.slots))
	n.slots = slices.Grow(n.slots, count-len(n.slots))
	for len(n.slots) < count {
		n.slots = append(n.slots, absent)
	}
	if n.kind == arrow.STRUCT {
		for _, child := range n.children {
			child.reserve(count)
		}
	}
}

func (n *node) appendNulls(count int) {
	n.reserve(count)
	n.read(absentData[:], count)
}

// read appends the values of the first slots to the batch, and empties those.
func (n *node) read(data []byte, count int) {
	if count == 0 {
		return
	}
	slots := n.slots[:count]
	if n.leaf != nil && n.leaf.dictionary == nil && !slices.ContainsFunc(slots, func(s slot) bool { return s != absent }) {
		n.leaf.appendNulls(count)
		return
	}
	if n.leaf != nil {
		n.leaf.append(kernel.Cells{Data: data, Bounds: unsafe.Slice(&slots[0].before, 2*count), Stride: 2, N: count})
	} else {
		for i, s := range slots {
			if s.end != present {
				n.nulls = append(n.nulls, int32(n.length+i))
			}
		}
		if n.kind == arrow.STRUCT {
			for _, child := range n.children {
				child.read(data, count)
			}
		} else {
			n.readMembers(data, slots)
		}
		n.length += count
	}
	for i := range slots {
		slots[i] = absent
	}
}

func (n *node) readMembers(data []byte, slots []slot) {
	b, first := n.builder, n.children[0].rows()
	n.offsets.n = n.length
	n.offsets.reserve(len(slots) + 1)
	offsets := n.offsets.offsets()[n.length:][:len(slots)+1]
	end := int32(first)
	for i, s := range slots {
		if offsets[i] = end; s.end == present {
			end += int32(s.before)
		}
	}
	offsets[len(slots)] = end
	since := len(b.faults)
	for _, child := range n.children {
		child.read(data, n.members)
	}
	n.members = 0
	for i := since; i < len(b.faults); i++ {
		member := int32(first + b.faults[i].row)
		b.faults[i].row = sort.Search(len(slots), func(row int) bool { return offsets[row+1] > member })
	}
	if n.kind == arrow.MAP {
		n.checkKeys(offsets)
	}
}

// checkKeys refuses maps that have a key twice, or one that could not be read.
func (n *node) checkKeys(offsets []int32) {
	keys := n.children[0].leaf
	keys.nulls = keys.nulls[:0] // their rows are bad, and Arrow allows no null key even there
	seen := map[string]bool{}
	for row := range len(offsets) - 1 {
		clear(seen)
		for i := offsets[row]; i < offsets[row+1]; i++ {
			key := kernel.String(keys.plain.textAt(int(i)))
			if seen[key] {
				n.builder.faults = append(n.builder.faults, n.repeatedKey(row, key))
				break
			}
			seen[key] = true
		}
	}
}

// repeatedKey is the fault of an object with a key twice. As text, a nested one would be kept whole.
func (n *node) repeatedKey(row int, key string) fault {
	nested := n != n.builder.root
	reason := fmt.Sprintf("an object has the key %q twice, and only one value could be kept; remove the other", key)
	return fault{row: row, column: n.name, reason: reason, misfit: nested && !n.declared}
}

// take hands over the batch's rows.
func (n *node) take() *array.Data {
	if n.leaf != nil {
		return n.leaf.take()
	}
	budget, length, nulls := n.offsets.budget, n.length, n.nulls
	n.length, n.nulls, n.offsets.n = 0, nulls[:0], 0
	children := make([]arrow.ArrayData, len(n.children))
	for i, child := range n.children {
		children[i] = child.take()
	}
	if n.kind == arrow.STRUCT {
		return newData(budget, n.dataType, length, nulls, children)
	}
	if t, ok := n.dataType.(*arrow.MapType); ok {
		children = []arrow.ArrayData{newData(budget, t.Elem(), children[0].Len(), nil, children)}
	}
	if length == 0 {
		n.offsets.reserve(1)
		n.offsets.offsets()[0] = 0
	}
	return newData(budget, n.dataType, length, nulls, children, n.offsets.fixed.take(budget, 4*(length+1)))
}

// forgetInput drops what held only for the last input.
func (n *node) forgetInput() {
	n.keys.clear()
	if l := n.leaf; l != nil && l.asked {
		l.known, l.asked = infer.Notation{}, false
		l.dropDictionary()
	}
	for _, child := range n.children {
		child.forgetInput()
	}
}

func (n *node) release() {
	if n.leaf != nil {
		n.leaf.release()
	}
	n.offsets.release()
	for _, child := range n.children {
		child.release()
	}
}
