package ingest

import (
	"context"
	"fmt"
	"slices"

	"ingest/pipeline/source"
)

// track adds files to those that the table remembers.
func (t *target) track(files []*source.File, steps uint64) {
	for _, file := range files {
		e := &entry{file: file, key: entryKey(t.opts.ID, file.Origin.Key), steps: steps}
		if t.window != nil && !t.window.isolates() {
			if e.part = t.window.partOf[file]; file != e.part.Files[0] {
				t.byFile[file] = t.byFile[e.part.Files[0]]
				continue
			}
		}
		t.entries = append(t.entries, e)
		t.byFile[file] = e
	}
}

func (t *target) openEntries() []*entry {
	return slices.DeleteFunc(slices.Clone(t.entries), func(e *entry) bool { return !e.open() })
}

// consult asks the table what it has of some open entries.
func (t *target) consult(ctx context.Context, entries []*entry) error {
	keyed := slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.key == "" })
	var overtaken []*entry
	if t.table.log != nil && len(keyed) > 0 {
		progress, err := t.table.log.Progress(ctx, keysOf(keyed))
		if err != nil {
			return err
		}
		for i, e := range keyed {
			if e.loaded != progress[i] || e.standing == accepted {
				e.loaded, overtaken = progress[i], append(overtaken, e)
			}
		}
	}
	if t.consulted {
		return t.settle(ctx, overtaken, false)
	}
	t.consulted = true
	return t.settle(ctx, entries, t.opts.Again)
}

func keysOf(entries []*entry) []string {
	keys := make([]string, len(entries))
	for i, e := range entries {
		keys[i] = e.key
	}
	return keys
}

// settle judges open entries by what the table is now known to have of them.
// A load by another process since the run began counts as the one that --again asked for.
func (t *target) settle(ctx context.Context, entries []*entry, again bool) error {
	overwrites := t.op() == opOverwrite
	err := judge(ctx, entries, func(e *entry) bool { return again || overwrites && e.file != nil && e.file.Origin.Key != "" })
	if err != nil {
		return err
	}
	for _, e := range entries {
		// The rows of a combined result cannot be told apart by file, so they cannot be replaced.
		if !t.whole || t.opts.OnChanged == "skip" {
			e.resolve(t.opts.OnChanged)
		}
		switch t.replacing = t.replacing || e.replaces; e.standing {
		case skipped, stale:
			t.close(e, e.standing)
		case changed:
			if t.window != nil { // it is refused alone
				t.close(e, changed)
			}
		case accepted:
			t.accepted = append(t.accepted, e)
		}
	}
	if t.whole {
		return t.settleResult()
	}
	if t.window != nil {
		return nil
	}
	return checkUnchanged(entries)
}

// settleResult deals with a result of inputs some of which went into an earlier result.
func (t *target) settleResult() error {
	isNew := slices.ContainsFunc(t.entries, func(e *entry) bool { return e.standing == wanted })
	at := slices.IndexFunc(t.entries, func(e *entry) bool { return e.standing == changed || isNew && e.standing != wanted })
	switch {
	case at < 0:
		return nil
	case t.op() == opOverwrite:
		return fmt.Errorf("table %s has had other input under the id %q; use another id, or set again (--again)", t.result.Table, t.opts.ID)
	case t.op() != opUpsert:
		return fmt.Errorf("table %s already holds a result made from %s, and the inputs or steps have changed since; "+
			"appending would count rows twice, so use op overwrite, or set again (--again) to append all the same",
			t.result.Table, t.entries[at].name())
	}
	// An upsert counts no row twice.
	for _, e := range t.entries {
		e.standing = wanted
	}
	t.due, t.result.FilesSkipped = len(t.entries), 0
	return nil
}

// close ends an open entry.
func (t *target) close(e *entry, final standing) {
	e.standing = final
	t.due--
	switch {
	case e.file == nil && final == committed, e.part != nil, final == changed:
	case final == committed:
		t.result.FilesLoaded++
	default:
		t.result.FilesSkipped++
	}
}
