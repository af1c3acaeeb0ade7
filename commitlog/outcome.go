package commitlog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"ingest/internal/plainjson"
	"ingest/internal/storage"
)

// UnknownError means that the store went out of reach after a commit's decision was sent.
// The commit will turn out whole or absent.
type UnknownError struct {
	Instant string
	Err     error
}

func (e *UnknownError) Error() string {
	return fmt.Sprintf("the outcome of commit %s is unknown: %v; a load of files, or one with --id, can simply be run again; "+
		"otherwise run `ingest services TABLE --once` on this host: the commit succeeded if `ingest log TABLE` then shows it", e.Instant, e.Err)
}

func (e *UnknownError) Unwrap() error { return e.Err }

// fate is what is known of an instant.
type fate int

const (
	fatePending   fate = iota
	fateCommitted      // and published
	fateAborted
	fateSettled // it ended some time ago; the timeline and the archive say how
)

// outcome is the object that decides an instant: "abort", or the bytes of its completed file.
type outcome struct {
	version storage.Version
	aborted bool
	nonce   string // of the attempt that committed
	tickets []storage.Ticket
}

// ticketList is what lets anyone finish a decided commit.
type ticketList struct {
	Format  int              `json:"format"`
	Send    string           `json:"send"` // gives every send of a decision its own bytes, and so its own version
	Tickets []storage.Ticket `json:"tickets"`
}

// foretoldFormat marks a list whose ticket may be ahead of its bytes. It has the same fields, but a
// release that knows only the first version would give such a ticket up without dropping it.
const foretoldFormat = 2

const abortPrefix = `{"abort":true`

func (l *Log) abortDecision() ([]byte, error) {
	return fmt.Appendf(nil, `%s,"format":%d,"by":%s}`, abortPrefix, formatVersion, plainjson.Encode(l.opts.Process)), nil
}

func parseOutcome(instant string, data []byte, version storage.Version) (*outcome, error) {
	o := &outcome{version: version, aborted: bytes.HasPrefix(data, []byte(abortPrefix))}
	if o.aborted {
		return o, nil
	}
	key := outcomeFolder + instant
	r, err := parseRecord(instant, kindOf(instant).action, data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", key, err)
	} else if r.details == nil {
		return nil, fmt.Errorf("%s is damaged: it names no writer", key)
	}
	o.nonce = r.details.Nonce
	if r.Commit == nil {
		return o, nil
	}
	var list ticketList
	err = decodeUpTo(foretoldFormat, key, r.Commit.Tickets, &list, &list.Format)
	o.tickets = list.Tickets
	return o, err
}

// errNotSent marks a failure to decide after which no decision of ours has landed, or ever will.
var errNotSent = errors.New("the commit could not be recorded")

// decide is step 4: create the outcome, or read the one that is there. Nobody believes it before finish.
func (l *Log) decide(ctx context.Context, instant string, decision func() ([]byte, error)) (*outcome, error) {
	key, inFlight := outcomeFolder+instant, false
	for again := l.patience(ctx); ; {
		data, err := decision()
		if err != nil {
			return nil, err
		}
		version, err := l.store.Create(ctx, key, data)
		inFlight = inFlight || unclear(err)
		if errors.Is(err, storage.ErrExists) {
			var info storage.Info
			data, info, err = l.store.Get(ctx, key)
			if version = info.Version; errors.Is(err, storage.ErrNotFound) { // settled and swept, as step 5 will show
				continue
			}
		}
		if err == nil {
			return parseOutcome(instant, data, version)
		}
		if errors.Is(err, storage.ErrRefused) || !again() {
			if !inFlight {
				err = fmt.Errorf("%w: %w", errNotSent, err)
			}
			return nil, err
		}
	}
}

// finish is steps 5 to 7, which anyone may run for any outcome, any number of times.
func (l *Log) finish(ctx context.Context, instant string, o *outcome) (fate, error) {
	// Outcomes are deleted once settled, so one that exists for a settled instant may be a latecomer.
	if stale, err := l.isSettled(ctx, instant); err != nil || stale {
		return fateSettled, err
	}
	if o.aborted {
		return fateAborted, nil
	}
	whole, err := l.reveal(ctx, instant, o.tickets)
	if err != nil {
		return fatePending, err
	}
	if !whole {
		return l.finishWithFileMissing(ctx, instant, o)
	}
	return l.publish(ctx, instant, o)
}

func (l *Log) isSettled(ctx context.Context, instant string) (bool, error) {
	head, err := l.readHead(ctx)
	return err == nil && instant <= head.Settled, err
}

// publish is a copy, and not a put, so that a sleeper cannot bring back a commit that was archived.
func (l *Log) publish(ctx context.Context, instant string, o *outcome) (fate, error) {
	err := l.store.Copy(ctx, outcomeFolder+instant, o.version, published(instant).completedKey)
	if errors.Is(err, storage.ErrNotFound) || errors.Is(err, storage.ErrChanged) {
		return fateSettled, nil
	}
	return fateCommitted, err
}

