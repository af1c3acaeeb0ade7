package kafka

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest/internal/format/debezium"
	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/schema"
)

// badRecord is the fault of one record, which makes it a bad row.
type badRecord struct{ error }

// row is a record as one line of JSON. It is valid until the next is made.
type row struct {
	text   []byte // nil if the record holds no row
	absent []string
	// ordered means that its place among the rows does not decide which of them is the later.
	ordered bool
	columns *arrow.Schema // as far as they are known
}

// rowMaker turns records into rows.
type rowMaker struct {
	registry *registry
	changes  *debezium.Decoder // nil unless they are change events
	metadata []metadataColumn
	// ownColumns holds the columns that it adds, or is nil.
	ownColumns *arrow.Schema
	// key is the primary key that a change feed states.
	key                 []string
	decoded, flat, line []byte
}

func newRowMaker(config Config) (m *rowMaker, err error) {
	m = &rowMaker{}
	if m.registry, err = newRegistry(config); err != nil {
		return nil, err
	}
	if m.metadata, err = chooseMetadata(config.Columns); err != nil {
		return nil, err
	}
	var own []arrow.Field
	for _, column := range m.metadata {
		own = append(own, column.field())
	}
	if config.Debezium {
		m.changes = &debezium.Decoder{WithPosition: config.WithPosition}
		if config.WithPosition {
			own = append(own, schema.NewField(debezium.PositionColumn, arrow.BinaryTypes.String))
		}
		own = append(own, schema.NewField(debezium.DeletedColumn, arrow.FixedWidthTypes.Boolean))
	}
	if own != nil {
		m.ownColumns = arrow.NewSchema(own, nil)
	}
	return m, nil
}

// make leaves it to the reader of JSON to check a row that is on one line already.
func (m *rowMaker) make(ctx context.Context, record *kgo.Record, position *string) (r row, err error) {
	if len(record.Value) == 0 || record.Attrs.IsControl() {
		return r, nil
	}
	text, described, err := m.registry.decode(ctx, record.Value, &m.decoded)
	if err != nil {
		return r, err
	}
	if r.text, r.columns = bytes.Trim(text, " \t\r\n"), described.columns; m.changes != nil {
		if r, err = m.unwrap(ctx, record, r.text, described, position); err != nil || r.text == nil {
			return row{}, err
		}
	}
	if len(r.text) < 2 || r.text[0] != '{' || r.text[len(r.text)-1] != '}' || bytes.IndexByte(r.text, '\n') >= 0 {
		m.flat = append(append(m.flat[:0], r.text...), make([]byte, 1+kernel.Margin)...)
		if reason := jsonlex.RowFault(m.flat, 0, len(r.text)); reason != "" {
			return row{}, badRecord{errors.New(reason)}
		}
		r.text = jsonlex.AppendCompact(nil, r.text)
	}
	if len(m.metadata) == 0 {
		return r, nil
	}
	m.line = append(m.line[:0], bytes.TrimRight(r.text[:len(r.text)-1], " \t\r")...)
	for _, column := range m.metadata {
		if len(m.line) > 1 {
			m.line = append(m.line, ',')
		}
		if m.line, err = column.append(ctx, m.registry, m.line, record); err != nil {
			return row{}, err
		}
	}
	m.line = append(m.line, '}')
	r.text = m.line
	return r, nil
}

func (m *rowMaker) unwrap(ctx context.Context, record *kgo.Record, text []byte, described *described, position *string) (row, error) {
	if m.key == nil && len(record.Key) > 0 {
		if key, _, err := m.registry.decode(ctx, record.Key, new([]byte)); err == nil {
			m.key = slices.Clip(m.changes.Key(key))
		}
	}
	change, err := m.changes.Decode(text, described.envelope, position)
	if errors.Is(err, debezium.ErrTruncated) { // to pass over it would leave wrong rows
		return row{}, fmt.Errorf("%s, offset %d: %w; load what follows into a new table, with --start %s", place{record.Topic, record.Partition}.key(),
			record.Offset, err, record.Timestamp.Add(time.Millisecond).UTC().Format(time.RFC3339Nano))
	} else if err != nil {
		return row{}, badRecord{err}
	}
	return row{change.Row, change.Absent, change.Ordered, change.Columns}, nil
}
