package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"

	"ingest/internal/plainjson"
)

const (
	beatInterval  = time.Second
	sweepInterval = time.Hour
)

// errLost ends an attempt through no fault of the job's, so it uses up no retry.
var errLost = errors.New("the worker fell silent")

func failuresOf(row *rivertype.JobRow) (count int) {
	for _, failure := range row.Errors {
		if !strings.HasPrefix(failure.Error, errLost.Error()) {
			count++
		}
	}
	return count
}

// Workers implements Service.
func (q *Queue) Workers(ctx context.Context) ([]WorkerStatus, error) {
	return q.workersSeenWithin(ctx, DefaultRescueAfter)
}

func (q *Queue) workersSeenWithin(ctx context.Context, silence time.Duration) ([]WorkerStatus, error) {
	workers := []WorkerStatus{}
	err := q.each(ctx, func(rows *sql.Rows) error {
		var status WorkerStatus
		var encoded []byte
		var seen int64
		err := errors.Join(rows.Scan(&encoded, &seen), json.Unmarshal(encoded, &status))
		status.Seen = timeOf(seen)
		workers = append(workers, status)
		return err
	}, `SELECT status, seen_ms FROM ingest_worker WHERE seen_ms > `+q.now+` - $1 ORDER BY id`, silence.Milliseconds())
	return workers, err
}

// Status says what the worker is doing, and why it cannot reach the queue if it cannot.
func (w *Worker) Status() (WorkerStatus, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := WorkerStatus{ID: w.id, Machine: machineOf(w.id), Types: w.opts.Types, Slots: w.opts.Slots, Running: len(w.running), Jobs: []int64{}, Started: w.started}
	for job := range w.running {
		status.Jobs = append(status.Jobs, job.ID)
	}
	slices.Sort(status.Jobs)
	return status, w.trouble
}

func (w *Worker) beat(ctx context.Context, draining bool) error {
	ctx, cancel := context.WithTimeout(ctx, max(w.opts.RescueAfter, connectTimeout))
	defer cancel()
	status, _ := w.Status()
	status.Draining = draining
	err := w.queue.exec.Exec(ctx, `INSERT INTO ingest_worker (id, status, seen_ms) VALUES ($1, $2, `+w.queue.now+`)
		ON CONFLICT (id) DO UPDATE SET status = excluded.status, seen_ms = excluded.seen_ms`, w.id, string(plainjson.Encode(status)))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trouble = err
	return err
}

