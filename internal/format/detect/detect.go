// Package detect opens an input of any format.
//   - What an input holds counts before what it is called, so standard input needs no --format.
//   - An input of a known kind that cannot be read is refused by name.
package detect

import (
	"bytes"
	"context"
	"path"
	"slices"
	"strings"

	"ingest/internal/format"
	"ingest/internal/format/avro"
	"ingest/internal/format/csv"
	"ingest/internal/format/ipc"
	"ingest/internal/format/json"
	"ingest/internal/format/parquetread"
	"ingest/internal/format/textfile"
)

// magicBytes is how far a binary file is expected to hold a control byte.
const magicBytes = 64

var magics = map[string]string{
	"PAR1": "parquet", "PARE": "parquet", "Obj\x01": "avro", "ARROW1": "arrow", "\xff\xff\xff\xff": "arrow",
}

var unreadable = map[string]string{
	"PK\x03\x04":       "a zip archive or a spreadsheet; unpack it, or save it as CSV",
	"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
	"\xfd7zXZ":         "compressed with xz; unpack it, or use gzip or zstd",
	"\x04\x22\x4d\x18": "compressed with lz4; unpack it, or use gzip or zstd",
	"BZh":              "compressed with bzip2; unpack it, or use gzip or zstd",
	"ORC":              "an ORC file; convert it to Parquet",
}

var extensions = map[string]string{
	".csv": "csv", ".tsv": "tsv", ".tab": "tsv", ".json": "json", ".jsonl": "json", ".ndjson": "json",
	".parquet": "parquet", ".avro": "avro", ".arrow": "arrow", ".arrows": "arrow", ".feather": "arrow",
}

var binaryFormats = map[string]func(context.Context, format.Input, format.Options) (format.Reader, error){
	"parquet": parquetread.Open, "avro": avro.Open, "arrow": ipc.Open,
}

// Open returns a reader for an input.
func Open(ctx context.Context, in format.Input, opts format.Options) (format.Reader, error) {
	if err := opts.Validate(); err != nil {
		return nil, err
	}
	source, err := textfile.NewSource(in, &opts)
	if err != nil {
		return nil, err
	}
	return open(ctx, source)
}

func open(ctx context.Context, source *textfile.Source) (r format.Reader, err error) {
	in, opts := source.Input, *source.Options
	kind := opts.Format
	if kind == "" {
		if kind, err = kindOf(source); err != nil {
			return nil, err
		}
	}
	if openBinary := binaryFormats[kind]; openBinary != nil {
		source.Recycle()
		return openBinary(ctx, in, opts)
	}
	switch kind {
	case "json", "jsonl":
		return json.Open(source)
	case "tsv":
		return csv.Open(source, '\t')
	}
	return csv.Open(source, ',')
}

func kindOf(source *textfile.Source) (string, error) {
	if kind := byMagic(magics, source.Magic()); kind != "" {
		return kind, nil
	}
	head, _, err := source.Head(magicBytes)
	if err != nil {
		return "", err
	}
	if what := byMagic(unreadable, head); what != "" {
		return "", source.Errorf("it is %s", what)
	}
	if kind := byMagic(magics, head); kind != "" {
		return "", source.Errorf("it is a compressed %s file; unpack it first", kind)
	}
	if json.Looks(head) && source.Options.Delimiter == "" {
		return "json", nil
	}
	name := strings.ToLower(source.Input.Origin.Name)
	for _, compressed := range []string{".gz", ".gzip", ".zst", ".zstd"} {
		name = strings.TrimSuffix(name, compressed)
	}
	return extensions[path.Ext(name)], nil
}

// byMagic looks up the start of a file that is not text, whose header might begin the same way.
func byMagic(kinds map[string]string, head []byte) string {
	head = head[:min(len(head), magicBytes)]
	if !slices.ContainsFunc(head, func(c byte) bool { return c < ' ' && c != '\t' && c != '\n' && c != '\r' }) {
		return ""
	}
	for magic, kind := range kinds {
		if bytes.HasPrefix(head, []byte(magic)) {
			return kind
		}
	}
	return ""
}
