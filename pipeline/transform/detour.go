package transform

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline"
)

var (
	keyField    = schema.NewField("key", arrow.BinaryTypes.Binary)
	numberField = schema.NewField("row", int64Type)
	keyedRows   = arrow.NewSchema([]arrow.Field{keyField, numberField}, nil)
	byFirstKey  = []batch.SortKey{{Encoded: true}}
)

// detour stands in for a hash table that does not fit in memory. Rows wait in a queue while only
// their keys are sorted; what is found for a key is then sorted back into the order of the rows.
type detour struct {
	env     *pipeline.Env
	waiting *batch.Queue
	count   int64
	keys    batch.Keys
	byKey   *batch.Sorter // of keyedRows

	found   *arrow.Schema // a row's number, then its values
	byRow   *batch.Sorter
	numbers []int64
}

func newDetour(env *pipeline.Env, values []arrow.Field) *detour {
	found := arrow.NewSchema(slices.Concat([]arrow.Field{numberField}, values), nil)
	return &detour{
		env: env, waiting: batch.NewQueue(env.Budget, env.Spill), found: found,
		byKey: batch.NewSorter(env.Budget, env.Spill, keyedRows, byFirstKey),
		byRow: batch.NewSorter(env.Budget, env.Spill, found, []batch.SortKey{{}}),
	}
}

// add borrows rows and their key columns.
func (d *detour) add(ctx context.Context, rows pipeline.Batch, keys []arrow.Array) error {
	d.keys.Encode(d.env.Budget, rows.Rows(), keys, nil)
	keyed := newBatch(keyedRows,
		binaryArray(d.env.Budget, rows.Rows(), func(dst []byte, row int) []byte { return append(dst, d.keys.At(row)...) }),
		int64Array(d.env.Budget, rows.Rows(), func(row int) int64 { return d.count + int64(row) }))
	defer keyed.Release()
	d.count += int64(rows.Rows())
	// The rows are read once and in order, so memory is better left to the sorters.
	return errors.Join(d.byKey.Add(ctx, keyed), d.waiting.Add(rows, d.env.Budget.Used() > d.env.Budget.Limit()/8))
}

func sorted(ctx context.Context, sorter *batch.Sorter) *cursor {
	return &cursor{next: func() (pipeline.Batch, error) { return sorter.Next(ctx) }}
}

// record notes that the rows in numbers have found the given values, which it takes over.
func (d *detour) record(ctx context.Context, values []arrow.Array) error {
	numbers := int64Array(d.env.Budget, len(d.numbers), func(i int) int64 { return d.numbers[i] })
	found := newBatch(d.found, append([]arrow.Array{numbers}, values...)...)
	defer found.Release()
	d.numbers = d.numbers[:0]
	return d.byRow.Add(ctx, found)
}

// rejoin lends emit each waiting batch, with a pick for each row among the recorded batches.
// The pick of a row that found nothing has a negative Source.
func (d *detour) rejoin(ctx context.Context, emit func(rows pipeline.Batch, found []pipeline.Batch, picks []batch.Pick) error) error {
	if err := d.byKey.Close(); err != nil {
		return err
	}
	results, first := sorted(ctx, d.byRow), int64(0)
	err := d.waiting.Drain(func(rows pipeline.Batch) error {
		defer rows.Release()
		var found []pipeline.Batch
		defer func() { release(found) }()
		picks := slices.Repeat([]batch.Pick{{Source: -1}}, rows.Rows())
		for ; results.more() && results.integer(0) < first+int64(len(picks)); results.row++ {
			if len(found) == 0 || results.row == 0 {
				results.block.Retain()
				found = append(found, results.block)
			}
			picks[results.integer(0)-first] = batch.Pick{Source: int32(len(found) - 1), Row: int32(results.row)}
		}
		if err := results.failure(); err != nil {
			return err
		}
		first += int64(len(picks))
		return emit(rows, found, picks)
	})
	results.release()
	return err
}

func (d *detour) close() error {
	if d == nil {
		return nil
	}
	return errors.Join(d.waiting.Close(), d.byKey.Close(), d.byRow.Close())
}
