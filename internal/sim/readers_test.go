package sim

import (
	"fmt"
	"slices"
	"time"

	"ingest/commitlog"
	"ingest/internal/schema"
)

// reader follows the table with our own snapshots, as `cat`, `cat --since` and `cat --as-of` do.
type reader struct {
	*process
	log    *commitlog.Log
	cursor string
	had    map[int]bool // the rows that --since has given
}

func follower(reads int) func(*process) {
	return func(p *process) {
		r := reader{process: p, log: p.open(), had: map[int]bool{}}
		for ; r.log != nil && reads > 0 && p.rest(3); reads-- {
			_ = p.sleep(p.ctx, time.Duration(p.rng.Int64N(int64(30*p.world.weather.latency))))
			if p.rng.IntN(5) == 0 {
				r.readPast()
			} else {
				r.read()
			}
		}
	}
}

func paths(snapshot *commitlog.Snapshot) (files []string) {
	for _, file := range snapshot.Files {
		files = append(files, file.Path)
	}
	return files
}

func (r *reader) read() {
	promised := r.world.model.promised()
	snapshot, err := r.log.Snapshot(r.ctx, commitlog.SnapshotOptions{Stats: r.rng.IntN(4) == 0})
	if !r.succeeded("snapshot", err) {
		return
	}
	seen, err := r.world.model.judge(paths(snapshot), promised)
	if err == nil {
		err = checkColumns(snapshot, seen)
	}
	if err == nil {
		err = r.readSince(snapshot, seen)
	}
	if r.succeeded("snapshot", broken(err)) {
		r.world.counts["snapshot"]++
	}
}

// checkColumns makes sure that each column is read by the id that it was written with.
func checkColumns(snapshot *commitlog.Snapshot, seen []*write) error {
	for _, w := range seen {
		if w.column.name == "" {
			continue
		}
		if fields, _ := snapshot.Schema.FieldsByName(w.column.name); len(fields) != 1 || schema.FieldID(fields[0]) != w.column.id {
			return fmt.Errorf("%s wrote column %+v, but the schema is %v", w.name, w.column, snapshot.Schema)
		}
	}
	return nil
}

func (r *reader) readSince(snapshot *commitlog.Snapshot, seen []*write) error {
	m := r.world.model
	cursor, err := commitlog.ParseCursor(r.cursor)
	if err != nil {
		return err
	}
	for _, file := range snapshot.Files {
		for _, index := range m.files[file.Path].rows {
			if !cursor.MayHaveNew(file) || cursor.Seen(m.rows[index].write.instant) {
				continue
			}
			if r.had[index] {
				return fmt.Errorf("--since %s gives row %s again", r.cursor, m.rows[index].input)
			}
			r.had[index] = true
		}
	}
	for _, w := range seen {
		if slices.ContainsFunc(w.rows, func(index int) bool { return !r.had[index] }) {
			return fmt.Errorf("--since %s passes over rows of %s", r.cursor, w.name)
		}
	}
	r.cursor = snapshot.Cursor(cursor).String()
	return nil
}

// readPast must get all of the table as it was, or be told that it is gone.
func (r *reader) readPast() {
	promised := r.world.model.promised()
	if len(promised) == 0 {
		return
	}
	asOf := pick(r.rng, promised...).instant
	isLater := func(w *write) bool { return w.instant > asOf }
	snapshot, err := r.log.Snapshot(r.ctx, commitlog.SnapshotOptions{AsOf: asOf})
	if !r.succeeded("snapshot as of "+asOf, err, commitlog.ErrFilesGone) {
		return
	}
	seen, err := r.world.model.judge(paths(snapshot), slices.DeleteFunc(promised, isLater))
	if err == nil && slices.ContainsFunc(seen, isLater) {
		err = fmt.Errorf("it holds a later commit")
	}
	if r.succeeded("snapshot as of "+asOf, broken(err)) {
		r.world.counts["past snapshot"]++
	}
}

// slowQueries are Spark's or Trino's: each lists the timeline, and finds its files up to the retention time later.
func (w *world) slowQueries(count int) {
	m := w.model
	for range count {
		w.after(time.Duration(w.rng.IntN(12))*beat+time.Duration(w.rng.Int64N(int64(40*w.weather.latency))), func() {
			promised := m.promised()
			t, err := m.readTimeline()
			w.check(err)
			w.trace("a slow query lists the timeline")
			w.after(w.weather.retention-time.Millisecond, func() {
				files, _ := m.visibleFiles(t)
				if _, err := m.judge(files, promised); err != nil {
					w.check(fmt.Errorf("in a slow query, %w", err))
				}
			})
		})
	}
}
