package mutate

import (
	"context"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
	"ingest/sink"
)

// insert fills the smallest file of each partition, and puts the other rows in new files.
type insert struct {
	*Mutation
	identifier *sink.Identifier
	rows       *held
	batches    atomic.Int64
	small      map[string]*smallFile // by folder
	packed     *held
}

type smallFile struct {
	*edit
	room   float64 // bytes
	pieces []int64 // in packed
}

func (m *Mutation) newInsert() (Writer, error) {
	identifier, err := sink.NewIdentifier(m.files)
	if err != nil {
		return nil, err
	}
	n := &insert{Mutation: m, identifier: identifier, rows: m.newHeld(), packed: m.newHeld(), small: map[string]*smallFile{}}
	for i := range m.edits {
		e := &m.edits[i]
		room := float64(m.files.FileBytes - e.file.Bytes)
		if other := n.small[e.file.Partition]; e.file.Bytes < m.files.FileBytes/4*3 && (other == nil || room > other.room) {
			n.small[e.file.Partition] = &smallFile{edit: e, room: room}
		}
	}
	return n, nil
}

func (n *insert) Write(_ context.Context, b batch.Batch) error {
	identified, err := n.identifier.Identify(b)
	if err != nil {
		return err
	}
	defer identified.Release()
	n.batches.Add(1)
	identified.Lines = batch.Lines{}
	return n.rows.put(b.Seq, identified)
}

func (n *insert) Finish(ctx context.Context) (_ []commitlog.DataFile, err error) {
	defer n.Abort()
	defer func() { err = asConflict(err) }()
	if err := n.clearAway(ctx, nil); err != nil {
		return nil, err
	}
	opts := n.files
	opts.Identified = true
	out, err := newStream(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	byFolder := batch.NewSorter(opts.Budget, n.opts.Spill, identifiedSchema(opts.Schema), []batch.SortKey{{Column: folderColumn}})
	defer func() { _ = byFolder.Close() }() // its spill file is only discarded
	for number := range n.batches.Load() {
		if err := n.rows.take(number, func(b batch.Batch) error {
			n.counts.Inserted += int64(b.Rows())
			packs := n.allot(b)
			if err := packs.choose(opts.Budget, b, 0, merge, func(b batch.Batch) error { return byFolder.Add(ctx, b) }); err != nil {
				return err
			}
			return packs.choose(opts.Budget, b, 0, keep, out.write)
		}); err != nil {
			return nil, err
		}
	}
	added, err := out.Finish(ctx)
	if err != nil {
		return nil, err
	}
	if err := byFolder.Drain(ctx, n.setAside); err != nil {
		return nil, err
	}
	versions, err := n.rewriteAll(ctx, nil)
	return append(versions, added...), err
}

func identifiedSchema(table *arrow.Schema) *arrow.Schema {
	var fields []arrow.Field
	for _, name := range sink.KeptColumns {
		fields = append(fields, schema.NewField(name, arrow.BinaryTypes.String))
	}
	return schemaOf(append(fields, table.Fields()...))
}

// allot marks with merge the rows for which a small file has room.
func (n *insert) allot(b batch.Batch) (packs fates) {
	packs.cover(int64(b.Rows()))
	inMemory := float64(batch.Bytes(b.Record)) / float64(max(b.Rows(), 1))
	var folder []byte
	text := valuetext.Text(b.Record.Column(folderColumn))
	for row := range b.Rows() {
		folder = text(folder[:0], row)
		small := n.small[string(folder)]
		if small == nil || small.room <= 0 {
			continue
		}
		// A tiny file is mostly footer, and says little about the size of a row.
		if small.room -= inMemory; small.file.Rows > 0 {
			small.room += max(0, inMemory-float64(small.file.Bytes)/float64(small.file.Rows))
		}
		packs.set(int64(row), merge)
	}
	return packs
}

// setAside takes over a batch that is sorted by folder, and holds each folder's rows for its small file.
func (n *insert) setAside(sorted batch.Batch) error {
	defer sorted.Release()
	text := valuetext.Text(sorted.Record.Column(folderColumn))
	var next []byte
	for from, to := 0, 0; from < sorted.Rows(); from = to {
		folder := string(text(nil, from))
		for to++; to < sorted.Rows(); to++ {
			if next = text(next[:0], to); string(next) != folder {
				break
			}
		}
		small, number := n.small[folder], n.batches.Add(1)
		small.pieces = append(small.pieces, number)
		small.added = func(write func(batch.Batch) error) (err error) {
			for i := 0; i < len(small.pieces) && err == nil; i++ {
				err = n.packed.take(small.pieces[i], write)
			}
			return err
		}
		piece := batch.Slice(sorted, from, to)
		err := n.packed.put(number, piece)
		if piece.Release(); err != nil {
			return err
		}
	}
	return nil
}

func (n *insert) Abort() {
	n.rows.release()
	n.packed.release()
}
