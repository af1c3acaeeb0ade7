package mutate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/batch"
	"ingest/internal/batch/batchtest"
	"ingest/internal/schema"
	"ingest/internal/storage/storetest"
	"ingest/lock"
)

const memory = 64 << 20

var (
	byID   = commitlog.Definition{Key: []string{"id"}}
	byPart = []commitlog.Partition{{Column: "part"}}
)

func TestUpsertReachesEveryCopyAndLeavesOtherRowsAlone(test *testing.T) {
	t := newTable(test, memory, "id int, v string", byID)
	t.bulkInsert(rowsOf(`{"id":1,"v":"a"}`, `{"id":2,"v":"b"}`, `{"id":1,"v":"c"}`))
	t.bulkInsert(rowsOf(`{"id":1,"v":"d"}`))
	untouched := t.lines("id", schema.CommitTime, schema.CommitSeqno)[3]
	counts := t.load(Upsert, rowsOf(`{"id":1,"v":"x"}`, `{"id":1,"v":"y"}`, `{"id":3}`, `{"id":4,"deletes":true}`))
	t.want(`1 "y"`, `2 "b"`, `3 null`)
	if want := (Counts{Inserted: 1, Updated: 1, Deleted: 2, Ignored: 2}); counts != want {
		t.Errorf("got %+v, want %+v", counts, want)
	}
	if now := t.lines("id", schema.CommitTime, schema.CommitSeqno)[1]; now != untouched {
		t.Errorf("row %s became %s", untouched, now)
	}
}

func TestARejectedRowReplacesNothing(test *testing.T) {
	t := newTable(test, memory, "id int, part string, at int", commitlog.Definition{Key: byID.Key, OrderBy: "at", Partitions: byPart})
	t.load(Upsert, rowsOf(`{"id":1,"part":"a","at":1}`, `{"id":2,"part":"a","at":1}`))
	var columns []string
	m, change, err := t.stage(Upsert, func(bad *batch.BadRowError) error {
		columns = append(columns, bad.Column)
		return nil
	}, rowsOf(`{"id":1,"part":"","at":2}`, `{"id":2,"deletes":true}`, `{"part":"a","at":2}`))
	logtest.Check(t, errors.Join(err, m.Commit(t.Context(), change)))
	if t.want(`1 "a" 1`, `2 "a" 1`); !slices.Equal(columns, []string{"at", "part", "id"}) {
		t.Errorf("rejected for %q", columns)
	}
}

func TestInputMustHaveAllOfTheKey(test *testing.T) {
	t := newTable(test, memory, "a int, b int", commitlog.Definition{Key: []string{"a", "b"}})
	_, _, err := t.stage(Upsert, nil, input{rows: []string{`{"a":1}`}, absent: []string{"b"}})
	t.wantError(err, `in.jsonl lacks the column "b"`)
}

func TestUpsertReadsOnlyFilesThatMayHoldItsKeys(test *testing.T) {
	t := newTable(test, memory, "id string", byID)
	key := func(file, i int) string { // ranges overlap in pairs of files
		return fmt.Sprintf(`{"id":"%d-%x"}`, file/2, uint64(2*i+file%2+1)*0x9E3779B97F4A7C15)
	}
	for file := range 4 {
		var in input
		for i := range 12_000 {
			in.rows = append(in.rows, key(file, i))
		}
		t.bulkInsert(in)
	}
	files := t.files()
	t.store.TakeTrace()
	if counts := t.load(Upsert, rowsOf(key(0, 5))); counts.Updated != 1 {
		t.Fatalf("got %+v", counts)
	}
	reads := make([]int, len(files))
	for _, request := range t.store.TakeTrace() {
		if i := slices.IndexFunc(files, func(f commitlog.DataFile) bool { return f.Path == request.Key }); i >= 0 && request.Op == storetest.Read {
			reads[i]++
		}
	}
	// The second file's filter lies in the tail that is read for its footer.
	if !slices.Equal(reads[1:], []int{1, 0, 0}) {
		t.Errorf("reads of each file: %v", reads)
	}
}

func TestWritersConflictOnlyIfTheirKeysCanMeet(test *testing.T) {
	for other, conflicts := range map[int]bool{1: true, 50: false} {
		t := newTable(test, memory, "id int, v int", commitlog.Definition{Key: byID.Key, Lock: lock.None})
		slow, change, err := t.stage(Upsert, nil, rowsOf(`{"id":1,"v":1}`, `{"id":2,"v":1}`))
		logtest.Check(t, err)
		t.load(Upsert, rowsOf(fmt.Sprintf(`{"id":%d,"v":2}`, other)))
		if err := slow.Commit(t.Context(), change); errors.Is(err, commitlog.ErrAborted) != conflicts {
			t.Fatalf("beside key %d: got %v", other, err)
		}
		if conflicts {
			t.want("1 2")
		} else {
			t.want("1 1", "2 1", "50 2")
		}
	}
}

