package kernel

import (
	"math/bits"

	"golang.org/x/sys/cpu"
)

var useAVX2 = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT &&
	cpu.X86.HasPCLMULQDQ && cpu.X86.HasAES && cpu.X86.HasFMA

var useAVX512 = useAVX2 && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI2 // earlier ones slow their clock for it

// bitPlaces lists the set bits of each byte, for the assembly.
var bitPlaces [256][8]byte

func init() {
	for b := range bitPlaces {
		for i, left := 0, uint8(b); left != 0; i, left = i+1, left&(left-1) {
			bitPlaces[b][i] = byte(bits.TrailingZeros8(left))
		}
	}
}

//go:noescape
func markCSVAVX2(data *byte, from, to int, delimiter, newline byte, marks *Mark, s *Survey)

//go:noescape
func markJSONAVX2(data *byte, from, to int, marks *Mark) (nonASCII uint64)

//go:noescape
func markCSVAVX512(data *byte, from, to int, delimiter, newline byte, marks *Mark, s *Survey)

//go:noescape
func markJSONAVX512(data *byte, from, to int, marks *Mark) (nonASCII uint64)

//go:noescape
func fewOffsetsAVX2(marks *Mark, n, base int, out *uint32) (separators, newlines int)

//go:noescape
func manyOffsetsAVX2(marks *Mark, n, base int, out *uint32) (separators, newlines int)

//go:noescape
func markStringEndsAVX2(data *byte, from, to int, out *byte)

//go:noescape
func longDoublesAVX2(data *byte, bounds *uint32, stride, n int, out *uint64, mark byte, work *numerals)

//go:noescape
func lookupAVX2(data *byte, bounds *uint32, stride, n int, out *int32, k *Keys) int

//go:noescape
func lookupWordsAVX2(data *byte, bounds *uint32, stride, n int, out *int32, k *Keys) int

//go:noescape
func lookupDatesAVX2(data *byte, bounds *uint32, stride, n int, out *int32, days *calendar) int

//go:noescape
func shortNumbersAVX2(data *byte, bounds *uint32, stride, n int, out *uint64, mark byte) bool

//go:noescape
func copyTextAVX2(data *byte, bounds *uint32, stride, n int, offsets *int32, text *byte, room int, escapes *[256]byte) int

//go:noescape
func valuesAfterAVX2(data *byte, bounds *uint32, stride, n int, key *[KeyBytes]byte, length int, out *uint32) bool

//go:noescape
func range32AVX2(numbers *int32, n int, magnitude int32, lanes *[8]int32)

//go:noescape
func range64AVX2(numbers *int64, n int, magnitude int64, lanes *[8]int64)

//go:noescape
func narrowStepsAVX2(numbers *[BlockSteps + 1]int64, s *NarrowSteps) bool

//go:noescape
func translateAVX2(table *[16]int32, entries int, indices *int32, n int, out *int32) bool
