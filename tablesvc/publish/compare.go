package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

const (
	filesAtOnce = 1000 // that are described
	// filesPerRewrite bounds the work that is lost when a rewrite yields to an edit.
	filesPerRewrite = 50
	// maxRewrites bounds how often one round finds files of old types, which slow writers may still be adding.
	maxRewrites = 3
)

// compare publishes the difference between the newest version and the table, as one version.
// narrow says that some file is known to need rewriting first.
func (p *publication) compare(ctx context.Context, narrow bool) error {
	for rewrites := 0; ; rewrites++ {
		err := p.compareOnce(ctx, narrow)
		if narrow = errors.Is(err, mirror.ErrNarrow); !narrow || rewrites == maxRewrites {
			return err
		}
		if err := p.reload(ctx); err != nil {
			return err
		}
	}
}

func (p *publication) compareOnce(ctx context.Context, narrow bool) error {
	snapshot, err := p.log.Snapshot(ctx, commitlog.SnapshotOptions{})
	if err != nil || snapshot.Schema == nil {
		return err
	}
	if slices.ContainsFunc(snapshot.Schema.Fields(), lacksID) {
		return errors.New("another engine has changed the schema in a way that ingest cannot follow")
	}
	table := mirror.TableOf(p.head, snapshot.Schema)
	if p.Schema != "" {
		published, err := hudi.ArrowSchema(p.Schema)
		if err != nil {
			return err
		}
		narrow = narrow || !table.Reads(p.Table, published)
	}
	if narrow {
		if err := p.widen(ctx, snapshot, table); err != nil {
			return err
		}
	}
	paths, err := p.Table.Paths(ctx, p.site())
	if err != nil {
		return err
	}
	gone := map[string]bool{}
	for _, path := range paths {
		gone[path] = true
	}
	s := step{commit: snapshot.Instant, schema: snapshot.Schema, cursor: snapshot.Cursor(commitlog.Cursor{})}
	for _, file := range snapshot.Files {
		if !gone[file.Path] {
			s.added = append(s.added, file)
		}
		delete(gone, file.Path)
	}
	for _, path := range slices.Sorted(maps.Keys(gone)) {
		s.removed = append(s.removed, commitlog.DataFile{Path: path})
	}
	return p.take(ctx, s)
}

// widen rewrites the files that the format's readers would misread. If there are any it returns
// ErrNarrow, as the snapshot is then out of date.
func (p *publication) widen(ctx context.Context, snapshot *commitlog.Snapshot, table mirror.Table) error {
	narrow := make([]error, len(snapshot.Files))
	err := p.inParallel(ctx, len(narrow), func(ctx context.Context, i int) error {
		_, err := table.Describe(ctx, p.log.Store(), p.Table, snapshot.Files[i])
		if errors.Is(err, mirror.ErrNarrow) {
			narrow[i], err = err, nil
		}
		return err
	})
	var groups [][]commitlog.DataFile
	var found error
	for i, file := range snapshot.Files {
		if narrow[i] != nil {
			groups, found = append(groups, []commitlog.DataFile{file}), narrow[i]
		}
	}
	if err != nil || found == nil || p.Rewrite == nil {
		return errors.Join(err, found)
	}
	for some := range slices.Chunk(groups, filesPerRewrite) {
		if _, err := p.log.Cluster(ctx, snapshot, some, p.Rewrite); err != nil {
			return fmt.Errorf("rewriting files in the present types: %w", err)
		}
		p.report.Rewritten += len(some)
		if snapshot, err = snapshot.Refresh(ctx); err != nil {
			return err
		}
	}
	return found
}

// describe reads the footers of files.
func (p *publication) describe(ctx context.Context, table mirror.Table, files []commitlog.DataFile) iter.Seq2[[]mirror.File, error] {
	return func(yield func([]mirror.File, error) bool) {
		for some := range slices.Chunk(files, filesAtOnce) {
			described := make([]mirror.File, len(some))
			err := p.inParallel(ctx, len(some), func(ctx context.Context, i int) (err error) {
				described[i], err = table.Describe(ctx, p.log.Store(), p.Table, some[i])
				return err
			})
			if !yield(described, err) || err != nil {
				return
			}
		}
	}
}

func (r *round) inParallel(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	group, working := errgroup.WithContext(ctx)
	group.SetLimit(r.log.Options().Parallel)
	for i := 0; i < n && working.Err() == nil; i++ {
		group.Go(func() error { return do(working, i) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

func lacksID(field arrow.Field) bool { return schema.FieldID(field) == 0 }
