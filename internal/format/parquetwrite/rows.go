package parquetwrite

import (
	"encoding/binary"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

// columnOverhead is roughly what the descriptors of one array take, however short it is.
const columnOverhead = 640

// Rows is a record taken apart into leaf columns. It is immutable, and counts its holders.
type Rows struct {
	encoder    *Encoder
	holders    atomic.Int32
	length     int
	columns    []column
	plainBytes int64 // with dictionaries undone
	heldBytes  int64
	arrays     []arrow.ArrayData
	blocks     [][]byte
	// sources has the place of each column in stored, or -1.
	stored  *batch.Stored
	sources []int
}

// column has one slot for each value, null, or empty list.
type column struct {
	values  // of each slot, or the entries that indices point at
	indices []int32
	levels
	dictionary batch.DictionaryID
}

// levels places each slot in its row, as Parquet does.
type levels struct {
	defs   []byte  // nil if no slot lacks a value
	reps   []byte  // nil outside lists and maps
	starts []int32 // the first slot of each row and the end; nil if each row has one
}

// values are fixed-width values back to back, or text with its offsets.
type values struct {
	data    []byte
	offsets []int32
}

func (v values) count(l *leaf) int {
	if l.width == 0 {
		return len(v.offsets) - 1
	}
	return len(v.data) / l.width
}

func (v values) slice(l *leaf, from, to int) values {
	if l.width == 0 {
		return values{v.data, v.offsets[from : to+1]}
	}
	return values{data: v.data[from*l.width : to*l.width]}
}

// bytes returns the part of data that holds the values.
func (v values) bytes() []byte {
	if v.offsets == nil {
		return v.data
	}
	return v.data[v.offsets[0]:v.offsets[len(v.offsets)-1]]
}

// Shred takes a record apart, copying little. The caller releases both.
func (e *Encoder) Shred(record arrow.Record) (*Rows, error) {
	if int(record.NumCols()) != len(e.columns) {
		return nil, fmt.Errorf("the rows have %d columns, and the file has %d", record.NumCols(), len(e.columns))
	}
	r := e.newRows(int(record.NumRows()))
	for i, n := range e.columns {
		data := record.Column(i).Data()
		data.Retain()
		if err := r.shred(n, r.keep(data), levels{}, 0, 0); err != nil {
			r.Release()
			return nil, err
		}
	}
	return r, nil
}

func (e *Encoder) newRows(length int) *Rows {
	r := &Rows{encoder: e, length: length}
	if spare, ok := e.spareColumns.Get().(*column); ok {
		r.columns = unsafe.Slice(spare, len(e.given))[:0]
	} else {
		r.columns = make([]column, 0, len(e.given))
	}
	r.holders.Store(1)
	e.heldBatches.Add(1)
	return r
}

// Len returns the number of rows.
func (r *Rows) Len() int { return r.length }

// Release gives up one hold.
func (r *Rows) Release() {
	if r.holders.Add(-1) > 0 {
		return
	}
	for _, data := range r.arrays {
		data.Release()
	}
	for _, block := range r.blocks {
		r.encoder.budget.Free(block)
	}
	r.encoder.heldBytes.Add(-r.heldBytes)
	r.encoder.heldBatches.Add(-1)
	clear(r.columns)
	r.encoder.spareColumns.Put(unsafe.SliceData(r.columns))
	r.columns, r.arrays, r.blocks = nil, nil, nil
}

// keep takes over a hold on data.
func (r *Rows) keep(data arrow.ArrayData) arrow.ArrayData {
	r.arrays = append(r.arrays, data)
	return data
}

// derive keeps the array that change makes of data.
func (r *Rows) derive(data arrow.ArrayData, change func(arrow.Array) arrow.Array) arrow.ArrayData {
	source := array.MakeFromData(data)
	defer source.Release()
	changed := change(source)
	defer changed.Release()
	changed.Data().Retain()
	return r.keep(changed.Data())
}

func (r *Rows) allocate(n int) []byte {
	block := r.encoder.budget.Raw(n)
	r.blocks = append(r.blocks, block)
	return block
}

func (r *Rows) hold(bytes int64) {
	r.heldBytes += bytes
	r.encoder.heldBytes.Add(bytes)
}

// shred adds the leaves under a node. Its data has one element for each slot of its parent,
// and a slot lacks nothing so far if its level is def.
func (r *Rows) shred(n *node, data arrow.ArrayData, at levels, def, rep byte) error {
	if actual := schema.Logical(data.DataType()); !n.accepts(actual) {
		return fmt.Errorf("column %q is %s in the rows, and %s in the file", n.name, schema.TypeName(actual), schema.TypeName(n.typ))
	}
	if data.DataType().ID() == arrow.DICTIONARY && (n.leaf == nil || data.Len() == 0 || n.typ.ID() == arrow.BOOL || batch.Validity(data.Dictionary()) != nil) {
		data = r.derive(data, func(a arrow.Array) arrow.Array { return batch.Plain(r.encoder.budget, a) })
	}
	if !n.required {
		at.defs = r.define(data, at.defs, def)
		def++
	} else if lacksValue(data, at.defs, def) {
		return fmt.Errorf("column %q holds a null, and the keys of a map cannot be null", n.name)
	}
	if n.leaf != nil {
		r.addColumn(n.leaf, data, at)
		return nil
	}
	if n.typ.ID() != arrow.STRUCT {
		data, at = r.expand(data, at, def, rep)
		def, rep = def+1, rep+1
		if n.typ.ID() == arrow.LIST {
			return r.shred(n.children[0], data, at, def, rep)
		}
	}
	for i, child := range n.children {
		field := r.keep(array.NewSliceData(data.Children()[i], int64(data.Offset()), int64(data.Offset()+data.Len())))
		if err := r.shred(child, field, at, def, rep); err != nil {
			return err
		}
	}
	return nil
}

// accepts compares one level of a type.
func (n *node) accepts(t arrow.DataType) bool {
	switch t := t.(type) {
	case *arrow.StructType:
		return n.typ.ID() == arrow.STRUCT && t.NumFields() == len(n.children)
	case *arrow.TimestampType:
		return n.typ.ID() == arrow.TIMESTAMP && t.Unit == arrow.Microsecond
	case *arrow.Decimal128Type:
		return n.typ.ID() == arrow.DECIMAL128 && t.Scale == n.typ.(*arrow.Decimal128Type).Scale
	}
	return t.ID() == n.typ.ID()
}

func (r *Rows) addColumn(l *leaf, data arrow.ArrayData, at levels) {
	c, slots := column{levels: at}, data.Len()
	if data.DataType().ID() == arrow.DICTIONARY {
		var widened []int32
		c.indices, c.dictionary = batch.Indices(data, &widened), batch.IdentifyDictionary(data)
		data = data.Dictionary()
	}
	switch l.width {
	case 0:
		c.values = values{batch.Text(data), batch.Offsets(data)}
	case 1:
		if c.data = r.allocate(slots); slots > 0 {
			spreadBits(c.data, data.Buffers()[1].Bytes(), data.Offset(), 0)
		}
	case 4:
		c.data = batch.View[byte](batch.Values[uint32](data))
	case 8:
		c.data = batch.View[byte](batch.Values[uint64](data))
	default:
		c.data = batch.View[byte](batch.Values[decimal](data))
	}
	r.columns = append(r.columns, c)
	r.account(l, &c)
}

// account adds the size of a column.
func (r *Rows) account(l *leaf, c *column) {
	levelBytes := int64(len(c.defs) + len(c.reps))
	held := int64(len(c.bytes()) + 4*len(c.offsets))
	plain := held
	if c.indices != nil {
		held, plain = int64(4*len(c.indices)), int64(l.width*len(c.indices))
		if l.width == 0 {
			plain = held + c.textBytes(l)
		}
	}
	r.plainBytes += plain + levelBytes
	r.hold(held + levelBytes + columnOverhead)
}

// textBytes is the text that the indices stand for, estimated only where that cannot be far off.
func (c *column) textBytes(l *leaf) (total int64) {
	const short = 128
	if entries := c.count(l); entries > 0 && entries <= len(c.indices) {
		longest := int32(0)
		for i := range entries {
			longest = max(longest, c.offsets[i+1]-c.offsets[i])
		}
		if longest <= short {
			return int64(len(c.bytes())) * int64(len(c.indices)) / int64(entries)
		}
	}
	for slot, index := range c.indices {
		if c.defs == nil || c.defs[slot] == l.maxDef {
			total += int64(c.offsets[index+1] - c.offsets[index])
		}
	}
	return total
}

// spreadBits sets each byte of out to base plus one bit of a bitmap.
func spreadBits(out, bitmap []byte, offset int, base byte) {
	const ones = 0x0101010101010101
	done := 0
	if offset%8 == 0 {
		for ; done+8 <= len(out); done += 8 {
			spread := uint64(bitmap[(offset+done)/8]) * ones & 0x8040201008040201
			binary.LittleEndian.PutUint64(out[done:], (spread+0x7f*ones)>>7&ones+uint64(base)*ones)
		}
	}
	for ; done < len(out); done++ {
		out[done] = base + bitmap[(offset+done)/8]>>((offset+done)%8)&1
	}
}
