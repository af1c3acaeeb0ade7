package main

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"ingest"
	"ingest/pipeline"
)

func newRunCommand(app *app) *cobra.Command {
	var flags fileFlags
	var place placeFlags
	var listen listenFlags
	cmd := &cobra.Command{
		Use:     "run FILE",
		Short:   "Run a pipeline or a workflow",
		Example: `  ingest run orders.yaml --set LAKE=s3://lake`,
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			opts, err := flags.options(app)
			if err != nil {
				return err
			}
			if elsewhere, err := place.settle(flags.placement, listen); err != nil {
				return err
			} else if elsewhere {
				return app.submitFile(cmd.Context(), place, args[0], opts)
			}
			stop, err := listen.observe(cmd.Context(), app, &opts.RunOptions)
			if err != nil {
				return err
			}
			defer stop()
			started := time.Now()
			bar := app.startProgress(&opts.RunOptions)
			result, err := ingest.RunFile(cmd.Context(), args[0], opts)
			bar.stop()
			return errors.Join(err, app.reportRun(result, time.Since(started), err))
		},
	}
	flags.add(cmd)
	place.add(cmd)
	listen.add(cmd, "")
	addCommitEveryFlag(cmd, &flags.opts.RunOptions)
	return cmd
}

// fileFlags are the flags that run and check share.
type fileFlags struct {
	opts      ingest.RunFileOptions
	runConfig string
	placement ingest.Placement
}

func (f *fileFlags) add(cmd *cobra.Command) {
	f.opts.Variables = map[string]string{}
	cmd.Flags().Func("set", "give a variable its value, as `NAME=VALUE`; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("write NAME=VALUE")
		}
		f.opts.Variables[name] = value
		return nil
	})
	addRunConfigFlag(cmd, &f.runConfig)
	cmd.ValidArgsFunction = cobra.FixedCompletions([]string{"yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt)
}

func addRunConfigFlag(cmd *cobra.Command, runConfig *string) {
	cmd.Flags().StringVar(runConfig, "run-config", "local", "the engine's `name` (local, remote or load-balancing), or a file of settings")
}

func (f *fileFlags) options(app *app) (_ ingest.RunFileOptions, err error) {
	opts := f.opts
	opts.Options, opts.Stdin, opts.CommandOutput = app.options(), app.stdin, app.stderr
	f.placement, err = opts.ReadPlacement(f.runConfig)
	return opts, err
}

// reportRun prints what a file did. After a failure it prints only if some of it got done.
func (a *app) reportRun(result ingest.RunFileResult, took time.Duration, failure error) error {
	var tables []ingest.TableResult
	for _, table := range result.Tables {
		if failure == nil || len(table.Commits) > 0 {
			a.noteLoad(table)
			tables = append(tables, table)
		}
	}
	if failure != nil && len(tables) == 0 && len(result.Actions) == 0 {
		return nil
	}
	timed := struct {
		ingest.RunFileResult
		Seconds float64 `json:"seconds"`
	}{result, took.Seconds()}
	return a.print(timed, func(text io.Writer) {
		printSteps(text, result.Steps)
		printActions(text, result.Actions)
		for _, table := range tables {
			_, _ = fmt.Fprintln(text, summary(table, took))
		}
		for _, file := range result.Files {
			_, _ = fmt.Fprintln(text, "wrote", file)
		}
	})
}

func printSteps(text io.Writer, steps []pipeline.StepFigures) {
	printTable(text, "STEP\tROWS IN\tROWS OUT\tWAITED FOR INPUT\tWAITED FOR OUTPUT\tSPILLED", steps, func(s pipeline.StepFigures) string {
		return fmt.Sprintf("%s\t%s\t%s\t%.2fs\t%.2fs\t%s", s.Name, humanize.Comma(s.RowsIn), humanize.Comma(s.RowsOut),
			s.WaitedForInput.Seconds(), s.WaitedForOutput.Seconds(), sized(s.BytesSpilled))
	})
}

func printActions(text io.Writer, actions []ingest.ActionResult) {
	printTable(text, "ACTION\tOUTCOME\tROWS\tFILES", actions, func(a ingest.ActionResult) string {
		outcome := "failed"
		if a.Success {
			outcome = "succeeded"
		} else if a.Skipped {
			outcome = "skipped"
		}
		return fmt.Sprintf("%s\t%s\t%s\t%d", a.Action, outcome, humanize.Comma(a.RowCount), len(a.Files))
	})
}

func printTable[T any](text io.Writer, header string, rows []T, cells func(T) string) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(table, header)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, cells(row))
	}
	_ = table.Flush()
}
