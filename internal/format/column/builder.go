// Package column turns the raw cells of CSV and JSON into Arrow batches.
//   - A value that its column's type would change makes its row a bad row; nothing else is left out.
//   - Bad rows are reported in order, each once, with their text and line.
package column

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/kernel"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

// batchValues bounds a batch whose rows are short in the input but have many columns.
const batchValues = 1 << 20

// Plan is what the builders of one input share.
type Plan struct {
	Origin        *batch.Origin
	Options       *format.Options
	Target        *arrow.Schema
	IgnoreUnknown bool
	JSON          bool
	NoQuotes      bool
	DecimalMark   byte
	// Notation returns that of a target column, reading more of the input if a sample's is not enough.
	Notation func(ctx context.Context, column int, enough func(infer.Notation) bool) (infer.Notation, error)

	spellings spellings
}

// fault is why a row of the window is bad.
type fault struct {
	row                   int
	column, value, reason string
	misfit                bool
	unknown               bool // column is not in the target
}

// Window describes the rows that were appended since the last one.
type Window struct {
	Rows  int
	Lines batch.Lines
	// Row returns a row's text and, if it is malformed, a reason that goes before any other.
	Row func(i int) (raw []byte, malformed string)
}

// Builder collects rows, a window at a time: cells are read while they are in the CPU's cache.
// It belongs to one goroutine, and keeps its dictionaries from input to input.
type Builder struct {
	ctx    context.Context // of the chunk
	err    error           // from finding a Notation
	plan   *Plan
	root   *node
	nodes  int
	schema *arrow.Schema // of the last batch

	rows, values int // in the batch
	lines        batch.Lines
	dropped      []int32
	faults       []fault
	shredder     shredder

	bounds []uint32
	text   []byte
}

// For returns the goroutine's builder, ready for a chunk of the plan's input.
func For(ctx context.Context, scratch *format.Scratch, plan *Plan) *Builder {
	b := format.Kept[Builder](scratch)
	if b.rows > 0 || len(b.faults) > 0 || b.err != nil || b.plan != nil && !b.plan.alike(plan) {
		b.Release()
	}
	before := b.plan
	b.ctx = ctx
	if b.plan = plan; before == nil {
		b.root, b.schema, b.shredder.builder = newRoot(b), plan.Target, b
	} else if before != plan {
		b.root.forgetInput()
	}
	return b
}

func (p *Plan) alike(other *Plan) bool {
	a, b := p.Options, other.Options
	return p == other || p.JSON == other.JSON && p.NoQuotes == other.NoQuotes && p.DecimalMark == other.DecimalMark && p.Target == other.Target &&
		a.Budget == b.Budget && a.Declared == b.Declared && a.Timezone == b.Timezone && a.DateOrder == b.DateOrder &&
		a.DecimalMark == b.DecimalMark && slices.Equal(a.Null, b.Null)
}

// Release frees the builder's memory.
func (b *Builder) Release() {
	if b.root != nil {
		b.root.release()
	}
	*b = Builder{}
}

// Room returns the most rows that a window may have.
func (b *Builder) Room() int { return max(1, batchValues/4/b.root.width) }

// Append adds a window's cells to a column of the target.
func (b *Builder) Append(column int, cells kernel.Cells) {
	if n := b.root.children[column]; n.leaf != nil {
		n.leaf.append(cells)
	} else {
		b.shredder.appendText(n, cells)
	}
}

// Refuse marks a row of the window as malformed.
func (b *Builder) Refuse(row int, reason string) {
	b.faults = append(b.faults, fault{row: row, reason: reason})
}

// EndWindow gives nulls to the columns that had no cells, and reports bad rows.
// It emits the batch if that is full.
func (b *Builder) EndWindow(w Window, emit func(batch.Batch) error) error {
	if b.err != nil {
		return b.err
	}
	for _, n := range b.root.children {
		if n.rows() == b.rows {
			n.appendNulls(w.Rows)
		}
	}
	b.addLines(w)
	first := b.rows
	b.rows += w.Rows
	b.values += w.Rows*b.root.width + b.shredder.takeCount()
	if err := b.reject(w, first); err != nil || b.values < batchValues {
		return err
	}
	return b.Flush(emit)
}

