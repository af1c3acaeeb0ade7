package sim

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"ingest/commitlog"
	"ingest/internal/storage"
	"ingest/internal/storage/storetest"
)

// process is one simulated ingest, and its view of the store.
type process struct {
	*storetest.Faulty
	world    *world
	name     string
	rng      *rand.Rand // for its script; the code under test has its own
	options  commitlog.Options
	ctx      context.Context
	cancel   context.CancelFunc
	skew     time.Duration
	slowness float64
	immune   bool
	steady   bool // its requests take about the same time, so that its pace can be guessed

	pausedUntil    time.Time
	unanswered     int // requests that an outage has yet to swallow
	aftershocks    int // requests that are likelier to meet a fault
	crashed, ended bool
}

// spawn starts a process. An immune one meets no fault of its own, and has a true clock.
func (w *world) spawn(name string, immune bool, script func(*process)) {
	p := &process{
		world: w, name: name, immune: immune, slowness: pick(w.rng, 0.3, 1, 1, 4),
		rng: rand.New(rand.NewPCG(w.rng.Uint64(), 0)),
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.Faulty = storetest.NewFaulty(slowCopier{w.store, p}, func(ctx context.Context, request storetest.Request, send func() error) error {
		return w.park(&step{process: p, ctx: ctx, request: request, send: send})
	})
	if w.weather.skewed && !immune {
		p.skew = time.Duration((2*w.rng.Float64() - 1) * float64(pick(w.rng, 10*time.Millisecond, time.Second, maxSkew)))
	}
	p.options = commitlog.Options{
		Process: commitlog.Process{Host: name, PID: len(w.processes) + 1}, Dead: p.takesForDead, Sleep: p.sleep,
		Random: rand.NewPCG(w.rng.Uint64(), 0).Uint64, Parallel: pick(w.rng, 1, 32),
	}
	w.processes = append(w.processes, p)
	w.after(0, func() {
		go func() {
			script(p)
			p.ended = true
			p.cancel()
		}()
	})
}

func (p *process) takesForDead(other commitlog.Process) bool {
	w := p.world
	ghost := w.weather.seesGhosts && !p.immune && w.steps%3 == 0 && other != p.options.Process
	return ghost || w.weather.knowsDeath && w.processes[other.PID-1].crashed
}

func (p *process) sleep(ctx context.Context, d time.Duration) error {
	if d == lapsedLease/3 { // renewing such a lease on time would take up the whole run
		d = beat
	}
	return p.world.park(&step{process: p, ctx: ctx, sleep: max(d, 0)})
}

// rest waits for one of the next beats, and reports whether the process still lives.
func (p *process) rest(most int) bool {
	return p.sleep(p.ctx, p.world.untilBeat(p.rng.IntN(most))) == nil && !p.crashed
}

// errBroken marks what a script finds wrong with the answers of the code under test.
var errBroken = errors.New("wrong result")

func broken(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", errBroken, err)
}

// succeeded judges the result of a call. Any error must come of an injected fault, or be one of expected.
func (p *process) succeeded(what string, err error, expected ...error) bool {
	if p.crashed {
		return false
	}
	if err == nil {
		return true
	}
	p.world.trace("%-9s %s fails: %v", p.name, what, err)
	expected = append(expected, storetest.ErrUnclear, errDenied, context.DeadlineExceeded)
	if errors.Is(err, errBroken) {
		p.world.check(fmt.Errorf("%s: %s: %w", p.name, what, err))
	} else if !*wrongDataOnly && !slices.ContainsFunc(expected, func(known error) bool { return errors.Is(err, known) }) {
		p.world.check(fmt.Errorf("%s: %s fails through no fault of the store: %w", p.name, what, err))
	}
	return false
}

func (p *process) Now() time.Time {
	if p.world.weather.frozen && !p.immune {
		return time.Now().Truncate(beat).Add(p.skew)
	}
	return time.Now().Add(p.skew)
}

// List may use short pages, as a long timeline is not listed at one moment either.
func (p *process) List(ctx context.Context, opts storage.ListOptions) iter.Seq2[storage.Info, error] {
	return p.ListPages(ctx, opts, p.world.weather.pageSize)
}

// Delete takes two steps, as a store removes the keys of one request in no order, and may stop halfway.
func (p *process) Delete(ctx context.Context, keys ...string) error {
	var halves [2][]string
	for _, key := range keys {
		half := xxh3.HashStringSeed(key, p.world.seed) % 2
		halves[half] = append(halves[half], key)
	}
	if err := p.Faulty.Delete(ctx, halves[0]...); err != nil {
		return err
	}
	return p.Faulty.Delete(ctx, halves[1]...)
}

// slowCopier is a store whose copies may write their target up to the grace time after reading their source.
type slowCopier struct {
	*storetest.Memory
	process *process
}

func (s slowCopier) Copy(ctx context.Context, from string, version storage.Version, to string) error {
	w := s.process.world
	if s.process.immune || w.rng.Float64() >= w.weather.slowCopies {
		return s.Memory.Copy(ctx, from, version, to)
	}
	data, info, err := s.Get(ctx, from)
	if err != nil || info.Version != version {
		return s.Memory.Copy(ctx, from, version, to)
	}
	w.counts["slow copy"]++
	w.after(time.Duration(w.rng.Int64N(int64(grace))), func() {
		w.trace("the copy to %s lands", to)
		w.check(s.Put(ctx, to, data))
		w.model.stale = true
	})
	return storetest.ErrUnclear
}
