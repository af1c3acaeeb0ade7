package mutate

import (
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow/array"
	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/expr"
	"ingest/internal/scan"
	"ingest/internal/schema"
	"ingest/internal/storage/storetest"
	"ingest/sink"
)

type table struct {
	*testing.T
	store *storetest.Faulty
	log   *commitlog.Log
	opts  Options
}

func newTable(t *testing.T, memory int64, columns string, def commitlog.Definition) *table {
	store := storetest.NewFaulty(storetest.NewMemory(), nil)
	def.Schema = schema.AssignIDs(logtest.Must(schema.Parse(columns)))
	return &table{T: t, store: store, log: logtest.Must(commitlog.Create(t.Context(), store, def, commitlog.Options{})),
		opts: Options{Budget: batch.NewCheckedBudget(t, memory), Spill: batch.NewSpillDir(t.TempDir(), 0)}}
}

// input is one file: rows as JSON objects, in which "deletes" is the mark.
type input struct {
	rows   []string
	absent []string
}

func rowsOf(rows ...string) input { return input{rows: rows} }

func (t *table) batchOf(rows []string, marked bool) batch.Batch {
	fields := t.log.Schema().Fields()
	if marked {
		fields = append(fields, logtest.Must(schema.Parse("deletes boolean")).Field(0))
	}
	record, _, err := array.RecordFromJSON(t.opts.Budget, schemaOf(fields), strings.NewReader("["+strings.Join(rows, ",")+"]"))
	logtest.Check(t, err)
	return batch.Batch{Record: record, Lines: batch.Lines{First: 1}}
}

// feed writes the inputs in small batches, all at once.
func (t *table) feed(w Writer, marked bool, inputs []input, absent map[*batch.Origin][]string) ([]commitlog.DataFile, error) {
	defer w.Abort()
	var writers errgroup.Group
	var seq int64
	for _, in := range inputs {
		origin := &batch.Origin{Name: "in.jsonl"}
		absent[origin] = in.absent
		for rows := range slices.Chunk(in.rows, max(5, len(in.rows)/8)) {
			b := t.batchOf(rows, marked)
			b.Origin, b.Seq, seq = origin, seq, seq+1
			writers.Go(func() error {
				defer b.Release()
				return w.Write(t.Context(), b)
			})
		}
	}
	if err := writers.Wait(); err != nil {
		return nil, err
	}
	return w.Finish(t.Context())
}

func (t *table) sinkOptions(tx *commitlog.Tx) sink.Options {
	opts := sink.OptionsFor(t.log, tx)
	opts.Budget, opts.Spill = t.opts.Budget, t.opts.Spill
	return opts
}

func (t *table) bulkInsert(in input) (commit string) {
	tx := logtest.Must(t.log.Begin(t.Context(), commitlog.TxOptions{}))
	files := logtest.Must(t.feed(logtest.Must(sink.New(t.Context(), t.sinkOptions(tx))), false, []input{in}, map[*batch.Origin][]string{}))
	logtest.Check(t, tx.Commit(t.Context(), commitlog.Change{Files: files}))
	return tx.Instant()
}

// stage does all of a load but commit it.
func (t *table) stage(op Op, reject batch.Reject, inputs ...input) (*Mutation, commitlog.Change, error) {
	opts := t.opts
	opts.Op, opts.Marked = op, op == Upsert
	m := logtest.Must(Begin(t.Context(), t.log, opts))
	files, absent := t.sinkOptions(m.Tx()), map[*batch.Origin][]string{}
	files.Reject = reject
	w := logtest.Must(m.NewWriter(t.Context(), files, func(origin *batch.Origin) []string { return absent[origin] }))
	written, err := t.feed(w, opts.Marked, inputs, absent)
	if err != nil {
		logtest.Check(t, m.Abort(t.Context()))
	}
	return m, commitlog.Change{Files: written}, err
}

func (t *table) load(op Op, inputs ...input) Counts {
	t.Helper()
	m, change, err := t.stage(op, nil, inputs...)
	logtest.Check(t, err)
	logtest.Check(t, m.Commit(t.Context(), change))
	return m.Counts()
}

func (t *table) files() []commitlog.DataFile {
	return logtest.Must(t.log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Files
}

// lines returns some columns of the table's rows, sorted.
func (t *table) lines(columns ...string) (lines []string) {
	snapshot := logtest.Must(t.log.Snapshot(t.Context(), commitlog.SnapshotOptions{}))
	rows := logtest.Must(scan.New(t.store, snapshot.Files, scan.Options{Schema: snapshot.Schema, Columns: columns, Budget: t.opts.Budget}))
	logtest.Check(t, rows.Each(t.Context(), func(b batch.Batch) error {
		lines = append(lines, batchtest.Lines(b)...)
		return nil
	}))
	slices.Sort(lines)
	return lines
}

func (t *table) want(want ...string) {
	t.Helper()
	if slices.Sort(want); !slices.Equal(t.lines(), want) {
		t.Fatalf("the table has\n%q, want\n%q", t.lines(), want)
	}
}

func (t *table) wantError(err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

func (t *table) delete(where string, dryRun bool) Outcome {
	return logtest.Must(Delete(t.Context(), t.log, t.opts, logtest.Must(expr.Parse(where)), dryRun))
}
