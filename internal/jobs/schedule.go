package jobs

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivertype"
	"github.com/robfig/cron/v3"

	"ingest"

	"ingest/internal/plainjson"
)

// River's own periodic jobs live in the memory of its leader, and one that falls due while that
// changes is lost. These are rows, and the transaction that submits a job also moves its time on.

const schedulesKey = -1

// nextTime works in UTC unless the expression starts with CRON_TZ=.
func nextTime(expression string, after time.Time) (time.Time, error) {
	if strings.Contains(expression, "TZ=") && !strings.Contains(expression, " ") {
		return time.Time{}, errors.New("it has only a zone") // on which the parser panics
	}
	schedule, err := cron.ParseStandard(expression)
	if err != nil {
		return time.Time{}, err
	}
	next := schedule.Next(after.UTC())
	if next.IsZero() {
		return next, errors.New("that time never comes")
	}
	return next.UTC(), nil
}

// Schedule implements Service. The same work at the same times is one schedule, however often it is asked for.
func (q *Queue) Schedule(ctx context.Context, expression string, request Request) (Schedule, error) {
	request, err := request.withDefaults()
	if err != nil {
		return Schedule{}, err
	}
	now, err := q.clock(ctx)
	if err != nil {
		return Schedule{}, err
	}
	next, err := nextTime(expression, now)
	if err != nil {
		return Schedule{}, &ingest.OptionError{Err: fmt.Errorf("schedule %q: %w; write one such as '30 2 * * *' or '@every 10m'", expression, err)}
	}
	encoded := plainjson.Encode(request)
	sum := sha256.Sum256(append([]byte(expression), encoded...))
	schedule := Schedule{ID: hex.EncodeToString(sum[:6]), Name: request.name(), Cron: expression, Next: next}
	return schedule, q.exec.Exec(ctx, `INSERT INTO ingest_schedule (id, cron, request, next_ms) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		schedule.ID, expression, string(encoded), next.UnixMilli())
}

func (q *Queue) clock(ctx context.Context) (time.Time, error) {
	var now int64
	err := q.exec.QueryRow(ctx, `SELECT `+q.now).Scan(&now)
	return timeOf(now), err
}

// Schedules implements Service.
func (q *Queue) Schedules(ctx context.Context) ([]Schedule, error) {
	schedules, _, err := q.schedules(ctx, "true")
	return schedules, err
}

func (q *Queue) schedules(ctx context.Context, condition string) (schedules []Schedule, requests []Request, err error) {
	schedules = []Schedule{}
	err = q.each(ctx, func(rows *sql.Rows) error {
		var s Schedule
		var encoded []byte
		var request Request
		var next int64
		if err := errors.Join(rows.Scan(&s.ID, &s.Cron, &encoded, &next), json.Unmarshal(encoded, &request)); err != nil {
			return err
		}
		s.Name, s.Next = request.name(), timeOf(next)
		schedules, requests = append(schedules, s), append(requests, request)
		return nil
	}, `SELECT id, cron, request, next_ms FROM ingest_schedule WHERE `+condition+` ORDER BY next_ms, id`)
	return schedules, requests, err
}

// Unschedule implements Service.
func (q *Queue) Unschedule(ctx context.Context, id string) error {
	err := q.db.QueryRowContext(ctx, `DELETE FROM ingest_schedule WHERE id = $1 RETURNING id`, id).Scan(new(string))
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("schedule %q: %w", id, ErrNotFound)
	}
	return err
}

// submitDue submits one job for each schedule that is due, however many of its times have passed.
func (q *Queue) submitDue(ctx context.Context) error {
	due, requests, err := q.schedules(ctx, "next_ms <= "+q.now)
	for i, schedule := range due {
		err = errors.Join(err, q.submitScheduled(ctx, schedule, requests[i]))
	}
	return err
}

func (q *Queue) submitScheduled(ctx context.Context, schedule Schedule, request Request) error {
	now, err := q.clock(ctx)
	if err != nil {
		return err
	}
	next, err := nextTime(schedule.Cron, now)
	if err != nil {
		return err
	}
	overlaps, err := q.isUnderWay(ctx, schedule.ID)
	if err != nil {
		return err
	}
	return q.transact(ctx, schedulesKey, func(tx riverdriver.ExecutorTx) error {
		err := tx.QueryRow(ctx, `UPDATE ingest_schedule SET next_ms = $1 WHERE id = $2 AND next_ms = $3 RETURNING id`,
			next.UnixMilli(), schedule.ID, schedule.Next.UnixMilli()).Scan(new(string))
		if errors.Is(err, sql.ErrNoRows) || errors.Is(err, rivertype.ErrNotFound) || err == nil && overlaps {
			return nil
		} else if err != nil {
			return err
		}
		return q.insert(ctx, tx, []river.InsertManyParams{task{Request: request}.row(metadata{Schedule: schedule.ID})})
	})
}

// isUnderWay reports whether a job of the schedule, or a part of one, is unfinished.
func (q *Queue) isUnderWay(ctx context.Context, id string) (bool, error) {
	found, err := q.river.JobList(ctx, river.NewJobListParams().States(unfinished...).First(1).
		Where(`metadata ->> 'schedule' = @schedule`, river.NamedArgs{"schedule": id}))
	return err == nil && len(found.Jobs) > 0, err
}
