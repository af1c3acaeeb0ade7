package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// parquetOf has DuckDB save a query's result, and returns the file and what it holds.
func parquetOf(t *testing.T, query string) (string, contents) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "input.parquet")
	duckDB(t, fmt.Sprintf("COPY (%s) TO %s", query, quoted(file)))
	return file, duckDB(t, "FROM "+quoted(file))
}

// everyType has extremes, empties and nulls at each level. DuckDB stores the short decimals as integers.
const everyType = `
SELECT flag::BOOLEAN flag, small::INT small, big::BIGINT big, single::FLOAT single, twice::DOUBLE twice,
	price::DECIMAL(9,2) price, total::DECIMAL(18,4) total, huge::DECIMAL(38,10) huge, words::TEXT words, bytes::BLOB bytes,
	born::DATE born, seen::TIMESTAMPTZ seen, numbers::BIGINT[] numbers, grid::TEXT[][] grid,
	labels::MAP(TEXT, DOUBLE) labels, owner::STRUCT(name TEXT, home STRUCT(zip INT, since DATE)) "owner",
	lines::STRUCT(sku TEXT, cost DECIMAL(7,3), tags TEXT[])[] lines
FROM (VALUES
	(true, 2147483647, 9223372036854775807, '1.5', '1.7976931348623157e308',
		'9999999.99', '99999999999999.9999', '9999999999999999999999999999.9999999999', 'naïve "東京" 🙂', '\x00\xFF',
		'9999-12-31', '2025-06-01 10:00:00.123+02', [1, NULL, 3], [['a', NULL], [], NULL],
		MAP {'x': 0.1, 'y': NULL}, {name: 'Ada', home: {zip: 1067, since: '1999-01-31'}},
		[{sku: 'a', cost: 1.005, tags: ['t']}, NULL, {sku: NULL, cost: NULL, tags: []}]),
	(false, -2147483648, -9223372036854775808, '-inf', 'nan',
		'-9999999.99', '-0.0001', '-0.0000000001', '', '',
		'1900-01-01', '1969-12-31 23:59:59.999+00', [], [], MAP {}, {name: NULL, home: NULL}, []),
	(NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
) v(flag, small, big, single, twice, price, total, huge, words, bytes, born, seen, numbers, grid, labels, "owner", lines)`

func TestEveryType(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		file, want := parquetOf(t, everyType)
		p.loader(t, file).succeed(t)
		p.holds(t, want)
	})
}

// manyValues fills several pages, and overflows the dictionaries of the columns with many values.
// Texts differ in length and have nulls among them: Spark misreads just those in DELTA_LENGTH_BYTE_ARRAY.
const manyValues = `
SELECT i id, CASE WHEN i % 7 > 0 THEN (hash(i) >> 2)::BIGINT - 2000000000000000000 END scattered,
	(i % 5)::INT few, i % 3 = 0 flag, CASE WHEN i % 11 > 0 THEN i / 7 END ratio, (i * 1.01)::DECIMAL(12,2) price,
	CASE WHEN i % 13 > 0 THEN left(md5(i::TEXT), 6 + i % 23) END token, 'kind ' || i % 9 kind, DATE '1990-01-01' + i::INT born,
	CASE WHEN i % 17 > 0 THEN encode(repeat(i::TEXT, i % 3)) END bytes, range(i % 4) numbers
FROM range(20000) r(i)`

func TestEveryEncodingAndCodec(t *testing.T) {
	t.Parallel()
	// Spark may pick another reader for a table with no nested column.
	for codec, query := range map[string]string{
		"snappy": "SELECT * EXCLUDE (numbers) FROM (" + manyValues + ")",
		"zstd":   manyValues,
		"gzip":   manyValues + " LIMIT 100",
		"none":   manyValues + " LIMIT 100",
	} {
		t.Run(codec, func(t *testing.T) {
			p := inFolder(t)
			file, want := parquetOf(t, query)
			p.loader(t, file, "--compression", codec).succeed(t)
			p.holds(t, want)
		})
	}
}

// The row group is large enough for its chunks to be copied, between those that are encoded anew.
func TestCopiedParquetChunks(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	file, want := parquetOf(t, "SELECT * EXCLUDE (numbers), sha256(id::TEXT) digest FROM ("+manyValues+")")
	p.loader(t, file).succeed(t)
	p.holds(t, want)
}

