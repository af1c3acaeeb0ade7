package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"ingest/internal/testenv"
)

const backfillFiles = 1000

// worker starts one that may use the table, and the given roots.
func (p place) worker(t *testing.T, queue string, flags ...string) *process {
	return p.ingest(t, append([]string{"worker", "--queue", queue, "--root", p.table}, flags...)...).start(t)
}

func (p place) submitter(t *testing.T, source, queue string, flags ...string) *process {
	return p.loader(t, source, append(flags, "--run-config", "load-balancing", "--queue", queue)...)
}

func drain(t *testing.T, workers []*process) {
	t.Helper()
	for _, worker := range workers {
		// One that has only just started does not handle the signal yet.
		if must(t, worker.Process.Signal(syscall.SIGTERM)); worker.exit() > 0 {
			t.Error(worker)
		}
	}
}

func TestKilledWorkersLeaveEachRowOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		dir, queue := t.TempDir(), filepath.Join(t.TempDir(), "queue.db")
		if p.bucket.Name != "" {
			queue = testenv.Postgres(t)
		}
		for batch := range backfillFiles {
			batchFile(t, dir, batch)
		}
		start := func() *process { return p.worker(t, queue, "--root", dir, "--rescue-after", "5s") }
		workers := []*process{start(), start(), start(), start()}
		config := writeFile(t, t.TempDir(), "run.yaml", "engine: load-balancing\nfiles_per_job: 10\n")
		load := p.loader(t, dir, "--partition-by", "side", "--run-config", config, "--queue", queue)
		must(t, load.Start())
		ended := make(chan int, 1)
		go func() { ended <- load.exit() }()

		parts := func() string {
			list := p.ingest(t, "jobs", "--queue", queue, "--parts-of", "1", "--limit", "1000", "--json")
			list.exit() // it fails until the job has been submitted
			return list.stdout.String()
		}
		var victims []int
		rescued := func() (count int) {
			list := parts()
			for _, pid := range victims {
				count += len(regexp.MustCompile(fmt.Sprintf(`the worker fell silent: [^/ ]*/%d/\w+"`, pid)).FindAllString(list, -1))
			}
			return count
		}
		// The first kills may land in the split. A busy machine may need more before one lands in a part.
		const early, fewest = 4, 24
		for random := rand.New(rand.NewPCG(1, 2)); len(ended) == 0 && (len(victims) < fewest || rescued() == 0); {
			if len(victims) == early {
				eventually(t, "the job is split", func() bool { return strings.Contains(parts(), `"id"`) })
			}
			// Lifetimes grow, so that kills land in every phase on a fast machine or a slow one.
			time.Sleep(time.Duration(random.IntN(50*(len(victims)+1))) * time.Millisecond)
			victim := random.IntN(len(workers))
			must(t, workers[victim].Process.Kill())
			workers[victim].exit()
			victims, workers[victim] = append(victims, workers[victim].Process.Pid), start()
		}
		if <-ended != 0 {
			t.Fatal(load)
		}
		drain(t, workers)
		reports := rescued()
		if t.Logf("%d kills, and %d reports of a part that one cut off", len(victims), reports); reports == 0 {
			t.Error("no worker was killed in a job")
		}
		p.holds(t, firstBatches(backfillFiles).contents(), sqlReaders...)
		p.do(t, "verify")
	})
}

func soakOnMinIO(t *testing.T) place {
	soak(t)
	return onMinIO(t)
}

// upload stores files under in/, and returns that folder's URL.
func (p place) upload(t *testing.T, files int, text func(int) string) string {
	client := p.bucket.Client(t)
	for i := range files {
		body := strings.NewReader(text(i))
		_, err := client.PutObject(t.Context(), p.bucket.Name, fmt.Sprintf("in/%d.csv", i), body, body.Size(), minio.PutObjectOptions{})
		must(t, err)
	}
	return p.bucket.URL("in")
}

// backfill times a load from its submission, on workers that are already waiting.
func (p place) backfill(t *testing.T, source string, count int, flags ...string) (summary, time.Duration) {
	queue := testenv.Postgres(t)
	var workers []*process
	for range count {
		workers = append(workers, p.worker(t, queue, "--root", source))
	}
	defer drain(t, workers)
	eventually(t, "the workers wait", func() bool {
		return strings.Count(p.ingest(t, "jobs", "workers", "--queue", queue, "--json").succeed(t), `"id"`) == count
	})
	started := time.Now()
	return p.submitter(t, source, queue, flags...).summary(t), time.Since(started)
}

func TestSoakFourWorkersOnASlowStore(t *testing.T) {
	const goal = 3.5
	if ratio := speedUp(t, 100*time.Millisecond, time.Second); ratio < goal {
		t.Errorf("the goal is %.1fx", goal)
	}
}

