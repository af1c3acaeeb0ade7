package scan

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/internal/storage/storetest"
	"ingest/sink"
)

// table is data files in a store, without a timeline.
type table struct {
	*testing.T
	store  *storetest.Faulty
	files  []commitlog.DataFile
	opts   Options
	writes int
}

func newTable(t *testing.T, partitionBy ...string) *table {
	return &table{T: t, store: storetest.NewFaulty(storetest.NewMemory(), nil), opts: Options{PartitionBy: partitionBy, Budget: batch.NewCheckedBudget(t, 64<<20)}}
}

func (t *table) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// add writes rows, whose columns are those of the table so far and then any new ones.
func (t *table) add(rows batch.Batch) {
	if t.opts.Schema == nil {
		t.opts.Schema = arrow.NewSchema(nil, nil)
	}
	t.opts.Schema = schema.Evolve(t.opts.Schema, rows.Record.Schema())
	t.writes++
	w, err := sink.New(t.Context(), sink.Options{Schema: t.opts.Schema, PartitionBy: t.opts.PartitionBy,
		Instant: fmt.Sprintf("20250101000000%03d", t.writes), Stage: t.store.Stage, Budget: t.opts.Budget})
	t.must(err)
	defer w.Abort()
	t.must(w.Write(t.Context(), rows))
	files, err := w.Finish(t.Context())
	t.must(err)
	for _, file := range files {
		t.must(t.store.Reveal(t.Context(), file.Ticket))
	}
	t.files = append(t.files, files...)
	t.store.TakeTrace()
}

func (t *table) addColumns(definitionsAndValues ...string) {
	var columns []batchtest.Column
	for pair := range slices.Chunk(definitionsAndValues, 2) {
		columns = append(columns, batchtest.Column{Definition: pair[0], Values: pair[1]})
	}
	t.add(batchtest.Table(t, columns...))
}

func (t *table) scan(where string, columns ...string) *Scan {
	t.Helper()
	opts := t.opts
	var err error
	if opts.Columns = columns; where != "" {
		opts.Where, err = expr.Parse(where)
		t.must(err)
	}
	s, err := New(t.store, t.files, opts)
	t.must(err)
	return s
}

func (t *table) lines(s *Scan) (lines []string) {
	t.Helper()
	t.must(s.Each(t.Context(), func(b batch.Batch) error {
		lines = append(lines, batchtest.Lines(b)...)
		return nil
	}))
	if count, err := s.Count(t.Context()); err != nil || count != int64(len(lines)) {
		t.Fatalf("counted %d of %d rows (%v)", count, len(lines), err)
	}
	return lines
}

func (t *table) want(s *Scan, want ...string) {
	t.Helper()
	if got := t.lines(s); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// forgetStats makes the files look as they do once their commits are archived.
func (t *table) forgetStats() {
	for i := range t.files {
		t.files[i].Rows, t.files[i].Columns = -1, nil
	}
}

func TestOldFilesTakeThePresentSchema(test *testing.T) {
	t := newTable(test)
	t.addColumns("n int", "1", "p decimal(3,1)", "2.5", "s struct<a int>", `{"a": 1}`)
	t.addColumns("n bigint", "5000000000", "p decimal(5,3)", "0.125", "s struct<a int, b string>", `{"b": "x"}`, "note string", `"new"`)
	t.want(t.scan(""), `1 2.500 {"a":1,"b":null} null`, `5000000000 0.125 {"a":null,"b":"x"} "new"`)
	t.want(t.scan("p > 1 AND n < 2 AND note IS NULL", "note", "N"), "null 1")
	t.want(t.scan("", schema.CommitTime, "n"), `"20250101000000001" 1`, `"20250101000000002" 5000000000`)
	t.opts.Seen = func(instant string) bool { return instant == "20250101000000001" }
	t.want(t.scan("", "n"), "5000000000")
}

func TestColumnErrors(test *testing.T) {
	t := newTable(test)
	t.addColumns("amount int", "1")
	for want, columns := range map[string][]string{`did you mean "amount"`: {"amont"}, `"amount" is listed twice`: {"*", "amount"}} {
		t.opts.Columns = columns
		if _, err := New(t.store, t.files, t.opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", columns, err, want)
		}
	}
}

func TestAwkwardPartitionsAreFoundByFolder(test *testing.T) {
	t := newTable(test, "region")
	values := []string{"north", "north/", "north/east", "k=v", "two words", "50%41", "a+b", "süd"}
	t.addColumns("region string", `null, "`+strings.Join(values, `", "`)+`"`, "id int", "8, 0, 1, 2, 3, 4, 5, 6, 7")
	t.forgetStats()
	for id, value := range values {
		s := t.scan("region = '"+value+"'", "id")
		if t.want(s, fmt.Sprint(id)); len(s.Files()) != 2 { // the folder of nulls could hold empty text
			t.Errorf("%q: reads %d files", value, len(s.Files()))
		}
	}
	t.want(t.scan("region IS NULL", "id"), "8")
}

func TestPruningLosesNoRow(test *testing.T) {
	columns := []batchtest.Column{
		{Definition: "n int", Values: "null, -5, 0, 7"}, {Definition: "x double", Values: `null, -0.0, 0.5, "NaN"`},
		{Definition: "p decimal(20,2)", Values: "null, -1.25, 0, 300"}, {Definition: "ok boolean", Values: "null, true, false"},
		{Definition: "s string", Values: `null, "a", "é", "` + strings.Repeat("z", 300) + `"`},
		{Definition: "d date", Values: `null, "1969-12-31", "2025-03-01"`},
		{Definition: "ts timestamp", Values: `null, "2025-03-01T08:30:00Z", "2025-03-01T08:30:00.5Z"`},
	}
	conditions := []string{"n = 7", "n < 0", "n IS NULL", "n IS NOT NULL", "x > 0.6", "x = 0", "p < 0", "p >= 300", "ok", "NOT ok", "s > 'zzzz'", "s = 'é'",
		"s = '" + strings.Repeat("z", 300) + "'", "d < '1970-01-01'", "ts > '2025-03-01 08:30:00'", "ts IS NULL OR n = 0"}
	for _, partitionBy := range [][]string{nil, {"ts", "p"}, {"ok", "d", "n"}} {
		t, random := newTable(test, partitionBy...), rand.New(rand.NewPCG(1, 2))
		for range 20 {
			t.add(batchtest.Draw(t, random, 1+random.IntN(2), columns...))
		}
		for range 2 {
			pruned := 0
			for _, condition := range conditions {
				s := t.scan(condition)
				pruned += len(t.files) - len(s.Files())
				t.want(s, t.lines(t.scan("CAST("+condition+" AS string) = 'true'"))...) // which no bounds can judge
			}
			if pruned == 0 && (partitionBy != nil || t.files[0].Rows >= 0) {
				t.Errorf("partitioned by %q, no file was passed over", partitionBy)
			}
			t.forgetStats()
		}
	}
}

func sequence(from, to int) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprint(&text, ",", i)
	}
	return text.String()[1:]
}

