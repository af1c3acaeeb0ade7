package main

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// useHugePages asks for them for the next stretch of the heap, which spares page faults and misses
// of the TLB. Go has no setting for that, so it marks a block that it never touches, and frees it.
func useHugePages(bytes int64) {
	_ = unix.Madvise(make([]byte, bytes), unix.MADV_HUGEPAGE) // only a hint
	runtime.GC()
}
