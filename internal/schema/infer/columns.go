package infer

import (
	"slices"
	"strings"
)

// Columns is the named shapes of one input, in order of first sight. The zero value has none.
type Columns struct {
	names  []string
	shapes []*Shape
	index  map[string]*Shape
}

// NewColumns returns columns whose names are known up front, and may repeat.
func NewColumns(names []string) *Columns {
	c := &Columns{names: slices.Clip(names), shapes: make([]*Shape, len(names))}
	shapes := make([]Shape, len(names))
	for i := range shapes {
		c.shapes[i] = &shapes[i]
	}
	return c
}

// Names returns the names, read-only.
func (c *Columns) Names() []string { return c.names }

// Shapes returns the shape of each name.
func (c *Columns) Shapes() []*Shape { return c.shapes }

// Named returns the shape of a column, and whether it is new. It keeps no reference to name.
func (c *Columns) Named(name string) (shape *Shape, added bool) {
	if c.index == nil {
		c.index = make(map[string]*Shape, len(c.names))
		for i, known := range c.names {
			c.index[known] = c.shapes[i]
		}
	}
	if shape = c.index[name]; shape != nil {
		return shape, false
	}
	name, shape = strings.Clone(name), new(Shape)
	c.names, c.shapes, c.index[name] = append(c.names, name), append(c.shapes, shape), shape
	return shape, true
}

// Merge adds what a later part of the same input has seen. It shares no shape with other.
func (c *Columns) Merge(other *Columns) {
	if len(c.names) == 0 && len(other.names) > 0 {
		*c = *NewColumns(other.names)
	}
	alike := slices.Equal(c.names, other.names)
	for i, name := range other.names {
		if alike {
			c.shapes[i].merge(other.shapes[i])
			continue
		}
		shape, _ := c.Named(name)
		shape.merge(other.shapes[i])
	}
	// A file that sets off thousands in one column does so in all.
	if slices.ContainsFunc(c.shapes, func(s *Shape) bool { return s.seen&(grouped|text) == grouped }) {
		for _, shape := range c.shapes {
			shape.seen |= grouped
		}
	}
}

// First returns the first columns, which share their shapes with c.
func (c *Columns) First(n int) *Columns {
	return &Columns{names: c.names[:n:n], shapes: c.shapes[:n:n]}
}

// Count returns the number of columns and of fields within them.
func (c *Columns) Count() int {
	count := len(c.shapes)
	for _, shape := range c.shapes {
		for ; shape != nil; shape = shape.element {
			count += shape.fields.Count()
		}
	}
	return count
}
