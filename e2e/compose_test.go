package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goccy/go-yaml"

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
	broker, controller, server := "127.0.0.1:"+testenv.FreePort(t), "127.0.0.1:"+testenv.FreePort(t), "127.0.0.1:"+testenv.FreePort(t)
	network := []string{"minio:9000", address, ":9000", address, "kafka:9092", broker, ":9092", broker, "kafka:9093", controller, ":9093", controller, ":8080", server}
	// The test's own PostgreSQL stands in for the service, if the others name that one rightly.
	database := services["postgres"].Environment
	network = append(network, "postgres://"+database["POSTGRES_USER"]+"@postgres:5432/"+database["POSTGRES_DB"], testenv.Postgres(t))
	if worker := services["worker"].Environment; worker["INGEST_QUEUE"] != network[len(network)-2] || worker["PGPASSWORD"] != database["POSTGRES_PASSWORD"] {
		t.Fatalf("workers have %v, and PostgreSQL %v", worker, database)
	}
	plain := func(name, program string, arguments ...string) *process {
		service := services[name]
		replacements := slices.Clone(network)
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

	// Kafka's image turns each KAFKA_A_B into the property a.b.
	var properties string
	for name, value := range services["kafka"].Environment {
		name = strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name, "KAFKA_"), "_", "."))
		properties += fmt.Sprintf("%s=%s\n", name, strings.NewReplacer(network...).Replace(value))
	}
	testenv.StartKafka(t, broker, properties)
	kafkaTool := func(class string, arguments ...string) *process {
		return plain("topic", "java", append([]string{"-XX:TieredStopAtLevel=1", "-cp", testenv.Tool(t, "kafka") + "/*", "org.apache.kafka.tools." + class}, arguments...)...)
	}
	kafkaTool("TopicCommand", plain("topic", "").Args[1:]...).succeed(t)
	running := []*process{designated, plain("server", ingest).start(t)}
	for range services["consumer"].Deploy.Replicas {
		running = append(running, plain("consumer", ingest).start(t))
	}
	for range services["worker"].Deploy.Replicas {
		running = append(running, plain("worker", ingest).start(t))
	}
	plain("worker", ingest, "load", batchFile(t, inputs, files+2), table, "--run-config", "load-balancing").succeed(t)
	records := duckDB(t, "SELECT to_json(r)::text AS line FROM "+quoted(batchFile(t, t.TempDir(), files))+" r").Rows
	var lines string
	for _, record := range records {
		lines += record["line"].(string) + "\n"
	}
	kafkaTool("ConsoleProducer", "--bootstrap-server", broker, "--topic", "demo").withInput(lines).succeed(t)
	awaitReady(t, server)
	token := "Bearer " + services["server"].Environment["INGEST_TOKEN"]
	if got := send(http.MethodPost, server, "/v1/tables/demo/rows", readFile(t, batchFile(t, t.TempDir(), files+1)), "Authorization", token); got.status != http.StatusOK {
		t.Fatal(got)
	}

	var got batchSet
	eventually(t, "the records are loaded", func() bool {
		var err error
		got, err = wholeBatches(plain("writer", ingest, "cat", table).succeed(t))
		return err == nil && len(got) == files+3
	})
	for _, service := range running {
		service.terminate(t)
	}
	equal(t, got.contents(), firstBatches(files+3).contents())
}

// No cluster is needed to show that the program takes each container's arguments, and serves its probes.
func TestKubernetesManifests(t *testing.T) {
	t.Parallel()
	p, k := onMinIO(t), newTopic(t, 1)
	p.do(t, "create")
	type probe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	var manifest struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Args     []string
						Liveness probe `yaml:"livenessProbe"`
						Ready    probe `yaml:"readinessProbe"`
					}
				}
			}
		}
	}
	for _, name := range []string{"consumers", "server", "services", "workers"} {
		must(t, yaml.Unmarshal([]byte(readFile(t, testenv.Checkout(t, "examples/kubernetes/"+name+".yaml"))), &manifest))
		container, address := manifest.Spec.Template.Spec.Containers[0], "127.0.0.1:"+testenv.FreePort(t)
		local := strings.NewReplacer("$(TOPIC)", k.url, "$(INPUT)", p.bucket.URL("in"), "$(TABLE)", p.table, "$(ROOT)", p.bucket.URL(""), ":8080", address)
		for i, argument := range container.Args {
			container.Args[i] = local.Replace(argument)
		}
		pod := p.ingest(t, container.Args...).start(t)
		eventually(t, name+" passes its probes", func() bool {
			return get(address, container.Liveness.HTTPGet.Path).body+get(address, container.Ready.HTTPGet.Path).body == "{}\n{}\n"
		})
		time.Sleep(time.Second)
		pod.terminate(t)
	}
}
