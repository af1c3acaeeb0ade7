package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	heapCheckInterval = 100 * time.Millisecond
	mostHugeBytes     = 160 << 20
	// firstHeap is allocated before the first collection, which a small job then never needs.
	firstHeap = 12 << 20
	// The heap grows by so many percent between collections, and by more while they come in quick succession.
	// It grows less while it is mostly buffers, which cost a collection nothing: up to cheapScan bytes hold pointers.
	leanGrowth, usualGrowth, eagerGrowth = 25, 100, 200
	cheapScan                            = 16 << 20
	// firstGrowth holds for one interval, in which a job takes its buffers and a collection would free little.
	firstGrowth = 800
	// The runtime first collects at this size, times the growth.
	runtimeFirstHeap = 4 << 20
)

// limitHeap holds the process to the given memory. Left alone, the collector lets the heap grow to
// twice what is in use.
func limitHeap(memory int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetMemoryLimit(heapLimit(memory, 0))
	huge := min(memory/8*5, mostHugeBytes)
	setGrowth(int(100 * (huge + firstHeap) / runtimeFirstHeap))
	// Go has no setting for huge pages. A block is marked for them, never touched, and left to the
	// first collection; the heap then reuses it. Only on a fresh heap is that block not cleared.
	adviseHugePages(make([]byte, huge))
	runtime.AddCleanup(new(*byte), func(memory int64) { go steerHeap(memory) }, memory)
}

// steerHeap starts after the first collection.
func steerHeap(memory int64) {
	setGrowth(firstGrowth)
	growth := eagerGrowth
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	for range time.Tick(heapCheckInterval) {
		before := samples[1].Value.Uint64()
		metrics.Read(samples)
		debug.SetMemoryLimit(heapLimit(memory, int64(samples[0].Value.Uint64())))
		if collections := samples[1].Value.Uint64() - before; collections > 1 {
			growth = eagerGrowth
		} else if collections == 0 {
			growth = max(growth/2, leanGrowth)
		}
		if samples[2].Value.Uint64() > cheapScan {
			growth = max(growth, usualGrowth)
		}
		setGrowth(growth)
	}
}

func setGrowth(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// heapLimit leaves room for the program's code, and for huge pages that are partly used. It gives way
// once what cannot spill, such as a million file names, has outgrown it: the collector would otherwise never stop.
func heapLimit(memory, live int64) int64 {
	limit := memory / 4 * 3
	return max(limit, 2*live-limit/4*3)
}
