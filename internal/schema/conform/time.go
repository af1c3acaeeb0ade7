package conform

import (
	"math"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/textvalue"
)

const microsPerDay = 24 * 60 * 60 * 1_000_000

// micros reads dates and timestamps as microseconds since 1970, or returns nil for other types.
func (r *rules) micros(source arrow.Array) (value conversion[int64], zoned bool) {
	switch a := source.(type) {
	case *array.Date32:
		return multiplied(a.Date32Values(), microsPerDay), false
	case *array.Date64:
		return multiplied(a.Date64Values(), 1000), false
	case *array.Timestamp:
		t := a.DataType().(*arrow.TimestampType)
		if t.Unit != arrow.Nanosecond {
			return multiplied(a.TimestampValues(), t.Unit.Multiplier().Microseconds()), t.TimeZone != ""
		}
		return func(row int) (int64, bool) {
			whole, exact := floorDivide(int64(a.Value(row)), 1000)
			return whole, exact || r.declared
		}, t.TimeZone != ""
	}
	return nil, false
}

func multiplied[T ~int32 | ~int64](values []T, factor int64) conversion[int64] {
	lowest, highest := math.MinInt64/factor, math.MaxInt64/factor
	return func(row int) (int64, bool) {
		v := int64(values[row])
		return v * factor, lowest <= v && v <= highest
	}
}

func floorDivide(v, divisor int64) (quotient int64, exact bool) {
	if v%divisor < 0 {
		return v/divisor - 1, false
	}
	return v / divisor, v%divisor == 0
}

func (r *rules) toDate(source arrow.Array) conversion[int32] {
	if micros, _ := r.micros(source); micros != nil {
		return func(row int) (int32, bool) {
			v, ok := micros(row)
			days, exact := floorDivide(v, microsPerDay)
			return int32(days), ok && (exact || r.Round)
		}
	}
	text := texts(source)
	return func(row int) (int32, bool) {
		moment, ok := textvalue.ParseMoment(text(row))
		if !ok {
			return 0, false
		}
		if !r.Round {
			return moment.Date(r.DateOrder)
		}
		v, ok := moment.Micros(r.DateOrder, nil)
		days, _ := floorDivide(v, microsPerDay)
		return int32(days), ok
	}
}

func (r *rules) toTimestamp(source arrow.Array, zoned bool) conversion[int64] {
	micros, wasZoned := r.micros(source)
	switch {
	case micros == nil:
		return r.parseTimestamp(source, zoned)
	case zoned == wasZoned || r.Zone == nil || r.Zone == time.UTC:
		return micros
	}
	return func(row int) (int64, bool) {
		v, ok := micros(row)
		if !ok {
			return 0, false
		}
		if zoned {
			return textvalue.InZone(v, r.Zone)
		}
		_, offset := time.UnixMicro(v).In(r.Zone).Zone()
		return v + int64(offset)*1_000_000, true
	}
}

func (r *rules) parseTimestamp(source arrow.Array, zoned bool) conversion[int64] {
	text, zone := texts(source), r.Zone
	if !zoned {
		zone = nil
	}
	return func(row int) (int64, bool) {
		moment, ok := textvalue.ParseMoment(text(row))
		if !ok || moment.SubMicro && !r.declared || moment.HasZone && !zoned && !r.declared {
			return 0, false
		}
		return moment.Micros(r.DateOrder, zone)
	}
}