// reveal gives the staged files their names, and reports whether all of them now have one.
func (l *Log) reveal(ctx context.Context, instant string, tickets []storage.Ticket) (bool, error) {
	partitions := l.markAlike(ctx, l.unmarkedPartitions(tickets), instant)
	var missing atomic.Bool
	err := l.fanOut(len(tickets)+len(partitions), func(i int) error {
		if i >= len(tickets) {
			return l.markPartition(ctx, partitions[i-len(tickets)], instant)
		}
		err := l.store.Reveal(ctx, tickets[i])
		if !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		revealed, err := l.exists(ctx, tickets[i].Key)
		if revealed || err != nil {
			return err
		}
		// Its bytes may be on their way. Once it is dropped, a later look tells for good.
		missing.Store(true)
		return l.store.Drop(ctx, tickets[i])
	})
	return !missing.Load(), err
}

// finishWithFileMissing handles a used ticket with no file. Either the commit was published long ago
// and the file has been cleaned, or the store let the ticket expire, and the commit can never be whole.
func (l *Log) finishWithFileMissing(ctx context.Context, instant string, o *outcome) (fate, error) {
	// A store may call a ticket used a moment before it shows the file.
	if err := l.opts.Sleep(ctx, time.Second); err != nil {
		return fatePending, err
	}
	if whole, err := l.reveal(ctx, instant, o.tickets); err != nil {
		return fatePending, err
	} else if whole {
		return l.publish(ctx, instant, o)
	}
	if done, err := l.exists(ctx, published(instant).completedKey); err != nil || done {
		return fateCommitted, err
	}
	if stale, err := l.isSettled(ctx, instant); err != nil || stale {
		return fateSettled, err
	}
	if err := l.drop(ctx, o.tickets); err != nil {
		return fatePending, err
	}
	keys := make([]string, len(o.tickets))
	for i, ticket := range o.tickets {
		keys[i] = ticket.Key
		_ = storage.Scrub(ctx, l.store, ticket.Key) // recovery must go on where that is refused
	}
	return fateAborted, l.delete(ctx, keys...)
}

func (l *Log) drop(ctx context.Context, tickets []storage.Ticket) error {
	return l.fanOut(len(tickets), func(i int) error { return l.store.Drop(ctx, tickets[i]) })
}

// conclude is steps 4 to 7 for every action of ours. It returns nil once the instant is published,
// an *UnknownError if it may yet be, and any other error only if it never will be.
func (a *attempt) conclude(ctx context.Context, decision func() ([]byte, error)) error {
	l := a.log
	ctx = context.WithoutCancel(ctx) // stopping now would only leave the outcome unknown
	o, err := l.decide(ctx, a.time, decision)
	if errors.Is(err, errNotSent) {
		a.withdraw(ctx)
		return err
	}
	defer a.stopHeartbeat()
	landingErr := a.awaitLanding() // whatever it says, only the ticket's use tells whether the bytes are there
	committed := false
	if err == nil {
		err = l.persist(ctx, func() (err error) {
			committed, err = a.learnFate(ctx, o)
			return err
		})
	}
	if err != nil {
		l.giveUp(a.time)
		return &UnknownError{a.time, err}
	} else if !committed {
		return cmp.Or(landingErr, fmt.Errorf("instant %s: %w", a.time, ErrAborted))
	}
	return nil
}

// learnFate finishes the instant, and reports whether it is this attempt that was committed.
func (a *attempt) learnFate(ctx context.Context, o *outcome) (bool, error) {
	l := a.log
	switch fate, err := l.finish(ctx, a.time, o); {
	case err != nil:
		return false, err
	case fate == fateAborted:
		_ = l.removeRequested(ctx, a.time) // or the services will
		return false, nil
	case fate == fateCommitted:
		return o.nonce == a.details.Nonce, nil
	}
	r, err := l.findSettled(ctx, a.time)
	return r != nil && r.details != nil && r.details.Nonce == a.details.Nonce, err
}

// findSettled returns the record of a settled instant, or nil if it was aborted. It looks in the
// order in which an instant moves: the timeline, then the archive.
func (l *Log) findSettled(ctx context.Context, instant string) (*record, error) {
	r, err := l.readRecord(ctx, published(instant))
	if !errors.Is(err, storage.ErrNotFound) {
		return r, err
	}
	head, err := l.readHead(ctx)
	switch {
	case err != nil:
		return nil, err
	case instant > head.Settled:
		return nil, fmt.Errorf("%s%s was deleted too early", outcomeFolder, instant)
	case instant > head.Archived:
		return nil, nil
	}
	var found *record
	err = l.readArchive(ctx, func(r *record) error {
		if r.Time == instant {
			found = r
		}
		return nil
	})
	return found, err
}
