package jobs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ingest"

	"ingest/internal/plainjson"
)

func TestJobsStayInsideTheRoots(t *testing.T) {
	t.Parallel()
	f, outside := onSQLite(t), t.TempDir()
	f.writeNumbers(1)
	f.write("linked/ok.csv", "n\n1\n")
	private := filepath.Join(outside, "private.csv")
	must(0, errors.Join(os.WriteFile(private, []byte("n\n1\n"), 0o644),
		os.Symlink(outside, filepath.Join(f.dir, "door")), os.Symlink(private, filepath.Join(f.dir, "linked", "link.csv"))))
	f.work(WorkerOptions{Slots: 4})
	copying := func(read, write string) Request {
		return fileOf(fmt.Sprintf(`steps: {in: {read: {%s}}, out: {from: in, write: {%s}}}`, read, write))
	}
	elsewhere := loadOf("private.csv")
	elsewhere.Dir = outside
	for _, request := range []Request{
		loadOf(private), loadOf("file://" + private), loadOf(must(filepath.Rel(f.dir, private))), loadOf(f.dir + "-sibling"),
		loadOf("door/*.csv"), loadOf("linked"), loadOf("linked/*"), elsewhere,
		copying("path: in", "table: door/table"), copying("path: in", "path: door/out.csv"), copying("table: "+outside, "table: table"),
		fileOf(`actions: {a: {verify: {table: door}}}`), fileOf(`actions: {a: {wait_for_files: {path: linked}}}`),
		copying("path: door, watch: true", "table: table"), copying("path: linked, watch: true, settle: 1ms", "table: watched"),
		copying("path: in, watch: true", "table: door/table"),
		fileOf(`actions: {a: {pipeline: {file: door/private.csv}}}`),
	} {
		if job, _ := f.await(f.submit(request), Failed); !strings.Contains(job.Error, "outside the worker's roots") || len(job.Failures) != 1 {
			t.Errorf("%s gave %q", plainjson.Encode(request), job.Failures)
		}
	}
	if left := must(os.ReadDir(outside)); len(left) != 1 {
		t.Errorf("jobs wrote outside: %v", left)
	}
	f.work(WorkerOptions{Types: []string{"trusted"}, AnyPath: true})
	trusted := loadOf(private)
	trusted.Type = "trusted"
	f.await(f.submit(trusted), Succeeded)
}

func TestRootsOnS3(t *testing.T) {
	h := &host{roots: must(Leave{Roots: []string{"s3://lake/raw/", "s3://whole"}}.parseRoots()), dir: "s3://lake/raw"}
	for location, allowed := range map[string]bool{
		"s3://lake/raw": true, "s3a://lake/raw/*.csv": true, "s3://whole/any": true, "orders": true,
		"s3://lake/raw2": false, "s3://lake/raw*": false, "s3://lake": false, "s3://other/raw": false, "../x": false, "/raw": false,
	} {
		if _, err := h.Locate(location, true); (err == nil) != allowed || !allowed && !errors.Is(err, ingest.ErrNotAllowed) {
			t.Errorf("%s: %v", location, err)
		}
	}
}

func TestFolderOfTheSubmitterIsNoGlob(t *testing.T) {
	t.Parallel()
	f, request := onSQLite(t), loadOf("*.csv")
	f.write("[x]/a.csv", "n\n1\n")
	f.write("x/a.csv", "n\n2\n")
	request.Dir, request.Load.Table = filepath.Join(f.dir, "[x]"), "../table"
	f.work(WorkerOptions{})
	f.await(f.submit(request), Succeeded)
	f.holds("1")
}

func TestSecretsResolveOnTheWorkerAndAreNotStored(t *testing.T) {
	const named, ambient = `s3cr"et-one`, "s3cret-two"
	t.Setenv("PHRASE", named)
	t.Setenv("DB_PASSWORD", ambient)
	t.Setenv("INGEST_TOKEN", "s3cret-three")
	f := onSQLite(t)
	f.work(WorkerOptions{Commands: true})
	request := fileOf(`actions:
  keep:  {pipeline: {file: keep.yaml}}
  print: {command: {args: [sh, -c, 'echo "$0"; printf %s "$DB_PASSWORD"', "${PHRASE}"]}}
  fail:  {verify: {table: "${PHRASE}"}}`)
	request.Files["keep.yaml"] = `steps: {in: {generate: {rows: 1, columns: {text: "'${PHRASE}'"}}}, out: {from: in, write: {table: table}}}`
	job, log := f.await(f.submit(request), Failed)
	f.holds("1," + named)
	if !strings.Contains(log, "${PHRASE}\n${DB_PASSWORD}") || !strings.Contains(job.Error, "${PHRASE}") {
		t.Errorf("the error is %q, and the log:\n%s", job.Error, log)
	}
	if job, _ := f.await(f.submit(fileOf(`actions: {a: {verify: {table: "${INGEST_TOKEN}"}}}`)), Failed); !strings.Contains(job.Error, "is not set") {
		t.Errorf("a job that asks for the worker's token gave %q", job.Error)
	}
	for _, file := range must(filepath.Glob(f.address + "*")) {
		if strings.Contains(string(must(os.ReadFile(file))), "s3cr") {
			t.Errorf("%s holds a secret", file)
		}
	}
}

func TestRequestsThatHoldASecretAreRefused(t *testing.T) {
	for url, refused := range map[string]bool{
		"postgres://me:hunter2@db/x": true, "postgres://db/x?password=hunter2": true, "host=db password=hunter2": true, "postgres://me:$hunter2@db": true,
		"postgres://me:${PASS}@db/x": false, "postgres://me@db:5432/x": false, "host=db password=${PASS}": false, "postgres://${USER:-me}@db/x": false,
	} {
		_, err := fileOf(fmt.Sprintf(`steps: {in: {read: {postgres: %q, query: select 1}}}`, url)).withDefaults()
		if (err != nil) != refused || refused && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