func (b *Builder) addLines(w Window) {
	switch {
	case w.Rows == 0:
	case w.Lines.Each == nil && b.rows == 0:
		b.lines = w.Lines
	case w.Lines.Each == nil && b.lines.Each == nil && w.Lines.First == b.lines.First+int64(b.rows):
	default:
		for row := len(b.lines.Each); row < b.rows; row++ {
			b.lines.Each = append(b.lines.Each, b.lines.First+int64(row))
		}
		for row := range w.Rows {
			b.lines.Each = append(b.lines.Each, w.Lines.Of(row))
		}
		b.lines.First = b.lines.Each[0]
	}
}

func (b *Builder) reject(w Window, first int) error {
	// Of a row's faults, one that no other schema would cure goes first.
	curable := func(f fault) int {
		if f.misfit || f.unknown {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(b.faults, func(x, y fault) int { return cmp.Or(x.row-y.row, curable(x)-curable(y)) })
	for i, f := range b.faults {
		if i > 0 && f.row == b.faults[i-1].row {
			continue
		}
		raw, malformed := w.Row(f.row)
		if malformed != "" {
			f = fault{row: f.row, reason: malformed}
		}
		if f.unknown {
			return &format.UnknownColumnError{Origin: b.plan.Origin, Line: w.Lines.Of(f.row), Column: f.column}
		}
		err := b.plan.Options.Reject.Row(&batch.BadRowError{
			Origin: b.plan.Origin, Line: w.Lines.Of(f.row), Raw: string(raw),
			Column: f.column, Value: f.value, Reason: f.reason, Misfit: f.misfit,
		})
		if err != nil {
			return err
		}
		b.dropped = append(b.dropped, int32(first+f.row))
	}
	b.faults = b.faults[:0]
	return nil
}

// Flush emits the rows so far, if there are any.
func (b *Builder) Flush(emit func(batch.Batch) error) error {
	if b.rows == 0 {
		return nil
	}
	columns := make([]arrow.Array, len(b.root.children))
	for i, n := range b.root.children {
		data := n.take()
		columns[i] = array.MakeFromData(data)
		data.Release()
	}
	all := batch.Batch{Record: batch.NewRecord(b.schema, columns, b.rows), Origin: b.plan.Origin, Lines: b.lines}
	dropped := b.dropped
	b.schema, b.rows, b.values, b.lines, b.dropped = all.Record.Schema(), 0, 0, batch.Lines{}, nil
	if len(dropped) == 0 {
		return emit(all)
	}
	defer all.Release()
	kept := make([]int32, 0, all.Rows())
	for row := range int32(all.Rows()) {
		if len(dropped) > 0 && dropped[0] == row {
			dropped = dropped[1:]
		} else {
			kept = append(kept, row)
		}
	}
	if len(kept) == 0 {
		return nil
	}
	return emit(batch.Take(b.plan.Options.Budget, all, kept))
}

func newRoot(b *Builder) *node {
	fields := b.plan.Target.Fields()
	declared := make([]int, len(fields))
	if given := b.plan.Options.Declared; given != nil {
		for i, at := range schema.Match(given.Fields(), schema.OriginalNames(fields)) {
			declared[i] = at + 1
		}
	}
	root := &node{builder: b, kind: arrow.STRUCT, fields: fields, width: 1}
	for i, f := range fields {
		n := newNode(b, f.Type, schema.OriginalName(f), declared[i] > 0)
		if l := n.leaf; l != nil {
			if l.column, l.json = i, b.plan.JSON; l.id != arrow.BOOL && sharedEntries/len(fields) >= minEntries {
				l.entryLimit = min(sharedEntries/len(fields), maxEntries)
			}
		}
		root.children, root.width = append(root.children, n), root.width+n.width
	}
	return root
}
