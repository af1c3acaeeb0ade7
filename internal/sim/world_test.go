package sim

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"ingest/internal/storage/storetest"
)

// maxSteps is far above what any run needs, so reaching it means that somebody waits for ever.
const maxSteps = 50_000

// world runs processes against one store, one step at a time, on the fake clock of a synctest bubble.
// Each step wakes one goroutine, so the order of all that touches the store or the seed is the world's choice.
type world struct {
	seed    uint64
	rng     *rand.Rand
	weather weather
	store   *storetest.Memory
	model   *model
	start   time.Time
	steps   int
	log     func(line string) // nil unless the run is traced
	counts  map[string]int    // of what happened, to show that the runs reach it

	processes  []*process
	queue      []*step
	ambushes   []ambush
	solo       *process // if set, everybody else stands still
	lockHolder *process // the last to have taken it
	failure    error

	mu      sync.Mutex // guards arrived and crashed, which a goroutine woken by its own timer uses
	arrived []*step
}

// step is one thing that can happen next: a request, the end of a sleep, or an act of the store itself.
type step struct {
	at time.Time

	process *process
	ctx     context.Context
	request storetest.Request
	sleep   time.Duration // if the request is empty
	send    func() error
	reply   chan error
	landed  bool // and its process paused before reading the result
	result  error

	act func()
}

func newWorld(seed uint64, log func(string)) *world {
	w := &world{
		seed: seed, rng: rand.New(rand.NewPCG(seed, 0)), store: storetest.NewMemory(),
		start: time.Now(), log: log, counts: map[string]int{},
	}
	w.weather = newWeather(w.rng)
	w.store.Clock = func() time.Time { return time.Now().Truncate(w.weather.timeGrain) }
	w.model = newModel(w.store)
	return w
}

func (w *world) trace(format string, args ...any) {
	if w.log != nil {
		w.log(fmt.Sprintf("%5d %10.3f ", w.steps, time.Since(w.start).Seconds()) + fmt.Sprintf(format, args...))
	}
}

// check keeps the first broken promise.
func (w *world) check(err error) {
	if err != nil && w.failure == nil {
		w.failure = fmt.Errorf("step %d: %w", w.steps, err)
		w.trace("BROKEN: %v", err)
	}
}

// park hands a goroutine's next step to the world, and waits for its turn.
func (w *world) park(s *step) error {
	s.reply = make(chan error, 1)
	w.mu.Lock()
	if s.process.crashed {
		w.mu.Unlock()
		return errCrashed
	}
	w.arrived = append(w.arrived, s)
	w.mu.Unlock()
	return <-s.reply
}

func (w *world) after(delay time.Duration, act func()) {
	w.queue = append(w.queue, &step{at: time.Now().Add(delay), act: act})
}

// run takes steps until every process has ended, or a promise is broken.
func (w *world) run() {
	for {
		synctest.Wait()
		w.admit()
		w.check(w.model.checkPromises())
		if w.steps++; w.steps > maxSteps {
			w.check(fmt.Errorf("the run does not end"))
		}
		if w.failure != nil || len(w.queue) == 0 {
			break
		}
		s, at := w.next()
		if wait := time.Until(at); wait > 0 {
			time.Sleep(wait)
			synctest.Wait() // for timers of the code under test
		}
		w.take(s)
	}
	for _, p := range w.processes {
		if !p.ended && !p.crashed {
			w.check(fmt.Errorf("%s is stuck", p.name))
			w.crash(p)
			synctest.Wait()
		}
	}
	w.queue = nil
}

// admit schedules the new steps. Goroutines that one step started arrive in any order, so they are sorted first.
func (w *world) admit() {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortFunc(w.arrived, func(a, b *step) int {
		return cmp.Or(cmp.Compare(a.process.name, b.process.name), cmp.Compare(a.request.Op, b.request.Op), cmp.Compare(a.request.Key, b.request.Key), cmp.Compare(a.sleep, b.sleep))
	})
	for _, s := range w.arrived {
		s.at = time.Now().Add(w.delay(s))
		w.queue = append(w.queue, s)
	}
	w.arrived = w.arrived[:0]
}

// next removes the earliest step from the queue.
func (w *world) next() (*step, time.Time) {
	first, firstAt := -1, time.Time{}
	for i, s := range w.queue {
		at := s.at
		if p := s.process; p != nil {
			if w.solo != nil && w.solo != p {
				continue
			}
			if s.ctx.Err() != nil {
				at = time.Now()
			}
			if p.pausedUntil.After(at) {
				at = p.pausedUntil
			}
		}
		if first < 0 || at.Before(firstAt) {
			first, firstAt = i, at
		}
	}
	s := w.queue[first]
	w.queue = slices.Delete(w.queue, first, first+1)
	return s, firstAt
}

func (w *world) take(s *step) {
	switch {
	case s.act != nil:
		s.act()
	case s.landed:
		s.reply <- s.result
	case s.request.Op == "":
		s.reply <- s.ctx.Err()
	default:
		w.serve(s)
	}
}

// land lets a request take effect.
func (w *world) land(s *step, note string) error {
	err := s.send()
	w.model.stale = w.model.stale || changesTable(s.request)
	if w.log != nil {
		w.trace("%-9s %s%s: %s", s.process.name, s.request, note, brief(err))
	}
	if s.request.Op == storetest.Create && strings.Contains(s.request.Key, "/outcome/") && slices.ContainsFunc(w.queue, func(other *step) bool {
		return other.process == s.process && other.request.Op == storetest.Finish && strings.Contains(other.request.Key, path.Base(s.request.Key))
	}) {
		w.counts["decision before its bytes"]++
	}
	w.spring(s)
	return err
}

// crash ends a process at once. Its goroutines unwind without touching anything, but what it has sent may still land.
func (w *world) crash(p *process) {
	w.trace("%-9s crashes", p.name)
	w.mu.Lock()
	p.crashed = true
	w.mu.Unlock()
	p.cancel()
	var parked []*step
	w.queue = slices.DeleteFunc(w.queue, func(s *step) bool {
		if s.process == p {
			parked = append(parked, s)
		}
		return s.process == p
	})
	for _, s := range parked {
		w.maybeLandLate(s)
		s.reply <- errCrashed
	}
}
