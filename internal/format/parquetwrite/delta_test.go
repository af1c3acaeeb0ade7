package parquetwrite

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestDeltasOfEveryWidthAndLengthDecode(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for width := range 65 {
		for _, length := range []int{1, 2, 32, 33, 34, 128, 129, 130, 257, 1000} {
			numbers, base := make([]int64, length), rng.Int64()
			for i := range numbers {
				numbers[i] = base + int64(rng.Uint64()>>(64-width))
			}
			dirty := slices.Repeat([]byte{0xA5}, 1<<14)
			decoded, err := deltaIntegers.DecodeInt64(nil, appendDeltas(dirty[:0], numbers))
			if err != nil || !slices.Equal(decoded, numbers) {
				t.Fatalf("%d numbers of %d bits: %v", length, width, err)
			}
		}
	}
}

func TestZeroDeltasAreThoseOfZeros(t *testing.T) {
	for _, count := range []int{1, 2, 128, 129, 130, 257, 258} {
		if got, want := appendZeroDeltas(nil, count), appendDeltas(nil, make([]int64, count)); !slices.Equal(got, want) {
			t.Errorf("%d zeros: got %v, want %v", count, got, want)
		}
	}
}
