package parquetwrite

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/bitpack"

	"ingest/internal/batch"
)

const (
	// packedGroup is the unit in which codes are packed.
	packedGroup = 8
	// Where nulls or lists make DuckDB stop within a byte, it unpacks the rest of that stretch a value at a time.
	realigningStretch = 256
)

// appendCodes writes the codes of a page: packed, but for runs of equal ones. parquet-go's encoder
// ends a run only with a group, which makes columns that come in clusters a fifth larger.
func appendCodes(out []byte, codes []int32, width int, hasGaps bool) []byte {
	out = append(out, byte(width))
	longest := max(len(codes), 1)
	if hasGaps {
		longest = realigningStretch
	}
	if !hasRuns(codes) {
		return appendPacked(out, codes, width, longest)
	}
	for len(codes) > 0 {
		from, to := findRun(codes, width)
		if out = appendPacked(out, codes[:from], width, longest); from < to {
			out = appendRun(out, codes[from], to-from, width)
		}
		codes = codes[to:]
	}
	return out
}

// findRun returns the first run that starts with a group and is worth its header, or the end twice.
func findRun(codes []int32, width int) (from, to int) {
	const headerBits = 24 // its own, and that of the stretch after it
	for ; from+packedGroup <= len(codes); from += packedGroup {
		if !allEqual((*[packedGroup]int32)(codes[from:]), codes[from]) {
			continue
		}
		code := codes[from]
		for to = from + packedGroup; to+packedGroup <= len(codes) && allEqual((*[packedGroup]int32)(codes[to:]), code); {
			to += packedGroup
		}
		for to < len(codes) && codes[to] == code {
			to++
		}
		if (to-from)*width > headerBits+width {
			return from, to
		}
	}
	return len(codes), len(codes)
}

func allEqual(g *[packedGroup]int32, code int32) bool {
	return (g[0]^code)|(g[1]^code)|(g[2]^code)|(g[3]^code)|(g[4]^code)|(g[5]^code)|(g[6]^code)|(g[7]^code) == 0
}

// hasRuns samples whether looking for runs is worth its time.
func hasRuns(codes []int32) bool {
	const samples, run = 32, 2 * packedGroup
	found := 0
	for at := 0; at+run <= len(codes); at += max(run, len(codes)/samples) {
		if allEqual((*[packedGroup]int32)(codes[at:]), codes[at]) && allEqual((*[packedGroup]int32)(codes[at+packedGroup:]), codes[at]) {
			found++
		}
	}
	return found > 1
}

func appendRun(out []byte, code int32, length, width int) []byte {
	out = binary.AppendUvarint(out, uint64(length)<<1)
	return binary.LittleEndian.AppendUint32(out, uint32(code))[:len(out)+(width+7)/8]
}

func appendPacked(out []byte, codes []int32, width, longest int) []byte {
	for stretch := range slices.Chunk(codes, longest) {
		groups := (len(stretch) + packedGroup - 1) / packedGroup
		out = binary.AppendUvarint(out, uint64(groups)<<1|1)
		start := len(out)
		out = append(out, make([]byte, groups*width+batch.Padding)...)
		bitpack.Pack(out[start:], stretch, uint(width))
		out = out[:start+groups*width]
	}
	return out
}
