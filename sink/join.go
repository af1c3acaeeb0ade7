package sink

import (
	"cmp"
	"context"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/format/parquetread"
	"ingest/internal/storage"
)

// minJoinedGroupBytes is the average size below which row groups are better encoded again, into fewer.
const minJoinedGroupBytes = 2 << 20

// Join stands in for Write and Finish of a Rewrite that keeps its rows' order. It moves the row groups
// of some files into new ones without decoding them. It returns none, and leaves the Writer unused,
// if they are too small for that, or were written in another way than the new ones are to be.
func (w *Writer) Join(ctx context.Context, store storage.Store, inputs []commitlog.DataFile) ([]commitlog.DataFile, error) {
	var room int64 // for row groups
	for _, input := range inputs {
		room += input.Bytes
	}
	room /= minJoinedGroupBytes
	if room < int64(len(inputs)) {
		return nil, nil
	}
	for _, input := range inputs {
		suits := false
		err := parquetread.With(ctx, store, input.Path, input.Bytes, func(footer *parquetread.File) error {
			room -= int64(footer.RowGroups())
			suits = room >= 0 && w.encoder.CanAdopt(footer.Outline()) && (input.Rows < 0 || footer.Rows() == input.Rows)
			return nil
		})
		if err != nil || !suits {
			return nil, err
		}
	}

	output := &files{writer: w, partition: &partition{folder: w.opts.Rewrite.Partition}}
	defer output.abort()
	for _, input := range inputs {
		err := parquetread.With(ctx, store, input.Path, input.Bytes, func(footer *parquetread.File) (err error) {
			groups := footer.Outline().Groups
			for i := 0; i < len(groups) && err == nil; i++ {
				err = cmp.Or(context.Cause(ctx), output.adopt(footer, i, &groups[i]))
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	err := output.finish()
	return output.done, err
}

func (f *files) adopt(from *parquetread.File, index int, group *batch.VerbatimGroup) error {
	release, err := from.ReadVerbatim(f.writer.opts.Budget, index, group)
	defer release()
	if err != nil {
		return err
	}
	return f.writer.encoder.Adopt(group, f.write)
}
