package sim

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"ingest/internal/storage/storetest"
)

// The times of the simulated table.
const (
	// beat is the rhythm in which processes start their work and wake up, so that they meet.
	beat          = 4 * time.Second
	grace         = time.Second
	writerTimeout = 5 * time.Second
	maxSkew       = 30 * time.Second
)

// weather is what one seed makes of the world. Each seed leaves out some faults and dwells on some
// requests, which reaches rare states far sooner than an even spread.
type weather struct {
	faults      []fault
	rate        float64
	targets     []pattern
	targetRate  float64
	triggers    []pattern // what sleepers wait for
	slowCopies  float64
	latency     time.Duration
	timeGrain   time.Duration
	pageSize    int
	skewed      bool
	frozen      bool // clocks move only at each beat, so instants collide
	knowsDeath  bool // a process can tell that another has crashed
	seesGhosts  bool // and sometimes takes a live one for dead
	leaseless   bool // every lease has lapsed, so all services run at once
	clusters    bool
	keepCommits int
	retention   time.Duration
	badInput    float64 // the share of loads that give up after staging
	followed    bool    // there is a reader
	streams     bool    // a writer surely appends in a burst
}

// pattern selects requests by their kind and a part of their key.
type pattern storetest.Request

func (p pattern) matches(request storetest.Request) bool {
	return p.Op == request.Op && strings.Contains(request.Key, p.Key)
}

// Patterns are repeated to be drawn more often.
var (
	targets = []pattern{
		{storetest.Create, ".requested"}, {storetest.Create, ".requested"},
		{storetest.Create, "/outcome/"}, {storetest.Create, "/outcome/"}, {storetest.Create, "/outcome/"},
		{storetest.Copy, ""}, {storetest.Copy, ""}, {storetest.Reveal, ""}, {storetest.Reveal, ""}, {storetest.Finish, ""},
		{storetest.Get, "/head"}, {storetest.Swap, "/head"}, {storetest.List, ".hoodie/"}, {storetest.List, ""},
		{storetest.Delete, ""}, {storetest.Delete, ".requested"}, {storetest.Stat, ""}, {storetest.Put, ""},
		{storetest.Get, "/claims/"}, {storetest.Swap, "/claims/"}, {storetest.Create, "/archived/"}, {storetest.Stage, ""},
	}
	triggers = []pattern{
		{storetest.List, ".hoodie/"}, {storetest.List, ".hoodie/"}, {storetest.Swap, "/head"}, {storetest.Swap, "/head"},
		{storetest.Get, "/head"}, {storetest.Create, "/outcome/"}, {storetest.Create, "/outcome/"}, {storetest.Create, ".requested"},
		{storetest.Reveal, ""}, {storetest.Copy, ""}, {storetest.Delete, ""},
	}
)

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func newWeather(rng *rand.Rand) weather {
	w := weather{
		rate:        pick(rng, 0, 0.003, 0.015),
		targets:     []pattern{pick(rng, targets...), pick(rng, targets...)},
		targetRate:  pick(rng, 0.1, 0.25, 0.5),
		triggers:    []pattern{pick(rng, triggers...), pick(rng, triggers...)},
		slowCopies:  pick(rng, 0, 0, 0.1, 0.5),
		latency:     pick(rng, 200*time.Microsecond, 3*time.Millisecond, 25*time.Millisecond),
		timeGrain:   pick(rng, time.Second, time.Nanosecond),
		pageSize:    pick(rng, 1000, 1000, 1000, 8, 3),
		skewed:      rng.IntN(4) == 0,
		frozen:      rng.IntN(6) == 0,
		knowsDeath:  rng.IntN(2) == 0,
		seesGhosts:  rng.IntN(4) == 0,
		leaseless:   rng.IntN(2) == 0,
		clusters:    rng.IntN(2) == 0,
		keepCommits: pick(rng, 1, 1, 1, 2),
		badInput:    0.07,
		followed:    rng.IntN(2) == 0,
		retention:   pick(rng, time.Second, time.Second, 10*time.Second),
	}
	for kind := noFault + 1; kind < faultKinds; kind++ {
		if rng.IntN(5) == 0 {
			w.faults = append(w.faults, kind)
		}
	}
	if rng.IntN(4) > 0 {
		w.faults = append(w.faults, pauseBefore, pauseBefore, pick(rng, pauseAfter, lostReply, lateLanding))
	}
	if rng.IntN(4) == 0 || *onlyPlot != "" {
		w.rate, w.targetRate, w.leaseless, w.keepCommits = 0, 0.4, true, 1
		plots[cmp.Or(*onlyPlot, pick(rng, slices.Sorted(maps.Keys(plots))...))](&w)
	}
	return w
}

