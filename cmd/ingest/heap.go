package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	heapCheckInterval = 100 * time.Millisecond
	mostHugeBytes     = 160 << 20
)

// limitHeap holds the process to the given memory. Left alone, the collector lets the heap grow to
// twice what is in use.
func limitHeap(memory int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetMemoryLimit(heapLimit(memory, 0))
	go useHugePages(min(memory/8*5, mostHugeBytes))
	go func() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for range time.Tick(heapCheckInterval) {
			metrics.Read(live)
			debug.SetMemoryLimit(heapLimit(memory, int64(live[0].Value.Uint64())))
		}
	}()
}

// heapLimit leaves room for the program's code, and for huge pages that are partly used. It gives way
// once what cannot spill, such as a million file names, has outgrown it: the collector would otherwise never stop.
func heapLimit(memory, live int64) int64 {
	limit := memory / 4 * 3
	return max(limit, 2*live-limit/4*3)
}
