package hudi

import (
	"bytes"
	"encoding/json"
	"errors"
	"sync"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

// Hudi resolves Avro by name, so the records here leave out the fields to which it gives a default.

func modelRecord(name string, fields ...avroField) avroType {
	return avroType{Type: "record", Name: "Hoodie" + name, Namespace: "org.apache.hudi.avro.model", Fields: fields}
}

func required(name string, t any) avroField { return avroField{Name: name, Type: t} }
func arrayOf(t any) avroType                { return avroType{Type: "array", Items: t} }
func mapOf(t any) avroType                  { return avroType{Type: "map", Values: t} }

func versioned(name string) avroField {
	return avroField{Name: name, Type: []string{"int", "null"}, Default: json.RawMessage("1")}
}

// compiled parses a schema on first use: most commands need none of them.
func compiled(record avroType) func() *avro.Schema {
	return sync.OnceValue(func() *avro.Schema {
		text, err := json.Marshal(record)
		if err != nil {
			panic(err)
		}
		return avro.MustParse(string(text))
	})
}

// Nonce makes the bytes of an Avro file unique: it becomes the container's sync marker.
type Nonce = [16]byte

func encodeContainer(s *avro.Schema, record any, nonce Nonce) ([]byte, error) {
	var file bytes.Buffer
	writer, err := ocf.NewWriter(&file, s, ocf.WithSyncMarker(nonce), ocf.WithSchema(s.String()))
	if err != nil {
		return nil, err
	}
	err = errors.Join(writer.Encode(record), writer.Close())
	return file.Bytes(), err
}

func decodeContainer(data []byte, record any) error {
	reader, err := ocf.NewReader(bytes.NewReader(data), ocf.WithDecodeOpts(avro.SkipUnknown()))
	if err != nil {
		return err
	}
	return errors.Join(reader.Decode(record), reader.Close())
}
