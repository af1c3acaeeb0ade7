// Package scan turns the data files of a snapshot into batches.
//   - Rows come in the order of the files and within them, although many files are fetched and decoded at once.
//   - Every batch has the table's present schema, whatever schema its file was written with.
//   - A partition, file or row group is passed over only if none of its rows can match.
package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/internal/storage"
)

// Options chooses rows and columns. Schema and Budget are required.
type Options struct {
	// Schema is the table's, without meta columns.
	Schema *arrow.Schema
	// Columns may name meta columns, and "*" for all the others, which is the default.
	Columns []string
	Where   *expr.Expr
	// Limit is the most rows to return; 0 means all.
	Limit int64
	// Seen, if set, leaves out the rows of the commits for which it is true.
	Seen func(instant string) bool
	// MayMatch, if set, is false for the bounds of rows that can be passed over. It is given
	// the index of a chosen column. Unlike Where, it drops no single rows.
	MayMatch func(bounds func(column int) expr.Bounds) bool
	// RecordKeys, if set, lets row groups be passed over whose bloom filter has none of these.
	RecordKeys []string
	// PartitionBy is the table's FolderColumns.
	PartitionBy []string
	Budget      *batch.Budget
}

// Scan is a query, which can run any number of times.
type Scan struct {
	opts  Options
	store storage.Store
	files []commitlog.DataFile
	// produce takes the place of store and files, if it is set.
	produce Producer

	all        []arrow.Field
	chosen     []int // among all
	output     *arrow.Schema
	input      *arrow.Schema // the chosen columns, then those that only a condition needs
	where      *expr.Bound   // to input
	commitTime int           // in input
}

// New checks a query against the schema, and sets aside the files that cannot match. It reads nothing.
func New(store storage.Store, files []commitlog.DataFile, opts Options) (*Scan, error) {
	s := &Scan{opts: opts, store: store, all: schema.WithMeta(opts.Schema).Fields()}
	if err := s.choose(); err != nil {
		return nil, err
	}
	for _, file := range files {
		if s.mayMatchFile(file) {
			s.files = append(s.files, file)
		}
	}
	return s, nil
}

// Producer passes batches to emit, which borrows them.
type Producer func(ctx context.Context, emit func(batch.Batch) error) error

// Over is New for rows that are in no data file. They have exactly the columns of opts.Schema, so Seen must be nil.
func Over(produce Producer, opts Options) (*Scan, error) {
	s := &Scan{opts: opts, produce: produce, all: opts.Schema.Fields()}
	return s, s.choose()
}

func (s *Scan) choose() error {
	names, all := s.opts.Columns, arrow.NewSchema(s.all, nil)
	if len(names) == 0 {
		names = []string{"*"}
	}
	for _, name := range names {
		switch at, err := expr.FindColumn(all, name); {
		case name == "*" && (err != nil || len(s.opts.Columns) == 0):
			for i := len(s.all) - s.opts.Schema.NumFields(); i < len(s.all); i++ {
				s.chosen = append(s.chosen, i)
			}
		case err != nil:
			return err
		default:
			s.chosen = append(s.chosen, at)
		}
	}
	listed := make([]bool, len(s.all))
	for _, at := range s.chosen {
		if listed[at] {
			return fmt.Errorf("column %q is listed twice", schema.OriginalName(s.all[at]))
		}
		listed[at] = true
	}
	return s.bind()
}

// bind works out which columns to read.
func (s *Scan) bind() (err error) {
	s.output = s.schemaOf(s.chosen)
	read := slices.Clone(s.chosen)
	need := func(column int) int {
		if !slices.Contains(read, column) {
			read = append(read, column)
		}
		return slices.Index(read, column)
	}
	if s.opts.Seen != nil {
		s.commitTime = need(schema.Find(s.all, schema.CommitTime))
	}
	if s.opts.Where != nil {
		overAll, err := s.opts.Where.BindCondition(arrow.NewSchema(s.all, nil))
		if err != nil {
			return err
		}
		for _, column := range overAll.Columns() {
			need(column)
		}
	}
	if s.input = s.schemaOf(read); s.opts.Where != nil {
		s.where, err = s.opts.Where.BindCondition(s.input)
	}
	return err
}

func (s *Scan) schemaOf(columns []int) *arrow.Schema {
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = s.all[column]
	}
	return arrow.NewSchema(fields, nil)
}

// Schema returns the chosen columns.
func (s *Scan) Schema() *arrow.Schema { return s.output }

// Narrow returns the same rows with only some of the chosen columns, given by index.
func (s *Scan) Narrow(columns []int) (*Scan, error) {
	narrow := *s
	narrow.chosen = make([]int, len(columns))
	for i, column := range columns {
		narrow.chosen[i] = s.chosen[column]
	}
	return &narrow, narrow.bind()
}

// Files returns the files that may hold matching rows.
func (s *Scan) Files() []commitlog.DataFile { return s.files }

var errLimitReached = errors.New("limit reached")

// Each calls f, on this goroutine, with every batch that has rows. f borrows the batch.
func (s *Scan) Each(ctx context.Context, f func(batch.Batch) error) error {
	var seq, rows int64
	emit := func(b batch.Batch) error {
		if b.Rows() == 0 {
			return nil
		}
		if left := s.opts.Limit - rows; s.opts.Limit > 0 && int64(b.Rows()) > left {
			b = batch.Slice(b, 0, int(left))
			defer b.Release()
		}
		b.Seq, seq, rows = seq, seq+1, rows+int64(b.Rows())
		if err := f(b); err != nil || rows != s.opts.Limit {
			return err
		}
		return errLimitReached
	}
	var err error
	if s.produce != nil {
		err = s.readProduced(ctx, emit)
	} else {
		err = s.readFiles(ctx, emit)
	}
	if errors.Is(err, errLimitReached) {
		return nil
	}
	return err
}

// Count returns the number of rows. Without a condition it reads at most the files' footers.
func (s *Scan) Count(ctx context.Context) (rows int64, err error) {
	counting, err := s.Narrow(nil)
	if err != nil {
		return 0, err
	}
	counting.files = nil
	for _, file := range s.files {
		if file.Rows >= 0 && s.where == nil && s.opts.Seen == nil {
			rows += file.Rows
		} else {
			counting.files = append(counting.files, file)
		}
	}
	err = counting.Each(ctx, func(b batch.Batch) error {
		rows += int64(b.Rows())
		return nil
	})
	if s.opts.Limit > 0 {
		rows = min(rows, s.opts.Limit)
	}
	return rows, err
}
