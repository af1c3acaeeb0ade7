package transform

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/pipeline"
)

func TestNumbersFollowFirstAppearanceWhereverIntegersLie(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, draw := range map[string]func(row int64) int64{
		"dense":     func(int64) int64 { return random.Int64N(300) - 150 },
		"widening":  func(row int64) int64 { return random.Int64N(row/8+1) - row/16 },
		"ascending": func(row int64) int64 { return row / 3 },
		"returning": func(row int64) int64 { return row % 3000 },
		"sparse":    func(row int64) int64 { return row * 20 % 50_000 },
		"extreme":   func(row int64) int64 { return math.MaxInt64 - 100 + row/20 },
	} {
		env := &pipeline.Env{Budget: batch.NewCheckedBudget(t, 1), Copies: 1}
		var set batch.KeySet
		n, want := newNumberer(env, set.AddAll), map[int64]int32{}
		for first := int64(0); first < 8000; first += 20 {
			column := int64Array(env.Budget, 20, func(i int) int64 { return draw(first + int64(i)) })
			numbers := n.number(column.Len(), []arrow.Array{column})
			for row, v := range batch.Values[int64](column.Data()) {
				if _, seen := want[v]; !seen {
					want[v] = int32(len(want))
				}
				if numbers[row] != want[v] {
					t.Fatalf("%s: %d is numbered %d, want %d", name, v, numbers[row], want[v])
				}
			}
			column.Release()
		}
	}
}
