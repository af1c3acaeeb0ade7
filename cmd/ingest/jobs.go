package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
	"ingest/internal/jobs"
)

// jobsCommand is what the subcommands of jobs share.
type jobsCommand struct {
	*app
	place  ingest.Placement
	filter jobs.Filter
}

// jobsAction gets the command's argument, if it takes one.
type jobsAction func(ctx context.Context, service jobs.Service, arg string) error

func newJobsCommand(app *app) *cobra.Command {
	c := &jobsCommand{app: app}
	cmd := c.command("jobs", "List, show, retry and cancel jobs", c.list)
	list := c.command("list", "List the latest jobs", c.list)
	for _, lister := range []*cobra.Command{cmd, list} {
		flags := lister.Flags()
		flags.StringVar((*string)(&c.filter.State), "state", "", "only those queued, running, retrying, succeeded, failed or cancelled")
		flags.Int64Var(&c.filter.PartOf, "parts-of", 0, "the parts of the job with this `id`")
		flags.IntVar(&c.filter.Limit, "limit", jobs.DefaultLimit, "the most jobs to list")
	}
	addServiceFlags(cmd.PersistentFlags(), &c.place)
	cmd.AddCommand(
		list,
		c.command("show ID", "Show a job's machine, times, result and log", onID(c.show)),
		c.command("wait ID", "Follow a job's log, and exit as the job did", onID(c.wait)),
		c.command("retry ID", "Run a failed or cancelled job again", c.change(jobs.Service.Retry)),
		c.command("cancel ID", "Stop a job; what it has committed stays", c.change(jobs.Service.Cancel)),
		c.command("workers", "List the workers", listing(app, jobs.Service.Workers, printWorkers)),
		c.command("schedules", "List the schedules", listing(app, jobs.Service.Schedules, printSchedules)),
		c.command("unschedule ID", "Remove a schedule", func(ctx context.Context, service jobs.Service, id string) error {
			return service.Unschedule(ctx, id)
		}),
	)
	return cmd
}

func (c *jobsCommand) command(use, short string, do jobsAction) *cobra.Command {
	count := strings.Count(use, " ")
	return &cobra.Command{Use: use, Short: short, Args: takes(count, count), RunE: func(cmd *cobra.Command, args []string) error {
		if _, err := os.Stat(c.place.Queue); c.place.Queue != "" && !strings.Contains(c.place.Queue, ":/") && err != nil {
			return usagef("--queue names no SQLite file that exists, and no postgres:// URL")
		}
		return withService(cmd.Context(), c.place, func(service jobs.Service) error {
			return do(cmd.Context(), service, strings.Join(args, ""))
		})
	}}
}

func onID(do func(context.Context, jobs.Service, int64) error) jobsAction {
	return func(ctx context.Context, service jobs.Service, arg string) error {
		id, err := strconv.ParseInt(arg, 10, 64)
		if err != nil {
			return usagef("a job's id is a number, not %q", arg)
		}
		return do(ctx, service, id)
	}
}

func listing[T any](app *app, get func(jobs.Service, context.Context) ([]T, error), describe func(io.Writer, []T)) jobsAction {
	return func(ctx context.Context, service jobs.Service, _ string) error {
		all, err := get(service, ctx)
		if err != nil {
			return err
		}
		if len(all) == 0 && !app.json {
			app.notef("none")
		}
		return app.print(all, func(text io.Writer) { describe(text, all) })
	}
}

func (c *jobsCommand) list(ctx context.Context, service jobs.Service, _ string) error {
	filtered := func(service jobs.Service, ctx context.Context) ([]jobs.Job, error) {
		return service.Jobs(ctx, c.filter)
	}
	return listing(c.app, filtered, printJobs)(ctx, service, "")
}

func (c *jobsCommand) change(do func(jobs.Service, context.Context, int64) (jobs.Job, error)) jobsAction {
	return onID(func(ctx context.Context, service jobs.Service, id int64) error {
		job, err := do(service, ctx, id)
		if err != nil {
			return err
		}
		return c.print(job, func(text io.Writer) { printJobs(text, []jobs.Job{job}) })
	})
}

func (c *jobsCommand) show(ctx context.Context, service jobs.Service, id int64) error {
	job, err := service.Job(ctx, id)
	var logged strings.Builder
	for log := (jobs.Log{}); err == nil; logged.WriteString(log.Text) {
		if log, err = service.Log(ctx, id, log.Next); log.Text == "" {
			break
		}
	}
	if err != nil {
		return err
	}
	withLog := struct {
		jobs.Job
		Log string `json:"log"`
	}{job, logged.String()}
	return c.print(withLog, func(text io.Writer) { describeJob(text, job, withLog.Log) })
}

// wait leaves the job alone if it is interrupted.
func (c *jobsCommand) wait(ctx context.Context, service jobs.Service, id int64) error {
	if _, err := service.Job(ctx, id); err != nil {
		return err
	}
	job, err := jobs.Follow(ctx, service, id, func(_ jobs.Job, logged string) { c.noteLog(logged) })
	if ctx.Err() != nil {
		return &jobs.Error{Message: "interrupted; the job goes on"}
	} else if err != nil {
		return err
	}
	return errors.Join(job.Err(), c.print(job, func(text io.Writer) { describeJob(text, job, "") }))
}
