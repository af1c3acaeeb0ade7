package parquetwrite

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/parquet-go/bitpack"

	"ingest/internal/batch"
)

// The sizes that parquet-mr writes, and so that every reader has met.
const (
	deltaMiniBlock  = 32
	deltaMiniBlocks = 4
	deltaBlock      = deltaMiniBlock * deltaMiniBlocks
)

// appendDeltas writes DELTA_BINARY_PACKED. For 64 bits, parquet-go's encoder packs several times slower.
func appendDeltas(out []byte, numbers []int64) []byte {
	out = binary.AppendUvarint(binary.AppendUvarint(out, deltaBlock), deltaMiniBlocks)
	out = binary.AppendVarint(binary.AppendUvarint(out, uint64(len(numbers))), numbers[0])
	var block [deltaBlock]int64
	for ; len(numbers) > 1; numbers = numbers[min(deltaBlock, len(numbers)-1):] {
		least := fillSteps(&block, numbers)
		out = binary.AppendVarint(out, least)
		widths := len(out)
		out = append(slices.Grow(out, deltaMiniBlocks+8*deltaBlock+batch.Padding), make([]byte, deltaMiniBlocks)...)
		for i := 0; i < deltaMiniBlocks && i*deltaMiniBlock < len(numbers)-1; i++ {
			mini := (*[deltaMiniBlock]int64)(block[i*deltaMiniBlock:])
			if width := lower(mini, least); width > 0 {
				out[widths+i] = byte(width)
				bitpack.Pack(out[len(out):cap(out)], mini[:], uint(width))
				out = out[:len(out)+width*deltaMiniBlock/8]
			}
		}
	}
	return out
}

// fillSteps returns the least of the first steps between numbers, which also pads the block.
func fillSteps(block *[deltaBlock]int64, numbers []int64) (least int64) {
	least = numbers[1] - numbers[0]
	if len(numbers) <= deltaBlock {
		for i := range len(numbers) - 1 {
			block[i] = numbers[i+1] - numbers[i]
			least = min(least, block[i])
		}
		for i := len(numbers) - 1; i < deltaBlock; i++ {
			block[i] = least
		}
		return least
	}
	whole := (*[deltaBlock + 1]int64)(numbers)
	for i := 0; i < deltaBlock-3; i += 4 {
		a, b, c, d := whole[i+1]-whole[i], whole[i+2]-whole[i+1], whole[i+3]-whole[i+2], whole[i+4]-whole[i+3]
		block[i], block[i+1], block[i+2], block[i+3] = a, b, c, d
		least = min(least, min(min(a, b), min(c, d)))
	}
	return least
}

// lower subtracts least from each step, and returns the bits that they then need.
func lower(steps *[deltaMiniBlock]int64, least int64) int {
	var all int64
	for i := 0; i < deltaMiniBlock-3; i += 4 {
		a, b, c, d := steps[i]-least, steps[i+1]-least, steps[i+2]-least, steps[i+3]-least
		steps[i], steps[i+1], steps[i+2], steps[i+3] = a, b, c, d
		all |= a | b | c | d
	}
	return bits.Len64(uint64(all))
}
