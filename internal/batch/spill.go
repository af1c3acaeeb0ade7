package batch

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"
)

// Spilled is the place of a batch in a SpillFile: an Arrow IPC stream, then the rows' lines.
type Spilled struct {
	offset, streamBytes int64
	seq                 int64
	origin              *Origin
	firstLine           int64
	hasLines            bool
}

// Write appends a batch, which it borrows. The batches of one file may differ in schema.
func (f *SpillFile) Write(budget *Budget, b Batch) (Spilled, error) {
	record := compactRecord(budget, b.Record)
	defer record.Release()
	lines := arrow.Int64Traits.CastToBytes(b.Lines.Each)
	const framingPerColumn = 512
	encoded := growingBuffer{budget: budget}
	encoded.reserve(int(Bytes(record)) + len(lines) + framingPerColumn*int(1+record.NumCols()))
	defer func() { budget.Free(encoded.block) }()

	stream := ipc.NewWriter(&encoded, ipc.WithSchema(record.Schema()), ipc.WithAllocator(budget))
	if err := errors.Join(stream.Write(record), stream.Close()); err != nil {
		return Spilled{}, fmt.Errorf("encoding rows to spill: %w", err)
	}
	spilled := Spilled{streamBytes: int64(encoded.used), seq: b.Seq, origin: b.Origin, firstLine: b.Lines.First, hasLines: b.Lines.Each != nil}
	encoded.append(lines)
	var err error
	spilled.offset, err = f.Append(encoded.block[:encoded.used])
	return spilled, err
}

// Read returns a batch as it was written, but with plain columns in place of dictionaries.
func (f *SpillFile) Read(budget *Budget, s Spilled) (Batch, error) {
	stream, err := ipc.NewReader(bufio.NewReader(io.NewSectionReader(f, s.offset, s.streamBytes)), ipc.WithAllocator(unzeroed{budget}))
	if err != nil {
		return Batch{}, fmt.Errorf("reading a spill file: %w", err)
	}
	defer stream.Release()
	record, err := stream.Read()
	if err != nil {
		return Batch{}, fmt.Errorf("reading a spill file: %w", err)
	}
	b := Batch{Record: record, Seq: s.seq, Origin: s.origin, Lines: Lines{First: s.firstLine}}
	if s.hasLines {
		b.Lines.Each = make([]int64, b.Rows())
		if _, err := f.ReadAt(arrow.Int64Traits.CastToBytes(b.Lines.Each), s.offset+s.streamBytes); err != nil {
			return Batch{}, fmt.Errorf("reading a spill file: %w", err)
		}
	}
	b.Retain()
	return b, nil
}

// unzeroed allocates for a reader that fills all that it asks for.
type unzeroed struct{ *Budget }

func (u unzeroed) Allocate(n int) []byte { return u.Raw(n) }

// compactRecord returns a record whose arrays are plain and start at the start of their buffers.
// Arrow's IPC writer gets other offsets wrong, and would write a whole dictionary for a few rows.
func compactRecord(budget *Budget, record arrow.Record) arrow.Record {
	var everyRow []int32
	columns := make([]arrow.Array, record.NumCols())
	for i, column := range record.Columns() {
		if column.DataType().ID() == arrow.DICTIONARY || startsAtZero(column.Data()) {
			columns[i] = Plain(budget, column)
			continue
		}
		for row := len(everyRow); row < column.Len(); row++ {
			everyRow = append(everyRow, int32(row))
		}
		columns[i] = TakeArray(budget, column, everyRow)
	}
	return NewRecord(record.Schema(), columns, int(record.NumRows()))
}

func startsAtZero(data arrow.ArrayData) bool {
	if data.Offset() != 0 {
		return false
	}
	switch data.DataType().ID() {
	case arrow.STRING, arrow.BINARY, arrow.LIST, arrow.MAP:
		if data.Len() > 0 && Offsets(data)[0] != 0 {
			return false
		}
	}
	for _, child := range data.Children() {
		if !startsAtZero(child) {
			return false
		}
	}
	return true
}

// growingBuffer is a bytes.Buffer in budgeted memory.
type growingBuffer struct {
	budget *Budget
	block  []byte
	used   int
}

func (g *growingBuffer) reserve(n int) {
	if g.block != nil && g.used+n <= len(g.block) {
		return
	}
	larger := g.budget.Raw(g.used + n + len(g.block)/2)
	if g.block != nil {
		copy(larger, g.block[:g.used])
		g.budget.Free(g.block)
	}
	g.block = larger
}

func (g *growingBuffer) append(p []byte) {
	g.reserve(len(p))
	g.used += copy(g.block[g.used:], p)
}

func (g *growingBuffer) Write(p []byte) (int, error) {
	g.append(p)
	return len(p), nil
}
