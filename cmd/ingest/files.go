package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ingest"
)

func newFilesCommand(app *app) *cobra.Command {
	var scan ingest.ScanOptions
	cmd := &cobra.Command{
		Use:   "files TABLE",
		Short: "List a table's live data files, for any Parquet reader",
		Long: `List a table's live data files, one a line, as absolute paths or s3:// URLs.

The table's folders also hold replaced and unfinished files, so a glob over them
can give wrong rows; this list cannot.`,
		Example: `  duckdb -c "from read_parquet($(ingest files lake/weather --json), union_by_name=true)"`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "where", "as-of"); err != nil {
				return err
			}
			table, err := app.open(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			paths, err := table.Files(cmd.Context(), scan)
			if err != nil {
				return err
			}
			return app.print(paths, func(text io.Writer) {
				for _, path := range paths {
					_, _ = fmt.Fprintln(text, path)
				}
			})
		},
	}
	cmd.Flags().StringVar(&scan.Where, "where", "", "leave out files known to hold no row for which this `condition` is true")
	cmd.Flags().StringVar(&scan.AsOf, "as-of", "", "the files as they were at a commit or `time` (UTC unless it names a zone)")
	return cmd
}
