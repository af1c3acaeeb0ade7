package source

import (
	"context"
	"fmt"

	"github.com/apache/arrow/go/v17/arrow"
)

// Stream is a source that never ends by itself. It hands its input over in windows.
type Stream interface {
	// Run gathers the next window while the last is being loaded. When ctx ends it hands over
	// what it has, and returns nil. It must go on taking Done calls after that.
	Run(ctx context.Context, windows chan<- *Window) error
	// Done tells of the outcomes of a window's parts, and frees it.
	Done(ctx context.Context, window *Window)
	Close()
}

// Window is what a Stream has gathered for one commit.
type Window struct {
	Parts []*Part
	// Stated holds the columns whose types the source states, or is nil.
	Stated *arrow.Schema
	// Key names the columns that identify a row, if the source states them.
	Key []string
	// Shared means that other processes see the same parts, so they are claimed a few at a time.
	Shared bool
	// Empty means that it has no good row: it only moves positions on.
	Empty bool
	// Spool holds the files' bytes, if they have no other place.
	Spool *Spool
}

// Part is input that is loaded whole or not at all: a file, a request, or a span of a log.
type Part struct {
	Files []*File
	// Span is set on a part of a log, whose faults stop the load. Those of other parts refuse just that part.
	Span *Span

	Outcome Outcome
	// Err says why it was refused.
	Err error
	// Rows and Rejected count what was read of it, and Commit names the commit that took it.
	Rows, Rejected int64
	Commit         string
}

// Outcome is what became of a Part.
type Outcome int

// The outcomes. Where a part goes to several tables, the last of these that applies stands.
const (
	Pending Outcome = iota
	Present         // the table had it
	Loaded
	Busy    // another process is loading it
	Stale   // its span does not start where the table stands
	Refused // it cannot be loaded as it is
)

// Position is a place in a log. The zero value stands for a log of which nothing is loaded.
type Position struct {
	// Log tells the log from an earlier one of the same name.
	Log [16]byte
	// Next is the first offset that is not loaded.
	Next int64
}

// Span is a run of a log's records. A table takes it only if it stands exactly at From.
type Span struct {
	Key      string
	From, To Position
	// First is the offset at which reading began, which is past From if records were lost or left out.
	First int64
	// Reassigned means that this process has just taken the log over, perhaps from one that hangs.
	Reassigned bool
}

func (s *Span) String() string { return fmt.Sprintf("%s@%d-%d", s.Key, s.First, s.To.Next-1) }

// Within reports whether a table at p has all of the span.
func (s *Span) Within(p Position) bool { return p.Log == s.To.Log && p.Next >= s.To.Next }

// FileError is a fault of one file.
type FileError struct {
	File *File
	Err  error
}

func (e *FileError) Error() string { return e.Err.Error() }
func (e *FileError) Unwrap() error { return e.Err }

func (f *File) blame(err error) error {
	if err == nil {
		return nil
	}
	return &FileError{f, err}
}
