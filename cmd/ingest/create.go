package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"ingest"
)

const settingsHelp = `Settings:
  file-size       size that data files are cut and packed to, such as 128MiB
  compression     snappy, zstd, gzip or none
  cluster-every   commits between packings of small files, or off
  sort-by         columns that packed files are sorted by
  retention       how long replaced files and the states before them are kept
  writer-timeout  silence after which a writer counts as dead
  publish         iceberg, delta, both with a comma between, or off
  glue            DATABASE.TABLE under which AWS Glue lists the table, or off
  rest-catalog    URL?table=NAMESPACE.TABLE of an Iceberg REST catalog, or off`

func newCreateCommand(app *app) *cobra.Command {
	var def ingest.Definition
	cmd := &cobra.Command{
		Use:     "create TABLE [KEY=VALUE]...",
		Short:   "Fix a table's schema and settings ahead of its first load",
		Long:    "Fix a table's schema and settings ahead of its first load.\n\n" + settingsHelp,
		Example: `  ingest create lake/events --schema 'id bigint, ts timestamp' --partition-by 'day=date(ts)' retention=24h`,
		Args:    takes(1, -1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if def.Settings, err = parseSettings(args[1:]); err != nil {
				return err
			}
			if def.Schema, err = readSchemaFlag(def.Schema); err != nil {
				return err
			}
			table, err := ingest.Create(cmd.Context(), args[0], def, app.options())
			if err != nil {
				return err
			}
			return app.print(map[string]string{"table": table.Location()}, func(text io.Writer) {
				_, _ = fmt.Fprintf(text, "table %s is ready\n", args[0])
			})
		},
	}
	cmd.Flags().StringVar(&def.Schema, "schema", "", "the `columns`, as in 'id bigint, price decimal(9,2)', or @file")
	addDefinitionFlags(cmd, &def.PartitionBy, &def.Key, &def.OrderBy, &def.Lock)
	return cmd
}

// addDefinitionFlags adds the flags that a table is created with, and that later writers may repeat.
func addDefinitionFlags(cmd *cobra.Command, partitionBy *string, key *[]string, orderBy, lock *string) {
	flags := cmd.Flags()
	flags.StringVar(partitionBy, "partition-by", "", "`columns` or name=expression, as in 'region, day=date(ts)'")
	flags.StringSliceVar(key, "key", nil, "`columns` that identify a row")
	flags.StringVar(orderBy, "order-by", "", "`column` whose greatest value marks a row's latest state")
	flags.StringVar(lock, "lock", "", "storage, none, in-process, dynamodb://TABLE or postgres://USER@HOST/DB (default storage)")
	offer(cmd, "lock", "storage", "none", "in-process")
}

func newConfigCommand(app *app) *cobra.Command {
	var retype string
	var dryRun bool
	cmd := &cobra.Command{
		Use:     "config TABLE [KEY=VALUE]...",
		Short:   "Show or change a table's settings",
		Long:    "Show or change a table's settings, for all of its writers.\n\n" + settingsHelp,
		Example: "  ingest config lake/events retention=24h sort-by=ts\n  ingest config lake/events --retype 'zip string'",
		Args:    takes(1, -1),
		RunE: func(cmd *cobra.Command, args []string) error {
			changes, err := parseSettings(args[1:])
			switch retyping := cmd.Flag("retype").Changed; {
			case err != nil:
				return err
			case retyping && len(changes) > 0:
				return usagef("--retype cannot go with settings; run config twice")
			case retyping:
				return app.retype(cmd.Context(), args[0], retype, dryRun)
			case dryRun:
				return usagef("--dry-run needs --retype")
			}
			table, err := app.open(cmd.Context(), args[0])
			if err == nil && len(changes) > 0 {
				err = table.Configure(cmd.Context(), changes)
			}
			if err != nil {
				return err
			}
			values := map[string]string{}
			for _, setting := range table.Settings() {
				values[setting.Key] = setting.Value
			}
			return app.print(values, func(text io.Writer) {
				for _, setting := range table.Settings() {
					_, _ = fmt.Fprintf(text, "%s=%s\n", setting.Key, setting.Value)
				}
			})
		},
	}
	cmd.Flags().StringVar(&retype, "retype", "", "rewrite the table with new types for these `columns`, as in 'zip string', if every value survives")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --retype, check every value, and change nothing")
	return cmd
}

func (a *app) retype(ctx context.Context, location, columns string, dryRun bool) error {
	table, err := a.open(ctx, location)
	if err != nil {
		return err
	}
	result, err := table.Retype(ctx, columns, dryRun)
	if err != nil {
		return err
	}
	return a.reportChange(result, dryRun, "rewrite", "rewrote")
}

func parseSettings(args []string) (map[string]string, error) {
	settings := map[string]string{}
	for _, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			return nil, usagef("%q is not a setting; write KEY=VALUE", arg)
		}
		settings[key] = value
	}
	return settings, nil
}
