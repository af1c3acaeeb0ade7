package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"

	"ingest"
)

const waitForever = `actions: {wait: {wait_for_files: {path: signal, every: 20ms}}}`

// dieAfter has a worker that is on no roster claim the next job and do all of it, but never report back.
func (f *fleet) dieAfter() {
	ctx := f.t.Context()
	claimed := must(f.exec.JobGetAvailable(ctx, &riverdriver.JobGetAvailableParams{ClientID: "gone/1/a", MaxAttemptedBy: 10, MaxToLock: 1, Queue: river.QueueDefault}))
	job := &river.Job[task]{JobRow: claimed.Jobs[0]}
	if err := json.Unmarshal(job.EncodedArgs, &job.Args); err != nil {
		f.t.Fatal(err)
	}
	doomed := must(NewWorker(f.Queue, WorkerOptions{Roots: []string{f.dir}, Run: ingest.RunOptions{Options: quiet}}))
	if err := doomed.attempt(ctx, job); err != nil {
		f.t.Fatal(err)
	}
}

func TestJobOfADeadWorkerLoadsOnce(t *testing.T) {
	const generate = `steps: {in: {generate: {rows: 2, columns: {n: "id + ${from:-0}"}}}, out: {from: in, write: {table: table}}}`
	workflow := fileOf(`actions:
  list:   {pipeline: {file: list.yaml}}
  each:   {for_each: list, pipeline: {file: add.yaml}}
  second: {after: each, pipeline: {file: add.yaml}}`)
	workflow.Files["add.yaml"] = generate
	workflow.Files["list.yaml"] = `steps: {in: {generate: {rows: 2, columns: {from: "10"}}}, out: {from: in, result: {}}}`
	for name, c := range map[string]struct {
		request Request
		rows    []string
	}{
		"files that were split":      {loadOf("in"), []string{"0", "1", "2", "3"}},
		"input with no name":         {fileOf(generate), []string{"1,1", "2,2"}},
		"one pipeline several times": {workflow, []string{"1,1", "2,2", "1,11", "1,11", "2,12", "2,12"}},
	} {
		t.Run(name, func(t *testing.T) {
			onEachDatabase(t, func(t *testing.T, f *fleet) {
				f.writeNumbers(4)
				request := c.request
				request.Retries = new(0)
				id := f.submit(request)
				f.dieAfter()
				f.work(WorkerOptions{})
				if job, _ := f.await(id, Succeeded); len(job.Workers) != 2 || job.Parts[Succeeded] > 3 {
					t.Errorf("the job is %+v", job)
				}
				f.holds(c.rows...)
			})
		})
	}
}

func TestEachJobLoadsInputWithNoName(t *testing.T) {
	f := onSQLite(t)
	f.work(WorkerOptions{})
	for range 2 {
		f.await(f.submit(fileOf(`steps: {in: {generate: {rows: 1, columns: {n: id}}}, out: {from: in, write: {table: table}}}`)), Succeeded)
	}
	f.holds("1,1", "1,1")
}

func TestAgainIsNotRepeated(t *testing.T) {
	f := onSQLite(t)
	rows, request := f.writeNumbers(1), loadOf("in")
	request.Load.Write.Again = true
	id := f.submit(request)
	f.dieAfter()
	f.work(WorkerOptions{})
	if job, _ := f.await(id, Failed); !strings.Contains(job.Error, "--again") {
		t.Errorf("the error is %q", job.Error)
	}
	f.holds(rows...)
}

func TestLongJobOfALiveWorkerIsLeftAlone(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		const rescueAfter = 5 * time.Second
		f.work(WorkerOptions{RescueAfter: rescueAfter})
		f.work(WorkerOptions{RescueAfter: rescueAfter})
		id := f.submit(fileOf(waitForever))
		time.Sleep(rescueAfter + 2*beatInterval)
		f.write("signal", "go")
		if job, _ := f.await(id, Succeeded); len(job.Workers) != 1 {
			t.Errorf("the job ran on %v", job.Workers)
		}
	})
}

