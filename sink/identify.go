package sink

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// noSource tags rows that came from no single input.
const noSource = -1

func (o *Options) sourceOf(b batch.Batch) int32 {
	if b.Origin == nil || o.SourceIndex == nil {
		return noSource
	}
	return int32(max(o.SourceIndex(b.Origin), noSource))
}

// Seqno returns the _hoodie_commit_seqno of the rows that a commit took from its source at an index, or from none for -1.
func Seqno(instant string, source int32) string {
	if source == noSource {
		return instant + "_0_0"
	}
	return instant + "_" + strconv.Itoa(int(source)) + "_1"
}

// Identifier gives new rows the meta columns that they keep for life. It is safe for concurrent use.
type Identifier struct {
	opts       Options
	partitions *partitions
	key        []int
	numbered   atomic.Int64 // rows, if there is no key
}

// NewIdentifier returns the one Identifier of an instant. It uses the options that describe the table and the rows.
func NewIdentifier(opts Options) (_ *Identifier, err error) {
	opts.Identified, opts.Rewrite = false, nil
	id := &Identifier{opts: opts}
	if id.key, err = keyColumns(opts.Schema, opts.Key); err != nil {
		return nil, err
	}
	id.partitions, err = newPartitions(&id.opts)
	return id, err
}

// Identify returns the KeptColumns followed by all columns of b, less the rows that are rejected for
// their key or partition. b may have more columns than the table. The caller releases both batches.
func (id *Identifier) Identify(b batch.Batch) (batch.Batch, error) {
	if err := id.opts.checkColumns(b.Record, id.key); err != nil {
		return batch.Batch{}, err
	}
	router := id.partitions.getRouter()
	defer id.partitions.putRouter(router)
	if err := router.route(b); err != nil {
		return batch.Batch{}, err
	}
	keys, kept, err := id.keys(b, router)
	if err != nil {
		return batch.Batch{}, err
	}
	if len(kept) < b.Rows() {
		b = batch.Take(id.opts.Budget, b, kept)
		defer b.Release()
	}
	columns := []arrow.Array{
		id.textColumn([]string{id.opts.Instant}, id.zeros(len(kept))),
		id.textColumn([]string{Seqno(id.opts.Instant, id.opts.sourceOf(b))}, id.zeros(len(kept))),
		keys,
		id.folders(router, kept),
	}
	var fields []arrow.Field
	for i, name := range KeptColumns {
		fields = append(fields, schema.NewField(name, columns[i].DataType()))
	}
	for _, column := range b.Record.Columns() {
		column.Retain()
		columns = append(columns, column)
	}
	b.Record = batch.NewRecord(arrow.NewSchema(append(fields, b.Record.Schema().Fields()...), nil), columns, len(kept))
	return b, nil
}

// keys returns the keys of the rows that have a partition and a key, and which rows those are.
func (id *Identifier) keys(b batch.Batch, r *router) (arrow.Array, []int32, error) {
	parts := id.keyParts(b.Record)
	defer func() {
		for _, part := range parts {
			part.column.Release()
		}
	}()
	offsets := id.opts.Budget.Buffer(4 * (b.Rows() + 1))
	defer offsets.Release()
	ends, text, kept := append(batch.View[int32](offsets.Bytes())[:0], 0), r.text[:0], r.order[:0]
	first := id.numbered.Add(int64(b.Rows())) - int64(b.Rows())
	for row, partition := range r.ids {
		if partition == bad {
			continue
		}
		if len(parts) == 0 { // unlike those that a Writer makes, these have a letter
			text = strconv.AppendInt(append(append(text, id.opts.Instant...), "_n_"...), first+int64(row), 10)
		} else if longer, failure := appendKey(text, parts, row); failure == nil {
			text = longer
		} else if err := id.opts.reject(b, row, failure); err != nil {
			return nil, nil, err
		} else {
			continue
		}
		ends, kept = append(ends, int32(len(text))), append(kept, int32(row))
	}
	if r.text, r.order = text, kept; len(text) > math.MaxInt32 {
		return nil, nil, errors.New("the keys of one batch pass 2 GiB; choose shorter key columns")
	}
	data := id.opts.Budget.Buffer(len(text))
	defer data.Release()
	copy(data.Bytes(), text)
	keys := array.NewData(arrow.BinaryTypes.String, len(kept), []*memory.Buffer{nil, offsets, data}, nil, 0, 0)
	defer keys.Release()
	return array.MakeFromData(keys), kept, nil
}

func (id *Identifier) folders(r *router, rows []int32) arrow.Array {
	var folders []string
	block := id.opts.Budget.Buffer(4 * len(rows))
	indices, entries := batch.View[int32](block.Bytes()), r.zeroCounts() // by partition, counted from 1
	for i, row := range rows {
		partition := r.ids[row]
		if entries[partition] == 0 {
			folders = append(folders, r.partitions[partition].folder)
			entries[partition] = int32(len(folders))
		}
		indices[i] = entries[partition] - 1
	}
	for _, row := range rows {
		entries[r.ids[row]] = 0
	}
	return id.textColumn(folders, block)
}

func (id *Identifier) zeros(rows int) *memory.Buffer {
	return memory.NewBufferWithAllocator(id.opts.Budget.Allocate(4*rows), id.opts.Budget)
}

// textColumn returns a dictionary array, which takes over the caller's hold on its indices.
func (id *Identifier) textColumn(entries []string, indices *memory.Buffer) arrow.Array {
	defer indices.Release()
	builder := array.NewStringBuilder(id.opts.Budget)
	defer builder.Release()
	builder.AppendValues(entries, nil)
	values := builder.NewArray()
	defer values.Release()
	kind := batch.IndexedType(arrow.BinaryTypes.String)
	data := array.NewData(kind, indices.Len()/4, []*memory.Buffer{nil, indices}, nil, 0, 0)
	defer data.Release()
	data.SetDictionary(values.Data())
	return array.MakeFromData(data)
}

// checkColumns guards the columns that are read by position.
func (o *Options) checkColumns(record arrow.Record, columns []int) error {
	if have := int(record.NumCols()); have < o.Schema.NumFields() {
		return fmt.Errorf("the rows have %d columns, and the table has %d", have, o.Schema.NumFields())
	}
	for _, column := range columns {
		if field, actual := o.Schema.Field(column), schema.Logical(record.Column(column).DataType()); !schema.SameType(actual, field.Type) {
			return fmt.Errorf("column %q is %s in the rows, and %s in the table", field.Name, schema.TypeName(actual), schema.TypeName(field.Type))
		}
	}
	return nil
}

// reject completes the report of a bad row, and passes it on.
func (o *Options) reject(b batch.Batch, row int, failure *batch.BadRowError) error {
	names := schema.OriginalNames(o.Schema.Fields())
	failure.Origin, failure.Line = b.Origin, b.Lines.Of(row)
	failure.Raw = string(valuetext.Object(names, b.Record.Columns()[:len(names)])(nil, row))
	return o.Reject.Row(failure)
}
