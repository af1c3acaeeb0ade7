package ingest

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/ipc"

	"ingest/pipeline/source"
)

// Part is some files of one read step, which a worker can load without the rest.
type Part struct {
	Step  string          `json:"step"`
	Files []source.Listed `json:"files"`
	// Founded names the write steps whose tables the work has created, and may still add columns to.
	Founded []string `json:"founded,omitempty"`
	// Columns, unless the table settles them all, is what every part reads its files as: an Arrow stream with no rows.
	Columns []byte `json:"columns,omitempty"`
}

// studiedFiles bounds, with studiedBytes, the input that is read an extra time before it is split.
const studiedFiles = 1000

// obeyHost applies the Hosting to a run that is open.
func (r *run) obeyHost(ctx context.Context) error {
	h := r.opts.Hosting
	if h == nil {
		return nil
	}
	for _, t := range r.targets {
		if t.opts.ID == h.Once && t.due == 0 {
			r.opts.Logger.Warn("an earlier attempt of this job has appended this result, which is not made anew", "table", t.result.Table)
		}
		if h.MayRepeat && t.opts.Again && t.appends() {
			return fmt.Errorf("a second try with again (--again) is %w, as it could repeat what the first has committed; "+
				"see `ingest log %s`, and submit what is missing", ErrNotAllowed, t.result.Table)
		}
	}
	if in := r.divisible(); in != nil && h.Share != nil {
		return r.share(ctx, in)
	}
	return nil
}

// divisible returns the input whose files are appended to every sink one by one, if there is just one.
// Other writes depend on the order of their files, and would wait for the table's lock in turn.
func (r *run) divisible() (found *input) {
	for _, sink := range r.sinks() {
		if t := r.target(sink); t == nil || t.whole || t.op() != opBulkInsert {
			return nil
		}
	}
	for _, in := range r.inputs {
		if len(in.tables) > 0 && (found != nil || len(in.wholly) > 0) {
			return nil
		} else if len(in.tables) > 0 {
			found = in
		}
	}
	return found
}

func (r *run) share(ctx context.Context, in *input) error {
	all := Part{Step: in.step}
	for _, t := range r.targets {
		if t.founding {
			all.Founded = append(all.Founded, t.step)
		}
	}
	if err := r.found(ctx, in); err != nil {
		return err
	}
	for _, file := range in.matched {
		if file.Origin.Key == "" {
			return nil // no other process can read a stream
		}
		if in.isOpen(file) {
			all.Files = append(all.Files, source.Listed{Name: file.Origin.Name, Size: file.Size, Version: file.Version})
		}
	}
	if len(all.Files) > 1 && (in.only == nil || in.only.mayEvolve()) {
		columns, err := r.agreeOnColumns(ctx, in)
		if err != nil {
			return err
		}
		var stream bytes.Buffer
		if err := ipc.NewWriter(&stream, ipc.WithSchema(columns)).Close(); err != nil {
			return err
		}
		all.Columns = stream.Bytes()
	}
	shared, err := r.opts.Hosting.Share(all)
	if shared {
		r.progress.change(func() { r.progress.now.TotalBytes = r.progress.now.Bytes })
		for _, t := range r.targets {
			t.due = 0
		}
	}
	return err
}

// agreeOnColumns chooses types with all files in view. Left to itself, one part could read
// as a number what another reads as text, and a filter or an expression would differ between them.
func (r *run) agreeOnColumns(ctx context.Context, in *input) (*arrow.Schema, error) {
	if len(in.queue) <= studiedFiles && totalSize(in.queue) <= studiedBytes {
		in.study(ctx, in.queue)
	}
	attempt := r.newAttempt()
	err := attempt.check(ctx)
	return attempt.feeds[in.step].reading, err
}

// agreedColumns returns those of the part, if the run is one and the step is the one that was split.
func (h *Hosting) agreedColumns(step string) (*arrow.Schema, error) {
	if !h.isPart() || h.Part.Step != step || h.Part.Columns == nil {
		return nil, nil
	}
	stream, err := ipc.NewReader(bytes.NewReader(h.Part.Columns))
	if err != nil {
		return nil, fmt.Errorf("the columns of the part: %w", err)
	}
	defer stream.Release()
	return stream.Schema(), nil
}

func (in *input) isOpen(file *source.File) bool {
	return slices.ContainsFunc(in.tables, func(t *target) bool { return t.byFile[file].open() })
}

// found gives new tables their columns while all files are in view, as a part sees only its own.
// It commits a file, then twice the bytes each time that a table is left without a row.
func (r *run) found(ctx context.Context, in *input) error {
	defer func(asked int64) { r.opts.CommitBytes = asked }(r.opts.CommitBytes)
	hasNoColumns := func(t *target) bool { return t.due > 0 && t.schema() == nil }
	for r.opts.CommitBytes = 1; len(in.queue) > 0 && slices.ContainsFunc(r.targets, hasNoColumns); {
		attempt := r.newAttempt()
		err := attempt.execute(ctx)
		if err == nil {
			r.opts.CommitBytes = 2*attempt.takenBytes + 1
		}
		if err := r.recover(ctx, err); err != nil {
			return err
		}
	}
	return nil
}
