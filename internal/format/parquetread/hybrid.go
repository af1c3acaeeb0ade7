package parquetread

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/bitpack"
)

var errShortPage = damaged("a page ends before its values do")

// hybrid decodes the mix of runs and bit-packed groups that holds levels and dictionary indices.
// Unlike parquet-go's decoders, those here resume within a page, so that a batch needs no more memory than its own.
type hybrid struct {
	data   []byte // padded
	width  int
	repeat int // values left of the current run
	value  int32
	packed int // values left in the current groups, spare aside
	group  [8]int32
	spare  []int32 // what is left of a group that a batch ended in
}

func (h *hybrid) reset(data []byte, width int) { *h = hybrid{data: data, width: width} }

func (h *hybrid) nextRun() error {
	header, size := binary.Uvarint(h.data)
	if size <= 0 || header > math.MaxUint32 {
		return errShortPage
	}
	h.data = h.data[size:]
	count := int(header >> 1)
	switch valueBytes := (h.width + 7) / 8; {
	case header&1 == 1 && h.width == 0:
		h.repeat, h.value = 8*count, 0
	case header&1 == 1:
		h.packed = min(8*count, 8*len(h.data)/h.width) // some writers cut the last group short
	case valueBytes > len(h.data):
		return errShortPage
	default:
		h.repeat, h.value = count, int32(uint64(binary.LittleEndian.Uint32(h.data[:4]))&(1<<(8*valueBytes)-1))
		h.data = h.data[valueBytes:]
	}
	return nil
}

func (h *hybrid) read(out []int32) error {
	for len(out) > 0 {
		var n int
		switch {
		case len(h.spare) > 0:
			n = copy(out, h.spare)
			h.spare = h.spare[n:]
		case h.repeat > 0:
			n = min(h.repeat, len(out))
			fill(out[:n], h.value)
			h.repeat -= n
		case h.packed >= 8 && len(out) >= 8:
			n = min(h.packed, len(out)) &^ 7
			h.unpack(out[:n])
		case h.packed > 0:
			h.spare = h.group[:min(h.packed, 8)]
			h.unpack(h.spare)
		default:
			if err := h.nextRun(); err != nil {
				return err
			}
		}
		out = out[n:]
	}
	return nil
}

func (h *hybrid) unpack(out []int32) {
	bitpack.Unpack(out, h.data, uint(h.width))
	h.data, h.packed = h.data[(len(out)*h.width+7)/8:], h.packed-len(out)
}

// skipRun passes over up to n values as long as they are a run of value, and returns their number.
func (h *hybrid) skipRun(value int32, n int) (skipped int) {
	for skipped < n && len(h.spare) == 0 && h.packed == 0 {
		if h.repeat == 0 {
			if h.nextRun() != nil {
				h.data = nil // read reports it
				break
			}
			continue
		}
		if h.value != value {
			break
		}
		step := min(h.repeat, n-skipped)
		h.repeat, skipped = h.repeat-step, skipped+step
	}
	return skipped
}

func fill[T any](out []T, value T) {
	const direct = 32
	for i := range out[:min(len(out), direct)] {
		out[i] = value
	}
	for done := direct; done < len(out); done *= 2 {
		copy(out[done:], out[:done])
	}
}
