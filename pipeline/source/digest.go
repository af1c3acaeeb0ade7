package source

import (
	"math/bits"
	"sync"

	"github.com/zeebo/xxh3"
)

const (
	// digestBlock is part of the stored format: tables remember digests made with it.
	digestBlock = 64 << 10
	// gapBlocks bounds one read of blocks that no reader asked for.
	gapBlocks = 64
)

// digest is the 128-bit sum of the XXH3 hashes of a file's blocks, each seeded with its index.
// A sum lets any goroutine add any block at any time.
type digest struct {
	size int64

	mu     sync.Mutex
	seen   []bool
	unseen int
	hi, lo uint64
}

func newDigest(size int64) *digest {
	blocks := int((size + digestBlock - 1) / digestBlock)
	return &digest{size: size, seen: make([]bool, blocks), unseen: blocks}
}

// add takes in the blocks that data, read at offset, covers whole.
func (d *digest) add(data []byte, offset int64) {
	for block := (offset + digestBlock - 1) / digestBlock; block*digestBlock < d.size; block++ {
		start, end := block*digestBlock-offset, min((block+1)*digestBlock, d.size)-offset
		if end > int64(len(data)) {
			return
		}
		d.addBlock(block, xxh3.Hash128Seed(data[start:end], uint64(block)))
	}
}

func (d *digest) addBlock(block int64, hash xxh3.Uint128) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seen[block] {
		return
	}
	d.seen[block] = true
	d.unseen--
	var carry uint64
	d.lo, carry = bits.Add64(d.lo, hash.Lo, 0)
	d.hi += hash.Hi + carry
}

// nextGap returns the first run of unseen bytes at or after from. Its size is 0 if there is none.
func (d *digest) nextGap(from int64) (offset int64, size int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	first := int(from / digestBlock)
	for first < len(d.seen) && d.seen[first] {
		first++
	}
	end := first
	for end < len(d.seen) && end-first < gapBlocks && !d.seen[end] {
		end++
	}
	offset = min(int64(first)*digestBlock, d.size)
	return offset, int(min(int64(end)*digestBlock, d.size) - offset)
}

func (d *digest) sum() (sum [16]byte, whole bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return xxh3.Uint128{Hi: d.hi, Lo: d.lo}.Bytes(), d.unseen == 0
}
