// Command ingest loads files into Apache Hudi tables. It only parses flags and prints.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"ingest"
	"ingest/internal/jobs"
)

// Exit codes.
const (
	exitDone = iota
	exitFailed
	exitUsage
	exitUnknown
)

func main() { os.Exit(execute(os.Args[1:])) }

func execute(args []string) int {
	// The first signal stops the work cleanly; the second gets the default, and ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	app := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := newRootCommand(app)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitDone
	}
	var unknown *ingest.UnknownOutcomeError
	var option *ingest.OptionError
	var refused *ingest.RefusedFilesError
	var job *jobs.Error
	switch {
	case errors.As(err, &unknown), errors.As(err, &job) && job.Fault == jobs.UnknownOutcome:
		app.printError(err)
		return exitUnknown
	case !app.started || errors.As(err, &option) || job != nil && job.Fault == jobs.WrongUsage:
		app.printError(fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath()))
		return exitUsage
	case ctx.Err() != nil && !errors.As(err, &refused) && job == nil:
		err = errors.New("interrupted; what was not yet committed has been dropped")
	}
	app.printError(err)
	return exitFailed
}

// usagef returns an error that ends the process with exitUsage.
func usagef(format string, args ...any) error {
	return &ingest.OptionError{Err: fmt.Errorf(format, args...)}
}
