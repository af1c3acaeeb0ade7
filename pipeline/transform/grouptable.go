package transform

import (
	"encoding/binary"
	"io"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// partialStates is the form in which a groupTable is emptied. A key is the group's, then a tag: 0 for the
// states of all aggregates, or a distinct count's number from 1, followed by one value.
var partialStates = arrow.NewSchema([]arrow.Field{keyField, schema.NewField("states", arrow.BinaryTypes.Binary)}, nil)

const tagBytes = 4

// groupTable holds the states of some groups, which are numbered from 1.
// Group 0 takes the nulls, so that no aggregate needs to look for them.
type groupTable struct {
	groups      batch.KeySet
	distinct    batch.KeySet
	aggregators []aggregator
	memory      reservation
}

func (g *grouping) newTable() *groupTable {
	t := &groupTable{memory: reservation{budget: g.env.Budget}}
	for _, call := range g.calls {
		t.aggregators = append(t.aggregators, call.start(g.env.Budget))
	}
	return t
}

func (t *groupTable) entries() int { return t.groups.Len() + t.distinct.Len() }

func (t *groupTable) reset() {
	t.groups.Reset()
	t.distinct.Reset()
	for _, a := range t.aggregators {
		a.resize(0)
	}
}

func (t *groupTable) bytes() int64 {
	total := t.groups.Bytes() + t.distinct.Bytes()
	for _, a := range t.aggregators {
		total += a.bytes()
	}
	return total
}

func (t *groupTable) release() { t.memory.resize(0) }

func (t *groupTable) addDistinct(tag uint32, groups []int32, scratch *groupScratch) {
	for row, group := range groups {
		if group > 0 {
			key := binary.BigEndian.AppendUint32(append(scratch.key[:0], t.groups.At(int(group-1))...), tag)
			scratch.key = slices.Grow(append(key, scratch.values.At(row)...), batch.KeyPadding)
			t.distinct.Add(scratch.key)
		}
	}
}

// absorb adds the groups of a table that has no distinct values.
func (t *groupTable) absorb(other *groupTable) {
	ids := make([]int32, other.groups.Len())
	t.groups.AddAll(other.groups.Keys(), ids)
	var state []byte
	for i, a := range t.aggregators {
		a.resize(t.groups.Len() + 1)
		for from, to := range ids {
			state = other.aggregators[i].save(state[:0], from+1)
			a.merge(int(to)+1, state)
		}
	}
}

// partials gives the entries as partialStates. at says which goes in a place: groups are counted first, then distinct values.
func (t *groupTable) partials(budget *pipeline.Budget, at func(place int) int) *cursor {
	groups, total, next := t.groups.Len(), t.entries(), 0
	most := rowsPerBatch(t.bytes() / int64(max(total, 1)))
	return &cursor{next: func() (pipeline.Batch, error) {
		first, rows := next, min(most, total-next)
		if next += rows; rows == 0 {
			return pipeline.Batch{}, io.EOF
		}
		keys := binaryArray(budget, rows, func(dst []byte, i int) []byte {
			entry := at(first + i)
			if entry >= groups {
				return append(dst, t.distinct.At(entry-groups)...)
			}
			return binary.BigEndian.AppendUint32(append(dst, t.groups.At(entry)...), 0)
		})
		return newBatch(partialStates, keys, binaryArray(budget, rows, func(dst []byte, i int) []byte {
			if entry := at(first + i); entry < groups {
				for _, a := range t.aggregators {
					dst = a.save(dst, entry+1)
				}
			}
			return dst
		})), nil
	}}
}
