package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"ingest": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata/script",
		RequireExplicitExec: true,
		Cmds:                map[string]func(*testscript.TestScript, bool, []string){"lastcommit": lastCommit},
		Setup: func(env *testscript.Env) error {
			env.Setenv("AWS_EC2_METADATA_DISABLED", "true")
			env.Setenv("XDG_STATE_HOME", filepath.Join(env.WorkDir, ".state"))
			// The race detector otherwise sleeps for a second at each exit.
			env.Setenv("GORACE", os.Getenv("GORACE")+" atexit_sleep_ms=0")
			return nil
		},
	})
}

// lastCommit sets a variable to the last commit that the previous command printed.
func lastCommit(ts *testscript.TestScript, _ bool, args []string) {
	commits := regexp.MustCompile(`\d{17}`).FindAllString(ts.ReadFile("stdout"), -1)
	if len(commits) == 0 || len(args) != 1 {
		ts.Fatalf("usage: lastcommit VARIABLE, after a command that prints one")
	}
	ts.Setenv(args[0], commits[len(commits)-1])
}
