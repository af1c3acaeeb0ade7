package transform_test

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"testing"
	"time"

	"ingest/internal/batch"
	"ingest/pipeline"
)

// peakMemory samples what the process holds from the system, until the returned function is called.
func peakMemory() func() uint64 {
	stop, peak := make(chan struct{}), make(chan uint64)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		for most, tick := uint64(0), time.Tick(20*time.Millisecond); ; {
			select {
			case <-tick:
				metrics.Read(samples)
				most = max(most, samples[0].Value.Uint64()-samples[1].Value.Uint64())
			case <-stop:
				peak <- most
				return
			}
		}
	}()
	return func() uint64 {
		close(stop)
		return <-peak
	}
}

func TestSoakHundredMillionRowsFitTheBudget(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
	const (
		memory = 256 << 20
		// k takes each value from 0 to 49,999,999 twice, 50 million rows apart, in a scattered order.
		source = "rows: {generate: {rows: 100000000, columns: {k: id * 7919 % 50000000}}}\n"
		totals = "\ntotals: {from: a, group_by: {aggregate: {n: count(*), sum: sum(k), first: first(k), last: last(k)}}}"
	)
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(memory / 16 * 13)) // as the command does
	for name, c := range map[string]struct{ steps, want string }{
		"blocking":    {`a: {from: rows, blocking: {}}`, "100000000 2499999950000000 7919 0"},
		"sort":        {`a: {from: rows, sort: {by: k}}`, "100000000 2499999950000000 0 49999999"},
		"deduplicate": {`a: {from: rows, deduplicate: {keys: k}}`, "50000000 1249999975000000 7919 0"},
		"group_by": {`g: {from: rows, group_by: {keys: k, aggregate: {n: count(*)}}}
			a: {from: g, filter: {where: n = 2}}`, "50000000 1249999975000000 0 49999999"},
		"stream_lookup": {`side: {generate: {rows: 50000000, columns: {twice: 2 * id - 2}}}
			l: {from: rows, stream_lookup: {lookup: side, on: k = id - 1, values: twice}}
			a: {from: l, filter: {where: twice = 2 * k}}`, "100000000 2499999950000000 7919 0"},
	} {
		t.Run(name, func(t *testing.T) {
			graph, out, err := parse(nil, setup{}, source+c.steps+totals)
			if err != nil {
				t.Fatal(err)
			}
			debug.FreeOSMemory()
			budget, spill, stop := batch.NewBudget(memory), batch.NewSpillDir(t.TempDir(), 0), peakMemory()
			err = pipeline.Run(t.Context(), graph, pipeline.Config{Budget: budget, Spill: spill})
			peak := stop()
			t.Logf("peak memory %d MiB", peak>>20)
			if got := strings.Join(out.rows, "|"); err != nil || got != c.want || peak > memory || budget.Used() != 0 {
				t.Errorf("got %s, %v, and %d bytes are still held; want %s within %d MiB", got, err, budget.Used(), c.want, memory>>20)
			}
		})
	}
}
