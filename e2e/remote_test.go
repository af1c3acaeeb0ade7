package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

func TestRemoteEngine(t *testing.T) {
	t.Parallel()
	p, dir, address := inFolder(t), t.TempDir(), "127.0.0.1:"+testenv.FreePort(t)
	with := func(token string, arguments ...string) *process {
		command := p.ingest(t, arguments...)
		command.Env, command.Dir = append(command.Env, "INGEST_TOKEN="+token), dir
		return command
	}
	remotely := func(arguments ...string) *process {
		return with("secret", append(arguments, "--run-config", "remote", "--server", "http://"+address)...)
	}
	jobs := func(arguments ...string) string {
		return with("secret", append([]string{"jobs", "--server", "http://" + address}, arguments...)...).succeed(t)
	}
	serve := func() *process {
		server := with("secret", "serve", "--root", filepath.Dir(p.table), "--job-root", dir, "--listen", address, "--drain", "10ms")
		server.Env = append(server.Env, "TABLE="+p.table)
		server.start(t)
		awaitReady(t, address)
		return server
	}
	server := serve()
	batchFile(t, dir, 0)
	writeFile(t, dir, "load.yaml", `steps: {in: {read: {path: "*.csv"}}, out: {from: in, write: {table: "${TABLE}"}}}`)
	writeFile(t, dir, "night.yaml", "actions:\n  wait: {wait_for_files: {path: 1.csv, every: 50ms}}\n  load: {after: wait, pipeline: {file: load.yaml}}\n")

	with("wrong", "run", "load.yaml", "--run-config", "remote", "--server", "http://"+address).fail(t, "INGEST_TOKEN")
	remotely("load", "0.csv", t.TempDir()).fail(t, "outside the worker's roots")
	if misuse := remotely("load", "0.csv", p.table, "--op", "merge"); misuse.exit() != 2 {
		t.Errorf("want exit 2, got %v", misuse)
	}

	interrupted := remotely("run", "night.yaml").start(t)
	eventually(t, "the job runs", func() bool { return jobs("--state", "running") != "" })
	must(t, interrupted.Process.Signal(os.Interrupt))
	interrupted.fail(t, "job 3 was cancelled")

	// The submitter sits out a restart of the server, which then takes the job up again.
	night := remotely("run", "night.yaml").start(t)
	eventually(t, "the job runs", func() bool { return jobs("--state", "running") != "" })
	server.terminate(t)
	server = serve()
	batchFile(t, dir, 1)
	if printed := night.succeed(t); !strings.Contains(printed, "loaded 8 rows from 2 files") || !strings.Contains(night.stderr.String(), "action succeeded") {
		t.Errorf("%v%s", night, printed)
	}
	server.terminate(t)
	p.holds(t, firstBatches(2).contents(), sqlReaders...)
}

func TestStatusPageOfAWorker(t *testing.T) {
	t.Parallel()
	p, dir, address := inFolder(t), t.TempDir(), "127.0.0.1:"+testenv.FreePort(t)
	queue := filepath.Join(t.TempDir(), "queue.db")
	for batch := range 5 {
		batchFile(t, dir, batch)
	}
	worker := p.worker(t, queue, "--root", dir, "--listen", address)
	awaitReady(t, address)
	p.submitter(t, dir, queue).succeed(t)
	p.submitter(t, "/<img src=x>", queue).fail(t, "roots")
	page := browse(t, "http://"+address+"/")
	for _, want := range []string{"<td>4 succeeded</td><td>20</td>", "/&lt;img src=x&gt; is outside", "<td>load, pipeline, workflow</td>", "<dd>20</dd>"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s:\n%s", want, page)
		}
	}
	worker.terminate(t)
}
