package delta

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/format/parquetwrite"
	"ingest/internal/plainjson"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

type checkpoint struct {
	Version int64     `json:"version"`
	Time    time.Time `json:"time"`
}

// A checkpoint has no removals: they serve only VACUUM, and here cleaning is Hudi's.
const checkpointColumns = `
	add struct<path string, partitionValues map<string,string>, size bigint, modificationTime bigint, dataChange boolean,
		stats string, tags map<string,string>>,
	remove struct<path string, deletionTimestamp bigint, dataChange boolean>,
	txn struct<appId string, version bigint, lastUpdated bigint>,
	metaData struct<id string, name string, description string, format struct<provider string, options map<string,string>>,
		schemaString string, partitionColumns array<string>, configuration map<string,string>, createdTime bigint>,
	protocol struct<minReaderVersion int, minWriterVersion int, readerFeatures array<string>, writerFeatures array<string>>`

// The places of add among those columns, and of its fields.
const addColumn = 0
const (
	pathField = iota
	partitionField
	bytesField
	timeField
	dataChangeField
	statsField
	tagsField
)

const rowsPerRecord = 2000

// draftCheckpoint writes the newest version whole.
func (t *Table) draftCheckpoint(ctx context.Context, site *mirror.Site, now time.Time) error {
	columns, err := schema.Parse(checkpointColumns)
	if err != nil {
		return err
	}
	_, err = site.Draft(ctx, checkpointKey(t.Next-1), func(w io.Writer) error {
		writer, err := parquetwrite.NewWriter(w, columns, parquetwrite.Options{Budget: site.Budget})
		if err != nil {
			return err
		}
		defer writer.Abort()
		if err := t.writeActions(ctx, site, columns, writer); err != nil {
			return err
		}
		return writer.Close()
	})
	t.Checkpoints, t.Added, t.Removed = append(t.Checkpoints, checkpoint{t.Next - 1, now}), 0, 0
	return err
}

func (t *Table) writeActions(ctx context.Context, site *mirror.Site, columns *arrow.Schema, writer *parquetwrite.Writer) error {
	rows := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	defer rows.Release()
	flush := func() error {
		record := rows.NewRecord()
		defer record.Release()
		return writer.Write(record)
	}
	m, none := t.Metadata, []object{} // Arrow reads a map as a list of pairs
	for _, row := range []object{
		{"protocol": t.Protocol},
		{"metaData": object{"id": m.ID, "name": m.Name, "format": object{"provider": m.Format.Provider, "options": none},
			"schemaString": m.Schema, "partitionColumns": m.Partitions, "configuration": none, "createdTime": m.Created}},
	} {
		if err := json.Unmarshal(plainjson.Encode(row), rows); err != nil {
			return err
		}
	}
	var files int64
	err := t.replay(ctx, site, func(file *add) error {
		if files++; files%rowsPerRecord == 0 {
			if err := flush(); err != nil {
				return err
			}
		}
		appendAdd(rows, file)
		return nil
	})
	if err != nil {
		return err
	}
	if files != t.Files {
		return fmt.Errorf("the log holds %d files, and should hold %d", files, t.Files)
	}
	return flush()
}

func appendAdd(rows *array.RecordBuilder, file *add) {
	for _, other := range rows.Fields()[addColumn+1:] {
		other.AppendNull()
	}
	row := rows.Field(addColumn).(*array.StructBuilder)
	row.Append(true)
	row.FieldBuilder(pathField).(*array.StringBuilder).Append(file.Path)
	row.FieldBuilder(bytesField).(*array.Int64Builder).Append(file.Bytes)
	row.FieldBuilder(timeField).(*array.Int64Builder).Append(file.Time)
	row.FieldBuilder(dataChangeField).(*array.BooleanBuilder).Append(false)
	row.FieldBuilder(statsField).(*array.StringBuilder).Append(file.Stats)
	row.FieldBuilder(tagsField).AppendNull()
	partition := row.FieldBuilder(partitionField).(*array.MapBuilder)
	partition.Append(true)
	for _, column := range slices.Sorted(maps.Keys(file.Partition)) {
		partition.KeyBuilder().(*array.StringBuilder).Append(column)
		if value := file.Partition[column]; value != nil {
			partition.ItemBuilder().(*array.StringBuilder).Append(*value)
		} else {
			partition.ItemBuilder().AppendNull()
		}
	}
}
