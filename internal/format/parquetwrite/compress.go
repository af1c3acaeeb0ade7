package parquetwrite

import (
	"fmt"
	"strings"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go/compress/gzip"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/format"
)

// Compression names a codec. The empty name means Snappy.
type Compression string

// The codecs that all of Hudi's readers know.
const (
	Snappy Compression = "snappy"
	Zstd   Compression = "zstd"
	Gzip   Compression = "gzip"
	None   Compression = "none"
)

type codec struct {
	id     format.CompressionCodec
	encode func(dst, src []byte) ([]byte, error) // nil stores pages as they are
}

var codecs = map[Compression]codec{
	Snappy: {format.Snappy, encodeSnappy},
	Zstd:   {format.Zstd, new(zstd.Codec).Encode},
	Gzip:   {format.Gzip, (&gzip.Codec{Level: gzip.DefaultCompression}).Encode},
	None:   {format.Uncompressed, nil},
}

// encodeSnappy takes half the time of parquet-go's codec, for 6% more bytes.
func encodeSnappy(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(sized(dst, s2.MaxEncodedLen(len(src))), src), nil
}

// compress takes more pains over dictionary codes: they are few bytes, and their repeats are short.
func (c codec) compress(dst, src []byte, encoding format.Encoding) ([]byte, error) {
	if c.id == format.Snappy && encoding == format.RLEDictionary {
		return s2.EncodeSnappyBetter(sized(dst, s2.MaxEncodedLen(len(src))), src), nil
	}
	return c.encode(dst, src)
}

// ParseCompression returns the codec with a name.
func ParseCompression(name string) (Compression, error) {
	if name == "" {
		return Snappy, nil
	}
	compression := Compression(strings.ToLower(name))
	if _, ok := codecs[compression]; !ok {
		return "", fmt.Errorf("unknown compression %q; use snappy, zstd, gzip or none", name)
	}
	return compression, nil
}
