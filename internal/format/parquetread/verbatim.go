package parquetread

import (
	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

// Outline describes the file as its footer does, without reading any row group.
func (f *File) Outline() *batch.Outline {
	outline := &batch.Outline{CreatedBy: f.meta.CreatedBy, Schema: f.meta.Schema}
	for _, group := range f.meta.RowGroups {
		described := batch.VerbatimGroup{Rows: group.NumRows, Chunks: make([]batch.VerbatimChunk, len(group.Columns))}
		for i := range group.Columns {
			meta := &group.Columns[i].MetaData
			described.Bytes += meta.TotalCompressedSize + int64(meta.BloomFilterLength)
			described.Chunks[i] = batch.VerbatimChunk{
				Codec: meta.Codec, Values: meta.NumValues, Nulls: meta.Statistics.NullCount.V,
				Min: meta.Statistics.MinValue, Max: meta.Statistics.MaxValue, Filtered: meta.BloomFilterLength > 0,
			}
		}
		outline.Groups = append(outline.Groups, described)
	}
	return outline
}

// ReadVerbatim fills in the pages and filters of a row group of the Outline, which must lie side by side.
// They are not decoded. The caller calls release, even after an error.
func (f *File) ReadVerbatim(budget *batch.Budget, index int, group *batch.VerbatimGroup) (release func(), err error) {
	var all window
	release = func() { all.release() }
	defer contain(&err)
	columns := f.meta.RowGroups[index].Columns
	first, _ := extent(&columns[0].MetaData)
	if all, err = f.fetch(budget, nil, first, group.Bytes); err != nil {
		return release, err
	}
	stored := all.unread[:group.Bytes:group.Bytes]
	for i := range columns {
		meta, chunk := &columns[i].MetaData, &group.Chunks[i]
		start, size := extent(meta)
		if chunk.Filtered {
			chunk.Filter = stored[meta.BloomFilterOffset-first:][:meta.BloomFilterLength]
		}
		chunk.Buffer = all.buffer
		if chunk.Pages, err = splitPages(stored[start-first:][:size:size], meta.NumValues); err != nil {
			return release, err
		}
	}
	return release, nil
}

func splitPages(stored []byte, values int64) (pages []batch.Page, err error) {
	for len(stored) > 0 {
		var header format.PageHeader
		headerBytes, err := decodeThrift(stored, &header)
		if size := int(header.CompressedPageSize); err != nil || size < 0 || size > len(stored)-headerBytes {
			return nil, damaged("the header of a page cannot be decoded, or the page is longer than its column")
		}
		page := describePage(&header, stored, headerBytes)
		pages, stored, values = append(pages, page), stored[len(page.Stored):], values-int64(page.Values)
	}
	if values != 0 {
		return nil, damaged("its pages do not hold the values that the footer counts")
	}
	return pages, nil
}

// describePage takes a page whose header and body lie at the start of stored.
func describePage(header *format.PageHeader, stored []byte, headerBytes int) batch.Page {
	page := batch.Page{Type: header.Type, Stored: stored[:headerBytes+int(header.CompressedPageSize)], PlainBytes: headerBytes + int(header.UncompressedPageSize)}
	switch header.Type {
	case format.DictionaryPage:
		page.Encoding = header.DictionaryPageHeader.V.Encoding
	case format.DataPage:
		page.Encoding, page.Values = header.DataPageHeader.V.Encoding, int(header.DataPageHeader.V.NumValues)
	case format.DataPageV2:
		page.Encoding, page.Values = header.DataPageHeaderV2.V.Encoding, int(header.DataPageHeaderV2.V.NumValues)
	}
	return page
}
