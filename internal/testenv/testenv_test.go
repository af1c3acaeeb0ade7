package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// TestOwnerOfServer is the child process of TestServerEndsWithItsOwner.
func TestOwnerOfServer(t *testing.T) {
	if os.Getenv("TESTENV_OWNER") == "" {
		t.Skip("runs as a child process")
	}
	fmt.Println(MinIO(t).Endpoint, "profile="+os.Getenv("AWS_PROFILE"))
	self, _ := os.FindProcess(os.Getpid())
	t.Fatal(self.Kill())
}

func TestServerEndsWithItsOwner(t *testing.T) {
	E2E(t)
	temp := t.TempDir()
	owner := exec.Command(os.Args[0], "-test.run=^TestOwnerOfServer$")
	owner.Env = append(os.Environ(), "TESTENV_OWNER=1", "AWS_PROFILE=production", "TMPDIR="+temp)
	output, _ := owner.Output()
	said := strings.Fields(string(output))
	if len(said) != 2 || said[1] != "profile=" {
		t.Fatalf("want an endpoint and no AWS profile, got %s", output)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		left, _ := filepath.Glob(filepath.Join(temp, "ingest-*"))
		if len(left) == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %v", left)
		}
	}
	if conn, err := net.Dial("tcp", strings.TrimPrefix(said[0], "http://")); err == nil {
		_ = conn.Close()
		t.Fatal("the server still listens")
	}
}

func TestPostgresDatabasesAreSeparate(t *testing.T) {
	psql := filepath.Join(Tool(t, "postgres"), "bin", "psql")
	for range 2 {
		if err := run(exec.Command(psql, "--command", "CREATE TABLE once (id int)", Postgres(t))); err != nil {
			t.Fatal(err)
		}
	}
}