func TestWorkerCutOffFromTheQueueStopsItsJob(t *testing.T) {
	t.Parallel()
	f := onSQLite(t)
	own, began, stopped := f.connect(), make(chan struct{}, maxLosses), make(chan error, maxLosses)
	f.submit(loadOf("in"))
	f.start(own, WorkerOptions{RescueAfter: time.Second, Drain: time.Millisecond}, func(ctx context.Context, _ *river.Job[task]) error {
		began <- struct{}{}
		<-ctx.Done()
		stopped <- context.Cause(ctx)
		return nil
	})
	<-began
	onlyConnection := must(own.db.Conn(t.Context()))
	defer onlyConnection.Close() //nolint:errcheck // unused
	if cause := <-stopped; !errors.Is(cause, errLost) {
		t.Errorf("the job stopped with %v", cause)
	}
}

func TestRetriesAndTimeouts(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		f.work(WorkerOptions{Slots: 3})
		f.write("bad.csv", "a,b\n1,2\n1,2,3\n")
		missing, slow := loadOf("in"), fileOf(waitForever)
		missing.Retries, slow.Timeout = new(1), 50*time.Millisecond
		missingID, slowID, badID := f.submit(missing), f.submit(slow), f.submit(loadOf("bad.csv"))

		job, log := f.await(missingID, Failed)
		if len(job.Failures) != 2 || job.Started.Sub(job.Submitted) < firstBackoff || !strings.Contains(log, "tried again") || !strings.Contains(job.Error, "no file matches") {
			t.Errorf("a missing file gave %+v\n%s", job, log)
		}
		if job, _ := f.await(slowID, Failed); job.Error != "timed out after 50ms" {
			t.Errorf("a slow job gave %+v", job)
		}
		if job, _ := f.await(badID, Failed); len(job.Failures) != 1 {
			t.Errorf("a bad row gave %+v", job)
		}
		rows := f.writeNumbers(1)
		must(f.Retry(t.Context(), missingID))
		f.await(missingID, Succeeded)
		f.holds(rows...)
		if _, err := f.Retry(t.Context(), missingID); !errors.Is(err, ErrWrongState) {
			t.Errorf("retrying a job that succeeded gave %v", err)
		}
	})
}

func TestCancel(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		f.work(WorkerOptions{})
		running, queued := f.submit(fileOf(waitForever)), f.submit(fileOf(waitForever))
		f.awaitRunning(running)
		must(f.Cancel(t.Context(), queued))
		must(f.Cancel(t.Context(), running))
		f.await(running, Cancelled)
		if job, _ := f.await(queued, Cancelled); len(job.Workers) > 0 {
			t.Errorf("a cancelled job ran: %+v", job)
		}
		f.write("signal", "go")
		must(f.Retry(t.Context(), running))
		f.await(running, Succeeded)
	})
}

func TestDrain(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		id, next := f.submit(fileOf(waitForever)), f.submit(fileOf(waitForever))
		stop := f.work(WorkerOptions{Drain: time.Millisecond})
		f.awaitRunning(id)
		stop()
		if job := must(f.Job(t.Context(), id)); job.State != Queued || len(must(f.Workers(t.Context()))) > 0 {
			t.Fatalf("after a drain that was too short, the job is %+v", job)
		}

		f.work(WorkerOptions{Types: []string{"unused"}})() // stopping as it starts is no error
		stop = f.work(WorkerOptions{Drain: time.Hour})
		f.awaitRunning(next)
		go stop()
		f.eventually("the worker drains", func() bool {
			return slices.ContainsFunc(must(f.Workers(t.Context())), func(w WorkerStatus) bool { return w.Draining && w.Running == 1 })
		})
		f.write("signal", "go")
		f.await(next, Succeeded)
		stop()
		if job := must(f.Job(t.Context(), id)); job.State != Queued {
			t.Errorf("a draining worker claimed %+v", job)
		}
	})
}

