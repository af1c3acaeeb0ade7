package parquetread

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

var errWrongSize = errors.New("it has not the size that its header gives")

var zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(0))
})

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

// decompress fills dst exactly. The codecs of parquet-go are not used because they grow their output without a limit.
func decompress(codec format.CompressionCodec, dst, src []byte) error {
	var err error
	switch codec {
	case format.Snappy:
		err = decodeSnappy(dst, src)
	case format.Zstd:
		err = decodeZstd(dst, src)
	case format.Gzip:
		reader := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(reader)
		if err = reader.Reset(bytes.NewReader(src)); err == nil {
			err = readExactly(dst, reader)
		}
	case format.Brotli:
		err = readExactly(dst, brotli.NewReader(bytes.NewReader(src)))
	case format.Lz4Raw:
		err = decodeLZ4(dst, src)
	case format.Lz4:
		if !decodeHadoopLZ4(dst, src) { // writers disagreed on what this codec means
			err = decodeLZ4(dst, src)
		}
	default:
		return fmt.Errorf("it is compressed with %s, which cannot be read; rewrite the file with snappy, zstd or gzip", codec)
	}
	if err != nil {
		return damaged("a page cannot be decompressed: %v", err) // not wrapped: io.EOF would pass for the end of the input
	}
	return nil
}

func decodeSnappy(dst, src []byte) error {
	if size, err := s2.DecodedLen(src); err != nil || size != len(dst) {
		return errWrongSize
	}
	_, err := s2.Decode(dst, src)
	return err
}

func decodeZstd(dst, src []byte) error {
	decoder, err := zstdDecoder()
	if err != nil {
		return err
	}
	decoded, err := decoder.DecodeAll(src, dst[:0])
	if err == nil && len(decoded) != len(dst) {
		return errWrongSize
	}
	if err == nil && &decoded[0] != &dst[0] {
		copy(dst, decoded)
	}
	return err
}

func decodeLZ4(dst, src []byte) error {
	size, err := lz4.UncompressBlock(src, dst)
	if err == nil && size != len(dst) {
		return errWrongSize
	}
	return err
}

// decodeHadoopLZ4 reads blocks that each follow their two sizes.
func decodeHadoopLZ4(dst, src []byte) bool {
	for len(src) >= 8 {
		size, packed := int(binary.BigEndian.Uint32(src)), int(binary.BigEndian.Uint32(src[4:]))
		if src = src[8:]; size > len(dst) || packed > len(src) || decodeLZ4(dst[:size], src[:packed]) != nil {
			return false
		}
		dst, src = dst[size:], src[packed:]
	}
	return len(dst) == 0 && len(src) == 0
}

// readExactly reads on to the end of the stream, where its checksum is.
func readExactly(dst []byte, stream io.Reader) error {
	if _, err := io.ReadFull(stream, dst); err != nil {
		return err
	}
	extra, err := io.Copy(io.Discard, io.LimitReader(stream, 1))
	if extra > 0 {
		return errWrongSize
	}
	return err
}
