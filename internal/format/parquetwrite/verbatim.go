package parquetwrite

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// CanAdopt reports whether this Encoder could have written a file's row groups, so that they can move
// into another file as they are, statistics included.
func (e *Encoder) CanAdopt(file *batch.Outline) bool {
	if fields, err := encodeSchema(file.Schema); err != nil || file.CreatedBy != createdBy || !bytes.Equal(fields, e.schemaFields) {
		return false
	}
	for _, group := range file.Groups {
		if group.Bytes > 2*e.GroupBytes() {
			return false
		}
		for i, l := range e.leaves {
			source := &group.Chunks[i]
			if _, known := decodeBounds(l, source); !known || source.Codec != e.codec.id || source.Filtered != l.filtered {
				return false
			}
		}
	}
	return true
}

// Adopt lends emit a row group that has been read from a file that passed CanAdopt. Its generated columns are not set.
func (e *Encoder) Adopt(from *batch.VerbatimGroup, emit func(*Group) error) error {
	g := e.newGroup()
	defer g.release()
	g.rows = int(from.Rows)
	for i := range g.chunks {
		if c, source := &g.chunks[i], &from.Chunks[i]; len(g.given) > 0 && c == g.given[0] {
			c.copy(&source.Chunk)
			c.bounds, _ = decodeBounds(c.leaf, source)
			c.pages[0].nulls, c.filter, g.given = int(source.Nulls), source.Filter, g.given[1:]
		}
	}
	return emit(g)
}

// decodeBounds undoes bounds.encode.
func decodeBounds(l *leaf, c *batch.VerbatimChunk) (_ bounds, known bool) {
	isFloat := l.physical == format.Float || l.physical == format.Double
	switch {
	case c.Nulls == c.Values:
		return bounds{}, c.Values > 0
	case c.Max == nil && isFloat: // it has a NaN
		return bounds{any: true, min: widened(math.MinInt64), max: widened(math.MaxInt64)}, true
	case l.physical == format.ByteArray:
		return bounds{any: true, minText: c.Min, maxText: c.Max}, c.Max != nil
	case len(c.Min) != cmp.Or(l.storedWidth, l.width) || len(c.Max) != len(c.Min):
		return bounds{}, false
	}
	return bounds{any: true, min: decodeBound(l, c.Min), max: decodeBound(l, c.Max)}, true
}

func decodeBound(l *leaf, stored []byte) decimal {
	switch l.physical {
	case format.Boolean:
		return widened(int64(stored[0]))
	case format.Int32:
		return widened(int64(int32(binary.LittleEndian.Uint32(stored))))
	case format.Float:
		return widened(kernel.Sortable(int64(int32(binary.LittleEndian.Uint32(stored))), math.MaxInt32))
	case format.Int64:
		return widened(int64(binary.LittleEndian.Uint64(stored)))
	case format.Double:
		return widened(kernel.Sortable(int64(binary.LittleEndian.Uint64(stored)), math.MaxInt64))
	}
	whole := append(bytes.Repeat([]byte{byte(int8(stored[0]) >> 7)}, 16-len(stored)), stored...)
	return decimal{high: int64(binary.BigEndian.Uint64(whole)), low: binary.BigEndian.Uint64(whole[8:])}
}
