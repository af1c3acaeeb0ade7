package storage

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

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

// The files of a folder are looked at listPage at a time, and no fewer than listShare by each core.
const listPage, listShare = 2048, 256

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
	for page := range slices.Chunk(keys, listPage) {
		for _, entry := range l.describeAll(path, folder, page) {
			switch err = entry.err; {
			case absent(err): // deleted since its folder was read
				continue
			case err != nil:
			case entry.Folder && !opts.Shallow:
				err = l.walk(ctx, entry.Key, opts, append(parents, self), yield)
			case !yield(entry.Info, nil):
				err = errStopped
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

type listed struct {
	Info
	err error
}

// describeAll looks at keys of a folder, which lies at path, on every core if they are many.
func (l *local) describeAll(path, folder string, keys []string) []listed {
	entries, path := make([]listed, len(keys)), strings.TrimSuffix(path, "/")+"/"
	describe := func(from, to int) {
		for i := from; i < min(to, len(keys)); i++ {
			entries[i].Info, entries[i].err = l.describe(path+keys[i][len(folder):], keys[i])
		}
	}
	share := max(listShare, len(keys)/runtime.GOMAXPROCS(0)+1)
	var helpers sync.WaitGroup
	for from := share; from < len(keys); from += share {
		helpers.Go(func() { describe(from, from+share) })
	}
	describe(0, share)
	helpers.Wait()
	return entries
}

func (l *local) describe(path, key string) (Info, error) {
	if strings.HasSuffix(key, "/") {
		return Info{Key: key, Folder: true}, nil
	}
	stat, err := statWith(unix.Lstat, path)
	direct := stat.Mode&unix.S_IFMT != unix.S_IFLNK
	if !direct {
		// A broken link is listed, so that reading it fails instead of the file being passed over.
		if target, targetErr := statPath(path); !absent(targetErr) {
			stat, err = target, targetErr
		}
	}
	info := l.info(key, &stat)
	info.Direct = direct
	return info, err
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
