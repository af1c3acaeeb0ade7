package hudi

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
)

// Properties is what hoodie.properties says about a table.
type Properties struct {
	Name            string
	Version         int
	MergeOnRead     bool
	BaseFileFormat  string
	MetadataTable   bool
	PartitionFields []string
	CreateSchema    string // Avro, if the table was created with one
	TimelineFolder  string // a key prefix
}

// ParseProperties reads hoodie.properties.
func ParseProperties(data []byte) (Properties, error) {
	loader := properties.Loader{Encoding: properties.ISO_8859_1, DisableExpansion: true}
	file, err := loader.LoadBytes(data)
	if err != nil {
		return Properties{}, err
	}
	get := func(key, otherwise string) string { return file.GetString("hoodie."+key, otherwise) }
	table := Properties{
		Name:           get("table.name", ""),
		MergeOnRead:    get("table.type", "") == "MERGE_ON_READ",
		BaseFileFormat: get("table.base.file.format", "PARQUET"),
		MetadataTable:  get("table.metadata.partitions", "")+get("table.metadata.partitions.inflight", "") != "",
		CreateSchema:   get("table.create.schema", ""),
		TimelineFolder: MetaFolder,
	}
	if table.Version, err = strconv.Atoi(get("table.version", "")); err != nil {
		return Properties{}, fmt.Errorf("hoodie.table.version is %q, not a number", get("table.version", ""))
	}
	if table.Version >= 8 {
		table.TimelineFolder += get("timeline.path", "timeline") + "/"
	}
	for field := range strings.FieldsFuncSeq(get("table.partition.fields", ""), func(r rune) bool { return r == ',' }) {
		name, _, _ := strings.Cut(field, ":") // custom key generators add a type
		table.PartitionFields = append(table.PartitionFields, name)
	}
	return table, nil
}

// NewProperties returns hoodie.properties for a version 6 table with no record key. All names
// must be valid in Avro, so none needs escaping.
func NewProperties(name string, partitionFields []string) []byte {
	keyGenerator := [...]string{"Nonpartitioned", "Simple", "Complex"}[min(len(partitionFields), 2)]
	lines := []string{
		"table.name=" + name,
		"table.type=COPY_ON_WRITE",
		"table.version=6",
		"table.checksum=" + strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte("."+name))), 10),
		"table.base.file.format=PARQUET",
		"table.keygenerator.class=org.apache.hudi.keygen." + keyGenerator + "KeyGenerator",
		"table.timeline.timezone=UTC",
		"timeline.layout.version=1",
		"archivelog.folder=archived",
		"populate.meta.fields=true",
		"datasource.write.hive_style_partitioning=true",
		"datasource.write.partitionpath.urlencode=true",
		"datasource.write.drop.partition.columns=false",
		// These keep a Spark writer from changing the table's format, or rolling back live writers.
		"metadata.enable=false",
		"write.auto.upgrade=false",
		"write.table.version=6",
		"cleaner.policy.failed.writes=LAZY",
		"clean.failed.writes.policy=LAZY",
	}
	if len(partitionFields) > 0 {
		lines = append(lines, "table.partition.fields="+strings.Join(partitionFields, ","))
	}
	return []byte("hoodie." + strings.Join(lines, "\nhoodie.") + "\n")
}
