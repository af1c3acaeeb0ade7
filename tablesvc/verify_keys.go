package tablesvc

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// maxDuplicatesNamed keeps the report of a table full of duplicates short.
const maxDuplicatesNamed = 20

// keyCheck finds rows that share a record key, by sorting the keys of the whole table.
type keyCheck struct {
	budget  *batch.Budget
	columns []int // of a data file: the key's, then the partition path and the file name
	schema  *arrow.Schema
	width   int // how many of them must differ between any two rows
	sorter  *batch.Sorter
}

// newKeyCheck returns nil for a table with no key.
func (v *verifier) newKeyCheck(budget *batch.Budget, spill *batch.SpillDir) *keyCheck {
	if len(v.log.Key()) == 0 || v.snapshot.Schema == nil {
		return nil
	}
	k, all := &keyCheck{budget: budget, width: len(v.log.Key())}, schema.WithMeta(v.snapshot.Schema).Fields()
	var fields []arrow.Field
	for _, name := range append(v.log.Key()[:k.width:k.width], schema.PartitionPath, schema.FileName) {
		at := schema.Find(all, name)
		if at < 0 { // another engine's key may be a nested field
			return nil
		}
		k.columns, fields = append(k.columns, at), append(fields, all[at])
	}
	if v.foreign { // Spark keeps a key unique only within its partition
		k.width++
	}
	order := make([]batch.SortKey, k.width)
	for i := range order {
		order[i].Column = i
	}
	k.schema = arrow.NewSchema(fields, nil)
	k.sorter = batch.NewSorter(budget, spill, k.schema, order)
	return k
}

// add borrows rows of a data file. Calls must not overlap.
func (k *keyCheck) add(ctx context.Context, b batch.Batch) error {
	columns := make([]arrow.Array, len(k.columns))
	for i, at := range k.columns {
		columns[i] = batch.Plain(k.budget, b.Record.Column(at))
		defer columns[i].Release()
	}
	keys := batch.Batch{Record: array.NewRecord(k.schema, columns, int64(b.Rows()))}
	defer keys.Release()
	return k.sorter.Add(ctx, keys)
}

func (k *keyCheck) duplicates(ctx context.Context) (faults []Fault, err error) {
	var keys batch.Keys
	var previous []byte
	surplus, repeated := 0, false
	err = k.sorter.Drain(ctx, func(b batch.Batch) error {
		defer b.Release()
		keys.Encode(k.budget, b.Rows(), b.Record.Columns()[:k.width], nil)
		for row := range b.Rows() {
			if !bytes.Equal(keys.At(row), previous) {
				previous, repeated = append(previous[:0], keys.At(row)...), false
				continue
			}
			if surplus++; !repeated && len(faults) < maxDuplicatesNamed {
				faults = append(faults, k.describe(b.Record, row))
			}
			repeated = true
		}
		return nil
	})
	if surplus > len(faults) {
		faults = append(faults, Fault{DuplicateKey, ".", fmt.Sprintf("in all, %d rows repeat the key of another", surplus)})
	}
	return faults, err
}

func (k *keyCheck) describe(record arrow.Record, row int) Fault {
	last := len(k.columns) - 1
	var values []string
	for i := range last - 1 {
		values = append(values, fmt.Sprintf("%s = %s", schema.OriginalName(k.schema.Field(i)), valuetext.Of(record.Column(i), row)))
	}
	folder, file := record.Column(last-1).(*array.String), record.Column(last).(*array.String)
	return Fault{DuplicateKey, strings.Clone(path.Join(folder.Value(row), file.Value(row))),
		fmt.Sprintf("more than one row has %s; an upsert of that key leaves one", strings.Join(values, ", "))}
}
