package commitlog

import (
	"context"
	"time"

	"ingest/commitlog/hudi"
)

const (
	// closeBehind is the longest gap between two appends that suggests a third.
	closeBehind = 250 * time.Millisecond
	// slowestGuessed is the longest append from which the time of the next is guessed.
	slowestGuessed = time.Second
)

// headStart is an append that was begun while the one before it was being committed. Its time
// is a guess at the middle of the call that will take it, and no call takes it once that has passed.
type headStart struct {
	tx     *Tx
	wake   context.CancelFunc // ends the wait for a taker
	rested chan struct{}      // closed once it, and all before it, are taken or withdrawn

	over, taken bool // guarded by Log.mu
}

// lastAppend is what the next append is guessed from.
type lastAppend struct {
	acknowledged time.Time
	took         time.Duration
	partition    *string // if it wrote one file
}

// pace is how an append that may have a head start was called.
type pace struct {
	called time.Time
	before lastAppend
	due    time.Time // of its instant, if it had a head start
}

func onlyPartition(files []DataFile) *string {
	if len(files) != 1 {
		return nil
	}
	return new(files[0].Partition)
}

// beginPaced takes the head start, if there is one that is fit for use.
func (l *Log) beginPaced(ctx context.Context, opts TxOptions) (tx *Tx, err error) {
	p := &pace{called: l.store.Now()}
	l.mu.Lock()
	p.before = l.lastAppend
	tx = l.takeHeadStart(hudi.InstantAt(p.called))
	l.mu.Unlock()
	if tx != nil {
		p.due, _ = hudi.InstantTime(tx.time)
	} else if tx, err = l.beginAppend(ctx, opts); err != nil {
		return nil, err
	}
	tx.pace = p
	return tx, nil
}

// takeHeadStart needs l.mu.
func (l *Log) takeHeadStart(now string) *Tx {
	h := l.headStart
	if h == nil || h.over {
		return nil
	}
	select {
	case <-h.tx.secured:
	default:
		return nil
	}
	defer h.wake()
	h.over, h.taken = true, h.tx.securedErr == nil && h.tx.schema == l.head.schema && h.tx.time >= now && h.tx.time > l.own.Newest
	if !h.taken {
		return nil
	}
	return h.tx
}

// endPaced notes a commit, and holds it back until its time has come.
func (tx *Tx) endPaced(ctx context.Context, files []DataFile) {
	l, p := tx.log, tx.pace
	now := l.store.Now()
	early := max(p.due.Sub(now), 0)
	if early > 0 {
		_ = l.opts.Sleep(ctx, early) // the commit stands
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastInstant = max(l.lastInstant, tx.time) // any sooner, it would push other calls' times into the future
	l.lastAppend = lastAppend{now.Add(early), now.Sub(p.called), onlyPartition(files)}
}

// beginAhead secures an instant for the append after the one that has files. If that one and the
// one before it each wrote a single file to the same partition, it opens the next such upload too.
func (l *Log) beginAhead(ctx context.Context, p *pace, files []DataFile) {
	gap := p.called.Sub(p.before.acknowledged)
	if gap > closeBehind || p.before.took > slowestGuessed || l.crowded() {
		return
	}
	lead := max(gap, 0) + p.before.took*3/2
	a, err := l.newAttempt(intent{kind: appendKind, lead: lead}, 0)
	if err != nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	waiting, wake := context.WithCancel(ctx)
	tx, partition := newTx(a, nil), onlyPartition(files)
	h := &headStart{tx: tx, wake: wake, rested: make(chan struct{})}
	l.mu.Lock()
	earlier := l.headStart
	if earlier != nil && !earlier.over {
		l.mu.Unlock()
		wake()
		return
	}
	l.headStart = h
	l.mu.Unlock()
	go func() {
		defer close(h.rested)
		if tx.securedErr = a.secure(ctx); tx.securedErr == nil {
			if tx.schema = a.head.schema; partition != nil && p.before.partition != nil && *partition == *p.before.partition {
				tx.openEarly(ctx, hudi.BaseFilePath(*partition, hudi.NewFileID(a.time, *partition, 0), a.time))
			}
		}
		close(tx.secured)
		_ = l.opts.Sleep(waiting, lead)
		if !l.endHeadStart(h) {
			_ = tx.Abort(ctx) // or the services will
		}
		if earlier != nil {
			<-earlier.rested
		}
	}()
}

// endHeadStart keeps any later call from taking it, and reports whether one has.
func (l *Log) endHeadStart(h *headStart) (taken bool) {
	h.wake()
	l.mu.Lock()
	defer l.mu.Unlock()
	h.over = true
	return h.taken
}

// Rest withdraws any instant that was begun ahead. That also happens by itself, once its time has passed.
func (l *Log) Rest() {
	l.mu.Lock()
	h := l.headStart
	l.mu.Unlock()
	if h != nil {
		l.endHeadStart(h)
		<-h.rested
	}
}
