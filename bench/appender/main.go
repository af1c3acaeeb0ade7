// Appender makes small commits to a table, one after another, through the Go API.
//
// It creates or opens the table, commits once, prints a line, and waits for the end of its
// standard input, so that many appenders can start together. At its end it prints a tally as JSON.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"os"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest"
)

var (
	writer   = flag.Int64("writer", 0, "this process's number, which its rows carry")
	rows     = flag.Int64("rows", 100, "rows in each commit")
	commits  = flag.Int64("commits", math.MaxInt64, "stop after this many commits")
	duration = flag.Duration("for", time.Hour, "stop after this long")
	services = flag.String("services", "auto", "auto, on or off")
)

var columns = arrow.NewSchema([]arrow.Field{
	{Name: "writer", Type: arrow.PrimitiveTypes.Int64},
	{Name: "batch", Type: arrow.PrimitiveTypes.Int64},
	{Name: "n", Type: arrow.PrimitiveTypes.Int64},
}, nil)

func main() {
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("usage: appender [flags] TABLE")
	}
	if err := run(context.Background(), flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, location string) error {
	table, err := ingest.Create(ctx, location, ingest.Definition{}, ingest.Options{})
	if err != nil {
		return err
	}
	if err := commit(ctx, table, 0); err != nil {
		return err
	}
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}

	acknowledged, inTime, end := int64(1), int64(0), time.Now().Add(*duration)
	for ; acknowledged < *commits && time.Now().Before(end); acknowledged++ {
		if err := commit(ctx, table, acknowledged); err != nil {
			return err
		}
		if time.Now().Before(end) {
			inTime++
		}
	}
	table.AwaitServices()
	return json.NewEncoder(os.Stdout).Encode(map[string]int64{"acknowledged": acknowledged, "in_time": inTime})
}

func commit(ctx context.Context, table *ingest.Table, batch int64) error {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	defer builder.Release()
	for n := range *rows {
		for column, value := range []int64{*writer, batch, n} {
			builder.Field(column).(*array.Int64Builder).Append(value)
		}
	}
	record := builder.NewRecord()
	defer record.Release()
	_, err := table.Append(ctx, ingest.WriteOptions{Op: "bulk_insert", Services: *services}, record)
	return err
}
