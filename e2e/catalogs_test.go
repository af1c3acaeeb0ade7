package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

// withGlue runs a command that reaches moto as Glue.
func (p place) withGlue(t *testing.T, arguments ...string) *process {
	command := p.ingest(t, arguments...)
	command.Env = append(command.Env, "AWS_ENDPOINT_URL_GLUE="+testenv.MotoURL(t))
	return command
}

// quietly runs a command that must succeed without a warning.
func quietly(t *testing.T, command *process) {
	t.Helper()
	if command.succeed(t); command.stderr.Len() > 0 {
		t.Fatal(command)
	}
}

func TestGlue(t *testing.T) {
	t.Parallel()
	p, database, dir := onMinIO(t), "d"+strings.ToLower(rand.Text()), t.TempDir()
	read := func(t *testing.T, catalog, table string, columns types) (c contents, err error) {
		err = arrowService(t).call("in_catalog", args{"port": trino(t).port, "catalog": catalog, "name": database + "." + table, "types": columns, "where": everyRow}, &c)
		return c, err
	}
	holds := func(stage string, want contents) {
		for catalog, table := range map[string]string{"glue_hudi": "orders", "iceberg": "orders_iceberg", "glue_delta": "orders_delta"} {
			t.Run(stage+"/"+catalog, func(t *testing.T) {
				skipUnlessChosen(t, "trino")
				got, err := read(t, catalog, table, want.Types)
				must(t, err)
				equal(t, got, want)
			})
		}
	}
	p.load(t, "first.csv", "id,side\n1,a b\n2,c\n", "--partition-by", "side")
	quietly(t, p.withGlue(t, "config", p.table, both, "glue="+database+".orders"))
	want := tableOf(t, types{"id": "bigint", "side": "string"}, `{"id":1,"side":"a b"}{"id":2,"side":"c"}`)
	holds("registered", want)

	quietly(t, p.withGlue(t, "load", writeFile(t, dir, "wider.csv", "id,side,note\n3,c,new\n"), p.table, "--evolve"))
	quietly(t, p.withGlue(t, "load", writeFile(t, dir, "more.csv", "id,side,note\n4,d,x\n"), p.table))
	want.Types["note"], want.Rows = "string", append(want.Rows, row{"id": 3, "side": "c", "note": "new"}, row{"id": 4, "side": "d", "note": "x"})
	holds("kept current", want)

	other := onMinIO(t)
	other.load(t, "other.csv", "id\n9\n")
	other.withGlue(t, "config", other.table, "glue="+database+".orders").succeed(t)
	other.withGlue(t, "services", other.table, "--once").fail(t, "orders is another table")
	quietly(t, other.withGlue(t, "config", other.table, "glue=off"))
	holds("not taken over", want)

	quietly(t, p.withGlue(t, "config", p.table, "glue=off"))
	t.Run("removed", func(t *testing.T) {
		skipUnlessChosen(t, "trino")
		if _, err := read(t, "iceberg", "orders_iceberg", want.Types); err == nil || !strings.Contains(err.Error(), "does not exist") {
			t.Errorf("want no such table, got %v", err)
		}
	})
}

func startRESTCatalog(t *testing.T) string {
	port := testenv.FreePort(t)
	address := "http://127.0.0.1:" + port
	testenv.Server{
		Dir:  testenv.ServerDir(t, "iceberg-rest"),
		Args: []string{"java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-cp", testenv.Tool(t, "iceberg-rest") + "/*", testenv.Checkout(t, "e2e/readers/RestCatalog.java"), port},
		Ready: func() error {
			response, err := http.Get(address + "/v1/config")
			if err != nil {
				return err
			}
			return response.Body.Close()
		},
	}.Start(t)
	return address
}

func TestRESTCatalog(t *testing.T) {
	t.Parallel()
	p, dir := inFolder(t), t.TempDir()
	entry := place{table: startRESTCatalog(t) + "?table=shop.sales.orders"}
	byCatalog := inPython("pyiceberg")
	create := func() {
		quietly(t, p.ingest(t, "create", p.table, "--schema", "id bigint", "publish=iceberg", "rest-catalog="+entry.table))
	}
	create()
	entry.holds(t, idsUpTo(0), byCatalog.reader())

	// The catalog misses several snapshots and two schemas, and then has to catch up.
	for id := 1; id <= 4; id++ {
		quietly(t, p.loader(t, writeFile(t, dir, fmt.Sprint(id, ".csv"), fmt.Sprintf("id\n%d\n", id))))
	}
	entry.holds(t, idsUpTo(4), byCatalog.reader())
	want := idsUpTo(4)
	for id, column := range []string{"a", "b"} {
		load := p.loader(t, "-", "--evolve").withInput(fmt.Sprintf("id,%s\n%d,x\n", column, id+5))
		load.Env = append(load.Env, "INGEST_REST_CREDENTIAL=no colon")
		if output := load.succeed(t); !strings.Contains(output, `"unpublished":[{"name":"rest-catalog"`) {
			t.Errorf("the load does not report the lag: %s", output)
		}
		want.Types[column], want.Rows = "string", append(want.Rows, row{"id": id + 5, column: "x"})
	}
	entry.holds(t, idsUpTo(4), byCatalog.reader())
	p.do(t, "services", "--once")
	entry.holds(t, want, byCatalog.reader())

	p.do(t, "delete", "--where", "id = 6", "--purge")
	entry.holds(t, contents{want.Types, want.Rows[:5]}, byCatalog.reader())
	if versions := versionsIn(t, "pyiceberg", entry.table); len(versions) != 1 {
		t.Errorf("after a purge the catalog has %v", versions)
	}

	other := inFolder(t)
	other.do(t, "create", "--schema", "id bigint", "publish=iceberg", "rest-catalog="+entry.table)
	other.ingest(t, "services", other.table, "--once").fail(t, "orders is another table")

	quietly(t, p.ingest(t, "config", p.table, "publish=off", "rest-catalog=off"))
	if _, err := byCatalog.try(t, entry, nil, everyRow); err == nil || !strings.Contains(err.Error(), "NoSuchTable") {
		t.Errorf("want no such table, got %v", err)
	}
	p.holds(t, contents{want.Types, want.Rows[:5]}, byIngest)
	must(t, os.RemoveAll(p.table))
	create()
	entry.holds(t, idsUpTo(0), byCatalog.reader())
}
