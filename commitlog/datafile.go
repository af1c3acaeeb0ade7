package commitlog

import (
	"context"
	"path"
	"slices"
	"strings"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// DataFile is one Parquet base file of a table.
type DataFile struct {
	Partition string // its folder, empty at the table's root
	FileID    string
	Path      string // from the table's root
	Instant   string // of the commit that wrote it
	Bytes     int64
	Rows      int64 // -1 if only the file's footer knows
	Columns   []ColumnStats
	// Ticket reveals the file. It is set only while the file is staged.
	Ticket storage.Ticket
}

// ColumnStats bounds one leaf column of a file.
type ColumnStats struct {
	FieldID int32 `json:"id"`
	Nulls   int64 `json:"nulls"`
	// Min and Max are encoded as in Parquet's statistics, and nil where no bound is known.
	Min []byte `json:"min"`
	Max []byte `json:"max"`
}

// parseDataFile returns what the key of a base file says about it.
func parseDataFile(key string) (DataFile, bool) {
	id, instant, ok := hudi.ParseBaseFileName(path.Base(key))
	return DataFile{Partition: hudi.PartitionOf(key), FileID: id, Path: key, Instant: instant, Rows: -1}, ok
}

// hasFolder reports whether folder could be a partition of the table.
func (h *Head) hasFolder(folder string) bool {
	if folder == "" || h.TakenOver { // whose folders may have no column names, and slashes in their values
		return (folder == "") == (len(h.Partitions) == 0)
	}
	return slices.EqualFunc(strings.Split(folder, "/"), h.Partitions, func(level string, partition Partition) bool {
		return strings.HasPrefix(level, partition.Column+"=")
	})
}

// instantOfUpload returns the instant that staged key, unless that is no file of this table.
func (h *Head) instantOfUpload(key string) (string, bool) {
	if strings.HasPrefix(key, sideFolder) {
		return instantIn(key)
	}
	file, ok := parseDataFile(key)
	return file.Instant, ok && h.hasFolder(file.Partition)
}

// listDataFiles returns the base files on storage, committed or not, of some partitions or of all.
func (l *Log) listDataFiles(ctx context.Context, partitions []string) ([]DataFile, error) {
	// The timeline is skipped by listing the keys on either side of it. Ours all sort after it.
	listings := []storage.ListOptions{{After: strings.TrimSuffix(hudi.MetaFolder, "/") + "0"}}
	if partitions != nil && !slices.Contains(partitions, "") {
		listings = nil
		for _, partition := range partitions {
			listings = append(listings, storage.ListOptions{Prefix: partition + "/", Shallow: true})
		}
	} else if !l.namesItsFolders() {
		listings = append(listings, storage.ListOptions{})
	}
	found := make([][]DataFile, len(listings))
	err := l.fanOut(len(listings), func(i int) (err error) {
		found[i], err = l.listBaseFiles(ctx, listings[i])
		return err
	})
	return filter(slices.Concat(found...), func(file DataFile) bool { return within(partitions, file) }), err
}

// namesItsFolders reports whether ingest created the table, and so knows a partition by its name.
func (l *Log) namesItsFolders() bool { return l.owned() && !l.knownHead().TakenOver }

func within(partitions []string, file DataFile) bool {
	return partitions == nil || slices.Contains(partitions, file.Partition)
}

func (l *Log) listBaseFiles(ctx context.Context, opts storage.ListOptions) ([]DataFile, error) {
	var files []DataFile
	marked := map[string]bool{}
	for object, err := range l.store.List(ctx, opts) {
		if err != nil {
			return nil, err
		}
		if opts == (storage.ListOptions{}) && object.Key >= hudi.MetaFolder {
			break
		}
		if file, ok := parseDataFile(object.Key); ok && !object.Folder {
			file.Bytes = object.Size
			files = append(files, file)
		} else if strings.HasPrefix(path.Base(object.Key), hudi.PartitionMetadataName) {
			marked[hudi.PartitionOf(object.Key)] = true
		}
	}
	head, byName := l.knownHead(), l.namesItsFolders()
	return filter(files, func(file DataFile) bool {
		return byName && head.hasFolder(file.Partition) || !byName && marked[file.Partition]
	}), nil
}
