package jobs

import (
	"errors"
	"sync"
	"testing"
	"time"
)

func TestNextTime(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC).In(time.FixedZone("", 5*3600))
	for expression, want := range map[string]string{
		"30 2 * * *": "2030-01-02 02:30:00", "CRON_TZ=Europe/Berlin 30 2 * * *": "2030-01-02 01:30:00", "@every 10m": "2030-01-01 12:10:00",
		"0 0 30 2 *": "", "nightly": "", "": "", "TZ=UTC": "",
	} {
		if got, err := nextTime(expression, now); (err != nil) != (want == "") || err == nil && got.Format(time.DateTime) != want {
			t.Errorf("%q: %v, %v; want %q", expression, got, err, want)
		}
	}
}

func TestSchedule(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		ctx, rows := t.Context(), f.writeNumbers(1)
		schedule := must(f.Schedule(ctx, "@yearly", loadOf("in")))
		must(f.Schedule(ctx, "@yearly", loadOf("in")))
		if all := must(f.Schedules(ctx)); len(all) != 1 || all[0] != schedule {
			t.Fatalf("the schedules are %v, want only %v", all, schedule)
		}
		// check has several workers look at once, and counts the jobs.
		check := func(isDue bool, want int) {
			t.Helper()
			if isDue {
				must(f.db.Exec(`UPDATE ingest_schedule SET next_ms = 1`))
			}
			var lookers sync.WaitGroup
			for range 4 {
				lookers.Go(func() { must(0, f.submitDue(ctx)) })
			}
			lookers.Wait()
			if jobs := must(f.Jobs(ctx, Filter{})); len(jobs) != want {
				t.Fatalf("there are %d jobs, want %d", len(jobs), want)
			}
		}
		check(false, 0)
		check(true, 1)
		check(true, 1) // the first is unfinished
		f.work(WorkerOptions{})
		f.await(must(f.Jobs(ctx, Filter{}))[0].ID, Succeeded)
		f.holds(rows...)
		must(f.db.Exec(`UPDATE ingest_schedule SET next_ms = 1`))
		f.eventually("the worker submits the next", func() bool { return len(must(f.Jobs(ctx, Filter{State: Succeeded}))) == 2 })
		must(0, f.Unschedule(ctx, schedule.ID))
		check(true, 2)
		if err := f.Unschedule(ctx, schedule.ID); !errors.Is(err, ErrNotFound) {
			t.Errorf("removing it twice gave %v", err)
		}
	})
}
