package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"ingest/internal/testenv"
)

// binaries is the folder of the programs under test.
var binaries string

func TestMain(m *testing.M) {
	var err error
	if binaries, err = os.MkdirTemp("", "ingest-bin-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(binaries) }()
	// The tests mostly wait for other processes, so more of them run at once than there are cores.
	_ = flag.Set("test.parallel", "5")
	m.Run()
}

var build = sync.OnceValue(func() error {
	output, err := exec.Command("go", "build", "-o", binaries, "ingest/cmd/ingest", "ingest/bench/appender").CombinedOutput()
	if err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
})

// place is where a table is, or will be, and how a process gets there.
type place struct {
	table  string
	bucket testenv.Bucket // zero for a local table
}

func inFolder(t *testing.T) place {
	t.Helper()
	testenv.E2E(t)
	must(t, build())
	return place{table: filepath.Join(t.TempDir(), "table")}
}

func onMinIO(t *testing.T) place {
	t.Helper()
	bucket := testenv.MinIO(t)
	must(t, build())
	return place{table: bucket.URL("table"), bucket: bucket}
}

// everywhere runs a test on a local folder and on MinIO.
func everywhere(t *testing.T, test func(*testing.T, place)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) { test(t, inFolder(t)) })
	t.Run("minio", func(t *testing.T) { test(t, onMinIO(t)) })
}

// process is a running program whose output is collected.
type process struct {
	*exec.Cmd
	stdout, stderr bytes.Buffer
}

// hang is how long a process may take on a machine busy with three JVMs.
const hang = 5 * time.Minute

// prepare returns a process that has not started. It is killed if it hangs or outlives the test.
func (p place) prepare(t *testing.T, program string, arguments ...string) *process {
	ctx, cancel := context.WithTimeout(t.Context(), hang)
	t.Cleanup(cancel)
	proc := &process{Cmd: exec.CommandContext(ctx, program, arguments...)}
	proc.Stdout, proc.Stderr = &proc.stdout, &proc.stderr
	// No result may depend on the host's zone.
	proc.Env = append(os.Environ(), "TZ=Asia/Kathmandu")
	// Nor may a test reach the user's own job queue.
	proc.Env = append(proc.Env, "INGEST_QUEUE=", "XDG_STATE_HOME="+filepath.Join(binaries, "state", t.Name()))
	if p.bucket.Name != "" {
		proc.Env = append(proc.Env, p.bucket.Env()...)
	}
	return proc
}

func (p place) ingest(t *testing.T, arguments ...string) *process {
	return p.prepare(t, filepath.Join(binaries, "ingest"), arguments...)
}

func (p *process) withInput(text string) *process {
	p.Stdin = strings.NewReader(text)
	return p
}

// killed is the exit code of a process that a signal ended.
const killed = -1

// exit waits for the process, starting it first if need be, and returns its exit code.
func (p *process) exit() int {
	if p.Process == nil {
		if err := p.Start(); err != nil {
			panic(err)
		}
	}
	_ = p.Wait()
	return p.ProcessState.ExitCode()
}

func (p *process) String() string {
	return fmt.Sprintf("%q: %v\n%s", p.Args[1:], p.ProcessState, &p.stderr)
}

// succeed returns the standard output of a process that must exit with 0.
func (p *process) succeed(t *testing.T) string {
	t.Helper()
	if p.exit() != 0 {
		t.Fatalf("%v%s", p, &p.stdout)
	}
	return p.stdout.String()
}

// fail checks that the process exits with 1 and that its message holds every cause.
func (p *process) fail(t *testing.T, causes ...string) {
	t.Helper()
	code := p.exit()
	lacks := func(cause string) bool { return !strings.Contains(p.stderr.String(), cause) }
	if code != 1 || slices.ContainsFunc(causes, lacks) {
		t.Errorf("want exit 1 and a message with %q, got %v", causes, p)
	}
}

// do runs a command that takes the table as its first argument.
func (p place) do(t *testing.T, command string, flags ...string) string {
	t.Helper()
	return p.ingest(t, append([]string{command, p.table}, flags...)...).succeed(t)
}

func (p place) loader(t *testing.T, source string, flags ...string) *process {
	return p.ingest(t, append([]string{"load", source, p.table, "--json"}, flags...)...)
}

type summary struct {
	Rows        int      `json:"rows"`
	FilesLoaded int      `json:"files_loaded"`
	Commits     []string `json:"commits"`
}

func (p *process) summary(t *testing.T) (s summary) {
	t.Helper()
	must(t, json.Unmarshal([]byte(p.succeed(t)), &s))
	return s
}

// load saves text as a file of the given name, and loads it.
func (p place) load(t *testing.T, name, text string, flags ...string) summary {
	t.Helper()
	return p.loader(t, writeFile(t, t.TempDir(), name, text), flags...).summary(t)
}

type logEntry struct {
	Instant   string `json:"instant"`
	Action    string `json:"action"`
	Operation string `json:"operation"`
	Archived  bool   `json:"archived"`
}

func (p place) log(t *testing.T) []logEntry {
	t.Helper()
	return decodeAll[logEntry](t, p.do(t, "log", "--json"))
}

func decodeAll[T any](t *testing.T, jsonLines string) (values []T) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(jsonLines))
	decoder.UseNumber()
	for decoder.More() {
		var value T
		must(t, decoder.Decode(&value))
		values = append(values, value)
	}
	return values
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t testing.TB, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// eventually repeats a step until it reports that it is done.
func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(300 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// keys lists the objects below a folder of a table on MinIO.
func (p place) keys(t *testing.T, folder string) (keys []string) {
	t.Helper()
	listing := minio.ListObjectsOptions{Prefix: strings.TrimPrefix(p.table, p.bucket.URL("")) + "/" + folder, Recursive: true}
	for object := range p.bucket.Client(t).ListObjectsIter(t.Context(), p.bucket.Name, listing) {
		must(t, object.Err)
		keys = append(keys, object.Key)
	}
	return keys
}
