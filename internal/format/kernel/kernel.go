// Package kernel holds the inner loops of the readers and of the Parquet writer.
//   - Each loop in assembly has a portable twin that gives the same result.
//   - A loop takes only the common spelling of a value, exactly, and leaves the rest to its caller.
//
// Loads are wide: the text that a loop is given has Margin readable bytes on both sides.
package kernel

import (
	"math/bits"
	"unsafe"
)

// Margin is how far a loop may read outside its input, and write past its output.
const Margin = 64

const (
	ones     = 0x0101010101010101
	highBits = 0x80 * ones
	lowBits  = 0x7f * ones
)

// Cells is a column of N raw values. Cell i lies strictly between the offsets
// Bounds[i*Stride] and Bounds[i*Stride+1], which are usually those of separators.
type Cells struct {
	Data   []byte
	Bounds []uint32
	Stride int
	N      int
}

// Span returns the offsets of the first byte of a cell, and of the byte after its last.
func (c *Cells) Span(i int) (start, end int) {
	return int(c.Bounds[i*c.Stride]) + 1, int(c.Bounds[i*c.Stride+1])
}

// At returns a cell.
func (c *Cells) At(i int) []byte {
	start, end := c.Span(i)
	return c.Data[start:end]
}

// View returns bytes as a slice of another type.
func View[T any](b []byte) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/unsafe.Sizeof(element))
}

// String returns bytes as a string that is valid while they stay as they are.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Word returns the eight bytes at an offset, the first of them lowest. It checks no bounds.
func Word(data []byte, at int) uint64 {
	b := (*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(data)), at))
	return uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
		uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
}

// Below sets the high bit of the first byte of a word that is less than c, and perhaps of later ones.
func Below(word uint64, c byte) uint64 { return (word - uint64(c)*ones) &^ word & highBits }

// Equal sets the high bit of the first byte of a word that is c, and perhaps of later ones.
func Equal(word uint64, c byte) uint64 { return Below(word^uint64(c)*ones, 1) }

// First returns the place of the first byte that Below or Equal found, or 8.
func First(found uint64) int { return bits.TrailingZeros64(found) >> 3 }

// Prefix returns the first n bytes of a word, or all if n is more than 8.
func Prefix(word uint64, n int) uint64 { return word & (1<<(8*uint(n)) - 1) }
