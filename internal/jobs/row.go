package jobs

import (
	"crypto/rand"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/rivertype"

	"ingest"

	"ingest/internal/plainjson"
)

// maxLosses is how many workers a job may outlive. A job that kills its worker must end somewhere.
const maxLosses = 20

// task is the arguments of one of River's jobs.
type task struct {
	Request
	// Once is the name under which tables remember the job's input that has none.
	Once string       `json:"once"`
	Part *ingest.Part `json:"part,omitempty"`
}

func (t task) Kind() string { return t.Type }

// metadata is what River keeps beside a job's arguments.
type metadata struct {
	Name     string `json:"name"`
	Parent   int64  `json:"parent,string,omitempty"`
	Schedule string `json:"schedule,omitempty"`
	Output   report `json:"output,omitzero"`
}

// report is what the latest attempt has said of itself. SQLite merges it into the one before, so no field is left out.
type report struct {
	Progress
	EndedMs int64                 `json:"ended_ms"`
	Fault   Fault                 `json:"fault"`
	Result  *ingest.RunFileResult `json:"result"`
	// Harmless counts the first attempts, as long as each is known to have committed nothing with --again.
	Harmless int `json:"harmless"`
}

// row returns the row to insert for a task whose request has its defaults.
func (t task) row(about metadata) river.InsertManyParams {
	t.Once, about.Name = "job "+rand.Text(), t.name()
	return river.InsertManyParams{Args: t, InsertOpts: &river.InsertOpts{
		Priority: t.Priority, MaxAttempts: 1 + *t.Retries + maxLosses, Metadata: plainjson.Encode(about),
	}}
}

func metadataOf(row *rivertype.JobRow) (about metadata) {
	_ = json.Unmarshal(row.Metadata, &about) // another program's job is shown with what River knows of it
	return about
}

func stateOf(state rivertype.JobState, hasFailed bool) State {
	switch {
	case state == rivertype.JobStateRunning:
		return Running
	case state == rivertype.JobStateCompleted:
		return Succeeded
	case state == rivertype.JobStateDiscarded:
		return Failed
	case state == rivertype.JobStateCancelled:
		return Cancelled
	case hasFailed:
		return Retrying
	}
	return Queued
}

// jobOf describes a row by itself, without its parts.
func jobOf(row *rivertype.JobRow) Job {
	about := metadataOf(row)
	job := Job{
		ID: row.ID, PartOf: about.Parent, Name: about.Name, Type: row.Kind, Priority: row.Priority,
		State: stateOf(row.State, len(row.Errors) > 0), Workers: row.AttemptedBy, Submitted: row.CreatedAt.UTC(),
		Progress: about.Output.Progress, Result: about.Output.Result,
	}
	if row.AttemptedAt != nil {
		job.Started, job.Machine = row.AttemptedAt.UTC(), machineOf(lastWorker(row))
	}
	if row.FinalizedAt != nil {
		job.Ended = row.FinalizedAt.UTC()
	}
	for _, failure := range row.Errors {
		job.Failures = append(job.Failures, failure.Error)
	}
	if job.State == Failed && len(job.Failures) > 0 {
		job.Error, job.Fault = job.Failures[len(job.Failures)-1], about.Output.Fault
	}
	return job
}

func lastWorker(row *rivertype.JobRow) string {
	if len(row.AttemptedBy) == 0 {
		return ""
	}
	return row.AttemptedBy[len(row.AttemptedBy)-1]
}

func machineOf(worker string) string {
	machine, _, _ := strings.Cut(worker, "/")
	return machine
}

func idText(id int64) string { return strconv.FormatInt(id, 10) }

func timeOf(ms int64) time.Time { return time.UnixMilli(ms).UTC() }