// With input that takes no time to read, listing and claiming are a larger share, and workers collide over claims.
func TestSoakFourWorkersOnTinyFiles(t *testing.T) {
	if speedUp(t, 100*time.Millisecond, 0) < 2 {
		t.Error("workers get in each other's way")
	}
}

// speedUp compares four workers with one, on a store that delays each request, and the reading of each input file.
func speedUp(t *testing.T, delay, reading time.Duration) float64 {
	p := soakOnMinIO(t)
	source := p.upload(t, backfillFiles, batchCSV)
	took := map[int]time.Duration{}
	for _, workers := range []int{1, 4} {
		p.table = p.bucket.URL(fmt.Sprint("table", workers))
		p.createForBatches(t)
		slow, _ := p.through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
			if time.Sleep(delay); strings.HasSuffix(r.URL.Path, ".csv") {
				time.Sleep(reading)
			}
			forward.ServeHTTP(w, r)
		})
		_, took[workers] = slow.backfill(t, source, workers)
		if got := p.batches(t); !maps.Equal(got, firstBatches(backfillFiles)) {
			t.Errorf("%d workers loaded %d of %d files", workers, len(got), backfillFiles)
		}
	}
	ratio := took[1].Seconds() / took[4].Seconds()
	t.Logf("one worker took %v, four %v: %.2fx", took[1], took[4], ratio)
	return ratio
}

// TestSoakRequestsOfABackfill gives the figures of docs/scaling.md.
func TestSoakRequestsOfABackfill(t *testing.T) {
	for name, input := range map[string]struct{ files, rows int }{"small": {backfillFiles, 100}, "large": {16, 1_500_000}} {
		t.Run(name, func(t *testing.T) {
			p, bytes := soakOnMinIO(t), 0
			source := p.upload(t, input.files, func(file int) string {
				random, text := rand.New(rand.NewPCG(1, uint64(file))), []byte("id,customer,amount,day,note\n")
				for row := range input.rows {
					text = fmt.Appendf(text, "%d,%d,%d.%02d,2030-01-%02d,n%x\n",
						file*input.rows+row, random.IntN(100_000), random.IntN(1000), random.IntN(100), 1+random.IntN(28), random.Uint32())
				}
				bytes += len(text)
				return string(text)
			})
			p.do(t, "create", "--schema", "id bigint, customer bigint, amount decimal(9,2), day date, note string")
			var mu sync.Mutex
			counts := map[string]int{}
			counted, _ := p.through(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
				mu.Lock()
				counts[classOf(r)]++
				mu.Unlock()
				forward.ServeHTTP(w, r)
			})
			loaded, _ := counted.backfill(t, source, 4, "--services", "off")
			if loaded.Rows != input.files*input.rows {
				t.Errorf("loaded %d rows of %d", loaded.Rows, input.files*input.rows)
			}
			t.Logf("%d bytes in %d commits", bytes, len(loaded.Commits))
			for _, class := range slices.Sorted(maps.Keys(counts)) {
				t.Logf("%s: %d, %.1f a commit", class, counts[class], float64(counts[class])/float64(len(loaded.Commits)))
			}
		})
	}
}

// classOf sorts requests as S3 limits them: by prefix, and into reads and writes.
func classOf(r *http.Request) string {
	kind, where := "writes", "data"
	if r.Method == http.MethodGet || r.Method == http.MethodHead {
		kind = "reads"
	}
	switch key := r.URL.Path + "/" + r.URL.Query().Get("prefix"); {
	case !strings.Contains(key, "/table/"):
		where = "input"
	case strings.Contains(key, "/claims/"):
		where = "claims"
	case strings.Contains(key, "/.hoodie/"):
		where = "timeline"
	}
	return where + " " + kind
}

func TestACommandDiesWithItsWorker(t *testing.T) {
	t.Parallel()
	p, dir := inFolder(t), t.TempDir()
	queue, beats := filepath.Join(dir, "queue.db"), filepath.Join(dir, "beats")
	file := writeFile(t, dir, "w.yaml", `actions: {beat: {command: {args: [sh, -c, '(for i in $(seq 600); do echo >>`+beats+`; sleep 0.1; done); true']}}}`)
	worker := p.worker(t, queue, "--allow-commands")
	p.ingest(t, "run", file, "--run-config", "load-balancing", "--queue", queue, "--detach").succeed(t)
	size := func() int {
		text, _ := os.ReadFile(beats)
		return len(text)
	}
	eventually(t, "the command runs", func() bool { return size() > 2 })
	must(t, worker.Process.Kill())
	eventually(t, "it has stopped", func() bool {
		before := size()
		time.Sleep(2 * time.Second)
		return size() == before
	})
	if size() == 600 {
		t.Error("the command ran to its end")
	}
}
