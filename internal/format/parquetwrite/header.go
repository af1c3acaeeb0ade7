package parquetwrite

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"
)

// Page headers are spelled out in Thrift's compact protocol, as reflection would cost more than a small page.
// A field starts with the step from the id before it, in the high half of a byte, and its type.
const (
	thriftStop   = 0
	thriftTrue   = 1
	thriftFalse  = 2
	thriftInt32  = 5
	thriftList   = 9
	thriftStruct = 12
)

func thriftField(step, thriftType byte) byte { return step<<4 | thriftType }

// appendInt32s writes consecutive fields.
func appendInt32s(dst []byte, fields ...int) []byte {
	for _, field := range fields {
		dst = binary.AppendVarint(append(dst, thriftField(1, thriftInt32)), int64(field))
	}
	return dst
}

func appendDataHeader(dst []byte, p *page, repBytes, defBytes, plainBody, storedBody int, compressed bool) []byte {
	dst = appendInt32s(dst, int(format.DataPageV2), repBytes+defBytes+plainBody, repBytes+defBytes+storedBody)
	dst = append(dst, thriftField(5, thriftStruct)) // 8: data_page_header_v2
	dst = appendInt32s(dst, p.slots, p.nulls, p.rows, int(p.encoding), defBytes, repBytes)
	isCompressed := byte(thriftFalse)
	if compressed {
		isCompressed = thriftTrue
	}
	return append(dst, thriftField(1, isCompressed), thriftStop, thriftStop)
}

func appendDictionaryHeader(dst []byte, entries, plainBody, storedBody int) []byte {
	dst = appendInt32s(dst, int(format.DictionaryPage), plainBody, storedBody)
	dst = append(dst, thriftField(4, thriftStruct)) // 7: dictionary_page_header
	return append(appendInt32s(dst, entries, int(format.Plain)), thriftStop, thriftStop)
}

// appendFilterHeader describes a split-block filter of xxHash values, uncompressed: the first member of each union.
func appendFilterHeader(dst []byte, size int) []byte {
	dst = appendInt32s(dst, size)
	for range 3 {
		dst = append(dst, thriftField(1, thriftStruct), thriftField(1, thriftStruct), thriftStop, thriftStop)
	}
	return append(dst, thriftStop)
}

// appendStructList starts the next field as a list of count structs.
func appendStructList(dst []byte, count int) []byte {
	const longList = 15
	dst = append(dst, thriftField(1, thriftList), thriftField(byte(min(count, longList)), thriftStruct))
	if count >= longList {
		dst = binary.AppendUvarint(dst, uint64(count))
	}
	return dst
}
