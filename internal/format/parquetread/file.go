// Package parquetread decodes Parquet files into Arrow batches.
//   - Memory goes by the size of pages, not by that of row groups or files.
//   - Slices of rows are handed out in order, and can be decoded at the same time.
//   - A damaged file gives an error: never a panic, and never fewer rows than its footer counts.
package parquetread

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

const (
	magic          = "PAR1"
	encryptedMagic = "PARE"
	trailerBytes   = 8
	// tailBytes are read first: the footer as a rule, and all of a small file.
	tailBytes      = 128 << 10
	maxFooterBytes = 128 << 20
)

// File is a Parquet file whose footer has been read. It is safe for concurrent use.
type File struct {
	source  io.ReaderAt
	size    int64
	tail    []byte
	meta    fileMetadata
	columns []*node
	leaves  []*node
	schema  *arrow.Schema
	starts  []int64 // the number of rows before each row group, and then of all
}

// damaged reports bytes that break the format.
func damaged(message string, args ...any) error {
	return fmt.Errorf("damaged Parquet file: "+message, args...)
}

// contain turns a panic into an error: the last defence against a file that no check foresaw.
func contain(err *error) {
	if cause := recover(); cause != nil {
		*err = damaged("%v", cause)
	}
}

// ReadFooter opens a file with one read, or two if its footer is large.
func ReadFooter(source io.ReaderAt, size int64) (_ *File, err error) {
	defer contain(&err)
	f := &File{source: source, size: size}
	footer, err := f.footerBytes()
	if err != nil {
		return nil, err
	}
	if _, err := decodeThrift(footer, &f.meta); err != nil {
		return nil, damaged("its footer cannot be decoded: %v", err)
	}
	if f.meta.Encryption.Value != nil {
		return nil, errEncrypted
	}
	if f.columns, f.leaves, err = buildTree(f.meta.Schema); err != nil {
		return nil, err
	}
	f.schema = arrow.NewSchema(fieldsOf(f.columns), nil)
	return f, f.checkRowGroups()
}

var errEncrypted = errors.New("the Parquet file is encrypted; decrypt it first")

func (f *File) footerBytes() ([]byte, error) {
	tail := make([]byte, min(f.size, tailBytes))
	if err := f.read(tail, f.size-int64(len(tail))); err != nil {
		return nil, err
	}
	switch {
	case bytes.HasSuffix(tail, []byte(encryptedMagic)):
		return nil, errEncrypted
	case len(tail) < len(magic)+trailerBytes || !bytes.HasSuffix(tail, []byte(magic)):
		return nil, errors.New("it does not end as a Parquet file does: it is cut short, still being written, or in another format")
	}
	f.tail = tail
	length := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerBytes:]))
	if length > f.size-trailerBytes {
		return nil, damaged("its footer is longer than the file")
	}
	if length > maxFooterBytes {
		return nil, fmt.Errorf("the Parquet footer has %d bytes, and the limit is %d; write fewer row groups to a file", length, maxFooterBytes)
	}
	footer := make([]byte, length)
	return footer, f.read(footer, f.size-trailerBytes-length)
}

// read fills p, from the tail as far as that reaches.
func (f *File) read(p []byte, offset int64) error {
	tailStart := f.size - int64(len(f.tail))
	if before := max(tailStart-offset, 0); before < int64(len(p)) {
		copy(p[before:], f.tail[offset+before-tailStart:])
		p = p[:before]
	}
	if len(p) == 0 {
		return nil
	}
	n, err := f.source.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case err == nil || errors.Is(err, io.EOF):
		return errors.New("the file became shorter while it was read")
	}
	return err
}

func (f *File) checkRowGroups() error {
	f.starts = make([]int64, 1, len(f.meta.RowGroups)+1)
	for g := range f.meta.RowGroups {
		group := &f.meta.RowGroups[g]
		if group.NumRows < 0 || f.Rows()+group.NumRows < 0 || len(group.Columns) != len(f.leaves) {
			return damaged("row group %d does not agree with the schema", g)
		}
		f.starts = append(f.starts, f.Rows()+group.NumRows)
		for i := 0; i < len(f.leaves) && group.NumRows > 0; i++ {
			chunk := &group.Columns[i]
			if chunk.FilePath != "" {
				return fmt.Errorf("the file only points to rows in %q; load that file instead", chunk.FilePath)
			}
			if start, size := extent(&chunk.MetaData); start < 0 || size < 0 || size > f.size-start || chunk.MetaData.NumValues < 0 {
				return damaged("column %q of row group %d lies outside the file", f.leaves[i].path, g)
			}
		}
	}
	// Some writers leave the total at zero.
	if f.meta.NumRows != 0 && f.meta.NumRows != f.Rows() {
		return damaged("its footer counts %d rows, and its row groups %d", f.meta.NumRows, f.Rows())
	}
	return nil
}

func extent(chunk *chunkMetadata) (start, size int64) {
	start = chunk.DataPageOffset
	if dictionary := chunk.DictionaryPageOffset; dictionary > 0 && (dictionary < start || start == 0) {
		start = dictionary
	}
	return start, chunk.TotalCompressedSize
}

// Rows returns the number of rows.
func (f *File) Rows() int64 { return f.starts[len(f.starts)-1] }

// RowGroups returns the number of row groups.
func (f *File) RowGroups() int { return len(f.meta.RowGroups) }

// Schema returns the columns as the file has them, Hudi's meta columns included. Not every type is storable.
func (f *File) Schema() *arrow.Schema { return f.schema }

// Stats describes a column of a row group. It knows nothing of nested columns.
func (f *File) Stats(group, column int) Stats {
	leaf := f.columns[column]
	if leaf.shape != leafShape {
		return Stats{}
	}
	chunk := &f.meta.RowGroups[group].Columns[leaf.firstLeaf].MetaData
	given := &chunk.Statistics
	nulls := given.NullCount
	stats := Stats{NoNulls: nulls.Valid && nulls.V == 0, AllNull: nulls.Valid && nulls.V == chunk.NumValues}
	if leaf.physical != format.Int96 && !leaf.isUUID {
		littleEndian := leaf.physical == format.Int32 || leaf.physical == format.Int64
		stats.Min = decodeBound(leaf.field.Type, given.MinValue, littleEndian)
		stats.Max = decodeBound(leaf.field.Type, given.MaxValue, littleEndian)
	}
	return stats
}

// Nulls counts the nulls of a column that is not nested in a row group, if the footer says.
func (f *File) Nulls(group, column int) (count int64, known bool) {
	leaf := f.columns[column]
	if leaf.shape != leafShape {
		return 0, false
	}
	nulls := f.meta.RowGroups[group].Columns[leaf.firstLeaf].MetaData.Statistics.NullCount
	return nulls.V, nulls.Valid
}

// fetch reads a range of the file into padded memory.
func (f *File) fetch(budget *batch.Budget, kept []byte, offset, size int64) (window, error) {
	buffer := budget.Buffer(len(kept) + int(size))
	if err := f.read(buffer.Bytes()[copy(buffer.Bytes(), kept):], offset); err != nil {
		buffer.Release()
		return window{}, err
	}
	return window{buffer: buffer, unread: buffer.Bytes()}, nil
}
