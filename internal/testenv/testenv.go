// Package testenv gives tests real servers, readers and public data files.
//   - Plain `go test` needs only Go: whatever needs more is skipped unless
//     INGEST_E2E=1 or CI=true, and is then installed by .ci/install or fails.
//   - Servers listen on loopback, are shared by the tests of one binary, and
//     end with it, however it ends.
//   - Importing the package removes the user's AWS settings from the process,
//     so no test can reach a real account.
package testenv

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func init() {
	for _, setting := range os.Environ() {
		name, _, _ := strings.Cut(setting, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasPrefix(name, "MINIO_") {
			_ = os.Unsetenv(name)
		}
	}
	_ = os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	_ = os.Setenv("AWS_CONFIG_FILE", os.DevNull)
	_ = os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
}

func inCI() bool { return os.Getenv("CI") == "true" }

// E2E skips the test unless tests that need servers or readers were asked for.
func E2E(t testing.TB) {
	t.Helper()
	if os.Getenv("INGEST_E2E") != "1" && !inCI() {
		t.Skip("needs servers or readers: set INGEST_E2E=1")
	}
}

// checkout is found at start-up, before a test can change the working folder.
var checkout, errCheckout = findCheckout()

func findCheckout() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working folder is outside the checkout")
}

// Checkout returns the absolute path of rel, a path from the top of the repository.
func Checkout(t testing.TB, rel string) string {
	t.Helper()
	if errCheckout != nil {
		t.Fatal(errCheckout)
	}
	return filepath.Join(checkout, rel)
}

// Testdata returns the path of rel among the public test files, which are kept
// beside the checkout. Without them the test is skipped, or fails in CI.
func Testdata(t testing.TB, rel string) string {
	t.Helper()
	dir := Checkout(t, "../shared/testdata")
	if _, err := os.Stat(dir); err != nil {
		if inCI() {
			t.Fatalf("public test files: %v", err)
		}
		t.Skipf("public test files: %v", err)
	}
	return filepath.Join(dir, rel)
}

// Tool returns the folder of a tool that .ci/install knows, installing it first if need be.
func Tool(t testing.TB, name string) string {
	t.Helper()
	E2E(t)
	var log bytes.Buffer
	install := exec.Command(Checkout(t, ".ci/install"), name)
	install.Stderr = &log
	dir, err := install.Output()
	if err != nil {
		t.Fatalf("installing %s: %v\n%s", name, err, &log)
	}
	return strings.TrimSpace(string(dir))
}

// Python returns an interpreter that has pyarrow, duckdb and polars.
func Python(t testing.TB) string {
	t.Helper()
	return filepath.Join(Tool(t, "python"), "bin", "python")
}

// Shared holds a value that is made by the first test to ask for it.
type Shared[T any] struct {
	once   sync.Once
	value  T
	made   bool
	madeBy string
}

// Get returns the value. If create failed an earlier test, it fails this one too.
func (s *Shared[T]) Get(t testing.TB, create func() T) T {
	t.Helper()
	E2E(t)
	s.once.Do(func() {
		s.madeBy = t.Name()
		s.value = create()
		s.made = true
	})
	if !s.made {
		t.Fatalf("a shared resource could not be made: see %s", s.madeBy)
	}
	return s.value
}

// run runs cmd to its end, and returns its output as part of any error.
func run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