// everyBeat calls do until ctx ends, and logs the first of a run of failures.
func (w *Worker) everyBeat(ctx context.Context, failure string, do func() error) {
	ticker := time.NewTicker(min(beatInterval, w.opts.RescueAfter/4))
	defer ticker.Stop()
	for failing := false; ctx.Err() == nil; {
		err := do()
		if err != nil && !failing && ctx.Err() == nil {
			w.logger.Warn(failure, "error", err)
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// keepBeating also stops the worker's jobs by the time that others may take it for dead.
func (w *Worker) keepBeating(ctx, claiming context.Context) {
	fence := time.AfterFunc(w.opts.RescueAfter, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, stop := range w.running {
			stop(fmt.Errorf("%w: %s did not reach the queue for %v", errLost, w.id, w.opts.RescueAfter))
		}
	})
	defer fence.Stop()
	w.everyBeat(ctx, "cannot reach the queue, and will keep trying", func() error {
		sent := time.Now()
		err := w.beat(ctx, claiming.Err() != nil)
		if err == nil {
			fence.Reset(w.opts.RescueAfter - time.Since(sent))
		}
		return err
	})
}

func (w *Worker) signOff(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
	defer cancel()
	_ = w.queue.exec.Exec(ctx, `DELETE FROM ingest_worker WHERE id = $1`, w.id) // or else it is found silent
}

// keepOrder does the queue's chores while this worker is the first of the living.
// Each is safe if two do it at once.
func (w *Worker) keepOrder(ctx context.Context) {
	q, silence := w.queue, w.opts.RescueAfter
	var swept time.Time
	strays := map[claim]time.Time{}
	w.everyBeat(ctx, "cannot look for dead workers and due schedules, and will keep trying", func() error {
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		var first string
		err := q.exec.QueryRow(ctx, `SELECT coalesce(min(id), '') FROM ingest_worker WHERE seen_ms > `+q.now+` - $1`, silence.Milliseconds()).Scan(&first)
		if err != nil || first != w.id {
			return err
		}
		if time.Since(swept) > sweepInterval {
			swept, err = time.Now(), q.sweep(ctx)
		}
		return errors.Join(err, w.rescue(ctx, strays), q.submitDue(ctx))
	})
}

// sweep removes what River's own cleaner does not know of.
func (q *Queue) sweep(ctx context.Context) error {
	return errors.Join(
		q.exec.Exec(ctx, `DELETE FROM ingest_worker WHERE seen_ms < `+q.now+` - $1`, retention.Milliseconds()),
		q.exec.Exec(ctx, `DELETE FROM ingest_log WHERE NOT EXISTS (SELECT 1 FROM river_job WHERE river_job.id = ingest_log.job)`))
}

// claim is one attempt at a job.
type claim struct {
	job     int64
	attempt int
}

// rescue gives the jobs of dead workers back to the queue, in the place that they had. So it does
// those that a living one has long known nothing of, as when the answer to its claim was lost.
// strays holds when each of the latter was first noticed.
func (w *Worker) rescue(ctx context.Context, strays map[claim]time.Time) error {
	// Jobs are read before workers: whoever holds one was on the roster by then.
	var running []*rivertype.JobRow
	for row, err := range w.queue.rows(ctx, river.NewJobListParams().States(rivertype.JobStateRunning)) {
		if err != nil {
			return err
		}
		running = append(running, row)
	}
	living, err := w.queue.workersSeenWithin(ctx, w.opts.RescueAfter)
	if err != nil {
		return err
	}
	noticed := maps.Clone(strays)
	clear(strays)
	for _, row := range running {
		holder, c := lastWorker(row), claim{row.ID, len(row.AttemptedBy)}
		at := slices.IndexFunc(living, func(s WorkerStatus) bool { return s.ID == holder })
		if metadataOf(row).Name == "" || at >= 0 && slices.Contains(living[at].Jobs, row.ID) {
			continue
		}
		// Times are the holder's heartbeats, so each stray is missing from a later one too.
		if at >= 0 {
			if strays[c] = cmp.Or(noticed[c], living[at].Seen); living[at].Seen.Sub(strays[c]) < w.opts.RescueAfter {
				continue
			}
		}
		w.logger.Warn("taking a job back from a worker that fell silent", "job", row.ID, "worker", holder)
		if err := w.queue.takeBack(ctx, row); err != nil {
			return err
		}
	}
	return nil
}

// takeBack does nothing if the job has moved on from the attempt in row.
func (q *Queue) takeBack(ctx context.Context, row *rivertype.JobRow) error {
	now := time.Now().UTC()
	cause := plainjson.Encode(rivertype.AttemptError{At: now, Attempt: row.Attempt, Error: fmt.Sprintf("%v: %s", errLost, lastWorker(row))})
	state, ended := rivertype.JobStateAvailable, (*time.Time)(nil)
	if row.Attempt >= row.MaxAttempts {
		state, ended = rivertype.JobStateDiscarded, &now
	}
	_, err := q.exec.JobSetStateIfRunningMany(ctx, &riverdriver.JobSetStateIfRunningManyParams{
		ID: []int64{row.ID}, ExpectedAttempt: []*int{&row.Attempt}, ExpectedAttemptedAt: []*time.Time{row.AttemptedAt},
		State: []rivertype.JobState{state}, FinalizedAt: []*time.Time{ended}, ErrData: [][]byte{cause},
		Attempt: []*int{nil}, ScheduledAt: []*time.Time{nil}, MetadataDoMerge: []bool{false}, MetadataUpdates: [][]byte{nil},
	})
	return err
}
