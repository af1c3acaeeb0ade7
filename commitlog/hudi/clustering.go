package hudi

// Slice is a base file that clustering reads.
type Slice struct {
	URL       string
	FileID    string
	Partition string
}

var requestedReplaceSchema = compiled(modelRecord("RequestedReplaceMetadata",
	optional("operationType", "string"),
	optional("clusteringPlan", modelRecord("ClusteringPlan",
		optional("inputGroups", arrayOf(modelRecord("ClusteringGroup",
			optional("slices", arrayOf(modelRecord("SliceInfo",
				optional("dataFilePath", "string"),
				optional("deltaFilePaths", arrayOf("string")),
				optional("fileId", "string"),
				optional("partitionPath", "string"),
				optional("bootstrapFilePath", "string"),
				versioned("version")))),
			optional("metrics", mapOf("double")),
			versioned("numOutputFileGroups"),
			versioned("version")))),
		optional("strategy", modelRecord("ClusteringStrategy",
			optional("strategyClassName", "string"),
			optional("strategyParams", mapOf("string")),
			versioned("version"))),
		optional("extraMetadata", mapOf("string")),
		versioned("version"),
		optional("preserveHoodieMetadata", "boolean"))),
	optional("extraMetadata", mapOf("string")),
	versioned("version")))

type object = map[string]any

// ClusteringPlan returns the requested file of a replacecommit that rewrites each group of slices.
func ClusteringPlan(groups [][]Slice, extra map[string]string, nonce Nonce) ([]byte, error) {
	inputGroups := make([]object, len(groups))
	for i, group := range groups {
		slices := make([]object, len(group))
		for j, slice := range group {
			slices[j] = object{"dataFilePath": slice.URL, "fileId": slice.FileID, "partitionPath": slice.Partition,
				"deltaFilePaths": []string{}, "bootstrapFilePath": ""}
		}
		inputGroups[i] = object{"slices": slices, "metrics": map[string]float64{}}
	}
	return encodeContainer(requestedReplaceSchema(), object{
		"operationType": "CLUSTER",
		"extraMetadata": extra,
		"clusteringPlan": object{
			"inputGroups": inputGroups,
			"strategy": object{
				"strategyClassName": "org.apache.hudi.client.clustering.run.strategy.SparkSortAndSizeExecutionStrategy",
				"strategyParams":    map[string]string{},
			},
			"extraMetadata":          map[string]string{},
			"preserveHoodieMetadata": true,
		},
	}, nonce)
}

// PlanExtra returns the extra metadata in the requested file of a replacecommit or a clean.
func PlanExtra(data []byte) (map[string]string, error) {
	var plan struct {
		Extra map[string]string `avro:"extraMetadata"`
	}
	err := decodeContainer(data, &plan)
	return plan.Extra, err
}

// OverwritePlan returns the requested file of a replacecommit that is no clustering.
func OverwritePlan(operation string, extra map[string]string, nonce Nonce) ([]byte, error) {
	return encodeContainer(requestedReplaceSchema(), object{"operationType": operation, "extraMetadata": extra}, nonce)
}
