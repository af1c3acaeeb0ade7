package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ingest/internal/jobs"
	"ingest/internal/server"
	"ingest/internal/startup"
)

func newWorkerCommand(app *app) *cobra.Command {
	var opts jobs.WorkerOptions
	var address, runConfig string
	var listen listenFlags
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Run the jobs of a queue",
		Long: `Run the jobs of a queue, which load and run submit with --run-config load-balancing.

On SIGTERM it claims no more, and gives back the jobs that do not finish within --drain.`,
		Example: `  ingest worker --root .
  ingest worker --queue postgres://ingest@db/jobs --root s3://lake --root s3://landing/orders`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			opts.Run.Options = app.options()
			if err := opts.Run.ReadRunConfig(runConfig); err != nil {
				return err
			}
			if err := opts.Validate(); err != nil {
				return err
			}
			queue, err := jobs.Open(cmd.Context(), address)
			if err != nil {
				return startup.UnlessStopped(cmd.Context(), err)
			}
			return errors.Join(app.work(cmd.Context(), queue, opts, listen), queue.Close())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addQueueFlag(flags, &address)
	flags.StringArrayVar(&opts.Roots, "root", nil, "folder or s3:// `URL` that jobs may read and write; may be repeated")
	flags.StringSliceVar(&opts.Types, "types", jobs.DefaultTypes, "the `types` of job to claim")
	addWorkerFlags(flags, &opts, 1)
	flags.StringVar(&runConfig, "run-config", "local", "a `file` of this machine's settings")
	listen.add(cmd, "")
	return cmd
}

func (a *app) work(ctx context.Context, queue *jobs.Queue, opts jobs.WorkerOptions, listen listenFlags) (err error) {
	var status *server.Server
	if listen.opts.Listen != "" {
		if status, err = listen.listen(a, &opts.Run); err != nil {
			return err
		}
	}
	worker, err := jobs.NewWorker(queue, opts)
	if err != nil {
		return err
	}
	if status != nil {
		status.ShowWorker(queue, worker)
		defer a.serveBeside(ctx, status)()
	}
	return worker.Run(ctx)
}

// addWorkerFlags adds those that serve has too.
func addWorkerFlags(flags *pflag.FlagSet, opts *jobs.WorkerOptions, slots int) {
	flags.BoolVar(&opts.AnyPath, "allow-any-path", false, "let jobs read and write outside the roots")
	flags.BoolVar(&opts.Commands, "allow-commands", false, "let workflows run commands, which can do all that this process can")
	flags.IntVar(&opts.Slots, "concurrency", slots, "`number` of jobs to run at once")
	flags.DurationVar(&opts.RescueAfter, "rescue-after", jobs.DefaultRescueAfter, "the `time` of silence after which a worker's jobs run again elsewhere")
	flags.DurationVar(&opts.Drain, "drain", jobs.DefaultDrain, "the `time` that jobs get to finish after SIGTERM")
}
