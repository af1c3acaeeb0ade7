package ingest_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest"
)

func scratchFolder() (path string, remove func()) {
	path, err := os.MkdirTemp("", "example")
	check(err)
	return path, func() { check(os.RemoveAll(path)) }
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleLoad() {
	lake, remove := scratchFolder()
	defer remove()

	for range 2 {
		result, err := ingest.Load(context.Background(), []string{"examples/weather.csv"}, lake+"/weather", ingest.LoadOptions{
			Write: ingest.WriteOptions{PartitionBy: "station"},
		})
		check(err)
		fmt.Println(result.Rows, "rows,", result.FilesSkipped, "skipped")
	}
	// Output:
	// 180 rows, 0 skipped
	// 0 rows, 1 skipped
}

func ExampleTable_NewWriter() {
	lake, remove := scratchFolder()
	defer remove()
	ctx := context.Background()

	table, err := ingest.Create(ctx, lake+"/events", ingest.Definition{Schema: "id bigint, name string"}, ingest.Options{})
	check(err)

	columns := arrow.NewSchema([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	builder.Field(0).(*array.Int64Builder).AppendValues([]int64{1, 2, 3}, nil)
	record := builder.NewRecord()
	defer record.Release()

	writer := table.NewWriter(ctx, columns, ingest.WriteOptions{})
	defer writer.Abort()
	check(writer.Write(record))
	_, err = writer.Commit()
	check(err)

	scan, err := table.Scan(ctx, ingest.ScanOptions{Where: "id > 1"})
	check(err)
	for record, err := range scan.Records(ctx) {
		check(err)
		fmt.Println(record.Column(0), record.Column(1))
	}
	// Output: [2 3] [(null) (null)]
}
