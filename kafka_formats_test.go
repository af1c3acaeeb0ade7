package ingest_test

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"ingest"
)

// framed encodes a value as a registry's serializer does.
func (k topic) framed(registry *srfake.Registry, subject, text string, value any) []byte {
	id, _, err := registry.RegisterSchema(subject, sr.Schema{Schema: text})
	k.must(err)
	encoded, err := avro.MustParse(text).AppendEncode(binary.BigEndian.AppendUint32([]byte{0}, uint32(id)), value)
	k.must(err)
	return encoded
}

func (l lake) wantColumns(table, want string) {
	l.Helper()
	status, err := l.open(table).Status(l.Context())
	l.must(err)
	var got []string
	for _, column := range status.Schema {
		got = append(got, column.Name+" "+column.Type)
	}
	if strings.Join(got, ", ") != want {
		l.Errorf("got the columns %s\nwant %s", strings.Join(got, ", "), want)
	}
}

func TestAvroThroughARegistry(t *testing.T) {
	k, registry := newTopic(t, 1), srfake.New()
	defer registry.Close()
	const fields = `{"name":"id","type":"int"}, {"name":"zip","type":"string"}, {"name":"raw","type":"bytes"},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}}, {"name":"tags","type":{"type":"map","values":"double"}}`
	row := map[string]any{"id": 1, "zip": "2025-01-01", "raw": []byte{255}, "price": big.NewRat(-5, 4), "at": time.Unix(1, 5e6), "tags": map[string]float64{"a": 0.1}}
	first := k.framed(registry, "t", `{"type":"record","name":"r","fields":[`+fields+`]}`, row)
	k.send(&kgo.Record{Value: first})
	k.wantError(k.follow(k.url, "t", ingest.LoadOptions{}).failure(), "--registry")
	opts, want := ingest.LoadOptions{Input: ingest.InputOptions{Registry: registry.URL()}}, `1,2025-01-01,/w==,-1.25,1970-01-01T00:00:01.005Z,"{""a"":0.1}"`
	k.load(opts, want)

	row["note"] = "new"
	k.send(&kgo.Record{Value: first[:len(first)-1]},
		&kgo.Record{Value: k.framed(registry, "t", `{"type":"record","name":"r","fields":[`+fields+`,{"name":"note","type":["null","string"]}]}`, row)})
	opts.Input.OnBadRow = "quarantine"
	k.wantError(k.follow(k.url, "t", opts).failure(), "--evolve")
	opts.Write.Evolve = true
	k.load(opts, want+",", want+",new")
	k.wantColumns("t", "id int, zip string, raw binary, price decimal(9,2), at timestamp, tags map<string,double>, note string")
}

const changeRow = `[{"field":"id","type":"int32"}, {"field":"body","type":"string"},
	{"field":"price","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"9"}},
	{"field":"day","type":"int32","name":"io.debezium.time.Date"}, {"field":"at","type":"int64","name":"io.debezium.time.MicroTimestamp"},
	{"field":"clock","type":"int64","name":"io.debezium.time.MicroTime"},
	{"field":"any","type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"field":"scale","type":"int32"},{"field":"value","type":"bytes"}]}]`

func change(op string, lsn, id int, body string) *kgo.Record {
	before, after := "null", fmt.Sprintf(`{"id":%d,"body":%q,"price":"/4M=","day":20148,"at":1740817800000001,"clock":30600500000,"any":{"scale":3,"value":"MDk="}}`, id, body)
	if op == "d" {
		before, after = fmt.Sprintf(`{"id":%d,"body":null}`, id), "null"
	}
	return &kgo.Record{Key: fmt.Appendf(nil, `{"schema":{"type":"struct"},"payload":{"id":%d}}`, id), Value: fmt.Appendf(nil,
		`{"schema":{"type":"struct","fields":[{"field":"before","type":"struct","fields":%s},{"field":"after","type":"struct","fields":%[1]s}]},
		"payload":{"before":%s,"after":%s,"source":{"connector":"postgresql","ts_ms":1,"lsn":%d},"op":%q}}`, changeRow, before, after, lsn, op)}
}

