// Package jobs runs loads, pipelines and workflows on other machines, through a River queue in
// SQLite or PostgreSQL.
//   - A job is claimed by one worker at a time, by priority and then by age.
//   - A dead worker's job runs again. The table, not the queue, keeps its rows from loading twice.
//   - A job's row holds no secret: variables get their values on the worker.
package jobs

import (
	"context"
	"errors"
	"time"

	"ingest"
)

// Errors that callers branch on.
var (
	ErrNotFound = errors.New("not found")
	// ErrWrongState means that a job cannot be retried or cancelled as it is now.
	ErrWrongState = errors.New("nothing to do")
)

// Service is a queue, reached directly or through a server.
type Service interface {
	Submit(context.Context, Request) (Job, error)
	Job(ctx context.Context, id int64) (Job, error)
	// Jobs lists jobs newest first, without their results.
	Jobs(context.Context, Filter) ([]Job, error)
	// Log returns some of what a job and its parts have logged after a cursor, which starts at 0.
	Log(ctx context.Context, id, after int64) (Log, error)
	// Retry runs a job that has failed or was cancelled again, or those of its parts that were.
	Retry(ctx context.Context, id int64) (Job, error)
	// Cancel stops a job and its parts. What they have committed stays.
	Cancel(ctx context.Context, id int64) (Job, error)
	Workers(context.Context) ([]WorkerStatus, error)
	// Schedule submits a request at the times of a cron expression.
	Schedule(ctx context.Context, cron string, request Request) (Schedule, error)
	Schedules(context.Context) ([]Schedule, error)
	Unschedule(ctx context.Context, id string) error
}

// State says how far a job has got.
type State string

// The states of a job.
const (
	Queued    State = "queued"
	Running   State = "running"
	Retrying  State = "retrying"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// States lists every state.
var States = []State{Queued, Running, Retrying, Succeeded, Failed, Cancelled}

// IsFinal reports whether only a retry can change the state.
func (s State) IsFinal() bool { return s == Succeeded || s == Failed || s == Cancelled }

// Job is a request and what became of it. One that was split sums up its parts.
type Job struct {
	ID       int64  `json:"id"`
	PartOf   int64  `json:"part_of,omitempty"`
	Name     string `json:"name"`
	Type     string `json:"type"`
	Priority int    `json:"priority"`
	State    State  `json:"state"`
	// Workers names the worker of each attempt, and Machine the host of the last.
	Workers   []string      `json:"workers,omitempty"`
	Machine   string        `json:"machine,omitempty"`
	Submitted time.Time     `json:"submitted_at"`
	Started   time.Time     `json:"started_at,omitzero"`
	Ended     time.Time     `json:"ended_at,omitzero"`
	Parts     map[State]int `json:"parts,omitempty"`
	Progress  Progress      `json:"progress"`
	// Failures holds why each attempt failed, and Error why the job did.
	Failures []string              `json:"failures,omitempty"`
	Error    string                `json:"error,omitempty"`
	Fault    Fault                 `json:"fault,omitempty"`
	Result   *ingest.RunFileResult `json:"result,omitempty"`
}

// Progress is ingest.Progress as it is stored.
type Progress struct {
	Bytes      int64 `json:"bytes"`
	TotalBytes int64 `json:"total_bytes"`
	Rows       int64 `json:"rows"`
}

// Fault marks the failures that have an exit code of their own.
type Fault string

// The faults.
const (
	WrongUsage     Fault = "usage"
	UnknownOutcome Fault = "unknown_outcome"
)

// Filter picks jobs. The zero value picks the latest that are no part of another.
type Filter struct {
	State  State
	PartOf int64
	// Limit is the most jobs to return; 0 means DefaultLimit.
	Limit int
}

// The bounds of a listing.
const (
	DefaultLimit = 50
	maxLimit     = 10_000
)

// Log is a stretch of a job's log. Its Text is empty once there is no more.
type Log struct {
	Text string `json:"text"`
	Next int64  `json:"next"`
}

// WorkerStatus is a worker as it last reported itself.
type WorkerStatus struct {
	ID       string    `json:"id"`
	Machine  string    `json:"machine"`
	Types    []string  `json:"types"`
	Slots    int       `json:"slots"`
	Running  int       `json:"running"`
	Jobs     []int64   `json:"jobs"` // those that are running
	Draining bool      `json:"draining"`
	Started  time.Time `json:"started_at"`
	Seen     time.Time `json:"seen_at"`
}

// Schedule is a request that is submitted again and again.
type Schedule struct {
	ID   string    `json:"id"`
	Name string    `json:"name"`
	Cron string    `json:"cron"`
	Next time.Time `json:"next_at"`
}
