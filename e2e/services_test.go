package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

// service is the address of one of the Python programs in readers/.
type service string

// call runs an operation of the service and decodes its result into result, which may be nil.
func (s service) call(operation string, arguments args, result any) error {
	body, err := json.Marshal(arguments)
	if err != nil {
		return err
	}
	response, err := http.Post(string(s)+"/"+operation, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		trace, _ := io.ReadAll(response.Body)
		return fmt.Errorf("%s: %s", operation, withoutStackFrames(string(trace)))
	}
	decoder := json.NewDecoder(response.Body)
	decoder.UseNumber()
	return decoder.Decode(&result)
}

type args map[string]any

func withoutStackFrames(trace string) string {
	var kept strings.Builder
	for line := range strings.Lines(trace) {
		if !strings.HasPrefix(line, "\tat ") && !strings.HasPrefix(line, "  ") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

func startService(t testing.TB, tool, script string, env []string, arguments ...string) service {
	t.Helper()
	python, port := filepath.Join(testenv.Tool(t, tool), "bin", "python"), testenv.FreePort(t)
	s := service("http://127.0.0.1:" + port)
	testenv.Server{
		Dir:   testenv.ServerDir(t, tool),
		Args:  append([]string{python, testenv.Checkout(t, "e2e/readers/"+script), port}, arguments...),
		Env:   slices.Concat(testenv.MinIO(t).Env(), env, []string{"TZ=UTC", "LC_ALL=C.UTF-8", "PYSPARK_PYTHON=" + python}),
		Ready: func() error { return s.call("ready", args{}, nil) },
	}.Start(t)
	return s
}

var sharedArrow testenv.Shared[service]

func arrowService(t testing.TB) service {
	t.Helper()
	return sharedArrow.Get(t, func() service { return startService(t, "python", "arrow_service.py", nil) })
}

// javaHome is the older Java that Spark and Trino need.
func javaHome(t testing.TB) string { return filepath.Join(testenv.Tool(t, "java17"), "lib", "jvm") }

// spark is Spark 3.5 with one release of Hudi.
type spark struct {
	hudi   string
	shared testenv.Shared[service]
}

var oldSpark, newSpark = &spark{hudi: "0.15.0"}, &spark{hudi: "1.2.0"}

func (s *spark) name() string { return "spark-" + s.hudi }

func (s *spark) service(t testing.TB) service {
	t.Helper()
	return s.shared.Get(t, func() service {
		jars := testenv.Tool(t, "jars")
		classPath, err := filepath.Glob(filepath.Join(jars, "*aws*.jar"))
		must(t, err)
		classPath = append(classPath, filepath.Join(jars, "hudi-spark3.5-bundle_2.12-"+s.hudi+".jar"))
		env := []string{"JAVA_HOME=" + javaHome(t), "SPARK_LOCAL_IP=127.0.0.1"}
		return startService(t, "spark", "spark_service.py", env, strings.Join(classPath, ":"))
	})
}

type trinoServer struct{ port, metastore string }

var sharedTrino testenv.Shared[trinoServer]

const trinoConfig = `coordinator=true
node-scheduler.include-coordinator=true
http-server.http.port=%[1]s
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:%[1]s
node.environment=test
node.id=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
plugin.dir=plugin
catalog.config-dir=catalog
web-ui.enabled=false
query.max-run-time=2m
`

const trinoCatalog = `connector.name=hudi
hive.metastore=file
hive.metastore.catalog.dir=file://%s
hive.s3.endpoint=%s
hive.s3.aws-access-key=%s
hive.s3.aws-secret-key=%s
hive.s3.region=%s
hive.s3.path-style-access=true
`

func trino(t testing.TB) trinoServer {
	t.Helper()
	return sharedTrino.Get(t, func() trinoServer {
		home := filepath.Join(testenv.Tool(t, "trino"), "opt", "trino-server")
		dir, s3 := testenv.ServerDir(t, "trino"), testenv.MinIO(t)
		server := trinoServer{port: testenv.FreePort(t), metastore: filepath.Join(dir, "metastore")}
		writeFile(t, dir, "config.properties", fmt.Sprintf(trinoConfig, server.port))
		hudi := fmt.Sprintf(trinoCatalog, server.metastore, s3.Endpoint, s3.AccessKey, s3.SecretKey, s3.Region)
		writeFile(t, dir, "catalog/hudi.properties", hudi)
		must(t, os.Mkdir(filepath.Join(dir, "plugin"), 0o755))
		must(t, os.Symlink(filepath.Join(home, "plugin", "hudi"), filepath.Join(dir, "plugin", "hudi")))
		addPublishedCatalogs(t, home, dir, hudi)
		testenv.Server{
			Dir: dir,
			Args: []string{
				javaHome(t) + "/bin/java", "-Xmx2g", "-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=256m",
				"-Djdk.attach.allowAttachSelf=true", "-Duser.timezone=UTC", "-Dfile.encoding=UTF-8",
				"-Dconfig=config.properties", "-cp", home + "/lib/*", "io.trino.server.TrinoServer",
			},
			Env:   []string{"LC_ALL=C.UTF-8", "AWS_EC2_METADATA_DISABLED=true"},
			Ready: server.ready,
		}.Start(t)
		return server
	})
}

func (s trinoServer) ready() error {
	response, err := http.Get("http://127.0.0.1:" + s.port + "/v1/info")
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	info, err := io.ReadAll(response.Body)
	if err == nil && !bytes.Contains(info, []byte(`"starting":false`)) {
		return fmt.Errorf("still starting: %s", info)
	}
	return err
}
