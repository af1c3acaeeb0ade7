package glue

import (
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/schema"
	"ingest/tablesvc/publish/mirror"
)

// The classes by which Hive's kin know a Hudi copy-on-write table.
const (
	HudiInputFormat     = "org.apache.hudi.hadoop.HoodieParquetInputFormat"
	ParquetOutputFormat = "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat"
	ParquetSerde        = "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe"
)

// Table is what is to be registered.
type Table struct {
	Name                   string
	Columns, PartitionKeys []Column

	parameters                       map[string]string
	inputFormat, outputFormat, serde string
}

// Column has a name and a type as Hive spells them.
type Column struct{ Name, Type string }

// Hudi describes a Hudi table, as Hudi's own Hive sync does.
func Hudi(name string, columns *arrow.Schema, partitions []commitlog.Partition) Table {
	var keys []string
	for _, partition := range partitions {
		keys = append(keys, partition.Column)
	}
	t := tableOf(name, schema.WithMeta(columns), keys)
	t.parameters = map[string]string{"spark.sql.sources.provider": "hudi"}
	t.inputFormat, t.outputFormat, t.serde = HudiInputFormat, ParquetOutputFormat, ParquetSerde
	return t
}

// Iceberg describes an Iceberg table. Engines take all but its metadata file's name from that file.
func Iceberg(name string, columns *arrow.Schema, metadataURL string) Table {
	t := tableOf(name, columns, nil)
	t.parameters = map[string]string{"table_type": "ICEBERG", "metadata_location": metadataURL}
	return t
}

// Delta describes a Delta table. Engines find its partitions in its log.
func Delta(name string, table mirror.Table) Table {
	var keys []string
	for _, index := range table.Partitions {
		keys = append(keys, table.Schema.Field(index).Name)
	}
	t := tableOf(name, table.Schema, keys)
	t.parameters = map[string]string{"table_type": "DELTA", "spark.sql.sources.provider": "delta"}
	t.inputFormat, t.outputFormat = "org.apache.hadoop.mapred.SequenceFileInputFormat", "org.apache.hadoop.hive.ql.io.HiveSequenceFileOutputFormat"
	t.serde = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe"
	return t
}

func tableOf(name string, columns *arrow.Schema, keys []string) Table {
	t := Table{Name: name, PartitionKeys: make([]Column, len(keys))}
	for _, field := range columns.Fields() {
		column := Column{strings.ToLower(field.Name), HiveType(field.Type, "")}
		if at := slices.Index(keys, field.Name); at >= 0 {
			t.PartitionKeys[at] = column
		} else {
			t.Columns = append(t.Columns, column)
		}
	}
	return t
}

// HiveType spells a type, with the names of a struct's fields between quotes.
func HiveType(t arrow.DataType, quote string) string {
	var inner []string
	for _, child := range schema.Children(t) {
		text := HiveType(child.Type, quote)
		if t.ID() == arrow.STRUCT {
			text = quote + child.Name + quote + ":" + text
		}
		inner = append(inner, text)
	}
	switch t.ID() {
	case arrow.STRUCT:
		return "struct<" + strings.Join(inner, ",") + ">"
	case arrow.MAP:
		return "map<" + strings.Join(inner, ",") + ">"
	case arrow.LIST:
		return "array<" + inner[0] + ">"
	case arrow.TIMESTAMP:
		return "timestamp"
	}
	return schema.TypeName(t)
}

func (t Table) storage(location string) object {
	descriptor := object{"Location": location, "Columns": t.Columns, "NumberOfBuckets": -1, "Compressed": false, "StoredAsSubDirectories": false}
	if t.serde != "" {
		descriptor["InputFormat"], descriptor["OutputFormat"] = t.inputFormat, t.outputFormat
		descriptor["SerdeInfo"] = object{"SerializationLibrary": t.serde, "Parameters": object{"serialization.format": "1", "path": location}}
	}
	return descriptor
}
