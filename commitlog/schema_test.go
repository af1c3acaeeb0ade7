package commitlog_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/logtest"
	"ingest/internal/schema"
	"ingest/internal/storage/storetest"
)

// evolving is a writer whose input has some columns.
type evolving struct {
	log     *commitlog.Log
	columns string
	tx      *commitlog.Tx
	change  commitlog.Change
}

// step begins, or commits and replays as a load does.
func (e *evolving) step(t *testing.T) error {
	time.Sleep(10 * time.Millisecond)
	if e.tx == nil {
		e.tx, e.change = logtest.Begin(t, e.log, e.columns)
		var err error
		if e.change.Schema, err = schema.Merge(e.tx.Schema(), must(schema.Parse(e.columns))); err != nil {
			return errors.Join(err, e.tx.Abort(t.Context()))
		}
		return nil
	}
	err := e.tx.Commit(t.Context(), e.change)
	if errors.Is(err, commitlog.ErrSchemaChanged) {
		e.tx = nil
		if err = e.step(t); err == nil {
			err = e.step(t)
		}
	}
	return err
}

// orders returns every order in which n writers can each take two steps.
func orders(n int, taken []int) (all [][]int) {
	if len(taken) == 2*n {
		return [][]int{taken}
	}
	for writer := range n {
		if strings.Count(fmt.Sprint(taken), fmt.Sprint(writer)) < 2 {
			all = append(all, orders(n, append(taken[:len(taken):len(taken)], writer))...)
		}
	}
	return all
}

func TestNoOrderOfCommitsHidesAColumn(t *testing.T) {
	for _, order := range orders(3, nil) {
		inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
			writers := []*evolving{{columns: "x int"}, {columns: "y string"}, {columns: "id bigint"}}
			var committed []string
			for _, next := range order {
				writer := writers[next]
				if writer.log == nil {
					writer.log = reopen(t, store)
				} else {
					committed = append(committed, writer.columns)
				}
				check(t, writer.step(t))
				table := must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Schema
				for _, other := range writers {
					if strings.Contains(fmt.Sprint(committed), other.columns) && !schema.Holds(table, other.change.Schema) {
						t.Fatalf("in order %v, (%s) hides %s", order, schema.Format(table), other.columns)
					}
				}
			}
			logtest.Expect(t, store, committed...)
		})
	}
}

func TestOfTwoClashingTypesOneFails(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		a, b := &evolving{log: log, columns: "x int"}, &evolving{log: reopen(t, store), columns: "x string"}
		check(t, errors.Join(a.step(t), b.step(t), a.step(t)))
		if _, clash := errors.AsType[*schema.ClashError](b.step(t)); !clash {
			t.Error("no clash")
		}
		logtest.Expect(t, store, "x int")
	})
}

func TestASchemaCannotShrinkOrChangeType(t *testing.T) {
	inBubble(t, func(t *testing.T, _ *storetest.Faulty, log *commitlog.Log) {
		for _, columns := range []string{"other bigint", "id string"} {
			tx, change := logtest.Begin(t, log, "row")
			change.Schema = logtest.Schema(columns)
			if err := tx.Commit(t.Context(), change); !strings.Contains(fmt.Sprint(err), "cannot change in place") {
				t.Errorf("%s: %v", columns, err)
			}
		}
	})
}

func TestAFailedFirstLoadPinsNoTypes(t *testing.T) {
	store := storetest.NewMemory()
	log := must(commitlog.Create(t.Context(), store, commitlog.Definition{}, commitlog.Options{}))
	tx, change := logtest.Begin(t, log, "failed")
	change.Schema, change.Sources = logtest.Schema("id bigint"), []commitlog.Source{{Key: "unclaimed"}}
	if tx.Commit(t.Context(), change) == nil || reopen(t, store).Schema() != nil {
		t.Fatal("the table has a schema")
	}
	tx, change = logtest.Begin(t, log, "row")
	change.Schema = logtest.Schema("id string")
	check(t, tx.Commit(t.Context(), change))
	if got := schema.Format(must(log.Snapshot(t.Context(), commitlog.SnapshotOptions{})).Schema); got != "id string" {
		t.Errorf("the schema is %s", got)
	}
}

func TestTheNewestAppendShowsItsColumnsWithoutAnEmptyCommit(t *testing.T) {
	inBubble(t, func(t *testing.T, store *storetest.Faulty, log *commitlog.Log) {
		before := len(must(log.TimelineAfter(t.Context(), "")))
		writer := &evolving{log: log, columns: "x int"}
		check(t, errors.Join(writer.step(t), writer.step(t)))
		if after := must(log.TimelineAfter(t.Context(), "")); len(after) != before+1 {
			t.Errorf("the timeline went from %d instants to %v", before, after)
		}
		head, _, err := store.Get(t.Context(), ".hoodie/.ingest/head")
		if err != nil || strings.Contains(string(head), "schemaHidden") {
			t.Errorf("the mark is not cleared: %s, %v", head, err)
		}
	})
}
