package transform

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

func TestSumsStayExactBeyondSixtyFourBits(t *testing.T) {
	const groups, rows = 5, 400
	budget, random := batch.NewCheckedBudget(t, 1<<20), rand.New(rand.NewPCG(1, 2))
	edges := []decimal128.Num{
		decimal128.FromI64(1), decimal128.FromI64(-1), decimal128.FromI64(math.MaxInt64), decimal128.FromI64(math.MinInt64),
		decimal128.New(0, 1<<63), decimal128.New(-1, 1<<63-1), decimal128.New(7, 7),
	}
	for kind, choices := range map[arrow.DataType]int{int64Type: 4, schema.Decimal(38, 0): len(edges)} {
		call, owners := sumCall(kind, false), make([]int32, rows)
		var want [groups]big.Int
		var counts [groups]int64
		next := func(row int) decimal128.Num {
			value, group := edges[random.IntN(choices)], random.IntN(groups)
			owners[row] = int32(group)
			want[group].Add(&want[group], value.BigInt())
			counts[group]++
			return value
		}
		merged := call.start(budget).(*exactSummer)
		merged.resize(groups)
		for range 3 {
			var values arrow.Array
			if kind == int64Type {
				values = int64Array(budget, rows, func(row int) int64 { return int64(next(row).LowBits()) })
			} else {
				values = fixedArray(budget, kind, rows, func(row int) (decimal128.Num, bool) { return next(row), true })
			}
			part := call.start(budget)
			part.resize(groups)
			part.add(owners, values, 0)
			values.Release()
			for group := range groups {
				merged.merge(group, part.save(nil, group))
			}
		}
		for group := range groups {
			total := merged.total(group)
			if got := decimal128.New(int64(total.middle), total.low).BigInt(); got.Cmp(&want[group]) != 0 || total.count != counts[group] || total.high != signOf(total.middle) {
				t.Errorf("%s, group %d: %+v is %s, want %s of %d values", kind, group, total, got, &want[group], counts[group])
			}
		}
	}
}
