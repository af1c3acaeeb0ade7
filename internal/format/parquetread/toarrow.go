package parquetread

import (
	"encoding/binary"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/google/uuid"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/valuetext"
)

// toArrow turns one physical value for each slot into an array. It may take over the memory of v.
func (n *node) toArrow(v *values, s *slots) (arrow.ArrayData, error) {
	t := n.field.Type
	out := block{budget: v.data.budget}
	defer out.release()
	switch {
	case n.physical == format.Int96:
		return int96ToArrow(v, s, t)
	case t.ID() == arrow.BOOL:
		packLevels(out.extend((s.count+7)/8), v.data.bytes, 1)
	case arrow.IsDecimal(t.ID()):
		size := t.(arrow.FixedWidthDataType).Bytes()
		if !widenDecimals(view[uint64](out.extend(s.count*size)), size/8, v, n.physical) {
			return nil, damaged("a decimal has more digits than its type")
		}
	case t.ID() == arrow.INTERVAL_MONTH_DAY_NANO:
		intervals, parts := view[arrow.MonthDayNanoInterval](out.extend(16*s.count)), view[uint32](v.data.bytes)
		for i := range intervals {
			intervals[i] = arrow.MonthDayNanoInterval{Months: int32(parts[3*i]), Days: int32(parts[3*i+1]), Nanoseconds: int64(parts[3*i+2]) * 1e6}
		}
	case n.isUUID:
		return textArray(s, v.data.budget, t, func(dst []byte, i int) []byte { return append(dst, uuid.UUID(v.at(i)).String()...) })
	case v.width == 0:
		return s.newData(t, nil, v.offsets.finish(), v.data.finish()), nil
	case arrow.IsBinaryLike(t.ID()):
		return textArray(s, v.data.budget, t, func(dst []byte, i int) []byte { return append(dst, v.at(i)...) })
	default:
		return s.newData(t, nil, v.data.finish()), nil
	}
	return s.newData(t, nil, out.finish()), nil
}

func textArray(s *slots, budget *batch.Budget, t arrow.DataType, value valuetext.Appender) (arrow.ArrayData, error) {
	text := newValues(budget, 0)
	defer text.release()
	ends := text.extendOffsets(s.count)
	var one []byte
	for i := range ends {
		if s.nulls == 0 || s.bit(i) == 1 {
			one = value(one[:0], i)
			room, err := text.extendText(len(one))
			if err != nil {
				return nil, err
			}
			copy(room, one)
		}
		ends[i] = int32(len(text.data.bytes))
	}
	return s.newData(t, nil, text.offsets.finish(), text.data.finish()), nil
}

// widenDecimals writes each value as so many little-endian words, and reports whether all fit.
func widenDecimals(out []uint64, words int, v *values, physical format.Type) bool {
	put := func(i int, value int64) {
		out[i*words], out[i*words+1] = uint64(value), uint64(value>>63)
		for word := 2; word < words; word++ {
			out[i*words+word] = uint64(value >> 63)
		}
	}
	switch {
	case physical == format.Int32:
		for i, value := range view[int32](v.data.bytes) {
			put(i, int64(value))
		}
	case physical == format.Int64:
		for i, value := range view[int64](v.data.bytes) {
			put(i, value)
		}
	case v.width > 0 && v.width <= 8:
		padded, width := v.data.bytes[:len(v.data.bytes)+8], v.width
		for i := range v.count() {
			put(i, int64(binary.BigEndian.Uint64(padded[i*width:]))>>((64-8*width)&63))
		}
	default:
		for i := range v.count() {
			if !signExtend(out[i*words:][:words], v.at(i)) {
				return false
			}
		}
	}
	return true
}

// signExtend reads a big-endian two's complement number into little-endian words, and reports whether it fits.
func signExtend(words []uint64, number []byte) bool {
	var sign byte
	if len(number) > 0 && number[0] >= 0x80 {
		sign = 0xff
	}
	for len(number) > 8*len(words) && number[0] == sign && number[1]&0x80 == sign&0x80 {
		number = number[1:]
	}
	if len(number) > 8*len(words) {
		return false
	}
	for i := range words {
		word := uint64(int8(sign))
		split := max(len(number)-8, 0)
		for _, b := range number[split:] {
			word = word<<8 | uint64(b)
		}
		words[i], number = word, number[:split]
	}
	return true
}

// int96ToArrow converts days and nanoseconds, which reach further than any Arrow timestamp. They become
// microseconds where that loses nothing, and otherwise text, for the conversion that follows to judge.
func int96ToArrow(v *values, s *slots, t arrow.DataType) (arrow.ArrayData, error) {
	const unixEpochDay, microsPerDay = 2440588, 24 * 60 * 60 * 1_000_000
	out := block{budget: v.data.budget}
	defer out.release()
	micros, exact := view[int64](out.extend(8*s.count)), true
	nanosOf := func(i int) int64 { return int64(binary.LittleEndian.Uint64(v.at(i))) }
	for i := range micros {
		day := int64(int32(binary.LittleEndian.Uint32(v.at(i)[8:])))
		// Spark lets this sum wrap around when it writes the highest timestamps, so it must here too.
		micros[i] = (day-unixEpochDay)*microsPerDay + nanosOf(i)/1000
		exact = exact && nanosOf(i)%1000 == 0
	}
	if exact {
		return s.newData(t, nil, out.finish()), nil
	}
	return textArray(s, v.data.budget, arrow.BinaryTypes.String, func(dst []byte, i int) []byte {
		return valuetext.AppendTimestamp(dst, time.UnixMicro(micros[i]).Add(time.Duration(nanosOf(i)%1000)), true)
	})
}
