package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"ingest/internal/testenv"
)

const both = "publish=iceberg,delta"

func TestPublishedTypes(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		file, want := parquetOf(t, everyType)
		p.loader(t, file).succeed(t)
		p.do(t, "config", both)
		p.holds(t, want, append(slices.Clone(publishedReaders[1:]), byIngest, byHudiRS, byTrino, byNewSpark)...)
		// PyIceberg 0.12 reads a null list of structs as an empty one, whoever wrote it.
		p.holds(t, want.mapped("lines", orEmpty), publishedReaders[0])
	})
}

func orEmpty(list any) any {
	if list == nil {
		return []any{}
	}
	return list
}

// Each row has a file of its own, so every value is a bound, and a wrong one would lose its row.
func TestPublishedStatistics(t *testing.T) {
	t.Parallel()
	p, long := onMinIO(t), strings.Repeat("é", 40)
	columns := types{"id": "bigint", "n": "int", "x": "double", "price": "decimal(9,2)", "huge": "decimal(38,2)", "word": "string", "day": "date", "at": "timestamp"}
	p.do(t, "create", both, "cluster-every=off", "--schema", "id bigint, n int, x double, price decimal(9,2), huge decimal(38,2), word string, day date, at timestamp")
	rows := []string{
		`{"id":1,"n":-5,"x":-0.5,"price":"-1.28","huge":"12345678901234567890.01","word":"` + long + `z","day":"1969-12-31","at":"1969-12-31 23:59:59.999000"}`,
		`{"id":2,"n":300,"x":2.5,"price":"1.28","huge":"7","word":"b","day":"2025-03-01","at":"2025-03-01 10:00:00.001000"}`,
		`{"id":3}`,
	}
	for _, line := range rows {
		p.load(t, "row.jsonl", line)
	}
	all := tableOf(t, columns, strings.Join(rows, "\n"))
	is := func(id string) func(row) bool { return func(r row) bool { return r["id"] == json.Number(id) } }
	inEach(t, publishedReaders, func(t *testing.T, r reader) {
		literal := func(kind, text string) string { // PyIceberg has no typed literals
			if r.name == "pyiceberg" {
				return quoted(strings.Replace(text, " ", "T", 1))
			}
			return fmt.Sprintf("CAST(%s AS %s)", quoted(text), kind)
		}
		instant := "'2025-03-01T10:00:00.001+00:00'"
		switch engine, _, _ := strings.Cut(r.name, "-"); engine {
		case "trino":
			instant = "from_iso8601_timestamp(" + instant + ")"
		case "polars":
			instant = "strptime(" + instant + ", '%Y-%m-%dT%H:%M:%S%.f%:z')"
		}
		for where, id := range map[string]string{
			`"at" >= ` + instant: "2", `"at" < ` + instant: "1",
			"n < 0": "1", "n >= 300": "2", "x < 0": "1", "n IS NULL": "3", "word > " + quoted(long): "1", "word = 'b'": "2",
			"price = " + literal("decimal(9,2)", "-1.28"): "1", "price = " + literal("decimal(9,2)", "1.28"): "2",
			"huge = " + literal("decimal(38,2)", "12345678901234567890.01"): "1", "day < " + literal("date", "1970-01-01"): "1",
		} {
			t.Run(where, func(t *testing.T) { equal(t, r.read(t, p, columns, where), all.where(is(id))) })
		}
	})
	kept := strings.Fields(p.do(t, "files"))[1]
	for _, where := range []string{"id = 2", "word = 'b' AND id > 1"} {
		t.Run("pruned by "+where, func(t *testing.T) { p.prunes(t, all, where, is("2"), func(file string) bool { return file != kept }) })
	}
}

