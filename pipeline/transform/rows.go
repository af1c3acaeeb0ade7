package transform

import (
	"io"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
)

// The size of the batches that steps make.
const (
	batchRows  = 8192
	batchBytes = 8 << 20
)

// widestRow returns the most bytes that one row can take in the columns.
func widestRow(columns []arrow.Array) (bytes int64) {
	for _, column := range columns {
		var widest int64
		switch data := column.Data(); data.DataType().(type) {
		case arrow.FixedWidthDataType: // the indices of a dictionary array too
			widest = 16
		case *arrow.StringType, *arrow.BinaryType:
			offsets := batch.Offsets(data)
			for row := range column.Len() {
				widest = max(widest, int64(offsets[row+1]-offsets[row]))
			}
		default:
			for row := range column.Len() {
				widest = max(widest, batch.RangeBytes(data, row, row+1))
			}
		}
		bytes += widest
	}
	return bytes
}

// rowsPerBatch bounds a batch in which a row of the given size may repeat.
func rowsPerBatch(widest int64) int { return int(min(max(batchBytes/max(widest, 1), 1), batchRows)) }

func pickColumns(b pipeline.Batch, indices []int) []arrow.Array {
	columns := make([]arrow.Array, len(indices))
	for i, index := range indices {
		columns[i] = b.Record.Column(index)
	}
	return columns
}

func retained(columns []arrow.Array) []arrow.Array {
	held := make([]arrow.Array, len(columns))
	for i, column := range columns {
		column.Retain()
		held[i] = column
	}
	return held
}

func release[T interface{ Release() }](all []T) {
	for _, one := range all {
		one.Release()
	}
}

// leading returns the columns of a batch that s describes, which come first, and then those of
// extra, which it takes over. The caller releases both batches.
func leading(s *arrow.Schema, b pipeline.Batch, extra ...arrow.Array) pipeline.Batch {
	b.Record = batch.NewRecord(s, append(retained(b.Record.Columns()[:s.NumFields()-len(extra)]), extra...), b.Rows())
	return b
}

// newBatch takes over the columns.
func newBatch(s *arrow.Schema, columns ...arrow.Array) pipeline.Batch {
	return pipeline.Batch{Record: batch.NewRecord(s, columns, columns[0].Len())}
}

// emptyBatch stands in where rows that are all null are taken from no input. It needs no release.
func emptyBatch(s *arrow.Schema) pipeline.Batch {
	return pipeline.Batch{Record: array.NewRecordBuilder(memory.DefaultAllocator, s).NewRecord()}
}

func takeColumns(budget *pipeline.Budget, columns []arrow.Array, rows []int32) []arrow.Array {
	taken := make([]arrow.Array, len(columns))
	for i, column := range columns {
		taken[i] = batch.TakeArray(budget, column, rows)
	}
	return taken
}

// fixedArray builds an array of n fixed-width values. value returns false for a null.
func fixedArray[T any](budget *pipeline.Budget, kind arrow.DataType, n int, value func(i int) (T, bool)) arrow.Array {
	valid, values := budget.Buffer((n+7)/8), budget.Buffer(n*kind.(arrow.FixedWidthDataType).BitWidth()/8)
	defer valid.Release()
	defer values.Release()
	bitmap, out, nulls := valid.Bytes(), batch.View[T](values.Bytes()), 0
	memory.Set(bitmap, 0xFF)
	for i := range out {
		var ok bool
		if out[i], ok = value(i); !ok {
			bitmap[i/8] &^= 1 << (i % 8)
			nulls++
		}
	}
	data := array.NewData(kind, n, []*memory.Buffer{valid, values}, nil, nulls, 0)
	defer data.Release()
	return array.MakeFromData(data)
}

var int64Type arrow.DataType = arrow.PrimitiveTypes.Int64

func int64Array(budget *pipeline.Budget, n int, value func(i int) int64) arrow.Array {
	return fixedArray(budget, int64Type, n, func(i int) (int64, bool) { return value(i), true })
}

var texts = sync.Pool{New: func() any { return new([]byte) }}

// binaryArray builds an array of n values, each of which value appends.
func binaryArray(budget *pipeline.Budget, n int, value func(dst []byte, i int) []byte) arrow.Array {
	offsets, scratch := budget.Buffer((n+1)*arrow.Int32SizeBytes), texts.Get().(*[]byte)
	defer offsets.Release()
	defer texts.Put(scratch)
	text, ends := (*scratch)[:0], batch.View[int32](offsets.Bytes())
	ends[0] = 0
	for i := range n {
		text = value(text, i)
		ends[i+1] = int32(len(text))
	}
	values := budget.Buffer(len(text))
	defer values.Release()
	copy(values.Bytes(), text)
	*scratch = text
	data := array.NewData(arrow.BinaryTypes.Binary, n, []*memory.Buffer{nil, offsets, values}, nil, 0, 0)
	defer data.Release()
	return array.MakeFromData(data)
}

// joinFields returns first and then second, where a name that is taken gets a suffix.
func joinFields(first, second []arrow.Field, suffix string) *arrow.Schema {
	for _, f := range second {
		name := schema.OriginalName(f)
		for schema.Find(first, name) >= 0 {
			name += suffix
			f.Name = name
			f = schema.WithOriginalName(f, name)
		}
		first = append(first, schema.WithFieldID(f, 0))
	}
	return schema.SafeNames(arrow.NewSchema(first, nil))
}

// cursor walks the rows of a sequence of batches.
type cursor struct {
	next  func() (pipeline.Batch, error)
	block pipeline.Batch
	row   int
	ended bool
	err   error
}

// more reports whether the cursor is on a row, and moves to the next batch if that is needed.
func (c *cursor) more() bool {
	for !c.ended && (c.block.Record == nil || c.row == c.block.Rows()) {
		c.release()
		if c.block, c.err = c.next(); c.err != nil {
			c.block, c.ended = pipeline.Batch{}, true
		}
	}
	return !c.ended
}

func (c *cursor) release() {
	if c.block.Record != nil {
		c.block.Release()
	}
	c.block, c.row = pipeline.Batch{}, 0
}

// failure returns what ended the walk early, if anything did.
func (c *cursor) failure() error {
	if c.err == io.EOF { //nolint:errorlint // a wrapped one is a spill file cut short
		return nil
	}
	return c.err
}

func (c *cursor) bytes(column int) []byte {
	return c.block.Record.Column(column).(*array.Binary).Value(c.row)
}

func (c *cursor) integer(column int) int64 {
	return c.block.Record.Column(column).(*array.Int64).Value(c.row)
}

// reservation counts memory from the Go heap against the budget.
type reservation struct {
	budget *pipeline.Budget
	bytes  int64
}

// resize reports whether the budget has room for the new size. If not, the old one stands.
func (r *reservation) resize(bytes int64) bool {
	if bytes <= r.bytes {
		r.budget.Release(r.bytes - bytes)
	} else if !r.budget.TryReserve(bytes - r.bytes) {
		return false
	}
	r.bytes = bytes
	return true
}

// outgrown reports whether a table that takes bytes in all should give way to sorting on disk.
// A small one never does, whoever else has filled the budget, as the step then stops streaming.
func (r *reservation) outgrown(heap, bytes int64) bool {
	fits := r.resize(heap)
	return bytes > r.budget.Limit()/16 && (!fits || r.budget.Crowded())
}
