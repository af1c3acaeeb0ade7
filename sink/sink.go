// Package sink turns batches into the staged data files of one commit.
//   - Each row is in one file, in its partition's folder, in the order of the input.
//   - A partition gets one file, and more only as each reaches the target size.
//   - Every row has Hudi's meta columns, with a record key that no other row of the table has.
//   - Memory stays within the budget at any number of rows and partitions; the rest spills.
package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/format/parquetwrite"
	"ingest/internal/schema"
	"ingest/internal/storage"
)

// DefaultFileBytes is the size of file that a Writer aims at.
const DefaultFileBytes = 120 << 20

// RecordKeyField stands for _hoodie_record_key among the ColumnStats of a keyed table's files.
const RecordKeyField = -1

var errEnded = errors.New("the data files are already finished or aborted")

// Options describes the files of one commit.
type Options struct {
	// Schema is the table's, without meta columns. Batches match it by position.
	Schema      *arrow.Schema
	PartitionBy []string
	Instant     string
	// Stage starts a file at a path from the table's root. It is called concurrently.
	Stage       func(ctx context.Context, path string) (storage.Upload, error)
	FileBytes   int64 // 0 means DefaultFileBytes
	Compression parquetwrite.Compression
	Budget      *batch.Budget
	Spill       *batch.SpillDir // nil means the system's temporary folder
	// Reject is given rows whose partition value Hudi cannot keep.
	Reject batch.Reject
	// SourceIndex gives an input's place among the commit's sources, or -1. It may be nil.
	// _hoodie_commit_seqno is <instant>_<index>_1, or <instant>_0_0 without a source.
	SourceIndex func(*batch.Origin) int
	// Key names the columns that record keys are made of. Files then also get bloom filters of their keys.
	// Without it, rows are numbered.
	Key   []string
	Style Style
	// Identified says that batches start with the KeptColumns of their rows, which also give their folders.
	Identified bool
	// Rewrite is Identified for rows that all go to one folder. Only Writers that have it may share an instant with another.
	Rewrite *Rewrite
}

// Style is how a table that another engine created spells folders and keys. The zero value is ours.
type Style struct {
	BareFolders bool // value, not column=value
	Unescaped   bool // folders are not url-encoded
	NamedKey    bool // a key of one column is id:1, not 1
}

// Rewrite names the files that take the rows of old ones.
type Rewrite struct {
	Partition string
	// ID tells this Writer from others of the same instant and folder.
	ID string
	// FileID, if set, asks for exactly one file, whatever its size: a new version of that file group.
	FileID string
}

// KeptColumns are the meta columns that follow a row into a new file.
var KeptColumns = []string{schema.CommitTime, schema.CommitSeqno, schema.RecordKey, schema.PartitionPath}

// Writer makes the files of one commit. Write is safe for concurrent use; Finish or Abort follows the last.
type Writer struct {
	opts       Options
	ctx        context.Context // of the work in the background
	cancel     context.CancelCauseFunc
	encoder    *parquetwrite.Encoder
	identifier *Identifier // if keys are made here
	partitions *partitions
	turns      turns

	// Only the holder of the turn uses the rest.
	streaming []*partition
	spool     *parquetwrite.Spool
	spill     *batch.SpillFile
	spilling  errgroup.Group
	ended     sync.Once
}

