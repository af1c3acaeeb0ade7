package jobs

import (
	"context"
	"fmt"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
)

var unfinished = []rivertype.JobState{rivertype.JobStateAvailable, rivertype.JobStateRetryable, rivertype.JobStateScheduled, rivertype.JobStateRunning}

// Submit implements Service.
func (q *Queue) Submit(ctx context.Context, request Request) (Job, error) {
	request, err := request.withDefaults()
	if err != nil {
		return Job{}, err
	}
	inserted, err := q.river.InsertMany(ctx, []river.InsertManyParams{task{Request: request}.row(metadata{})})
	if err != nil {
		return Job{}, err
	}
	return jobOf(inserted[0].Job), nil
}

// Cancel implements Service.
func (q *Queue) Cancel(ctx context.Context, id int64) (Job, error) {
	job, err := q.Job(ctx, id)
	if err != nil {
		return job, err
	} else if job.State.IsFinal() {
		return job, fmt.Errorf("%w: job %d is over (%s)", ErrWrongState, id, job.State)
	}
	// The lock orders this with a worker that is splitting the job: its parts are made before, or never.
	err = q.transact(ctx, id, func(tx riverdriver.ExecutorTx) error {
		_, err := tx.JobCancel(ctx, &riverdriver.JobCancelParams{ID: id, CancelAttemptedAt: time.Now(), ControlTopic: "river_control"})
		return err
	})
	if err != nil {
		return job, err
	}
	// The last parts go first, so that workers do not move on to them as their own are cancelled.
	parts := partsOf(id).States(unfinished...).OrderBy(river.JobListOrderByID, river.SortOrderDesc)
	return q.changeParts(ctx, id, parts, q.river.JobCancel)
}

// Retry implements Service.
func (q *Queue) Retry(ctx context.Context, id int64) (Job, error) {
	job, err := q.Job(ctx, id)
	switch {
	case err != nil:
		return job, err
	case job.Parts[Failed]+job.Parts[Cancelled] > 0:
		return q.changeParts(ctx, id, partsOf(id).States(rivertype.JobStateDiscarded, rivertype.JobStateCancelled), q.river.JobRetry)
	case job.State != Failed && job.State != Cancelled && job.State != Retrying:
		return job, fmt.Errorf("%w: job %d has not failed (%s)", ErrWrongState, id, job.State)
	}
	if _, err := q.river.JobRetry(ctx, id); err != nil {
		return job, err
	}
	return q.Job(ctx, id)
}

func (q *Queue) changeParts(ctx context.Context, id int64, parts *river.JobListParams, change func(context.Context, int64) (*rivertype.JobRow, error)) (Job, error) {
	for part, err := range q.rows(ctx, parts) {
		if err == nil {
			_, err = change(ctx, part.ID)
		}
		if err != nil {
			return Job{}, err
		}
	}
	return q.Job(ctx, id)
}
