package commitlog

import (
	"context"
	"time"

	"ingest/commitlog/hudi"
)

const (
	// closeBehind is the longest gap between two appends that suggests a third.
	closeBehind = 250 * time.Millisecond
	// headStartLife is how long an instant waits for a taker once the commit before it has ended.
	headStartLife = time.Second
)

// headStart is an append that was begun while the one before it was being committed.
type headStart struct {
	tx     *Tx
	wake   context.CancelFunc // ends the wait for a taker
	rested chan struct{}      // closed once it, and all before it, are taken or withdrawn

	over, taken bool // guarded by Log.mu
}

// streak is what the next append is guessed from.
type streak struct {
	acknowledged time.Time
	partition    string // of the last commit's only file
	oneFile      bool
}

func (l *Log) inStreak() bool {
	now := l.store.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	return now.Sub(l.streak.acknowledged) <= closeBehind
}

func streakOf(files []DataFile, acknowledged time.Time) streak {
	if len(files) != 1 {
		return streak{acknowledged: acknowledged}
	}
	return streak{acknowledged, files[0].Partition, true}
}

// beginAhead secures an instant for the append after the one that has files. If that one and the
// one before it each wrote a single file to the same partition, it opens the next such upload too.
func (l *Log) beginAhead(ctx context.Context, files []DataFile, ended <-chan struct{}) {
	l.mu.Lock()
	waits := l.headStart != nil && !l.headStart.over
	repeats := l.streak.oneFile && l.streak == streakOf(files, l.streak.acknowledged)
	l.mu.Unlock()
	if waits {
		return
	}
	a, err := l.newAttempt(intent{kind: appendKind}, 0)
	if err != nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	waiting, wake := context.WithCancel(ctx)
	tx := newTx(a, nil)
	h := &headStart{tx: tx, wake: wake, rested: make(chan struct{})}
	l.mu.Lock()
	earlier := l.headStart
	l.headStart = h
	l.mu.Unlock()
	go func() {
		defer close(h.rested)
		if tx.securedErr = a.secure(ctx); tx.securedErr == nil {
			if tx.schema = a.head.schema; repeats {
				partition := files[0].Partition
				tx.openEarly(ctx, hudi.BaseFilePath(partition, hudi.NewFileID(a.time, partition, 0), a.time))
			}
		}
		close(tx.secured)
		select {
		case <-ended:
			_ = l.opts.Sleep(waiting, headStartLife)
		case <-waiting.Done():
		}
		if !l.endHeadStart(h, false) {
			_ = tx.Abort(ctx) // or the services will
		}
		if earlier != nil {
			<-earlier.rested
		}
	}()
}

// endHeadStart lets only its first caller decide, and reports whether that one took the transaction.
func (l *Log) endHeadStart(h *headStart, take bool) (taken bool) {
	defer h.wake()
	l.mu.Lock()
	defer l.mu.Unlock()
	first := !h.over
	if first {
		h.over, h.taken = true, take
	}
	return h.taken && (first || !take)
}

func (l *Log) latestHeadStart() *headStart {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.headStart
}

// takeHeadStart returns the transaction that was begun ahead, or nil if none is fit for use.
func (l *Log) takeHeadStart(ctx context.Context) *Tx {
	h := l.latestHeadStart()
	if h == nil {
		return nil
	}
	select {
	case <-ctx.Done():
		return nil
	case <-h.tx.secured:
	}
	if fit := h.tx.securedErr == nil && h.tx.schema == l.Schema(); l.endHeadStart(h, fit) && fit {
		return h.tx
	}
	return nil
}

// dismissHeadStart keeps the writes that a program makes one after another in the order of their times.
func (l *Log) dismissHeadStart() *headStart {
	h := l.latestHeadStart()
	if h != nil {
		l.endHeadStart(h, false)
	}
	return h
}

// Rest withdraws any instant that was begun ahead. That also happens by itself, after a second.
func (l *Log) Rest() {
	if h := l.dismissHeadStart(); h != nil {
		<-h.rested
	}
}
