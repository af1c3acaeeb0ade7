package commitlog

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
)

// Operation is what an edit does.
type Operation string

// Insert, Upsert and Delete write new versions of file groups, and new groups. The others may also drop groups.
const (
	Insert         Operation = "insert"
	Upsert         Operation = "upsert"
	Delete         Operation = "delete"
	Overwrite      Operation = "overwrite"
	OverwriteTable Operation = "overwrite_table"
	Undo           Operation = "undo"
	ReplaceSource  Operation = "replace"
	Restore        Operation = "restore"
	Retype         Operation = "retype"
)

// inHudi returns the kind of instant for an operation, and the nearest name that Hudi knows.
func (o Operation) inHudi() (kind, string) {
	switch o {
	case Insert:
		return editKind, "INSERT"
	case Upsert:
		return editKind, "UPSERT"
	case Delete:
		return editKind, "DELETE"
	case OverwriteTable, Retype:
		return overwriteKind, "INSERT_OVERWRITE_TABLE"
	}
	return overwriteKind, "INSERT_OVERWRITE"
}

// Counts is what an edit did to rows.
type Counts struct {
	Inserted int64 `json:"inserted"`
	Updated  int64 `json:"updated"`
	Deleted  int64 `json:"deleted"`
}

// EditOptions describes an edit.
type EditOptions struct {
	Operation Operation
	Stats     bool // as in SnapshotOptions
	// Schema, if set, takes the place of the table's, whatever they have in common. The edit must
	// rewrite or remove every file, and conflicts with every other commit.
	Schema *arrow.Schema
}

// edit is what a transaction that changes rows adds to an append.
type edit struct {
	operation Operation
	snapshot  *Snapshot
	retypes   bool
	restores  string // the time to which it takes sources back
	footprint footprint
}

// Edit starts a commit that changes rows, on a snapshot of the table. It takes no lock and is safe
// without one: Commit fails with ErrConflict if another edit came in between. Clustering yields to it.
func (l *Log) Edit(ctx context.Context, opts EditOptions) (*Tx, error) {
	if err := l.Prepare(ctx); err != nil {
		return nil, err
	}
	k, operation := opts.Operation.inHudi()
	want := intent{kind: k}
	if k == overwriteKind {
		want.plan = func(extra map[string]string, nonce hudi.Nonce) ([]byte, error) {
			return hudi.OverwritePlan(operation, extra, nonce)
		}
	}
	for {
		snapshot, err := l.Snapshot(ctx, SnapshotOptions{Stats: opts.Stats})
		if err != nil {
			return nil, err
		}
		want.above = snapshot.Instant
		tx, err := l.beginTx(ctx, want)
		if err != nil {
			return nil, err
		}
		tx.edit = &edit{operation: opts.Operation, snapshot: snapshot, retypes: opts.Schema != nil}
		if opts.Schema != nil {
			tx.schema = opts.Schema
		}
		if err = tx.stopClustering(ctx); err == nil {
			return tx, nil
		}
		_ = tx.Abort(ctx) // or the services will
		if !errors.Is(err, ErrConflict) {
			return nil, err
		}
	}
}

// Snapshot returns the table on which an edit works.
func (tx *Tx) Snapshot() *Snapshot { return tx.edit.snapshot }

// describeEdit adds what an edit replaces to its metadata, and returns the sources that it takes back.
func (tx *Tx) describeEdit(ctx context.Context, change Change, metadata *hudi.CommitMetadata) ([]storedSource, error) {
	e, live, touched := tx.edit, map[fileGroup]DataFile{}, map[fileGroup]bool{}
	for _, file := range e.snapshot.Files {
		live[groupOf(file)] = file
	}
	if tx.action == hudi.Replace {
		metadata.Replaced = map[string][]string{}
	}
	for _, file := range change.Removed {
		if tx.action != hudi.Replace || live[groupOf(file)].Path != file.Path || touched[groupOf(file)] {
			return nil, fmt.Errorf("%s cannot be removed by this %s", file.Path, e.operation)
		}
		touched[groupOf(file)] = true
		metadata.Replaced[file.Partition] = append(metadata.Replaced[file.Partition], file.FileID)
	}
	for partition, stats := range metadata.Stats {
		for i, stat := range stats {
			group := fileGroup{partition, stat.FileID}
			if touched[group] {
				return nil, fmt.Errorf("%s is a version of a file that this %s also removes or rewrites", stat.Path, e.operation)
			}
			if old, rewritten := live[group]; rewritten {
				touched[group], stats[i].PreviousCommit, stats[i].Inserts = true, old.Instant, 0
			}
		}
	}
	if e.retypes && len(touched) < len(live) {
		return nil, errors.New("a change of type must rewrite every file")
	}
	_, metadata.Operation = e.operation.inHudi()
	tx.details.Edit, tx.details.Counts, tx.details.Replaces = e.operation, change.Counts, e.snapshot.versionsOf(touched)

	e.footprint = footprint{Format: formatVersion, Scope: change.Scope}
	if change.Scope == nil && e.operation != Insert {
		e.footprint.Scope = new(Scope)
	}
	for group := range touched {
		e.footprint.Groups = append(e.footprint.Groups, group.partition+"/"+group.id)
	}
	slices.Sort(e.footprint.Groups)
	return tx.takeBackSources(ctx, change.Undoes)
}
