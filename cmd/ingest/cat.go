package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
	"ingest/internal/format/output"
)

type catCommand struct {
	*app
	scan   ingest.ScanOptions
	format string
	count  bool
	// cursorFile is set by --since @FILE.
	cursorFile string
}

func newCatCommand(app *app) *cobra.Command {
	c := &catCommand{app: app}
	cmd := &cobra.Command{
		Use:   "cat TABLE",
		Short: "Print a table's rows",
		Long: `Print a table's rows: aligned on a terminal, as CSV in a pipe.

--since prints each row once over any number of runs. Start with --since 0; every
run ends by printing the next cursor to standard error. --since @FILE keeps the
cursor in that file, and starts at the beginning if there is none.`,
		Example: `  ingest cat lake/weather --limit 5
  ingest cat lake/events --where "day = '2025-03-01'" --columns id,ts --format jsonl
  ingest cat lake/events --since @events.cursor > new.csv`,
		Args: takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.check(cmd); err != nil {
				return err
			}
			return c.run(cmd.Context(), args[0])
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.format, "format", "", strings.Join(output.Formats, ", ")+" (default table on a terminal, else csv)")
	flags.StringSliceVar(&c.scan.Columns, "columns", nil, "the `columns` to print; meta columns show only when named, and * is all others")
	flags.StringVar(&c.scan.Where, "where", "", "only rows for which this `condition` is true")
	flags.Int64Var(&c.scan.Limit, "limit", 0, "at most this many `rows`")
	flags.BoolVar(&c.count, "count", false, "print only the number of rows")
	flags.StringVar(&c.scan.AsOf, "as-of", "", "the table as it was at a commit or `time` (UTC unless it names a zone)")
	flags.StringVar(&c.scan.Since, "since", "", "only rows committed after this `cursor`; 0 to start, or @FILE")
	flags.BoolVar(&c.scan.Rejected, "rejected", false, "print the quarantined rows instead")
	cmd.MarkFlagsMutuallyExclusive("count", "format")
	offer(cmd, "format", output.Formats...)
	return cmd
}

// refuseEmpty catches a shell variable that was not set, which would otherwise choose the whole table.
func refuseEmpty(cmd *cobra.Command, names ...string) error {
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == flag.DefValue {
			return usagef("--%s has no value", name)
		}
	}
	return nil
}

func (c *catCommand) check(cmd *cobra.Command) error {
	if cmd.Flag("limit").Changed && c.scan.Limit < 1 {
		return usagef("--limit must be at least 1; ingest status shows the columns alone")
	}
	switch {
	case c.format == "" && c.json:
		c.format = "jsonl"
	case c.format == "" && isTerminal(c.stdout):
		c.format = "table"
	case c.format == "":
		c.format = "csv"
	case !slices.Contains(output.Formats, c.format):
		return usagef("--format takes one of %s, not %q", strings.Join(output.Formats, ", "), c.format)
	case (c.format == "parquet" || c.format == "arrow") && isTerminal(c.stdout):
		return usagef("%s is not text; redirect it to a file or a pipe", c.format)
	}
	return refuseEmpty(cmd, "columns", "where", "as-of", "since")
}

func (c *catCommand) run(ctx context.Context, location string) error {
	if err := c.loadCursor(); err != nil {
		return err
	}
	table, err := c.open(ctx, location)
	if err != nil {
		return err
	}
	if c.count && c.scan.Since == "" {
		return c.printCount(table.Count(ctx, c.scan))
	}
	scan, err := table.Scan(ctx, c.scan)
	if err != nil {
		return err
	}
	if c.count { // the rows were not printed, so the cursor stays
		return c.printCount(scan.Count(ctx))
	}
	if err := scan.Export(ctx, c.stdout, c.format); err != nil || c.scan.Since == "" {
		return err
	}
	return c.saveCursor(scan.Cursor())
}

func (c *catCommand) printCount(rows int64, err error) error {
	if err != nil {
		return err
	}
	return c.print(map[string]int64{"rows": rows}, func(text io.Writer) { _, _ = fmt.Fprintln(text, rows) })
}

func (c *catCommand) loadCursor() error {
	path, inFile := strings.CutPrefix(c.scan.Since, "@")
	if !inFile {
		return nil
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && path != "" {
		text, err = []byte("0"), nil
	}
	if c.cursorFile, c.scan.Since = path, strings.TrimSpace(string(text)); err == nil && c.scan.Since == "" {
		return fmt.Errorf("the cursor file %s is empty; delete it to start from the beginning", path)
	}
	return err
}

func (c *catCommand) saveCursor(cursor string) error {
	switch {
	case c.cursorFile != "":
		if err := replaceFile(c.cursorFile, cursor+"\n"); err != nil {
			return fmt.Errorf("the rows are printed, but the next cursor, %s, was not saved: %w", cursor, err)
		}
	case c.json:
		return json.NewEncoder(c.stderr).Encode(map[string]string{"cursor": cursor})
	default:
		c.notef("next cursor: %s", cursor)
	}
	return nil
}

// replaceFile leaves the old text or the new, whenever the process ends.
func replaceFile(path, text string) error {
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
