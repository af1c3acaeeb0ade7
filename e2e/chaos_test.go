package e2e

import (
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	chaosRetention = 4 * time.Second
	// A pause may outlast the writer timeout, so that sleepers wake up to find themselves aborted.
	chaosTimeout, longestPause = 2 * time.Second, 4 * time.Second
)

var chaosSettings = []string{"retention=" + chaosRetention.String(), "writer-timeout=" + chaosTimeout.String()}

// chaos kills and pauses the processes that work on one table.
type chaos struct {
	t *testing.T
	place
	commits atomic.Int64 // that were acknowledged
	pace    atomic.Int64 // how long the last undisturbed writer took

	mutex  sync.Mutex
	events map[string]int
}

func newChaos(t *testing.T) *chaos {
	return &chaos{t: t, place: onMinIO(t), events: map[string]int{}}
}

func soak(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
}

func (c *chaos) note(event string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.events[event]++
}

// run repeats each actor beside a designated writer, until enough commits are acknowledged,
// each service has run often enough, and each kind of process has had each kind of blow.
func (c *chaos) run(commits, often int, actors ...func()) {
	ctx, stop := context.WithCancel(c.t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	for _, act := range append(actors, func() { c.serve(ctx) }) {
		running.Go(func() {
			for ctx.Err() == nil && !c.t.Failed() {
				act()
			}
		})
	}
	deadline := time.Now().Add(5*time.Minute + time.Duration(commits)*time.Second)
	for !c.t.Failed() && (int(c.commits.Load()) < commits || !c.hadEveryBlow() || slices.Min(c.serviceRuns()) < often) {
		if time.Sleep(time.Second); time.Now().After(deadline) {
			c.t.Error("too little happened")
		}
	}
	stop()
	running.Wait()
	c.t.Logf("%d commits; clustering, cleaning and archival ran %v times; %v", c.commits.Load(), c.serviceRuns(), c.events)
}

func (c *chaos) hadEveryBlow() bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	return min(c.events["writer killed"], c.events["writer paused"], c.events["services killed"], c.events["services paused"]) > 0
}

func (c *chaos) serviceRuns() []int {
	actions, archivals := map[string]int{}, 0
	for _, entry := range c.log(c.t) {
		actions[strings.ToLower(entry.Operation)]++
		actions[entry.Action]++
	}
	// Each archival writes the next file, .commits_.archive.N_1-0-1, and may merge earlier ones into it.
	for _, key := range c.keys(c.t, ".hoodie/archived/") {
		number, _ := strconv.Atoi(strings.TrimSuffix(key[strings.LastIndex(key, ".")+1:], "_1-0-1"))
		archivals = max(archivals, number)
	}
	return []int{actions["cluster"], actions["clean"], archivals}
}

func (c *chaos) kill(role string, p *process) {
	if p.Process.Kill() == nil {
		c.note(role + " killed")
	}
}

func (c *chaos) pause(role string, p *process) {
	if p.Process.Signal(syscall.SIGSTOP) == nil {
		c.note(role + " paused")
		time.Sleep(rand.N(longestPause))
		_ = p.Process.Signal(syscall.SIGCONT)
	}
}

// attempt runs a writer, which may be killed or paused at any point of its life, but must not fail.
func (c *chaos) attempt(p *process) (acknowledged bool) {
	start, lot := time.Now(), rand.N(10)
	if err := p.Start(); err != nil {
		c.t.Error(err)
		return false
	}
	switch moment := rand.N(time.Duration(c.pace.Load() + 1)); lot {
	case 0, 1:
		time.AfterFunc(moment, func() { c.kill("writer", p) })
	case 2:
		time.AfterFunc(moment, func() { c.pause("writer", p) })
	}
	code := p.exit()
	if code != 0 && code != killed {
		c.t.Error(p)
	}
	if code != 0 {
		return false
	}
	if c.commits.Add(1); lot > 2 {
		c.pace.Store(int64(time.Since(start)))
	}
	return true
}

// insist starts a writer again until it gets through.
func (c *chaos) insist(writer func() *process) {
	for !c.attempt(writer()) && !c.t.Failed() {
	}
}

// serve is one life of a designated writer: it works, is paused, works again, and is killed.
func (c *chaos) serve(ctx context.Context) {
	p := c.ingest(c.t, "services", c.table)
	if err := p.Start(); err != nil {
		c.t.Error(err)
		return
	}
	for _, blow := range []func(string, *process){c.pause, c.kill} {
		select {
		case <-time.After(rand.N(8 * time.Second)):
			blow("services", p)
		case <-ctx.Done():
			_ = p.Process.Kill()
		}
	}
	if p.exit() != killed {
		c.t.Error(p)
	}
}

// cat returns the table's rows as CSV, unless it was too slow: a reader is promised its files only for the retention time.
func (c *chaos) cat(flags ...string) (output string, ok bool) {
	start, cat := time.Now(), c.ingest(c.t, append([]string{"cat", c.table}, flags...)...)
	if cat.exit() == 0 {
		c.note("read")
		return cat.stdout.String(), true
	}
	if c.note("slow read"); time.Since(start) < chaosRetention {
		c.t.Error(cat)
	}
	return "", false
}

// judge has every reader check the table as the last blow left it, and again once it is tidied.
func (c *chaos) judge(want func() contents) {
	c.t.Run("as left", func(t *testing.T) { c.holds(t, want(), sqlReaders...) })
	c.do(c.t, "services", "--once")
	c.t.Run("tidied", func(t *testing.T) { c.holds(t, want(), sqlReaders...) })
	c.do(c.t, "verify")
}
