package parquetread

import (
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/schema"
)

type shape int

const (
	leafShape shape = iota
	structShape
	listShape
	mapShape // a list of structs of key and value
)

// levels place a node among the repetition and definition levels of any leaf below it.
type levels struct {
	lists   int32 // around the node; a level entry that repeats a deeper one continues the same slot
	exists  int32 // the definition level from which the node has a slot
	defined int32 // the definition level from which that slot is not null
}

// node is one Arrow field of a file.
type node struct {
	field    arrow.Field
	path     string
	shape    shape
	children []*node
	levels
	firstLeaf, endLeaf int
	topLevel           bool
	leafType
}

// element is one entry of the footer's schema, with those below it.
type element struct {
	*format.SchemaElement
	children []element
}

func (e element) is(repetition format.FieldRepetitionType) bool {
	return e.RepetitionType.V == repetition
}

func (e element) converted(kind deprecated.ConvertedType) bool {
	return e.ConvertedType.Valid && e.ConvertedType.V == kind
}

// unflatten takes the first element of a depth-first list and those below it.
func unflatten(flat []format.SchemaElement, depth int) (element, []format.SchemaElement, error) {
	if len(flat) == 0 {
		return element{}, nil, damaged("its schema ends early")
	}
	e, rest := element{SchemaElement: &flat[0]}, flat[1:]
	if depth > 2*schema.MaxDepth+1 { // a list takes two levels
		return e, nil, fmt.Errorf("column %q is nested more than %d levels deep", e.Name, schema.MaxDepth)
	}
	for range e.NumChildren.V {
		child, after, err := unflatten(rest, depth+1)
		if err != nil {
			return e, nil, err
		}
		e.children, rest = append(e.children, child), after
	}
	return e, rest, nil
}

func buildTree(flat []format.SchemaElement) (columns, leaves []*node, err error) {
	root, rest, err := unflatten(flat, 0)
	if err != nil {
		return nil, nil, err
	}
	if len(rest) > 0 {
		return nil, nil, damaged("its schema has fields that belong to no group")
	}
	var b treeBuilder
	for _, e := range root.children {
		column := b.field(e, e.Name, levels{})
		column.topLevel, columns = true, append(columns, column)
	}
	return columns, b.leaves, b.err
}

type treeBuilder struct {
	leaves []*node
	err    error
}

// field builds the node of an element of any repetition.
func (b *treeBuilder) field(e element, path string, at levels) *node {
	switch {
	case e.is(format.Repeated):
		return list(e.Name, path, listShape, at, b.value(e, path, at.within()))
	case e.is(format.Optional):
		at.defined++
	}
	return b.value(e, path, at)
}

// within returns the levels of the elements of a list.
func (at levels) within() levels {
	return levels{lists: at.lists + 1, exists: at.defined + 1, defined: at.defined + 1}
}

// value builds the node of an element whose repetition is already counted in at.
func (b *treeBuilder) value(e element, path string, at levels) *node {
	if len(e.children) == 0 {
		return b.leaf(e, path, at)
	}
	_, isList := e.LogicalType.Value.(*format.ListType)
	_, isMap := e.LogicalType.Value.(*format.MapType)
	isList, isMap = isList || e.converted(deprecated.List), isMap || e.converted(deprecated.Map) || e.converted(deprecated.MapKeyValue)
	repeated := e.children[0]
	switch {
	case !isList && !isMap || len(e.children) != 1 || !repeated.is(format.Repeated):
		return b.structure(e, path, at)
	case isMap && len(repeated.children) == 2:
		return list(e.Name, path, mapShape, at, b.structure(repeated, path, at.within()))
	case wrapsElement(repeated, e.Name): // also a map without values, which is a list of keys
		return list(e.Name, path, listShape, at, b.field(repeated.children[0], path, at.within()))
	}
	return list(e.Name, path, listShape, at, b.value(repeated, path, at.within()))
}

// wrapsElement tells the middle level of a three-level list from the element of an older, two-level one,
// by the format's rules for backward compatibility.
func wrapsElement(repeated element, listName string) bool {
	return len(repeated.children) == 1 && !repeated.children[0].is(format.Repeated) &&
		repeated.Name != "array" && repeated.Name != listName+"_tuple"
}

func list(name, path string, kind shape, at levels, element *node) *node {
	n := &node{path: path, shape: kind, children: []*node{element}, levels: at, firstLeaf: element.firstLeaf, endLeaf: element.endLeaf}
	n.field = schema.NewField(name, n.listType(element.field.Type))
	return n
}

func (n *node) listType(element arrow.DataType) arrow.DataType {
	if n.shape == mapShape {
		entry := schema.Children(element)
		return arrow.MapOf(entry[0].Type, entry[1].Type)
	}
	return schema.ListOf(schema.NewField("", element))
}

func (b *treeBuilder) structure(e element, path string, at levels) *node {
	n := &node{path: path, shape: structShape, levels: at, firstLeaf: len(b.leaves)}
	for _, child := range e.children {
		n.children = append(n.children, b.field(child, path+"."+child.Name, at))
	}
	n.endLeaf = len(b.leaves)
	n.field = schema.NewField(e.Name, arrow.StructOf(fieldsOf(n.children)...))
	return n
}

func (b *treeBuilder) leaf(e element, path string, at levels) *node {
	n := &node{path: path, levels: at, firstLeaf: len(b.leaves), endLeaf: len(b.leaves) + 1}
	t, err := n.describe(e)
	if err != nil {
		t = arrow.Null
		if b.err == nil {
			b.err = fmt.Errorf("column %q: %w", path, err)
		}
	}
	n.field = schema.NewField(e.Name, t)
	b.leaves = append(b.leaves, n)
	return n
}

func fieldsOf(nodes []*node) []arrow.Field {
	fields := make([]arrow.Field, len(nodes))
	for i, n := range nodes {
		fields[i] = n.field
	}
	return fields
}
