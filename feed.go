package ingest

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/pipeline"
	"ingest/pipeline/source"
)

// Files are claimed in groups that start at a small share of them and grow to these bounds, so that
// processes share out a few files, and many small ones cost few requests.
const (
	maxClaimedFiles = 8192
	maxClaimedBytes = 16 << 20
	claimGrowth     = 8
	firstClaimShare = 32
	// A group of many files may have this much for each, as it costs a swap of every board.
	claimedBytesPerFile = 16 << 10
)

// feed is an input within one attempt. It hands out files, claiming them as they are started.
type feed struct {
	*input
	attempt  *attempt
	readsAll bool
	// known holds the columns whose types a table has settled, and reading all that are read.
	known, reading *arrow.Schema

	waiting []*source.File
	// taken files are read; passed ones turned out to be another process's.
	taken, passed []*source.File
	groupFiles    int
}

func (a *attempt) newFeed(in *input) *feed {
	f := &feed{input: in, attempt: a, readsAll: a.checking || a.readsAll(in), waiting: in.queue}
	f.groupFiles = min(max(1, len(in.queue)/firstClaimShare), maxClaimedFiles)
	if in.window != nil && !in.window.Shared || a.opts.Hosting.isPart() {
		f.groupFiles = maxClaimedFiles
	}
	if f.readsAll {
		f.waiting, in.busy = in.files, nil
	}
	return f
}

func (f *feed) prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (_ *pipeline.Plan, err error) {
	if err := pipeline.WantInputs(inputs, 0); err != nil {
		return nil, err
	}
	if f.reading, err = f.schema(ctx, f.known, f.readsAll); err != nil {
		return nil, err
	}
	used, pruned := prune(f.reading, env.Wanted)
	format := f.format
	format.Reject = env.Reject
	return source.Reading{
		Format: format, Schema: used, IgnoreUnknown: pruned, Next: f.next, MayWiden: f.mayWiden,
		Advance: f.attempt.progress.advance, Done: f.done, Refuse: f.attempt.refuse,
	}.Plan(), nil
}

// prune leaves out the columns that no later step looks at, but keeps one to count rows by.
func prune(columns *arrow.Schema, wanted pipeline.Wanted) (_ *arrow.Schema, pruned bool) {
	if wanted == nil || columns.NumFields() == 0 {
		return columns, false
	}
	var kept []arrow.Field
	for _, column := range wantedColumns(columns, wanted) {
		kept = append(kept, columns.Field(column))
	}
	if kept == nil {
		kept = append(kept, columns.Field(0))
	}
	return arrow.NewSchema(kept, nil), true
}

func (f *feed) next(ctx context.Context) ([]*source.File, error) {
	for {
		group := f.nextGroup()
		if len(group) == 0 {
			return nil, nil
		}
		won := map[*source.File]bool{}
		for _, w := range f.attempt.writes {
			if f.attempt.checking || !slices.Contains(f.tables, w.target) {
				continue
			}
			if err := w.claimFiles(ctx, group, won); err != nil {
				return nil, err
			}
		}
		f.waiting = f.waiting[len(group):]
		start := len(f.taken)
		for _, file := range group {
			if !won[file] && !f.readsAll {
				f.passed = append(f.passed, file)
				continue
			}
			// A side that every commit reads whole must leave room for the files that it serves.
			if f.taken = append(f.taken, file); !f.readsAll {
				f.attempt.took(file)
			}
			f.attempt.quarantine.watch(file, f.input)
		}
		if len(f.taken) > start {
			return f.taken[start:], nil
		}
	}
}

// nextGroup returns the files to claim next, or none if the commit is full.
func (f *feed) nextGroup() []*source.File {
	room := max(maxClaimedBytes, int64(f.groupFiles)*claimedBytesPerFile)
	if !f.readsAll {
		room = min(room, f.attempt.roomInCommit())
	}
	count := 0
	for ; count < min(len(f.waiting), f.groupFiles) && room > 0; count++ {
		room -= f.waiting[count].Size
	}
	f.groupFiles = min(f.groupFiles*claimGrowth, maxClaimedFiles)
	return f.waiting[:count]
}

// roomInCommit is how many more bytes of input the commit takes, give or take a file.
func (a *attempt) roomInCommit() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.takenFiles > 0 && a.opts.CommitEvery > 0 && time.Since(a.started) >= a.opts.CommitEvery:
		return 0
	case a.opts.CommitBytes > 0:
		return a.opts.CommitBytes - a.takenBytes
	}
	return math.MaxInt64
}

func (a *attempt) took(file *source.File) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.takenFiles++
	a.takenBytes += file.Size
}

func (f *feed) done(file *source.File, tally source.Tally) {
	f.attempt.quarantine.count(file, tally.Rows)
	for _, w := range f.attempt.writes {
		if w.takes(&file.Origin) {
			w.noteMissing(&file.Origin, tally.Missing)
		}
	}
}

// countRows tells the parts of a window what a commit took of them.
func (f *feed) countRows() {
	if f.lastRead = f.reading; f.window == nil {
		return
	}
	for _, file := range f.taken {
		part, read := f.window.partOf[file], f.attempt.quarantine.files[&file.Origin]
		part.Rows, part.Rejected = part.Rows+read.rows-read.bad, part.Rejected+read.bad
	}
}

// requeue leaves the files that some table still lacks to later attempts.
func (f *feed) requeue() {
	var again []*source.File
	for _, file := range slices.Concat(f.taken, f.passed) {
		switch {
		case !f.lacked(file):
		case slices.ContainsFunc(f.attempt.writes, func(w *writing) bool { return w.held[file] }):
			f.busy = append(f.busy, file)
		default:
			again = append(again, file)
		}
	}
	f.attempt.progress.drop(f.passed, f.lacked)
	if f.queue = f.waiting; len(again) > 0 || f.readsAll {
		f.queue = slices.DeleteFunc(slices.Concat(again, f.waiting), func(file *source.File) bool { return !f.lacked(file) })
	}
}
