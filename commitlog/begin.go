package commitlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
)

// kind is what an instant of ours is for. Each kind owns some final digits of the instant time, so
// that two actions never share a time, and a listing alone tells them apart.
type kind struct {
	action                hudi.Action
	firstDigit, lastDigit byte
}

var (
	appendKind    = kind{hudi.Commit, '0', '4'}
	overwriteKind = kind{hudi.Replace, '5', '5'} // an edit that may drop file groups
	editKind      = kind{hudi.Commit, '6', '6'}
	markerKind    = kind{hudi.Commit, '7', '7'} // an empty commit that starts the timeline or shows a schema
	cleanKind     = kind{hudi.Clean, '8', '8'}
	clusterKind   = kind{hudi.Replace, '9', '9'}
)

func kindOf(instant string) kind {
	for _, k := range []kind{overwriteKind, editKind, markerKind, cleanKind, clusterKind} {
		if k.owns(instant) {
			return k
		}
	}
	return appendKind
}

func (k kind) owns(instant string) bool {
	digit := instant[len(instant)-1]
	return k.firstDigit <= digit && digit <= k.lastDigit
}

// intent is an instant that is yet to begin.
type intent struct {
	kind  kind
	above string
	lead  time.Duration // how far in the future its time is to lie
	// plan returns the requested file, if Hudi gives that any content.
	plan func(extra map[string]string, nonce hudi.Nonce) ([]byte, error)
}

// attempt is one instant of this process, from its requested file to its outcome.
type attempt struct {
	log       *Log
	time      string
	action    hudi.Action
	details   details
	requested []byte
	head      *Head // read after the requested file was written: the commit carries its schema

	stopHeartbeat func()
	landing       func() error // set if a ticket was given out before its bytes were in the store
}

// errInstantLost means that an instant time was taken or fenced off before any use.
var errInstantLost = fmt.Errorf("%w: its instant time was taken", ErrAborted)

// begin secures an instant time, trying later ones as long as others are in the way.
func (l *Log) begin(ctx context.Context, want intent) (*attempt, error) {
	for tries := 0; ; tries++ {
		a, err := l.newAttempt(want, tries)
		if err != nil {
			return nil, err
		}
		if err := a.secure(ctx); !errors.Is(err, errInstantLost) {
			return a, err
		}
	}
}

func (l *Log) newAttempt(want intent, tries int) (*attempt, error) {
	a := &attempt{log: l, action: want.kind.action, details: details{Format: formatVersion, Nonce: l.Nonce(), Writer: l.opts.Process}}
	var err error
	if a.time, err = l.nextInstant(want, tries); err != nil {
		return nil, err
	}
	a.requested = plainjson.Encode(a.details)
	if want.plan != nil {
		a.requested, err = want.plan(a.extra(), l.nonceBytes())
	}
	return a, err
}

func (a *attempt) extra() map[string]string {
	return map[string]string{detailsKey: string(plainjson.Encode(a.details))}
}

// nextInstant picks a time. Writers that collided spread out into the future, and do not wait.
func (l *Log) nextInstant(want intent, tries int) (string, error) {
	var jitter time.Duration
	if tries > 0 {
		jitter = time.Duration(l.random()%(8<<min(tries, 9))) * time.Millisecond
	}
	at := l.store.Now().Add(want.lead)
	l.mu.Lock()
	defer l.mu.Unlock()
	digits := uint64(1 + want.kind.lastDigit - want.kind.firstDigit)
	if above := max(want.above, l.head.Floor, l.lastInstant); hudi.InstantAt(at) <= above {
		last, err := hudi.InstantTime(above)
		if err != nil {
			return "", err
		}
		at, digits = last.Add(time.Millisecond), 1 // it is ahead of the clock, so it wastes none
	}
	// Writers that miss their digits spread over the next ones, or most would meet at the first.
	if at = at.Add(jitter); !want.kind.owns(hudi.InstantAt(at)) {
		digit := want.kind.firstDigit + byte(l.opts.Random()%digits)
		at = at.Add(time.Duration((int(digit-'0')+10-at.Nanosecond()/1e6%10)%10) * time.Millisecond)
	}
	if l.headStart != nil && l.headStart.tx.time == hudi.InstantAt(at) {
		at = at.Add(10 * time.Millisecond)
	}
	if want.lead == 0 {
		l.lastInstant = hudi.InstantAt(at)
	}
	return hudi.InstantAt(at), nil
}

