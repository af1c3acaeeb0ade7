package batch

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/apache/arrow/go/v17/arrow/memory"
)

// Padding is the capacity that every allocation has beyond its length, for wide loads and stores.
const Padding = 64

const (
	smallestBlock = 256
	largestPooled = 64 << 20
	// sizeClasses covers smallestBlock to largestPooled at four sizes for each doubling.
	sizeClasses = 18*4 + 1
	poison      = 0xA5
)

// Budget counts the memory of one process against a limit, and recycles it.
// Allocating never blocks or fails: holders that can spill ask TryReserve or Used first.
// It is a memory.Allocator, and safe for concurrent use.
type Budget struct {
	limit   int64
	used    atomic.Int64
	checked bool
	pools   [sizeClasses]sync.Pool
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit} }

// Test is the part of testing.TB that NewCheckedBudget needs.
type Test interface {
	Cleanup(func())
	Errorf(format string, args ...any)
}

// NewCheckedBudget returns a budget that fails the test unless all is given back by its end.
// It fills freed and unzeroed memory with a pattern, so that reading either gives wrong results.
func NewCheckedBudget(t Test, limit int64) *Budget {
	b := &Budget{limit: limit, checked: true}
	t.Cleanup(func() {
		if used := b.Used(); used != 0 {
			t.Errorf("memory budget ends at %d bytes, want 0: something was not released exactly once", used)
		}
	})
	return b
}

// Limit returns the bytes that holders should stay within.
func (b *Budget) Limit() int64 { return b.limit }

// Used returns the bytes allocated or reserved now.
func (b *Budget) Used() int64 { return b.used.Load() }

// TryReserve counts n more bytes, unless that would pass the limit.
func (b *Budget) TryReserve(n int64) bool {
	for {
		used := b.used.Load()
		if used+n > b.limit {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// Release returns bytes counted by TryReserve.
func (b *Budget) Release(n int64) { b.used.Add(-n) }

// Buffer returns n padded bytes that are not zeroed. ResizeNoShrink shortens it without a copy.
func (b *Budget) Buffer(n int) *memory.Buffer { return memory.NewBufferWithAllocator(b.Raw(n), b) }

// Raw returns n padded bytes that are not zeroed. Free takes them back, at any length but whole capacity.
func (b *Budget) Raw(n int) []byte {
	class, size := sizeClass(n)
	size += Padding
	b.used.Add(int64(size))
	if class < sizeClasses {
		if start, ok := b.pools[class].Get().(*byte); ok {
			return unsafe.Slice(start, size)[:n]
		}
	}
	block := make([]byte, n, size)
	b.spoil(block)
	return block
}

// Allocate returns n zeroed, padded bytes.
func (b *Budget) Allocate(n int) []byte {
	block := b.Raw(n)
	clear(block)
	return block
}

// Reallocate changes the length of a block, and zeroes what it adds.
func (b *Budget) Reallocate(n int, block []byte) []byte {
	if n+Padding > cap(block) {
		grown := b.Raw(n)
		kept := copy(grown, block)
		b.Free(block)
		block = grown[:kept]
	}
	if n > len(block) {
		clear(block[len(block):n])
	}
	return block[:n]
}

// Free takes a block back.
func (b *Budget) Free(block []byte) {
	if cap(block) == 0 {
		return
	}
	b.used.Add(-int64(cap(block)))
	b.spoil(block)
	if class, size := sizeClass(cap(block) - Padding); class < sizeClasses && size+Padding == cap(block) {
		b.pools[class].Put(unsafe.SliceData(block))
	}
}

func (b *Budget) spoil(block []byte) {
	if !b.checked {
		return
	}
	block = block[:cap(block)]
	block[0] = poison
	for done := 1; done < len(block); done *= 2 {
		copy(block[done:], block[:done])
	}
}

// sizeClass rounds n up to the size of a pool. Blocks too large to pool keep their size.
func sizeClass(n int) (class, size int) {
	switch {
	case n <= smallestBlock:
		return 0, smallestBlock
	case n > largestPooled:
		return sizeClasses, n
	}
	shift := bits.Len(uint(n-1)) - 3
	quarters := (n-1)>>shift + 1 // 5 to 8
	return (shift-6)*4 + quarters - 4, quarters << shift
}
