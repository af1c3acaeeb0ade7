package jsonlex

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"ingest/internal/schema"
)

// NotUTF8 is the reason given for text in some other encoding.
const NotUTF8 = "the text is not valid UTF-8; name its encoding with --encoding, such as windows-1252"

// Fault says what is wrong with data[start:end] as one JSON value, or nothing if it is well formed.
func Fault(data []byte, start, end int) string {
	if !utf8.Valid(data[start:end]) {
		return NotUTF8
	}
	kept := data[end]
	data[end] = 0
	defer func() { data[end] = kept }()
	at := ValueEnd(data, Space(data, start), schema.MaxDepth)
	switch {
	case at == TooDeep:
		return fmt.Sprintf("values are nested more than %d deep, which is the limit", schema.MaxDepth)
	case at >= 0 && Space(data, at) == end:
		return ""
	}
	return fmt.Sprintf("malformed JSON: %v", json.Unmarshal(data[start:end], new(json.RawMessage)))
}

// RowFault is Fault for a row, which must be an object.
func RowFault(data []byte, start, end int) string {
	if fault := Fault(data, start, end); fault != "" || data[Space(data, start)] == '{' {
		return fault
	}
	return `a row must be a JSON object, such as {"id": 1}`
}
