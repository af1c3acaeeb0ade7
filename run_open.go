package ingest

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/zeebo/xxh3"

	"ingest/pipeline"
	"ingest/pipeline/source"
)

// open finds the files, opens the tables, and works out what each table lacks.
func (r *run) open(ctx context.Context) (err error) {
	if r.opts, err = r.opts.withDefaults(); err != nil {
		return err
	}
	r.inputs, r.served = map[string]*input{}, map[string]bool{}
	r.progress.report = r.opts.Progress
	if r.graph, err = r.resolveSteps(); err != nil {
		return err
	}
	if _, err := r.graph.Shape(); err != nil {
		return err
	}
	r.lineage = newLineage(r.graph)
	// Tables come first, so that a wrong one is refused before standard input is used up.
	for _, step := range r.graph.Steps {
		if op, ok := step.Operator.(*writeTable); ok {
			if err := r.addTarget(ctx, step.Name, op); err != nil {
				return &pipeline.StepError{Step: step.Name, Err: tableError{err}}
			}
		}
	}
	for _, step := range r.graph.Steps {
		if op, ok := step.Operator.(*readFiles); ok {
			if r.inputs[step.Name], err = r.newInput(ctx, step.Name, op); err != nil {
				return &pipeline.StepError{Step: step.Name, Err: err}
			}
		}
	}
	for _, sink := range r.sinks() {
		if err := r.connect(ctx, sink); err != nil {
			return &pipeline.StepError{Step: sink, Err: err}
		}
	}
	for _, in := range r.inputs {
		if err := r.enqueue(in); err != nil {
			return &pipeline.StepError{Step: in.step, Err: err}
		}
	}
	return nil
}

func (r *run) addTarget(ctx context.Context, step string, op *writeTable) error {
	t, err := newTarget(ctx, step, op, r.opts.Options, r.checking)
	if err != nil {
		return err
	}
	for _, other := range r.targets {
		if other.table.Location() == t.table.Location() {
			return fmt.Errorf("step %q writes the same table; join the two streams with a union, and write once", other.step)
		}
	}
	t.window, r.targets = r.window, append(r.targets, t)
	return nil
}

// connect ties a sink to the inputs that feed it.
func (r *run) connect(ctx context.Context, sink string) error {
	routes := r.lineage.upstream(sink)
	var main, sides []*input
	t, unnamed, whole := r.target(sink), false, false
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		switch in := r.inputs[name]; {
		case len(r.lineage[name].Inputs) > 0:
		case in == nil:
			unnamed = unnamed || routes[name] != asSide
		case routes[name] == asSide:
			sides = append(sides, in)
		default:
			main = append(main, in)
			whole = whole || routes[name] != rowByRow
		}
	}
	combined := whole || unnamed || shareFiles(main)
	whole = combined || t == nil || t.op() == opOverwrite
	for _, in := range sides {
		in.wholly = append(in.wholly, sink)
	}
	for _, in := range main {
		if whole {
			in.wholly = append(in.wholly, sink)
		} else {
			in.tables = append(in.tables, t)
		}
	}
	if t == nil {
		return nil
	}
	if t.whole = whole; combined {
		if err := r.trackResult(ctx, t, main, sides, unnamed); err != nil {
			return err
		}
	} else {
		for _, in := range main {
			files := in.matched
			if whole {
				files = in.files
			}
			t.track(files, r.lineage.fingerprint(in.step, sink))
		}
	}
	if t.due = len(t.entries); t.due == 0 && t.op() == opOverwrite {
		return errEmptyOverwrite
	}
	if r.checking {
		return nil
	}
	if err := t.consult(ctx, t.entries); err != nil {
		return tableError{err}
	}
	return nil
}

// shareFiles reports whether two of the inputs read the same file, which one claim cannot cover.
func shareFiles(inputs []*input) bool {
	if len(inputs) < 2 {
		return false
	}
	seen := map[string]bool{}
	for _, in := range inputs {
		for _, file := range in.files {
			if seen[file.Origin.Key] {
				return true
			}
			seen[file.Origin.Key] = true
		}
	}
	return false
}

// trackResult keys a result on all of its inputs: each main file is remembered with the steps,
// the names of the others and the content of the sides. A result of input with no name has one entry.
func (r *run) trackResult(ctx context.Context, t *target, main, sides []*input, unnamed bool) error {
	recipe := xxh3.New()
	byKey := map[string]*source.File{}
	for _, in := range main {
		_, _ = recipe.Write(binary.BigEndian.AppendUint64(nil, r.lineage.fingerprint(in.step, t.step)))
		for _, file := range in.files {
			unnamed = unnamed || file.Origin.Key == ""
			byKey[file.Origin.Key] = file
		}
	}
	if unnamed {
		r.opts.Hosting.nameOnce(t)
		t.entries = []*entry{{key: entryKey(t.opts.ID, "")}}
		return nil
	}
	for _, in := range sides {
		for _, file := range in.files {
			digest, err := file.Digest(ctx)
			if err != nil {
				return err
			}
			_, _ = recipe.Write(digest[:])
		}
	}
	var files []*source.File
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		_, _ = recipe.WriteString(key + "\n")
		files = append(files, byKey[key])
	}
	t.track(files, recipe.Sum64())
	return nil
}

// enqueue lines up the files of an input that some table lacks.
func (r *run) enqueue(in *input) error {
	feedsTable := len(in.tables) > 0 || slices.ContainsFunc(in.wholly, func(sink string) bool { return r.target(sink) != nil })
	if in.badRows != nil && !feedsTable {
		return errors.New("quarantined rows are kept in a table, and this step feeds none")
	}
	if len(in.tables)+len(in.wholly) == 1 {
		for _, t := range r.targets {
			if above := r.lineage.upstream(t.step); len(above) == 1 && above[in.step] != 0 && t.deleteWhen == nil {
				in.only = t
			}
		}
	}
	in.queue = slices.DeleteFunc(slices.Clone(in.files), func(f *source.File) bool { return !in.lacked(f) })
	r.progress.expect(r.unread(in))
	return nil
}
