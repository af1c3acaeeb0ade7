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
	// The heap grows by so many percent between collections: by more once they have come in quick
	// succession, and before the first, which a small job then never needs.
	usualGrowth, eagerGrowth = 100, 200
)

// limitHeap holds the process to the given memory. Left alone, the collector lets the heap grow to
// twice what is in use.
func limitHeap(memory int64) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	debug.SetMemoryLimit(heapLimit(memory, 0))
	setGrowth(eagerGrowth)
	runtime.AddCleanup(new(*byte), func(memory int64) { go steerHeap(memory) }, memory)
}

// steerHeap starts after the first collection.
func steerHeap(memory int64) {
	useHugePages(min(memory/8*5, mostHugeBytes))
	setGrowth(usualGrowth)
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}}
	metrics.Read(samples)
	for range time.Tick(heapCheckInterval) {
		before := samples[1].Value.Uint64()
		metrics.Read(samples)
		debug.SetMemoryLimit(heapLimit(memory, int64(samples[0].Value.Uint64())))
		if collections := samples[1].Value.Uint64() - before; collections > 1 {
			setGrowth(eagerGrowth)
		}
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
