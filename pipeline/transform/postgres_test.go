package transform_test

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"ingest/internal/schema"
	"ingest/internal/testenv"
	"ingest/pipeline"
	"ingest/pipeline/transform"
)

func query(t *testing.T, address, sql string, then ...pipeline.Operator) (*result, error) {
	out := new(result)
	graph := pipeline.Graph{Steps: []pipeline.Step{{Name: "0", Operator: transform.Postgres{URL: address, Query: sql}}}}
	for i, operator := range append(then, out) {
		graph.Steps = append(graph.Steps, pipeline.Step{Name: fmt.Sprint(i + 1), Operator: operator, Inputs: pipeline.From(fmt.Sprint(i))})
	}
	return out, execute(t, graph, out, cramped, nil)
}

func TestPostgresKeepsTypesAndValues(t *testing.T) {
	// The server's own settings must not matter.
	address := testenv.Postgres(t)
	t.Setenv("PGOPTIONS", "-c DateStyle=SQL,DMY -c TimeZone=Asia/Kathmandu -c extra_float_digits=-5")
	for value, want := range map[string]string{
		`true`:                                  `boolean true`,
		`false`:                                 `boolean false`,
		`(-32768)::int2`:                        `int -32768`,
		`9223372036854775807`:                   `bigint 9223372036854775807`,
		`0.1::float4`:                           `float 0.1`,
		`0.1::float8 + 0.2::float8`:             `double 0.30000000000000004`,
		`'-Infinity'::float8`:                   `double "-Infinity"`,
		`1234567.891::numeric(38,20)`:           `decimal(38,20) 1234567.89100000000000000000`,
		`12345::numeric(3,-2)`:                  `decimal(5,0) 12300`,
		`1e40::numeric + 0.5`:                   `string "10000000000000000000000000000000000000000.5"`,
		`E'é\n'::varchar(9)`:                    `string "é\n"`,
		`''`:                                    `string ""`,
		`'\x00ff'::bytea`:                       `binary "AP8="`,
		`DATE '0987-03-04'`:                     `date "0987-03-04"`,
		`TIMESTAMPTZ '2025-03-04 10:00:00.5+2'`: `timestamp "2025-03-04T08:00:00.500Z"`,
		`TIMESTAMP '2025-03-04 10:00:00'`:       `timestamp "2025-03-04T10:00:00Z"`,
		`INTERVAL '1 day 2 hours'`:              `string "P1DT2H"`,
		`'{"a": 1}'::jsonb`:                     `string "{\"a\": 1}"`,
		`ARRAY[1, NULL]`:                        `array<int> [1,null]`,
		`ARRAY['a,"b', 'NULL', NULL]`:           `array<string> ["a,\"b","NULL",null]`,
		`ARRAY[true, false]`:                    `array<boolean> [true,false]`,
		`'{}'::date[]`:                          `array<date> []`,
		`NULL::int8[]`:                          `array<bigint> null`,
	} {
		out, err := query(t, address, "SELECT "+value+` AS "the value"`)
		if err != nil {
			t.Errorf("%s: %v", value, err)
		} else if got := schema.Format(out.schema) + " " + strings.Join(out.rows, "|"); got != `"the value" `+want {
			t.Errorf("%s\n got %s\nwant %s", value, got, want)
		}
	}
}

func TestPostgresKeepsOrder(t *testing.T) {
	out, err := query(t, testenv.Postgres(t), "SELECT generate_series(1, 30000);")
	want := make([]string, 30_000)
	for i := range want {
		want[i] = fmt.Sprint(i + 1)
	}
	if sameRows(t, "series", out.rows, want); err != nil {
		t.Error(err)
	}
}

func TestPostgresStreamsAndStops(t *testing.T) {
	started := time.Now()
	_, err := query(t, testenv.Postgres(t), "SELECT generate_series(1, 1000000000000) AS n", transform.Filter{Where: "1 / (n - 50000) > 2"})
	if err == nil || !strings.Contains(err.Error(), "line 50000") {
		t.Errorf("after %v: %v", time.Since(started), err)
	}
}

func TestPostgresErrors(t *testing.T) {
	address := testenv.Postgres(t)
	for sql, want := range map[string]string{
		`SELECT * FROM missing`: `relation "missing" does not exist`,
		`SELECT 1; SELECT 2`:    `multiple commands`,
		`CREATE TABLE t ()`:     `it must return columns`,
		`SELECT lo_create(0)`:   `read-only transaction`,
		`SELECT 1 / (20000 - n) FROM generate_series(1, 30000) n`: `after 19999 rows: ERROR: division by zero`,
		`SELECT 'infinity'::date AS d`:                            `line 1, column "d", value "infinity"`,
		`SELECT 'NaN'::numeric(5,2) AS n`:                         `line 1, column "n", value "NaN"`,
		`SELECT DATE '0044-03-15 BC' AS d`:                        `line 1, column "d"`,
		`SELECT ARRAY[[1], [2]] AS a`:                             `several dimensions`,
	} {
		if _, err := query(t, address, sql); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", sql, err, want)
		}
	}
}

func TestPostgresKeepsPasswordsOutOfMessages(t *testing.T) {
	server, err := url.Parse(testenv.Postgres(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, address := range []string{
		"postgres://nobody:s3cret@" + server.Host + "/db",
		"postgres://nobody@" + server.Host + "/db?password=s3cret&sslmode=sometimes",
		"postgres://nobody:s3cret%zz@" + server.Host + "/db",
		"postgres://" + server.Host + "/s3cret@" + server.Host + "/db",
		"host=" + server.Hostname() + " port=none password='s3cret",
	} {
		_, err := query(t, address, "SELECT 1")
		if shown := fmt.Sprintf("%v %+v", err, transform.Postgres{URL: address}); err == nil || strings.Contains(shown, "s3cret") {
			t.Errorf("%s: %s", address, shown)
		}
	}
}
