// Package mirror is what the formats that a table is published in have in common: the description
// of its files, and the way that their metadata reaches the store.
package mirror

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
)

// ErrDiverged means that an update removes a file which the newest version lacks.
var ErrDiverged = errors.New("a replaced file had not been published")

// Format keeps one kind of metadata over a table's files. Its value is its state, which is stored
// as JSON. A change takes effect only if that state is stored, so a method may write nothing that
// a reader can find, other than through Site.Draft.
type Format interface {
	// Folder holds the metadata.
	Folder() string
	// Follows reports whether its readers can read a leaf that was stored as one type as a wider one.
	Follows(stored, present arrow.DataType) bool
	// Moved reports whether the metadata is for a table somewhere else.
	Moved(site *Site) bool
	// Paths returns the files of the newest version.
	Paths(ctx context.Context, site *Site) ([]string, error)
	// Add makes the next version, and returns its number.
	Add(ctx context.Context, site *Site, update Update) (int64, error)
	// Expire gives up old versions as far as it can, and returns the oldest that is left.
	Expire(ctx context.Context, site *Site, expiry Expiry) (int64, error)
	// Withdraw gives up every version. No number is ever used again.
	Withdraw()

	// Point tells readers of the newest metadata, once that has its name.
	Point(ctx context.Context, site *Site) error
	// Garbage returns a test for the files in Folder that neither this state nor any later one needs.
	Garbage(site *Site) func(name string) bool
}

// Update is the difference between two versions.
type Update struct {
	Time       time.Time
	Commit     string // the newest that the version holds
	Clustering bool   // no row has changed
	Table
	// Added yields the new files some at a time, by instant and path.
	Added   iter.Seq2[[]File, error]
	Removed []commitlog.DataFile
}

// Expiry says which versions are no longer wanted.
type Expiry struct {
	Below int64
	// Read is a time such that every reader which began before it has read its metadata.
	Read time.Time
	// Thorough asks for work that would otherwise wait until it is worth its cost.
	Thorough bool
	// Purge asks that nothing is left of the older versions, at once.
	Purge bool
}

// Table is a table's columns.
type Table struct {
	Name   string
	Schema *arrow.Schema
	// Partitions holds the indexes of the columns that are published as partition columns.
	Partitions []int
}

// TableOf describes a table. A partition column of a type whose values engines spell differently is
// published as a plain one, as are those of a table that another engine created, where one folder
// may hold several values. Their statistics prune just as well.
func TableOf(head commitlog.Head, columns *arrow.Schema) Table {
	table := Table{Name: head.Name, Schema: columns}
	for _, partition := range head.Partitions {
		if at := columns.FieldIndices(partition.Column); len(at) == 1 && !head.TakenOver {
			switch columns.Field(at[0]).Type.ID() {
			case arrow.STRING, arrow.BOOL, arrow.INT32, arrow.INT64, arrow.DATE32:
				table.Partitions = append(table.Partitions, at[0])
			}
		}
	}
	return table
}
