package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	mathrand "math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Kinds of files that the store makes for itself. Each is named kind + escaped key + "~" + nonce.
const (
	draftKind  = "draft-"   // the bytes of a write, before they have their name
	markKind   = "mark-"    // a swap that is about to happen
	pinKind    = "pin-"     // a copy that is about to happen
	stagedKind = ".staged-" // a ticket
)

const (
	// maxEscapedKey keeps our own names within the usual limit of 255 bytes.
	maxEscapedKey = 200
	// draftLife is the age at which a draft counts as left by a crash.
	draftLife = time.Hour
)

// ownName gives a fresh name that tells its key, or the end of a long one.
func ownName(kind, key string) string {
	return ownPrefix(kind, key) + rand.Text()
}

func ownPrefix(kind, key string) string {
	for len(url.PathEscape(key)) > maxEscapedKey {
		key = key[1:]
	}
	return kind + url.PathEscape(key) + "~"
}

// ownKey undoes ownName.
func ownKey(kind, name string) (string, bool) {
	rest, ok := strings.CutPrefix(name, kind)
	end := strings.LastIndexByte(rest, '~')
	if !ok || end < 0 {
		return "", false
	}
	key, err := url.PathUnescape(rest[:end])
	return key, err == nil
}

// discard removes a file of our own. One that stays is harmless, and swept later.
func discard(path string) { _ = unix.Unlink(path) }

func (l *local) scratch(name string) string { return filepath.Join(l.root, scratchFolder, name) }

// prepare makes the folder of path, and the scratch folder, whose files need not survive a crash.
func (l *local) prepare(path string) error {
	if err := l.folders.ensure(l.root, filepath.Dir(path)); err != nil {
		return refusal{err}
	}
	if err := os.MkdirAll(l.scratch(""), 0o777); err != nil {
		return refusal{err}
	}
	return nil
}

// write puts data durably in a draft, which place then gives the name path.
func (l *local) write(ctx context.Context, key string, data []byte, place func(draft, path string) error) (Version, error) {
	path, err := l.begin(ctx, key)
	if err != nil {
		return "", err
	}
	defer descriptors.give()
	if err := l.prepare(path); err != nil {
		return "", err
	}
	if err := l.unsynced.secure(func() error { return l.folders.sync(l.staging) }); err != nil && !absent(err) {
		return "", refusal{err}
	}
	draft := l.scratch(ownName(draftKind, key))
	stat, err := writeDraft(draft, data)
	if err == nil {
		err = place(draft, path)
	}
	discard(draft)
	switch {
	case err == nil:
		return l.version(&stat), l.folders.sync(filepath.Dir(path))
	case errors.Is(err, ErrExists):
		// The caller will rely on that object, whose writer may not have synced it yet.
		if err := l.folders.sync(filepath.Dir(path)); err != nil {
			return "", refusal{err}
		}
		return "", err
	case errors.Is(err, ErrChanged):
		return "", err
	case errors.Is(err, fs.ErrNotExist):
		// The draft was swept during a long pause. Nothing is wrong with the store, so this is no refusal.
		return "", fmt.Errorf("write %s: %w", path, err)
	}
	return "", refusal{fmt.Errorf("write %s: %w", path, cause(err))}
}

// cause drops the name of a file of our own from an error.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func writeDraft(path string, data []byte) (stat unix.Stat_t, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return stat, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if _, err := file.Write(data); err != nil {
		return stat, err
	}
	// The kernel's own stamp is too coarse to tell versions apart.
	if err := os.Chtimes(path, time.Time{}, time.Now()); err != nil {
		return stat, err
	}
	if err := syncBesideWork(file); err != nil {
		return stat, err
	}
	return statFile(file)
}

func link(from, to string) error {
	err := os.Link(from, to)
	if errors.Is(err, unix.EPERM) || errors.Is(err, errors.ErrUnsupported) {
		return fmt.Errorf("a table needs a file system with hard links: %w", err)
	}
	return err
}

func (l *local) Put(ctx context.Context, key string, data []byte) error {
	_, err := l.write(ctx, key, data, os.Rename)
	return err
}

func (l *local) Create(ctx context.Context, key string, data []byte) (Version, error) {
	return l.write(ctx, key, data, func(draft, path string) error {
		err := link(draft, path)
		// Over NFS a link that was sent twice reports its own success as a clash.
		if errors.Is(err, fs.ErrExist) {
			if sameFile(draft, path) {
				return nil
			}
			return fmt.Errorf("%s: %w", path, ErrExists)
		}
		return err
	})
}

