package hudi

import (
	"bytes"
	"encoding/json"
)

// SchemaKey is the entry of a commit's extra metadata that holds the table's Avro schema.
const SchemaKey = "schema"

// CommitMetadata is the content of a completed commit or replacecommit.
type CommitMetadata struct {
	Stats     map[string][]WriteStat `json:"partitionToWriteStats" avro:"partitionToWriteStats"`
	Compacted bool                   `json:"compacted" avro:"-"`
	Extra     map[string]string      `json:"extraMetadata" avro:"extraMetadata"`
	Operation string                 `json:"operationType" avro:"operationType"`
	// Replaced lists file ids by partition. Every replacecommit has it, if only empty, and no other commit.
	Replaced map[string][]string `json:"partitionToReplaceFileIds,omitzero" avro:"partitionToReplaceFileIds"`
	// Tickets is ingest's own. Hudi passes over it, and the archive drops it.
	Tickets json.RawMessage `json:"ingestTickets,omitempty" avro:"-"`
}

// WriteStat describes one base file of a commit.
type WriteStat struct {
	FileID         string `json:"fileId" avro:"fileId"`
	Path           string `json:"path" avro:"path"`
	Partition      string `json:"partitionPath" avro:"partitionPath"`
	PreviousCommit string `json:"prevCommit" avro:"prevCommit"`
	Rows           int64  `json:"numWrites" avro:"numWrites"`
	Inserts        int64  `json:"numInserts" avro:"numInserts"`
	Updates        int64  `json:"numUpdateWrites" avro:"numUpdateWrites"`
	Deletes        int64  `json:"numDeletes" avro:"numDeletes"`
	BytesWritten   int64  `json:"totalWriteBytes" avro:"totalWriteBytes"`
	Errors         int64  `json:"totalWriteErrors" avro:"totalWriteErrors"`
	FileBytes      int64  `json:"fileSizeInBytes" avro:"fileSizeInBytes"`
	// Columns is ingest's own. Hudi passes over it, and the archive drops it.
	Columns json.RawMessage `json:"ingestColumns,omitempty" avro:"-"`
}

// ParseCommit reads a completed commit or replacecommit: JSON in version 6, Avro since.
func ParseCommit(data []byte) (*CommitMetadata, error) {
	commit := new(CommitMetadata)
	switch {
	case len(data) == 0: // Hudi reads an empty file as a commit of nothing
		return commit, nil
	case IsAvro(data):
		return commit, decodeContainer(data, commit)
	default:
		return commit, json.Unmarshal(data, commit)
	}
}

// IsAvro reports whether data is an Avro container.
func IsAvro(data []byte) bool { return bytes.HasPrefix(data, []byte("Obj\x01")) }
