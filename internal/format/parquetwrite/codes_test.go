package parquetwrite

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/parquet-go/parquet-go/encoding/rle"
)

func TestCodesWithRunsOfAnyLengthDecode(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for width := 1; width <= 16; width++ {
		for _, longestRun := range []int{1, 9, 40, 700} {
			for _, length := range []int{1, 7, 8, 9, 255, 257, 3001} {
				var codes []int32
				for len(codes) < length {
					codes = append(codes, slices.Repeat([]int32{rng.Int32N(1 << width)}, 1+rng.IntN(longestRun))...)
				}
				codes = codes[:length]
				encoded := appendCodes(bytes.Repeat([]byte{0xA5}, 1<<14)[:0], codes, width, length%2 == 1)
				decoded, err := (&rle.Encoding{BitWidth: int(encoded[0])}).DecodeInt32(nil, encoded[1:])
				if err != nil || len(decoded) < length || !slices.Equal(decoded[:length], codes) {
					t.Fatalf("%d codes of %d bits in runs of up to %d: %v", length, width, longestRun, err)
				}
			}
		}
	}
}

func TestARunEndsWithinAGroup(t *testing.T) {
	codes := slices.Concat(slices.Repeat([]int32{5}, 37), slices.Repeat([]int32{6}, 21))
	if got, want := appendCodes(nil, codes, 3, false), []byte{3, 37 << 1, 5, 21 << 1, 6}; !bytes.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
