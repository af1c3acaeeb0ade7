package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ingest"
)

// shownSources of a commit are named; --json has them all.
const shownSources = 3

func newLogCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "log TABLE",
		Short: "Show who wrote what and when, oldest first",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			for entry, err := range table.Log(cmd.Context()) {
				if err == nil {
					err = app.print(entry, func(text io.Writer) { describeEntry(text, entry) })
				}
				if err != nil {
					return err
				}
			}
			return nil
		},
	}
}

func describeEntry(text io.Writer, e ingest.LogEntry) {
	var facts []string
	if e.Rows > 0 {
		facts = append(facts, fmt.Sprintf("%s in %s (%s)", counted(e.Rows, "row"), counted(e.Files, "file"), sized(e.Bytes)))
	}
	if e.Rows == 0 && e.DeletedRows == 0 && len(e.Sources) > 0 {
		facts = append(facts, "no rows")
	}
	if e.UpdatedRows > 0 {
		facts = append(facts, "updated "+counted(e.UpdatedRows, "row"))
	}
	if e.DeletedRows > 0 {
		facts = append(facts, "deleted "+counted(e.DeletedRows, "row"))
	}
	if e.RejectedRows > 0 {
		facts = append(facts, "quarantined "+counted(e.RejectedRows, "row"))
	}
	if e.ReplacedFiles > 0 {
		facts = append(facts, "replaced "+counted(e.ReplacedFiles, "file"))
	}
	if e.DeletedFiles > 0 {
		facts = append(facts, "deleted "+counted(e.DeletedFiles, "file"))
	}
	if len(e.Sources) > 0 {
		from := "from " + strings.Join(e.Sources[:min(len(e.Sources), shownSources)], ", ")
		if more := len(e.Sources) - shownSources; more > 0 {
			from += fmt.Sprintf(" and %d more", more)
		}
		facts = append(facts, from)
	}
	if facts == nil && e.Operation == "BULK_INSERT" {
		facts = []string{"no rows: it creates the table or announces a schema"}
	}
	_, _ = fmt.Fprintf(text, "%s  %s  %-12s  %s  %s\n", e.Instant, e.Time.Format(time.RFC3339),
		strings.ToLower(cmp.Or(e.Operation, e.Action)), cmp.Or(e.Writer, "-"), strings.Join(facts, ", "))
}
