package sim

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/storage"
	"ingest/lock"
)

// recordKeys are the rows that upserts and deletes fight over.
var recordKeys = []string{"key 1", "key 2"}

var operations = []commitlog.Operation{
	commitlog.Upsert, commitlog.Upsert, commitlog.Upsert, commitlog.Upsert, commitlog.Delete,
	commitlog.Insert, commitlog.Insert, commitlog.Overwrite, commitlog.OverwriteTable, commitlog.Retype,
}

// editor changes rows, under the storage lock or with none. A pause takes it past its lease.
func editor(edits int, provider string) func(*process) {
	return func(p *process) {
		log := p.open()
		for number := 0; log != nil && number < edits && p.rest(2); number++ {
			hold := p.takeLock(provider)
			if hold == nil {
				continue
			}
			name, operation, key := fmt.Sprintf("%s-%d", p.name, number), pick(p.rng, operations...), pick(p.rng, recordKeys...)
			for range 2 {
				err := p.edit(log, name, operation, key)
				if p.succeeded(name, err, commitlog.ErrAborted, commitlog.ErrSchemaChanged) {
					p.world.counts[string(operation)]++
				}
				if !errors.Is(err, commitlog.ErrAborted) {
					break
				}
			}
			p.succeeded("unlock", hold.Release(p.ctx))
		}
	}
}

// takeLock does its own waiting, as the lock's draws on a random source that the seed does not govern.
func (p *process) takeLock(provider string) *lock.Hold {
	for range 4 {
		hold, err := lock.Acquire(p.ctx, provider, lock.Update, lock.Options{
			Store: p, Holder: p.name, Lease: writerTimeout, Timeout: time.Nanosecond, Logger: slog.New(slog.DiscardHandler),
		})
		if _, held := errors.AsType[*lock.TimeoutError](err); !held && p.succeeded("lock", err) {
			if last := p.world.lockHolder; provider == "storage" && last != nil && last != p && !last.crashed && last.pausedUntil.After(time.Now()) {
				p.world.counts["lock taken from a sleeper"]++
			}
			p.world.lockHolder = p
			return hold
		}
		if !p.rest(1) {
			break
		}
	}
	return nil
}

// editing is one edit under way.
type editing struct {
	*process
	tx     *commitlog.Tx
	write  *write
	change commitlog.Change
}

func (p *process) edit(log *commitlog.Log, name string, operation commitlog.Operation, key string) error {
	opts := commitlog.EditOptions{Operation: operation}
	if operation == commitlog.Retype {
		opts.Schema = otherIDType(log.Schema())
	}
	promised := p.world.model.promised()
	tx, err := log.Edit(p.ctx, opts)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Abort(p.ctx) }()
	if _, err := p.world.model.judge(paths(tx.Snapshot()), promised); err != nil || p.crashed {
		return broken(err)
	}
	// Like `config --retype`, it starts again if the schema that it changed is no longer the table's.
	if operation == commitlog.Retype && !opts.Schema.Equal(otherIDType(tx.Snapshot().Schema)) {
		return commitlog.ErrConflict
	}
	e := editing{process: p, tx: tx, write: p.world.model.newWrite(fmt.Sprint(name, " ", operation), tx.Instant(), name)}
	switch operation {
	case commitlog.Insert:
		err = e.insert()
	case commitlog.Upsert, commitlog.Delete:
		err = e.replaceKey(key, operation == commitlog.Upsert)
	case commitlog.Overwrite:
		e.change.Scope = &commitlog.Scope{Partitions: []string{"p=0"}}
		err = e.overwrite(func(file commitlog.DataFile) bool { return file.Partition == "p=0" }, true)
	default:
		err = e.overwrite(func(commitlog.DataFile) bool { return true }, operation != commitlog.Retype)
	}
	if err == nil {
		err = tx.Commit(p.ctx, e.change)
	}
	p.tell(e.write, err)
	return err
}

