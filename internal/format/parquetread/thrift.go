package parquetread

import (
	"errors"
	"io"
	"runtime"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// These types hold the parts of a footer that are used. With parquet-go's own, a key without a value
// fails the whole footer, and a count of no nulls looks like no count.
type (
	fileMetadata struct {
		Schema     thrift.Slice[format.SchemaElement] `thrift:"2,required"`
		NumRows    int64                              `thrift:"3,required"`
		RowGroups  thrift.Slice[groupMetadata]        `thrift:"4,required"`
		CreatedBy  string                             `thrift:"6,optional"`
		Encryption format.EncryptionAlgorithm         `thrift:"8,optional"`
	}
	groupMetadata struct {
		Columns thrift.Slice[columnChunk] `thrift:"1,required"`
		NumRows int64                     `thrift:"3,required"`
	}
	columnChunk struct {
		FilePath string        `thrift:"1,optional"`
		MetaData chunkMetadata `thrift:"3,optional"`
	}
	chunkMetadata struct {
		Codec                 format.CompressionCodec `thrift:"4,required"`
		NumValues             int64                   `thrift:"5,required"`
		TotalUncompressedSize int64                   `thrift:"6,required"`
		TotalCompressedSize   int64                   `thrift:"7,required"`
		DataPageOffset        int64                   `thrift:"9,required"`
		DictionaryPageOffset  int64                   `thrift:"11,optional"`
		Statistics            statistics              `thrift:"12,optional"`
		BloomFilterOffset     int64                   `thrift:"14,optional"`
		BloomFilterLength     int32                   `thrift:"15,optional"`
	}
	// statistics leaves out the older minimum and maximum, on whose order writers disagreed.
	statistics struct {
		NullCount thrift.Null[int64] `thrift:"3,optional"`
		MaxValue  []byte             `thrift:"5,optional"`
		MinValue  []byte             `thrift:"6,optional"`
	}
)

// decodeThrift decodes the value at the start of data, which it then refers to, and returns its length.
func decodeThrift(data []byte, value any) (int, error) {
	reader := &guardedReader{BytesReader: new(thrift.CompactProtocol).NewReaderFromBytes(data), size: len(data)}
	err := thrift.NewDecoder(reader).Decode(value)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return reader.BytesRead(), err
}

// guardedReader keeps damaged metadata from using up the heap or the stack, which no recover would catch:
// the decoder trusts the length of a list, and skips unknown fields by recursion.
type guardedReader struct {
	thrift.BytesReader
	size  int
	reads int
}

func (r *guardedReader) checkDepth() error {
	const checkEvery, maxFrames = 4096, 1000
	if r.reads++; r.reads%checkEvery == 0 && runtime.Callers(maxFrames, make([]uintptr, 1)) > 0 {
		return errors.New("nested too deeply")
	}
	return nil
}

func (r *guardedReader) checkCount(count int32, err error) error {
	if err != nil {
		return err
	}
	if int(count) > r.size-r.BytesRead() {
		return io.ErrUnexpectedEOF
	}
	return r.checkDepth()
}

func (r *guardedReader) ReadField() (thrift.Field, error) {
	if err := r.checkDepth(); err != nil {
		return thrift.Field{}, err
	}
	return r.BytesReader.ReadField()
}

func (r *guardedReader) ReadList() (thrift.List, error) {
	list, err := r.BytesReader.ReadList()
	return list, r.checkCount(list.Size, err)
}

func (r *guardedReader) ReadSet() (thrift.Set, error) {
	set, err := r.BytesReader.ReadSet()
	return set, r.checkCount(set.Size, err)
}

func (r *guardedReader) ReadMap() (thrift.Map, error) {
	entries, err := r.BytesReader.ReadMap()
	return entries, r.checkCount(entries.Size, err)
}

// Discard passes on the method by which the decoder skips bytes.
func (r *guardedReader) Discard(n int) (int, error) {
	return r.BytesReader.(interface{ Discard(int) (int, error) }).Discard(n)
}
