package ingest

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/scan"
	"ingest/internal/schema"
)

// rejectedSchema holds a RejectedRow, and the commit that it was left out of.
var rejectedSchema = arrow.NewSchema([]arrow.Field{
	schema.NewField("source", arrow.BinaryTypes.String),
	schema.NewField("line", arrow.PrimitiveTypes.Int64),
	schema.NewField("column", arrow.BinaryTypes.String),
	schema.NewField("value", arrow.BinaryTypes.String),
	schema.NewField("reason", arrow.BinaryTypes.String),
	schema.NewField("raw", arrow.BinaryTypes.String),
	schema.NewField("raw_bytes", arrow.BinaryTypes.Binary),
	schema.NewField("commit", arrow.BinaryTypes.String),
}, nil)

func appendRejected(rows *array.RecordBuilder, row RejectedRow, instant string) {
	text := func(column int, value string, known bool) {
		rows.Field(column).(*array.StringBuilder).AppendValues([]string{value}, []bool{known})
	}
	text(0, row.Source, true)
	rows.Field(1).(*array.Int64Builder).AppendValues([]int64{*cmp.Or(row.Offset, &row.Line)}, []bool{row.Line > 0 || row.Offset != nil})
	text(2, row.Column, row.Column != "")
	text(3, row.Value, row.Column != "")
	text(4, row.Reason, true)
	text(5, row.Raw, true)
	rows.Field(6).(*array.BinaryBuilder).AppendValues([][]byte{row.RawBytes}, []bool{row.RawBytes != nil})
	text(7, instant, true)
}

// rejectedRows yields the quarantined rows of the commits after a cursor, oldest first.
func (t *Table) rejectedRows(snapshot *commitlog.Snapshot, since commitlog.Cursor) scan.Producer {
	return func(ctx context.Context, emit func(batch.Batch) error) error {
		files, err := snapshot.SideFiles(ctx, rejectedKind)
		for i := 0; i < len(files) && err == nil; i++ {
			if !since.Seen(files[i].Instant) {
				err = t.readRejected(ctx, files[i], emit)
			}
		}
		return err
	}
}

func (t *Table) readRejected(ctx context.Context, side commitlog.SideFile, emit func(batch.Batch) error) (err error) {
	const batchBytes = 1 << 20
	file, err := t.store.Open(ctx, side.Info)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	lines := json.NewDecoder(bufio.NewReaderSize(io.NewSectionReader(file, 0, side.Size), batchBytes))
	rows := array.NewRecordBuilder(t.budget, rejectedSchema)
	defer rows.Release()
	for more := true; more && err == nil; {
		for start := lines.InputOffset(); lines.InputOffset() < start+batchBytes; {
			var row RejectedRow
			if err := lines.Decode(&row); err == io.EOF {
				more = false
				break
			} else if err != nil {
				return fmt.Errorf("read the quarantined rows in %s: %w", side.Key, err)
			}
			appendRejected(rows, row, side.Instant)
		}
		b := batch.Batch{Record: rows.NewRecord()}
		err = emit(b)
		b.Release()
	}
	return err
}
