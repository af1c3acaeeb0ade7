package parquetwrite

import (
	"math/bits"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"

	"ingest/internal/batch"
)

// filterBitsPerValue lets about one absent value in two thousand through.
const filterBitsPerValue = 20

// hashAll returns a block with the hash of each text.
func hashAll(budget *batch.Budget, v values) []byte {
	block := budget.Raw(8 * (len(v.offsets) - 1))
	hashes := batch.View[uint64](block)
	for i := range hashes {
		hashes[i] = xxhash.Sum64(v.data[v.offsets[i]:v.offsets[i+1]])
	}
	return block
}

// buildFilter makes the bloom filter of a chunk from the hashes of its pages.
func (c *chunk) buildFilter(budget *batch.Budget) {
	wanted := 0
	for _, p := range c.pages {
		wanted += len(p.hashes) / 8 * filterBitsPerValue / 8
	}
	// Arrow's C++ reader refuses a size that is no power of two, so take the nearest.
	set := budget.Allocate(1 << bits.Len(uint(max(wanted*2/3, bloom.BlockSize-1))))
	defer budget.Free(set)
	filter := bloom.MakeSplitBlockFilter(set)
	for _, p := range c.pages {
		if len(p.hashes) > 0 {
			filter.InsertBulk(batch.View[uint64](p.hashes))
		}
	}
	header := appendFilterHeader(nil, len(set))
	c.filter = append(append(budget.Raw(len(header) + len(set))[:0], header...), set...)
}