func otherIDType(s *arrow.Schema) *arrow.Schema {
	fields := s.Fields()
	if fields[0].Type.ID() == arrow.INT64 {
		fields[0].Type = arrow.BinaryTypes.String
	} else {
		fields[0].Type = arrow.PrimitiveTypes.Int64
	}
	return arrow.NewSchema(fields, nil)
}

// read returns a file's rows but for those that the edit takes away. A file that was cleaned meanwhile is a conflict.
func (e *editing) read(file commitlog.DataFile, takes func(row) bool) (kept []int, err error) {
	if _, err := e.Stat(e.ctx, file.Path); errors.Is(err, storage.ErrNotFound) {
		return nil, commitlog.ErrConflict
	} else if err != nil {
		return nil, err
	}
	m := e.world.model
	for _, index := range m.files[file.Path].rows {
		if takes(m.rows[index]) {
			e.write.removes = append(e.write.removes, index)
		} else {
			kept = append(kept, index)
		}
	}
	return kept, nil
}

func (e *editing) add(group commitlog.DataFile, rows []int) error {
	file, err := e.stage(e.ctx, e.tx, group, rows)
	e.change.Files = append(e.change.Files, file)
	return err
}

// insert packs its row into an existing file.
func (e *editing) insert() error {
	files := e.tx.Snapshot().Files
	if len(files) == 0 {
		return e.add(commitlog.DataFile{Partition: "p=0"}, e.write.rows)
	}
	file := pick(e.rng, files...)
	rows, err := e.read(file, func(row) bool { return false })
	if err != nil {
		return err
	}
	return e.add(file, append(rows, e.write.rows...))
}

// replaceKey takes a key's row out of its file, and may put a new one in either partition.
func (e *editing) replaceKey(key string, put bool) error {
	m := e.world.model
	e.change.Scope = &commitlog.Scope{MinKey: []byte(key), MaxKey: []byte(key)}
	for _, file := range e.tx.Snapshot().Files {
		if !slices.ContainsFunc(m.files[file.Path].rows, func(index int) bool { return m.rows[index].input == key }) {
			continue
		}
		kept, err := e.read(file, func(r row) bool { return r.input == key })
		if err == nil {
			err = e.add(file, kept)
		}
		if err != nil {
			return err
		}
	}
	if put {
		e.write.puts = append(e.write.puts, m.newRow(e.write, key))
	}
	return e.add(commitlog.DataFile{Partition: pick(e.rng, "p=0", "p=1")}, slices.Concat(e.write.rows, e.write.puts))
}

// overwrite replaces files by one. Its input repeats their lasting rows, by which the model tells what was committed.
func (e *editing) overwrite(covers func(commitlog.DataFile) bool, dropsKeys bool) error {
	rows := slices.Clone(e.write.rows)
	for _, file := range e.tx.Snapshot().Files {
		if !covers(file) {
			continue
		}
		kept, err := e.read(file, func(r row) bool { return dropsKeys && slices.Contains(recordKeys, r.input) })
		if err != nil {
			return err
		}
		rows, e.change.Removed = append(rows, kept...), append(e.change.Removed, file)
	}
	return e.add(commitlog.DataFile{Partition: "p=0"}, rows)
}

// saver checks that a savepoint keeps the table as it was, whatever the services do.
func saver(p *process) {
	log := p.open()
	if log == nil || !p.rest(4) {
		return
	}
	promised := p.world.model.promised()
	saved, err := log.Savepoint(p.ctx, "")
	if err != nil { // the services may have overtaken it
		return
	}
	if p.rest(5) {
		snapshot, err := log.Snapshot(p.ctx, commitlog.SnapshotOptions{AsOf: saved})
		if err == nil {
			_, err = p.world.model.judge(paths(snapshot), promised)
			err = broken(err)
		} else if errors.Is(err, commitlog.ErrFilesGone) {
			err = broken(err)
		}
		if p.succeeded("reading savepoint "+saved, err) {
			p.world.counts["savepoint"]++
		}
	}
	p.succeeded("deleting the savepoint", log.DeleteSavepoint(p.ctx, saved))
}
