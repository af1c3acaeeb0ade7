package kafka

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

const metadataPrefix = "_kafka_"

// metadataColumn is something about a record, besides its value, that a row can have.
type metadataColumn struct{ name, kind string }

var metadataColumns = []metadataColumn{
	{"topic", "string"}, {"partition", "int"}, {"offset", "bigint"}, {"time", "timestamp"},
	{"key", "string"}, {"headers", "array<struct<key string, value string>>"},
	{"key_bytes", "binary"}, {"header_bytes", "array<struct<key string, value binary>>"},
}

func chooseMetadata(names []string) (chosen []metadataColumn, err error) {
	for _, name := range names {
		name = strings.TrimPrefix(strings.TrimSpace(name), metadataPrefix)
		at := slices.IndexFunc(metadataColumns, func(c metadataColumn) bool { return c.name == name })
		if at < 0 {
			return nil, fmt.Errorf("--kafka-columns takes topic, partition, offset, time, key, headers, key_bytes and header_bytes, not %q", name)
		} else if !slices.Contains(chosen, metadataColumns[at]) {
			chosen = append(chosen, metadataColumns[at])
		}
	}
	return chosen, nil
}

func (c metadataColumn) field() arrow.Field {
	kind, _, _ := schema.ParseType(c.kind) // they are constants
	return schema.NewField(metadataPrefix+c.name, kind)
}

// append adds the column to a JSON object.
func (c metadataColumn) append(ctx context.Context, schemas *registry, dst []byte, record *kgo.Record) (_ []byte, err error) {
	dst = append(append(append(dst, `"`+metadataPrefix...), c.name...), `":`...)
	switch c.name {
	case "topic":
		return valuetext.AppendQuoted(dst, record.Topic), nil
	case "partition":
		return strconv.AppendInt(dst, int64(record.Partition), 10), nil
	case "offset":
		return strconv.AppendInt(dst, record.Offset, 10), nil
	case "time":
		return append(valuetext.AppendTimestamp(append(dst, '"'), record.Timestamp.UTC(), true), '"'), nil
	case "key_bytes":
		return appendBytes(dst, record.Key, true)
	case "key":
		key := record.Key
		if schemas.client != nil {
			if key, _, err = schemas.decode(ctx, key, new([]byte)); err != nil {
				return dst, err
			}
		}
		return appendBytes(dst, key, false)
	}
	dst = append(dst, '[')
	for i, header := range record.Headers {
		if i > 0 {
			dst = append(dst, ',')
		}
		if dst, err = appendBytes(append(valuetext.AppendQuoted(append(dst, `{"key":`...), header.Key), `,"value":`...), header.Value, c.name != "headers"); err != nil {
			return dst, err
		}
		dst = append(dst, '}')
	}
	return append(dst, ']'), nil
}

var errNotText = badRecord{errors.New("its key or a header is not UTF-8; in --kafka-columns, name key_bytes or header_bytes instead")}

func appendBytes(dst, value []byte, binary bool) ([]byte, error) {
	switch {
	case value == nil:
		return append(dst, "null"...), nil
	case binary:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), value), '"'), nil
	case !utf8.Valid(value):
		return dst, errNotText
	}
	return valuetext.AppendQuoted(dst, string(value)), nil
}
