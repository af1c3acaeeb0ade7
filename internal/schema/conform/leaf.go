package conform

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/bitutil"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/textvalue"
	"ingest/internal/valuetext"
)

// fitsAsIs reports whether column can stand for its own conversion.
func (r *rules) fitsAsIs(column arrow.Array, to arrow.DataType) bool {
	if _, nested := to.(arrow.NestedType); nested {
		return column.DataType() == to && !r.Untrusted // an equal type may still carry other names in its metadata
	}
	if column.DataType() != to && !arrow.TypeEqual(column.DataType(), to) {
		return false
	}
	if !r.Untrusted || column.Len() == 0 {
		return true
	}
	switch a := column.(type) {
	case *array.String:
		return allUTF8(batch.Text(a.Data()), batch.Offsets(a.Data()))
	case *array.Decimal128:
		return allWithin(a.Values(), to.(*arrow.Decimal128Type).Precision)
	}
	return true
}

// allUTF8 reports whether every value is valid: the whole is, and none starts within a character.
func allUTF8(text []byte, offsets []int32) bool {
	text = text[:offsets[len(offsets)-1]]
	if isASCII(text[offsets[0]:]) {
		return true
	}
	return utf8.Valid(text[offsets[0]:]) && !slices.ContainsFunc(offsets, func(start int32) bool {
		return int(start) < len(text) && !utf8.RuneStart(text[start])
	})
}

func isASCII(text []byte) bool {
	var seen uint64
	for words := arrow.Uint64Traits.CastFromBytes(text); len(words) >= 4; words = words[4:] {
		seen |= words[0] | words[1] | words[2] | words[3]
	}
	for _, b := range text[len(text)&^31:] {
		seen |= uint64(b)
	}
	return seen&0x8080808080808080 == 0
}

func (r *rules) toLeaf(source arrow.Array, to arrow.DataType) (arrow.Array, []Failure) {
	switch t := to.(type) {
	case *arrow.BooleanType:
		return r.toBoolean(source)
	case *arrow.Int32Type:
		return fixed(r, source, to, toInteger[int32](r, source))
	case *arrow.Int64Type:
		return fixed(r, source, to, toInteger[int64](r, source))
	case *arrow.Float32Type:
		return fixed(r, source, to, toFloat[float32](r, source))
	case *arrow.Float64Type:
		return fixed(r, source, to, toFloat[float64](r, source))
	case *arrow.Decimal128Type:
		return fixed(r, source, to, r.toDecimal(source, t))
	case *arrow.Date32Type:
		return fixed(r, source, to, r.toDate(source))
	case *arrow.TimestampType:
		return fixed(r, source, to, r.toTimestamp(source, t.TimeZone != ""))
	}
	return r.toBytes(source, to)
}

// conversion gives the new value of a row that is not null, and whether there is one.
type conversion[T any] func(row int) (T, bool)

func fixed[T any](r *rules, source arrow.Array, to arrow.DataType, value conversion[T]) (arrow.Array, []Failure) {
	var zero T
	buffer := r.Budget.Buffer(source.Len() * int(unsafe.Sizeof(zero)))
	out := unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(buffer.Bytes()))), source.Len())
	var failures []Failure
	hasNulls := source.NullN() > 0
	for row := range out {
		if hasNulls && source.IsNull(row) {
			out[row] = zero
		} else if converted, ok := value(row); ok {
			out[row] = converted
		} else {
			out[row], failures = zero, append(failures, r.misfit(source, row, to))
		}
	}
	return r.build(source, to, failures, nil, buffer)
}

func (r *rules) misfit(source arrow.Array, row int, to arrow.DataType) Failure {
	failure := Failure{Row: row, Value: valuetext.Of(source, row), Reason: "it does not fit the type " + schema.TypeName(to)}
	if moment, ok := textvalue.ParseMoment(failure.Value); ok && to.ID() == arrow.TIMESTAMP {
		_, exists := moment.Micros(r.DateOrder, r.Zone)
		_, existsInUTC := moment.Micros(r.DateOrder, nil)
		if existsInUTC && !exists {
			failure.Reason, failure.malformed = fmt.Sprintf("the clocks of %s skip that time; check --timezone", r.Zone), true
		} else if moment.SubMicro && !r.declared {
			failure.Reason = "a timestamp holds no digits below a microsecond; to cut them, give the column's type in --schema"
		}
	}
	return failure
}

// texts returns the trimmed text of each value, valid until the next call.
func texts(source arrow.Array) func(row int) string {
	var scratch []byte
	text := valuetext.Text(source)
	return func(row int) string {
		scratch = text(scratch[:0], row)
		return strings.TrimSpace(unsafe.String(unsafe.SliceData(scratch), len(scratch)))
	}
}

func (r *rules) toBoolean(source arrow.Array) (arrow.Array, []Failure) {
	buffer := memory.NewBufferWithAllocator(r.Budget.Allocate((source.Len()+7)/8), r.Budget)
	var failures []Failure
	text, isNumber := texts(source), kindOf(source.DataType()) == numberKind
	for row := range source.Len() {
		if source.IsNull(row) {
			continue
		}
		value, ok := textvalue.Bool(text(row))
		if isNumber {
			number, _ := textvalue.Float(text(row), 64)
			whole, exact := textvalue.Int(text(row), 64)
			value, ok = number != 0, r.Round || exact && (whole == 0 || whole == 1)
		}
		if !ok {
			failures = append(failures, r.misfit(source, row, arrow.FixedWidthTypes.Boolean))
		} else if value {
			bitutil.SetBit(buffer.Bytes(), row)
		}
	}
	return r.build(source, arrow.FixedWidthTypes.Boolean, failures, nil, buffer)
}

// toBytes converts to string or binary. Between those two the bytes stay as they are.
func (r *rules) toBytes(source arrow.Array, to arrow.DataType) (arrow.Array, []Failure) {
	value := valuetext.Text(source)
	if a, ok := source.(interface{ Value(int) []byte }); ok {
		value = func(dst []byte, row int) []byte { return append(dst, a.Value(row)...) }
	}
	buffer := r.Budget.Buffer((source.Len() + 1) * arrow.Int32SizeBytes)
	offsets := arrow.Int32Traits.CastFromBytes(buffer.Bytes())
	offsets[0] = 0
	scratch := r.Budget.Raw(32 * source.Len())
	defer r.Budget.Free(scratch)
	text := scratch[:0]
	var failures []Failure
	for row := range source.Len() {
		if start := len(text); source.IsValid(row) {
			if text = value(text, row); to.ID() == arrow.STRING && !utf8.Valid(text[start:]) {
				failures = append(failures, Failure{Row: row, Value: string(text[start:]), malformed: true,
					Reason: "it is not valid UTF-8; to keep the bytes, give the column the type binary in --schema"})
				text = text[:start]
			}
		}
		offsets[row+1] = int32(len(text))
	}
	data := r.Budget.Buffer(len(text))
	copy(data.Bytes(), text)
	return r.build(source, to, failures, nil, buffer, data)
}
