package e2e

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAwkwardPartitionValues(t *testing.T) {
	everywhere(t, func(t *testing.T, p place) {
		values := []string{"north", "north/", "north/east", "k=v", "two words", "Zürich 東京", "100%", "a%2Fb", "a+b", "..", "it's #1?"}
		input := `{"id":-1}` + "\n"
		for id, value := range values {
			line, err := json.Marshal(row{"region": value, "id": id})
			must(t, err)
			input += string(line) + "\n"
		}
		p.load(t, "regions.jsonl", input, "--partition-by", "region")
		want := tableOf(t, types{"region": "string", "id": "bigint"}, input)
		p.holds(t, want, byIngest, byOldSpark, byNewSpark, byHudiRS)
		// Trino 434 shows the null partition of a text column as Hive's marker, whoever wrote the table.
		p.holds(t, want.mapped("region", func(value any) any { return cmp.Or[any](value, `\N`) }), byTrino)

		t.Run("filtered", func(t *testing.T) {
			inEach(t, sqlReaders, func(t *testing.T, r reader) {
				for _, value := range values[:6] {
					equal(t, r.read(t, p, want.Types, "region = "+quoted(value)), want.where(func(r row) bool { return r["region"] == value }))
				}
			})
		})
		for file := range strings.Lines(p.do(t, "files")) {
			if below := strings.TrimPrefix(file, p.table+"/"); strings.Count(below, "/") != 1 {
				t.Errorf("%s is not in a folder of its own", below)
			}
		}
	})
}

func TestPartitionValuesThatHudiCannotKeep(t *testing.T) {
	t.Parallel()
	p := inFolder(t)
	for _, value := range []string{"", "__HIVE_DEFAULT_PARTITION__"} {
		p.loader(t, "-", "--partition-by", "region").withInput(fmt.Sprintf(`{"id":1,"region":%q}`, value)).fail(t, "region", "--null")
	}
}

func TestPartitionsOfEveryType(t *testing.T) {
	t.Parallel()
	const input = "ts,n,ok,id\n2025-03-01T23:30:00-02:00,-5,true,1\n2024-12-31T08:15:00Z,7,false,2\n"
	want := tableOf(t,
		types{"ts": "timestamp", "n": "bigint", "ok": "boolean", "id": "bigint", "day": "date", "hr": "int"},
		`{"id":1,"ts":"2025-03-02 01:30:00","n":-5,"ok":true,"day":"2025-03-02","hr":1}
		{"id":2,"ts":"2024-12-31 08:15:00","n":7,"ok":false,"day":"2024-12-31","hr":8}`)
	p := onMinIO(t)
	p.load(t, "typed.csv", input, "--partition-by", "day=date(ts), hr=hour(ts), n, ok")
	p.holds(t, want)

	// Trino's connector divides a timestamp in a folder's name by 1,000, whoever wrote it.
	p = onMinIO(t)
	p.load(t, "typed.csv", input, "--partition-by", "day=date(ts), hr=hour(ts), n, ok, ts")
	p.holds(t, want, byIngest, byOldSpark, byNewSpark, byHudiRS)
}

func TestRowGroupsThatClusteringCopied(t *testing.T) {
	t.Parallel()
	p, all := onMinIO(t), ""
	p.do(t, "create", "--schema", "id bigint, pad string, tags list<string>", "--key", "id")
	for load := range 3 {
		var lines strings.Builder
		for id := 40 * load; id < 40*(load+1); id++ {
			pad := make([]byte, 48<<10)
			_, _ = rand.Read(pad)
			fmt.Fprintf(&lines, "{\"id\":%d,\"pad\":%q,\"tags\":[\"t%[1]d\"]}\n", id, base64.StdEncoding.EncodeToString(pad))
		}
		p.load(t, "in.jsonl", lines.String(), "--op", "bulk_insert")
		all += lines.String()
	}
	if p.do(t, "services", "--once"); len(strings.Fields(p.do(t, "files"))) != 1 {
		t.Fatal("the files were not clustered")
	}
	want := tableOf(t, types{"id": "bigint", "pad": "string", "tags": "array<string>"}, all)
	p.holds(t, want)
	// The copied bloom filters must still lead to a key.
	p.load(t, "in.jsonl", `{"id":50,"pad":"new"}`)
	if p.do(t, "verify"); strings.TrimSpace(p.do(t, "cat", "--count")) != "120" {
		t.Error("the upsert did not find its key")
	}
}
