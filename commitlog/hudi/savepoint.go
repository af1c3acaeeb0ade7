package hudi

import (
	"path"
	"time"
)

var savepointSchema = compiled(modelRecord("SavepointMetadata",
	required("savepointedBy", "string"),
	required("savepointedAt", "long"),
	required("comments", "string"),
	required("partitionMetadata", mapOf(modelRecord("SavepointPartitionMetadata",
		required("partitionPath", "string"),
		required("savepointDataFile", arrayOf("string"))))),
	versioned("version")))

// SavepointMetadata returns the completed file of a savepoint that keeps the base files at paths.
func SavepointMetadata(by string, at time.Time, paths []string, nonce Nonce) ([]byte, error) {
	names := map[string][]string{}
	for _, file := range paths {
		names[PartitionOf(file)] = append(names[PartitionOf(file)], path.Base(file))
	}
	partitions := map[string]object{}
	for partition, files := range names {
		partitions[partition] = object{"partitionPath": partition, "savepointDataFile": files}
	}
	return encodeContainer(savepointSchema(),
		object{"savepointedBy": by, "savepointedAt": at.UnixMilli(), "comments": "", "partitionMetadata": partitions}, nonce)
}
