package main

import (
	"runtime/debug"

	"github.com/spf13/cobra"
)

const release = "0.1.0"

func newRootCommand(app *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "ingest",
		Short: "Load files and streams into Apache Hudi tables, from many processes at once",
		Long: `Load files and streams into Apache Hudi tables, from many processes at once.

A TABLE is a folder or an s3:// URL. Credentials, region and endpoint come from
the standard AWS chain and AWS_ENDPOINT_URL.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 outcome unknown.`,
		Example: `  ingest load weather.csv lake/weather
  ingest load 'logs/*.jsonl.gz' s3://lake/events --partition-by 'day=date(ts)'
  ingest cat lake/weather --limit 5`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// Cobra has checked the command line by now, so any later error is a failure of the work.
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateFlagGroups(); err != nil {
				return err
			}
			app.start()
			return nil
		},
	}
	root.SetOut(app.stdout)
	root.SetErr(app.stderr)
	app.addFlags(root.PersistentFlags())
	root.AddCommand(
		newLoadCommand(app),
		newCreateCommand(app),
		newConfigCommand(app),
		newDeleteCommand(app),
		newUndoCommand(app),
		newSavepointCommand(app),
		newRestoreCommand(app),
		newCatCommand(app),
		newFilesCommand(app),
		newStatusCommand(app),
		newLogCommand(app),
		newVerifyCommand(app),
		newServicesCommand(app),
		newServeCommand(app),
		newRunCommand(app),
		newCheckCommand(app),
		newWorkerCommand(app),
		newJobsCommand(app),
	)
	return root
}

// version adds the commit that the binary was built from, where the build recorded it.
func version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				return release + " (" + setting.Value[:min(len(setting.Value), 12)] + ")"
			}
		}
	}
	return release
}

// takes checks that a command has between least and most arguments; a negative most means any number.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return usagef("usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// offer completes a flag with fixed choices.
func offer(cmd *cobra.Command, flag string, choices ...string) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}
