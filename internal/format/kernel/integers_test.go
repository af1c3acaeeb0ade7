package kernel

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
)

func TestRangeAgreesWithSlices(t *testing.T) {
	r := rand.New(rand.NewPCG(7, 7))
	for range 2000 {
		n, shift := 1+r.IntN(70), r.IntN(64)
		longs, ints, doubles, floats := make([]int64, n), make([]int32, n), make([]float64, n), make([]float32, n)
		doubleBits, floatBits := make([]int64, n), make([]int32, n)
		for i := range n {
			longs[i] = int64(r.Uint64()) >> shift
			ints[i], doubles[i], floats[i] = int32(longs[i]), float64(longs[i]), float32(longs[i])
			doubleBits[i], floatBits[i] = int64(math.Float64bits(doubles[i])), int32(math.Float32bits(floats[i]))
		}
		got := twins(t, longs, func() (all [8]int64) {
			all[0], all[1] = Range(longs, 0)
			all[2], all[3] = Range(ints, 0)
			all[4], all[5] = Range(doubleBits, math.MaxInt64)
			all[6], all[7] = Range(floatBits, math.MaxInt32)
			return all
		})
		double := func(v float64) int64 { return Sortable(int64(math.Float64bits(v)), math.MaxInt64) }
		float := func(v float32) int64 { return Sortable(int64(int32(math.Float32bits(v))), math.MaxInt32) }
		want := [8]int64{
			slices.Min(longs), slices.Max(longs), int64(slices.Min(ints)), int64(slices.Max(ints)),
			double(slices.Min(doubles)), double(slices.Max(doubles)), float(slices.Min(floats)), float(slices.Max(floats)),
		}
		if got != want {
			t.Fatalf("%v: got %v, want %v", longs, got, want)
		}
	}
}

func TestTranslateLooksUpEachIndex(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 8))
	for range 2000 {
		table, indices := make([]int32, 1+r.IntN(20)), make([]int32, r.IntN(40))
		for i := range table {
			table[i] = r.Int32N(50) - 1
		}
		var want []int32
		for i := range indices {
			indices[i] = r.Int32N(int32(len(table)))
			want = append(want, table[indices[i]])
		}
		twins(t, indices, func() bool {
			out := make([]int32, len(indices))
			known := Translate(table, indices, out)
			if !slices.Equal(out, want) || known == slices.Contains(want, -1) {
				t.Fatalf("%v in %v: got %v, %v", indices, table, out, known)
			}
			return known
		})
	}
	for _, index := range []int32{-1, 3, 16, math.MinInt32} {
		refused := twins(t, index, func() (refused bool) {
			defer func() { refused = recover() != nil }()
			Translate(make([]int32, 3), []int32{7: index}, make([]int32, 8))
			return false
		})
		if !refused {
			t.Errorf("took index %d of 3", index)
		}
	}
}

func TestNarrowStepsAreThoseThatFit(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 3))
	for _, odd := range []int64{0, math.MaxInt32, math.MinInt32, math.MaxInt32 + 1, math.MinInt32 - 1, 1 << 32, math.MinInt64} {
		for at := range BlockSteps {
			numbers := [BlockSteps + 1]int64{r.Int64()}
			var steps [BlockSteps]int64
			for i := range steps {
				if steps[i] = r.Int64N(1<<(i/QuarterSteps*7)) - 3; i == at {
					steps[i] = odd
				}
				numbers[i+1] = numbers[i] + steps[i]
			}
			var want *NarrowSteps
			if least := slices.Min(steps[:]); odd == int64(int32(odd)) {
				want = &NarrowSteps{Least: int32(least)}
				for i, step := range steps {
					want.Steps[i] = int32(step - least)
					want.Bits[i/QuarterSteps] |= uint32(step - least)
				}
			}
			got := twins(t, at, func() *NarrowSteps {
				if s := new(NarrowSteps); s.Fill(&numbers) {
					return s
				}
				return nil
			})
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("a step of %d at %d: got %v, want %v", odd, at, got, want)
			}
		}
	}
}
