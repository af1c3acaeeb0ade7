package jobs

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/riverqueue/river"

	"ingest/internal/testenv"
)

func TestManyClaimers(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) { claimAll(t, f, 1000) })
}

func TestSoakManyClaimers(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
	onEachDatabase(t, func(t *testing.T, f *fleet) { claimAll(t, f, 20_000) })
}

// claimAll has 64 workers, each with one slot, empty a queue.
func claimAll(t *testing.T, f *fleet, count int) {
	const claimers, connections = 64, 16 // PostgreSQL takes 100 sessions, and each Queue has up to 4
	random := rand.New(rand.NewPCG(1, 2))
	var order []Job
	for range count / 500 {
		var rows []river.InsertManyParams
		for range 500 {
			request := loadOf("in")
			request.Priority, request.Type = 1+random.IntN(lowestPriority), DefaultTypes[random.IntN(len(DefaultTypes))]
			rows = append(rows, task{Request: must(request.withDefaults())}.row(metadata{}))
		}
		for _, inserted := range must(f.river.InsertMany(t.Context(), rows)) {
			order = append(order, jobOf(inserted.Job))
		}
	}
	slices.SortFunc(order, func(a, b Job) int { return cmp.Or(a.Priority-b.Priority, int(a.ID-b.ID)) })
	rank := map[int64]int{}
	for i, job := range order {
		rank[job.ID] = i
	}

	var mu sync.Mutex
	var begun []int
	latest := map[string]int{}
	everyoneHasOne := make(chan struct{})
	perform := func(ctx context.Context, job *river.Job[task]) error {
		mu.Lock()
		worker, mine := lastWorker(job.JobRow), rank[job.ID]
		// Every job ahead of this one has been claimed, and each other worker holds at most one that it has not begun.
		if last, ok := latest[worker]; ok && last >= mine || mine >= len(begun)+claimers {
			t.Errorf("job %d of the order began after %d others, and on its worker after job %d", mine, len(begun), last)
		}
		latest[worker], begun = mine, append(begun, mine)
		if len(begun) == claimers {
			close(everyoneHasOne)
		}
		mu.Unlock()
		select {
		case <-everyoneHasOne:
		case <-ctx.Done():
		}
		return nil
	}
	started := time.Now()
	for range connections {
		queue := f.connect()
		for range claimers / connections {
			f.start(queue, WorkerOptions{RescueAfter: time.Hour}, perform)
		}
	}
	f.eventually("every job has succeeded", func() bool {
		time.Sleep(200 * time.Millisecond)
		var done int
		err := f.db.QueryRow(`SELECT count(*) FROM river_job WHERE state = 'completed' AND attempt = 1`).Scan(&done)
		return must(done, err) == count
	})
	t.Logf("%d jobs in %v", count, time.Since(started))
	mu.Lock()
	defer mu.Unlock()
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(begun)))); len(begun) != count || distinct != count || len(latest) != claimers {
		t.Errorf("%d workers made %d attempts at %d of %d jobs", len(latest), len(begun), distinct, count)
	}
}

func TestWorkerClaimsOnlyItsTypes(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		f.writeNumbers(1)
		special := loadOf("in")
		special.Type, special.Priority = "eu", 1
		waiting := f.submit(special)
		f.work(WorkerOptions{})
		f.await(f.submit(loadOf("in")), Succeeded)
		if job := must(f.Job(t.Context(), waiting)); job.State != Queued {
			t.Errorf("a job of another type is %s", job.State)
		}
		f.work(WorkerOptions{Types: []string{"eu"}})
		job, _ := f.await(waiting, Succeeded)
		if job.Machine != must(os.Hostname()) || job.Started.Before(job.Submitted) || job.Ended.Before(job.Started) || job.Result.Tables[0].FilesSkipped != 1 {
			t.Errorf("the job's record is %+v", job)
		}
	})
}

func TestManyOpenANewQueueAtOnce(t *testing.T) {
	for name, address := range map[string]func(testing.TB) string{
		"sqlite":   func(t testing.TB) string { return t.TempDir() + "/odd ?name#.db" },
		"postgres": testenv.Postgres,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fleet{t: t, address: address(t)}
			var openers sync.WaitGroup
			for range 8 {
				openers.Go(func() { must(f.connect().Submit(t.Context(), loadOf("in"))) })
			}
			openers.Wait()
			if jobs := must(f.connect().Jobs(t.Context(), Filter{})); len(jobs) != 8 {
				t.Errorf("%d of 8 jobs are there", len(jobs))
			}
		})
	}
}
