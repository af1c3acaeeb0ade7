package column

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/format/kernel"
	"ingest/internal/schema/infer"
)

// leaf builds a column of scalars from raw cells. Quick loops take the usual spellings;
// every other cell goes to parse, which alone decides what is refused.
type leaf struct {
	builder  *Builder
	dataType arrow.DataType
	id       arrow.Type
	name     string // with its path, for messages
	column   int    // the top-level column that it is, or -1 if it is nested
	declared bool   // typed with --schema
	json     bool   // cells are JSON tokens, not CSV fields
	mapKey   bool
	known    infer.Notation // of this input, once asked
	asked    bool

	plain values
	nulls []int32

	dictionary     *dictionary // nil while the column is built plain
	indices        values
	indexedType    arrow.DataType
	unkeyedNull    bool
	entryLimit     int // 0 if it never has a dictionary
	rest, failures int
}

func (l *leaf) rows() int { return l.plain.n + l.indices.n }

func (l *leaf) append(c kernel.Cells) {
	if c.N == 0 {
		return
	}
	if l.dictionary == nil && l.entryLimit > 0 && l.rest == 0 && l.plain.n == 0 {
		l.dictionary = &dictionary{entries: newValues(l.plain.budget, l.dataType)}
	}
	if l.dictionary == nil {
		l.appendPlain(&c)
		return
	}
	if done := l.lookUp(&c); done < c.N {
		c.Bounds, c.N = c.Bounds[done*c.Stride:], c.N-done
		since := len(l.builder.faults)
		l.appendPlain(&c)
		for i := range l.builder.faults[since:] {
			l.builder.faults[since+i].row += done
		}
	}
}

// appendNulls is for a column that is built plain.
func (l *leaf) appendNulls(count int) {
	v := &l.plain
	v.reserve(count)
	clear(v.fixed.bytes[v.n*v.width:][:count*v.width])
	for row := v.n; row < v.n+count; row++ {
		if l.nulls = append(l.nulls, int32(row)); v.width == 0 {
			v.offsets()[row+1] = v.offsets()[row]
		}
	}
	v.n += count
}

func (l *leaf) appendPlain(c *kernel.Cells) {
	l.plain.reserve(c.N)
	quick := l.simplify(c)
	switch out := l.plain.fixed.bytes[l.plain.n*l.plain.width:]; l.id {
	case arrow.STRING:
		offsets := l.plain.offsets()[l.plain.n:]
		for i := 0; i < c.N; i++ {
			if i = kernel.CopyText(&quick, i, offsets, l.plain.text.bytes, l.json); i < c.N {
				l.appendSlowly(c, i)
			}
		}
	case arrow.INT64, arrow.FLOAT64:
		l.appendNumbers(c, &quick, kernel.View[uint64](out)[:c.N])
	case arrow.INT32, arrow.DECIMAL128:
		l.appendScaled(c, &quick, out)
	case arrow.DATE32:
		for i := 0; i < c.N; i++ {
			if i = kernel.Dates(&quick, i, kernel.View[int32](out)); i < c.N {
				l.appendSlowly(c, i)
			}
		}
	case arrow.TIMESTAMP:
		l.appendTimestamps(c, &quick, kernel.View[int64](out))
	case arrow.BOOL:
		for i := range c.N {
			if cell := quick.At(i); string(cell) == "true" || string(cell) == "false" {
				out[i] = byte(len("false") - len(cell))
			} else {
				l.appendSlowly(c, i)
			}
		}
	default:
		for i := range c.N {
			l.appendSlowly(c, i)
		}
	}
	l.plain.n += c.N
}

func (l *leaf) appendSlowly(c *kernel.Cells, i int) {
	var x value
	if cell := c.At(i); len(cell) == 0 || l.json && string(cell) == "null" || l.parse(cell, i, &x) >= parsedNull {
		x, l.nulls = value{}, append(l.nulls, int32(l.plain.n+i))
	}
	l.plain.set(l.plain.n+i, &x)
}

