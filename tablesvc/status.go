package tablesvc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
	"ingest/internal/storage"
	"ingest/tablesvc/publish"
)

// Status is the state of a table's services.
type Status struct {
	Holder    *commitlog.Lease // nil if the lease is free
	LastRound time.Time        // zero if there has been none
	Writers   []commitlog.Pending

	ActiveInstants int
	Unsettled      int // instants
	Unclustered    int // commits since clustering last ran
	AwaitingClean  int // commits whose replaced files are still kept

	Publishing []publish.Lag

	Blocked  string // what keeps the timeline from shrinking
	Warnings []string
}

// Inspect reads the status. It writes nothing, and reads no archived history.
func Inspect(ctx context.Context, log *commitlog.Log) (Status, error) {
	head, err := log.Head(ctx)
	if err != nil {
		return Status{}, err
	}
	timeline, err := log.Timeline(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{LastRound: head.Services.LastRound, ActiveInstants: len(timeline)}
	var unsettled []commitlog.Instant
	for _, instant := range timeline {
		if instant.Action != hudi.Savepoint && (instant.Time > head.Settled || instant.Foreign) {
			unsettled = append(unsettled, instant)
		}
	}
	if status.Writers, err = log.Writers(ctx, unsettled); err != nil {
		return Status{}, err
	}
	if err := log.Writable(); err != nil {
		status.Warnings = append(status.Warnings, err.Error())
	}
	if head.Floor == "" || len(status.Warnings) > 0 { // ingest does not write here
		return status, nil
	}
	if isLive(log, head.Services.Lease) {
		status.Holder = &head.Services.Lease
	}
	status.countBacklog(head, timeline)
	if status.Publishing, err = publish.Lags(ctx, log); err != nil {
		return Status{}, err
	}

	if len(status.Writers) > 0 {
		status.Blocked = describePending(status.Writers[0])
	} else if plan, err := log.PlanArchive(ctx, defaultKeepCommits); err != nil {
		return Status{}, err
	} else if plan.Blocker != nil {
		status.Blocked = describeBlocker(*plan.Blocker)
	}
	// Few writers have the right to read a bucket's rules.
	if status.Warnings, err = storage.LifecycleWarnings(ctx, log.Store()); err != nil && !errors.Is(err, storage.ErrRefused) {
		status.Warnings = append(status.Warnings, fmt.Sprintf("the bucket's lifecycle rules could not be checked: %v", err))
	}
	return status, nil
}

func (s *Status) countBacklog(head commitlog.Head, timeline []commitlog.Instant) {
	for _, instant := range timeline {
		if instant.Time > head.Settled {
			s.Unsettled++
		}
		if instant.IsWrite() && instant.Time > head.Services.Counted && head.Settings.ClusterEvery >= 0 {
			s.Unclustered++
		}
		if instant.Completed() && instant.Rewrites() && instant.Time > head.Cleaned {
			s.AwaitingClean++
		}
	}
}

func describePending(p commitlog.Pending) string {
	switch {
	case p.Foreign:
		return fmt.Sprintf("%s %s of another engine is pending; finish it or roll it back there", p.Action, p.Instant)
	case p.Dead:
		return fmt.Sprintf("%s %s of %s was abandoned; the next round of the services recovers it", p.Action, p.Instant, p.Process)
	}
	return fmt.Sprintf("%s %s of %s is pending", p.Action, p.Instant, p.Process)
}

func describeBlocker(instant commitlog.Instant) string {
	switch {
	case !instant.Completed():
		return describePending(commitlog.Pending{Instant: instant.Time, Action: instant.Action, Foreign: true})
	case instant.Action == hudi.Savepoint:
		return fmt.Sprintf("savepoint %s keeps the table as it was then", instant.Time)
	}
	return fmt.Sprintf("the files that %s replaced are kept until their retention is over", instant.Time)
}
