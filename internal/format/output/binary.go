package output

import (
	"io"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"ingest/internal/batch"
	"ingest/internal/format/parquetwrite"
	"ingest/internal/schema"
	"ingest/internal/schema/conform"
)

type parquetWriter struct{ *parquetwrite.Writer }

func newParquet(w io.Writer, s *arrow.Schema, budget *batch.Budget) (Writer, error) {
	file, err := parquetwrite.NewWriter(w, schema.Displayed(s), parquetwrite.Options{Budget: budget})
	if err != nil {
		return nil, err
	}
	return parquetWriter{file}, nil
}

func (p parquetWriter) Write(b batch.Batch) error { return p.Writer.Write(b.Record) }

type arrowWriter struct {
	stream *ipc.Writer
	rename *conform.Plan
	budget *batch.Budget
}

func newArrow(w io.Writer, s *arrow.Schema, budget *batch.Budget) (Writer, error) {
	shown := schema.Displayed(s)
	rename, err := conform.New(s, shown, conform.Options{Budget: budget})
	if err != nil {
		return nil, err
	}
	return &arrowWriter{stream: ipc.NewWriter(w, ipc.WithSchema(shown)), rename: rename, budget: budget}, nil
}

func (a *arrowWriter) Write(b batch.Batch) error {
	renamed, err := a.rename.Apply(b)
	if err != nil {
		return err
	}
	defer renamed.Release()
	// Arrow's writer mishandles arrays that start within their buffers.
	if slices.ContainsFunc(renamed.Record.Columns(), func(column arrow.Array) bool { return isSlice(column.Data()) }) {
		rows := make([]int32, b.Rows())
		for i := range rows {
			rows[i] = int32(i)
		}
		renamed = batch.Take(a.budget, renamed, rows)
		defer renamed.Release()
	}
	plain := batch.PlainRecord(a.budget, renamed.Record)
	defer plain.Release()
	return a.stream.Write(plain)
}

func isSlice(data arrow.ArrayData) bool {
	return data.Offset() != 0 || slices.ContainsFunc(data.Children(), isSlice)
}

func (a *arrowWriter) Close() error { return a.stream.Close() }

func (a *arrowWriter) Abort() {}
