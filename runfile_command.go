package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"ingest/pipeline/spec"
	"ingest/pipeline/workflow"
)

// commandGrace is how long a command has to stop after SIGTERM.
const commandGrace = 5 * time.Second

type commandAction struct {
	Args []string   `yaml:"args" required:"true" doc:"The program and its arguments. A variable never splits into several, unless it is a list of files."`
	Dir  string     `yaml:"dir" doc:"The folder to run it in."`
	Env  spec.Pairs `yaml:"env" doc:"Environment variables to add."`
	Rows bool       `yaml:"rows" doc:"Yield a row with the column line for each line that it prints, rather than show them."`

	in *openFile
}

// Check refuses a command before any action has run. A file that is named by a result is checked when it is read.
func (a *commandAction) Check(spec.Scope) error { return a.in.opts.Hosting.checkCommands() }

func (a *commandAction) Run(ctx context.Context, _ spec.Scope) (workflow.Result, error) {
	if len(a.Args) == 0 {
		return workflow.Result{}, workflow.Permanent(errors.New(`"args" names no program`))
	}
	cmd := exec.CommandContext(ctx, a.Args[0], a.Args[1:]...)
	cmd.Dir = a.in.opts.Hosting.commandDir(a.Dir)
	cmd.Env = cmd.Environ()
	for _, variable := range a.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
	}
	var printed cappedText
	cmd.Stdout, cmd.Stderr = a.in.commandOutput(), a.in.commandOutput()
	if a.Rows {
		cmd.Stdout = &printed
	}
	switch err := runAsGroup(cmd); {
	case printed.overflowed:
		return workflow.Result{}, errResultTooLarge
	case errors.Is(err, exec.ErrNotFound) && strings.Contains(a.Args[0], " "):
		return workflow.Result{}, workflow.Permanent(errors.New(`there is no shell to split "args"; write a list, as in [ls, -l]`))
	case err != nil:
		return workflow.Result{}, fmt.Errorf("%s: %w", a.Args[0], err) // its arguments may hold secrets
	}
	var kept resultRows
	for line := range strings.Lines(printed.text.String()) {
		if err := kept.add(workflow.Row{"line": strings.TrimRight(line, "\r\n")}); err != nil {
			return workflow.Result{}, err
		}
	}
	return workflow.Result{RowCount: int64(len(kept.rows)), Rows: kept.rows}, nil
}

// runAsGroup runs a command in a process group of its own, so that cancelling it also stops
// what it has started.
func runAsGroup(cmd *exec.Cmd) error {
	cancelled := false
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.WaitDelay = commandGrace
	cmd.Cancel = func() error {
		cancelled = true
		if err := syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM); !errors.Is(err, syscall.ESRCH) {
			return err
		}
		return os.ErrProcessDone
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	defer guardGroup(cmd.Process.Pid)()
	err := cmd.Wait()
	if cancelled {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if none is left, as it should be
	}
	return err
}

// guardGroup has a shell kill a process group if this process dies, lest a second attempt run
// beside the first. The shell learns of that from the end of its input. Without one there is no guard.
func guardGroup(id int) (dismiss func()) {
	guard := exec.Command("/bin/sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(id))
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil || guard.Start() != nil {
		return func() {}
	}
	return func() {
		_ = guard.Process.Kill()
		_ = guard.Wait() // which says that it was killed
	}
}

// cappedText collects a result's worth of output.
type cappedText struct {
	text       strings.Builder
	overflowed bool
}

func (c *cappedText) Write(p []byte) (int, error) {
	if c.text.Len()+len(p) > maxResultBytes {
		c.overflowed = true
		return 0, errResultTooLarge
	}
	return c.text.Write(p)
}

// commandOutput is safe for commands that run side by side.
func (t *fileTree) commandOutput() io.Writer {
	if file, ok := t.opts.CommandOutput.(*os.File); ok {
		return file
	}
	return lockedOutput{t}
}

type lockedOutput struct{ *fileTree }

func (o lockedOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.opts.CommandOutput.Write(p)
}
