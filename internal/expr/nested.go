package expr

import (
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

// field binds a struct's field, or a map's value for a constant key.
func (b *binder) field(parent *node, name string) *node {
	if parent.kind.ID() == arrow.MAP {
		return b.index(parent, b.constant(stringType, name))
	}
	if parent.kind.ID() != arrow.STRUCT {
		b.refuse(`%s is %s, which has no fields; a name with a dot in it goes in "double quotes"`, describe(parent), schema.TypeName(parent.kind))
	}
	fields := schema.Children(parent.kind)
	i, shown := find(fields, name)
	if i < 0 {
		b.refuse("%v", unknownName("field", name, fields))
	}
	b.names[b.at] = shown
	return b.apply(fields[i].Type, func(c *call) arrow.Array {
		values := c.args[0].Array.(*array.Struct).Field(i)
		if c.valid == nil {
			values.Retain()
			return values
		}
		return c.takeEach(values, func(row int) int32 { return int32(row) })
	}, parent)
}

// takeEach builds the result from values. which returns a place in them, or -1, for each row that is not null.
func (c *call) takeEach(values arrow.Array, which func(row int) int32) arrow.Array {
	places := temporary[int32](c, c.rows)
	for row := range places {
		if places[row] = -1; !c.isNull(row) {
			places[row] = which(row)
		}
	}
	return batch.TakeArray(c.budget, values, places)
}

// index binds parent[key]. What is not there is null.
func (b *binder) index(parent, key *node) *node {
	switch kind := parent.kind.(type) {
	case *arrow.StructType:
		return b.field(parent, b.wantConstantText(key, "a field's name"))
	case *arrow.ListType:
		return b.apply(kind.Elem(), listElement, parent, b.wantInteger(key))
	case *arrow.MapType:
		if kind.KeyType().ID() == arrow.STRING {
			return b.apply(kind.ItemType(), mapValue, parent, b.wantText(key))
		}
	}
	return b.refuse("%s is %s, which has no elements", describe(parent), schema.TypeName(parent.kind))
}

func listElement(c *call) arrow.Array {
	lists := c.args[0]
	offsets := batch.Offsets(lists.Data())
	positions, mask := operand[int64](c, 1)
	return c.takeEach(lists.Array.(*array.List).ListValues(), func(row int) int32 {
		start, end := offsets[row&lists.mask], offsets[row&lists.mask+1]
		position, length := positions[row&mask], int64(end-start)
		if position < 0 {
			position += length + 1
		}
		if position < 1 || position > length {
			return -1
		}
		return start + int32(position) - 1
	})
}

func mapValue(c *call) arrow.Array {
	maps, mask := c.args[0].Array.(*array.Map), c.args[0].mask
	offsets, keys, wanted := batch.Offsets(maps.Data()), textsOf(vector{Array: maps.Keys(), mask: -1}), textsOf(c.args[1])
	return c.takeEach(maps.Items(), func(row int) int32 {
		for at := offsets[row&mask]; at < offsets[row&mask+1]; at++ {
			if keys.at(int(at)) == wanted.at(row) {
				return at
			}
		}
		return -1
	})
}

// length counts characters, bytes or elements.
func (b *binder) length(args []*node) *node {
	if id := args[0].kind.ID(); id != arrow.LIST && id != arrow.MAP && id != arrow.BINARY {
		return b.apply(int64Type, countKernel(func(r *row) int { return utf8.RuneCountInString(r.text(0)) }), b.wantText(args[0]))
	}
	return b.apply(int64Type, func(c *call) arrow.Array {
		offsets := batch.Offsets(c.args[0].Data())
		out, buffer := output[int64](c)
		for row := range out {
			out[row] = int64(offsets[row+1] - offsets[row])
		}
		return c.finish(buffer)
	}, args[0])
}