func TestTypesInferredFromJSON(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	p.load(t, "events.jsonl", `{"id":1,"zip":"01067","long":31415926535897932384626,"score":0.5,"ok":true,"day":"2025-03-01","user":{"name":"Ada","tags":["a",null]}}
{"user":{"tags":[]},"id":2,"long":-1,"score":2,"zip":"10115"}
`)
	p.holds(t, tableOf(t, types{
		"id": "bigint", "zip": "string", "long": "decimal(38,0)", "score": "double", "ok": "boolean", "day": "date",
		"user": "struct<name:string,tags:array<string>>",
	}, `{"id":1,"zip":"01067","long":"31415926535897932384626","score":0.5,"ok":true,"day":"2025-03-01","user":{"name":"Ada","tags":["a",null]}}
		{"id":2,"zip":"10115","long":"-1","score":2.0,"user":{"name":null,"tags":[]}}`))
}

func TestTimestampsKeepTheirInstant(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	p.load(t, "times.csv", "id,zoned,naive\n"+
		"1,2025-06-01T10:00:00+02:00,2025-06-01 10:00:00\n"+
		"2,2025-06-01T10:00:00.123456-03:00,2025-01-01 00:30:00\n",
		"--timezone", "Europe/Berlin")
	p.holds(t, tableOf(t, types{"id": "bigint", "zoned": "timestamp", "naive": "timestamp"},
		`{"id":1,"zoned":"2025-06-01 08:00:00","naive":"2025-06-01 08:00:00"}
		{"id":2,"zoned":"2025-06-01 13:00:00.123456","naive":"2024-12-31 23:30:00"}`))
}

func TestNamesThatAvroRejects(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	const input = `{"5min":1,"unit price":2,"unit_price":3,"link":{"$ref":"x"}}`
	p.load(t, "names.jsonl", input)
	p.holds(t, tableOf(t,
		types{"_5min": "bigint", "unit_price_2": "bigint", "unit_price": "bigint", "link": "struct<_ref:string>"},
		`{"_5min":1,"unit_price_2":2,"unit_price":3,"link":{"_ref":"x"}}`), byOldSpark, byNewSpark, byTrino, byHudiRS)
	p.holds(t, tableOf(t, types{"5min": "bigint", "unit price": "bigint", "unit_price": "bigint", "link": "struct<$ref:string>"}, input), byIngest)
}

func TestEvolvedSchema(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		p.do(t, "create", "--schema", "id int, price decimal(5,2), owner struct<name: string>", "cluster-every=off")
		p.load(t, "old.jsonl", `{"id":1,"price":999.99,"owner":{"name":"Ada"}}`)
		p.load(t, "new.jsonl", `{"id":5000000000,"price":1234567890123.45,"owner":{"name":"Bo","age":7},"note":"new"}`,
			"--evolve", "--schema", "price decimal(15,2)")
		// A later writer that knows only the first columns must not hide the new ones.
		p.load(t, "late.jsonl", `{"id":3}`)
		want := tableOf(t,
			types{"id": "bigint", "price": "decimal(15,2)", "owner": "struct<name:string,age:bigint>", "note": "string"},
			`{"id":1,"price":"999.99","owner":{"name":"Ada","age":null}}
			{"id":5000000000,"price":"1234567890123.45","owner":{"name":"Bo","age":7},"note":"new"}
			{"id":3}`)

		// Trino cannot read a long as any of these, so no writer may make the change in place.
		for _, value := range []string{`0.5`, `"text"`} {
			p.loader(t, "-", "--evolve").withInput(`{"id":`+value+`}`).fail(t, `"id"`)
		}
		t.Run("as loaded", func(t *testing.T) { p.holds(t, want) })
	})
}

func TestWritersAddColumnsAtOnce(t *testing.T) {
	t.Parallel()
	p := onMinIO(t)
	p.load(t, "first.csv", "id\n0\n")
	want := contents{types{"id": "bigint"}, []row{{"id": 0}}}
	var loads []*process
	for id := 1; id <= 8; id++ {
		column := fmt.Sprintf("c%d", id)
		want.Types[column] = "string"
		want.Rows = append(want.Rows, row{"id": id, column: "x"})
		loads = append(loads, p.loader(t, "-", "--evolve").withInput(fmt.Sprintf("id,%s\n%d,x\n", column, id)))
	}
	startAll(t, loads)
	for _, load := range loads {
		load.succeed(t)
	}
	p.holds(t, want)
}
