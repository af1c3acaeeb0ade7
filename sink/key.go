package sink

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/valuetext"
)

// What Hudi writes for these values in a key of named fields.
const (
	nullInKey  = "__null__"
	emptyInKey = "__empty__"
)

// CheckKey says why these columns cannot be the key of a table of this schema, or returns nil.
func CheckKey(s *arrow.Schema, columns []string) error {
	_, err := keyColumns(s, columns)
	return err
}

func keyColumns(s *arrow.Schema, names []string) ([]int, error) {
	return findColumns(s, names, "key the table by", "text, integers, decimals, booleans, dates or timestamps", func(t arrow.Type) bool {
		return t != arrow.BINARY && !arrow.IsNested(t) && !arrow.IsFloating(t)
	})
}

// keyPart spells one column of the keys of a batch.
type keyPart struct {
	field  arrow.Field
	column arrow.Array // plain
	text   valuetext.Appender
	label  string // before the value, such as ",name:"; empty in a bare key
	// ambiguous is the next part's label, which this value must not hold, as Hudi escapes nothing.
	ambiguous []byte
}

// keyParts prepares the keys of a record. The caller releases each part's column.
func (id *Identifier) keyParts(record arrow.Record) []keyPart {
	parts := make([]keyPart, len(id.key))
	for i, index := range id.key {
		part := &parts[i]
		part.field, part.column = id.opts.Schema.Field(index), batch.Plain(id.opts.Budget, record.Column(index))
		part.text = keyText(part.column)
		if len(parts) > 1 || id.opts.Style.NamedKey {
			part.label = part.field.Name + ":"
		}
		if i > 0 {
			part.label = "," + part.label
			if parts[i-1].field.Type.ID() == arrow.STRING {
				parts[i-1].ambiguous = []byte(part.label)
			}
		}
	}
	return parts
}

// keyText writes values as Hudi's key generators do.
func keyText(column arrow.Array) valuetext.Appender {
	text := valuetext.Text(column)
	switch column := column.(type) {
	case *array.Timestamp:
		return func(dst []byte, row int) []byte { return strconv.AppendInt(dst, int64(column.Value(row)), 10) }
	case *array.Decimal128:
		return func(dst []byte, row int) []byte { return asJavaDecimal(text(dst, row), len(dst)) }
	}
	return text
}

// asJavaDecimal respells the number at the end of dst as BigDecimal does, which is with an exponent below 1E-6.
func asJavaDecimal(dst []byte, start int) []byte {
	if dst[start] == '-' {
		start++
	}
	if !bytes.HasPrefix(dst[start:], []byte("0.000000")) || len(dst[start:]) == len("0.000000") {
		return dst
	}
	fraction := string(dst[start+len("0."):])
	first := min(len(fraction)-len(strings.TrimLeft(fraction, "0")), len(fraction)-1)
	if dst = append(dst[:start], fraction[first]); first+1 < len(fraction) {
		dst = append(append(dst, '.'), fraction[first+1:]...)
	}
	return strconv.AppendInt(append(dst, 'E'), int64(-first-1), 10)
}

// appendKey adds the key of a row, or says why it has none that is its own.
func appendKey(dst []byte, parts []keyPart, row int) ([]byte, *batch.BadRowError) {
	blank := true
	for i := range parts {
		part := &parts[i]
		if dst = append(dst, part.label...); part.column.IsNull(row) {
			dst = append(dst, nullInKey...)
			continue
		}
		start := len(dst)
		dst = part.text(dst, row)
		switch value := dst[start:]; {
		case len(value) == 0:
			dst = append(dst, emptyInKey...)
			continue
		case part.label != "" && (string(value) == nullInKey || string(value) == emptyInKey):
			return dst, part.fault(value, "Hudi uses this text in keys for a missing value, so two rows could share a key; change the value")
		case part.ambiguous != nil && bytes.Contains(value, part.ambiguous):
			return dst, part.fault(value, fmt.Sprintf("Hudi separates the parts of a key by %q, so two rows could share a key; change the value", part.ambiguous))
		}
		blank = false
	}
	if blank {
		return dst, parts[0].fault(nil, "the row's key is null or empty; fill it in, or leave such rows out with --where")
	}
	return dst, nil
}

func (p *keyPart) fault(value []byte, reason string) *batch.BadRowError {
	return &batch.BadRowError{Column: schema.OriginalName(p.field), Value: string(value), Reason: reason}
}