// secure is steps 1 and 2: write the requested file, then read the floor. A designated writer raises
// the floor, then lists. So it sees this instant, or this instant sees that it has been fenced off.
func (a *attempt) secure(ctx context.Context) error {
	l := a.log
	if err := a.request(ctx); errors.Is(err, storage.ErrExists) {
		return l.lostInstant()
	} else if err != nil {
		return err
	}
	head, err := l.readHead(ctx)
	if err != nil {
		a.withdraw(ctx)
		return err
	}
	if a.time <= head.Floor {
		_ = l.removeRequested(ctx, a.time) // or the services will
		return l.lostInstant()
	}
	if head.Retype != (retype{}) {
		a.withdraw(ctx)
		return cmp.Or(l.awaitRetype(ctx), errInstantLost)
	}
	a.head = head
	a.startHeartbeat(ctx)
	return nil
}

// request creates the requested file, or fails with storage.ErrExists if that is another's.
func (a *attempt) request(ctx context.Context) error {
	l, key, sends := a.log, timelineKey(a.time, a.action, hudi.Requested), 0
	return l.persist(ctx, func() error {
		sends++
		_, err := l.store.Create(ctx, key, a.requested)
		if sends == 1 || !errors.Is(err, storage.ErrExists) {
			return err
		}
		found, _, readErr := l.store.Get(ctx, key)
		if bytes.Equal(found, a.requested) || readErr != nil && !errors.Is(readErr, storage.ErrNotFound) {
			return readErr
		}
		return err
	})
}

func (l *Log) lostInstant() error {
	until := l.store.Now().Add(time.Minute)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.crowdedUntil = until
	return errInstantLost
}

func (l *Log) crowded() bool {
	now := l.store.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	return now.Before(l.crowdedUntil)
}

func (l *Log) removeRequested(ctx context.Context, instant string) error {
	return l.store.Delete(ctx, timelineKey(instant, kindOf(instant).action, hudi.Requested))
}

// startHeartbeat shows that the instant's writer lives. A short write never gets to its first beat.
func (a *attempt) startHeartbeat(ctx context.Context) {
	l, key := a.log, hudi.HeartbeatFolder+a.time
	ctx = context.WithoutCancel(ctx)
	beating, stop := context.WithCancel(ctx)
	written := make(chan bool, 1)
	go func() {
		sent := false
		for l.opts.Sleep(beating, min(l.Settings().WithDefaults().WriterTimeout/4, time.Minute)) == nil {
			sent = true
			_ = l.store.Put(beating, key, nil) // silence costs at most a replay
		}
		written <- sent
	}()
	a.stopHeartbeat = func() {
		stop()
		if <-written {
			_ = l.store.Delete(ctx, key) // or the services will
		}
	}
}

// cleanupTimeout bounds the tidying up after a failure, which recovery can do as well.
const cleanupTimeout = 10 * time.Second

// withdraw ends an instant that has sent no decision.
func (a *attempt) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	// Once the requested file is gone the time is free again, and a late delete could take away the
	// next owner's. With "abort" recorded first, that owner cannot commit.
	if _, err := a.log.decide(ctx, a.time, a.log.abortDecision); err == nil {
		_ = a.log.removeRequested(ctx, a.time)
	} else {
		a.log.giveUp(a.time)
	}
	if a.stopHeartbeat != nil {
		a.stopHeartbeat()
	}
}

// instantIn returns the instant that the name of one of our objects starts with.
func instantIn(key string) (string, bool) {
	instant, _, _ := strings.Cut(key[strings.LastIndexByte(key, '/')+1:], "-")
	_, err := hudi.InstantTime(instant)
	return instant, err == nil
}