// plots are weathers that lean towards the hazards which take three or more coincidences.
var plots = map[string]func(*weather){
	// Decisions are sent again long after, while others sleep before publishing them.
	"resend": func(w *weather) {
		w.faults, w.clusters = []fault{lostReply, pauseBefore}, false
		w.targets, w.triggers = []pattern{{storetest.Create, "/outcome/"}, {storetest.Copy, ""}}, []pattern{{storetest.Create, "/outcome/"}}
	},
	// A decision and its copy both land long after their commit was archived.
	"stragglers": func(w *weather) {
		w.faults, w.clusters = []fault{lateLanding}, false
		w.targets, w.triggers = []pattern{{storetest.Create, "/outcome/"}, {storetest.Copy, ""}}, []pattern{{storetest.Staged, ""}}
	},
	// A reader sleeps between two pages of the timeline, until the next clustering.
	"pages": func(w *weather) {
		w.faults, w.pageSize, w.targetRate = []fault{pauseBefore}, 3, 0.1
		w.clusters, w.followed, w.retention = true, true, 10*time.Second
		w.targets, w.triggers = []pattern{{storetest.List, ".hoodie/"}, {storetest.Copy, ""}}, []pattern{{storetest.Copy, "replacecommit"}}
	},
	// A service wakes with an old listing, just as another moves the head.
	"old-listing": func(w *weather) {
		w.faults, w.targetRate, w.pageSize = []fault{pauseAfter}, 0.2, 1000
		w.targets, w.triggers = []pattern{{storetest.List, ".hoodie/"}, {storetest.Reveal, ""}}, []pattern{{storetest.Swap, "/head"}}
	},
	// An archiver wakes with an old plan, and a writer that was archived wakes after it.
	"old-plan": func(w *weather) {
		w.faults = []fault{pauseAfter}
		w.targets, w.triggers = []pattern{{storetest.Create, "/archived/"}, {storetest.Create, "/outcome/"}}, []pattern{{storetest.Swap, "/head"}}
	},
	// The bytes of a file land while somebody is finding its decided commit unable to finish.
	"late-bytes": func(w *weather) {
		w.faults, w.streams, w.seesGhosts, w.badInput = []fault{lateLanding, slowRequest, pauseAfter}, true, true, 0
		w.targets, w.triggers = []pattern{{storetest.Finish, ""}, {storetest.Stat, ""}}, []pattern{{storetest.Stat, ".commit"}, {storetest.Stat, ".parquet"}}
	},
	// An instant time is given up and taken again, while the delete of its first owner is still on its way.
	"reuse": func(w *weather) {
		w.faults, w.frozen, w.skewed, w.badInput = []fault{landsTwice, landsTwice, pauseBefore}, true, false, 0.4
		w.targets, w.triggers = []pattern{{storetest.Delete, ".requested"}, {storetest.Reveal, ""}}, []pattern{{storetest.Reveal, ""}}
	},
}

// delay is how long a step waits for its turn when nothing goes wrong.
func (w *world) delay(s *step) time.Duration {
	if s.request.Op == "" {
		return s.sleep + time.Duration(w.rng.IntN(1000))
	}
	spread := w.rng.ExpFloat64()
	if s.process.steady {
		spread = 2 + spread/4
	}
	return time.Duration(spread * s.process.slowness * float64(w.weather.latency))
}

func (w *world) untilBeat(skip int) time.Duration {
	return time.Duration(skip+1)*beat - time.Since(w.start)%beat
}

// ambush is a long wait that ends early, right after a certain request of another process.
type ambush struct {
	owner     *process
	trigger   pattern
	notBefore time.Time
	until     *time.Time
}

// holdBack sets the end of a wait: anything from a millisecond to a day, and most often a moment
// when another process is in the middle of something.
func (w *world) holdBack(owner *process, until *time.Time) {
	now := time.Now()
	switch roll := w.rng.IntN(40); {
	case roll == 0:
		*until = now.Add(time.Duration(w.rng.Int64N(int64(24 * time.Hour))))
	case roll < 6:
		*until = now.Add(time.Duration(math.Pow(5000, w.rng.Float64()) * float64(time.Millisecond)))
	case roll < 14:
		*until = now.Add(w.untilBeat(w.rng.IntN(8)) + time.Duration(w.rng.Int64N(int64(40*w.weather.latency))))
	default:
		notBefore := now.Add(pick[time.Duration](w.rng, 0, 0, 1, 2, 2, 3, 4) * beat)
		*until = notBefore.Add(4 * beat)
		w.ambushes = append(w.ambushes, ambush{owner, pick(w.rng, w.weather.triggers...), notBefore, until})
	}
}

// spring ends the waits that a request sets off, and may stall its sender, so that the sleeper gets in between.
func (w *world) spring(s *step) {
	now := time.Now()
	w.ambushes = slices.DeleteFunc(w.ambushes, func(a ambush) bool {
		if !a.until.After(now) {
			return true
		}
		if a.owner == s.process || w.solo != nil || now.Before(a.notBefore) || !a.trigger.matches(s.request) || w.rng.IntN(2) == 0 {
			return false
		}
		*a.until = now
		if stall := now.Add(pick(w.rng, 0, 100*w.weather.latency, beat)); stall.After(s.process.pausedUntil) {
			s.process.pausedUntil = stall
		}
		return true
	})
}
