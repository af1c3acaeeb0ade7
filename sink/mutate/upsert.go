package mutate

import (
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
	"ingest/sink"
)

// upsert holds all of its input, and then takes the rows that lose out of their files and adds
// those that win in new ones. So a row that moves to another partition is no special case.
type upsert struct {
	*matching
	identifier *sink.Identifier
	absent     func(*batch.Origin) []string
	rows       *held
	places     []int // of the matching's columns, in identified rows
	width      int   // of identified rows, without the mark
	folders    map[string]bool
}

func (m *Mutation) newUpsert(absent func(*batch.Origin) []string) (Writer, error) {
	identifier, err := sink.NewIdentifier(m.files)
	if err != nil {
		return nil, err
	}
	u := &upsert{matching: m.newMatching(m.files.Key, m.log.OrderBy()), identifier: identifier, absent: absent,
		rows: m.newHeld(), width: len(sink.KeptColumns) + m.files.Schema.NumFields(), folders: map[string]bool{}}
	places, err := m.placesOf(u.columns)
	for _, place := range places {
		u.places = append(u.places, len(sink.KeptColumns)+place)
	}
	return u, err
}

func (u *upsert) Write(_ context.Context, b batch.Batch) error {
	dated, err := u.withOrder(b)
	if err != nil {
		return err
	}
	defer dated.Release()
	identified, err := u.identifier.Identify(dated)
	if err != nil {
		return err
	}
	defer identified.Release()
	u.mu.Lock()
	addFolders(u.folders, identified)
	u.mu.Unlock()

	columns := make([]arrow.Array, len(u.places))
	for i, place := range u.places {
		columns[i] = identified.Record.Column(place)
	}
	var recordKeys arrow.Array
	if u.keysKeepTheirSpelling() {
		recordKeys = identified.Record.Column(recordKeyColumn)
	}
	if err := u.addInput(b.Seq, b.Origin, columns, recordKeys, u.marks(identified)); err != nil || identified.Rows() == 0 {
		return err
	}
	identified.Lines = batch.Lines{}
	return u.rows.put(b.Seq, identified)
}

// withOrder rejects the rows that cannot be placed in order: taken for the oldest, they would be ignored in silence.
func (u *upsert) withOrder(b batch.Batch) (batch.Batch, error) {
	place := u.places[len(u.places)-1] - len(sink.KeptColumns)
	if !u.ordered || b.Record.Column(place).NullN() == 0 {
		b.Retain()
		return b, nil
	}
	names := schema.DisplayNames(u.files.Schema.Fields())
	raw := valuetext.Object(names, b.Record.Columns())
	var kept []int32
	for row := range b.Rows() {
		if b.Record.Column(place).IsValid(row) {
			kept = append(kept, int32(row))
		} else if err := u.files.Reject.Row(&batch.BadRowError{Origin: b.Origin, Line: b.Lines.Of(row), Column: names[place], Value: "null",
			Raw: string(raw(nil, row)), Reason: "the table is ordered by this column, so every row of an upsert needs a value in it"}); err != nil {
			return batch.Batch{}, err
		}
	}
	return batch.Take(u.opts.Budget, b, kept), nil
}

// marks tells which of the identified rows delete their key.
func (u *upsert) marks(b batch.Batch) func(row int) bool {
	if !u.opts.Marked {
		return func(int) bool { return false }
	}
	column := batch.Plain(u.opts.Budget, b.Record.Column(u.width))
	defer column.Release()
	marked := make([]bool, b.Rows())
	for row := range marked {
		marked[row] = column.IsValid(row) && column.(*array.Boolean).Value(row)
	}
	return func(row int) bool { return marked[row] }
}

// keysKeepTheirSpelling reports whether equal keys have the same record key in every file. A decimal's
// follows its scale, which can widen, and Hudi's releases disagree on a complex key of one column.
func (m *Mutation) keysKeepTheirSpelling() bool {
	key, fields := m.log.Key(), m.files.Schema.Fields()
	return (len(key) > 1 || !m.log.Layout().ComplexKeys) && !slices.ContainsFunc(fields, func(f arrow.Field) bool {
		return f.Type.ID() == arrow.DECIMAL128 && slices.Contains(key, f.Name)
	})
}

func (u *upsert) Finish(ctx context.Context) (_ []commitlog.DataFile, err error) {
	defer u.Abort()
	defer func() { err = asConflict(err) }()
	merger, err := u.newMerger()
	if err != nil {
		return nil, err
	}
	defer merger.release()
	if err := u.clearAway(ctx, u.folders); err != nil {
		return nil, err
	}
	if err := u.resolve(ctx); err != nil {
		return nil, err
	}
	u.declareScope()
	versions, err := u.rewriteAll(ctx, func(b batch.Batch) error { return merger.addStored(ctx, b) })
	if err != nil {
		return nil, err
	}
	added, err := u.writeWinners(ctx, merger)
	return append(versions, added...), err
}

// declareScope says where the keys could lie, so that a writer of other keys does not conflict.
func (u *upsert) declareScope() {
	if u.opts.Op != Upsert || len(u.replaced) > 0 {
		u.scope = nil
		return
	}
	u.scope = &commitlog.Scope{MinKey: u.sought.lowest, MaxKey: u.sought.highest}
	outsideKey := func(column string) bool { return !slices.Contains(u.files.Key, column) }
	if len(u.files.PartitionBy) > 0 && !slices.ContainsFunc(u.files.PartitionBy, outsideKey) {
		u.scope.Partitions = slices.Sorted(maps.Keys(u.folders))
	}
}

func (u *upsert) writeWinners(ctx context.Context, merger *merger) ([]commitlog.DataFile, error) {
	opts := u.files
	opts.Identified = true
	out, err := newStream(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	for number, input := range u.batches {
		if input.rows == 0 {
			continue
		}
		if err := u.rows.take(int64(number), func(b batch.Batch) error {
			if input.fates.count(merge) > 0 {
				if err := input.fates.choose(opts.Budget, b, 0, merge, func(b batch.Batch) error { return merger.addInput(ctx, input.origin, b) }); err != nil {
					return err
				}
			}
			unmarked := leading(b, u.width)
			defer unmarked.Release()
			return input.fates.choose(opts.Budget, unmarked, 0, keep, out.write)
		}); err != nil {
			return nil, err
		}
	}
	if err := merger.drain(ctx, out.write); err != nil {
		return nil, err
	}
	return out.Finish(ctx)
}

func (u *upsert) Abort() {
	u.rows.release()
	u.release()
}
