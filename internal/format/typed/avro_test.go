package typed_test

import (
	"bytes"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"ingest/internal/schema"
)

func avroFile(t testing.TB, avroSchema string, rows []any, opts ...ocf.WriterOpt) []byte {
	var file bytes.Buffer
	w, err := ocf.NewWriter(&file, avro.MustParse(avroSchema), opts...)
	for i := 0; i < len(rows) && err == nil; i++ {
		err = w.Encode(rows[i])
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot write: ", err)
	}
	return file.Bytes()
}

const everyAvroType = `{"type": "record", "name": "row", "fields": [
	{"name": "id", "type": "long"},
	{"name": "ok", "type": ["boolean", "null"]},
	{"name": "ratio", "type": "float"},
	{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
	{"name": "total", "type": {"type": "fixed", "name": "big", "size": 16, "logicalType": "decimal", "precision": 30, "scale": 1}},
	{"name": "day", "type": {"type": "int", "logicalType": "date"}},
	{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
	{"name": "suit", "type": {"type": "enum", "name": "suit", "symbols": ["HEARTS", "CLUBS"]}},
	{"name": "home", "type": ["null", {"type": "record", "name": "place", "fields": [{"name": "tags", "type": {"type": "array", "items": ["null", "string"]}}]}]},
	{"name": "others", "type": {"type": "map", "values": "place"}},
	{"name": "either", "type": ["double", "null", "string"]}]}`

func everyAvroValue() []any {
	at := time.Date(2025, 3, 1, 8, 30, 0, 5e6, time.UTC)
	total, _ := new(big.Rat).SetString("-12345678901234567890123456.5")
	place := map[string]any{"tags": []any{"é", nil}}
	return []any{
		map[string]any{"id": int64(-1 << 63), "ok": true, "ratio": float32(0.1), "price": big.NewRat(-199, 100), "total": total,
			"day": at, "at": at, "suit": "CLUBS", "home": place, "others": map[string]any{"k": place}, "either": "text"},
		map[string]any{"id": int64(2), "ok": nil, "ratio": float32(2), "price": big.NewRat(0, 1), "total": big.NewRat(1, 2),
			"day": at, "at": at, "suit": "HEARTS", "home": nil, "others": map[string]any{}, "either": 1.5},
	}
}

func TestAvroTypes(t *testing.T) {
	got := mustLoad(t, avroFile(t, everyAvroType, everyAvroValue()), nil, checked(t))
	const want = "id bigint, ok boolean, ratio float, price decimal(9,2), total decimal(30,1), day date, at timestamp, suit string, " +
		"home struct<tags array<string>>, others map<string,struct<tags array<string>>>, either struct<double double, string string>"
	if schema.Format(got.schema) != want {
		t.Errorf("schema is %s", schema.Format(got.schema))
	}
	wantRows(t, got.rows, []string{
		`{"id":-9223372036854775808,"ok":true,"ratio":0.1,"price":-1.99,"total":-12345678901234567890123456.5,"day":"2025-03-01",` +
			`"at":"2025-03-01T08:30:00.005Z","suit":"CLUBS","home":{"tags":["é",null]},"others":{"k":{"tags":["é",null]}},"either":{"double":null,"string":"text"}}`,
		`{"id":2,"ok":null,"ratio":2.0,"price":0.00,"total":0.5,"day":"2025-03-01",` +
			`"at":"2025-03-01T08:30:00.005Z","suit":"HEARTS","home":null,"others":{},"either":{"double":1.5,"string":null}}`,
	})
}

func TestAvroBlocksKeepTheirOrder(t *testing.T) {
	var rows []any
	var want []string
	for i := range 30_000 {
		rows, want = append(rows, int64(i)), append(want, fmt.Sprintf(`{"value":%d}`, i))
	}
	for _, codec := range []ocf.Codec{ocf.DeflateCodec(1), ocf.SnappyCodec(), ocf.MustZstdCodec(nil, nil)} {
		data := avroFile(t, `"long"`, rows, ocf.WithCodec(codec), ocf.WithBlockCount(700))
		got := mustLoad(t, data, nil, checked(t))
		if wantRows(t, got.rows, want); got.bytes != int64(len(data)) {
			t.Errorf("the chunks account for %d bytes of %d", got.bytes, len(data))
		}
	}
}

func TestRecursiveAvroIsRefusedByColumn(t *testing.T) {
	_, err := load(avroFile(t, `{"type": "record", "name": "link", "fields": [{"name": "next", "type": ["null", "link"]}]}`, nil), nil, checked(t))
	wantError(t, err, `input: column "next" has the type link, which contains itself`)
}