// New prepares a Writer, without I/O. Cancelling ctx ends all its work.
func New(ctx context.Context, opts Options) (*Writer, error) {
	opts.FileBytes = cmp.Or(opts.FileBytes, DefaultFileBytes)
	if opts.Spill == nil {
		opts.Spill = batch.NewSpillDir("", 0)
	}
	var identifier *Identifier
	if opts.Identified = opts.Identified || opts.Rewrite != nil; len(opts.Key) > 0 && !opts.Identified {
		var err error
		if identifier, err = NewIdentifier(opts); err != nil {
			return nil, err
		}
		opts.Identified = true
	}
	encoding := parquetwrite.Options{Compression: opts.Compression, Budget: opts.Budget, Generated: schema.MetaColumns[:]}
	if opts.Identified {
		encoding.Generated, encoding.Sequential = []string{schema.FileName}, []string{schema.RecordKey}
	}
	if len(opts.Key) > 0 {
		encoding.Filtered = []string{schema.RecordKey}
	}
	if opts.Schema.NumFields() == 0 {
		return nil, errors.New("a table needs at least one column")
	}
	encoder, err := parquetwrite.NewEncoder(schema.WithMeta(opts.Schema), encoding)
	if err != nil {
		return nil, err
	}
	partitions, err := newPartitions(&opts)
	if err != nil {
		return nil, err
	}
	partitions.streamsLeft.Store(int32(max(1, min(maxStreaming, streamingColumns/encoder.Leaves()))))
	w := &Writer{opts: opts, encoder: encoder, identifier: identifier, partitions: partitions, spool: encoder.NewSpool()}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	return w, nil
}

// Write adds the rows of a batch, which the caller keeps. It waits until those with a lower Seq are in,
// so each Seq from zero must come once. After an error the Writer only fails.
func (w *Writer) Write(ctx context.Context, b batch.Batch) error {
	err := w.write(ctx, b)
	if err != nil {
		w.cancel(err)
		return context.Cause(w.ctx)
	}
	return nil
}

func (w *Writer) write(ctx context.Context, b batch.Batch) error {
	source := w.opts.sourceOf(b)
	if w.identifier != nil {
		var err error
		if b, err = w.identifier.Identify(b); err != nil {
			return err
		}
		defer b.Release()
	}
	router := w.partitions.getRouter()
	defer w.partitions.putRouter(router)
	record, err := router.split(b)
	if err != nil {
		return err
	}
	rows, err := w.encoder.Shred(record)
	if err == nil {
		rows.Trace(record, b.Stored)
	}
	record.Release()
	if err != nil {
		return err
	}
	defer rows.Release()

	if err := w.turns.wait(ctx, w.ctx, b.Seq); err != nil {
		return err
	}
	from := 0
	for _, share := range router.shares {
		if err := w.add(share.partition, rows.Piece(from, from+share.rows, source)); err != nil {
			return err
		}
		from += share.rows
	}
	w.spool.Add(rows.Piece(from, rows.Len(), source), router.spooled)
	if w.encoder.Crowded() {
		if err := w.makeRoom(); err != nil {
			return err
		}
	}
	w.turns.pass()
	return nil
}

// Finish writes what is left, and returns the staged files by partition. It frees the Writer even if it fails.
func (w *Writer) Finish(ctx context.Context) ([]commitlog.DataFile, error) {
	defer w.Abort()
	defer context.AfterFunc(ctx, func() { w.cancel(context.Cause(ctx)) })()
	if err := cmp.Or(context.Cause(w.ctx), context.Cause(ctx)); err != nil {
		return nil, err
	}
	if seq, ok := w.turns.missing(); ok {
		return nil, fmt.Errorf("batch %d never reached the writer", seq)
	}
	if rewrite := w.opts.Rewrite; rewrite != nil && rewrite.FileID != "" {
		if _, err := w.partitions.get(rewrite.Partition); err != nil { // it needs a file even without rows
			return nil, err
		}
	}
	all := w.partitions.list()
	if err := w.finishAll(all); err != nil {
		return nil, err
	}
	var files []commitlog.DataFile
	for _, p := range slices.SortedFunc(slices.Values(all), byFolder) {
		files = append(files, p.files.done...)
	}
	return files, nil
}

// Abort frees the Writer and discards its open uploads. Files that were finished are their stager's to drop.
// It does nothing after Finish.
func (w *Writer) Abort() {
	w.ended.Do(func() {
		w.cancel(errEnded)
		for _, p := range w.partitions.list() {
			p.abort()
		}
		w.spool.Release()
		_ = w.spilling.Wait() // the spill file is only discarded
		if w.spill != nil {
			_ = w.spill.Close() // nothing in it is needed any more
		}
	})
}
