package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"
)

func newVerifyCommand(app *app) *cobra.Command {
	return &cobra.Command{
		Use:   "verify TABLE",
		Short: "Check the timeline against the files; exit 1 on any fault",
		Args:  takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			found, err := table.Verify(cmd.Context())
			if err != nil {
				return err
			}
			err = app.print(found, func(text io.Writer) {
				for _, fault := range found.Faults {
					_, _ = fmt.Fprintln(text, fault)
				}
				if len(found.Faults) == 0 {
					_, _ = fmt.Fprintf(text, "ok: %s in %s\n", counted(found.Rows, "row"), counted(found.Files, "file"))
				}
			})
			if err == nil && len(found.Faults) > 0 {
				err = fmt.Errorf("table %s has %s", args[0], counted(len(found.Faults), "fault"))
			}
			return err
		},
	}
}
