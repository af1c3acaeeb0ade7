package typed_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/format"
	"ingest/internal/format/avro"
	"ingest/internal/format/ipc"
	"ingest/internal/format/parquetread"
	"ingest/internal/schema/infer"
)

func open(data []byte, opts format.Options) (format.Reader, error) {
	in := format.Input{Origin: &batch.Origin{Name: "input"}, Size: int64(len(data)), Data: bytes.NewReader(data)}
	switch {
	case bytes.HasPrefix(data, []byte("PAR1")):
		return parquetread.Open(context.Background(), in, opts)
	case bytes.HasPrefix(data, []byte("Obj")):
		return avro.Open(context.Background(), in, opts)
	}
	return ipc.Open(context.Background(), in, opts)
}

// loaded is what a table would get of a file.
type loaded struct {
	schema  *arrow.Schema
	rows    []string
	missing []string
	bytes   int64
}

// load reads a file on three goroutines, into the target or else into the schema that all of it gives.
func load(data []byte, target *arrow.Schema, opts format.Options) (result loaded, err error) {
	reader, err := open(data, opts)
	if err != nil {
		return result, err
	}
	defer func() { err = errors.Join(err, reader.Close()) }()
	if result.schema = target; target == nil {
		inference := infer.New(opts.Declared)
		if err := reader.Observe(context.Background(), inference, true); err != nil {
			return result, err
		}
		result.schema = inference.Schema()
	}
	if result.missing, err = reader.Start(result.schema, false); err != nil {
		return result, err
	}
	var turn sync.Mutex
	var parts []*[]string
	workers, ctx := errgroup.WithContext(context.Background())
	for range 3 {
		workers.Go(func() error {
			for {
				rows := new([]string)
				turn.Lock()
				chunk, err := reader.Next(ctx)
				if err == nil {
					parts, result.bytes = append(parts, rows), result.bytes+chunk.Bytes()
				}
				turn.Unlock()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				if err := chunk.Decode(ctx, nil, func(b batch.Batch) error {
					defer b.Release()
					*rows = append(*rows, batchtest.Rows(b.Record)...)
					return nil
				}); err != nil {
					return err
				}
			}
		})
	}
	err = workers.Wait()
	for _, rows := range parts {
		result.rows = append(result.rows, *rows...)
	}
	return result, err
}

func checked(t testing.TB) format.Options {
	return format.Options{Budget: batch.NewCheckedBudget(t, 64<<20)}
}

func mustLoad(t testing.TB, data []byte, target *arrow.Schema, opts format.Options) loaded {
	t.Helper()
	result, err := load(data, target, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantRows(t testing.TB, got, want []string) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("row %d:\n got %s\nwant %s", i+1, got[i], want[i])
		}
	}
	t.Fatalf("got %d rows, want %d", len(got), len(want))
}
