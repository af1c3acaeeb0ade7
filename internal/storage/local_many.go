package storage

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
)

// CreateMany makes every key a link to one file, and syncs the folders above theirs once all are made,
// so that a few writes to the disk cover them all.
func (l *local) CreateMany(ctx context.Context, keys []string, data []byte) error {
	if err := os.MkdirAll(l.scratch(""), 0o777); err != nil {
		return refusal{err}
	}
	draft := l.scratch(ownName(draftKind, keys[0]))
	defer discard(draft)
	if _, err := writeDraft(draft, data); err != nil {
		return refusal{err}
	}
	changed := map[string]bool{draft: true} // for its count of links
	var folders []string
	for _, key := range keys {
		path, err := l.path(key)
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		if err := link(draft, path); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		for folder := filepath.Dir(path); len(folder) > len(l.root); folder = filepath.Dir(folder) {
			folders = append(folders, folder)
			if changed[filepath.Dir(folder)] {
				break
			}
			changed[filepath.Dir(folder)] = true
		}
	}
	var syncs errgroup.Group
	for path := range changed {
		if err := descriptors.take(ctx); err != nil {
			return errors.Join(err, syncs.Wait())
		}
		syncs.Go(func() error {
			defer descriptors.give()
			return syncPath(path)
		})
	}
	if err := syncs.Wait(); err != nil {
		return err
	}
	for _, folder := range folders {
		l.folders.state(folder).durable.Store(true)
	}
	return nil
}
