//go:build unix

package detect

import (
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/schema/infer"
)

// BenchmarkDecode infers and decodes the file that INGEST_BENCH_FILE names, and writes nothing.
func BenchmarkDecode(b *testing.B) {
	file, err := os.Open(os.Getenv("INGEST_BENCH_FILE"))
	if err != nil {
		b.Skip("set INGEST_BENCH_FILE to a file")
	}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	defer func() { check(file.Close()) }()
	info, err := file.Stat()
	check(err)
	b.SetBytes(info.Size())
	in := format.Input{Origin: &batch.Origin{Name: file.Name()}, Size: info.Size(), Data: file}
	opts := format.Options{Budget: batch.NewBudget(256 << 20)}
	cpu := func() time.Duration {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	least := time.Hour
	for b.Loop() {
		before := cpu()
		r, err := Open(b.Context(), in, opts)
		check(err)
		inf := infer.New(nil)
		check(r.Observe(b.Context(), inf, false))
		_, err = r.Start(inf.Schema(), false)
		check(err)
		_, err = eachChunk(b.Context(), r, runtime.GOMAXPROCS(0), func(_ int, rows batch.Batch) { rows.Release() })
		check(err)
		check(r.Close())
		least = min(least, cpu()-before)
	}
	b.ReportMetric(least.Seconds()*1000, "least-cpu-ms")
}
