package mutate

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/scan"
	"ingest/internal/schema"
	"ingest/sink"
)

func (m *Mutation) placesOf(columns []string) (places []int, err error) {
	for _, name := range columns {
		place, err := expr.FindColumn(m.files.Schema, name)
		if err != nil {
			return nil, err
		}
		places = append(places, place)
	}
	return places, nil
}

// clearAway removes what a load removes whatever its keys: overwritten folders, and the rows of replaced sources.
func (m *Mutation) clearAway(ctx context.Context, folders map[string]bool) error {
	if m.opts.Op == Overwrite {
		if err := m.removeFolders(ctx, folders); err != nil {
			return err
		}
	}
	if len(m.replaced) == 0 {
		return nil
	}
	loads, err := m.snapshot.Loads(ctx, m.replaced)
	if err != nil {
		return err
	}
	var seqnos, instants []string
	for _, load := range slices.Concat(loads...) {
		seqnos, instants = append(seqnos, sink.Seqno(load.Instant, int32(load.Source))), append(instants, load.Instant)
	}
	if len(seqnos) == 0 {
		return nil
	}
	return m.dropByMeta(ctx, schema.CommitSeqno, seqnos, slices.Min(instants))
}

func (m *Mutation) removeFolders(ctx context.Context, folders map[string]bool) error {
	if len(folders) == 0 {
		return errors.New("the input has no rows, and an overwrite would leave none; to empty a table, use ingest delete --where true")
	}
	var removed []commitlog.DataFile
	for i := range m.edits {
		if e := &m.edits[i]; m.opts.WholeTable || folders[e.file.Partition] {
			e.removed, removed = true, append(removed, e.file)
		}
	}
	if !m.opts.WholeTable {
		m.scope = &commitlog.Scope{Partitions: slices.Sorted(maps.Keys(folders))}
	}
	rows, err := scan.New(m.log.Store(), removed, scan.Options{Schema: m.files.Schema, Budget: m.opts.Budget})
	if err == nil {
		m.counts.Deleted, err = rows.Count(ctx)
	}
	return err
}

// dropByMeta drops the rows that have one of the values in a meta column. None was written before the instant since.
func (m *Mutation) dropByMeta(ctx context.Context, column string, values []string, since string) error {
	where, err := expr.Parse(column + " IN ('" + strings.Join(values, "', '") + "')") // the values are digits and underscores
	if err != nil {
		return err
	}
	return m.dropWhere(ctx, where, func(e *edit) bool { return e.file.Instant >= since })
}

func (m *Mutation) dropWhere(ctx context.Context, where *expr.Expr, chosen func(*edit) bool) error {
	return m.scanFiles(ctx, scan.Options{Columns: []string{schema.CommitTime}, Where: where}, chosen, func(file int, b batch.Batch) error {
		fates := &m.edits[file].fates
		fates.cover(b.Lines.Of(b.Rows() - 1))
		for row := range b.Rows() {
			fates.set(b.Lines.Of(row)-1, drop)
		}
		m.counts.Deleted += int64(b.Rows())
		return nil
	})
}
