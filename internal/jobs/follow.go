package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// Polls start quick, for short jobs, and slow down.
	firstPoll, slowestPoll = 20 * time.Millisecond, 250 * time.Millisecond
	// patience is how long a follower goes without an answer, as while a server restarts.
	patience = 2 * time.Minute
	// lookTimeout ends a look at a queue that has fallen silent. The next goes on where it stopped.
	lookTimeout = 30 * time.Second
)

// Error is the failure of a job, or of following one.
type Error struct {
	Message string
	Fault   Fault
}

func (e *Error) Error() string { return e.Message }

// Err returns an *Error if the job is over and did not succeed.
func (j Job) Err() error {
	switch j.State {
	case Failed:
		return &Error{j.Error, j.Fault}
	case Cancelled:
		return &Error{Message: fmt.Sprintf("job %d was cancelled; what it had committed stays", j.ID)}
	}
	return nil
}

// Follow waits for a job to end. It shows each look at the job, with what has been logged since the last.
func Follow(ctx context.Context, service Service, id int64, show func(job Job, logged string)) (Job, error) {
	var cursor int64
	look := func() (Job, error) {
		ctx, cancel := context.WithTimeout(ctx, lookTimeout)
		defer cancel()
		// The log is read second, as it is whole once the job is over.
		job, err := service.Job(ctx, id)
		for more := true; more && err == nil; {
			var log Log
			if log, err = service.Log(ctx, id, cursor); err == nil {
				cursor, more = log.Next, log.Text != ""
				show(job, log.Text)
			}
		}
		return job, err
	}
	answered := time.Now()
	for pause := firstPoll; ; pause = min(pause*5/4, slowestPoll) {
		job, err := look()
		switch {
		case err == nil && job.State.IsFinal(), errors.Is(err, ErrNotFound):
			return job, err
		case err == nil:
			answered = time.Now()
		case time.Since(answered) > patience:
			return job, &Error{fmt.Sprintf("lost sight of job %d, which may still run; see `ingest jobs show %[1]d`: %v", id, err), UnknownOutcome}
		}
		select {
		case <-ctx.Done():
			return job, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
