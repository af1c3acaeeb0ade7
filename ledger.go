package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"ingest/commitlog"
	"ingest/pipeline/source"
)

// comparedAtOnce bounds the touched files whose bytes are being compared with what was loaded.
const comparedAtOnce = 8

// standing is what a table still needs of an input.
type standing uint8

const (
	wanted    standing = iota // its rows
	accepted                  // only a note that it has changed, with no rows to read
	changed                   // it differs from what was loaded, and the user has not said what to do
	skipped                   // nothing: it was there, or is empty
	committed                 // nothing: this run loaded it
	stale                     // nothing: it is a span that does not start where the table stands
)

// entry is one input as one table knows it.
type entry struct {
	file *source.File // nil for input that is no file
	// part is set for a span of a log, which has one entry for all its files.
	part *source.Part
	// key is empty for input that loads every time.
	key      string
	steps    uint64
	loaded   commitlog.Progress
	standing standing
	// replaces means that the rows of its earlier loads are to go.
	replaces bool
	// commit is the instant that took it.
	commit string
}

// positionOf reads the progress of a log's partition.
func positionOf(p commitlog.Progress) source.Position {
	if p.Reopened {
		return source.Position{}
	}
	return source.Position{Log: p.Digest, Next: p.Size}
}

func (e *entry) judgeSpan() standing {
	switch at := positionOf(e.loaded); {
	case at == e.part.Span.From:
		return wanted
	case e.part.Span.Within(at):
		return skipped
	}
	return stale
}

// entryKey is the name under which a table remembers an input.
func entryKey(id, path string) string {
	switch {
	case id == "":
		return path
	case path == "":
		path = source.Stdin
	}
	return fmt.Sprintf("id=%q %s", id, path)
}

func (e *entry) files() []*source.File {
	if e.part != nil {
		return e.part.Files
	}
	return []*source.File{e.file}
}

func (e *entry) open() bool { return e.standing == wanted || e.standing == accepted }

// isLoaded is false again once an undo or a restore has taken the rows back.
func (e *entry) isLoaded() bool { return e.loaded.Seq > 0 && !e.loaded.Reopened }

func (e *entry) name() string {
	switch {
	case e.part != nil:
		return e.part.Span.String()
	case e.file == nil:
		return cmp.Or(e.key, "rows with no file")
	case e.file.Origin.Key == "":
		return e.file.Origin.Name
	}
	return e.file.Origin.Key
}

// stamp is 0 for a stream, whose version says nothing.
func (e *entry) stamp() uint64 {
	if e.file.Version == "" {
		return 0
	}
	return xxh3.HashString(string(e.file.Version))
}

// advance returns the record of this input in the commit that takes it.
func (e *entry) advance(ctx context.Context) (record commitlog.Source, err error) {
	record = commitlog.Source{Name: e.name(), Key: e.key, Accepted: e.standing == accepted && !e.replaces, Replaces: e.replaces}
	if e.key == "" {
		return record, nil
	}
	record.Progress = commitlog.Progress{Seq: e.loaded.Seq + 1, Steps: e.steps}
	if e.part != nil {
		record.Progress.Size, record.Progress.Digest = e.part.Span.To.Next, e.part.Span.To.Log
	} else if e.file != nil {
		record.Progress.Size, record.Progress.Stamp = e.file.Size, e.stamp()
		record.Progress.Digest, err = e.file.Digest(ctx)
	}
	return record, err
}

// judge sets the standing of entries from what the table has of each. It reads a file only
// if its size is the same and its version is not.
func judge(ctx context.Context, entries []*entry, again func(*entry) bool) error {
	comparing, ctx := errgroup.WithContext(ctx)
	comparing.SetLimit(comparedAtOnce)
	for _, e := range entries {
		e.replaces = false
		switch isNew := !e.isLoaded() || again(e); {
		case e.part != nil:
			e.standing = e.judgeSpan()
		case isNew && e.file != nil && e.file.Size == 0:
			// An empty file is not remembered: its writer may have only just created it.
			e.standing = skipped
		case isNew:
			e.standing = wanted
		case e.file == nil:
			e.standing = skipped
		case e.loaded.Steps != e.steps || e.loaded.Size != e.file.Size:
			e.standing = changed
		case e.stamp() != 0 && e.loaded.Stamp == e.stamp():
			e.standing = skipped
		default:
			comparing.Go(func() error {
				digest, err := e.file.Digest(ctx)
				if e.standing = skipped; digest != e.loaded.Digest {
					e.standing = changed
				}
				return err
			})
		}
	}
	return comparing.Wait()
}

// resolve does with a changed entry what --on-changed says.
func (e *entry) resolve(onChanged string) {
	switch {
	case e.standing != changed:
	case onChanged == "skip":
		e.standing = accepted
	case onChanged == "replace" && e.file.Size == 0:
		e.standing, e.replaces = accepted, true
	case onChanged == "replace":
		e.standing, e.replaces = wanted, true
	}
}

var errChanged = errors.New("--on-changed replace swaps its earlier rows for these, --on-changed skip keeps the earlier ones, and --again loads it as if it were new")

// checkUnchanged fails if any of the entries has changed since it was loaded.
func checkUnchanged(entries []*entry) error {
	all := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.standing != changed })
	if len(all) == 0 {
		return nil
	}
	first, others := all[0], ""
	if len(all) > 1 {
		others = fmt.Sprintf(" (and %d more)", len(all)-1)
	}
	how := "has changed since it was loaded"
	if first.loaded.Steps != first.steps {
		how = "was loaded before, through another filter or other steps"
	}
	return fmt.Errorf("%s%s %s; %w", first.file.Origin.Name, others, how, errChanged)
}