func TestInsertFillsSmallFiles(test *testing.T) {
	t := newTable(test, memory, "part int, v int", commitlog.Definition{Partitions: byPart})
	t.load(Insert, rowsOf(`{"part":1,"v":1}`, `{"part":2,"v":2}`))
	first := t.files()
	counts := t.load(Insert, rowsOf(`{"part":2,"v":3}`, `{"part":3,"v":4}`, `{"part":1,"v":5}`, `{"part":2,"v":2}`))
	t.want("1 1", "1 5", "2 2", "2 2", "2 3", "3 4")
	files := t.files()
	if len(files) != 3 || files[0].FileID != first[0].FileID || counts != (Counts{Inserted: 4}) || len(slices.Compact(t.lines(schema.RecordKey))) != 6 {
		t.Errorf("%+v gave the files %+v", counts, files)
	}
}

func TestOverwrite(test *testing.T) {
	t := newTable(test, memory, "part int, v int", commitlog.Definition{Partitions: byPart})
	t.bulkInsert(rowsOf(`{"part":1,"v":1}`, `{"part":1,"v":2}`, `{"part":2,"v":3}`))
	if counts := t.load(Overwrite, rowsOf(`{"part":1,"v":4}`)); counts != (Counts{Inserted: 1, Deleted: 2}) {
		t.Errorf("got %+v", counts)
	}
	t.want("1 4", "2 3")
	t.opts.WholeTable = true
	_, _, err := t.stage(Overwrite, nil)
	t.wantError(err, "the input has no rows")
	t.load(Overwrite, rowsOf(`{"part":3,"v":5}`))
	t.want("3 5")
}

func TestDelete(test *testing.T) {
	t := newTable(test, memory, "a int, b string, c int", commitlog.Definition{})
	t.bulkInsert(rowsOf(`{"a":1,"b":"x","c":1}`, `{"a":1,"c":2}`, `{"c":3}`, `{"a":2,"b":"x","c":4}`, `{"a":1,"b":"x","c":5}`))
	t.bulkInsert(rowsOf(`{"a":7,"c":6}`))
	if got := t.delete("a > 1", true); got != (Outcome{Rows: 2, Files: 2}) || len(t.lines()) != 6 {
		t.Errorf("a dry run gave %+v", got)
	}
	if got := t.delete("a > 7", false); got != (Outcome{}) {
		t.Errorf("no match gave %+v", got)
	}
	t.delete("a = 7", false)
	got, err := DeleteKeys(t.Context(), t.log, t.opts, func(_ context.Context, _ *arrow.Schema, emit func(batch.Batch) error) error {
		return emit(batchtest.Table(t, batchtest.Column{Definition: "b string", Values: `"x", null, null`}, batchtest.Column{Definition: "a int", Values: "1, 1, null"}))
	}, false)
	if t.want("null null 3", `2 "x" 4`); err != nil || got.Rows != 3 {
		t.Errorf("got %+v (%v)", got, err)
	}
}

func TestUndo(test *testing.T) {
	t := newTable(test, memory, "id int", byID)
	first, second := t.bulkInsert(rowsOf(`{"id":1}`, `{"id":2}`)), t.bulkInsert(rowsOf(`{"id":3}`))
	t.load(Insert, rowsOf(`{"id":4}`)) // into one of their files
	m, change, err := t.stage(Upsert, nil, rowsOf(`{"id":2}`))
	logtest.Check(t, errors.Join(err, m.Commit(t.Context(), change)))
	for _, commit := range []string{first, second} {
		if got, err := Undo(t.Context(), t.log, t.opts, commit, false); err != nil || got.Rows != 1 {
			t.Errorf("got %+v (%v)", got, err)
		}
	}
	t.want("2", "4")
	_, err = Undo(t.Context(), t.log, t.opts, m.Tx().Instant(), false)
	t.wantError(err, "(upsert) did not just add rows")
	_, err = Undo(t.Context(), t.log, t.opts, "1') OR ('", false)
	t.wantError(err, "the table has no commit")
}

func TestRetype(test *testing.T) {
	t := newTable(test, memory, "zip string, n int", commitlog.Definition{})
	t.bulkInsert(rowsOf(`{"zip":"10115","n":1}`))
	t.bulkInsert(rowsOf(`{"zip":"01067","n":2}`))
	retype := func(columns string) (Outcome, error) {
		return Retype(t.Context(), t.log, t.opts, func(*arrow.Schema) (*arrow.Schema, error) {
			return schema.AssignIDs(logtest.Must(schema.Parse(columns))), nil
		}, false)
	}
	_, err := retype("zip int, n int")
	t.wantError(err, `line 1, column "zip", value "01067"`)
	t.want(`"01067" 2`, `"10115" 1`)
	before := strings.Join(t.lines(schema.CommitTime, schema.RecordKey), " ")
	if got, err := retype("zip string, n double"); err != nil || got.Rows != 2 || strings.Join(t.lines(schema.CommitTime, schema.RecordKey), " ") != before {
		t.Errorf("got %+v (%v), or other meta columns", got, err)
	}
	t.want(`"01067" 2.0`, `"10115" 1.0`)
}
