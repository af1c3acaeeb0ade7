package iceberg

import (
	"context"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

// The statuses of an entry.
const (
	existing int32 = iota
	added
	deleted
)

// entry is one data file in a manifest.
type entry struct {
	Status       int32    `avro:"status"`
	Snapshot     int64    `avro:"snapshot_id"`
	Sequence     int64    `avro:"sequence_number"`
	FileSequence int64    `avro:"file_sequence_number"`
	File         dataFile `avro:"data_file"`

	key string
}

type dataFile struct {
	Content   int32          `avro:"content"`
	URL       string         `avro:"file_path"`
	Format    string         `avro:"file_format"`
	Partition map[string]any `avro:"partition"`
	Rows      int64          `avro:"record_count"`
	Bytes     int64          `avro:"file_size_in_bytes"`
	statistics
}

type statistics struct {
	Values []pair[int64]  `avro:"value_counts"`
	Nulls  []pair[int64]  `avro:"null_value_counts"`
	NaNs   []pair[int64]  `avro:"nan_value_counts"`
	Lower  []pair[[]byte] `avro:"lower_bounds"`
	Upper  []pair[[]byte] `avro:"upper_bounds"`
}

type pair[T any] struct {
	Column int32 `avro:"key"`
	Value  T     `avro:"value"`
}

// keyOf orders files by age. Manifests are filled in that order, so a file's key tells where it is.
func keyOf(filePath string) string {
	_, instant, _ := hudi.ParseBaseFileName(path.Base(filePath))
	return instant + filePath
}

func (c *commit) entryOf(file mirror.File) entry {
	data := dataFile{URL: c.Location + "/" + file.Path, Format: "PARQUET", Partition: map[string]any{}, Rows: file.Rows, Bytes: file.Bytes}
	for i, field := range c.Spec {
		data.Partition[field.Name] = file.Partition[i]
	}
	for _, column := range file.Columns {
		field, id := c.table.Schema.Field(column.Index), c.ids[column.Index]
		data.Values, data.Nulls = append(data.Values, pair[int64]{id, file.Rows}), append(data.Nulls, pair[int64]{id, column.Nulls})
		if column.Min == nil {
			continue
		}
		data.Lower = append(data.Lower, pair[[]byte]{id, encodeBound(field.Type, column.Min)})
		data.Upper = append(data.Upper, pair[[]byte]{id, encodeBound(field.Type, column.Max)})
		if arrow.IsFloating(field.Type.ID()) { // a column with a NaN has no bounds
			data.NaNs = append(data.NaNs, pair[int64]{id, 0})
		}
	}
	return entry{added, c.snapshot.ID, c.snapshot.Sequence, c.snapshot.Sequence, data, keyOf(file.Path)}
}

func fieldIDs(columns *arrow.Schema) (ids []int32) {
	for _, field := range columns.Fields() {
		ids = append(ids, schema.FieldID(field))
	}
	return ids
}

// manifest is an entry of a manifest list, and the keys of the first and last of its files.
type manifest struct {
	URL          string    `avro:"manifest_path" json:"url"`
	Bytes        int64     `avro:"manifest_length" json:"bytes"`
	Spec         int32     `avro:"partition_spec_id" json:"-"`
	Content      int32     `avro:"content" json:"-"`
	Sequence     int64     `avro:"sequence_number" json:"sequence"`
	MinSequence  int64     `avro:"min_sequence_number" json:"minSequence"`
	Snapshot     int64     `avro:"added_snapshot_id" json:"snapshot"`
	Added        int32     `avro:"added_files_count" json:"added,omitempty"`
	Existing     int32     `avro:"existing_files_count" json:"existing,omitempty"`
	Deleted      int32     `avro:"deleted_files_count" json:"deleted,omitempty"`
	AddedRows    int64     `avro:"added_rows_count" json:"addedRows,omitempty"`
	ExistingRows int64     `avro:"existing_rows_count" json:"existingRows,omitempty"`
	DeletedRows  int64     `avro:"deleted_rows_count" json:"deletedRows,omitempty"`
	Partitions   []summary `avro:"partitions" json:"partitions"`

	LiveBytes int64  `avro:"-" json:"liveBytes"`
	First     string `avro:"-" json:"first"`
	Last      string `avro:"-" json:"last"`
}

type summary struct {
	HasNull bool    `avro:"contains_null" json:"null,omitempty"`
	Lower   *[]byte `avro:"lower_bound" json:"lower"`
	Upper   *[]byte `avro:"upper_bound" json:"upper"`
}

func (m manifest) liveFiles() int { return int(m.Added + m.Existing) }

// writeManifest stores entries, which are in the order of their keys.
func (c *commit) writeManifest(ctx context.Context, entries []entry) error {
	current := c.Schemas[c.SchemaID]
	data, err := encodeAll(entrySchema(c.table), map[string]string{
		"schema": string(plainjson.Encode(current)), "schema-id": strconv.Itoa(current.ID),
		"partition-spec": string(plainjson.Encode(c.Spec)), "partition-spec-id": "0", "content": "data",
	}, entries)
	if err != nil {
		return err
	}
	key := folder + c.site.UniqueName() + "-m.avro"
	m := manifest{URL: c.Location + "/" + key, Bytes: int64(len(data)), Sequence: c.snapshot.Sequence, MinSequence: c.snapshot.Sequence,
		Snapshot: c.snapshot.ID, Partitions: c.summarize(entries), First: entries[0].key, Last: entries[len(entries)-1].key}
	for _, e := range entries {
		switch e.Status {
		case added:
			m.Added, m.AddedRows = m.Added+1, m.AddedRows+e.File.Rows
		case existing:
			m.Existing, m.ExistingRows = m.Existing+1, m.ExistingRows+e.File.Rows
		default:
			m.Deleted, m.DeletedRows = m.Deleted+1, m.DeletedRows+e.File.Rows
			continue
		}
		m.MinSequence, m.LiveBytes = min(m.MinSequence, e.Sequence), m.LiveBytes+e.File.Bytes
	}
	c.Manifests = append(c.Manifests, m)
	return c.site.Store.Put(ctx, key, data)
}

func (c *commit) summarize(entries []entry) []summary {
	summaries := make([]summary, len(c.Spec))
	for i, field := range c.Spec {
		var bounds mirror.Bounds
		for _, e := range entries {
			if value := e.File.Partition[field.Name]; value != nil {
				bounds.Include(value)
			} else {
				summaries[i].HasNull = true
			}
		}
		if t := c.table.Schema.Field(c.table.Partitions[i]).Type; bounds.Min != nil {
			summaries[i].Lower, summaries[i].Upper = new(encodeBound(t, bounds.Min)), new(encodeBound(t, bounds.Max))
		}
	}
	return summaries
}

// readManifest returns the entries of a manifest as a later one holds them.
func (t *Table) readManifest(ctx context.Context, site *mirror.Site, m manifest) ([]entry, error) {
	data, _, err := site.Store.Get(ctx, folder+path.Base(m.URL))
	if err != nil {
		return nil, err
	}
	entries, err := decodeAll[entry](data)
	if err != nil || len(entries) != m.liveFiles() {
		return nil, fmt.Errorf("%s is damaged: it has %d of %d entries (%v)", m.URL, len(entries), m.liveFiles(), err) //nolint:errorlint // It may be nil.
	}
	for i, e := range entries {
		entries[i].Status, entries[i].key = existing, keyOf(t.pathOf(e))
		for name, value := range e.File.Partition {
			e.File.Partition[name] = asBound(value)
		}
	}
	return entries, nil
}

func (t *Table) pathOf(e entry) string { return strings.TrimPrefix(e.File.URL, t.Location+"/") }
