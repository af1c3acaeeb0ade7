package tablesvc

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/scan"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/internal/suggest"
	"ingest/sink"
)

// Packer is the Clusterer that packs small files to the table's file size. Each row keeps its values
// and every meta column but the file's name. It is safe for concurrent use.
type Packer struct {
	budget *batch.Budget
	spill  *batch.SpillDir
}

// NewPacker returns a Packer that works within a budget, and spills only to sort.
func NewPacker(budget *batch.Budget, spill *batch.SpillDir) *Packer { return &Packer{budget, spill} }

// Rewrite stages the rows of a group in the transaction's schema: in order of arrival, or of the table's sort columns.
func (p *Packer) Rewrite(ctx context.Context, log *commitlog.Log, tx *commitlog.Tx, group []commitlog.DataFile) ([]commitlog.DataFile, error) {
	settings := log.Settings().WithDefaults()
	input, err := scan.New(log.Store(), group, scan.Options{
		Schema: tx.Schema(), Columns: append(slices.Clone(sink.KeptColumns), "*"), Budget: p.budget,
	})
	if err != nil {
		return nil, err
	}
	opts := sink.OptionsFor(log, tx)
	opts.Budget, opts.Spill = p.budget, p.spill
	opts.FileBytes += opts.FileBytes / 4 // a group that grows a little must not leave a sliver to merge again
	opts.Rewrite = &sink.Rewrite{Partition: group[0].Partition, ID: group[0].FileID}
	output, err := sink.New(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer output.Abort()
	if len(settings.SortBy) == 0 {
		if files, err := output.Join(ctx, log.Store(), group); files != nil || err != nil {
			return files, err
		}
	}

	read := rowsRead{}
	each := func(f func(batch.Batch) error) error {
		return input.Each(ctx, func(b batch.Batch) error {
			read[b.Origin.Name] += int64(b.Rows())
			return f(b)
		})
	}
	var seq int64
	write := func(b batch.Batch) error {
		b.Seq, seq = seq, seq+1
		return output.Write(ctx, b)
	}
	if len(settings.SortBy) == 0 {
		err = each(write)
	} else {
		err = p.sort(ctx, input.Schema(), settings.SortBy, each, write)
	}
	if err != nil {
		return nil, err
	}
	files, err := output.Finish(ctx)
	if err != nil {
		return nil, err
	}
	return files, checkRows(log.Store(), group, read, files)
}

// rowsRead counts the rows that each file gave, which the reader has checked against its footer.
type rowsRead map[string]int64

// checkRows is the last guard before files are replaced for good.
func checkRows(store storage.Store, group []commitlog.DataFile, read rowsRead, written []commitlog.DataFile) error {
	var missing int64
	for _, file := range group {
		rows := read[scan.Path(store, file)]
		if file.Rows >= 0 && rows != file.Rows {
			return fmt.Errorf("%s has %d rows, and its commit says %d; run ingest verify", scan.Path(store, file), rows, file.Rows)
		}
		missing += rows
	}
	for _, file := range written {
		missing -= file.Rows
	}
	if missing != 0 {
		return fmt.Errorf("clustering stopped, as its files differ from those they replace by %d rows", missing)
	}
	return nil
}

// sort passes the rows of each to write, in order. Both lend their batches.
func (p *Packer) sort(ctx context.Context, s *arrow.Schema, columns []string, each func(func(batch.Batch) error) error, write func(batch.Batch) error) error {
	keys, err := sortKeys(s, columns)
	if err != nil {
		return err
	}
	sorter := batch.NewSorter(p.budget, p.spill, s, keys)
	defer func() { _ = sorter.Close() }() // it only discards spilled rows
	if err := each(func(b batch.Batch) error { return sorter.Add(ctx, b) }); err != nil {
		return err
	}
	return sorter.Drain(ctx, func(b batch.Batch) error {
		defer b.Release()
		return write(b)
	})
}

func sortKeys(s *arrow.Schema, columns []string) ([]batch.SortKey, error) {
	keys := make([]batch.SortKey, len(columns))
	for i, name := range columns {
		if keys[i].Column = schema.Find(s.Fields(), name); keys[i].Column < 0 {
			return nil, fmt.Errorf("cannot sort by %q, as the table has no such column; change sort-by with ingest config%s",
				name, suggest.Hint(name, schema.DisplayNames(s.Fields())))
		}
	}
	return keys, nil
}