func TestPublishedPartitions(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		input := `{"id":-1}` + "\n"
		for id, value := range []string{"north", "north/east", "k=v", "two words", "Zürich 東京", "100%", "a%2Fb", "a+b", "it's #1?"} {
			line, err := json.Marshal(row{"region": value, "id": id, "day": "1969-12-31", "n": -id, "ok": id%2 == 0, "at": "2025-03-01 10:00:00"})
			must(t, err)
			input += string(line) + "\n"
		}
		p.do(t, "create", both, "--partition-by", "region, day, n, ok, at")
		p.load(t, "regions.jsonl", input)
		p.load(t, "gone.jsonl", `{"id":100,"region":"a/b c","day":"2025-03-01"}`)
		// The removal rewrites a manifest, and brings a checkpoint.
		p.do(t, "delete", "--where", "id = 100 or id = 0")
		p.do(t, "services", "--once")
		want := tableOf(t, types{"region": "string", "id": "bigint", "day": "date", "n": "bigint", "ok": "boolean", "at": "timestamp"}, input).
			where(func(r row) bool { return r["region"] != "north" })
		readers := slices.Clone(publishedReaders)
		if p.bucket.Name != "" { // On S3, Polars' own Delta reader fails on a path with a space or a letter beyond ASCII.
			readers[slices.IndexFunc(readers, func(r reader) bool { return r.name == "polars-delta" })] = inPython("polars-delta-pyarrow").reader()
		}
		p.holds(t, want, append(slices.Clone(readers), byIngest, byHudiRS, byOldSpark)...)
		inEach(t, readers, func(t *testing.T, r reader) {
			equal(t, r.read(t, p, want.Types, "region = 'a%2Fb'"), want.where(func(r row) bool { return r["region"] == "a%2Fb" }))
			equal(t, r.read(t, p, want.Types, "region IS NULL"), want.where(func(r row) bool { return r["region"] == nil }))
		})
	})
}

func TestPublishedSchemaChanges(t *testing.T) {
	t.Parallel()
	p := onMinIO(t)
	p.do(t, "create", "--schema", "id int, price decimal(5,2), zip int, owner struct<name: string>", "cluster-every=off", "publish=iceberg")
	p.load(t, "old.jsonl", `{"id":1,"price":999.99,"zip":1067,"owner":{"name":"Ada"}}`)
	first := strings.TrimSpace(p.do(t, "files"))
	p.load(t, "new.jsonl", `{"id":5000000000,"price":1234567890123.45,"owner":{"name":"Bo","age":7},"note":"new"}`, "--evolve", "--schema", "price decimal(15,2)")
	want := tableOf(t,
		types{"id": "bigint", "price": "decimal(15,2)", "zip": "int", "owner": "struct<name:string,age:bigint>", "note": "string"},
		`{"id":1,"price":"999.99","zip":1067,"owner":{"name":"Ada","age":null}}
		{"id":5000000000,"price":"1234567890123.45","owner":{"name":"Bo","age":7},"note":"new"}`)
	t.Run("promoted", func(t *testing.T) {
		if !strings.Contains(p.do(t, "files"), first) {
			t.Error("a file was rewritten, although Iceberg can follow the change")
		}
		p.holds(t, want, icebergReaders...)
		inEach(t, icebergReaders, func(t *testing.T, r reader) {
			equal(t, r.read(t, p, want.Types, "id < 2"), contents{want.Types, want.Rows[:1]})
		})
	})

	p.do(t, "config", both)
	t.Run("rewritten for Delta", func(t *testing.T) { p.holds(t, want, deltaReaders...) })

	p.load(t, "finer.jsonl", `{"id":3,"price":0.001}`, "--evolve", "--schema", "price decimal(16,3)")
	want.Types["price"], want.Rows = "decimal(16,3)", append(want.Rows, row{"id": 3, "price": "0.001"})
	t.Run("another scale", func(t *testing.T) { p.holds(t, want, publishedReaders...) })

	p.do(t, "config", "--retype", "zip string")
	want.Types["zip"], want.Rows[0]["zip"] = "string", "1067"
	t.Run("retyped", func(t *testing.T) { p.holds(t, want, publishedReaders...) })
}

type publishedVersion struct {
	ID        json.Number
	Operation string
}

func versionsIn(t *testing.T, reader, location string) (versions []publishedVersion) {
	t.Helper()
	must(t, arrowService(t).call("versions", args{"reader": reader, "location": location}, &versions))
	return versions
}

func idsUpTo(last int) contents {
	c := contents{Types: types{"id": "bigint"}}
	for id := 1; id <= last; id++ {
		c.Rows = append(c.Rows, row{"id": id})
	}
	return c
}