// simplify returns the cells as the quick loops want them: without quotes around what is not
// text, and empty wherever they would misread the cell, as one that might mean null.
func (l *leaf) simplify(c *kernel.Cells) kernel.Cells {
	temporal := l.id == arrow.DATE32 || l.id == arrow.TIMESTAMP
	unquote := l.json && temporal || !l.json && l.id != arrow.STRING && (isQuoted(c.At(0)) || isQuoted(c.At(c.N-1)))
	nulls, literal := l.builder.plan.Options.Null, l.builder.plan.NoQuotes
	if !unquote && len(nulls) == 0 && !literal {
		return *c
	}
	bounds := slices.Grow(l.builder.bounds[:0], 2*c.N)[:2*c.N]
	l.builder.bounds = bounds
	for i := range c.N {
		start, end := c.Span(i)
		inner := c.Data[start:end]
		if literal && len(inner) > 0 && inner[0] == '"' {
			end = start
		} else if isQuoted(inner) {
			if inner = inner[1 : len(inner)-1]; unquote {
				start, end = start+1, end-1
			}
		} else if l.json && temporal {
			end = start
		}
		if len(nulls) > 0 && (slices.Contains(nulls, kernel.String(inner)) || bytes.ContainsAny(inner, `"\`)) {
			end = start
		}
		bounds[2*i], bounds[2*i+1] = uint32(start-1), uint32(end)
	}
	return kernel.Cells{Data: c.Data, Bounds: bounds, Stride: 2, N: c.N}
}

func isQuoted(cell []byte) bool { return len(cell) >= 2 && cell[0] == '"' && cell[len(cell)-1] == '"' }

func (l *leaf) decimalMark() byte {
	if l.json {
		return '.'
	}
	return l.builder.plan.DecimalMark
}

func (l *leaf) appendNumbers(c, quick *kernel.Cells, out []uint64) {
	var mark byte
	if l.id == arrow.FLOAT64 {
		mark = l.decimalMark()
	}
	if !kernel.ShortNumbers(quick, mark, out) {
		return
	}
	if mark != 0 && manyAreLong(quick) {
		kernel.LongDoubles(quick, mark, out)
	}
	for i, short := range out {
		if short != kernel.Skipped {
			continue
		}
		start, end := quick.Span(i)
		n, ok := kernel.Numeral{}, end > start
		if ok {
			n, ok = kernel.ParseNumeral(quick.Data, start, end, mark)
		}
		if ok && mark != 0 {
			out[i], ok = n.Double()
		} else if ok {
			out[i], ok = (n.Digits^n.Sign)-n.Sign, n.Scale == 0 && n.Digits <= math.MaxInt64
		}
		if !ok {
			l.appendSlowly(c, i)
		}
	}
}

// manyAreLong reports whether it pays to read all cells again, rather than the long ones singly.
func manyAreLong(c *kernel.Cells) bool {
	long := 0
	for i := range min(c.N, 8) {
		if len(c.At(i)) > 8 {
			long++
		}
	}
	return long >= 2
}

// appendScaled reads decimals, and int as a decimal of nine digits.
func (l *leaf) appendScaled(c, quick *kernel.Cells, out []byte) {
	precision, scale := 9, 0
	if t, ok := l.dataType.(*arrow.Decimal128Type); ok {
		precision, scale = int(t.Precision), int(t.Scale)
	}
	mark := l.decimalMark()
	for i := range c.N {
		start, end := quick.Span(i)
		n, ok := kernel.ParseNumeral(quick.Data, start, end, mark)
		shift := scale - n.Scale
		if !ok || shift < 0 || shift > kernel.MaxDigits || precision-shift <= kernel.MaxDigits && n.Digits >= kernel.Pow10[max(0, precision-shift)] {
			l.appendSlowly(c, i)
			continue
		}
		high, low := bits.Mul64(n.Digits, kernel.Pow10[shift])
		low, borrow := bits.Sub64(low^n.Sign, n.Sign, 0)
		if high, _ = bits.Sub64(high^n.Sign, n.Sign, borrow); l.id == arrow.INT32 {
			kernel.View[uint32](out)[i] = uint32(low)
		} else {
			kernel.View[[2]uint64](out)[i] = [2]uint64{low, high}
		}
	}
}

func (l *leaf) appendTimestamps(c, quick *kernel.Cells, out []int64) {
	zone, local := l.zone()
	utc := zone == nil || zone == time.UTC
	for i := range c.N {
		start, end := quick.Span(i)
		micros, zoned, ok := kernel.Timestamp(quick.Data, start, end)
		if out[i] = micros; !ok || zoned && local || !zoned && !utc {
			l.appendSlowly(c, i)
		}
	}
}

// zone returns the zone of timestamps that name none, and whether the column holds only such.
func (l *leaf) zone() (zone *time.Location, local bool) {
	if t, ok := l.dataType.(*arrow.TimestampType); ok && t.TimeZone == "" {
		return nil, true
	}
	return l.builder.plan.Options.Timezone, false
}

// take hands over the batch's rows.
func (l *leaf) take() (data *array.Data) {
	switch d := l.dictionary; {
	case d != nil && d.entries.n > 0:
		data = l.takeIndices()
	case d != nil: // only nulls so far, and an index must point at something
		indices := l.indices.offsets()[:l.indices.n]
		for i := range indices {
			indices[i] = -1
		}
		l.plain.appendFrom(&d.entries, indices)
		l.indices.n = 0
		fallthrough
	default:
		data = l.plain.take(l.dataType, l.nulls)
		l.rest = max(0, l.rest-1)
	}
	l.nulls = l.nulls[:0]
	return data
}

func (l *leaf) release() {
	l.plain.release()
	l.indices.release()
	l.dropDictionary()
}
