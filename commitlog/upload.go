package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ingest/internal/storage"
)

// Stage starts a file that gets its name only if the commit lists it. An upload that is left
// unfinished is the caller's to abort.
func (tx *Tx) Stage(ctx context.Context, path string) (storage.Upload, error) {
	if early := tx.early; early != nil && early.path == path && early.claim() {
		early.detach = context.AfterFunc(ctx, early.cancel)
		return early, nil
	}
	upload, err := tx.log.store.Stage(ctx, path)
	if err != nil {
		return nil, err
	}
	return &txUpload{upload, tx}, nil
}

// txUpload tells the transaction of its ticket.
type txUpload struct {
	storage.Upload
	tx *Tx
}

func (u *txUpload) Write(p []byte) (int, error) {
	n, err := u.Upload.Write(p)
	return n, u.explain(err)
}

func (u *txUpload) Finish() (storage.Ticket, error) {
	ticket, err := u.Upload.Finish()
	if err != nil {
		return storage.Ticket{}, u.explain(err)
	}
	return u.note(ticket), nil
}

func (u *txUpload) note(ticket storage.Ticket) storage.Ticket {
	u.tx.mu.Lock()
	defer u.tx.mu.Unlock()
	u.tx.tickets = append(u.tx.tickets, ticket)
	return ticket
}

// explain recognises an upload that expired, or that the services removed after giving its writer up for dead.
func (u *txUpload) explain(err error) error {
	if errors.Is(err, storage.ErrNotFound) {
		return fmt.Errorf("instant %s: %w: %w", u.tx.time, ErrAborted, err)
	}
	return err
}

// earlyUpload was opened before its bytes were known. It may give its ticket while they are
// still on their way, so that they travel together with the decision.
type earlyUpload struct {
	txUpload
	path    string
	cancel  context.CancelFunc
	detach  func() bool // from the context of its writer
	claimed bool        // guarded by tx.mu
}

func (tx *Tx) openEarly(ctx context.Context, path string) {
	ctx, cancel := context.WithCancel(ctx)
	upload, err := tx.log.store.Stage(ctx, path)
	if err != nil { // its writer will try again
		cancel()
		return
	}
	tx.early = &earlyUpload{txUpload: txUpload{upload, tx}, path: path, cancel: cancel}
}

func (u *earlyUpload) claim() bool {
	u.tx.mu.Lock()
	defer u.tx.mu.Unlock()
	first := !u.claimed
	u.claimed = true
	return first
}

func (u *earlyUpload) Finish() (storage.Ticket, error) {
	foretold, known := storage.Foretell(u.Upload)
	if !known {
		return u.txUpload.Finish()
	}
	u.detach()
	var failure error
	landed := make(chan struct{})
	go func() {
		defer close(landed)
		ticket, err := u.Upload.Finish()
		if failure = u.explain(err); err == nil && !slices.Equal(ticket.Parts, foretold.Parts) {
			failure = fmt.Errorf("instant %s: %w: the store gave %s another tag than was expected", u.tx.time, ErrAborted, u.path)
		}
	}()
	u.tx.landing = func() error {
		<-landed
		return failure
	}
	return u.note(foretold), nil
}

// closeEarly discards an early upload that nobody asked for.
func (tx *Tx) closeEarly() {
	if u := tx.early; u != nil {
		if u.claim() {
			_ = u.Abort() // or the services will
		}
		u.cancel()
	}
}

// land is awaitLanding before the decision, while the upload can still be cancelled.
func (tx *Tx) land(ctx context.Context) error {
	if tx.landing == nil {
		return nil
	}
	defer context.AfterFunc(ctx, tx.early.cancel)()
	err := tx.awaitLanding()
	tx.landing = nil
	return err
}

// awaitLanding returns once the bytes of every ticket that was given out are in the store, or have failed.
func (a *attempt) awaitLanding() error {
	if a.landing == nil {
		return nil
	}
	return a.landing()
}
