package delta

import (
	"math"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/plainjson"
	"ingest/internal/schema"
)

func TestBoundsAreRoundedOutwardsOrLeftOut(t *testing.T) {
	for _, c := range []struct {
		kind  arrow.DataType
		value any
		want  string
	}{
		{schema.Timestamp, int64(-1), `["1969-12-31T23:59:59.999Z","1970-01-01T00:00:00.000Z"]`},
		{schema.LocalTimestamp, int64(2000), `["1970-01-01T00:00:00.002","1970-01-01T00:00:00.002"]`},
		{arrow.FixedWidthTypes.Date32, int64(3_000_000), `[null,null]`},
		{schema.Decimal(38, 2), decimal128.FromI64(-5), `[-0.05,-0.05]`},
		{schema.Decimal(38, 2), decimal128.FromI64(1_000_000_000_000_001), `[null,null]`},
		{arrow.PrimitiveTypes.Float64, math.Inf(1), `[null,null]`},
		{arrow.BinaryTypes.Binary, "\xff", `[null,null]`},
	} {
		if got := string(plainjson.Encode([]any{boundOf(c.kind, c.value, false), boundOf(c.kind, c.value, true)})); got != c.want {
			t.Errorf("%v as %s: got %s, want %s", c.value, c.kind, got, c.want)
		}
	}
}
