// Package debezium turns the change events of Debezium's relational connectors into flat JSON rows.
//   - A logical type becomes the text of its value, so no digit is lost.
//   - A value that the connector left out as unchanged is reported as absent, never stored.
package debezium

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// The columns that a row has besides those of the source's table.
const (
	// PositionColumn holds text that sorts as the changes were made.
	PositionColumn = "_source_position"
	DeletedColumn  = "_source_deleted"
)

// ErrTruncated is the event of a source table that was emptied.
var ErrTruncated = errors.New("the source table was truncated")

// maxSchemas bounds the schemas that a Decoder remembers.
const maxSchemas = 256

// Decoder reads events. It is not safe for concurrent use.
type Decoder struct {
	// WithPosition adds the PositionColumn.
	WithPosition bool

	schemas map[string]*Type
	data    []byte
	row     []byte
}

// Change is one event. It is valid until the next.
type Change struct {
	// Row is a JSON object, or nil for an event that changes no row.
	Row []byte
	// Absent names the columns that keep their values.
	Absent []string
	// Ordered means that its position tells it from the event before it.
	Ordered bool
	// Columns holds the row's types, as far as they are known.
	Columns *arrow.Schema
}

// value is a well-formed JSON value within a Decoder's data. The zero value is null.
type value struct {
	data       []byte
	start, end int
}

func (v value) text() []byte { return v.data[v.start:v.end] }
func (v value) isNull() bool { return v.end == 0 || v.data[v.start] == 'n' }

func (v value) is(opening byte) bool { return v.end > 0 && v.data[v.start] == opening }

// members yields the keys and values of an object, or the elements of an array.
func (v value) members() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if !v.is('{') && !v.is('[') {
			return
		}
		for at, more := jsonlex.First(v.data, v.start); more; {
			var key, scratch []byte
			if v.is('{') {
				keyEnd, start := jsonlex.Key(v.data, at)
				key, at = jsonlex.KeyText(v.data[at:keyEnd], &scratch), start
			}
			end := jsonlex.ValueEnd(v.data, at, schema.MaxDepth)
			if !yield(kernel.String(key), value{v.data, at, end}) {
				return
			}
			at, more = jsonlex.Next(v.data, end, v.data[v.start])
		}
	}
}

func (v value) fields() map[string]value {
	fields := maps.Collect(v.members())
	return fields
}

// open returns a message's payload, and its type if the message or the caller knows one.
func (d *Decoder) open(message []byte, known *Type) (value, *Type, error) {
	d.data = append(append(d.data[:0], message...), make([]byte, 1+kernel.Margin)...)
	if reason := jsonlex.RowFault(d.data, 0, len(message)); reason != "" {
		return value{}, nil, errors.New(reason)
	}
	whole := value{d.data, jsonlex.Space(d.data, 0), len(message)}
	top := whole.fields()
	described, hasSchema := top["schema"]
	payload, hasPayload := top["payload"]
	if !hasPayload || len(top) > 2 || len(top) == 2 && !hasSchema {
		return whole, known, nil
	} else if described.isNull() {
		return payload, known, nil
	}
	if known = d.schemas[string(described.text())]; known == nil {
		if err := json.Unmarshal(described.text(), &known); err != nil {
			return value{}, nil, fmt.Errorf("its schema is not one of Kafka Connect's: %w", err)
		}
		if len(d.schemas)%maxSchemas == 0 {
			d.schemas = map[string]*Type{}
		}
		d.schemas[string(described.text())] = known
	}
	return payload, known, nil
}

// Key returns the names of the fields of a message's key, which are the source's primary key.
func (d *Decoder) Key(message []byte) (names []string) {
	if payload, _, err := d.open(message, nil); err == nil && payload.is('{') {
		for name := range payload.members() {
			names = append(names, string([]byte(name)))
		}
	}
	return names
}

// Decode reads an event, which is JSON with or without its schema. envelope may be nil.
// position is that of the event before it in the same log, and becomes its own.
func (d *Decoder) Decode(message []byte, envelope *Type, position *string) (Change, error) {
	payload, envelope, err := d.open(message, envelope)
	if err != nil || payload.isNull() {
		return Change{}, err
	}
	event, image := payload.fields(), "after"
	op := string(event["op"].text())
	switch op {
	case `"c"`, `"u"`, `"r"`:
	case `"d"`:
		image = "before"
	case `"m"`: // a message that an application put in the database's log
		return Change{}, nil
	case `"t"`:
		return Change{}, ErrTruncated
	default:
		return Change{}, errors.New(`it is no Debezium change event, which has an "op" of c, u, d or r`)
	}
	if !event[image].is('{') {
		return Change{}, fmt.Errorf("the event's %q is not a row", image)
	}
	rowType := envelope.field(image)
	change := Change{Columns: rowType.columns()}
	d.row = append(d.row[:0], '{')
	for name, v := range event[image].members() {
		if unchanged := isUnchanged(v.text()); unchanged && op == `"c"` {
			return Change{}, fmt.Errorf("the row's key changed, and the event lacks the value of %q; give the source table REPLICA IDENTITY FULL, "+
				"or use Debezium's reselect post-processor", name)
		} else if unchanged {
			change.Absent = append(change.Absent, string([]byte(name)))
			continue
		}
		if d.row, err = rowType.field(name).appendValue(append(valuetext.AppendQuoted(d.row, name), ':'), v); err != nil {
			return Change{}, fmt.Errorf("column %q: %w", name, err)
		}
		d.row = append(d.row, ',')
	}
	if d.WithPosition {
		before := *position
		*position = positionOf(event["source"].fields(), op == `"r"`, before)
		change.Ordered = *position != before
		d.row = fmt.Appendf(d.row, `"%s":"%s",`, PositionColumn, *position)
	}
	d.row = fmt.Appendf(d.row, `"%s":%t}`, DeletedColumn, image == "before")
	change.Row = d.row
	return change, nil
}

// placeholders are the spellings of Debezium's default unavailable.value.placeholder: as text, as
// bytes, in arrays of text, integers and UUIDs, and in an hstore.
var placeholders = []string{
	`"__debezium_unavailable_value"`,
	`"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`,
	`["__debezium_unavailable_value"]`,
	`["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`,
	`[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]`,
	`["b68a35a7-17cd-35b3-af2a-ae46edb4545a"]`,
	`{"__debezium_unavailable_value":"__debezium_unavailable_value"}`,
	`"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`,
}

func isUnchanged(text []byte) bool {
	const longest = 512 // with white space
	if len(text) < len(placeholders[0]) || len(text) > longest {
		return false
	} else if text[0] != '"' {
		text = jsonlex.AppendCompact(nil, text)
	}
	return slices.Contains(placeholders, kernel.String(text))
}
