package storage

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strings"
)

const (
	// gatherBytes is how much of a staged file is collected for one system call.
	gatherBytes = 32 << 10
	// syncBytes is how much is written between two fsyncs in the background, so that the last has little left to do.
	syncBytes = 12 << 20
)

// heldUploads bounds the staged files that stay open. The others are opened for each write.
var heldUploads = make(slots, 32)

var errUploadClosed = errors.New("the upload is already finished or aborted")

func (l *local) Stage(ctx context.Context, key string) (Upload, error) {
	target, err := l.begin(ctx, key)
	if err != nil {
		return nil, err
	}
	defer descriptors.give()
	// A name that cannot exist must fail now: after the commit is decided it would be too late.
	for segment := range strings.SplitSeq(key, "/") {
		if len(segment) > 255 {
			return nil, refusal{fmt.Errorf("%s: a file or folder name is longer than 255 bytes", target)}
		}
	}
	if _, err := statPath(target); err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, refusal{err}
	}
	if err := l.folders.ensure(l.root, l.staging); err != nil {
		return nil, refusal{err}
	}
	if err := l.spellings.claim(l.root, l.staging, key); err != nil {
		return nil, refusal{err}
	}
	u := &localUpload{store: l, ticket: Ticket{Key: key, ID: ownName(stagedKind, key)}}
	u.path = filepath.Join(l.staging, u.ticket.ID)
	l.naming.Lock()
	file, err := os.OpenFile(u.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	l.naming.Unlock()
	if err != nil {
		return nil, u.fail(err)
	}
	if heldUploads.tryTake() {
		u.held = file
	} else if err := file.Close(); err != nil {
		return nil, u.fail(err)
	}
	return u, nil
}

type localUpload struct {
	store    *local
	ticket   Ticket
	path     string
	held     *os.File // nil if there was no slot to keep it open
	gathered []byte
	size     int64
	synced   int64 // an fsync was started at this size
	syncing  chan error
	err      error
}

// fail ends the upload and frees its space at once, as the disk may be full.
func (u *localUpload) fail(err error) error {
	_ = u.release() // the bytes are being discarded
	discard(u.path)
	target := filepath.Join(u.store.root, u.ticket.Key)
	if absent(err) {
		u.err = fmt.Errorf("write %s: the staged file was dropped: %w", target, ErrNotFound)
	} else {
		u.err = refusal{fmt.Errorf("write %s: %w", target, cause(err))}
	}
	return u.err
}

func (u *localUpload) release() error {
	if u.held == nil {
		return nil
	}
	defer heldUploads.give()
	file := u.held
	u.held, u.gathered = nil, nil
	return errors.Join(u.awaitSync(), file.Close())
}

// awaitSync returns the error of the fsync in the background, which no later one would report again.
func (u *localUpload) awaitSync() error {
	syncing := u.syncing
	if u.syncing = nil; syncing == nil {
		return nil
	}
	return <-syncing
}

// use runs do on the open file.
func (u *localUpload) use(do func(*os.File) error) error {
	if u.held != nil {
		return do(u.held)
	}
	descriptors <- struct{}{}
	defer descriptors.give()
	file, err := os.OpenFile(u.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	return errors.Join(do(file), file.Close())
}

func (u *localUpload) Write(p []byte) (int, error) {
	if u.err != nil {
		return 0, u.err
	}
	if u.held != nil && len(u.gathered)+len(p) <= gatherBytes {
		u.gathered = append(u.gathered, p...)
		return len(p), nil
	}
	if err := u.use(func(file *os.File) error { return u.append(file, p) }); err != nil {
		return 0, u.fail(err)
	}
	return len(p), nil
}

// append writes what was gathered, then p.
func (u *localUpload) append(file *os.File, p []byte) error {
	for _, data := range [][]byte{u.gathered, p} {
		if len(data) == 0 {
			continue
		}
		if _, err := file.Write(data); err != nil {
			return err
		}
		u.size += int64(len(data))
	}
	u.gathered = u.gathered[:0]
	if u.held == nil || u.size-u.synced < syncBytes || u.syncing != nil && len(u.syncing) == 0 {
		return nil
	} else if err := u.awaitSync(); err != nil {
		return err
	}
	syncing := make(chan error, 1)
	u.syncing, u.synced = syncing, u.size
	go func() { syncing <- syncBesideWork(file) }()
	return nil
}

func (u *localUpload) Finish() (Ticket, error) {
	if u.err != nil {
		return Ticket{}, u.err
	}
	err := u.use(func(file *os.File) error {
		if err := u.append(file, nil); err != nil {
			return err
		}
		return syncBesideWork(file)
	})
	if err = errors.Join(err, u.release()); err != nil {
		return Ticket{}, u.fail(err)
	}
	u.store.unsynced.add(u.path)
	u.err = errUploadClosed
	return u.ticket, nil
}

func (u *localUpload) Abort() error {
	u.err = errUploadClosed
	return errors.Join(u.release(), u.store.Drop(context.Background(), u.ticket))
}

func (l *local) stagedPath(ticket Ticket) (string, error) {
	if !strings.HasPrefix(ticket.ID, stagedKind) || strings.Contains(ticket.ID, "/") {
		return "", fmt.Errorf("%s was not staged in %s: %w", ticket.Key, l.root, ErrNotFound)
	}
	return filepath.Join(l.staging, ticket.ID), nil
}

func (l *local) Reveal(ctx context.Context, ticket Ticket) error {
	staged, err := l.stagedPath(ticket)
	if err != nil {
		return err
	}
	target, err := l.begin(ctx, ticket.Key)
	if err != nil {
		return err
	}
	defer descriptors.give()
	if err := l.folders.ensure(l.root, filepath.Dir(target)); err != nil {
		return refusal{err}
	}
	renameErr := os.Rename(staged, target)
	if renameErr != nil && !absent(renameErr) {
		return refusal{renameErr}
	}
	// If another process used the ticket, it may not have synced the name yet.
	if err := l.folders.sync(filepath.Dir(target)); err != nil || renameErr == nil {
		return err
	}
	return fmt.Errorf("the ticket for %s: %w", target, ErrNotFound)
}

func (l *local) Drop(_ context.Context, ticket Ticket) error {
	staged, err := l.stagedPath(ticket)
	if err == nil {
		err = os.Remove(staged)
	}
	if err == nil {
		return l.folders.sync(filepath.Dir(staged))
	}
	if absent(err) || errors.Is(err, ErrNotFound) {
		return nil
	}
	return refusal{err}
}

// Staged gives only the end of a very long key, which is enough to tell its instant and to drop it.
func (l *local) Staged(context.Context) iter.Seq2[Ticket, error] {
	return func(yield func(Ticket, error) bool) {
		entries, err := readFolder(l.staging)
		if err != nil {
			yield(Ticket{}, refusal{err})
			return
		}
		for _, entry := range entries {
			if key, ok := ownKey(stagedKind, entry.Name()); ok && !yield(Ticket{Key: key, ID: entry.Name()}, nil) {
				return
			}
		}
	}
}
