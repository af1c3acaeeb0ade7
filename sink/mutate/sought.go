package mutate

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/valuetext"
)

// fewKeys are looked for one by one. Among more, a bloom filter lets some pass anyway.
const fewKeys = 1024

// sought sums up the keys of an input, so that files and row groups without any can go unread.
type sought struct {
	count           int
	ranges          []ranges // for each key column
	recordKeys      []string // all of them, or nil
	lowest, highest []byte
}

// ranges enclose the values of a column, as expr.Bounds has them.
type ranges struct {
	spans     [][2]any
	unbounded bool
}

func (s *sought) add(budget *batch.Budget, e *keyEncoder, columns []arrow.Array, recordKeys arrow.Array) {
	rows := e.keys.Len()
	if rows == 0 {
		return
	}
	low, high := extremes(&e.keys)
	if s.count == 0 || bytes.Compare(e.keys.At(low), s.lowest) < 0 {
		s.lowest = slices.Clone(e.keys.At(low))
	}
	if s.count == 0 || bytes.Compare(e.keys.At(high), s.highest) > 0 {
		s.highest = slices.Clone(e.keys.At(high))
	}
	if s.count += rows; s.count > fewKeys {
		s.recordKeys = nil
	}
	for row := 0; row < rows && s.count <= fewKeys; row++ {
		for i := range s.ranges {
			s.ranges[i].add(columns[i], row, row)
		}
		if recordKeys != nil {
			s.recordKeys = append(s.recordKeys, valuetext.Of(recordKeys, row))
		}
	}
	for i := 0; i < len(s.ranges) && s.count > fewKeys; i++ {
		if i > 0 { // the first column leads the order of whole keys
			e.one.Encode(budget, rows, columns[i:i+1], nil)
			low, high = extremes(&e.one)
		}
		s.ranges[i].add(columns[i], low, high)
	}
}

func extremes(keys *batch.Keys) (low, high int) {
	for row := range keys.Len() {
		if key := keys.At(row); bytes.Compare(key, keys.At(high)) > 0 {
			high = row
		} else if bytes.Compare(key, keys.At(low)) < 0 {
			low = row
		}
	}
	return low, high
}

func (r *ranges) add(column arrow.Array, low, high int) {
	span := [2]any{boundOf(column, low), boundOf(column, high)}
	r.spans, r.unbounded = append(r.spans, span), r.unbounded || span[0] == nil || span[1] == nil
}

// boundOf returns nil for a null, and for the types that are not worth it.
func boundOf(column arrow.Array, row int) any {
	if column.IsNull(row) {
		return nil
	}
	switch a := column.(type) {
	case *array.Dictionary:
		return boundOf(a.Dictionary(), a.GetValueIndex(row))
	case *array.Int32:
		return int64(a.Value(row))
	case *array.Int64:
		return a.Value(row)
	case *array.Date32:
		return int64(a.Value(row))
	case *array.Timestamp:
		return int64(a.Value(row))
	case *array.Decimal128:
		return a.Value(row)
	case *array.String:
		return strings.Clone(a.Value(row))
	}
	return nil
}

// below reports whether both bounds are known, and a is the lower.
func below(a, b any) bool {
	switch a := a.(type) {
	case int64:
		return belowBy(a, b, cmp.Compare)
	case string:
		return belowBy(a, b, cmp.Compare)
	case decimal128.Num:
		return belowBy(a, b, decimal128.Num.Cmp)
	}
	return false
}

func belowBy[T any](a T, b any, compare func(T, T) int) bool {
	other, ok := b.(T)
	return ok && compare(a, other) < 0
}

func (s *sought) mayMatch(bounds func(column int) expr.Bounds) bool {
	for i, r := range s.ranges {
		stored := bounds(i)
		overlaps := func(span [2]any) bool { return !below(span[1], stored.Min) && !below(stored.Max, span[0]) }
		if !r.unbounded && (stored.AllNull || !slices.ContainsFunc(r.spans, overlaps)) {
			return false
		}
	}
	return true
}
