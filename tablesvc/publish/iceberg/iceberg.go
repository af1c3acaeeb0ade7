// Package iceberg keeps the metadata of an Apache Iceberg table, format version 2, over files that
// exist already. It is laid out as Hadoop tables are: metadata/vN.metadata.json and a version hint.
package iceberg

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/plainjson"
	"ingest/tablesvc/publish/mirror"
)

const (
	folder       = "metadata/"
	hintKey      = folder + "version-hint.text"
	metadataName = "v%d.metadata.json"
)

// Table is the state of the Iceberg table. It implements mirror.Format, with sequence numbers for versions.
type Table struct {
	Version  int64 `json:"version"`  // of the newest metadata file
	Sequence int64 `json:"sequence"` // of the newest snapshot

	UUID         string           `json:"uuid,omitempty"`
	Location     string           `json:"location,omitempty"`
	Schemas      []Schema         `json:"schemas,omitempty"` // by id
	SchemaID     int              `json:"schemaID"`
	LastColumnID int32            `json:"lastColumnID"`
	NameMapping  string           `json:"nameMapping,omitempty"`
	Spec         []partitionField `json:"spec"`
	History      []kept           `json:"history,omitempty"`   // oldest first
	Manifests    []manifest       `json:"manifests,omitempty"` // of the newest snapshot
}

// CommitKey is the entry of a snapshot's summary that names its newest Hudi commit.
const CommitKey = "hudi-commit"

// Snapshot is as a metadata file holds it.
type Snapshot struct {
	ID       int64             `json:"snapshot-id"`
	Parent   int64             `json:"parent-snapshot-id,omitempty"`
	Sequence int64             `json:"sequence-number"`
	Time     int64             `json:"timestamp-ms"`
	List     string            `json:"manifest-list"`
	Summary  map[string]string `json:"summary"`
	SchemaID int               `json:"schema-id"`
}

// kept is a snapshot that has not expired.
type kept struct {
	Snapshot
	Metadata int64    `json:"metadata"`       // the first version that has it
	Last     []string `json:"last,omitempty"` // the manifests that no later snapshot has
}

// Folder holds the metadata.
func (*Table) Folder() string { return folder }

// Follows allows the promotions of the specification that a table can make.
func (*Table) Follows(stored, present arrow.DataType) bool {
	was, wasDecimal := stored.(*arrow.Decimal128Type)
	is, isDecimal := present.(*arrow.Decimal128Type)
	return wasDecimal && isDecimal && was.Scale == is.Scale && was.Precision <= is.Precision ||
		stored.ID() == arrow.INT32 && present.ID() == arrow.INT64
}

// Moved is true of a copy, as Iceberg names files by their full paths.
func (t *Table) Moved(site *mirror.Site) bool {
	return len(t.History) > 0 && t.Location != mirror.URL(site.Store)
}

// Paths reads every manifest.
func (t *Table) Paths(ctx context.Context, site *mirror.Site) (paths []string, err error) {
	for _, m := range t.Manifests {
		if m.liveFiles() == 0 {
			continue
		}
		entries, err := t.readManifest(ctx, site, m)
		if err != nil {
			return nil, err
		}
		for _, e := range entries {
			paths = append(paths, t.pathOf(e))
		}
	}
	return paths, nil
}

// Expire writes a metadata file without the old snapshots.
func (t *Table) Expire(ctx context.Context, site *mirror.Site, expiry mirror.Expiry) (oldest int64, err error) {
	if expired := slices.IndexFunc(t.History, func(k kept) bool { return k.Sequence >= expiry.Below }); expired > 0 {
		t.History = t.History[expired:]
		err = t.draftMetadata(ctx, site, site.Store.Now())
	}
	return t.History[0].Sequence, err
}

// Withdraw keeps only the numbers.
func (t *Table) Withdraw() { *t = Table{Version: t.Version, Sequence: t.Sequence} }

// Snapshots returns those that have not expired, oldest first.
func (t *Table) Snapshots() []Snapshot {
	snapshots := make([]Snapshot, len(t.History))
	for i, k := range t.History {
		snapshots[i] = k.Snapshot
	}
	return snapshots
}

// MetadataURL names the newest metadata file.
func (t *Table) MetadataURL() string {
	return t.Location + "/" + folder + fmt.Sprintf(metadataName, t.Version)
}

// Properties returns the table's properties.
func (t *Table) Properties() map[string]string {
	return map[string]string{
		"schema.name-mapping.default": t.NameMapping,
		// The files are Hudi's: no engine may expire snapshots, remove orphans or purge.
		"gc.enabled": "false",
		// A catalog writes metadata files of its own, which readers of the folder must not find.
		"write.metadata.path":                        t.Location + "/" + mirror.OwnFolder + "catalog",
		"write.metadata.delete-after-commit.enabled": "true",
		"write.metadata.previous-versions-max":       "10",
	}
}

func (t *Table) draftMetadata(ctx context.Context, site *mirror.Site, now time.Time) error {
	t.Version++
	current := t.History[len(t.History)-1]
	log := make([]object, len(t.History))
	for i, k := range t.History {
		log[i] = object{"snapshot-id": k.ID, "timestamp-ms": k.Time}
	}
	_, err := site.Draft(ctx, folder+fmt.Sprintf(metadataName, t.Version), func(w io.Writer) error {
		_, err := w.Write(plainjson.Encode(object{
			"format-version": 2, "table-uuid": t.UUID, "location": t.Location, "properties": t.Properties(),
			"last-sequence-number": t.Sequence, "last-updated-ms": max(now.UnixMilli(), current.Time),
			"schemas": t.Schemas, "current-schema-id": t.SchemaID, "last-column-id": t.LastColumnID,
			"partition-specs": []object{{"spec-id": 0, "fields": t.Spec}}, "default-spec-id": 0, "last-partition-id": firstPartitionID + len(t.Spec) - 1,
			"sort-orders": []object{{"order-id": 0, "fields": []object{}}}, "default-sort-order-id": 0,
			"snapshots": t.Snapshots(), "snapshot-log": log, "metadata-log": []object{},
			"current-snapshot-id": current.ID, "refs": object{"main": object{"snapshot-id": current.ID, "type": "branch"}},
		}))
		return err
	})
	return err
}

// Point raises the version hint.
func (t *Table) Point(ctx context.Context, site *mirror.Site) error {
	return site.Raise(ctx, hintKey, strconv.AppendInt(nil, t.Version, 10), func(stored []byte) bool {
		version, _ := strconv.ParseInt(string(stored), 10, 64)
		return version >= t.Version
	})
}

// Garbage is the metadata files before the oldest snapshot's, and the manifests and lists of no snapshot.
func (t *Table) Garbage(site *mirror.Site) func(name string) bool {
	needed, oldest := map[string]bool{}, t.Version+1
	for _, m := range t.Manifests {
		needed[path.Base(m.URL)] = true
	}
	for _, k := range t.History {
		needed[path.Base(k.List)], oldest = true, min(oldest, k.Metadata)
		for _, name := range k.Last {
			needed[name] = true
		}
	}
	return func(name string) bool {
		var version int64
		if _, err := fmt.Sscanf(name, metadataName, &version); err == nil {
			return version < oldest
		}
		return path.Ext(name) == ".avro" && site.Outlived(name) && !needed[name]
	}
}
