// Package infer chooses the types of columns from their values.
//   - A column's type holds every value seen, unchanged; where no other does, that is text.
//   - More values only ever widen a type.
package infer

import (
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/schema"
)

// Inference accumulates the columns of any number of inputs. It is safe for concurrent use.
type Inference struct {
	given []arrow.Field

	mu      sync.Mutex
	names   []string
	columns []*column
}

type column struct {
	shape Shape        // from inputs that are text
	typed *arrow.Field // from inputs that state their types
}

// New starts an inference in which the columns of given, which may be nil, keep their types.
func New(given *arrow.Schema) *Inference {
	inf := &Inference{}
	if given != nil {
		inf.given = given.Fields()
	}
	return inf
}

// AddColumns adds what was seen in one text input.
func (inf *Inference) AddColumns(seen *Columns) {
	inf.mu.Lock()
	defer inf.mu.Unlock()
	for i, c := range inf.match(seen.names) {
		var settled Shape
		settled.merge(seen.shapes[i])
		settled.settle(false)
		c.shape.merge(&settled)
	}
}

// AddSchema adds the columns of an input that states its types. It fails if no table can hold one.
// A column of type null says nothing about its type.
func (inf *Inference) AddSchema(input *arrow.Schema) error {
	fields := input.Fields()
	names := schema.OriginalNames(fields)
	for i, at := range schema.Match(inf.given, names) {
		if at >= 0 {
			fields[i].Type = inf.given[at].Type
		}
	}
	storable, err := schema.Storable(arrow.NewSchema(fields, nil))
	if err != nil {
		return err
	}
	inf.mu.Lock()
	defer inf.mu.Unlock()
	for i, c := range inf.match(names) {
		f := storable.Field(i)
		if fields[i].Type.ID() == arrow.NULL {
			continue
		}
		if c.typed != nil {
			f = unite(*c.typed, f)
		}
		c.typed = &f
	}
	return nil
}

// match returns the column for each name, adding those that are new.
func (inf *Inference) match(names []string) []*column {
	if slices.Equal(names, inf.names) {
		return inf.columns
	}
	known := make([]arrow.Field, len(inf.names))
	for i, name := range inf.names {
		known[i] = schema.NewField(name, arrow.Null)
	}
	matched := make([]*column, len(names))
	for i, at := range schema.Match(schema.SafeNames(arrow.NewSchema(known, nil)).Fields(), names) {
		if at < 0 {
			at = len(inf.columns)
			inf.names, inf.columns = append(inf.names, names[i]), append(inf.columns, new(column))
		}
		matched[i] = inf.columns[at]
	}
	return matched
}

// Schema returns the columns seen so far, in order of first sight, with safe names and no ids.
// A given column that no input had is not among them.
func (inf *Inference) Schema() *arrow.Schema {
	inf.mu.Lock()
	defer inf.mu.Unlock()
	return schema.SafeNames(arrow.NewSchema(inf.fields(nil), nil))
}

// Evolve returns table with the columns and fields that it lacks, and with int and decimal
// types widened where the values, or the given types, need that. Other types stay.
func (inf *Inference) Evolve(table *arrow.Schema) *arrow.Schema {
	inf.mu.Lock()
	defer inf.mu.Unlock()
	return schema.Evolve(table, schema.SafeNames(arrow.NewSchema(inf.fields(table.Fields()), nil)))
}

func (inf *Inference) fields(table []arrow.Field) []arrow.Field {
	fields := make([]arrow.Field, len(inf.columns))
	given, stored := schema.Match(inf.given, inf.names), schema.Match(table, inf.names)
	for i, c := range inf.columns {
		f := c.shape.field(inf.names[i])
		if stored[i] >= 0 {
			f.Type = c.shape.widen(table[stored[i]].Type)
		}
		if c.typed != nil {
			typed := *c.typed
			if !c.shape.IsEmpty() {
				typed = unite(typed, f)
			}
			f = schema.NewField(inf.names[i], typed.Type)
			if schema.HadNoZone(typed) {
				f = schema.WithNoZone(f)
			}
		}
		if given[i] >= 0 {
			f = schema.NewField(inf.names[i], inf.given[given[i]].Type)
			if arrow.TypeEqual(f.Type, schema.Timestamp) && c.shape.seen&(zoned|zoneless) == zoneless {
				f = schema.WithNoZone(f)
			}
		}
		fields[i] = f
	}
	return fields
}
