package parquetread

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
)

// Stats says what is known of a column's values. The zero value knows nothing.
type Stats struct {
	// Min and Max are nil, or as DecodeBound returns them.
	Min, Max         any
	NoNulls, AllNull bool
}

// DecodeBound decodes a minimum or maximum of a Hudi column as a bool, int64, float64,
// decimal128.Num or string. It returns nil if there is none.
func DecodeBound(t arrow.DataType, encoded []byte) any { return decodeBound(t, encoded, false) }

func decodeBound(t arrow.DataType, encoded []byte, decimalIsInteger bool) any {
	if encoded == nil {
		return nil
	}
	switch t.ID() {
	case arrow.STRING, arrow.BINARY:
		return string(encoded)
	case arrow.BOOL:
		if len(encoded) == 1 {
			return encoded[0] != 0
		}
	case arrow.INT32, arrow.INT64, arrow.DATE32, arrow.TIMESTAMP:
		if v, ok := integerBound(encoded); ok {
			return v
		}
	case arrow.FLOAT32, arrow.FLOAT64:
		bits, ok := integerBound(encoded)
		v := math.Float64frombits(uint64(bits))
		if len(encoded) == 4 {
			v = float64(math.Float32frombits(uint32(bits)))
		}
		if ok && !math.IsNaN(v) {
			return v
		}
	case arrow.DECIMAL128:
		if v, ok := integerBound(encoded); ok && decimalIsInteger {
			return decimal128.FromI64(v)
		}
		if words := [2]uint64{}; !decimalIsInteger && signExtend(words[:], encoded) {
			return decimal128.New(int64(words[1]), words[0])
		}
	}
	return nil
}

func integerBound(encoded []byte) (int64, bool) {
	switch len(encoded) {
	case 4:
		return int64(int32(binary.LittleEndian.Uint32(encoded))), true
	case 8:
		return int64(binary.LittleEndian.Uint64(encoded)), true
	}
	return 0, false
}
