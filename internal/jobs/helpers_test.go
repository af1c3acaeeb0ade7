package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/riverqueue/river"

	"ingest"
	"ingest/internal/testenv"
	"ingest/internal/valuetext"
)

var quiet = ingest.Options{Logger: slog.New(slog.DiscardHandler)}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fleet is a queue, and a folder that its workers may use.
type fleet struct {
	*Queue
	t            *testing.T
	address, dir string
}

func newFleet(t *testing.T, address string) *fleet {
	f := &fleet{t: t, address: address, dir: must(filepath.EvalSymlinks(t.TempDir()))}
	f.Queue = f.connect()
	return f
}

func onSQLite(t *testing.T) *fleet { return newFleet(t, filepath.Join(t.TempDir(), "queue.db")) }

func onEachDatabase(t *testing.T, test func(*testing.T, *fleet)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, onSQLite(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, newFleet(t, testenv.Postgres(t))) })
}

func (f *fleet) connect() *Queue {
	queue := must(Open(f.t.Context(), f.address))
	f.t.Cleanup(func() { _ = queue.Close() })
	return queue
}

type performFunc = func(context.Context, *river.Job[task]) error

// start runs a worker until the test ends, or stop is called. A perform that is not nil does its jobs.
func (f *fleet) start(queue *Queue, opts WorkerOptions, perform performFunc) (stop func()) {
	opts.Roots, opts.Run.Options = []string{f.dir}, quiet
	worker := must(NewWorker(queue, opts))
	if perform != nil {
		worker.perform = perform
	}
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := worker.Run(ctx); err != nil {
			f.t.Error(err)
		}
	})
	f.t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func (f *fleet) work(opts WorkerOptions) (stop func()) { return f.start(f.Queue, opts, nil) }

func (f *fleet) write(name, text string) {
	path := filepath.Join(f.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		f.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		f.t.Fatal(err)
	}
}

// writeNumbers writes files of one row each, and returns the rows.
func (f *fleet) writeNumbers(count int) (rows []string) {
	for n := range count {
		f.write(fmt.Sprintf("in/%02d.csv", n), fmt.Sprintf("n\n%d\n", n))
		rows = append(rows, fmt.Sprint(n))
	}
	return rows
}

func loadOf(sources ...string) Request { return Request{Load: &Load{Sources: sources, Table: "table"}} }

func fileOf(text string) Request {
	return Request{File: "job.yaml", Files: map[string]string{"job.yaml": text}}
}

func (f *fleet) submit(request Request) int64 { return must(f.Submit(f.t.Context(), request)).ID }

// await returns a job that is over, and its log.
func (f *fleet) await(id int64, want State) (job Job, log string) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), 3*time.Minute)
	defer cancel()
	job, err := Follow(ctx, f, id, func(_ Job, logged string) { log += logged })
	if err != nil || job.State != want {
		f.t.Fatalf("want a job that %s, got %+v (%v)\n%s", want, job, err, log)
	}
	return job, log
}

func (f *fleet) eventually(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (f *fleet) awaitRunning(id int64) {
	f.eventually("the job runs", func() bool { return must(f.Job(f.t.Context(), id)).State == Running })
}

// holds compares the table's rows, each with commas between its values, in any order.
func (f *fleet) holds(want ...string) {
	f.t.Helper()
	ctx := f.t.Context()
	var got []string
	table := must(ingest.Open(ctx, filepath.Join(f.dir, "table"), quiet))
	for record, err := range must(table.Scan(ctx, ingest.ScanOptions{})).Records(ctx) {
		if err != nil {
			f.t.Fatal(err)
		}
		for i := range int(record.NumRows()) {
			var values []string
			for _, column := range record.Columns() {
				if !valuetext.IsNull(column, i) {
					values = append(values, valuetext.Of(column, i))
				}
			}
			got = append(got, strings.Join(values, ","))
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		f.t.Errorf("the table holds %q, want %q", got, want)
	}
}
