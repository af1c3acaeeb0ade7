package source

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"ingest/internal/storage"
)

const (
	pollInterval = time.Second
	// sweepShare is the share of the time that listings of everything may take.
	sweepShare     = 20
	maxWindowFiles = 10_000
)

// temporarySuffixes are what programs call a file while they write it.
var temporarySuffixes = []string{".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download", ".inprogress", ".swp", "._copying_", "~"}

func temporary(name string) bool {
	name = strings.ToLower(name)
	return hidden(name) || slices.ContainsFunc(temporarySuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// WatchOptions says how a Watcher gathers files.
type WatchOptions struct {
	Storage storage.Options
	// Settle is how long a local file must stay unchanged before it is taken.
	Settle time.Duration
	// Every is the least time between windows, and Bytes about the most that one holds.
	Every  time.Duration
	Bytes  int64
	Logger *slog.Logger
	// Waiting is told how many files have been seen and not yet handed over.
	Waiting func(files int64)
}

// Watcher is a Stream of the files that appear at some paths, and of new versions of them.
//
// Each poll lists only the names after the last that it knows. Other names, and changes, are found
// by a listing of everything, which runs as often as takes a twentieth of the time.
type Watcher struct {
	opts    WatchOptions
	paths   []string
	stores  map[string]storage.Store
	last    map[string]string // by path, the greatest key seen
	sweepAt time.Time
	// known holds a hash of the version of each file that is ready or has been handed over.
	known    map[xxh3.Uint128]uint64
	settling map[string]settlingFile
	ready    []*File

	mu   sync.Mutex
	busy []*File
}

type settlingFile struct {
	*File
	since time.Time
}

// NewWatcher takes a first look at the paths, so that one that cannot be listed fails at once.
func NewWatcher(ctx context.Context, paths []string, opts WatchOptions) (*Watcher, error) {
	if slices.ContainsFunc(paths, isStream) {
		return nil, errors.New("--watch takes folders, globs and s3:// prefixes, not standard input or a pipe")
	}
	w := &Watcher{opts: opts, paths: paths, stores: map[string]storage.Store{}, last: map[string]string{},
		known: map[xxh3.Uint128]uint64{}, settling: map[string]settlingFile{}}
	if err := w.poll(ctx); err != nil {
		return nil, err
	}
	if len(w.ready)+len(w.settling) == 0 {
		opts.Logger.Info("no file matches yet", "paths", strings.Join(paths, " "))
	}
	return w, nil
}

// Run polls until ctx ends. Files that it has not handed over by then stay where they are.
func (w *Watcher) Run(ctx context.Context, windows chan<- *Window) error {
	ticker := time.NewTicker(min(pollInterval, w.opts.Every))
	defer ticker.Stop()
	for handed := (time.Time{}); ; {
		w.opts.Waiting(int64(len(w.ready) + len(w.settling)))
		window, out := w.window(), windows
		if full := len(window.Parts) < len(w.ready); len(w.ready) == 0 || !full && time.Since(handed) < w.opts.Every {
			out = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case out <- window:
			w.ready, handed = slices.Delete(w.ready, 0, len(window.Parts)), time.Now()
		case <-ticker.C:
			if err := w.poll(ctx); err != nil && ctx.Err() == nil {
				w.opts.Logger.Warn("could not look for new files, and will try again", "error", err)
			}
		}
	}
}

func (w *Watcher) window() *Window {
	window, room, keys := &Window{Shared: true}, w.opts.Bytes, map[string]bool{}
	for _, file := range w.ready {
		// Two versions of one file cannot share a commit.
		if room <= 0 || len(window.Parts) == maxWindowFiles || keys[file.Origin.Key] {
			break
		}
		window.Parts = append(window.Parts, &Part{Files: []*File{file}})
		room, keys[file.Origin.Key] = room-file.Size, true
	}
	return window
}

// Done keeps the files that another process was loading, in case that one dies.
func (w *Watcher) Done(_ context.Context, window *Window) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, part := range window.Parts {
		if part.Outcome == Busy {
			w.busy = append(w.busy, part.Files...)
		}
	}
}

// Close does nothing: a Watcher holds only memory.
func (w *Watcher) Close() {}

func (w *Watcher) poll(ctx context.Context) error {
	w.mu.Lock()
	w.ready, w.busy = append(w.ready, w.busy...), nil
	w.mu.Unlock()
	started := time.Now()
	sweep, present := !started.Before(w.sweepAt), map[xxh3.Uint128]uint64{}
	var failures []error
	for _, typed := range w.paths {
		f := newFinder(FindOptions{Storage: w.opts.Storage})
		if f.stores, f.watching = w.stores, true; !sweep {
			f.after = w.last[typed]
		}
		failures = append(failures, f.find(ctx, typed))
		for _, file := range f.files {
			w.last[typed] = max(w.last[typed], file.key)
			w.notice(file, present)
		}
	}
	failure := errors.Join(failures...)
	if sweep && failure == nil {
		w.known, w.sweepAt = present, started.Add(time.Since(started)*sweepShare)
	} else {
		maps.Copy(w.known, present)
	}
	return errors.Join(failure, w.settle(ctx))
}

func (w *Watcher) notice(file *File, present map[xxh3.Uint128]uint64) {
	name, version := xxh3.HashString128(file.Origin.Key), xxh3.HashString(string(file.Version))
	if _, twice := present[name]; twice {
		return
	}
	switch present[name] = version; {
	case w.known[name] == version:
	case file.remote: // an object appears whole
		w.ready = append(w.ready, file)
	case w.settling[file.Origin.Key].File == nil || w.settling[file.Origin.Key].Version != file.Version:
		w.settling[file.Origin.Key] = settlingFile{file, time.Now()}
	}
}

// settle takes the local files that have not changed since they were seen, long enough ago.
func (w *Watcher) settle(ctx context.Context) error {
	for _, key := range slices.Sorted(maps.Keys(w.settling)) {
		file := w.settling[key]
		if time.Since(file.since) < w.opts.Settle {
			continue
		}
		switch now, err := file.store.Stat(ctx, file.key); {
		case errors.Is(err, storage.ErrNotFound):
			delete(w.settling, key)
		case err != nil:
			return err
		case now.Version != file.Version:
			file.Size, file.Version = now.Size, now.Version
			w.settling[key] = settlingFile{file.File, time.Now()}
		default:
			delete(w.settling, key)
			w.ready, w.known[xxh3.HashString128(key)] = append(w.ready, file.File), xxh3.HashString(string(file.Version))
		}
	}
	return nil
}
