package publish

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/tablesvc/publish/mirror"
)

// step is what one version is to be made of.
type step struct {
	added, removed []commitlog.DataFile
	clustering     bool
	commit         string
	schema         *arrow.Schema
	cursor         commitlog.Cursor
}

// follow publishes the commits since the newest version. If they do not tell enough, it compares
// that version with the table.
func (p *publication) follow(ctx context.Context) error {
	if len(p.Versions) == 0 {
		return p.compare(ctx, false)
	}
	err := p.followCommits(ctx)
	narrow := errors.Is(err, mirror.ErrNarrow)
	if !narrow && !errors.Is(err, commitlog.ErrOutOfReach) && !errors.Is(err, mirror.ErrDiverged) {
		return err
	}
	if err := p.reload(ctx); err != nil {
		return err
	}
	return p.compare(ctx, narrow)
}

// reload takes back the changes of a step that failed.
func (p *publication) reload(ctx context.Context) error {
	before := p.stored
	if err := p.load(ctx); err != nil || p.stored == before {
		return err
	}
	return commitlog.ErrOvertaken
}

// followCommits makes one version of each run of commits that change rows, and of each run that do not.
func (p *publication) followCommits(ctx context.Context) error {
	changes, end, err := p.log.Changes(ctx, p.newest().Cursor)
	if err != nil {
		return err
	}
	if len(changes) == 0 {
		if end.Beyond() == p.newest().Cursor.Beyond() {
			return nil
		}
		p.newest().Cursor = end // or archival would pass it
		return p.save(ctx)
	}
	columns, err := hudi.ArrowSchema(p.Schema)
	if err != nil {
		return err
	}
	published := columns
	if last := changes[len(changes)-1]; last.Instant > p.Commit { // the newest commit has the table's schema
		columns = cmp.Or(last.Schema, columns)
	}
	if !mirror.TableOf(p.head, columns).Reads(p.Table, published) {
		return mirror.ErrNarrow
	}
	for len(changes) > 0 {
		length := slices.IndexFunc(changes, func(c commitlog.FileChange) bool { return c.Clustering != changes[0].Clustering })
		if length < 0 {
			length = len(changes)
		}
		s := p.netOf(changes[:length])
		if s.schema, changes = columns, changes[length:]; len(changes) == 0 {
			s.cursor = end
		}
		if err := p.take(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func (p *publication) netOf(changes []commitlog.FileChange) step {
	s := step{clustering: changes[0].Clustering, commit: max(p.Commit, changes[len(changes)-1].Instant), cursor: p.newest().Cursor}
	added := map[string]commitlog.DataFile{}
	for _, change := range changes {
		for _, file := range change.Removed {
			if _, isNew := added[file.Path]; !isNew {
				s.removed = append(s.removed, file)
			}
			delete(added, file.Path)
		}
		for _, file := range change.Added {
			added[file.Path] = file
		}
		s.cursor = s.cursor.With(change.Instant)
	}
	s.added = slices.SortedFunc(maps.Values(added), func(a, b commitlog.DataFile) int {
		return cmp.Or(cmp.Compare(a.Instant, b.Instant), cmp.Compare(a.Path, b.Path))
	})
	return s
}

// take publishes a step. One that changes nothing extends the newest version.
func (p *publication) take(ctx context.Context, s step) error {
	avroSchema, err := hudi.AvroSchema(p.head.Name, s.schema)
	if err != nil {
		return err
	}
	now := p.log.Store().Now().Truncate(time.Millisecond)
	if p.Commit = s.commit; len(p.Versions) > 0 {
		if len(s.added)+len(s.removed) == 0 && avroSchema == p.Schema {
			p.newest().Cursor = s.cursor
			return p.save(ctx)
		}
		if last := p.newest().Time; !now.After(last) {
			now = last.Add(time.Millisecond)
		}
	}
	site, table := p.site(), mirror.TableOf(p.head, s.schema)
	number, err := p.Table.Add(ctx, site, mirror.Update{
		Time: now, Commit: s.commit, Clustering: s.clustering, Table: table, Added: p.describe(ctx, table, s.added), Removed: s.removed,
	})
	if err != nil {
		return err
	}
	// Its age counts from now, however long it took to make.
	if end := p.log.Store().Now().Truncate(time.Millisecond); end.After(now) {
		now = end
	}
	p.Schema, p.Versions = avroSchema, append(p.Versions, version{number, now.UTC(), s.cursor, len(s.removed) > 0})
	if err := p.decide(ctx, site.Drafts, false); err != nil {
		return err
	}
	p.report.Versions++
	return nil
}
