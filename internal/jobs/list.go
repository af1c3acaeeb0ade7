package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"ingest"
	"ingest/pipeline"
)

const pageSize = 200

// rows yields River's jobs, a page at a time.
func (q *Queue) rows(ctx context.Context, params *river.JobListParams) iter.Seq2[*rivertype.JobRow, error] {
	return func(yield func(*rivertype.JobRow, error) bool) {
		for params = params.First(pageSize); ; {
			page, err := q.river.JobList(ctx, params)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, row := range page.Jobs {
				if !yield(row, nil) {
					return
				}
			}
			if len(page.Jobs) < pageSize {
				return
			}
			params = params.After(page.LastCursor)
		}
	}
}

func partsOf(id int64) *river.JobListParams {
	return river.NewJobListParams().Where(parentOf+" = @parent", river.NamedArgs{"parent": idText(id)})
}

// Jobs implements Service.
func (q *Queue) Jobs(ctx context.Context, filter Filter) ([]Job, error) {
	if filter.Limit < 0 || filter.Limit > maxLimit || filter.State != "" && !slices.Contains(States, filter.State) {
		return nil, &ingest.OptionError{Err: fmt.Errorf("the limit goes up to %d, and the states are %v", maxLimit, States)}
	}
	params := river.NewJobListParams().Where(parentOf + " IS NULL")
	if filter.PartOf != 0 {
		params = partsOf(filter.PartOf)
	}
	jobs := []Job{}
	for row, err := range q.rows(ctx, params.OrderBy(river.JobListOrderByID, river.SortOrderDesc)) {
		if err != nil {
			return nil, err
		}
		job := jobOf(row)
		if err := q.countParts(ctx, &job); err != nil {
			return nil, err
		}
		if job.Result = nil; filter.State == "" || job.State == filter.State {
			jobs = append(jobs, job)
		}
		if len(jobs) == cmp.Or(filter.Limit, DefaultLimit) {
			break
		}
	}
	return jobs, nil
}

// Job implements Service.
func (q *Queue) Job(ctx context.Context, id int64) (Job, error) {
	row, err := q.row(ctx, id)
	if err != nil {
		return Job{}, err
	}
	job := jobOf(row)
	if err := q.countParts(ctx, &job); err != nil || job.Parts == nil || !job.State.IsFinal() {
		return job, err
	}
	job.Result = cmp.Or(job.Result, &ingest.RunFileResult{})
	var lastEnded time.Time
	for row, err := range q.rows(ctx, partsOf(id)) {
		if err != nil {
			return job, err
		}
		part := jobOf(row)
		if part.Result != nil {
			addResult(&job.Result.Result, part.Result.Result, part.Ended.After(lastEnded))
		}
		if part.Ended.After(lastEnded) {
			lastEnded = part.Ended
		}
		if part.State == Failed && job.Error == "" {
			job.Error = fmt.Sprintf("%s (in job %d; failed parts: %d; `ingest jobs retry %d` tries the same files again, and a new job takes those that are there now)",
				part.Error, part.ID, job.Parts[Failed], id)
			job.Fault = part.Fault
		}
	}
	return job, nil
}

func (q *Queue) row(ctx context.Context, id int64) (*rivertype.JobRow, error) {
	row, err := q.river.JobGet(ctx, id)
	if errors.Is(err, rivertype.ErrNotFound) {
		return nil, fmt.Errorf("job %d: %w", id, ErrNotFound)
	}
	return row, err
}

// countParts makes a job that was split stand for its parts. Its own row completed as it made them.
func (q *Queue) countParts(ctx context.Context, job *Job) error {
	if job.PartOf != 0 {
		return nil
	}
	field := func(name string) string { return `CAST(metadata -> 'output' ->> '` + name + `' AS bigint)` }
	sum := func(name string) string { return `CAST(coalesce(sum(` + field(name) + `), 0) AS bigint), ` }
	parts := map[State]int{}
	err := q.each(ctx, func(rows *sql.Rows) error {
		var state rivertype.JobState
		var count int
		var progress Progress
		var ended int64
		err := rows.Scan(&state, &count, &progress.Bytes, &progress.TotalBytes, &progress.Rows, &ended)
		parts[stateOf(state, false)] += count
		job.Progress = Progress{job.Progress.Bytes + progress.Bytes, job.Progress.TotalBytes + progress.TotalBytes, job.Progress.Rows + progress.Rows}
		if timeOf(ended).After(job.Ended) {
			job.Ended = timeOf(ended)
		}
		return err
	}, `SELECT CAST(state AS text), count(*), `+sum("bytes")+sum("total_bytes")+sum("rows")+`coalesce(max(`+field("ended_ms")+`), 0)
		FROM river_job WHERE `+parentOf+` = $1 GROUP BY state`, idText(job.ID))
	if len(parts) > 0 {
		job.Parts = parts
	}
	switch {
	case job.Parts == nil:
	case !job.State.IsFinal() || parts[Queued]+parts[Running] > 0:
		job.State = Running
	case parts[Cancelled] > 0:
		job.State = Cancelled
	case parts[Failed] > 0:
		job.State = Failed
	default:
		job.State, job.Error, job.Fault = Succeeded, "", ""
	}
	if !job.State.IsFinal() {
		job.Ended = time.Time{}
	}
	return err
}

func addResult(sum *ingest.Result, part ingest.Result, endedLast bool) {
	for _, more := range part.Tables {
		at := slices.IndexFunc(sum.Tables, func(t ingest.TableResult) bool { return t.Table == more.Table })
		if at < 0 {
			sum.Tables = append(sum.Tables, more)
			continue
		}
		t := &sum.Tables[at]
		if endedLast {
			t.Unpublished = more.Unpublished
		}
		t.Add(more)
	}
	sum.Steps = pipeline.SumFigures(sum.Steps, part.Steps)
}
