package e2e

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"
)

// The times are logged, not judged.
func TestSoakCommandsAfterFiftyThousandCommits(t *testing.T) {
	soak(t)
	var tables [2]place
	var objects [2]int
	for i, commits := range []int{100, 50_000} {
		p := inFolder(t)
		p.do(t, "create", "retention=1s")
		for left := commits; left > 0; left -= 10_000 {
			p.appender(t, min(left, 10_000)).succeed(t)
		}
		for range 3 {
			time.Sleep(2 * time.Second)
			p.do(t, "services", "--once")
		}
		if got := p.do(t, "cat", "--count"); got != fmt.Sprintln(commits) {
			t.Fatalf("%d commits left %s rows", commits, got)
		}
		must(t, filepath.WalkDir(filepath.Join(p.table, ".hoodie"), func(string, fs.DirEntry, error) error { objects[i]++; return nil }))
		tables[i] = p
	}
	if t.Logf("objects under .hoodie: %v", objects); objects[1] > objects[0]+20 {
		t.Error("they grew with history")
	}

	syscall.Sync()
	// The two tables take turns, so that other work on the machine slows both alike.
	timeBoth := func(name string, command func(place) *process) {
		var took [2][]time.Duration
		for i := range 200 {
			proc, start := command(tables[i%2]), time.Now()
			proc.succeed(t)
			took[i%2] = append(took[i%2], time.Since(start))
		}
		young, old := slices.Sorted(slices.Values(took[0]))[50], slices.Sorted(slices.Values(took[1]))[50]
		t.Logf("median %s: %s after 100 commits, %s after 50,000: %.2fx", name, young, old, float64(old)/float64(young))
	}
	timeBoth("status", func(p place) *process { return p.ingest(t, "status", p.table) })
	timeBoth("load", func(p place) *process {
		return p.loader(t, "-", "--services=off").withInput("writer,batch,n\n1,1,1\n")
	})
}
