package mutate

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/sink"
)

// A row's shape says which columns it supplies. Higher ones index merger.lacks.
const (
	deletingShape int32 = iota - 1
	wholeShape
)

// merger makes one row of all that a key has, where the last lacks columns: each column comes from the
// last row that has it. Sorting brings them together, with the stored row first among equals.
type merger struct {
	*upsert
	lacks      [][]bool // by shape, then by column of identified rows
	shapes     map[*batch.Origin]int32
	fields     *arrow.Schema // of identified rows, and then their shape
	reidentify *sink.Identifier

	adding sync.Mutex
	sorter *batch.Sorter
	open   batch.Batch // the row so far of the last key
	keys   batch.Keys
}

func schemaOf(fields []arrow.Field) *arrow.Schema { return arrow.NewSchema(fields, nil) }

func (u *upsert) newMerger() (_ *merger, err error) {
	g := &merger{upsert: u, lacks: [][]bool{make([]bool, u.width)}, shapes: map[*batch.Origin]int32{}}
	byColumns := map[string]int32{"": wholeShape}
	for i, input := range u.batches {
		if _, known := g.shapes[input.origin]; !known && input.rows > 0 && u.absent != nil {
			if g.shapes[input.origin], err = g.shapeOf(input.origin, byColumns); err != nil {
				return nil, err
			}
		}
		u.batches[i].partial = g.shapes[input.origin] != wholeShape && u.opts.Op == Upsert
	}
	g.fields = schemaOf(append(identifiedSchema(u.files.Schema).Fields(), schema.NewField("_hoodie_shape", arrow.PrimitiveTypes.Int32)))
	opts := u.files
	opts.Reject = nil // the old row is gone by then
	if g.reidentify, err = sink.NewIdentifier(opts); err != nil {
		return nil, err
	}
	keys := make([]batch.SortKey, len(u.places))
	for i, place := range u.places {
		keys[i] = batch.SortKey{Column: place, Order: nullsFirst[0]}
	}
	g.sorter = batch.NewSorter(opts.Budget, u.opts.Spill, g.fields, keys)
	return g, nil
}

func (g *merger) shapeOf(origin *batch.Origin, byColumns map[string]int32) (int32, error) {
	absent := g.absent(origin)
	if shape, known := byColumns[strings.Join(absent, ",")]; known {
		return shape, nil
	}
	places, err := g.placesOf(absent)
	if err != nil {
		return 0, err
	}
	lacks := make([]bool, g.width)
	for _, place := range places {
		if lacks[len(sink.KeptColumns)+place] = true; slices.Contains(g.places, len(sink.KeptColumns)+place) {
			input := "the input"
			if origin != nil {
				input = origin.Name
			}
			return 0, fmt.Errorf("%s lacks the column %q, by which the table's rows are matched", input, schema.OriginalName(g.files.Schema.Field(place)))
		}
	}
	byColumns[strings.Join(absent, ",")], g.lacks = int32(len(g.lacks)), append(g.lacks, lacks)
	return int32(len(g.lacks) - 1), nil
}

func (g *merger) addStored(ctx context.Context, b batch.Batch) error {
	return g.add(ctx, b, func(int) int32 { return wholeShape })
}

func (g *merger) addInput(ctx context.Context, origin *batch.Origin, b batch.Batch) error {
	deletes := g.marks(b)
	return g.add(ctx, b, func(row int) int32 {
		if deletes(row) {
			return deletingShape
		}
		return g.shapes[origin]
	})
}

func (g *merger) add(ctx context.Context, b batch.Batch, shapeOf func(row int) int32) error {
	shapes := array.NewInt32Builder(g.opts.Budget)
	defer shapes.Release()
	for row := range b.Rows() {
		shapes.Append(shapeOf(row))
	}
	columns := slices.Clone(b.Record.Columns()[:g.width])
	for _, column := range columns {
		column.Retain()
	}
	shaped := batch.Batch{Record: batch.NewRecord(g.fields, append(columns, shapes.NewArray()), b.Rows())}
	defer shaped.Release()
	g.adding.Lock()
	defer g.adding.Unlock()
	return g.sorter.Add(ctx, shaped)
}

