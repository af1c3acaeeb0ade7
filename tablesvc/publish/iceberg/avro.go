package iceberg

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/decimal128"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"ingest/internal/plainjson"
	"ingest/tablesvc/publish/mirror"
)

// The Avro schemas of format version 2, without the optional fields that would always be null.

func record(name string, fields ...object) object {
	return object{"type": "record", "name": name, "fields": append([]object{}, fields...)}
}

func required(id int, name string, t any) object {
	return object{"field-id": id, "name": name, "type": t}
}

func optional(id int, name string, t any) object {
	return object{"field-id": id, "name": name, "type": []any{"null", t}, "default": nil}
}

func byColumn(id int, name string, keyID int, value string) object {
	pair := record(fmt.Sprintf("k%d_v%d", keyID, keyID+1), required(keyID, "key", "int"), required(keyID+1, "value", value))
	return optional(id, name, object{"type": "array", "logicalType": "map", "items": pair})
}

func entrySchema(table mirror.Table) object {
	var partition []object
	for i, field := range specOf(table) {
		t := typeOf(table.Schema.Field(table.Partitions[i]).Type)
		if t == "date" {
			t = object{"type": "int", "logicalType": "date"}
		}
		partition = append(partition, optional(field.FieldID, field.Name, t))
	}
	return record("manifest_entry",
		required(0, "status", "int"), optional(1, "snapshot_id", "long"),
		optional(3, "sequence_number", "long"), optional(4, "file_sequence_number", "long"),
		required(2, "data_file", record("r2",
			required(134, "content", "int"), required(100, "file_path", "string"), required(101, "file_format", "string"),
			required(102, "partition", record("r102", partition...)),
			required(103, "record_count", "long"), required(104, "file_size_in_bytes", "long"),
			byColumn(109, "value_counts", 119, "long"), byColumn(110, "null_value_counts", 121, "long"),
			byColumn(137, "nan_value_counts", 138, "long"),
			byColumn(125, "lower_bounds", 126, "bytes"), byColumn(128, "upper_bounds", 129, "bytes"))))
}

func listSchema() object {
	summary := record("r508", required(509, "contains_null", "boolean"),
		optional(510, "lower_bound", "bytes"), optional(511, "upper_bound", "bytes"))
	return record("manifest_file",
		required(500, "manifest_path", "string"), required(501, "manifest_length", "long"),
		required(502, "partition_spec_id", "int"), required(517, "content", "int"),
		required(515, "sequence_number", "long"), required(516, "min_sequence_number", "long"), required(503, "added_snapshot_id", "long"),
		required(504, "added_files_count", "int"), required(505, "existing_files_count", "int"), required(506, "deleted_files_count", "int"),
		required(512, "added_rows_count", "long"), required(513, "existing_rows_count", "long"), required(514, "deleted_rows_count", "long"),
		optional(507, "partitions", object{"type": "array", "element-id": 508, "items": summary}))
}

func encodeAll[T any](schema object, header map[string]string, records []T) ([]byte, error) {
	parsed, err := avro.Parse(string(plainjson.Encode(schema)))
	if err != nil {
		return nil, err
	}
	metadata := map[string][]byte{"format-version": []byte("2")}
	for key, value := range header {
		metadata[key] = []byte(value)
	}
	var file bytes.Buffer
	writer, err := ocf.NewWriter(&file, parsed, ocf.WithMetadata(metadata), ocf.WithCodec(ocf.DeflateCodec(1)))
	if err != nil {
		return nil, err
	}
	for i := range records {
		if err := writer.Encode(&records[i]); err != nil {
			return nil, err
		}
	}
	err = writer.Close()
	return file.Bytes(), err
}

func decodeAll[T any](data []byte) (records []T, err error) {
	reader, err := ocf.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }() // it reads from memory
	for {
		var next T
		if err := reader.Decode(&next); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, next)
	}
}

// asBound gives a decoded partition value the form that it had in a mirror.File.
func asBound(value any) any {
	switch value := value.(type) {
	case int32:
		return int64(value)
	case time.Time:
		return int64(arrow.Date32FromTime(value))
	}
	return value
}

// encodeBound is the specification's binary form of a single value.
func encodeBound(t arrow.DataType, value any) []byte {
	switch value := value.(type) {
	case bool:
		if value {
			return []byte{1}
		}
		return []byte{0}
	case int64:
		return binary.LittleEndian.AppendUint64(nil, uint64(value))[:t.(arrow.FixedWidthDataType).Bytes()]
	case float64:
		if t.ID() == arrow.FLOAT32 {
			return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(value)))
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(value))
	case decimal128.Num:
		data := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(value.HighBits())), value.LowBits())
		for len(data) > 1 && int8(data[0]) == int8(data[1])>>7 {
			data = data[1:]
		}
		return data
	}
	return append([]byte{}, value.(string)...)
}
