package delta

import (
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/plainjson"
	"ingest/internal/valuetext"
	"ingest/tablesvc/publish/mirror"
)

func statsOf(table mirror.Table, file mirror.File) string {
	least, most, nulls := object{}, object{}, object{}
	for _, column := range file.Columns {
		if slices.Contains(table.Partitions, column.Index) {
			continue
		}
		field := table.Schema.Field(column.Index)
		nulls[field.Name] = column.Nulls
		if low, high := boundOf(field.Type, column.Min, false), boundOf(field.Type, column.Max, true); low != nil && high != nil {
			least[field.Name], most[field.Name] = low, high
		}
	}
	return string(plainjson.Encode(object{"numRecords": file.Rows, "minValues": least, "maxValues": most, "nullCount": nulls}))
}

// exactDigits survive a reader that takes a JSON number for a double.
const exactDigits = 15

// boundOf returns a bound as JSON holds it, rounded outwards if need be, or nil if it cannot.
func boundOf(t arrow.DataType, value any, upper bool) any {
	switch value := value.(type) {
	case string:
		if t.ID() == arrow.STRING {
			return value
		}
	case float64:
		if !math.IsInf(value, 0) {
			return value
		}
	case decimal128.Num:
		if value.FitsInPrecision(exactDigits) {
			return json.Number(valuetext.AppendDecimal(nil, value, t.(arrow.DecimalType).GetScale()))
		}
	case int64:
		return integerBound(t, value, upper)
	}
	return nil
}

func integerBound(t arrow.DataType, value int64, upper bool) any {
	var at time.Time
	layout := time.DateOnly
	switch t := t.(type) {
	case *arrow.Date32Type:
		at = arrow.Date32(value).ToTime()
	case *arrow.TimestampType:
		if at, layout = time.UnixMicro(value).UTC(), "2006-01-02T15:04:05.000"; upper {
			at = at.Add(time.Millisecond - time.Microsecond)
		}
		if t.TimeZone != "" {
			layout += "Z"
		}
	default:
		return value
	}
	if at.Year() < 1 || at.Year() > 9999 {
		return nil
	}
	return at.Format(layout)
}

func dateText(days int64) string { return string(valuetext.AppendDate(nil, int32(days))) }
