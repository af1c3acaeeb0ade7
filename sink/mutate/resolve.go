package mutate

import (
	"bytes"
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"ingest/internal/batch"
)

// contest is all the rows of one key.
type contest struct {
	latest, latestStored entry
	inputs, stored       int64
}

// inputWins reports whether the input has the last word. It does on a tie.
func (c *contest) inputWins() bool {
	return c.stored == 0 || bytes.Compare(c.latest.order, c.latestStored.order) >= 0
}

// resolver decides the buckets of one goroutine.
type resolver struct {
	*matching
	inputData, storedData []byte
	keys                  batch.KeySet
	contests              []contest
	ids                   []int32 // the key of each entry; only those of the input have a contest
	counts                Counts
}

// resolve sets the fate of every input row, and of the stored rows that have their keys.
func (k *matching) resolve(ctx context.Context) error {
	if err := k.findStored(ctx); err != nil {
		return err
	}
	const maxWorkers, keysPerWorker = 4, 100_000
	resolvers := make([]resolver, min(int64(runtime.GOMAXPROCS(0)), maxWorkers, 1+k.input.count/keysPerWorker))
	var workers errgroup.Group
	for w := range resolvers {
		resolvers[w].matching = k
		workers.Go(func() (err error) {
			for i := w; i < bucketCount && err == nil; i += len(resolvers) {
				if err = context.Cause(ctx); err == nil {
					err = resolvers[w].resolveBucket(i)
				}
			}
			return err
		})
	}
	err := workers.Wait()
	for _, r := range resolvers {
		k.counts = Counts{Inserted: k.counts.Inserted + r.counts.Inserted, Updated: k.counts.Updated + r.counts.Updated,
			Deleted: k.counts.Deleted + r.counts.Deleted, Ignored: k.counts.Ignored + r.counts.Ignored}
	}
	return err
}

func (r *resolver) resolveBucket(i int) (err error) {
	if r.inputData, err = r.input.read(i, r.inputData); err != nil || len(r.inputData) == 0 {
		return err
	}
	if r.storedData, err = r.stored.read(i, r.storedData); err != nil {
		return err
	}
	r.gather()
	next := r.ids
	for e := range entries(r.inputData) {
		r.batches[e.unit].fates.set(int64(e.row), r.inputFate(&r.contests[next[0]], e))
		next = next[1:]
	}
	for e := range entries(r.storedData) {
		if int(next[0]) < len(r.contests) {
			r.edits[e.unit].fates.set(int64(e.row), r.storedFate(&r.contests[next[0]], e))
		}
		next = next[1:]
	}
	for i := range r.contests {
		r.count(&r.contests[i])
	}
	return nil
}

// gather finds the latest input row and the latest stored row of each key.
func (r *resolver) gather() {
	r.keys.Reset()
	r.contests, r.ids = r.contests[:0], r.ids[:0]
	for e := range entries(r.inputData) {
		id := r.keys.Add(e.key)
		if r.ids = append(r.ids, id); int(id) == len(r.contests) {
			r.contests = append(r.contests, contest{latest: *e})
		} else if c := &r.contests[id]; e.follows(&c.latest) {
			c.latest = *e
		}
		r.contests[id].inputs++
	}
	for e := range entries(r.storedData) {
		id := r.keys.Add(e.key)
		if r.ids = append(r.ids, id); int(id) >= len(r.contests) {
			continue
		}
		c := &r.contests[id]
		if c.stored++; c.stored == 1 || e.follows(&c.latestStored) {
			c.latestStored = *e
		}
	}
}

// merges reports whether the key's new row is made of several.
func (r *resolver) merges(c *contest) bool {
	return c.inputs+c.stored > 1 && r.batches[c.latest.unit].partial && !c.latest.deletes && c.inputWins()
}

func (r *resolver) inputFate(c *contest, e *entry) fate {
	switch {
	case r.merges(c):
		return merge
	case e.unit == c.latest.unit && e.row == c.latest.row && !e.deletes && c.inputWins():
		return keep
	}
	return drop
}

func (r *resolver) storedFate(c *contest, e *entry) fate {
	switch {
	case e.unit != c.latestStored.unit || e.row != c.latestStored.row: // a second copy, which a bulk insert left
		return drop
	case !c.inputWins():
		return keep
	case r.merges(c):
		return merge
	}
	return drop
}

func (r *resolver) count(c *contest) {
	r.counts.Ignored += c.inputs - 1
	r.counts.Deleted += max(c.stored-1, 0)
	switch {
	case !c.inputWins() || c.latest.deletes && c.stored == 0:
		r.counts.Ignored++
	case c.latest.deletes:
		r.counts.Deleted++
	case c.stored > 0:
		r.counts.Updated++
	default:
		r.counts.Inserted++
	}
}
