package hudi

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
)

// Properties is what hoodie.properties says about a table.
type Properties struct {
	Name           string
	Version        int
	MergeOnRead    bool
	BaseFileFormat string
	MetadataTable  bool
	CreateSchema   string // Avro, if the table was created with one
	TimelineFolder string // a key prefix
	UTC            bool   // of its instant times, which otherwise are in each writer's zone

	PartitionFields, KeyFields []string
	OrderingField              string
	KeyGenerator               string // Simple, Complex, Nonpartitioned or the class name of another
	HiveStyle, URLEncode       bool
	MetaFields                 bool // filled in every row
	DropsPartitionColumns      bool
}

const keyGeneratorPackage = "org.apache.hudi.keygen."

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
		UTC:            get("table.timeline.timezone", "") == "UTC",

		PartitionFields:       fieldList(get("table.partition.fields", "")),
		KeyFields:             fieldList(get("table.recordkey.fields", "")),
		OrderingField:         get("table.ordering.fields", get("table.precombine.field", "")), // its name since Hudi 1.1, in version 6 too
		HiveStyle:             file.GetBool("hoodie.datasource.write.hive_style_partitioning", false),
		URLEncode:             file.GetBool("hoodie.datasource.write.partitionpath.urlencode", false),
		MetaFields:            file.GetBool("hoodie.populate.meta.fields", true),
		DropsPartitionColumns: file.GetBool("hoodie.datasource.write.drop.partition.columns", false),
	}
	if table.Version, err = strconv.Atoi(get("table.version", "")); err != nil {
		return Properties{}, fmt.Errorf("hoodie.table.version is %q, not a number", get("table.version", ""))
	}
	if table.Version >= 8 {
		table.TimelineFolder += get("timeline.path", "timeline") + "/"
	}
	table.KeyGenerator = get("table.keygenerator.class", keyGenerator(table.PartitionFields, table.KeyFields))
	for _, known := range []string{"Simple", "Complex", "Nonpartitioned"} {
		if strings.Replace(table.KeyGenerator, "Avro", "", 1) == keyGeneratorPackage+known+"KeyGenerator" {
			table.KeyGenerator = known
		}
	}
	return table, nil
}

func fieldList(text string) (names []string) {
	for field := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		name, _, _ := strings.Cut(field, ":") // custom key generators add a type
		names = append(names, strings.TrimSpace(name))
	}
	return names
}

// keyGenerator is the one that Hudi picks for such a table.
func keyGenerator(partitionFields, keyFields []string) string {
	switch {
	case len(partitionFields) == 0:
		return "Nonpartitioned"
	case len(partitionFields) == 1 && len(keyFields) <= 1:
		return "Simple"
	}
	return "Complex"
}

// guards keep a Spark writer from changing the table's format, rolling back live writers, or
// naming instants in another zone.
var guards = []string{
	"metadata.enable=false",
	"write.auto.upgrade=false",
	"write.table.version=6",
	"cleaner.policy.failed.writes=LAZY",
	"clean.failed.writes.policy=LAZY",
	"table.timeline.timezone=UTC",
}

func appendProperties(file []byte, lines ...string) []byte {
	for _, line := range lines {
		file = fmt.Appendf(file, "hoodie.%s\n", line)
	}
	return file
}

// WithGuards returns hoodie.properties with the settings that let ingest and Spark take turns.
// Of two lines with one key, the later counts.
func WithGuards(file []byte) []byte {
	if bytes.HasSuffix(file, appendProperties(nil, guards...)) {
		return file
	}
	return appendProperties(append(slices.Clip(file), '\n'), guards...)
}

// NewProperties returns hoodie.properties for a version 6 table. All names must be valid in Avro,
// so none needs escaping.
func NewProperties(name string, partitionFields, keyFields []string, orderingField string) []byte {
	generator := keyGenerator(partitionFields, keyFields)
	file := appendProperties(nil,
		"table.name="+name,
		"table.type=COPY_ON_WRITE",
		"table.version=6",
		"table.checksum="+strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte("."+name))), 10),
		"table.base.file.format=PARQUET",
		"table.keygenerator.class="+keyGeneratorPackage+generator+"KeyGenerator",
		"timeline.layout.version=1",
		"archivelog.folder=archived",
		"populate.meta.fields=true",
		"datasource.write.hive_style_partitioning=true",
		"datasource.write.partitionpath.urlencode=true",
		"datasource.write.drop.partition.columns=false")
	for _, line := range []string{
		"table.partition.fields=" + strings.Join(partitionFields, ","),
		"table.recordkey.fields=" + strings.Join(keyFields, ","),
		"table.precombine.field=" + orderingField,
	} {
		if !strings.HasSuffix(line, "=") {
			file = appendProperties(file, line)
		}
	}
	if generator == "Complex" && len(keyFields) == 1 { // later releases then write the bare value, as 0.15 and we do
		file = appendProperties(file, "write.complex.keygen.new.encoding=true", "write.complex.keygen.validation.enable=false")
	}
	return appendProperties(file, guards...)
}
