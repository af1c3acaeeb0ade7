package hudi

import (
	"path"
	"time"
)

const (
	cleanPolicy  = "KEEP_LATEST_BY_HOURS"
	cleanVersion = 2 // of both plan and result: absolute paths in the one, bare names in the other
)

// Cleaning is the deletion of base files that no snapshot from Retain onwards needs.
type Cleaning struct {
	Retain       string // the earliest commit that can still be read
	RetainAction Action
	LastCommit   string
	Paths        []string // from the table's root
	Extra        map[string]string
}

// CleanMetadata is the content of a completed clean.
type CleanMetadata struct {
	Start      string                    `avro:"startCleanTime"`
	Millis     int64                     `avro:"timeTakenInMillis"`
	Deleted    int32                     `avro:"totalFilesDeleted"`
	Retain     string                    `avro:"earliestCommitToRetain"`
	LastCommit string                    `avro:"lastCompletedCommitTimestamp"`
	Partitions map[string]cleanPartition `avro:"partitionMetadata"`
	Version    int32                     `avro:"version"`
	Extra      map[string]string         `avro:"extraMetadata"`
}

type cleanPartition struct {
	Partition string   `avro:"partitionPath"`
	Policy    string   `avro:"policy"`
	Patterns  []string `avro:"deletePathPatterns"`
	Deleted   []string `avro:"successDeleteFiles"`
	Failed    []string `avro:"failedDeleteFiles"`
}

var (
	cleanerPlanSchema = compiled(modelRecord("CleanerPlan",
		optional("earliestInstantToRetain", modelRecord("ActionInstant",
			required("timestamp", "string"), required("action", "string"), required("state", "string"))),
		required("lastCompletedCommitTimestamp", "string"),
		required("policy", "string"),
		optional("filesToBeDeletedPerPartition", mapOf(arrayOf("string"))),
		versioned("version"),
		optional("filePathsToBeDeletedPerPartition", mapOf(arrayOf(modelRecord("CleanFileInfo",
			optional("filePath", "string"), optional("isBootstrapBaseFile", "boolean"))))),
		optional("partitionsToBeDeleted", arrayOf("string")),
		optional("extraMetadata", mapOf("string"))))

	cleanMetadataRecord = modelRecord("CleanMetadata",
		required("startCleanTime", "string"),
		required("timeTakenInMillis", "long"),
		required("totalFilesDeleted", "int"),
		required("earliestCommitToRetain", "string"),
		required("lastCompletedCommitTimestamp", "string"),
		required("partitionMetadata", mapOf(modelRecord("CleanPartitionMetadata",
			required("partitionPath", "string"),
			required("policy", "string"),
			required("deletePathPatterns", arrayOf("string")),
			required("successDeleteFiles", arrayOf("string")),
			required("failedDeleteFiles", arrayOf("string"))))),
		versioned("version"),
		optional("extraMetadata", mapOf("string")))
	cleanMetadataSchema = compiled(cleanMetadataRecord)
)

// Plan returns the requested and inflight file of the clean, for the table at root.
func (c Cleaning) Plan(root string, nonce Nonce) ([]byte, error) {
	files := map[string][]object{}
	for _, file := range c.Paths {
		partition := PartitionOf(file)
		files[partition] = append(files[partition], object{"filePath": root + "/" + file, "isBootstrapBaseFile": false})
	}
	return encodeContainer(cleanerPlanSchema(), object{
		"earliestInstantToRetain":          object{"timestamp": c.Retain, "action": string(c.RetainAction), "state": "COMPLETED"},
		"lastCompletedCommitTimestamp":     c.LastCommit,
		"policy":                           cleanPolicy,
		"filesToBeDeletedPerPartition":     map[string][]string{},
		"version":                          cleanVersion,
		"filePathsToBeDeletedPerPartition": files,
		"partitionsToBeDeleted":            []string{},
		"extraMetadata":                    c.Extra,
	}, nonce)
}

// Result returns the completed file of the clean.
func (c Cleaning) Result(instant string, took time.Duration, nonce Nonce) ([]byte, error) {
	partitions := map[string]cleanPartition{}
	for _, file := range c.Paths {
		partition := PartitionOf(file)
		names := append(partitions[partition].Deleted, path.Base(file))
		partitions[partition] = cleanPartition{Partition: partition, Policy: cleanPolicy, Patterns: names, Deleted: names}
	}
	return encodeContainer(cleanMetadataSchema(), &CleanMetadata{
		Start: instant, Millis: took.Milliseconds(), Deleted: int32(len(c.Paths)), Retain: c.Retain,
		LastCommit: c.LastCommit, Partitions: partitions, Version: cleanVersion, Extra: c.Extra,
	}, nonce)
}

// ParseClean reads a completed clean.
func ParseClean(data []byte) (*CleanMetadata, error) {
	clean := new(CleanMetadata)
	if len(data) == 0 { // Hudi writes this to retire a clean whose plan is corrupt
		return clean, nil
	}
	return clean, decodeContainer(data, clean)
}