// drain writes the merged rows.
func (g *merger) drain(ctx context.Context, write func(batch.Batch) error) error {
	err := g.sorter.Drain(ctx, func(sorted batch.Batch) error {
		defer sorted.Release()
		parts := []batch.Batch{sorted}
		if g.open.Record != nil {
			parts = []batch.Batch{g.open, sorted}
		}
		joined, err := batch.Concat(g.opts.Budget, parts)
		if err != nil {
			return err
		}
		defer joined.Release()
		merged := g.fold(joined, len(parts) > 1)
		defer merged.Release()
		g.releaseOpen()
		g.open = batch.Slice(merged, merged.Rows()-1, merged.Rows()) // the next batch may have more of its key
		closed := batch.Slice(merged, 0, merged.Rows()-1)
		defer closed.Release()
		return g.emit(closed, write)
	})
	if err != nil || g.open.Record == nil {
		return err
	}
	return g.emit(g.open, write)
}

// fold returns one row for each run of equal keys. If resumed, the first row is already the merger of some.
func (g *merger) fold(b batch.Batch, resumed bool) batch.Batch {
	shapes := slices.Clone(batch.Values[int32](b.Record.Column(g.width).Data()))
	if resumed {
		shapes[0] = wholeShape
	}
	var key []arrow.Array
	for _, place := range g.places[:len(g.files.Key)] {
		key = append(key, b.Record.Column(place))
	}
	g.keys.Encode(g.opts.Budget, b.Rows(), key, nil)
	var lasts []int32
	for row := range b.Rows() {
		if row == b.Rows()-1 || !bytes.Equal(g.keys.At(row), g.keys.At(row+1)) {
			lasts = append(lasts, int32(row))
		}
	}
	columns, picks := make([]arrow.Array, g.width+1), make([]int32, len(lasts))
	for column := range columns {
		copy(picks, lasts)
		if column >= len(sink.KeptColumns) && column < g.width && !slices.Contains(g.places, column) {
			g.pickSuppliers(picks, shapes, column)
		}
		columns[column] = batch.TakeArray(g.opts.Budget, b.Record.Column(column), picks)
	}
	return batch.Batch{Record: batch.NewRecord(g.fields, columns, len(lasts))}
}

// pickSuppliers turns the last row of each run into the last that has the column since any delete, or -1.
func (g *merger) pickSuppliers(picks, shapes []int32, column int) {
	first := int32(0)
	for i, last := range picks {
		row := last
		for row >= first && shapes[row] != deletingShape && g.lacks[shapes[row]][column] {
			row--
		}
		if picks[i] = row; row < first || shapes[row] == deletingShape {
			picks[i] = -1
		}
		first = last + 1
	}
}

// emit works out the folders anew, as the columns that decide them may have come from the stored row.
func (g *merger) emit(merged batch.Batch, write func(batch.Batch) error) error {
	if merged.Rows() == 0 {
		return nil
	}
	columns := slices.Clone(merged.Record.Columns()[:g.width])
	bare := batch.Batch{Record: array.NewRecord(schemaOf(merged.Record.Schema().Fields()[len(sink.KeptColumns):g.width]), columns[len(sink.KeptColumns):], int64(merged.Rows()))}
	defer bare.Release()
	routed, err := g.reidentify.Identify(bare)
	if err != nil {
		return err
	}
	defer routed.Release()
	columns[folderColumn] = routed.Record.Column(folderColumn)
	for _, column := range columns {
		column.Retain()
	}
	out := batch.Batch{Record: batch.NewRecord(routed.Record.Schema(), columns, merged.Rows())}
	defer out.Release()
	return write(out)
}

func (g *merger) releaseOpen() {
	if g.open.Record != nil {
		g.open.Release()
		g.open.Record = nil
	}
}

func (g *merger) release() {
	g.releaseOpen()
	_ = g.sorter.Close() // its spill file is only discarded
}
