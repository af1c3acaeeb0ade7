package scan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/format/parquetread"
	"ingest/internal/schema/conform"
	"ingest/internal/stack"
	"ingest/internal/storage"
)

const (
	maxFilesAhead = 64
	// Files that are opened ahead may take one part in so many of the memory budget, as stored.
	aheadShare = 16
)

// Path returns the name by which other programs can open a data file.
func Path(store storage.Store, file commitlog.DataFile) string {
	return strings.TrimSuffix(store.URL(), "/") + "/" + file.Path
}

// openFile is a data file whose first rows are on their way.
type openFile struct {
	origin *batch.Origin
	weight int64
	handle storage.File
	rows   *parquetread.Rows
	plan   *conform.Plan
	err    error
}

func (f *openFile) named(err error) error {
	if errors.Is(err, storage.ErrNotFound) {
		return fmt.Errorf("%s: %w; if the table was cleaned during the read, read it again, and otherwise run ingest verify", f.origin.Name, err)
	}
	return fmt.Errorf("%s: %w", f.origin.Name, err)
}

func (f *openFile) close() {
	if f.rows != nil {
		f.rows.Close()
	}
	if f.handle != nil {
		_ = f.handle.Close() // it was only read
	}
}

func (s *Scan) open(ctx context.Context, file commitlog.DataFile, f *openFile, last *atomic.Pointer[layout]) error {
	handle, err := s.store.Open(ctx, storage.Info{Key: file.Path, Size: file.Bytes})
	if err != nil {
		return err
	}
	f.handle = handle
	footer, err := parquetread.ReadFooter(handle, file.Bytes)
	if err != nil {
		return err
	}
	l := last.Load()
	if l == nil || !l.schema.Equal(footer.Schema()) {
		if l, err = s.layoutOf(footer.Schema()); err != nil {
			return err
		}
		last.Store(l)
	}
	groups, err := s.holdingKeys(footer, s.matchingGroups(footer, l.stored), l.columns)
	if err == nil {
		f.rows, f.plan = footer.Read(s.opts.Budget, l.columns, groups), l.plan
	}
	return err
}

// start runs work in the background, and returns the channel of its result.
func start[T any](work func() T) <-chan T {
	result := make(chan T, 1)
	go func() {
		stack.Grow()
		result <- work()
	}()
	return result
}

// decoded is a batch, an error, or a file that has no more of either.
type decoded struct {
	batch    batch.Batch
	err      error
	finished *openFile
}

// readFiles runs three stages, which pass on results to come in order: opening files, cutting them
// into parts that are decoded, and emitting. Each drains the one before, so that nothing is left behind.
func (s *Scan) readFiles(ctx context.Context, emit func(batch.Batch) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	room := max(s.opts.Budget.Limit()/aheadShare, maxFilesAhead)
	ahead := semaphore.NewWeighted(room)
	files := make(chan (<-chan *openFile), maxFilesAhead)
	parts := make(chan (<-chan decoded), min(runtime.GOMAXPROCS(0), 16))
	go func() {
		defer close(files)
		var last atomic.Pointer[layout]
		for i, file := range s.files {
			weight := min(max(file.Bytes, room/maxFilesAhead), room/2)
			if s.opts.Limit > 0 { // the first files may well be enough
				weight = max(weight, room/int64(i+1))
			}
			if ahead.Acquire(ctx, weight) != nil {
				return
			}
			files <- start(func() *openFile {
				f := &openFile{origin: &batch.Origin{Name: Path(s.store, file)}, weight: weight}
				f.err = s.open(ctx, file, f, &last)
				return f
			})
		}
	}()
	go func() {
		defer close(parts)
		for opening := range files {
			f := <-opening
			last := decoded{finished: f}
			if err := s.decodeParts(ctx, f, parts); err != nil {
				last.err = f.named(err)
			}
			known := make(chan decoded, 1)
			known <- last
			parts <- known
			ahead.Release(f.weight)
		}
	}()
	defer func() { // also if emit panics
		cancel()
		for part := range parts {
			(<-part).release()
		}
	}()
	for part := range parts {
		if err := (<-part).deliver(emit); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (d decoded) deliver(emit func(batch.Batch) error) error {
	defer d.release()
	if d.batch.Record == nil {
		return d.err
	}
	return emit(d.batch)
}

func (d decoded) release() {
	if d.finished != nil {
		d.finished.close()
	}
	if d.batch.Record != nil {
		d.batch.Release()
	}
}

func (s *Scan) decodeParts(ctx context.Context, f *openFile, parts chan<- <-chan decoded) error {
	for f.err == nil && ctx.Err() == nil {
		part, err := f.rows.Next(ctx)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file cut short.
			return nil
		} else if err != nil {
			return err
		}
		parts <- start(func() decoded {
			stored, err := part.Decode(ctx)
			if err != nil {
				return decoded{err: f.named(err)}
			}
			defer stored.Release()
			stored.Origin = f.origin
			refined, err := s.refine(f.plan, stored)
			return decoded{batch: refined, err: err}
		})
	}
	return f.err
}
