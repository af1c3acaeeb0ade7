package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ingest/commitlog"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/tablesvc/publish/glue"
	"ingest/tablesvc/publish/mirror"
)

// ErrUnknownEngine means that DDL does not know an engine.
var ErrUnknownEngine = errors.New("give trino, spark, athena or duckdb")

// DDL returns the SQL that makes a table queryable in an engine. Where it can, it picks a format in
// which the engine sees later commits without being told.
func DDL(ctx context.Context, log *commitlog.Log, engine string) (string, error) {
	d := ddl{log: log, name: log.Name(), location: mirror.URL(log.Store()), Publishing: log.Settings().Publishing}
	switch engine {
	case "trino":
		return d.trino()
	case "spark":
		location := strings.Replace(d.location, "s3://", "s3a://", 1)
		return fmt.Sprintf("CREATE TABLE %s USING hudi LOCATION %s;\n", quote("`", d.name), hiveText(location)), nil
	case "athena":
		return d.athena(ctx)
	case "duckdb":
		return d.duckDB(ctx)
	}
	return "", ErrUnknownEngine
}

type ddl struct {
	commitlog.Publishing
	log            *commitlog.Log
	name, location string
}

func quote(mark, text string) string { return mark + strings.ReplaceAll(text, mark, mark+mark) + mark }

// hiveText is a string as Hive and Spark read it. They expand ${name} even there.
func hiveText(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "${", `\u0024{`).Replace(text) + "'"
}

func (d ddl) trino() (string, error) {
	call := fmt.Sprintf("system.register_table(schema_name => 'default', table_name => %s, table_location => %s);\n",
		quote("'", strings.ToLower(d.name)), quote("'", d.location))
	switch {
	case d.Delta:
		return "CALL delta." + call, nil
	case d.Iceberg:
		return "-- This registers the present snapshot. To follow later ones, set glue or rest-catalog, or publish delta.\nCALL iceberg." + call, nil
	}
	return "", errors.New("no statement of Trino's registers a Hudi table; set publish=delta, or glue=DATABASE.TABLE, with ingest config")
}

func (d ddl) snapshot(ctx context.Context) (*commitlog.Snapshot, error) {
	snapshot, err := d.log.Snapshot(ctx, commitlog.SnapshotOptions{})
	if err == nil && snapshot.Schema == nil {
		err = errors.New("the table has no columns yet; load some rows first")
	}
	return snapshot, err
}

func (d ddl) athena(ctx context.Context) (string, error) {
	name := quote("`", strings.ToLower(d.name))
	if !storage.IsRemote(d.location) {
		return "", errors.New("only a table on S3 can be read by Athena")
	} else if d.Delta {
		return fmt.Sprintf("CREATE EXTERNAL TABLE %s LOCATION %s TBLPROPERTIES ('table_type' = 'DELTA');\n", name, hiveText(d.location)), nil
	}
	snapshot, err := d.snapshot(ctx)
	if err != nil {
		return "", err
	}
	table, fields := glue.Hudi(d.name, snapshot.Schema, d.log.Partitions()), schema.WithMeta(snapshot.Schema).Fields()
	list := func(columns []glue.Column) string {
		lines := make([]string, len(columns))
		for i, column := range columns {
			lines[i] = "  " + quote("`", column.Name) + " " + glue.HiveType(fields[schema.Find(fields, column.Name)].Type, "`")
		}
		return "(\n" + strings.Join(lines, ",\n") + "\n)\n"
	}
	text := "-- This has the present columns and partitions. To follow later ones, set glue, or publish delta.\n" +
		"CREATE EXTERNAL TABLE " + name + " " + list(table.Columns)
	if len(table.PartitionKeys) > 0 {
		text += "PARTITIONED BY " + list(table.PartitionKeys)
	}
	text += fmt.Sprintf("ROW FORMAT SERDE '%s'\nSTORED AS INPUTFORMAT '%s'\nOUTPUTFORMAT '%s'\nLOCATION %s;\n",
		glue.ParquetSerde, glue.HudiInputFormat, glue.ParquetOutputFormat, hiveText(d.location))
	var partitions []string
	for _, folder := range foldersOf(snapshot.Files) {
		values, err := glue.PartitionValues(folder, len(table.PartitionKeys), d.log.Layout())
		if err != nil {
			return "", err
		}
		for i, key := range table.PartitionKeys {
			values[i] = quote("`", key.Name) + " = " + hiveText(values[i])
		}
		partitions = append(partitions, fmt.Sprintf("\n  PARTITION (%s) LOCATION %s", strings.Join(values, ", "), hiveText(d.location+"/"+folder)))
	}
	for some := range slices.Chunk(partitions, 100) { // a statement may have 256 KiB
		text += "ALTER TABLE " + name + " ADD IF NOT EXISTS" + strings.Join(some, "") + ";\n"
	}
	return text, nil
}

func (d ddl) duckDB(ctx context.Context) (string, error) {
	view, location := "CREATE OR REPLACE VIEW "+quote(`"`, d.name)+" AS SELECT ", strings.TrimPrefix(d.location, "file://")
	switch {
	case d.Delta:
		return view + "* FROM delta_scan(" + quote("'", location) + ");\n", nil
	case d.Iceberg:
		return view + "* FROM iceberg_scan(" + quote("'", location) + ");\n", nil
	}
	snapshot, err := d.snapshot(ctx)
	if err != nil {
		return "", err
	} else if len(snapshot.Files) == 0 {
		return "", errors.New("the table has no files for DuckDB to read; set publish=delta with ingest config")
	}
	files, unglobbed := make([]string, len(snapshot.Files)), strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")
	for i, file := range snapshot.Files {
		files[i] = "  " + quote("'", unglobbed.Replace(location+"/"+file.Path))
	}
	return "-- This names the present files. To follow later commits, publish delta or iceberg.\n" +
		view + "* EXCLUDE (" + strings.Join(schema.MetaColumns[:], ", ") + ") FROM read_parquet([\n" + strings.Join(files, ",\n") + "\n], union_by_name = true, hive_partitioning = false);\n", nil
}
