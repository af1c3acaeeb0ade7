package commitlog

import (
	"context"
	"errors"
	"slices"
	"time"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// Pending is an instant that has begun and not ended.
type Pending struct {
	Instant  string
	Action   hudi.Action
	Process  Process
	LastSeen time.Time
	Dead     bool // its process is gone, or has been silent for the writer timeout
	Foreign  bool // another engine's, and so left alone
}

// Writers returns who is behind each of the instants that is still pending.
func (l *Log) Writers(ctx context.Context, instants []Instant) ([]Pending, error) {
	instants = filter(instants, func(i Instant) bool { return !i.Completed() })
	writers := make([]Pending, len(instants))
	err := l.fanOut(len(instants), func(i int) (err error) {
		if instant := instants[i]; instant.Foreign || !l.owned() {
			writers[i] = foreignWriter(instant)
		} else if writers[i], err = l.writerOf(ctx, instant.Time); errors.Is(err, storage.ErrNotFound) {
			return nil
		}
		return err
	})
	return filter(writers, func(p Pending) bool { return p.Instant != "" }), err
}

func foreignWriter(instant Instant) Pending {
	return Pending{Instant: instant.Time, Action: instant.Action, LastSeen: instant.Modified, Foreign: true}
}

// writerOf fails with storage.ErrNotFound if the instant has no requested file.
func (l *Log) writerOf(ctx context.Context, instant string) (Pending, error) {
	action := kindOf(instant).action
	data, info, err := l.store.Get(ctx, timelineKey(instant, action, hudi.Requested))
	if err != nil {
		return Pending{}, err
	}
	p := Pending{Instant: instant, Action: action, LastSeen: info.Modified}
	extra := map[string]string{}
	if hudi.IsAvro(data) {
		if extra, err = hudi.PlanExtra(data); err != nil {
			return Pending{}, err
		}
	} else if len(data) > 0 {
		extra[detailsKey] = string(data)
	}
	d, err := detailsIn(instant, extra)
	if p.Foreign = d == nil; err != nil || p.Foreign {
		return p, err
	}
	p.Process = d.Writer
	if p.Dead = l.opts.Dead(p.Process) || l.hasGivenUp(instant); p.Dead {
		return p, nil
	}
	if beat, err := l.store.Stat(ctx, hudi.HeartbeatFolder+instant); err == nil {
		p.LastSeen = beat.Modified
	} else if !errors.Is(err, storage.ErrNotFound) {
		return Pending{}, err
	}
	// S3 gives times to the second.
	p.Dead = l.store.Now().Sub(p.LastSeen) > l.Settings().WithDefaults().WriterTimeout+time.Second
	return p, nil
}

// giveUp notes an instant of this Log that the store's absence left unfinished, so that a process
// which lives on need not wait for its own heartbeat to lapse.
func (l *Log) giveUp(instant string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.givenUp = append(filter(l.givenUp, func(earlier string) bool { return earlier > l.head.Settled }), instant)
}

func (l *Log) hasGivenUp(instant string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Contains(l.givenUp, instant)
}

// resolve learns the fate of an instant that has begun. If its writer is dead, it brings that fate
// about: a decided commit is finished, and any other is aborted.
func (l *Log) resolve(ctx context.Context, instant string) (fate, Pending, error) {
	if done, err := l.exists(ctx, published(instant).completedKey); err != nil || done {
		return fateCommitted, Pending{}, err
	}
	writer, err := l.writerOf(ctx, instant)
	switch {
	case errors.Is(err, storage.ErrNotFound): // it has ended, one way or the other
	case err != nil || writer.Foreign:
		return fatePending, writer, err
	case !writer.Dead:
		// A writer that may not delete leaves its requested file behind when it gives up.
		if gaveUp, err := l.hasAborted(ctx, instant); err != nil || !gaveUp {
			return fatePending, writer, err
		}
	}
	fate, err := l.overrule(ctx, instant)
	return fate, writer, err
}

// overrule aborts another's instant, or finishes it if it has been decided.
func (l *Log) overrule(ctx context.Context, instant string) (fate, error) {
	o, err := l.decide(ctx, instant, l.abortDecision)
	if err != nil {
		return fatePending, err
	}
	fate, err := l.finish(ctx, instant, o)
	if err == nil && fate == fateAborted {
		_ = l.removeRequested(ctx, instant) // or the services will, as a stray
	}
	return fate, err
}

func (l *Log) hasAborted(ctx context.Context, instant string) (bool, error) {
	data, info, err := l.store.Get(ctx, outcomeFolder+instant)
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	o, err := parseOutcome(instant, data, info.Version)
	return err == nil && o.aborted, err
}
