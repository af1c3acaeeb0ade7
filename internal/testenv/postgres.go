package testenv

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// postgres is a running server.
type postgres struct {
	bin string // the folder of its programs
	url string // without a database
}

var (
	postgresServer Shared[postgres]
	databaseCount  atomic.Int64
)

// Postgres returns the URL of a new, empty database on a real PostgreSQL server.
func Postgres(t testing.TB) string {
	t.Helper()
	server := postgresServer.Get(t, func() postgres { return startPostgres(t) })
	name := fmt.Sprintf("test%d", databaseCount.Add(1))
	if err := server.execute("CREATE DATABASE " + name); err != nil {
		t.Fatal(err)
	}
	return server.url + name + "?sslmode=disable"
}

func (p postgres) execute(statement string) error {
	return run(exec.Command(filepath.Join(p.bin, "psql"), "--no-psqlrc", "--command", statement, p.url+"postgres"))
}

func startPostgres(t testing.TB) postgres {
	t.Helper()
	bin := filepath.Join(Tool(t, "postgres"), "bin")
	dir, port, password := ServerDir(t, "postgres"), FreePort(t), rand.Text()

	// PostgreSQL does not run as root.
	var asOwner []string
	if os.Geteuid() == 0 {
		const nobody = 65534
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
		asOwner = strings.Fields(fmt.Sprintf("setpriv --reuid %d --regid %[1]d --clear-groups", nobody))
	}
	command := func(program, args string) []string {
		return slices.Concat(asOwner, []string{filepath.Join(bin, program)}, strings.Fields(args))
	}

	if err := os.WriteFile(filepath.Join(dir, "password"), []byte(password), 0o644); err != nil {
		t.Fatal(err)
	}
	args := command("initdb", "-D data -U tester --auth scram-sha-256 --pwfile password --encoding UTF8 --locale C --no-sync")
	initdb := exec.Command(args[0], args[1:]...)
	initdb.Dir = dir
	if err := run(initdb); err != nil {
		t.Fatal(err)
	}

	server := postgres{bin: bin, url: "postgres://tester:" + password + "@127.0.0.1:" + port + "/"}
	Server{
		Dir:   dir,
		Args:  command("postgres", "-D data -h 127.0.0.1 -c unix_socket_directories= -c fsync=off -p "+port),
		Ready: func() error { return server.execute("SELECT 1") },
	}.Start(t)
	return server
}