func TestRequests(test *testing.T) {
	t := newTable(test)
	for i := range 50 {
		t.addColumns("id bigint", sequence(10*i, 10*i+10))
	}
	requests := func(s *Scan, rows int64) int {
		if count, err := s.Count(t.Context()); err != nil || count != rows {
			t.Fatalf("counted %d rows, want %d (%v)", count, rows, err)
		}
		return len(t.store.TakeTrace())
	}
	if n := requests(t.scan(""), 500); n != 0 {
		t.Errorf("a count took %d requests, although the commits have it", n)
	}
	if n := requests(t.scan("id BETWEEN 95 AND 104"), 10); n != 2 {
		t.Errorf("a range in two files took %d requests", n)
	}
	t.forgetStats()
	if n := requests(t.scan(""), 500); n != 50 {
		t.Errorf("50 footers took %d requests", n)
	}
	t.opts.Limit = 3
	t.must(t.scan("").Each(t.Context(), func(batch.Batch) error { return nil }))
	if n := len(t.store.TakeTrace()); n > 10 {
		t.Errorf("3 rows took %d requests", n)
	}
	t.opts.Limit = 12
	t.want(t.scan("id > 4"), strings.Split(sequence(5, 17), ",")...)
}

func TestSmallFilesAreFetchedAtOnceAndKeepTheirOrder(test *testing.T) {
	synctest.Test(test, func(test *testing.T) {
		t := newTable(test)
		for i := range 64 {
			t.addColumns("id bigint", fmt.Sprint(i))
		}
		var requests atomic.Int64
		t.store.SetHook(func(_ context.Context, _ storetest.Request, send func() error) error {
			time.Sleep(time.Second - time.Duration(requests.Add(1))) // on the test's own clock; later requests are quicker
			return send()
		})
		start := time.Now()
		if t.want(t.scan(""), strings.Split(sequence(0, 64), ",")...); time.Since(start) > 3*time.Second {
			t.Errorf("64 files took %v at a second each", time.Since(start))
		}
	})
}

func TestFailuresEndTheScanAndFreeAll(test *testing.T) {
	t := newTable(test)
	for range 10 {
		t.addColumns("id bigint", "1")
	}
	stop := errors.New("stop")
	if err := t.scan("").Each(t.Context(), func(batch.Batch) error { return stop }); !errors.Is(err, stop) {
		t.Errorf("got %v from a callback that failed", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := t.scan("").Each(ctx, func(batch.Batch) error { cancel(); return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}
	t.must(t.store.Delete(t.Context(), t.files[6].Path))
	if err := t.scan("").Each(t.Context(), func(batch.Batch) error { return nil }); err == nil || !strings.Contains(err.Error(), t.files[6].Path) {
		t.Errorf("got %v for a missing file", err)
	}
}
