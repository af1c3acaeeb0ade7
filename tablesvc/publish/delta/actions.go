package delta

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/plainjson"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

type object = map[string]any

// action is one line of a commit.
type action struct {
	Info     object    `json:"commitInfo,omitempty"`
	Protocol *protocol `json:"protocol,omitempty"`
	Metadata *metadata `json:"metaData,omitempty"`
	Add      *add      `json:"add,omitempty"`
	Remove   *remove   `json:"remove,omitempty"`
}

func infoOf(update mirror.Update) object {
	operation, parameters := "WRITE", object{"mode": "Append"}
	if update.Clustering {
		operation, parameters = "OPTIMIZE", object{}
	} else if len(update.Removed) > 0 {
		operation, parameters = "MERGE", object{}
	}
	return object{"timestamp": update.Time.UnixMilli(), "operation": operation, "operationParameters": parameters,
		"isBlindAppend": operation == "WRITE", "engineInfo": "ingest", "hudiCommit": update.Commit}
}

type protocol struct {
	Reader         int      `json:"minReaderVersion"`
	Writer         int      `json:"minWriterVersion"`
	ReaderFeatures []string `json:"readerFeatures,omitempty"`
	WriterFeatures []string `json:"writerFeatures"`
}

// onlyIngestWrites is a feature that no other engine knows. So none commits rows that Hudi would
// not have, and readers are not concerned.
const onlyIngestWrites = "ingestPublished"

func protocolFor(columns *arrow.Schema) protocol {
	if hasLocalTimestamp(columns.Fields()) {
		return protocol{3, 7, []string{"timestampNtz"}, []string{onlyIngestWrites, "timestampNtz"}}
	}
	return protocol{Reader: 1, Writer: 7, WriterFeatures: []string{onlyIngestWrites}}
}

func hasLocalTimestamp(fields []arrow.Field) bool {
	return slices.ContainsFunc(fields, func(f arrow.Field) bool {
		return arrow.TypeEqual(f.Type, schema.LocalTimestamp) || hasLocalTimestamp(schema.Children(f.Type))
	})
}

type metadata struct {
	ID            string            `json:"id"`
	Name          string            `json:"name"`
	Format        fileFormat        `json:"format"`
	Schema        string            `json:"schemaString"`
	Partitions    []string          `json:"partitionColumns"`
	Configuration map[string]string `json:"configuration"`
	Created       int64             `json:"createdTime"`
}

type fileFormat struct {
	Provider string            `json:"provider"`
	Options  map[string]string `json:"options"`
}

func newMetadata(id string, update mirror.Update) metadata {
	m := metadata{ID: id, Name: update.Name, Format: fileFormat{"parquet", map[string]string{}},
		Partitions: []string{}, Configuration: map[string]string{}, Created: update.Time.UnixMilli()}
	for _, index := range update.Partitions {
		m.Partitions = append(m.Partitions, update.Schema.Field(index).Name)
	}
	return m
}

// SchemaText writes a schema as Delta and Spark do.
func SchemaText(columns *arrow.Schema) string {
	return string(plainjson.Encode(typeOf(arrow.StructOf(columns.Fields()...))))
}

func typeOf(t arrow.DataType) any {
	children := schema.Children(t)
	switch t.ID() {
	case arrow.STRUCT:
		fields := make([]object, len(children))
		for i, field := range children {
			fields[i] = object{"name": field.Name, "type": typeOf(field.Type), "nullable": true, "metadata": object{}}
		}
		return object{"type": "struct", "fields": fields}
	case arrow.MAP:
		return object{"type": "map", "keyType": typeOf(children[0].Type), "valueType": typeOf(children[1].Type), "valueContainsNull": true}
	case arrow.LIST:
		return object{"type": "array", "elementType": typeOf(children[0].Type), "containsNull": true}
	case arrow.INT32:
		return "integer"
	case arrow.INT64:
		return "long"
	}
	return schema.TypeName(t)
}

type add struct {
	Path       string             `json:"path"`
	Partition  map[string]*string `json:"partitionValues"`
	Bytes      int64              `json:"size"`
	Time       int64              `json:"modificationTime"`
	DataChange bool               `json:"dataChange"`
	Stats      string             `json:"stats"`
}

type remove struct {
	Path       string `json:"path"`
	Time       int64  `json:"deletionTimestamp"`
	DataChange bool   `json:"dataChange"`
}

func addOf(table mirror.Table, file mirror.File, now int64, dataChange bool) *add {
	a := &add{escape(file.Path), map[string]*string{}, file.Bytes, now, dataChange, statsOf(table, file)}
	for i, index := range table.Partitions {
		switch field, value := table.Schema.Field(index), file.Partition[i]; {
		case value == nil:
			a.Partition[field.Name] = nil
		case field.Type.ID() == arrow.DATE32:
			a.Partition[field.Name] = new(dateText(value.(int64)))
		default:
			a.Partition[field.Name] = new(fmt.Sprint(value))
		}
	}
	return a
}

// escape makes a URI of a path. Readers may take a bare plus for a space, and a colon for the end of a scheme.
func escape(path string) string {
	escaped := (&url.URL{Path: path}).EscapedPath()
	return strings.ReplaceAll(strings.ReplaceAll(escaped, "+", "%2B"), ":", "%3A")
}

func unescape(uri string) (string, error) { return url.PathUnescape(uri) }
