package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"ingest"
)

func newStatusCommand(app *app) *cobra.Command {
	var engine string
	cmd := &cobra.Command{
		Use:   "status TABLE",
		Short: "Show a table's schema, size, writers and services",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if cmd.Flag("ddl").Changed {
				ddl, err := table.DDL(cmd.Context(), engine)
				if err != nil {
					return err
				}
				return app.print(map[string]string{"ddl": ddl}, func(text io.Writer) { _, _ = io.WriteString(text, ddl) })
			}
			status, err := table.Status(cmd.Context())
			if err != nil {
				return err
			}
			return app.print(status, func(text io.Writer) { describeStatus(text, status) })
		},
	}
	cmd.Flags().StringVar(&engine, "ddl", "", "print the SQL that makes the table queryable in this `engine`: trino, spark, athena or duckdb")
	offer(cmd, "ddl", "trino", "spark", "athena", "duckdb")
	return cmd
}

func describeStatus(text io.Writer, s ingest.Status) {
	columns := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	line := func(label, format string, args ...any) {
		_, _ = fmt.Fprintf(columns, label+"\t"+format+"\n", args...)
	}
	line("table", "%s", s.Table)
	line("rows", "%s", humanize.Comma(s.Rows))
	line("files", "%s (%s)", humanize.Comma(int64(s.Files)), sized(s.Bytes))
	if s.PartitionBy != "" {
		line("partitions", "%s, by %s", humanize.Comma(int64(s.Partitions)), s.PartitionBy)
	}
	if len(s.Key) > 0 {
		line("key", "%s", strings.Join(s.Key, ", "))
	}
	if s.OrderBy != "" {
		line("order by", "%s", s.OrderBy)
	}
	line("lock", "%s", s.Lock)
	line("last commit", "%s", cmp.Or(s.LastCommit, "none"))
	if len(s.Writers) == 0 {
		line("writers", "none at work")
	}
	for _, w := range s.Writers {
		state := "at work on"
		if w.Dead {
			state = "is gone, and left"
		}
		line("writer", "%s %s %s %s, seen %s", cmp.Or(w.Writer, "another engine"), state, w.Action, w.Instant, humanize.Time(w.LastSeen))
	}
	line("services", "%s", describeServices(s.Services))
	line("backlog", "%d commits unsettled, %d not clustered, %d awaiting cleaning; %d instants in the active timeline",
		s.Services.Unsettled, s.Services.Unclustered, s.Services.AwaitingClean, s.Services.ActiveInstants)
	if s.Services.ArchivalBlocked != "" {
		line("archival", "%s", s.Services.ArchivalBlocked)
	}
	for _, lag := range s.Publishing {
		line(lag.Name, "%s", describeLag(lag))
	}
	for _, warning := range s.Attention {
		line("attention", "%s", warning)
	}
	if len(s.Schema) == 0 {
		line("columns", "none yet; the first load with rows decides")
	} else {
		_, _ = fmt.Fprintln(columns, "\ncolumns")
	}
	for _, column := range s.Schema {
		if column.OriginalName != "" {
			column.Type += fmt.Sprintf(" (%q in the input)", column.OriginalName)
		}
		line("  "+column.Name, "%s", column.Type)
	}
	_ = columns.Flush() // The text is in memory.
}

func describeLag(lag ingest.PublishingLag) string {
	switch {
	case lag.Leftover:
		return "turned off; the next round of services removes it"
	case lag.Commits > 0:
		return fmt.Sprintf("%s behind, the oldest made %s", counted(lag.Commits, "commit"), humanize.Time(lag.Since))
	}
	return "up to date"
}

func describeServices(s ingest.ServicesStatus) string {
	holder := "lease free"
	if s.Holder != "" {
		holder = "lease held by " + s.Holder
	}
	if s.Designated {
		holder += " (designated)"
	}
	if s.LastRound.IsZero() {
		return holder + "; no round yet"
	}
	return holder + "; last round " + humanize.Time(s.LastRound)
}
