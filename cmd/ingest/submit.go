package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ingest"
	"ingest/internal/jobs"
)

// cancelWait is how long an interrupted submitter waits for its job to stop.
const cancelWait = 15 * time.Second

// placeFlags say where a load or a run happens. They win over the run configuration.
type placeFlags struct {
	ingest.Placement
	detach bool
}

func addQueueFlag(flags *pflag.FlagSet, queue *string) {
	flags.StringVar(queue, "queue", "", "SQLite `file` or postgres:// URL of the job queue (default $INGEST_QUEUE, or ~/.local/state/ingest/queue.db)")
}

func addServiceFlags(flags *pflag.FlagSet, place *ingest.Placement) {
	addQueueFlag(flags, &place.Queue)
	flags.StringVar(&place.Server, "server", "", "`URL` of an ingest serve, whose token is in $INGEST_TOKEN")
}

func (p *placeFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	addServiceFlags(flags, &p.Placement)
	flags.IntVar(&p.Priority, "priority", 0, "the job's `rank`, from 1, which is claimed first, to 4 (default 2)")
	flags.StringVar(&p.Schedule, "schedule", "", "submit the job at the times of a `cron` expression, rather than now")
	flags.BoolVar(&p.detach, "detach", false, "print the job's id, and do not wait for it")
}

// settle fills in what the flags left open, and reports whether the work is to run elsewhere.
func (p *placeFlags) settle(config ingest.Placement, listen listenFlags) (elsewhere bool, err error) {
	if p.Queue != "" || p.Server != "" {
		config.Queue, config.Server = p.Queue, p.Server
	}
	config.Priority, config.Schedule = cmp.Or(p.Priority, config.Priority), cmp.Or(p.Schedule, config.Schedule)
	switch p.Placement = config; {
	case p.Engine == ingest.LocalEngine && (p.detach || config != ingest.Placement{Engine: p.Engine}):
		return false, usagef("a queue, a server and the settings of a job need --run-config %s or %s", ingest.RemoteEngine, ingest.LoadBalancingEngine)
	case p.Engine != ingest.LocalEngine && listen.opts.Listen != "":
		return false, usagef("--listen shows what this process loads; for a job, start the worker with it")
	case p.Engine == ingest.RemoteEngine && (p.Server == "" || p.Type != "" || p.FilesPerJob != 0):
		return false, usagef("the remote engine needs --server URL, and takes no queue, type or files_per_job")
	}
	return p.Engine != ingest.LocalEngine, nil
}

// withService reaches a queue through a server if one is named, and otherwise directly.
func withService(ctx context.Context, place ingest.Placement, use func(jobs.Service) error) error {
	if place.Server != "" && place.Queue != "" {
		return usagef("name a queue or a server, not both")
	}
	if place.Server != "" {
		remote, err := jobs.NewRemote(place.Server, os.Getenv("INGEST_TOKEN"))
		if err != nil {
			return err
		}
		return use(remote)
	}
	queue, err := jobs.Open(ctx, place.Queue)
	if err != nil {
		return err
	}
	return errors.Join(use(queue), queue.Close())
}

// reporter prints the result of work, and returns its error.
type reporter func(result ingest.RunFileResult, took time.Duration, failure error) error

func (a *app) submitLoad(ctx context.Context, place placeFlags, sources []string, table string, opts ingest.LoadOptions) error {
	request := jobs.NewRequest(place.Placement, opts.Run)
	request.Load = &jobs.Load{Sources: sources, Table: table, Input: opts.Input, Where: opts.Where, Select: opts.Select, Write: opts.Write}
	return a.submit(ctx, place, request, opts.Run, func(result ingest.RunFileResult, took time.Duration, failure error) error {
		if len(result.Tables) == 0 {
			return failure
		}
		return a.reportLoad(result.Tables[0], took, failure)
	})
}

func (a *app) submitFile(ctx context.Context, place placeFlags, path string, opts ingest.RunFileOptions) (err error) {
	request := jobs.NewRequest(place.Placement, opts.RunOptions)
	request.File, request.Variables = path, opts.Variables
	if request.Files, err = ingest.FilesOf(path, opts); err != nil {
		return err
	}
	return a.submit(ctx, place, request, opts.RunOptions, func(result ingest.RunFileResult, took time.Duration, failure error) error {
		return errors.Join(failure, a.reportRun(result, took, failure))
	})
}

func (a *app) submit(ctx context.Context, place placeFlags, request jobs.Request, opts ingest.RunOptions, report reporter) (err error) {
	if opts.Profile != "" || opts.SourceProfile != "" || opts.KMSKey != "" {
		return usagef("--profile, --source-profile and --sse-kms-key are the worker's; start it with them")
	}
	if opts.Memory != 0 || opts.SpillDir != "" || opts.Lineage != nil {
		a.notef("note: a job runs with its worker's memory, spill folder and OpenLineage settings, not these")
	}
	if request.Dir, err = os.Getwd(); err != nil {
		return err
	}
	request.Settings.Verbose = a.verbose
	return withService(ctx, place.Placement, func(service jobs.Service) error {
		if place.Schedule != "" {
			schedule, err := service.Schedule(ctx, place.Schedule, request)
			if err != nil {
				return err
			}
			return a.print(schedule, func(text io.Writer) { printSchedules(text, []jobs.Schedule{schedule}) })
		}
		started := time.Now()
		job, err := service.Submit(ctx, request)
		if err != nil {
			return err
		}
		a.noteIfUnserved(ctx, service, job)
		if place.detach {
			return a.print(job, func(text io.Writer) { _, _ = fmt.Fprintln(text, job.ID) })
		}
		if job, err = a.follow(ctx, service, job.ID); err != nil {
			return err
		}
		return report(*cmp.Or(job.Result, &ingest.RunFileResult{}), time.Since(started), job.Err())
	})
}

func (a *app) noteIfUnserved(ctx context.Context, service jobs.Service, job jobs.Job) {
	serves := func(w jobs.WorkerStatus) bool { return slices.Contains(w.Types, job.Type) }
	if workers, err := service.Workers(ctx); err == nil && !slices.ContainsFunc(workers, serves) {
		a.notef("note: job %d waits, as no worker serves the type %s yet; start one with: ingest worker --root FOLDER", job.ID, job.Type)
	}
}

// follow shows a job's log and progress until it is over. An interruption cancels it.
func (a *app) follow(ctx context.Context, service jobs.Service, id int64) (jobs.Job, error) {
	var opts ingest.RunOptions
	bar := a.startProgress(&opts)
	defer bar.stop()
	following, giveUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer giveUp(nil)
	defer context.AfterFunc(ctx, func() {
		unsure := &jobs.Error{Message: fmt.Sprintf("interrupted, but job %d may still run; see `ingest jobs show %[1]d`", id), Fault: jobs.UnknownOutcome}
		time.AfterFunc(cancelWait, func() { giveUp(unsure) })
		if _, err := service.Cancel(following, id); err != nil && !errors.Is(err, jobs.ErrWrongState) {
			giveUp(unsure)
		}
	})()
	return jobs.Follow(following, service, id, func(job jobs.Job, logged string) {
		a.noteLog(logged)
		if opts.Progress != nil && job.Progress != (jobs.Progress{}) {
			opts.Progress(ingest.Progress(job.Progress))
		}
	})
}
