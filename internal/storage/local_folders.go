package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// folders makes folders and their entries durable, with as few fsync calls as that allows.
type folders struct {
	states sync.Map // path to *folderState
}

type folderState struct {
	durable atomic.Bool   // its own name is on disk
	changes atomic.Uint64 // counts calls of sync
	mu      sync.Mutex
	synced  uint64 // the value of changes when the last fsync began
}

func (f *folders) state(path string) *folderState {
	state, ok := f.states.Load(path)
	if !ok {
		state, _ = f.states.LoadOrStore(path, new(folderState))
	}
	return state.(*folderState)
}

// sync makes earlier changes to a folder's entries durable. Concurrent callers share one fsync.
func (f *folders) sync(path string) error {
	state := f.state(path)
	mine := state.changes.Add(1)
	state.mu.Lock()
	defer state.mu.Unlock()
	if state.synced >= mine {
		return nil
	}
	covered := state.changes.Load()
	if err := syncPath(path); err != nil {
		return err
	}
	state.synced = covered
	return nil
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(syncBesideWork(file), file.Close())
}

// ensure creates a folder at or under root, and makes its name and its parents' durable.
// One that exists is synced too: the process that made it may have stopped before doing so.
func (f *folders) ensure(root, path string) error {
	state := f.state(path)
	if state.durable.Load() {
		return nil
	}
	parent := filepath.Dir(path)
	if parent == path {
		return nil
	}
	_, err := os.Stat(parent)
	if len(path) > len(root) || absent(err) {
		if err := f.ensure(root, parent); err != nil {
			return err
		}
	}
	mkdirErr := os.Mkdir(path, 0o777)
	if mkdirErr != nil && !errors.Is(mkdirErr, fs.ErrExist) {
		return mkdirErr
	}
	// We may have been given the root with no right to read its parent.
	if err := f.sync(parent); err != nil && (mkdirErr == nil || !errors.Is(err, fs.ErrPermission)) {
		return err
	}
	state.durable.Store(true)
	return nil
}
