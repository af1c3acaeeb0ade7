package e2e

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestChaosOfAppends(t *testing.T) {
	t.Parallel()
	chaosOfAppends(t, 150, 2)
}

func TestSoakChaosOfAppends(t *testing.T) {
	soak(t)
	chaosOfAppends(t, 2000, 10)
}

func chaosOfAppends(t *testing.T, commits, often int) {
	c, inputs := newChaos(t), t.TempDir()
	c.createForBatches(t, chaosSettings...)
	var begun atomic.Int64
	var due sync.Map // the batches that were acknowledged, or seen in the table

	// Half of the writers load files, and try again after a kill. The others
	// read standard input, which has no name to be known by, and move on.
	var actors []func()
	for writer := range 8 {
		services := []string{"auto", "off"}[writer/2%2]
		actors = append(actors, func() {
			batch := int(begun.Add(1))
			if writer%2 == 0 {
				file := batchFile(t, inputs, batch)
				c.insist(func() *process { return c.loader(t, file, "--services", services) })
			} else if !c.attempt(c.loader(t, "-", "--services", services).withInput(batchCSV(batch))) {
				return
			}
			due.Store(batch, true)
		})
	}

	read := func() (visible batchSet, ok bool) {
		missing := batchSet{}
		for batch := range due.Range {
			missing[batch.(int)] = true
		}
		output, ok := c.cat()
		visible, err := wholeBatches(output)
		if err != nil {
			t.Error(err)
		}
		for batch := range visible {
			due.Store(batch, true)
			delete(missing, batch)
		}
		if ok && err == nil && len(missing) > 0 {
			t.Errorf("batches are missing: %v", slices.Sorted(maps.Keys(missing)))
		}
		return visible, ok
	}
	c.run(commits, often, append(actors, func() {
		time.Sleep(500 * time.Millisecond)
		read()
	})...)
	c.judge(func() contents {
		var visible batchSet
		eventually(t, "a read is quick enough", func() (ok bool) {
			visible, ok = read()
			return ok
		})
		return visible.contents()
	})
}
