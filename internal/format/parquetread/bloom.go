package parquetread

import (
	"slices"

	"github.com/parquet-go/parquet-go/bloom"
	"github.com/parquet-go/parquet-go/bloom/xxhash"
	"github.com/parquet-go/parquet-go/format"
)

// StoredBytes returns what it takes to read some columns of a row group.
func (f *File) StoredBytes(group int, columns []int) (total int64) {
	for _, column := range columns {
		for _, chunk := range f.meta.RowGroups[group].Columns[f.columns[column].firstLeaf:f.columns[column].endLeaf] {
			total += chunk.MetaData.TotalCompressedSize
		}
	}
	return total
}

// MayContain is false if the bloom filter of a text column shows that a row group has none of the values.
// A filter of more than maxBytes is not read.
func (f *File) MayContain(group, column int, values []string, maxBytes int64) (bool, error) {
	chunk := &f.meta.RowGroups[group].Columns[f.columns[column].firstLeaf].MetaData
	offset, size := chunk.BloomFilterOffset, int64(chunk.BloomFilterLength)
	if offset <= 0 || size <= 0 || size > maxBytes || size > f.size-offset {
		return true, nil
	}
	data := make([]byte, size)
	if err := f.read(data, offset); err != nil {
		return false, err
	}
	var header format.BloomFilterHeader
	start, err := decodeThrift(data, &header)
	if err != nil || int(header.NumBytes) != len(data)-start || header.NumBytes == 0 || header.NumBytes%bloom.BlockSize != 0 {
		return false, damaged("the bloom filter of column %q is not valid", f.columns[column].path)
	}
	_, splitBlocks := header.Algorithm.Value.(*format.SplitBlockAlgorithm)
	_, xxHashed := header.Hash.Value.(*format.XxHash)
	_, plain := header.Compression.Value.(*format.BloomFilterUncompressed)
	filter := bloom.MakeSplitBlockFilter(data[:copy(data, data[start:])])
	return !splitBlocks || !xxHashed || !plain ||
		slices.ContainsFunc(values, func(value string) bool { return filter.Check(xxhash.Sum64([]byte(value))) }), nil
}
