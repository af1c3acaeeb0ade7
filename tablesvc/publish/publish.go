// Package publish shows a table's data files as an Iceberg and a Delta table too, and registers
// them in catalogs.
//   - Each version is the table after some whole commits, and no version lacks a commit of an earlier one.
//   - A version is decided by swapping its format's state, and only then gets a name that readers
//     find. So any number of processes may publish at once, and any may stop at any step.
//   - Cleaning that heeds Held removes no file of a version that has not expired.
//
// docs/publishing.md describes the steps and the objects.
package publish

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/batch"
	"ingest/tablesvc/publish/delta"
	"ingest/tablesvc/publish/iceberg"
	"ingest/tablesvc/publish/mirror"
)

// Options configures a round of publishing.
type Options struct {
	Budget  *batch.Budget
	Profile string // of AWS, for Glue
	// Rewrite writes files again in the table's present types.
	Rewrite commitlog.Rewrite
	// Retention is how long a version is kept once another has followed it.
	Retention time.Duration
	// Thorough does now what would otherwise wait until it is worth its cost.
	Thorough bool
	// Purge keeps only what the newest versions need.
	Purge bool
}

// Report is what a round did, in both formats together.
type Report struct {
	Versions  int
	Rewritten int // data files whose types a format could not follow
}

// format is one of the formats in which a table can be published.
type format struct {
	name   string
	wanted func(commitlog.Publishing) bool
	empty  func() mirror.Format
}

func icebergFormat() format {
	return format{"iceberg", func(p commitlog.Publishing) bool { return p.Iceberg }, func() mirror.Format { return new(iceberg.Table) }}
}

func deltaFormat() format {
	return format{"delta", func(p commitlog.Publishing) bool { return p.Delta }, func() mirror.Format { return new(delta.Table) }}
}

func formats() []format { return []format{icebergFormat(), deltaFormat()} }

// Owns reports whether an object of a table is among its published metadata.
func Owns(head commitlog.Head, key string) bool {
	_, _, isData := hudi.ParseBaseFileName(path.Base(key)) // another engine may have a partition of that name
	return head.Settings.Publishing.Ever && !isData &&
		slices.ContainsFunc(formats(), func(f format) bool { return strings.HasPrefix(key, f.empty().Folder()) })
}

// round is one pass over the formats and catalogs.
type round struct {
	Options
	log    *commitlog.Log
	head   commitlog.Head
	report Report
	errs   []error
}

// Run publishes what has been committed since the last time, and expires old versions. One format or
// catalog that fails does not stop the others. The error is commitlog.ErrOvertaken only if nothing else went wrong.
func Run(ctx context.Context, log *commitlog.Log, opts Options) (Report, error) {
	if !log.Settings().Publishing.Ever {
		return Report{}, nil
	}
	head, err := log.Head(ctx)
	if err != nil {
		return Report{}, err
	}
	r := &round{Options: opts, log: log, head: head}
	var enrolled []*enrolment
	for _, c := range catalogs() {
		if e := r.enrol(ctx, c); e != nil {
			enrolled = append(enrolled, e)
		}
	}
	var current []*publication
	for _, f := range formats() {
		p := &publication{round: r, format: f}
		if r.note(f.name, p.load(ctx)) && r.note(f.name, p.explain(ctx, p.update(ctx))) && len(p.Versions) > 0 {
			current = append(current, p)
		}
	}
	// A catalog keeps its snapshot from expiring, and afterwards has to hear of those that did.
	registered, expired := r.register(ctx, enrolled), false
	for _, p := range current {
		before := p.Revision
		r.note(p.name, p.explain(ctx, p.expire(ctx, registered)))
		expired = expired || p.Revision != before
	}
	if expired {
		r.register(ctx, enrolled)
	}
	if faults := slices.DeleteFunc(slices.Clone(r.errs), yielded); len(faults) > 0 {
		return r.report, errors.Join(faults...)
	}
	return r.report, errors.Join(r.errs...)
}

func yielded(err error) bool {
	return errors.Is(err, commitlog.ErrOvertaken) || errors.Is(err, commitlog.ErrAborted)
}

// note keeps an error, and reports whether there was none.
func (r *round) note(name string, err error) bool {
	if err != nil {
		r.errs = append(r.errs, fmt.Errorf("%s: %w", name, err))
	}
	return err == nil
}

// update brings a format in line with the settings and the timeline.
func (p *publication) update(ctx context.Context) error {
	// The settings are read after the state, so one who saw the state turned on sees why.
	head, err := p.log.Head(ctx)
	if err != nil {
		return err
	}
	wanted := p.wanted(head.Settings.Publishing)
	if p.On && (!wanted || p.Table.Moved(p.site())) {
		p.Table.Withdraw()
		p.state = state{Revision: p.Revision, Table: p.Table}
		err = p.decide(ctx, nil, true)
	} else if p.Unfinished {
		err = p.finish(ctx)
	}
	if err != nil || !wanted {
		return err
	}
	if !p.On {
		if err := p.start(ctx); err != nil {
			return err
		}
	}
	return p.follow(ctx)
}

// start stores a state without versions, which stops cleaning until the first one has been made.
func (p *publication) start(ctx context.Context) error {
	if at := mirror.URL(p.log.Store()); p.name == icebergFormat().name && strings.ContainsAny(at, "#?") {
		return fmt.Errorf("readers of Iceberg end a path at # or ?; move the table from %s, or publish only delta", at)
	}
	if p.stored == "" {
		for object, err := range p.list(ctx, p.Table.Folder()) {
			if err != nil {
				return err
			}
			return fmt.Errorf("%s/%s was written by another program; remove its folder, or do not publish %s", p.log.Store().URL(), object.Key, p.name)
		}
	}
	p.On = true
	return p.save(ctx)
}
