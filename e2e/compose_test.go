package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

type composeService struct {
	Command     []string
	Environment map[string]string
	Volumes     []struct{ Source, Target string }
	Deploy      struct{ Replicas int }
}

// No Docker engine is needed: docker-compose resolves the file, and each service's command
// runs as a plain process, with loopback for the network and a folder for each volume.
func TestComposeFile(t *testing.T) {
	t.Parallel()
	host, inputs := inFolder(t), t.TempDir()
	const files = 40
	for batch := range files {
		batchFile(t, inputs, batch)
	}
	resolve := func(settings ...string) map[string]composeService {
		compose := filepath.Join(testenv.Tool(t, "compose"), "bin", "docker-compose")
		config := host.prepare(t, compose, "--file", testenv.Checkout(t, "compose.yaml"), "config", "--format", "json")
		config.Env = append(config.Env, settings...)
		var project struct{ Services map[string]composeService }
		must(t, json.Unmarshal([]byte(config.succeed(t)), &project))
		return project.Services
	}
	byDefault := resolve()["writer"]
	pattern := strings.Replace(byDefault.Command[1], byDefault.Volumes[0].Target, byDefault.Volumes[0].Source, 1)
	if matches, _ := filepath.Glob(pattern); len(matches) == 0 {
		t.Errorf("by default the writers load %s, which matches nothing", pattern)
	}

	services, address := resolve("FOLDER="+inputs, "FILES=*.csv"), "127.0.0.1:"+testenv.FreePort(t)
	plain := func(name, program string, arguments ...string) *process {
		service := services[name]
		replacements := []string{"minio:9000", address, ":9000", address}
		for _, volume := range service.Volumes {
			replacements = append(replacements, volume.Target, volume.Source)
		}
		local := strings.NewReplacer(replacements...)
		if len(arguments) == 0 {
			for _, argument := range service.Command {
				arguments = append(arguments, local.Replace(argument))
			}
		}
		p := host.prepare(t, program, arguments...)
		p.Dir = t.TempDir()
		p.Env = append(p.Env, "HOME="+p.Dir)
		for name, value := range service.Environment {
			p.Env = append(p.Env, name+"="+local.Replace(value))
		}
		return p
	}
	ingest, mc := filepath.Join(binaries, "ingest"), filepath.Join(testenv.Tool(t, "mc"), "bin", "mc")

	minio := plain("minio", filepath.Join(testenv.Tool(t, "minio"), "bin", "minio"))
	testenv.Server{
		Dir: testenv.ServerDir(t, "compose"), Args: minio.Args, Env: append(minio.Env, "HOME=."),
		Ready: func() error { return plain("bucket", mc).Run() },
	}.Start(t)

	var writers []*process
	for range services["writer"].Deploy.Replicas {
		writers = append(writers, plain("writer", ingest))
	}
	startAll(t, writers)
	for _, writer := range writers {
		writer.succeed(t)
	}

	table, designated := services["services"].Command[1], plain("services", ingest)
	must(t, designated.Start())
	eventually(t, "the designated writer holds the lease", func() bool {
		return strings.Contains(plain("writer", ingest, "status", table).succeed(t), strconv.Itoa(designated.Process.Pid))
	})
	must(t, designated.Process.Signal(os.Interrupt))
	designated.succeed(t)

	got, err := wholeBatches(plain("writer", ingest, "cat", table).succeed(t))
	must(t, err)
	equal(t, got.contents(), firstBatches(files).contents())
}
