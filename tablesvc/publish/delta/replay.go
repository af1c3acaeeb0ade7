package delta

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/format/parquetread"
	"ingest/internal/storage"
	"ingest/tablesvc/publish/mirror"
)

// replay calls each for the files of the newest version. It goes back through the commits to the
// newest checkpoint, so it holds only the paths that were removed.
func (t *Table) replay(ctx context.Context, site *mirror.Site, each func(*add) error) error {
	removed := map[string]bool{}
	visit := func(a action) error {
		if a.Remove != nil {
			removed[a.Remove.Path] = true
		} else if a.Add != nil && !removed[a.Add.Path] {
			return each(a.Add)
		}
		return nil
	}
	for version := t.Next - 1; version >= t.Oldest; version-- {
		if n := len(t.Checkpoints); n > 0 && t.Checkpoints[n-1].Version == version {
			return reading(ctx, site, checkpointKey(version), func(file storage.File) error { return readCheckpoint(ctx, site, file, visit) })
		}
		if err := reading(ctx, site, commitKey(version), func(file storage.File) error { return readCommit(file, visit) }); err != nil {
			return err
		}
	}
	return nil
}

func reading(ctx context.Context, site *mirror.Site, key string, read func(storage.File) error) error {
	info, err := site.Store.Stat(ctx, site.Holder(key))
	if err != nil {
		return err
	}
	file, err := site.Store.Open(ctx, info)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	if err := read(file); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func readCommit(file storage.File, visit func(action) error) error {
	size := file.Info().Size
	lines := json.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(file, 0, size), int(min(size, 4<<20))))
	for {
		var a action
		if err := lines.Decode(&a); err == io.EOF { //nolint:errorlint // A wrapped EOF is a failed read.
			return nil
		} else if err != nil {
			return err
		}
		if err := visit(a); err != nil {
			return err
		}
	}
}

func readCheckpoint(ctx context.Context, site *mirror.Site, file storage.File, visit func(action) error) error {
	footer, err := parquetread.ReadFooter(file, file.Info().Size)
	if err != nil {
		return err
	}
	stream := footer.Stream(site.Budget, []int{addColumn})
	defer stream.Close()
	for {
		part, err := stream.Next(ctx)
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file cut short.
			return nil
		} else if err != nil {
			return err
		}
		rows, err := part.Decode(ctx)
		if err != nil {
			return err
		}
		adds := rows.Record.Column(0).(*array.Struct)
		for row := 0; err == nil && row < adds.Len(); row++ {
			if adds.IsValid(row) {
				err = visit(action{Add: addAt(adds, row)})
			}
		}
		if rows.Release(); err != nil {
			return err
		}
	}
}

func addAt(adds *array.Struct, row int) *add {
	text := func(column interface{ ValueStr(int) string }, at int) string {
		return strings.Clone(column.ValueStr(at))
	}
	file := &add{
		Path: text(adds.Field(pathField), row), Stats: text(adds.Field(statsField), row), Partition: map[string]*string{},
		Bytes: adds.Field(bytesField).(*array.Int64).Value(row), Time: adds.Field(timeField).(*array.Int64).Value(row),
	}
	partition := adds.Field(partitionField).(*array.Map)
	start, end := partition.ValueOffsets(row)
	for at := int(start); at < int(end); at++ {
		var value *string
		if partition.Items().IsValid(at) {
			value = new(text(partition.Items(), at))
		}
		file.Partition[text(partition.Keys(), at)] = value
	}
	return file
}
