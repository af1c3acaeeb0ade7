package mutate

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/sink"
)

// Writer takes the input of a Mutation, as a sink.Writer does.
type Writer interface {
	// Write borrows a batch. It is safe for concurrent use, and each Seq from zero must come once.
	Write(context.Context, batch.Batch) error
	// Finish returns the files to commit: new ones, and new versions of old ones.
	Finish(context.Context) ([]commitlog.DataFile, error)
	// Abort frees the Writer. It does nothing after Finish.
	Abort()
}

// The places of some of sink.KeptColumns.
var (
	recordKeyColumn = slices.Index(sink.KeptColumns, schema.RecordKey)
	folderColumn    = slices.Index(sink.KeptColumns, schema.PartitionPath)
)

// NewWriter returns the one Writer of a mutation. In Finish, absent is asked which of the table's
// columns each input lacked; an upsert leaves those as they are. It may be nil.
func (m *Mutation) NewWriter(ctx context.Context, opts sink.Options, absent func(*batch.Origin) []string) (Writer, error) {
	opts.Key, opts.Style = m.files.Key, m.files.Style
	m.files = opts
	switch {
	case m.opts.Op == Upsert && len(opts.Key) == 0:
		return nil, errors.New("an upsert needs a key, and the table has none; load into a new table with --key")
	case m.opts.Op == Upsert || m.opts.Op == Overwrite && len(opts.Key) > 0:
		return m.newUpsert(absent)
	case m.opts.Op == Insert:
		return m.newInsert()
	}
	files, err := sink.New(ctx, opts)
	return appender{m, files}, err
}

// appender writes new files, beside which old rows go.
type appender struct {
	m *Mutation
	*sink.Writer
}

func (a appender) Finish(ctx context.Context) (_ []commitlog.DataFile, err error) {
	defer func() { err = asConflict(err) }()
	added, err := a.Writer.Finish(ctx)
	if err != nil {
		return nil, err
	}
	folders := map[string]bool{}
	for _, file := range added {
		folders[file.Partition], a.m.counts.Inserted = true, a.m.counts.Inserted+file.Rows
	}
	if err := a.m.clearAway(ctx, folders); err != nil {
		return nil, err
	}
	versions, err := a.m.rewriteAll(ctx, nil)
	return append(added, versions...), err
}

// addFolders notes the folders that identified rows go to.
func addFolders(folders map[string]bool, b batch.Batch) {
	names := b.Record.Column(folderColumn).(*array.Dictionary).Dictionary().(*array.String)
	for i := range names.Len() {
		if !folders[names.Value(i)] {
			folders[strings.Clone(names.Value(i))] = true // the name lies in the batch's memory
		}
	}
}

// leading returns the first columns of a batch. The caller releases both.
func leading(b batch.Batch, columns int) batch.Batch {
	kept := b.Record.Columns()[:columns:columns]
	for _, column := range kept {
		column.Retain()
	}
	b.Record = batch.NewRecord(schemaOf(b.Record.Schema().Fields()[:columns]), kept, b.Rows())
	return b
}
