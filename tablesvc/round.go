package tablesvc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
)

// Report is what a round did.
type Report struct {
	Finished       int    `json:"finished"` // commits that dead writers had decided
	Aborted        int    `json:"aborted"`  // commits that they had not
	ClusteredFiles int    `json:"clustered_files"`
	WrittenFiles   int    `json:"written_files"`           // what those became
	Published      int    `json:"published,omitempty"`     // Iceberg snapshots and Delta versions
	WidenedFiles   int    `json:"widened_files,omitempty"` // rewritten for them in the present types
	CleanedFiles   int    `json:"cleaned_files"`
	Archived       int    `json:"archived"` // instants
	DroppedUploads int    `json:"dropped_uploads"`
	Blocked        string `json:"blocked,omitempty"` // what keeps the timeline from shrinking
}

// round is one pass of every service.
type round struct {
	*Service
	designated bool
	thorough   bool   // do what is not yet due, and go on until nothing is left
	floor      string // unless thorough

	notes  commitlog.Services // as they will be after it
	report Report
}

func (r *round) run(ctx context.Context) error {
	return r.underLease(ctx, r.designated, func(ctx context.Context) error {
		head, err := r.log.Head(ctx)
		if err != nil {
			return err
		}
		r.notes, r.sourcesSeen = head.Services, r.log.Activity().Sources
		failure := r.runSteps(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return errors.Join(failure, r.log.UpdateServices(ctx, func(notes *commitlog.Services) error {
			r.notes.Lease, r.notes.LastRound = notes.Lease, r.now()
			*notes = r.notes
			return nil
		}))
	})
}

type step struct {
	name string
	do   func(context.Context) error
}

// inTurn does not let a step that fails keep the others from running.
func inTurn(ctx context.Context, steps ...step) error {
	var errs []error
	for _, step := range steps {
		if err := step.do(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil && !errors.Is(err, commitlog.ErrOvertaken) && !errors.Is(err, commitlog.ErrAborted) {
			errs = append(errs, fmt.Errorf("%s: %w", step.name, err))
		}
	}
	return errors.Join(errs...)
}

func (r *round) runSteps(ctx context.Context) error {
	settle, sweep := step{"recovery", r.settle}, step{"recovery", r.log.Sweep}
	pack, publish, clean := step{"clustering", r.pack}, step{"publishing", r.publish}, step{"cleaning", r.clean}
	archive, retire, drop := step{"archival", r.archive}, step{"archival", r.retire}, step{"removal of uploads", r.dropUploads}
	if r.thorough { // which also settles the instants that it adds
		return inTurn(ctx, settle, pack, publish, clean, settle, sweep, archive, retire, drop)
	}
	if r.log.Settings().Publishing.Ever { // which needs commits before they are archived, and frees files
		return inTurn(ctx, settle, sweep, pack, publish, clean, archive, retire, drop)
	}
	// What is old does not depend on what is new, and a busy table cannot wait for one and then the other.
	settleErr := inTurn(ctx, settle)
	oldErr := make(chan error, 1)
	go func() { oldErr <- inTurn(ctx, sweep, clean, archive, retire, drop) }()
	err := errors.Join(settleErr, inTurn(ctx, pack), <-oldErr)
	if r.report.ClusteredFiles > 0 && r.notes.Uncleaned.IsZero() {
		r.notes.Uncleaned = r.now()
	}
	return err
}

func (r *round) settle(ctx context.Context) (err error) {
	if r.thorough {
		if r.floor, err = r.floorAboveAll(ctx); err != nil {
			return err
		}
	}
	for more := true; more; {
		settled, err := r.log.Settle(ctx, r.floor)
		r.report.Finished += settled.Finished
		r.report.Aborted += settled.Aborted
		if err != nil {
			return err
		}
		if r.report.Blocked = ""; settled.Blocker != nil {
			r.report.Blocked = describePending(*settled.Blocker)
		}
		more = settled.More
	}
	return nil
}

// floorAboveAll takes in instants of writers whose clocks run ahead.
func (r *round) floorAboveAll(ctx context.Context) (string, error) {
	floor := hudi.InstantAt(r.now())
	ahead, err := r.log.TimelineAfter(ctx, floor)
	if len(ahead) > 0 {
		floor = ahead[len(ahead)-1].Time
	}
	return floor, err
}

func (r *round) archive(ctx context.Context) error {
	for {
		plan, err := r.log.PlanArchive(ctx, r.opts.KeepCommits)
		if err != nil {
			return err
		}
		if plan.Blocker != nil && r.report.Blocked == "" {
			r.report.Blocked = describeBlocker(*plan.Blocker)
		}
		if err := r.log.RemoveStrays(ctx, plan); err != nil {
			return err
		}
		if !r.thorough && len(plan.Instants) < r.opts.KeepCommits/2 {
			return nil
		}
		if err := r.log.Archive(ctx, plan); err != nil {
			return err
		}
		if r.report.Archived += len(plan.Instants); !plan.More {
			return nil
		}
	}
}

// shortestWait keeps a wait for the store's clock from becoming a stream of requests.
const shortestWait = 100 * time.Millisecond

func (r *round) retire(ctx context.Context) error {
	for {
		r.notes.RetireAt = time.Time{}
		wait, err := r.log.Retire(ctx, r.opts.Grace)
		if err != nil || wait == 0 {
			return err
		}
		if r.notes.RetireAt = r.now().Add(wait); !r.thorough {
			return nil
		}
		if err := r.sleep(ctx, max(wait, shortestWait)); err != nil {
			return err
		}
		if err := r.swapLease(ctx, r.designated); err != nil { // which tells the store's time
			return err
		}
	}
}

// uploadSweepEvery spaces out listings of uploads, which may cover the whole bucket.
const uploadSweepEvery = 10 * time.Minute

func (r *round) dropUploads(ctx context.Context) (err error) {
	if !r.thorough && r.report.Aborted == 0 && r.now().Sub(r.notes.UploadsSwept) < uploadSweepEvery {
		return nil
	}
	r.notes.UploadsSwept = r.now()
	r.report.DroppedUploads, err = r.log.DropAbandoned(ctx)
	return err
}
