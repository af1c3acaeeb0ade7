package storage

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// List follows symbolic links, except those that lead back to a folder being listed.
func (l *local) List(ctx context.Context, opts ListOptions) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		folder := opts.Prefix[:strings.LastIndexByte(opts.Prefix, '/')+1]
		if folder != "" {
			if _, err := l.path(strings.TrimSuffix(folder, "/")); err != nil {
				yield(Info{}, err)
				return
			}
		}
		err := l.walk(ctx, folder, opts, nil, yield)
		if err != nil && !errors.Is(err, errStopped) {
			yield(Info{}, refusal{err})
		}
	}
}

var errStopped = errors.New("the caller stopped listing")

func (l *local) walk(ctx context.Context, folder string, opts ListOptions, parents []fs.FileInfo, yield func(Info, error) bool) error {
	path := filepath.Join(l.root, folder)
	self, err := os.Stat(path)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if !self.IsDir() || slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, self) }) {
		return nil
	}
	keys, err := l.children(ctx, folder, opts)
	if err != nil {
		return err
	}
	for _, key := range keys {
		switch {
		case !strings.HasSuffix(key, "/"):
			err = l.yieldFile(key, yield)
		case !opts.Shallow:
			err = l.walk(ctx, key, opts, append(parents, self), yield)
		case !yield(Info{Key: key, Folder: true}, nil):
			err = errStopped
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *local) yieldFile(key string, yield func(Info, error) bool) error {
	path := filepath.Join(l.root, key)
	stat, err := statPath(path)
	if absent(err) {
		// A broken link is listed, so that reading it fails instead of the file being passed over.
		if unix.Lstat(path, &stat) != nil {
			return nil //nolint:nilerr // deleted since its folder was read
		}
	} else if err != nil {
		return err
	}
	if !yield(l.info(key, &stat), nil) {
		return errStopped
	}
	return nil
}

// children returns the wanted keys directly in a folder, in order. Those of folders end with a slash.
func (l *local) children(ctx context.Context, folder string, opts ListOptions) ([]string, error) {
	if err := descriptors.take(ctx); err != nil {
		return nil, err
	}
	entries, err := readFolder(filepath.Join(l.root, folder))
	descriptors.give()
	if err != nil {
		return nil, err
	}
	keys := make([]string, 0, len(entries))
	for _, entry := range entries {
		key := folder + entry.Name()
		if !strings.HasPrefix(key, opts.Prefix) || key == stageFolder || key == scratchFolder {
			continue
		}
		isFolder := entry.IsDir()
		if entry.Type()&fs.ModeSymlink != 0 {
			target, err := os.Stat(filepath.Join(l.root, key))
			isFolder = err == nil && target.IsDir()
		}
		if isFolder {
			key += "/"
		}
		if key > opts.After || isFolder && !opts.Shallow && strings.HasPrefix(opts.After, key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, nil
}

// readFolder treats a missing folder as an empty one.
func readFolder(path string) ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(path)
	if absent(err) {
		return nil, nil
	}
	return entries, err
}
