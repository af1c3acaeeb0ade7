package e2e

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ingest/internal/testenv"
)

func startAll(t *testing.T, processes []*process) {
	t.Helper()
	for _, p := range processes {
		must(t, p.Start())
	}
}

func TestEightProcessesShareOutLineitem(t *testing.T) {
	t.Parallel()
	p, dir := onMinIO(t), t.TempDir()
	const parts = 24
	generator := filepath.Join(testenv.Tool(t, "python"), "bin", "tpchgen-cli")
	p.prepare(t, generator, "csv", "-s", "0.01", "--tables", "lineitem", "--parts", strconv.Itoa(parts), "-o", dir).succeed(t)
	glob := filepath.Join(dir, "lineitem", "lineitem.*.csv")
	want := duckDB(t, "FROM "+quoted(glob))

	var loads []*process
	for range 8 {
		loads = append(loads, p.loader(t, glob, "--partition-by", "l_shipmode"))
	}
	startAll(t, loads)
	var rows, files int
	for _, load := range loads {
		s := load.summary(t)
		rows, files = rows+s.Rows, files+s.FilesLoaded
	}
	if rows != len(want.Rows) || files != parts {
		t.Errorf("the processes report %d rows of %d files, want %d of %d", rows, files, len(want.Rows), parts)
	}
	p.holds(t, want)
	p.do(t, "verify")
}

// requestTally counts requests by method and by name, with instants and ids left out.
type requestTally struct {
	sync.Mutex
	counts map[string]int
}

var variableParts = regexp.MustCompile(`[^/]*\.parquet|\d{17}`)

func (tally *requestTally) count(w http.ResponseWriter, r *http.Request, forward http.Handler) {
	_, key, _ := strings.Cut(r.URL.Path, "/table/")
	tally.Lock()
	tally.counts[r.Method+" "+variableParts.ReplaceAllString(key, "*")]++
	tally.Unlock()
	forward.ServeHTTP(w, r)
}

func (tally *requestTally) take() map[string]int {
	tally.Lock()
	defer tally.Unlock()
	counts := tally.counts
	tally.counts = map[string]int{}
	return counts
}

func TestCrowdOnANewTable(t *testing.T) {
	t.Parallel()
	const writers, commits, budget = 32, 20, 8
	p, tally := onMinIO(t), requestTally{counts: map[string]int{}}
	counted, _ := p.through(t, tally.count)

	// Each appender creates or opens the table, commits once, prints a line and waits for its input to end.
	var appenders []*process
	var gates []io.Closer
	var outputs []io.Reader
	for writer := range writers {
		appender := counted.appender(t, commits, "-services=off", "-writer", strconv.Itoa(writer))
		appender.Stdout = nil
		gate, err := appender.StdinPipe()
		must(t, err)
		output, err := appender.StdoutPipe()
		must(t, err)
		appenders, gates, outputs = append(appenders, appender), append(gates, gate), append(outputs, output)
	}
	startAll(t, appenders)
	for i, output := range outputs {
		if !bufio.NewScanner(output).Scan() {
			appenders[i].succeed(t)
		}
	}
	opening := tally.take()
	for _, gate := range gates {
		must(t, gate.Close())
	}
	for _, appender := range appenders {
		appender.succeed(t)
	}
	steady := tally.take()
	t.Logf("creating the table, and a commit each: %v\nthe other commits: %v", opening, steady)

	const later = writers * (commits - 1)
	total := 0
	for request, count := range steady {
		if !strings.Contains(request, ".heartbeat/") {
			total += count
		}
	}
	// Writers that start in the same millisecond race for an instant, and the losers ask again.
	// A loser may have begun its upload meanwhile: a start, a part and an abort.
	const perLostRace = 4
	// A commit that was begun ahead, for a call that came late or never, costs three requests, and three to withdraw it.
	const perWithdrawal = 6
	withdrawn := steady["DELETE .hoodie/*.commit.requested"]
	lostRaces := steady["PUT .hoodie/*.commit.requested"] - later - withdrawn
	if total > budget*later+perLostRace*lostRaces+perWithdrawal*withdrawn || lostRaces < 0 || lostRaces > later/4 || withdrawn > later/10 {
		t.Errorf("%d commits took %d requests, %d of them lost races; the budget is %d each", later, total, lostRaces, budget)
	}
	// A lock would be an object that writers share; all they may write is named after their own instant.
	for request := range steady {
		if !strings.HasPrefix(request, "GET ") && !strings.Contains(request, "*") {
			t.Errorf("a commit wrote to a shared object: %s", request)
		}
	}
	for request := range opening {
		if strings.Contains(request, "lock") {
			t.Errorf("a lock call: %s", request)
		}
	}

	want := contents{Types: types{"writer": "bigint", "batch": "bigint", "n": "bigint"}}
	for i := range writers * commits {
		want.Rows = append(want.Rows, row{"writer": i / commits, "batch": i % commits, "n": 0})
	}
	p.holds(t, want)
}

func TestKilledLoadersLeaveEachFileOnce(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		const files, loaders, killsEach = 1000, 8, 6
		dir := t.TempDir()
		for batch := range files {
			batchFile(t, dir, batch)
		}
		var kills atomic.Int64
		var running sync.WaitGroup
		for range loaders {
			running.Go(func() {
				for attempt := 0; ; attempt++ {
					load := p.loader(t, filepath.Join(dir, "*.csv"), "--partition-by", "side", "--commit-every", "1KB")
					if err := load.Start(); err != nil {
						t.Error(err)
						return
					}
					if attempt < killsEach {
						// Lifetimes double, so that kills land in every phase on a fast machine or a slow one.
						time.AfterFunc(rand.N(50*time.Millisecond<<attempt), func() { _ = load.Process.Kill() })
					}
					if code := load.exit(); code != killed || attempt >= killsEach {
						if code != 0 {
							t.Error(load)
						}
						return
					}
					kills.Add(1)
				}
			})
		}
		running.Wait()
		if t.Logf("%d kills", kills.Load()); kills.Load() < loaders {
			t.Error("too few processes were killed to show anything")
		}
		p.holds(t, firstBatches(files).contents(), sqlReaders...)
		p.do(t, "verify")
	})
}
