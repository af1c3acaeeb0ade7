package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ingest"
)

func newLoadCommand(app *app) *cobra.Command {
	var opts ingest.LoadOptions
	var skipLines int
	var dryRun bool
	var runConfig string
	var place placeFlags
	var listen listenFlags
	cmd := &cobra.Command{
		Use:   "load SOURCE... TABLE",
		Short: "Load files or Kafka topics into a table, creating it if need be",
		Long: `Load files or Kafka topics into a table, creating it if need be.

A SOURCE is a file, a folder, a glob, an s3:// prefix, or - for standard input.
Each file is loaded once: processes given the same files share them out, and a
second run loads only what is new.

With --watch, or a SOURCE of the form kafka://HOST:PORT/TOPIC, it runs until it
is stopped, and then commits what it has read.`,
		Example: `  ingest load weather.csv lake/weather
  ingest load 'logs/*.jsonl.gz' s3://lake/events --partition-by 'day=date(ts)'
  ingest load orders.csv lake/orders --schema 'zip string, price decimal(9,2)' --dry-run
  ingest load inbox/ lake/orders --watch
  ingest load kafka://localhost:9092/clicks s3://lake/clicks --listen localhost:9090`,
		Args: takes(2, -1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			sources, table := args[:len(args)-1], args[len(args)-1]
			if cmd.Flags().Changed("skip-lines") {
				opts.Input.SkipLines = &skipLines
			}
			if opts.Input.Schema, err = readSchemaFlag(opts.Input.Schema); err != nil {
				return err
			}
			opts.Run.Options, opts.Run.Stdin = app.options(), app.stdin
			placement, err := opts.Run.ReadPlacement(runConfig)
			if err != nil {
				return err
			}
			if dryRun {
				return app.preview(cmd.Context(), sources, table, opts)
			}
			if elsewhere, err := place.settle(placement, listen); err != nil {
				return err
			} else if elsewhere {
				return app.submitLoad(cmd.Context(), place, sources, table, opts)
			}
			stop, err := listen.observe(cmd.Context(), app, &opts.Run)
			if err != nil {
				return err
			}
			defer stop()
			started := time.Now()
			bar := app.startProgress(&opts.Run)
			result, err := ingest.Load(cmd.Context(), sources, table, opts)
			bar.stop()
			return app.reportLoad(result, time.Since(started), err)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	addInputFlags(cmd, &opts.Input)
	flags.IntVar(&skipLines, "skip-lines", 0, "`number` of lines above the header (default: look for a title)")
	flags.StringVar(&opts.Select, "select", "", "`columns` to keep or compute, as in 'id, price * 2 as doubled'")
	flags.StringVar(&opts.Where, "where", "", "keep only the rows that meet an SQL `condition`")
	flags.BoolVar(&dryRun, "dry-run", false, "print the first rows and the schema, and write nothing")
	addWriteFlags(cmd, &opts.Write)
	addStreamFlags(cmd, &opts.Input)
	listen.add(cmd, "")
	addCommitEveryFlag(cmd, &opts.Run)
	addRunConfigFlag(cmd, &runConfig)
	place.add(cmd)
	return cmd
}

func addInputFlags(cmd *cobra.Command, opts *ingest.InputOptions) {
	flags := cmd.Flags()
	flags.StringVar(&opts.Format, "format", "", "csv, tsv, json, jsonl, parquet, avro, arrow, or for Kafka debezium (default: detect)")
	flags.StringVar(&opts.Schema, "schema", "", "`types` of some or all columns, as in 'id bigint, price decimal(9,2)', or @file")
	flags.StringVar(&opts.Delimiter, "delimiter", "", "`character` between fields, or 'tab' (default: detect)")
	flags.BoolVar(&opts.NoHeader, "no-header", false, "the first row holds values, not names")
	flags.BoolVar(&opts.NoQuotes, "no-quotes", false, "a quote is an ordinary character")
	flags.StringArrayVar(&opts.Null, "null", nil, "a `text` that means null; may be repeated")
	flags.StringVar(&opts.Encoding, "encoding", "", "text `encoding`, such as windows-1252; UTF-8 and UTF-16 need none")
	flags.StringVar(&opts.Timezone, "timezone", "", "`zone` of timestamps that name none (default UTC)")
	flags.StringVar(&opts.DecimalMark, "decimal-mark", "", "'.' or ',', where the values leave it open")
	flags.StringVar(&opts.DateOrder, "date-order", "", "dmy or mdy, for dates such as 01/02/2025")
	flags.IntVar(&opts.MaxExpansion, "max-expansion", 0, "how many `times` its own size a compressed file may hold")
	flags.StringVar(&opts.OnBadRow, "on-bad-row", "", "fail, or quarantine the row beside the table (default fail)")
	flags.StringVar(&opts.MaxBadRows, "max-bad-rows", "", "`count` or percentage of one file that may be quarantined (default 10%)")
	flags.BoolVar(&opts.AllowEmpty, "allow-empty", false, "succeed if no file matches, or all are empty")
	offer(cmd, "format", "csv", "tsv", "json", "jsonl", "parquet", "avro", "arrow", "debezium")
	offer(cmd, "date-order", "dmy", "mdy")
	offer(cmd, "on-bad-row", "fail", "quarantine")
}

func addStreamFlags(cmd *cobra.Command, opts *ingest.InputOptions) {
	flags := cmd.Flags()
	flags.BoolVar(&opts.Watch, "watch", false, "go on loading the files that appear")
	flags.DurationVar(&opts.Settle, "settle", 0, "how long a watched local file must stay unchanged (default 2s)")
	flags.StringVar(&opts.Group, "group", "", "Kafka consumer `group` (default: one named after the table)")
	flags.StringVar(&opts.Start, "start", "", "where a partition that is not yet loaded starts: earliest, latest or a `time` (default earliest)")
	flags.StringVar(&opts.Registry, "registry", "", "`URL` of a schema registry, for Avro records")
	flags.StringSliceVar(&opts.KafkaColumns, "kafka-columns", nil, "add these `columns` of each record: topic, partition, offset, time, key, headers")
	flags.BoolVar(&opts.TLS, "tls", false, "reach the brokers through TLS")
	flags.StringVar(&opts.SASL, "sasl", "", "plain, scram-sha-256 or scram-sha-512: log in with KAFKA_USERNAME and KAFKA_PASSWORD")
	flags.BoolVar(&opts.SkipLost, "skip-lost", false, "go on if Kafka no longer has the records that come next")
	offer(cmd, "start", "earliest", "latest")
	offer(cmd, "sasl", "plain", "scram-sha-256", "scram-sha-512")
}

func addWriteFlags(cmd *cobra.Command, opts *ingest.WriteOptions) {
	flags := cmd.Flags()
	flags.BoolVar(&opts.Evolve, "evolve", false, "add new columns to the table, and widen types where Hudi allows it")
	flags.StringVar(&opts.OnChanged, "on-changed", "", "fail, skip or replace a loaded file that has changed since (default fail)")
	flags.BoolVar(&opts.Again, "again", false, "load files even if they were loaded before")
	flags.StringVar(&opts.ID, "id", "", "`name` that keeps this load's progress apart; standard input loads once per id")
	addDefinitionFlags(cmd, &opts.PartitionBy, &opts.Key, &opts.OrderBy, &opts.Lock)
	flags.StringVar(&opts.Op, "op", "", "bulk_insert, insert, upsert or overwrite (default bulk_insert; upsert with a key)")
	flags.StringVar(&opts.DeleteWhen, "delete-when", "", "an upsert deletes the keys of the rows that meet this `condition`")
	flags.BoolVar(&opts.WholeTable, "whole-table", false, "an overwrite replaces every partition, not only the input's")
	flags.StringVar(&opts.Compression, "compression", "", "snappy, zstd, gzip or none (default: the table's, at first snappy)")
	flags.StringVar(&opts.Services, "services", "", "auto, on or off: whether this process keeps the table tidy (default auto)")
	offer(cmd, "on-changed", "fail", "skip", "replace")
	offer(cmd, "op", "bulk_insert", "insert", "upsert", "overwrite")
	offer(cmd, "compression", "snappy", "zstd", "gzip", "none")
	offer(cmd, "services", "auto", "on", "off")
}

func addCommitEveryFlag(cmd *cobra.Command, opts *ingest.RunOptions) {
	usage := "commit after a time or an `amount` of input, such as 10s or 1GB (default: once; for endless sources 10s)"
	cmd.Flags().Func("commit-every", usage, func(text string) error {
		if interval, err := time.ParseDuration(text); err == nil && interval > 0 {
			opts.CommitEvery = interval
			return nil
		}
		if (*sizeFlag)(&opts.CommitBytes).Set(text) != nil || opts.CommitBytes == 0 || !strings.HasSuffix(strings.ToUpper(text), "B") {
			return errors.New("use a time such as 10s, or a size such as 1GB")
		}
		return nil
	})
}

// readSchemaFlag reads the file that a --schema of the form @file names.
func readSchemaFlag(value string) (string, error) {
	path, isFile := strings.CutPrefix(value, "@")
	if !isFile {
		return value, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--schema: %w", err)
	}
	return strings.TrimPrefix(string(text), "\ufeff"), nil
}
