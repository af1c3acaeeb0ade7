package main

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"ingest"
)

func TestAStopDuringTheStartIsClean(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "off") // so that commands leave this process's heap alone
	dir := t.TempDir()
	table, queue := filepath.Join(dir, "table"), filepath.Join(dir, "queue.db")
	if _, err := ingest.Create(t.Context(), table, ingest.Definition{}, ingest.Options{}); err != nil {
		t.Fatal(err)
	}
	silent, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = silent.Close() })
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for _, c := range []struct {
		args  []string
		clean bool
	}{
		{[]string{"worker", "--root", dir, "--queue", queue}, true},
		{[]string{"worker", "--root", dir, "--queue", "postgres://ingest@" + silent.Addr().String() + "/jobs"}, true},
		{[]string{"serve", "--root", dir, "--queue", queue, "--listen", "127.0.0.1:0"}, true},
		{[]string{"services", table}, true},
		{[]string{"load", "--watch", t.TempDir(), table}, true},
		{[]string{"services", table, "--once"}, false},
	} {
		root := newRootCommand(&app{stdin: strings.NewReader(""), stdout: io.Discard, stderr: io.Discard})
		root.SetArgs(c.args)
		if err := root.ExecuteContext(stopped); (err == nil) != c.clean {
			t.Errorf("%v ended with %v", c.args, err)
		}
	}
}
