package avro

import (
	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/apache/arrow/go/v17/arrow/memory"
	"github.com/twmb/avro"

	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// Messages turns single values of one schema, as Kafka carries them, into JSON objects.
// It is not safe for concurrent use.
type Messages struct {
	// Columns holds the types as which the objects are to be read.
	Columns *arrow.Schema
	types   *arrow.Schema
	nodes   []node
	builder *array.RecordBuilder
	fields  []decodeFunc
}

// NewMessages gives the type string to what no other column could hold.
func NewMessages(parsed *avro.Schema) (m *Messages, err error) {
	m = &Messages{}
	if m.types, m.nodes, err = compileParsed(parsed); err != nil {
		return nil, err
	}
	fields := m.types.Fields()
	for i, field := range fields {
		if fields[i], err = schema.StorableField(field); err != nil { // such as a decimal of 64 digits
			fields[i] = schema.NewField(field.Name, arrow.BinaryTypes.String)
		}
	}
	m.Columns = schema.SafeNames(arrow.NewSchema(asText(fields), nil))
	m.reset()
	return m, nil
}

// asText drops the marks of timestamps without a zone: a reader of text gives those their zone itself.
func asText(fields []arrow.Field) []arrow.Field {
	for i, field := range fields {
		if children := schema.Children(field.Type); len(children) > 0 {
			field.Type = schema.WithChildren(field.Type, asText(children))
		}
		fields[i] = schema.WithOriginalName(schema.NewField(field.Name, field.Type), schema.OriginalName(field))
	}
	return fields
}

func (m *Messages) reset() {
	m.builder, m.fields = array.NewRecordBuilder(memory.DefaultAllocator, m.types), nil
	for i, n := range m.nodes {
		m.fields = append(m.fields, n.bind(m.builder.Field(i)))
	}
}

// AppendJSON appends the object that a message holds.
func (m *Messages) AppendJSON(dst, message []byte) ([]byte, error) {
	in := newDatum(message)
	for _, field := range m.fields {
		field(in)
	}
	if len(in.data) > 0 {
		in.fail("bytes are left after the last field")
	}
	if in.err != nil {
		m.reset()
		return dst, in.err
	}
	record := m.builder.NewRecord()
	defer record.Release()
	return valuetext.Object(schema.OriginalNames(m.types.Fields()), record.Columns())(dst, 0), nil
}
