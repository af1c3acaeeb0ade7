//go:build unix

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"
)

func TestChaos(t *testing.T) {
	t.Parallel()
	runChaos(t, 200, 2)
}

func TestSoakChaos(t *testing.T) {
	if os.Getenv("INGEST_SOAK") != "1" {
		t.Skip("set INGEST_SOAK=1")
	}
	runChaos(t, 2000, 10)
}

const (
	chaosWriters   = 8
	chaosRetention = 4 * time.Second
	// A pause may outlast the writer timeout, so that sleepers wake up to find themselves aborted.
	chaosTimeout, longestPause = time.Second, 3 * time.Second
)

// chaos is one table, the processes that work on it, and what they have been told.
type chaos struct {
	t *testing.T
	place
	inputs string

	mutex        sync.Mutex
	running      map[*process]string // by role
	begun        int                 // batches
	acknowledged batchSet
	events       map[string]int
}

// runChaos kills and pauses writers and the designated writer until enough
// commits are acknowledged and every service has run often enough.
func runChaos(t *testing.T, commits, often int) {
	c := &chaos{
		t: t, place: onMinIO(t), inputs: t.TempDir(),
		running: map[*process]string{}, acknowledged: batchSet{}, events: map[string]int{},
	}
	c.createForBatches(t, "retention="+chaosRetention.String(), "writer-timeout="+chaosTimeout.String())

	ctx, stop := context.WithCancel(t.Context())
	var actors sync.WaitGroup
	finish := func() {
		stop()
		actors.Wait()
	}
	defer finish()
	repeat := func(step func()) {
		actors.Go(func() {
			for ctx.Err() == nil && !t.Failed() {
				step()
			}
		})
	}
	for writer := range chaosWriters {
		repeat(func() { c.write(writer) })
	}
	repeat(func() { c.serve(ctx) })
	repeat(func() { c.disturb(&actors) })
	seen := batchSet{}
	repeat(func() { c.read(seen) })

	for deadline := time.Now().Add(time.Duration(commits) * time.Second); !t.Failed(); time.Sleep(2 * time.Second) {
		if len(c.told()) >= commits && slices.Min(c.serviceRuns()) >= often {
			break
		}
		if time.Now().After(deadline) {
			t.Errorf("%d commits; clustering, cleaning and archival ran %v times", len(c.told()), c.serviceRuns())
		}
	}
	finish()
	t.Logf("%d of %d batches acknowledged; clustering, cleaning and archival ran %v times; %v",
		len(c.acknowledged), c.begun, c.serviceRuns(), c.events)
	for _, event := range []string{"writer killed", "writer paused", "services killed", "services paused", "read"} {
		if c.events[event] == 0 {
			t.Errorf("no %s", event)
		}
	}

	c.read(seen)
	t.Run("as left", func(t *testing.T) { c.holds(t, seen.contents(), sqlReaders...) })
	time.Sleep(chaosRetention)
	c.do(t, "services", "--once")
	c.read(seen)
	t.Run("tidied", func(t *testing.T) { c.holds(t, seen.contents(), sqlReaders...) })
	c.do(t, "verify")
}

func (c *chaos) locked(f func()) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	f()
}

func (c *chaos) told() (acknowledged batchSet) {
	c.locked(func() { acknowledged = maps.Clone(c.acknowledged) })
	return acknowledged
}

// expose runs a process where disturb can reach it. Whatever else happens, it must not fail.
func (c *chaos) expose(role string, p *process, started func()) (succeeded bool) {
	if err := p.Start(); err != nil {
		c.t.Error(err)
		return false
	}
	c.locked(func() { c.running[p] = role })
	started()
	code := p.exit()
	c.locked(func() { delete(c.running, p) })
	if code != 0 && code != killed {
		c.t.Error(p)
	}
	return code == 0
}

// write loads one batch. Half of the writers load files, and try again after a
// kill; the others read standard input, which has no name to be known by, and move on.
func (c *chaos) write(writer int) {
	var batch int
	c.locked(func() { batch, c.begun = c.begun, c.begun+1 })
	services := []string{"--services", []string{"auto", "off"}[writer/2%2]}
	if writer%2 == 0 {
		if !c.expose("writer", c.loader(c.t, "-", services...).withInput(batchCSV(batch)), func() {}) {
			return
		}
	} else {
		file := filepath.Join(c.inputs, fmt.Sprintf("%d.csv", batch))
		if err := os.WriteFile(file, []byte(batchCSV(batch)), 0o644); err != nil {
			c.t.Error(err)
		}
		for !c.expose("writer", c.loader(c.t, file, services...), func() {}) {
			if c.t.Failed() {
				return
			}
		}
	}
	c.locked(func() { c.acknowledged[batch] = true })
}

func (c *chaos) serve(ctx context.Context) {
	p := c.ingest(c.t, "services", c.table)
	c.expose("services", p, func() { context.AfterFunc(ctx, func() { _ = p.Process.Kill() }) })
}

// disturb kills or pauses one process. The designated writer gets about a tenth of the blows.
func (c *chaos) disturb(actors *sync.WaitGroup) {
	time.Sleep(rand.N(400 * time.Millisecond))
	c.locked(func() {
		if len(c.running) == 0 {
			return
		}
		victim := slices.Collect(maps.Keys(c.running))[rand.N(len(c.running))]
		// Until the designated writer has had both, it is the one picked.
		for p, role := range c.running {
			if role == "services" && len(c.acknowledged) > 50 && c.events["services killed"]*c.events["services paused"] == 0 {
				victim = p
			}
		}
		if rand.N(2) == 0 {
			_ = victim.Process.Kill()
			c.events[c.running[victim]+" killed"]++
			return
		}
		_ = victim.Process.Signal(syscall.SIGSTOP)
		c.events[c.running[victim]+" paused"]++
		actors.Go(func() {
			time.Sleep(rand.N(longestPause))
			_ = victim.Process.Signal(syscall.SIGCONT)
		})
	})
}

// read checks that the table holds whole batches, each once, among them all
// that were acknowledged or seen before. It adds the new ones to seen.
func (c *chaos) read(seen batchSet) {
	time.Sleep(300 * time.Millisecond)
	due, start, cat := c.told(), time.Now(), c.ingest(c.t, "cat", c.table)
	if cat.exit() != 0 {
		// A reader is promised its files only for the retention time.
		if time.Since(start) < chaosRetention {
			c.t.Error(cat)
		}
		return
	}
	visible, err := wholeBatches(cat.stdout.String())
	if err != nil {
		c.t.Error(err)
		return
	}
	maps.Copy(due, seen)
	if maps.DeleteFunc(due, func(batch int, _ bool) bool { return visible[batch] }); len(due) > 0 {
		c.t.Errorf("batches are missing: %v", slices.Sorted(maps.Keys(due)))
	}
	maps.Copy(seen, visible)
	c.locked(func() { c.events["read"]++ })
}

// serviceRuns returns how often clustering, cleaning and archival have run.
func (c *chaos) serviceRuns() []int {
	actions := map[string]int{}
	for _, entry := range c.log(c.t) {
		actions[entry.Action]++
	}
	return []int{actions["replacecommit"], actions["clean"], len(c.keys(c.t, ".hoodie/archived/"))}
}
