package iceberg

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/zeebo/xxh3"

	"ingest/commitlog"
	"ingest/internal/plainjson"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

const (
	// manifestFiles bounds a manifest, and so what it costs to remove one file.
	manifestFiles = 2000
	// smallManifests, of less than half that, are merged once there are so many.
	smallManifests = 8
)

// commit is a snapshot in the making.
type commit struct {
	*Table
	site     *mirror.Site
	table    mirror.Table
	ids      []int32 // of the columns
	snapshot Snapshot
	dropped  []string // the names of manifests
	// waiting holds entries by status, until they fill a manifest. A manifest has only one status.
	waiting [deleted + 1][]entry
}

// Add makes a snapshot. It reads only the manifests that lose a file or are merged.
func (t *Table) Add(ctx context.Context, site *mirror.Site, update mirror.Update) (int64, error) {
	c := &commit{Table: t, site: site, table: update.Table, ids: fieldIDs(update.Schema)}
	c.begin(update)
	if err := c.carryOver(ctx, update.Removed); err != nil {
		return 0, err
	}
	for files, err := range update.Added {
		for i := 0; err == nil && i < len(files); i++ {
			err = c.push(ctx, c.entryOf(files[i]))
		}
		if err != nil {
			return 0, err
		}
	}
	for status := range c.waiting {
		if err := c.flush(ctx, int32(status)); err != nil {
			return 0, err
		}
	}
	list, err := encodeAll(listSchema(), map[string]string{
		"snapshot-id": fmt.Sprint(c.snapshot.ID), "sequence-number": fmt.Sprint(c.snapshot.Sequence),
	}, t.Manifests)
	if err != nil {
		return 0, err
	}
	key := folder + site.UniqueName() + "-snap.avro"
	if err := site.Store.Put(ctx, key, list); err != nil {
		return 0, err
	}
	c.snapshot.List, c.snapshot.Summary = t.Location+"/"+key, c.summary(update)
	if n := len(t.History); n > 0 {
		t.History[n-1].Last = c.dropped
	}
	t.History = append(t.History, kept{Snapshot: c.snapshot, Metadata: t.Version + 1})
	return c.snapshot.Sequence, t.draftMetadata(ctx, site, update.Time)
}

func (c *commit) begin(update mirror.Update) {
	if len(c.History) == 0 {
		c.UUID, c.Location, c.Spec = uuid.NewSHA1(uuid.NameSpaceOID, []byte(c.site.Nonce())).String(), mirror.URL(c.site.Store), specOf(c.table)
	}
	fields := plainjson.Encode(fieldsOf(update.Schema.Fields()))
	if c.SchemaID = slices.IndexFunc(c.Schemas, func(s Schema) bool { return bytes.Equal(s.Fields, fields) }); c.SchemaID < 0 {
		c.SchemaID, c.Schemas = len(c.Schemas), append(c.Schemas, Schema{"struct", len(c.Schemas), fields})
	}
	c.LastColumnID, c.NameMapping = max(c.LastColumnID, schema.HighestID(update.Schema.Fields())), nameMapping(update.Schema)
	c.Sequence++
	c.snapshot = Snapshot{ID: int64(xxh3.HashString(c.site.Nonce())&math.MaxInt64 | 1), Sequence: c.Sequence, Time: update.Time.UnixMilli(), SchemaID: c.SchemaID}
	if n := len(c.History); n > 0 {
		c.snapshot.Parent = c.History[n-1].ID
	}
}

// carryOver keeps the manifests that need no change, and writes the files of the others anew.
func (c *commit) carryOver(ctx context.Context, removed []commitlog.DataFile) error {
	keys := make([]string, len(removed))
	for i, file := range removed {
		keys[i] = keyOf(file.Path)
	}
	slices.Sort(keys)
	isRemoved := func(e entry) bool { _, found := slices.BinarySearch(keys, e.key); return found }
	isSmall := func(m manifest) bool { return m.liveFiles() > 0 && m.liveFiles() < manifestFiles/2 }

	old, small, found := c.Manifests, 0, 0
	c.Manifests = nil
	slices.SortStableFunc(old, func(a, b manifest) int { return cmp.Compare(a.First, b.First) })
	for _, m := range old {
		if isSmall(m) {
			small++
		}
	}
	for _, m := range old {
		var entries []entry
		merges := small >= smallManifests && isSmall(m)
		if at, _ := slices.BinarySearch(keys, m.First); m.liveFiles() > 0 && (merges || at < len(keys) && keys[at] <= m.Last) {
			var err error
			if entries, err = c.readManifest(ctx, c.site, m); err != nil {
				return err
			}
		}
		if m.liveFiles() > 0 && !merges && !slices.ContainsFunc(entries, isRemoved) {
			c.Manifests = append(c.Manifests, m)
			continue
		}
		c.dropped = append(c.dropped, path.Base(m.URL))
		for _, e := range entries {
			if isRemoved(e) { // its statistics go, as they hold values of rows that may have to be purged
				e.Status, e.Snapshot, e.File.statistics = deleted, c.snapshot.ID, statistics{}
				found++
			}
			if err := c.push(ctx, e); err != nil {
				return err
			}
		}
	}
	if found != len(keys) {
		return mirror.ErrDiverged
	}
	return nil
}

func (c *commit) push(ctx context.Context, e entry) error {
	if c.waiting[e.Status] = append(c.waiting[e.Status], e); len(c.waiting[e.Status]) < manifestFiles {
		return nil
	}
	return c.flush(ctx, e.Status)
}

func (c *commit) flush(ctx context.Context, status int32) error {
	entries := c.waiting[status]
	if c.waiting[status] = entries[:0]; len(entries) == 0 {
		return nil
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.key, b.key) })
	return c.writeManifest(ctx, entries)
}

func (c *commit) summary(update mirror.Update) map[string]string {
	counts := map[string]int64{
		"total-data-files": 0, "total-records": 0, "total-files-size": 0,
		"total-delete-files": 0, "total-position-deletes": 0, "total-equality-deletes": 0,
	}
	for _, m := range c.Manifests {
		counts["total-data-files"] += int64(m.liveFiles())
		counts["total-records"] += m.AddedRows + m.ExistingRows
		counts["total-files-size"] += m.LiveBytes
		if m.Snapshot == c.snapshot.ID {
			counts["added-data-files"] += int64(m.Added)
			counts["added-records"] += m.AddedRows
			counts["deleted-data-files"] += int64(m.Deleted)
			counts["deleted-records"] += m.DeletedRows
		}
	}
	summary := map[string]string{"operation": "overwrite", CommitKey: update.Commit}
	switch {
	case update.Clustering:
		summary["operation"] = "replace"
	case counts["deleted-data-files"] == 0:
		summary["operation"] = "append"
	case counts["added-data-files"] == 0:
		summary["operation"] = "delete"
	}
	for name, count := range counts {
		summary[name] = strconv.FormatInt(count, 10)
	}
	return summary
}
