package publish

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/tablesvc/publish/glue"
	"ingest/tablesvc/publish/iceberg"
	"ingest/tablesvc/publish/mirror"
)

// The Hudi table has the name that the setting gives, and the others these endings.
const (
	icebergSuffix = "_iceberg"
	deltaSuffix   = "_delta"
)

func (r *round) connectGlue(ctx context.Context, address string) (_ *glue.Database, table string, err error) {
	name, table, err := commitlog.ParseGlueName(address)
	if err != nil {
		return nil, "", err
	}
	database, err := glue.Connect(ctx, r.Profile, name, mirror.URL(r.log.Store()))
	return database, table, err
}

func (r *round) removeFromGlue(ctx context.Context, address string) error {
	database, name, err := r.connectGlue(ctx, address)
	for _, suffix := range []string{"", icebergSuffix, deltaSuffix} {
		if err == nil {
			err = database.Remove(ctx, name+suffix)
		}
	}
	return err
}

func (r *round) updateGlue(ctx context.Context, entry *registration) error {
	database, name, err := r.connectGlue(ctx, entry.Address)
	if err != nil {
		return err
	}
	if err := r.updateGlueIceberg(ctx, database, name+icebergSuffix, entry); err != nil {
		return err
	}
	if err := r.updateGlueDelta(ctx, database, name+deltaSuffix, entry); err != nil {
		return err
	}
	return r.updateGlueHudi(ctx, database, name, entry) // last, as its cursor stands for all three
}

func (r *round) updateGlueIceberg(ctx context.Context, database *glue.Database, name string, entry *registration) error {
	s, ready, err := r.registrable(ctx, icebergFormat())
	table := s.Table.(*iceberg.Table)
	switch {
	case err == nil && !s.On && entry.Metadata != 0:
		if err = database.Remove(ctx, name); err == nil {
			entry.Snapshot, entry.Metadata = 0, 0
		}
	case ready && (table.Version != entry.Metadata || r.Thorough):
		var columns *arrow.Schema
		if columns, err = hudi.ArrowSchema(s.Schema); err == nil {
			err = database.Put(ctx, glue.Iceberg(name, columns, table.MetadataURL()), s.Commit, table.Version)
		}
		if err == nil {
			entry.Snapshot, entry.Metadata = table.Sequence, table.Version
		}
	}
	return err
}

func (r *round) updateGlueDelta(ctx context.Context, database *glue.Database, name string, entry *registration) error {
	s, ready, err := r.registrable(ctx, deltaFormat())
	switch {
	case err == nil && !s.On && entry.Delta != "":
		if err = database.Remove(ctx, name); err == nil {
			entry.Delta = ""
		}
	case ready && (s.Schema != entry.Delta || r.Thorough):
		var columns *arrow.Schema
		if columns, err = hudi.ArrowSchema(s.Schema); err == nil {
			err = database.Put(ctx, glue.Delta(name, mirror.TableOf(r.head, columns)), s.Commit, s.newest().Number)
		}
		if err == nil {
			entry.Delta = s.Schema
		}
	}
	return err
}

// updateGlueHudi registers the partitions of the new commits, or all of them if the columns have changed.
func (r *round) updateGlueHudi(ctx context.Context, database *glue.Database, name string, entry *registration) error {
	changes, end, err := r.log.Changes(ctx, entry.Cursor)
	if err != nil && !errors.Is(err, commitlog.ErrOutOfReach) {
		return err
	}
	whole := err != nil || entry.Schema == ""
	if !whole && len(changes) == 0 && !r.Thorough {
		if end.Beyond() != entry.Cursor.Beyond() {
			entry.Cursor = end
		}
		return nil
	}
	var files []commitlog.DataFile
	for _, change := range changes {
		files = append(files, change.Added...)
	}
	head, err := r.log.Head(ctx) // whose schema holds that of every commit so far
	if err != nil || head.AvroSchema == "" {
		return err
	}
	columns, err := hudi.ArrowSchema(head.AvroSchema)
	if err != nil {
		return err
	}
	if exists, err := database.Has(ctx, name); err != nil {
		return err
	} else if !exists && entry.Schema != "" { // somebody dropped it, and its partitions with it
		entry.Schema = ""
		if err := r.record(ctx, glueName, *entry); err != nil {
			return err
		}
	}
	table := glue.Hudi(name, columns, head.Partitions)
	if whole = whole || entry.Schema != head.AvroSchema; whole {
		snapshot, err := r.log.Snapshot(ctx, commitlog.SnapshotOptions{})
		if err != nil {
			return err
		}
		files, end = snapshot.Files, snapshot.Cursor(commitlog.Cursor{})
		if err := database.Put(ctx, table, head.Floor, head.Revision); err != nil {
			return err
		}
	}
	if err := database.PutPartitions(ctx, table, foldersOf(files), r.log.Layout(), whole); err != nil {
		return err
	}
	entry.Cursor, entry.Schema = end, head.AvroSchema
	return nil
}

func foldersOf(files []commitlog.DataFile) []string {
	folders := map[string]bool{}
	for _, file := range files {
		folders[file.Partition] = true
	}
	delete(folders, "")
	return slices.Sorted(maps.Keys(folders))
}
