package mutate

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/scan"
	"ingest/sink"
)

// edit is what happens to one live file.
type edit struct {
	file    commitlog.DataFile
	fates   fates
	removed bool
	// added passes on the rows that are packed into the file, if there are any.
	added func(write func(batch.Batch) error) error
}

func (e *edit) leaving() int64 { return e.fates.count(drop) + e.fates.count(merge) }

// scanFiles reads those of the files that are chosen and not removed, and tells use which edit each batch is of.
func (m *Mutation) scanFiles(ctx context.Context, opts scan.Options, chosen func(*edit) bool, use func(edit int, b batch.Batch) error) error {
	var files []commitlog.DataFile
	byName := map[string]int{}
	for i := range m.edits {
		if e := &m.edits[i]; !e.removed && chosen(e) {
			files, byName[scan.Path(m.log.Store(), e.file)] = append(files, e.file), i
		}
	}
	opts.Schema, opts.Budget, opts.PartitionBy = m.files.Schema, m.opts.Budget, scan.FolderColumns(m.log)
	rows, err := scan.New(m.log.Store(), files, opts)
	if err != nil {
		return err
	}
	return rows.Each(ctx, func(b batch.Batch) error { return use(byName[b.Origin.Name], b) })
}

// stream numbers the batches of a sink.Writer that one goroutine feeds.
type stream struct {
	*sink.Writer
	ctx context.Context
	seq int64
}

func newStream(ctx context.Context, opts sink.Options) (*stream, error) {
	w, err := sink.New(ctx, opts)
	return &stream{Writer: w, ctx: ctx}, err
}

func (s *stream) write(b batch.Batch) error {
	b.Seq, s.seq = s.seq, s.seq+1
	return s.Write(s.ctx, b)
}

// rewriteAll makes new versions of the files that change. Rows that merge are passed to merging, concurrently.
func (m *Mutation) rewriteAll(ctx context.Context, merging func(batch.Batch) error) ([]commitlog.DataFile, error) {
	// Hudi's plain commits cannot drop a file group, so there it gets an empty version.
	canRemove := !slices.Contains([]commitlog.Operation{commitlog.Insert, commitlog.Upsert, commitlog.Delete}, m.operation)
	var changed []*edit
	for i := range m.edits {
		switch e := &m.edits[i]; {
		case e.removed || e.added == nil && e.leaving() == 0:
		case canRemove && e.added == nil && e.fates.count(drop) == e.file.Rows:
			e.removed = true
		default:
			changed = append(changed, e)
		}
	}
	return m.eachFile(ctx, changed, func(ctx context.Context, e *edit, filled func()) ([]commitlog.DataFile, error) {
		return m.newVersion(ctx, e.file, func(write func(batch.Batch) error) error {
			defer filled()
			err := m.copyKept(ctx, e, write, merging)
			if err == nil && e.added != nil {
				err = e.added(write)
			}
			return err
		})
	})
}

// eachFile works on large files one by one, and on small ones, whose time goes into waiting for the store, together.
// Work may call filled once it only waits for its file to be durable, which lets the next begin.
func (m *Mutation) eachFile(ctx context.Context, edits []*edit, work func(_ context.Context, _ *edit, filled func()) ([]commitlog.DataFile, error)) ([]commitlog.DataFile, error) {
	const atOnceShare = 64
	room := max(m.opts.Budget.Limit()/atOnceShare, 1)
	atOnce, written := semaphore.NewWeighted(room), make([][]commitlog.DataFile, len(edits))
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(min(max(m.log.Options().Parallel, 1), 16))
	for i, e := range edits {
		weight := min(e.file.Bytes, room)
		if atOnce.Acquire(working, weight) != nil {
			break
		}
		workers.Go(func() (err error) {
			filled := sync.OnceFunc(func() { atOnce.Release(weight) })
			defer filled()
			written[i], err = work(working, e, filled)
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(written...), context.Cause(ctx)
}

// newVersion stages the next version of a file, with the rows that fill writes.
func (m *Mutation) newVersion(ctx context.Context, file commitlog.DataFile, fill func(write func(batch.Batch) error) error) ([]commitlog.DataFile, error) {
	opts := m.files
	opts.Rewrite = &sink.Rewrite{Partition: file.Partition, FileID: file.FileID}
	out, err := newStream(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	if err := fill(out.write); err != nil {
		return nil, err
	}
	return out.Finish(ctx)
}

// wholeRows are the columns that a row takes along to a new file.
var wholeRows = append(slices.Clone(sink.KeptColumns), "*")

func (m *Mutation) copyKept(ctx context.Context, e *edit, write, merging func(batch.Batch) error) error {
	if e.fates.count(drop) == e.file.Rows {
		return nil
	}
	rows, err := scan.New(m.log.Store(), []commitlog.DataFile{e.file}, scan.Options{Schema: m.files.Schema, Columns: wholeRows, Budget: m.opts.Budget})
	if err != nil {
		return err
	}
	merges := e.fates.count(merge) > 0
	return rows.Each(ctx, func(b batch.Batch) error {
		if merges {
			if err := e.fates.choose(m.opts.Budget, b, b.Lines.First-1, merge, merging); err != nil {
				return err
			}
		}
		return e.fates.choose(m.opts.Budget, b, b.Lines.First-1, keep, write)
	})
}
