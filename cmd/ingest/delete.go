package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
)

func newDeleteCommand(app *app) *cobra.Command {
	var opts ingest.DeleteOptions
	var purge bool
	cmd := &cobra.Command{
		Use:   "delete TABLE",
		Short: "Delete rows, by a condition or a file of keys",
		Long: `Delete rows in one commit, by a condition or a file of keys.

A file of keys has some of the table's columns, and may be in any input format.
A row goes if it equals one of the file's rows in all of those columns.

Deleted rows stay in earlier states of the table until its retention is over.
--purge removes all earlier states and all quarantined rows at once, and fails,
naming them, if copies remain.`,
		Example: `  ingest delete lake/events --where "day < '2024-01-01'" --dry-run
  ingest delete lake/users --keys forgotten.csv --purge`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			result, err := table.Delete(cmd.Context(), opts)
			if err == nil {
				err = app.reportChange(result, opts.DryRun, "delete", "deleted")
			}
			if err != nil || !purge {
				return err
			}
			if opts.DryRun {
				app.notef("--purge would also remove every earlier state of the table, and all quarantined rows")
				return nil
			}
			remaining, err := table.Purge(cmd.Context())
			if err != nil {
				return fmt.Errorf("the rows are deleted, but not purged; run this again: %w", err)
			}
			if len(remaining) > 0 {
				return fmt.Errorf("the rows are deleted, but copies may remain:\n  %s", strings.Join(remaining, "\n  "))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&opts.Where, "where", "", "delete the rows for which this `condition` is true")
	cmd.Flags().StringArrayVar(&opts.Keys, "keys", nil, "delete the rows that match one in this `file`, glob or - for standard input")
	cmd.Flags().BoolVar(&purge, "purge", false, "also remove every older copy, and with it the table's earlier states")
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "count the rows, and change nothing")
	cmd.MarkFlagsOneRequired("where", "keys")
	cmd.MarkFlagsMutuallyExclusive("where", "keys")
	return cmd
}

func newUndoCommand(app *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "undo TABLE COMMIT",
		Short: "Take back one load",
		Long: `Take back one commit that added rows, at any age, and leave all other rows alone.
Its files can then be loaded again. ingest log lists the commits.`,
		Example: "  ingest undo lake/events 20250301083000120",
		Args:    takes(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			result, err := table.Undo(cmd.Context(), args[1], dryRun)
			if err != nil {
				return err
			}
			return app.reportChange(result, dryRun, "take back", "took back")
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "count the rows, and change nothing")
	return cmd
}

func (a *app) reportChange(result ingest.ChangeResult, dryRun bool, verb, past string) error {
	if dryRun {
		past = "would " + verb
	}
	return a.print(result, func(text io.Writer) {
		_, _ = fmt.Fprintf(text, "%s %s in %s", past, counted(result.Rows, "row"), counted(result.Files, "file"))
		if result.Commit != "" {
			_, _ = fmt.Fprintf(text, " (commit %s)", result.Commit)
		}
		_, _ = fmt.Fprintln(text)
	})
}