func TestPublishedHistory(t *testing.T) {
	t.Parallel()
	p := onMinIO(t)
	p.do(t, "create", both)
	for id := 1; id <= 4; id++ {
		p.load(t, "in.csv", fmt.Sprintf("id\n%d\n", id))
	}
	for reader, operations := range map[string][]string{"pyiceberg": {"append", "replace"}, "delta-rs": {"WRITE", "OPTIMIZE"}} {
		versions := versionsIn(t, reader, p.table)
		if len(versions) != 5 {
			t.Fatalf("%s: want four loads and a clustering, got %v", reader, versions)
		}
		for i, version := range versions {
			if version.Operation != operations[i/4] {
				t.Errorf("%s: version %d is %s", reader, i, version.Operation)
			}
			equal(t, fetch(t, arrowService(t), "read_published", args{"reader": reader, "location": p.table, "where": everyRow, "version": version.ID}), idsUpTo(min(i+1, 4)))
		}
	}
	if err := arrowService(t).call("delta_append", args{"location": p.table}, nil); err == nil || !strings.Contains(err.Error(), "ingestPublished") {
		t.Errorf("delta-rs should refuse to write: %v", err)
	}

	p.do(t, "delete", "--where", "id = 4", "--purge")
	for _, reader := range []string{"pyiceberg", "delta-rs"} {
		if versions := versionsIn(t, reader, p.table); len(versions) != 1 {
			t.Errorf("%s after a purge: %v", reader, versions)
		}
	}
	t.Run("purged", func(t *testing.T) { p.holds(t, idsUpTo(3), publishedReaders...) })

	p.do(t, "config", "publish=off")
	p.load(t, "in.csv", "id\n4\n")
	for _, reader := range []string{"pyiceberg", "delta-rs"} {
		if got, err := inPython(reader).try(t, p, nil, everyRow); err == nil {
			t.Errorf("%s still reads %v", reader, got)
		}
	}
	p.do(t, "config", both)
	t.Run("turned on again", func(t *testing.T) { p.holds(t, idsUpTo(4), publishedReaders...) })
	p.do(t, "verify")
}

func TestPublishedTimestampWithoutZone(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	p.do(t, "create", both, "--schema", "id bigint, at timestamp_ntz")
	p.load(t, "in.csv", "id,at\n1,2025-03-01 10:00:00\n2,2025-03-02 10:00:00\n")
	p.do(t, "delete", "--where", "id = 2", "--purge") // so the protocol is read from a checkpoint
	p.holds(t, tableOf(t, types{"id": "bigint", "at": "timestamp_ntz"}, `{"id":1,"at":"2025-03-01 10:00:00"}`), publishedReaders...)
}

// Spark's files have no field ids, and its commits no statistics.
func TestPublishedSparkTable(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	p.table = testenv.SparkTable(t, "v6_complexkeygen_hivestyle")
	quietly(t, p.ingest(t, "config", p.table, both))
	p.holds(t, byIngest.read(t, p, nil, everyRow), publishedReaders...)
}

func TestDDL(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	p.table += "'s [1]"
	p.load(t, "in.csv", "id,side\n1,a*\n2,b\n", "--partition-by", "side")
	p.load(t, "more.csv", "id,side,note\n3,b,new\n", "--evolve")
	want := tableOf(t, types{"id": "bigint", "side": "string", "note": "string"}, `{"id":1,"side":"a*"}{"id":2,"side":"b"}{"id":3,"side":"b","note":"new"}`)
	ddl := p.do(t, "status", "--ddl", "duckdb")
	_, name, _ := strings.Cut(ddl, "VIEW ")
	name, _, _ = strings.Cut(name, " AS ")
	equal(t, duckDB(t, ddl+"FROM "+name), want)

	t.Run("spark", func(t *testing.T) {
		skipUnlessChosen(t, newSpark.name())
		p := onMinIO(t)
		p.table += "_of_ddl"
		p.load(t, "in.csv", "id\n1\n")
		must(t, newSpark.service(t).call("sql", args{"statements": []string{
			p.do(t, "status", "--ddl", "spark"), "SELECT assert_true(sum(id) = 1) FROM table_of_ddl",
		}}, nil))
	})
}
