package publish_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/storage/storetest"
	"ingest/tablesvc/publish"
)

// Athena cannot be run here, so its statements are only compared.
func TestAthenaDDL(t *testing.T) {
	log := logtest.Must(commitlog.Create(t.Context(), storetest.NewMemory(), commitlog.Definition{
		Schema: logtest.Schema("Owner struct<end date>, side string"), Partitions: []commitlog.Partition{{Column: "side"}},
	}, commitlog.Options{}))
	tx := logtest.Must(log.Begin(t.Context(), commitlog.TxOptions{}))
	logtest.Check(t, tx.Commit(t.Context(), commitlog.Change{Files: []commitlog.DataFile{logtest.Must(logtest.Stage(t.Context(), tx, "side=it%27s", "row"))}}))
	want := strings.ReplaceAll(`-- This has the present columns and partitions. To follow later ones, set glue, or publish delta.
CREATE EXTERNAL TABLE "table" (
  "_hoodie_commit_time" string,
  "_hoodie_commit_seqno" string,
  "_hoodie_record_key" string,
  "_hoodie_partition_path" string,
  "_hoodie_file_name" string,
  "owner" struct<"end":date>
)
PARTITIONED BY (
  "side" string
)
ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
STORED AS INPUTFORMAT 'org.apache.hudi.hadoop.HoodieParquetInputFormat'
OUTPUTFORMAT 'org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat'
LOCATION 's3://memory/table';
ALTER TABLE "table" ADD IF NOT EXISTS
  PARTITION ("side" = 'it\'s') LOCATION 's3://memory/table/side=it%27s';
`, `"`, "`")
	if diff := cmp.Diff(want, logtest.Must(publish.DDL(t.Context(), log, "athena"))); diff != "" {
		t.Error(diff)
	}
}
