package parquetwrite

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// The sizes that parquet-mr writes, and so that every reader has met.
const (
	deltaBlock      = kernel.BlockSteps
	deltaMiniBlock  = kernel.QuarterSteps
	deltaMiniBlocks = deltaBlock / deltaMiniBlock
)

func appendDeltaHeader(out []byte, count int, first int64) []byte {
	out = binary.AppendUvarint(binary.AppendUvarint(out, deltaBlock), deltaMiniBlocks)
	return binary.AppendVarint(binary.AppendUvarint(out, uint64(count)), first)
}

// appendDeltas writes DELTA_BINARY_PACKED. For 64 bits, parquet-go's encoder packs several times slower.
func appendDeltas(out []byte, numbers []int64) []byte {
	out = appendDeltaHeader(out, len(numbers), numbers[0])
	var narrow kernel.NarrowSteps
	var wide [deltaBlock]int64
	for ; len(numbers) > 1; numbers = numbers[min(deltaBlock, len(numbers)-1):] {
		if len(numbers) > deltaBlock && narrow.Fill((*[deltaBlock + 1]int64)(numbers)) {
			out = appendDeltaBlock(out, int64(narrow.Least), &narrow.Steps, &narrow.Bits)
		} else {
			least, used := fillSteps(&wide, numbers[:min(len(numbers), deltaBlock+1)])
			out = appendDeltaBlock(out, least, &wide, &used)
		}
	}
	return out
}

// appendZeroDeltas is appendDeltas for so many zeros.
func appendZeroDeltas(out []byte, count int) []byte {
	blocks := (count - 1 + deltaBlock - 1) / deltaBlock
	return append(appendDeltaHeader(out, count, 0), make([]byte, blocks*(1+deltaMiniBlocks))...)
}

// appendDeltaBlock takes steps less the least, and the bits that they use in each miniblock.
func appendDeltaBlock[T int32 | int64, U uint32 | uint64](out []byte, least int64, steps *[deltaBlock]T, used *[deltaMiniBlocks]U) []byte {
	out = binary.AppendVarint(out, least)
	widths := len(out)
	out = slices.Grow(out, deltaMiniBlocks+8*deltaBlock+batch.Padding)[:widths+deltaMiniBlocks]
	for i, set := range used {
		width := bits.Len64(uint64(set))
		if out[widths+i] = byte(width); width > 0 {
			bitpack.Pack(out[len(out):cap(out)], steps[i*deltaMiniBlock:][:deltaMiniBlock], uint(width))
			out = out[:len(out)+width*deltaMiniBlock/8]
		}
	}
	return out
}

// fillSteps is kernel.NarrowSteps for steps of any size, and for a block that is not full.
func fillSteps(block *[deltaBlock]int64, numbers []int64) (least int64, used [deltaMiniBlocks]uint64) {
	steps, previous := block[:len(numbers)-1], numbers[0]
	least = numbers[1] - previous
	for i, number := range numbers[1:] {
		steps[i], least, previous = number-previous, min(least, number-previous), number
	}
	clear(block[len(steps):])
	for i := range used {
		var set int64
		mini := steps[min(i*deltaMiniBlock, len(steps)):min((i+1)*deltaMiniBlock, len(steps))]
		for j := range mini {
			mini[j] -= least
			set |= mini[j]
		}
		used[i] = uint64(set)
	}
	return least, used
}
