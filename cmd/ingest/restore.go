package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

func newSavepointCommand(app *app) *cobra.Command {
	var at, remove string
	var list bool
	cmd := &cobra.Command{
		Use:   "savepoint TABLE",
		Short: "Keep a state of a table, whatever its retention",
		Long: `Keep a state of a table for restore and cat --as-of, until the savepoint is deleted.
The timeline does not shrink past a savepoint.`,
		Example: `  ingest savepoint lake/orders
  ingest savepoint lake/orders --delete 20250301083000120`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			commits, verb := []string{remove}, ""
			switch {
			case list:
				commits, err = table.Savepoints(cmd.Context())
			case cmd.Flags().Changed("delete"):
				verb, err = "deleted savepoint ", table.DeleteSavepoint(cmd.Context(), remove)
			default:
				verb = "kept the table as of commit "
				commits[0], err = table.Savepoint(cmd.Context(), at)
			}
			for i := 0; err == nil && i < len(commits); i++ {
				err = app.print(map[string]string{"savepoint": commits[i]}, func(text io.Writer) { _, _ = fmt.Fprintln(text, verb+commits[i]) })
			}
			return err
		},
	}
	cmd.Flags().StringVar(&at, "at", "", "keep the state at this `commit` or time (default now)")
	cmd.Flags().StringVar(&remove, "delete", "", "delete the savepoint of this `commit`")
	cmd.Flags().BoolVar(&list, "list", false, "list the savepoints")
	cmd.MarkFlagsMutuallyExclusive("at", "delete", "list")
	return cmd
}

func newRestoreCommand(app *app) *cobra.Command {
	var to string
	var yes, dryRun bool
	cmd := &cobra.Command{
		Use:   "restore TABLE --to TIME",
		Short: "Take a table back to an earlier state",
		Long: `Take a table back to a commit or time, within its retention or at a savepoint.
It lists the writes that it discards, and needs --yes. Their files can then be
loaded again. A restore is a commit like any other, so another can take it back.`,
		Example: `  ingest restore lake/orders --to 2025-03-01T08:30:00Z --dry-run
  ingest restore lake/orders --to 20250301083000120 --yes`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			result, err := table.Restore(cmd.Context(), to, !yes)
			if err != nil {
				return err
			}
			err = app.print(result, func(text io.Writer) {
				for _, entry := range result.Discarded {
					describeEntry(text, entry)
				}
				switch writes := counted(len(result.Discarded), "write"); {
				case len(result.Discarded) == 0:
					_, _ = fmt.Fprintln(text, "nothing has been written since")
				case yes:
					_, _ = fmt.Fprintf(text, "discarded %s (commit %s)\n", writes, result.Commit)
				default:
					_, _ = fmt.Fprintf(text, "would discard %s\n", writes)
				}
			})
			if err == nil && !yes && !dryRun && len(result.Discarded) > 0 {
				return errors.New("nothing was changed; add --yes to discard these writes")
			}
			return err
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "the `commit` or time to go back to")
	cmd.Flags().BoolVar(&yes, "yes", false, "discard the writes since")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list the writes since, and change nothing")
	cmd.MarkFlagsMutuallyExclusive("yes", "dry-run")
	return cmd
}
