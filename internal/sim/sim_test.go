package sim

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

var (
	firstSeed     = flag.Uint64("first", 0, "the first seed to run")
	seedCount     = flag.Uint64("seeds", 0, "how many seeds to run, instead of the test's own number")
	maxFailures   = flag.Int("failures", 1, "how many seeds may fail before the run stops")
	wrongDataOnly = flag.Bool("wrong-data-only", false, "pass over errors and leftovers that harm no row")
	onlyPlot      = flag.String("plot", "", "give every seed the weather of this plot")
	traceRuns     = flag.Bool("steps", false, "print every step")
)

// simulate runs one seed.
func simulate(t *testing.T, seed uint64, log func(string)) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed, log)
		rng := w.rng
		m := mix{keys: rng.IntN(3) == 0, columns: rng.IntN(3) == 0, edits: rng.IntN(3) == 0}
		w.trace("seed %d: %+v, %+v", seed, w.weather, m)

		writers := 2 + rng.IntN(2)
		if m.edits {
			writers = 1
			for i, provider := 0, pick(rng, "storage", "none"); i < 2; i++ {
				w.spawn(fmt.Sprint("editor", i), false, editor(2+rng.IntN(2), provider))
			}
			if rng.IntN(4) == 0 {
				w.spawn("saver", false, saver)
			}
		}
		for i := range writers {
			w.spawn(fmt.Sprint("writer", i), false, writer(2+rng.IntN(2), m, rng.IntN(8) == 0))
		}
		if rng.IntN(4) == 0 || w.weather.streams {
			w.spawn("streamer", false, streamer(5+rng.IntN(3), m))
		}
		w.spawn("service0", false, designated(3+rng.IntN(4)))
		if rng.IntN(3) == 0 {
			w.spawn("service1", false, designated(3+rng.IntN(4)))
		} else {
			w.spawn("keeper", true, keeper)
		}
		if w.weather.followed {
			w.spawn("reader", false, follower(4))
		}
		if rng.IntN(5) == 0 && !m.edits { // an append does wait for a change of type
			w.spawn("loner", true, loner)
		}
		w.slowQueries(3)
		if w.run(); w.failure == nil {
			w.spawn("healer", true, healer(m))
			w.run()
		}
	})
	return w
}

// runSeeds returns how often each thing happened.
func runSeeds(t *testing.T, count uint64) map[string]int {
	// One goroutine runs at a time anyway, and handing over costs least on one core.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	if *seedCount > 0 {
		count = *seedCount
	}
	var log func(string)
	if *traceRuns {
		log = func(line string) { fmt.Println(line) }
	}
	counts, failures := map[string]int{}, 0
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		w := simulate(t, seed, log)
		if w.failure != nil {
			t.Errorf("seed %d breaks a promise at %v\nreplay: go test ./internal/sim -run TestSeeds -first %d -seeds 1 -steps", seed, w.failure, seed)
			if failures++; failures == *maxFailures {
				t.FailNow()
			}
		}
		for what, n := range w.counts {
			counts[what] += n
		}
		counts["step"] += w.steps
	}
	t.Logf("%d seeds pass", int(count)-failures)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%10d %s", counts[what], what)
	}
	return counts
}

func TestSeeds(t *testing.T) {
	counts := runSeeds(t, 200)
	if *seedCount > 0 {
		return
	}
	// A simulation in which little happens would pass too.
	for _, what := range append(faultNames[1:], "slow copy", "acknowledged commit", "failed commit", "unknown outcome",
		"decision before its bytes", "lost claim", "lone append", "snapshot", "past snapshot", "finished for another", "aborted for another",
		"clustered file", "cleaned file", "archived instant", "dropped upload",
		"upsert", "delete", "insert", "overwrite", "overwrite_table", "retype", "savepoint", "lock taken from a sleeper") {
		if counts[what] < 3 {
			t.Errorf("%q happened only %d times", what, counts[what])
		}
	}
}

func soak(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
}

func TestSoakSeeds(t *testing.T) {
	soak(t)
	runSeeds(t, 100_000)
}

// This runs on every core, where goroutines that the world did not order would race.
func TestOneSeedGivesOneTrace(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+max(*seedCount, 15); seed++ {
		var traces [2][]string
		for i := range traces {
			simulate(t, seed, func(line string) { traces[i] = append(traces[i], line) })
		}
		for i := range max(len(traces[0]), len(traces[1])) {
			if i == len(traces[0]) || i == len(traces[1]) || traces[0][i] != traces[1][i] {
				last := func(trace []string) string { return strings.Join(trace[max(0, i-5):min(i+1, len(trace))], "\n") }
				t.Fatalf("seed %d ran as\n%s\nand as\n%s", seed, last(traces[0]), last(traces[1]))
			}
		}
	}
}
