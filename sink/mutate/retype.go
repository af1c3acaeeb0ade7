package mutate

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/scan"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
)

// Retype rewrites the table in the schema that change makes of its present one.
// A value that would not stay the same is a *batch.BadRowError, and then nothing changes.
func Retype(ctx context.Context, log *commitlog.Log, opts Options, change func(*arrow.Schema) (*arrow.Schema, error), dryRun bool) (Outcome, error) {
	return retry(ctx, log, opts, commitlog.Retype, func(m *Mutation) (Outcome, error) {
		if !dryRun {
			if err := m.lock(ctx); err != nil {
				return Outcome{}, err
			}
		}
		if err := m.rehearse(ctx); err != nil {
			return Outcome{}, err
		}
		before := m.files.Schema
		after, err := change(before)
		if err != nil || schema.Equal(before, after) {
			return Outcome{}, err
		}
		if !dryRun {
			if err := m.begin(ctx, commitlog.EditOptions{Schema: after}); err != nil {
				return Outcome{}, err
			}
			if !schema.Equal(m.snapshot.Schema, before) {
				return Outcome{}, commitlog.ErrSchemaChanged
			}
		}
		return m.retype(ctx, before, after)
	})
}

func (m *Mutation) retype(ctx context.Context, before, after *arrow.Schema) (Outcome, error) {
	plan, err := conform.New(identifiedSchema(before), identifiedSchema(after), conform.Options{Budget: m.opts.Budget})
	if err != nil {
		return Outcome{}, err
	}
	var rows atomic.Int64
	all := make([]*edit, len(m.edits))
	for i := range all {
		all[i] = &m.edits[i]
	}
	files, err := m.eachFile(ctx, all, func(ctx context.Context, e *edit, _ func()) ([]commitlog.DataFile, error) {
		stored, err := scan.New(m.log.Store(), []commitlog.DataFile{e.file}, scan.Options{Schema: before, Columns: wholeRows, Budget: m.opts.Budget})
		if err != nil {
			return nil, err
		}
		convert := func(write func(batch.Batch) error) error {
			return stored.Each(ctx, func(b batch.Batch) error {
				converted, err := plan.Apply(b)
				if err != nil {
					return err
				}
				defer converted.Release()
				rows.Add(int64(b.Rows()))
				return write(converted)
			})
		}
		if m.tx == nil {
			return nil, convert(func(batch.Batch) error { return nil })
		}
		return m.newVersion(ctx, e.file, convert)
	})
	outcome := Outcome{Rows: rows.Load(), Files: len(all)}
	if err == nil && m.tx != nil {
		outcome.Commit, m.counts.Updated = m.tx.Instant(), outcome.Rows
		err = m.Commit(ctx, commitlog.Change{Files: files})
	}
	if err != nil {
		return Outcome{}, err
	}
	return outcome, nil
}
