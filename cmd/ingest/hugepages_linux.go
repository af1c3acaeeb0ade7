package main

import "golang.org/x/sys/unix"

// adviseHugePages spares page faults and misses of the TLB.
func adviseHugePages(block []byte) { _ = unix.Madvise(block, unix.MADV_HUGEPAGE) } // only a hint