func sameFile(a, b string) bool {
	statA, errA := statPath(a)
	statB, errB := statPath(b)
	return errA == nil && errB == nil && statA.Ino == statB.Ino
}

// Swap writes its mark, removes everybody else's, checks the version, and renames its mark into place.
// Of two rivals, one therefore either loses its mark or has its rename seen by the other's check.
// A stopped process blocks nobody: its mark is simply removed.
func (l *local) Swap(ctx context.Context, key string, old Version, data []byte) (Version, error) {
	return l.write(ctx, key, data, func(draft, path string) error {
		for pause := 50 * time.Microsecond; ; pause = min(2*pause, 20*time.Millisecond) {
			done, err := l.trySwap(key, old, draft, path)
			if done || err != nil {
				return err
			}
			time.Sleep(mathrand.N(pause))
			if err := ctx.Err(); err != nil {
				return err
			}
		}
	})
}

// trySwap reports false if a rival removed its mark.
func (l *local) trySwap(key string, old Version, draft, path string) (bool, error) {
	if err := l.expect(path, old); err != nil {
		return false, err // a swap that has already lost disturbs no other
	}
	mark := ownName(markKind, key)
	if err := link(draft, l.scratch(mark)); err != nil {
		return false, err
	}
	defer discard(l.scratch(mark))
	rivals := ownPrefix(markKind, key)
	err := l.removeScratch(func(name string) bool { return name != mark && strings.HasPrefix(name, rivals) })
	if err != nil {
		return false, err
	}
	if err := l.expect(path, old); err != nil {
		return false, err
	}
	err = os.Rename(l.scratch(mark), path)
	if absent(err) {
		return false, nil
	}
	return err == nil, err
}

// expect fails with ErrChanged unless path is at that version.
func (l *local) expect(path string, version Version) error {
	stat, err := statPath(path)
	if absent(err) || err == nil && l.version(&stat) != version {
		return fmt.Errorf("%s: %w", path, ErrChanged)
	}
	return err
}

func (l *local) removeScratch(unwanted func(name string) bool) error {
	entries, err := readFolder(l.scratch(""))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !unwanted(entry.Name()) {
			continue
		}
		if err := os.Remove(l.scratch(entry.Name())); err != nil && !absent(err) {
			return err
		}
	}
	return nil
}

// Copy pins the source under a name of its own, checks that, and renames the pin.
// Delete removes the pins of what is gone, so a copy that sleeps in between cannot land afterwards.
func (l *local) Copy(ctx context.Context, from string, version Version, to string) error {
	source, err := l.path(from)
	if err != nil {
		return err
	}
	if len(url.PathEscape(from)) > maxEscapedKey {
		return refusal{fmt.Errorf("%s: the name is too long to copy from", source)}
	}
	target, err := l.begin(ctx, to)
	if err != nil {
		return err
	}
	defer descriptors.give()
	if err := l.prepare(target); err != nil {
		return err
	}
	pin := l.scratch(ownName(pinKind, from))
	if err := link(source, pin); err != nil {
		return failure(source, err)
	}
	defer discard(pin) // a rename onto another link of the same file leaves both
	stat, err := statPath(pin)
	if err != nil {
		return failure(source, err)
	}
	if l.version(&stat) != version {
		return fmt.Errorf("%s: %w", source, ErrChanged)
	}
	if err := os.Rename(pin, target); err != nil {
		return failure(source, err)
	}
	return l.folders.sync(filepath.Dir(target))
}

// Delete sweeps first too, for a deleter that stopped before its own sweep.
func (l *local) Delete(ctx context.Context, keys ...string) error {
	if err := descriptors.take(ctx); err != nil {
		return err
	}
	defer descriptors.give()
	if err := l.removeScratch(l.isLeftover); err != nil {
		return refusal{err}
	}
	changed := map[string]bool{}
	for _, key := range keys {
		path, err := l.path(key)
		if err != nil {
			return err
		}
		if err := unix.Unlink(path); err != nil && !absent(err) {
			return refusal{&fs.PathError{Op: "delete", Path: path, Err: err}}
		}
		changed[filepath.Dir(path)] = true
	}
	for folder := range changed {
		if err := l.folders.sync(folder); err != nil && !absent(err) {
			return err
		}
	}
	return l.removeScratch(l.isLeftover)
}

// isLeftover tells the pin of a deleted object, and the draft of a crashed write.
func (l *local) isLeftover(name string) bool {
	if key, ok := ownKey(pinKind, name); ok {
		return !sameFile(l.scratch(name), filepath.Join(l.root, key))
	}
	info, err := os.Stat(l.scratch(name))
	return err == nil && time.Since(info.ModTime()) > draftLife
}
