package ingest

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/format/output"
	"ingest/internal/scan"
	"ingest/internal/textvalue"
)

// ErrFilesGone means that the table can no longer be read as of the given time: cleaning has removed files of that state.
var ErrFilesGone = commitlog.ErrFilesGone

// ScanOptions chooses rows and columns. The zero value is all of the table as it is now.
type ScanOptions struct {
	Columns  []string `yaml:"columns" doc:"The columns to read. Hudi's meta columns come only when named; * stands for all others."`
	Where    string   `yaml:"where" expr:"true" doc:"Only the rows for which this condition is true."`
	Limit    int64    `yaml:"limit" doc:"At most this many rows."`
	AsOf     string   `yaml:"as_of" doc:"The table as it was at a commit, or at a time such as 2025-03-01T08:30:00Z."`
	Since    string   `yaml:"since" doc:"Only the rows committed after a cursor; 0 is the beginning."`
	Rejected bool     `yaml:"rejected" doc:"The quarantined rows, in place of the table's."`
}

// Scan is a query on one state of a table. Later commits do not change what it returns.
type Scan struct {
	table  *Table
	query  *scan.Scan
	cursor string
}

// Scan fixes the state to read, and checks the options against its schema. It reads no rows yet.
func (t *Table) Scan(ctx context.Context, opts ScanOptions) (*Scan, error) {
	return t.scan(ctx, opts, opts.Where != "")
}

// Count returns the number of rows that a scan would. Without a condition it reads none of them.
func (t *Table) Count(ctx context.Context, opts ScanOptions) (int64, error) {
	s, err := t.scan(ctx, opts, true)
	if err != nil {
		return 0, err
	}
	return s.Count(ctx)
}

// Files returns the data files of a scan, as absolute paths or s3:// URLs.
// With a condition it leaves out those that are known to hold no match.
func (t *Table) Files(ctx context.Context, opts ScanOptions) ([]string, error) {
	if opts.Rejected {
		return nil, optionErrorf("quarantined rows are in no data file")
	}
	s, err := t.Scan(ctx, opts)
	if err != nil {
		return nil, err
	}
	paths := make([]string, len(s.query.Files()))
	for i, file := range s.query.Files() {
		paths[i] = scan.Path(t.store, file)
	}
	return paths, nil
}

func (t *Table) scan(ctx context.Context, opts ScanOptions, stats bool) (*Scan, error) {
	query, since, err := opts.parse()
	if err != nil {
		return nil, err
	}
	asOf, err := parseInstant("--as-of", opts.AsOf)
	if err != nil {
		return nil, err
	}
	snapshot, err := t.log.Snapshot(ctx, commitlog.SnapshotOptions{AsOf: asOf, Stats: stats && !opts.Rejected})
	if err != nil {
		return nil, err
	}
	s := &Scan{table: t, cursor: snapshot.Cursor(since).String()}
	query.Budget = t.budget
	if opts.Rejected {
		query.Schema = rejectedSchema
		s.query, err = scan.Over(t.rejectedRows(snapshot, since), query)
		return s, err
	}
	if query.Schema = snapshot.Schema; query.Schema == nil { // nothing is loaded yet, so there is nothing to check against
		query.Schema, query.Columns, query.Where = arrow.NewSchema(nil, nil), nil, nil
	}
	query.PartitionBy = scan.FolderColumns(t.log)
	files := snapshot.Files
	if opts.Since != "" {
		query.Seen = since.Seen
		files = slices.DeleteFunc(slices.Clone(files), func(file commitlog.DataFile) bool { return !since.MayHaveNew(file) })
	}
	s.query, err = scan.New(t.store, files, query)
	return s, err
}

func (o ScanOptions) parse() (query scan.Options, since commitlog.Cursor, err error) {
	query = scan.Options{Columns: o.Columns, Limit: o.Limit}
	switch {
	case o.Limit < 0:
		return query, since, optionErrorf("--limit cannot be negative")
	case o.Since != "" && o.Limit > 0:
		return query, since, optionErrorf("--since cannot go with --limit: the next cursor would pass over the rows left out")
	case o.Since != "" && o.AsOf != "":
		return query, since, optionErrorf("--since cannot go with --as-of")
	}
	if o.Where != "" {
		if query.Where, err = expr.Parse(o.Where); err != nil {
			return query, since, optionErrorf("--where: %w", err)
		}
	}
	if since, err = commitlog.ParseCursor(o.Since); err != nil {
		return query, since, optionErrorf("--since: %w", err)
	}
	return query, since, nil
}

// parseInstant returns the instant of a commit or of a time, which is in UTC unless it says otherwise.
func parseInstant(flag, text string) (string, error) {
	if _, err := hudi.InstantTime(text); err == nil || text == "" {
		return text, nil
	}
	micros, ok := textvalue.Timestamp(strings.TrimSpace(text), nil)
	if !ok {
		return "", optionErrorf("%s takes a commit from ingest log, or a time such as 2025-03-01T08:30:00Z, not %q", flag, text)
	}
	return hudi.InstantAt(time.UnixMicro(micros)), nil
}

// Schema returns the chosen columns, under the names that Hudi knows them by.
func (s *Scan) Schema() *arrow.Schema { return s.query.Schema() }

// Cursor returns the ScanOptions.Since that continues after this scan. Keep it only once all rows are dealt with.
func (s *Scan) Cursor() string { return s.cursor }

// Count returns the number of rows.
func (s *Scan) Count(ctx context.Context) (int64, error) { return s.query.Count(ctx) }

var errScanStopped = errors.New("scan stopped")

// Records yields the rows, and an error as the last item if there is one.
// A record is valid until the next; Retain keeps it for longer.
func (s *Scan) Records(ctx context.Context) iter.Seq2[arrow.Record, error] {
	return func(yield func(arrow.Record, error) bool) {
		err := s.query.Each(ctx, func(b batch.Batch) error {
			record := batch.PlainRecord(s.table.budget, b.Record)
			defer record.Release()
			if !yield(record, nil) {
				return errScanStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errScanStopped) {
			yield(nil, err)
		}
	}
}

// Export writes the rows as csv, jsonl, parquet, arrow (the stream format) or table (aligned text).
func (s *Scan) Export(ctx context.Context, w io.Writer, format string) error {
	rows, err := output.New(w, format, s.Schema(), output.Options{Budget: s.table.budget})
	if err != nil {
		return err
	}
	defer rows.Abort()
	if err := s.query.Each(ctx, rows.Write); err != nil {
		return err
	}
	return rows.Close()
}
