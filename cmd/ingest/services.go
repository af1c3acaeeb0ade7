package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
	"ingest/internal/startup"
)

func newServicesCommand(app *app) *cobra.Command {
	var once bool
	var listen listenFlags
	cmd := &cobra.Command{
		Use:   "services TABLE",
		Short: "Be the writer that recovers, clusters, cleans and archives a table",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts := ingest.RunOptions{Options: app.options()}
			stop, err := listen.observe(cmd.Context(), app, &opts)
			if err != nil {
				return err
			}
			defer stop()
			table, err := ingest.Open(cmd.Context(), args[0], opts.Options)
			if err != nil && once {
				return err
			} else if err != nil {
				return startup.UnlessStopped(cmd.Context(), err)
			}
			if once {
				report, err := table.RunServicesOnce(cmd.Context())
				if err != nil {
					return err
				}
				return app.printRound(report)
			}
			return table.RunServices(cmd.Context(), func(report ingest.ServicesReport, err error) {
				if opts.Events != nil {
					opts.Events.Outage(table.Location(), err)
				}
				if err == nil && len(roundWork(report)) > 0 {
					err = app.printRound(report)
				}
				if err != nil && cmd.Context().Err() == nil {
					app.opts.Logger.Warn("a round of services failed, and will be tried again", "error", err)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&once, "once", false, "run one round, then stop")
	listen.add(cmd, "")
	return cmd
}

func (a *app) printRound(report ingest.ServicesReport) error {
	return a.print(report, func(text io.Writer) {
		work := roundWork(report)
		if len(work) == 0 {
			work = []string{"nothing to do"}
		}
		if report.Blocked != "" {
			work = append(work, report.Blocked)
		}
		_, _ = fmt.Fprintln(text, strings.Join(work, "; "))
	})
}

func roundWork(r ingest.ServicesReport) (work []string) {
	add := func(format string, n int, noun string) {
		if n > 0 {
			work = append(work, fmt.Sprintf(format, counted(n, noun)))
		}
	}
	add("finished %s", r.Finished, "interrupted commit")
	add("aborted %s", r.Aborted, "failed commit")
	add(fmt.Sprintf("clustered %%s into %d", r.WrittenFiles), r.ClusteredFiles, "file")
	add("rewrote %s in wider types", r.WidenedFiles, "file")
	add("published %s", r.Published, "version")
	add("cleaned %s", r.CleanedFiles, "file")
	add("archived %s", r.Archived, "instant")
	add("dropped %s", r.DroppedUploads, "abandoned upload")
	return work
}