func TestEndlessJobMovesToAnotherWorker(t *testing.T) {
	t.Parallel()
	f, request := onSQLite(t), loadOf("in")
	request.Load.Input.Watch, request.Load.Input.Settle, request.Settings.CommitEvery = true, time.Millisecond, 10*time.Millisecond
	f.writeNumbers(3)
	id := f.submit(request)
	for _, rows := range []int64{3, 1} {
		stop := f.work(WorkerOptions{Drain: time.Millisecond})
		f.eventually("the files are loaded", func() bool { return must(f.Job(t.Context(), id)).Progress.Rows == rows })
		stop()
		f.write("in/more.csv", "n\n3\n")
	}
	if job := must(f.Job(t.Context(), id)); job.State != Queued || job.Parts != nil {
		t.Errorf("the job is %+v", job)
	}
	f.holds("0", "1", "2", "3")
}

func TestARetriedWorkflowOverwritesWithWhatItNowReads(t *testing.T) {
	f := onSQLite(t)
	request := fileOf(`actions:
  load: {pipeline: {file: load.yaml}}
  copy: {after: load, pipeline: {file: copy.yaml}}
  gate: {after: copy, timeout: 50ms, wait_for_files: {path: signal, every: 20ms}}`)
	request.Files["load.yaml"] = `steps: {in: {read: {path: in}}, out: {from: in, write: {table: raw}}}`
	request.Files["copy.yaml"] = `steps: {in: {read: {table: raw}}, out: {from: in, write: {table: table, op: overwrite}}}`
	f.writeNumbers(1)
	f.work(WorkerOptions{})
	job, _ := f.await(f.submit(request), Failed)
	f.write("in/more.csv", "n\n1\n")
	f.write("signal", "go")
	must(f.Retry(t.Context(), job.ID))
	f.await(job.ID, Succeeded)
	f.holds("0", "1")
}

func TestAgainIsRetriedIfItCommittedNothing(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		request := loadOf("in")
		request.Load.Write.Again = true
		f.write("in/00.csv", "n\n1,2\n3\n4\n")
		f.work(WorkerOptions{})
		job, _ := f.await(f.submit(request), Failed)
		rows := f.writeNumbers(1)
		must(f.Retry(t.Context(), job.ID))
		f.await(job.ID, Succeeded)
		f.holds(rows...)
	})
}

func TestAWrongExpressionFailsAtOnce(t *testing.T) {
	f, request := onSQLite(t), loadOf("in")
	request.Load.Where = "foo = 1"
	f.writeNumbers(3)
	f.work(WorkerOptions{})
	if job, _ := f.await(f.submit(request), Failed); len(job.Failures) != 1 || !strings.Contains(job.Error, "foo") {
		t.Errorf("the job is %+v", job)
	}
}

func TestAClaimWhoseAnswerWasLost(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, f *fleet) {
		rows := f.writeNumbers(1)
		f.work(WorkerOptions{Types: []string{"other"}, RescueAfter: 3 * time.Second})
		f.eventually("the worker is there", func() bool { return len(must(f.Workers(t.Context()))) == 1 })
		id := f.submit(loadOf("in"))
		must(f.exec.JobGetAvailable(t.Context(), &riverdriver.JobGetAvailableParams{
			ClientID: must(f.Workers(t.Context()))[0].ID, MaxAttemptedBy: 10, MaxToLock: 1, Queue: river.QueueDefault,
		}))
		f.work(WorkerOptions{RescueAfter: 3 * time.Second})
		f.await(id, Succeeded)
		f.holds(rows...)
	})
}

type silentService struct{ Service }

func (silentService) Job(ctx context.Context, _ int64) (Job, error) {
	<-ctx.Done()
	return Job{}, ctx.Err()
}

func TestFollowGivesUpOnASilentQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := Follow(t.Context(), silentService{}, 1, nil)
		if failure, ok := errors.AsType[*Error](err); !ok || failure.Fault != UnknownOutcome {
			t.Errorf("got %v", err)
		}
	})
}
