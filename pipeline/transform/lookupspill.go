package transform

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/pipeline"
)

// spilledLookup keeps the looked-up rows on disk, sorted by key. The other rows take a detour,
// which ends at each barrier.
type spilledLookup struct {
	*lookup
	schema *arrow.Schema // the key, then the values
	sorter *batch.Sorter
	file   *batch.SpillFile
	blocks []storedBlock
	detour *detour
}

type storedBlock struct {
	place batch.Spilled
	rows  int // that count: a later block may supersede the last
}

// spill moves the table to a spilledLookup.
func (l *lookup) spill(ctx context.Context) error {
	s := &spilledLookup{lookup: l, schema: arrow.NewSchema(slices.Concat([]arrow.Field{keyField}, l.fields), nil)}
	s.sorter, l.spilled = batch.NewSorter(l.env.Budget, l.env.Spill, s.schema, byFirstKey), s
	defer l.dropTable()
	if err := l.joinParts(); err != nil {
		return err
	}
	for first, most := 0, rowsPerBatch(l.widest); first < len(l.rowOf); first += most {
		rows := l.rowOf[first:min(first+most, len(l.rowOf))]
		if err := s.add(ctx, len(rows), func(i int) []byte { return l.set.At(first + i) }, l.valuesAt(rows)); err != nil {
			return err
		}
	}
	return nil
}

// add takes over the values.
func (s *spilledLookup) add(ctx context.Context, rows int, key func(int) []byte, values []arrow.Array) error {
	keys := binaryArray(s.env.Budget, rows, func(dst []byte, i int) []byte { return append(dst, key(i)...) })
	keyed := newBatch(s.schema, append([]arrow.Array{keys}, values...)...)
	defer keyed.Release()
	return s.sorter.Add(ctx, keyed)
}

// store writes one row for each key to a file that can be read many times.
func (s *spilledLookup) store(ctx context.Context) (err error) {
	if s.file, err = s.env.Spill.Create(); err != nil {
		return err
	}
	var previous []byte
	return errors.Join(s.sorter.Drain(ctx, func(block pipeline.Batch) error {
		defer block.Release()
		keys := block.Record.Column(0).(*array.Binary)
		var rows []int32
		for row := range block.Rows() {
			switch key := keys.Value(row); {
			case !bytes.Equal(key, previous):
				rows, previous = append(rows, int32(row)), append(previous[:0], key...)
			case s.keep == "":
				return s.repeated(key)
			case s.keep == "last" && len(rows) > 0:
				rows[len(rows)-1] = int32(row)
			case s.keep == "last":
				s.blocks[len(s.blocks)-1].rows--
				rows = append(rows, int32(row))
			}
		}
		if len(rows) == 0 {
			return nil
		}
		kept := batch.Take(s.env.Budget, block, rows)
		defer kept.Release()
		place, err := s.file.Write(s.env.Budget, kept)
		s.blocks = append(s.blocks, storedBlock{place, len(rows)})
		return err
	}), s.sorter.Close())
}

// run works in one copy, which keeps the rows in order.
func (s *spilledLookup) run(ctx context.Context, port *pipeline.Port) error {
	if port.Copy() > 0 {
		return nil
	}
	err := eachKeyed(s.env, port, 0, s.main, func(in pipeline.Batch) error {
		if s.detour == nil {
			s.detour = newDetour(s.env, s.fields)
		}
		rows := leading(s.input, in)
		defer rows.Release()
		return s.detour.add(ctx, rows, pickColumns(in, s.main.Outputs()))
	})
	if err != nil {
		return err
	}
	return s.flush(ctx, port)
}

func (s *spilledLookup) flush(ctx context.Context, port *pipeline.Port) error {
	if s.detour == nil {
		return nil
	}
	if err := s.match(ctx); err != nil {
		return err
	}
	nothing := []pipeline.Batch{emptyBatch(s.detour.found)}
	err := s.detour.rejoin(ctx, func(rows pipeline.Batch, found []pipeline.Batch, picks []batch.Pick) error {
		if len(found) == 0 {
			found = nothing
		}
		return inSlices(rows, rowsPerBatch(s.widest), func(part pipeline.Batch, from int) error {
			values, err := batch.InterleaveBatches(s.env.Budget, s.detour.found, found, picks[from:][:part.Rows()])
			if err != nil {
				return err
			}
			defer values.Release()
			return port.Emit(leading(s.output, part, retained(values.Record.Columns()[1:])...))
		})
	})
	err, s.detour = errors.Join(err, s.detour.close()), nil
	return err
}

// match merges the waiting keys with the table.
func (s *spilledLookup) match(ctx context.Context) error {
	wanted := sorted(ctx, s.detour.byKey)
	defer wanted.release()
	for _, stored := range s.blocks {
		if !wanted.more() {
			break
		}
		block, err := s.file.Read(s.env.Budget, stored.place)
		if err != nil {
			return err
		}
		err = s.matchBlock(ctx, wanted, block, stored.rows)
		if block.Release(); err != nil {
			return err
		}
	}
	return wanted.failure()
}

// matchBlock moves wanted past the keys in the first rows of a block.
func (s *spilledLookup) matchBlock(ctx context.Context, wanted *cursor, block pipeline.Batch, rows int) error {
	keys, most := block.Record.Column(0).(*array.Binary), rowsPerBatch(s.widest)
	for row := 0; row < rows && wanted.more(); {
		var matches []int32
		for row < rows && len(matches) < most && wanted.more() {
			order := bytes.Compare(keys.Value(row), wanted.bytes(0))
			if order < 0 {
				row++
				continue
			}
			if order == 0 {
				matches, s.detour.numbers = append(matches, int32(row)), append(s.detour.numbers, wanted.integer(1))
			}
			wanted.row++
		}
		if err := s.detour.record(ctx, takeColumns(s.env.Budget, block.Record.Columns()[1:], matches)); err != nil {
			return err
		}
	}
	return nil
}

func (s *spilledLookup) close() error {
	err := errors.Join(s.sorter.Close(), s.detour.close())
	if s.file != nil {
		err = errors.Join(err, s.file.Close())
	}
	return err
}
