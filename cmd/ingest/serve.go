package main

import (
	"github.com/spf13/cobra"

	"ingest/internal/server"
	"ingest/internal/startup"
)

func newServeCommand(app *app) *cobra.Command {
	var listen listenFlags
	var opts server.RowsOptions
	var jobFlags serveJobsFlags
	cmd := &cobra.Command{
		Use:   "serve --root URL",
		Short: "Take rows and jobs over HTTP, and show the status page",
		Long: `Take rows and jobs over HTTP, and show the status page.

POST /v1/tables/NAME/rows writes JSON Lines, CSV or an Arrow stream to the table
ROOT/NAME, and answers 200 once the rows are in it. Any number of servers may
share a root. An address other than loopback needs a token.

With a token, it also runs what load and run send it with --run-config remote.`,
		Example: `  ingest serve --root lake
  curl localhost:8080/v1/tables/weather/rows --data-binary @weather.csv -H 'Idempotency-Key: day-1'`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Root == "" {
				return usagef("--root names the folder or s3:// prefix that holds the tables")
			}
			opts.Intake.Run.Options = app.options()
			s, err := listen.listen(app, &opts.Intake.Run)
			if err != nil {
				return err
			}
			if err := s.TakeRows(cmd.Context(), opts); err != nil {
				return startup.UnlessStopped(cmd.Context(), err)
			}
			return jobFlags.serve(cmd.Context(), app, s, opts)
		},
	}
	flags, input, write := cmd.Flags(), &opts.Intake.Input, &opts.Intake.Write
	flags.SortFlags = false
	flags.StringVar(&opts.Root, "root", "", "folder or s3:// `URL` that holds the tables")
	listen.add(cmd, "127.0.0.1:8080")
	flags.Var((*sizeFlag)(&opts.MaxBody), "max-body", "largest request to take (default 64MiB)")
	flags.Var((*sizeFlag)(&opts.MaxQueued), "max-queued", "bytes of requests that may wait for a commit (default 1GiB)")
	flags.IntVar(&opts.MaxRequests, "max-requests", 0, "`number` of requests that may wait for a commit (default 2000)")
	flags.DurationVar(&opts.Intake.Run.CommitEvery, "commit-every", 0, "least time between a table's commits of under 4MiB (default: 100ms on average)")
	flags.BoolVar(&write.Evolve, "evolve", false, "let requests add columns, and widen types where Hudi allows it")
	flags.StringVar(&write.Services, "services", "", "auto, on or off: whether this process keeps the tables tidy (default auto)")
	flags.StringVar(&input.OnBadRow, "on-bad-row", "", "fail the request, or quarantine the row beside the table (default fail)")
	flags.StringVar(&input.MaxBadRows, "max-bad-rows", "", "`count` or percentage of one request that may be quarantined (default 10%)")
	flags.StringVar(&input.Timezone, "timezone", "", "`zone` of timestamps that name none (default UTC)")
	jobFlags.add(flags)
	offer(cmd, "services", "auto", "on", "off")
	offer(cmd, "on-bad-row", "fail", "quarantine")
	return cmd
}
