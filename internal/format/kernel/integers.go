package kernel

import "math"

// Sortable turns the bits of a float into an integer of the same order, and back.
// magnitude has all bits but the sign's; 0 leaves an integer as it is.
func Sortable(bits, magnitude int64) int64 { return bits ^ bits>>63&magnitude }

// Range returns the least and the greatest of numbers, made Sortable.
func Range[T byte | int32 | int64](numbers []T, magnitude int64) (least, most int64) {
	least, most = math.MaxInt64, math.MinInt64
	if whole := len(numbers) &^ 15; useAVX2 && whole > 0 {
		switch all := any(numbers).(type) {
		case []int32:
			var lanes [8]int32
			range32AVX2(&all[0], whole, int32(magnitude), &lanes)
			least, most = Range(lanes[:], 0)
			numbers = numbers[whole:]
		case []int64:
			var lanes [8]int64
			range64AVX2(&all[0], whole, magnitude, &lanes)
			least, most = Range(lanes[:], 0)
			numbers = numbers[whole:]
		}
	}
	// No branch depends on the values, as it would be mispredicted where they rise in steps.
	for _, number := range numbers {
		n := Sortable(int64(number), magnitude)
		least, most = min(least, n), max(most, n)
	}
	return least, most
}

// Translate sets out[i] to table[indices[i]], and reports whether none of those is negative.
func Translate(table, indices, out []int32) bool {
	out = out[:len(indices)]
	var signs int32
	if whole := len(indices) &^ 7; useAVX2 && whole > 0 && len(table) <= 16 {
		var padded [16]int32
		if copy(padded[:], table); translateAVX2(&padded, len(table), &indices[0], whole, &out[0]) {
			indices, out = indices[whole:], out[whole:]
		}
	}
	for ; len(indices) >= 8 && len(out) >= 8; indices, out = indices[8:], out[8:] {
		a, b, c, d := table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]
		out[0], out[1], out[2], out[3] = a, b, c, d
		signs |= a | b | c | d
		a, b, c, d = table[indices[4]], table[indices[5]], table[indices[6]], table[indices[7]]
		out[4], out[5], out[6], out[7] = a, b, c, d
		signs |= a | b | c | d
	}
	for i, index := range indices {
		out[i] = table[index]
		signs |= out[i]
	}
	return signs >= 0
}

// A block of DELTA_BINARY_PACKED has so many steps, in quarters that each have their own width.
const (
	BlockSteps   = 128
	QuarterSteps = BlockSteps / 4
)

// NarrowSteps is the steps between numbers, each less the Least. Its layout is known to the assembly.
type NarrowSteps struct {
	Steps [BlockSteps]int32
	Bits  [4]uint32 // those that are set in any step of a quarter
	Least int32
}

// Fill reports false if a step needs more than 32 bits.
func (s *NarrowSteps) Fill(numbers *[BlockSteps + 1]int64) bool {
	if useAVX2 {
		return narrowStepsAVX2(numbers, s)
	}
	s.Least, s.Bits = math.MaxInt32, [4]uint32{}
	for i := range s.Steps {
		step := numbers[i+1] - numbers[i]
		if s.Steps[i] = int32(step); int64(s.Steps[i]) != step {
			return false
		}
		s.Least = min(s.Least, s.Steps[i])
	}
	for i := range s.Steps {
		s.Steps[i] -= s.Least
		s.Bits[i/QuarterSteps] |= uint32(s.Steps[i])
	}
	return true
}
