package ingest_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest"
)

// record makes a record whose release the test checks.
func (l lake) record(rows string, fields ...arrow.Field) arrow.Record {
	allocator := memory.NewCheckedAllocator(memory.DefaultAllocator)
	record, _, err := array.RecordFromJSON(allocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	l.must(err)
	l.Cleanup(func() {
		record.Release()
		allocator.AssertSize(l, 0)
	})
	return record
}

func (l lake) create(table string, def ingest.Definition) *ingest.Table {
	created, err := ingest.Create(l.Context(), l.path(table), def, ingest.Options{})
	l.must(err)
	return created
}

var idField = arrow.Field{Name: "id", Type: arrow.PrimitiveTypes.Uint32, Nullable: true}

func TestWriterCommitsAllOrNothing(t *testing.T) {
	l := newLake(t)
	table := l.create("t", ingest.Definition{Schema: "id int"})
	defer table.AwaitServices()
	good, tooLarge := l.record(`[{"id":1}]`, idField), l.record(`[{"id":2},{"id":4000000000}]`, idField)

	aborted := table.NewWriter(t.Context(), good.Schema(), ingest.WriteOptions{})
	l.must(aborted.Write(good))
	aborted.Abort()
	if _, err := aborted.Commit(); err == nil || aborted.Write(good) == nil {
		t.Error("an aborted writer went on")
	}

	failed := table.NewWriter(t.Context(), good.Schema(), ingest.WriteOptions{})
	l.must(failed.Write(good))
	l.must(failed.Write(tooLarge))
	_, err := failed.Commit()
	l.wantError(err, `line 3, column "id", value "4000000000"`)
	l.wantRows("t")

	for range 2 {
		once := table.NewWriter(t.Context(), good.Schema(), ingest.WriteOptions{ID: "monday"})
		l.must(once.Write(good))
		l.wantError(once.Write(l.record(`[]`, arrow.Field{Name: "other", Type: idField.Type})), "the commit began with")
		l.must(once.Write(good))
		_, err = once.Commit()
		l.must(err)
		l.wantError(once.Write(good), "has been committed")
	}
	l.wantRows("t", "1", "1")
}

func TestConcurrentAppendsKeepEachOthersColumns(t *testing.T) {
	l := newLake(t)
	table := l.create("t", ingest.Definition{Schema: "id bigint"})
	var appends sync.WaitGroup
	for i := range 4 {
		name := fmt.Sprint("c", i)
		record := l.record(fmt.Sprintf(`[{"id":%d,%q:"x"}]`, i, name), idField, arrow.Field{Name: name, Type: arrow.BinaryTypes.String})
		appends.Go(func() {
			if _, err := table.Append(t.Context(), ingest.WriteOptions{Evolve: true}, record); err != nil {
				t.Error(err)
			}
		})
	}
	appends.Wait()
	table.AwaitServices()
	for i := range 4 {
		rows, err := table.Count(t.Context(), ingest.ScanOptions{Where: fmt.Sprintf("c%d = 'x' and id = %[1]d", i)})
		if err != nil || rows != 1 {
			t.Errorf("column c%d has %d rows (%v), want 1", i, rows, err)
		}
	}
}
