package testenv

import (
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"
)

// supervise runs a server until descriptor 3 closes, which the kernel sees to
// when the test binary ends, and then removes the server's folder.
const supervise = `
trap '' INT HUP
dir=$1; shift
"$@" 3<&- & server=$!
(read -r _ <&3; kill $server) & watcher=$!
wait $server
kill $watcher
rm -rf "$dir"`

const startTimeout = 5 * time.Minute

// lifeline is never written to or closed: servers wait for its end.
var lifeline Shared[[2]*os.File]

// Server describes a process that lives as long as the test binary.
type Server struct {
	Dir   string       // from ServerDir; removed when the server ends
	Args  []string     // the command line
	Env   []string     // added to the test's environment
	Ready func() error // polled until it returns nil
}

// ServerDir returns an empty folder that outlives the test that asks for it.
func ServerDir(t testing.TB, name string) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "ingest-"+name+"-")
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// FreePort returns a loopback port that was free a moment ago. It is below those that the kernel hands out,
// or any socket could take it before a slow server, such as Spark, has started.
func FreePort(t testing.TB) string {
	t.Helper()
	const lowest, firstEphemeral, tries = 11000, 32768, 100
	var err error
	for range tries {
		port := strconv.Itoa(lowest + rand.IntN(firstEphemeral-lowest))
		var listener net.Listener
		if listener, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal(err)
	return ""
}

// Start starts the server and waits until it is ready. If it never is, the test fails with the end of its log.
func (s Server) Start(t testing.TB) {
	t.Helper()
	pipe := lifeline.Get(t, func() [2]*os.File {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		return [2]*os.File{r, w}
	})
	log, err := os.CreateTemp(s.Dir, "*.log")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = log.Close() }()

	cmd := exec.Command("sh", append([]string{"-c", supervise, "sh", s.Dir}, s.Args...)...)
	cmd.Dir = s.Dir
	cmd.Env = append(os.Environ(), s.Env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = pipe[:1]
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(ended)
	}()

	timeout := time.After(startTimeout)
	for err := s.Ready(); err != nil; err = s.Ready() {
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-ended:
		case <-timeout:
		}
		const shown = 4096
		size, _ := log.Seek(0, io.SeekEnd)
		output, _ := io.ReadAll(io.NewSectionReader(log, max(0, size-shown), shown))
		t.Fatalf("%v did not start: %v\n%s", s.Args, err, output)
	}
}