func TestDebeziumFeed(t *testing.T) {
	k, opts := newTopic(t, 1), ingest.LoadOptions{Input: ingest.InputOptions{Format: "debezium"}}
	const unchanged = "__debezium_unavailable_value"
	row := func(id int, body string, lsn int) string {
		return fmt.Sprintf("%d,%s,-1.25,2025-03-01,2025-03-01T08:30:00.000001Z,08:30:00.5,12.345,@%020d.%020d", id, body, lsn, map[bool]int{true: lsn}[lsn != 9])
	}
	k.send(change("r", 9, 1, "long"), change("c", 10, 2, "b"), change("c", 11, 3, "first"), change("u", 12, 3, "second"), change("u", 13, 3, unchanged))
	k.load(opts, row(1, "long", 9), row(2, "b", 10), row(3, "second", 13))
	k.wantColumns("t", "id int, body string, price decimal(9,2), day date, at timestamp, clock string, any string, _source_position string")

	// A connector that restarts sends some changes again.
	k.send(change("u", 100, 1, unchanged), change("d", 101, 2, ""), &kgo.Record{Key: []byte(`{"id":2}`)}, change("c", 11, 3, "first"))
	k.load(opts, row(1, "long", 100), row(3, "second", 13))
	k.sendValues(`{"op":"t","source":{"lsn":102}}`)
	k.wantError(k.follow(k.url, "t", opts).failure(), "offset 9: the source table was truncated")
	opts.Input.OnBadRow = "quarantine"
	k.wantError(k.follow(k.url, "t", opts).failure(), "offset 9: the source table was truncated")
}

func TestPostgreSQLChangesGoByCommit(t *testing.T) {
	k, opts := newTopic(t, 1), ingest.LoadOptions{Input: ingest.InputOptions{Format: "debezium"}, Select: "id, v", Write: ingest.WriteOptions{Key: []string{"id"}}}
	send := func(op, lastCommit, lsn string, id int, v string) {
		k.sendValues(fmt.Sprintf(`{"op":%q,"after":{"id":%d,"v":%q,"other":1},"source":{"sequence":"[%s,null]","lsn":%s}}`, op, id, v, lastCommit, lsn))
	}
	at := func(commit, lsn int) string { return fmt.Sprintf(",@%020d.%020d", commit, lsn) }
	send("r", "null", "1000", 1, "snapshot")
	send("u", "null", "990", 1, "open during it")
	send("u", `\"1010\"`, "2000", 2, "first")
	send("r", `\"2010\"`, "null", 2, "incremental")
	k.load(opts, "1,open during it"+at(1000, 990), "2,incremental"+at(2010, 0))
	send("u", `\"2020\"`, "1990", 2, "committed last")
	k.load(opts, "1,open during it"+at(1000, 990), "2,committed last"+at(2020, 1990))

	send("c", `\"2030\"`, "2040", 3, "__debezium_unavailable_value")
	k.wantError(k.follow(k.url, "t", opts).failure(), "REPLICA IDENTITY FULL")
	for _, unsafe := range []ingest.LoadOptions{{Input: opts.Input, Where: "v = 'a'"}, {Input: opts.Input, Select: "id, v as w"}} {
		k.wantError(k.follow(k.url, "t", unsafe).failure(), "only whole")
	}
}

func TestUnchangedValuesTakeFewFiles(t *testing.T) {
	k := newTopic(t, 1)
	var events []*kgo.Record
	for lsn := range 3000 {
		events = append(events, change("u", 100+lsn, 1, []string{fmt.Sprint("v", lsn), "__debezium_unavailable_value"}[lsn%2]))
	}
	k.send(events...)
	opts := ingest.LoadOptions{Input: ingest.InputOptions{Format: "debezium"}, Select: "id, body", Run: quickly()}
	opts.Run.CommitEvery = 3 * time.Second
	if k.load(opts, fmt.Sprintf("1,v2998,@%020d.%020[1]d", 3099)); k.commitsOfRows("t") != 1 {
		t.Errorf("they took %d commits", k.commitsOfRows("t"))
	}
}

func TestDebeziumInAvroFromMySQL(t *testing.T) {
	k, registry := newTopic(t, 1), srfake.New()
	defer registry.Close()
	const envelope = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"long"},
			{"name":"day","type":["null",{"type":"int","connect.name":"io.debezium.time.Date"}]}]}]},
		{"name":"after","type":["null","Value"]}, {"name":"op","type":"string"},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"file","type":"string"},{"name":"pos","type":"long"},{"name":"row","type":"int"}]}}]}`
	event := func(file string, pos, day int) *kgo.Record {
		return &kgo.Record{
			Key: k.framed(registry, "key", `{"type":"record","name":"Key","fields":[{"name":"id","type":"long"}]}`, map[string]any{"id": 7}),
			Value: k.framed(registry, "value", envelope, map[string]any{"before": nil, "after": map[string]any{"id": 7, "day": day}, "op": "u",
				"source": map[string]any{"file": file, "pos": pos, "row": 0}}),
		}
	}
	k.send(event("mysql-bin.1000000", 4, 1), event("mysql-bin.999999", 900, 0))
	k.load(ingest.LoadOptions{Input: ingest.InputOptions{Format: "debezium", Registry: registry.URL()}}, fmt.Sprintf("7,1970-01-02,@%020d.%020d.%020d", 1000000, 4, 0))
}
