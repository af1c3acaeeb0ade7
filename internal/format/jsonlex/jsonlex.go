// Package jsonlex finds and reads JSON values in place.
//   - It accepts RFC 8259, and the NaN and infinities that Python writes.
//   - No number is converted, and no character replaced.
//
// Whatever it scans is followed by a zero byte, within the slice, and then by kernel.Margin bytes.
package jsonlex

import (
	"bytes"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"ingest/internal/format/kernel"
)

// Functions that return an offset return one of these for a fault.
const (
	Malformed = -1
	TooDeep   = -2
)

// Space returns the offset of the first byte from at on that is not white space.
func Space(data []byte, at int) int {
	for data[at] <= ' ' && IsSpace(data[at]) {
		at++
	}
	return at
}

// IsSpace reports whether c is white space.
func IsSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// StringEnd returns the offset after the string whose quote is at an offset.
func StringEnd(data []byte, at int) int {
	for at++; ; {
		word := kernel.Word(data, at)
		special := kernel.Equal(word, '"') | kernel.Equal(word, '\\') | kernel.Below(word, ' ')
		if special == 0 {
			at += 8
			continue
		}
		switch at += kernel.First(special); {
		case data[at] == '"':
			return at + 1
		case data[at] != '\\':
			return Malformed
		case kernel.JSONEscapes[data[at+1]] != 0:
			at += 2
		case codeUnit(data[at:]) >= 0:
			at += len(`\u0000`)
		default:
			return Malformed
		}
	}
}

// WordEnd returns the offset after a number or literal, without checking it.
func WordEnd(data []byte, at int) int {
	for {
		word := kernel.Word(data, at)
		after := kernel.Equal(word, ',') | kernel.Equal(word|0x2020202020202020, '}') | kernel.Below(word, ' '+1)
		if after != 0 {
			return at + kernel.First(after)
		}
		at += 8
	}
}

// IsWord reports whether a token is a number or literal.
func IsWord(token []byte) bool {
	switch string(token) {
	case "true", "false", "null", "NaN", "Infinity", "-Infinity":
		return true
	}
	at := 0
	skip := func(a, b byte) bool {
		found := at < len(token) && (token[at] == a || token[at] == b)
		if found {
			at++
		}
		return found
	}
	digits := func() bool {
		from := at
		for at < len(token) && token[at]-'0' <= 9 {
			at++
		}
		return at > from
	}
	skip('-', '-')
	if !skip('0', '0') && !digits() || skip('.', '.') && !digits() {
		return false
	}
	if skip('e', 'E') {
		if skip('+', '-'); !digits() {
			return false
		}
	}
	return at == len(token)
}

// ValueEnd checks the value at an offset, which may nest to the given depth, and returns the offset after it.
func ValueEnd(data []byte, at, depth int) int {
	open := data[at]
	switch {
	case open == '"':
		return StringEnd(data, at)
	case open != '{' && open != '[':
		if end := WordEnd(data, at); IsWord(data[at:end]) {
			return end
		}
		return Malformed
	case depth == 0:
		return TooDeep
	}
	at, more := First(data, at)
	for more {
		if open == '{' {
			if _, at = Key(data, at); at < 0 {
				return at
			}
		}
		if at = ValueEnd(data, at, depth-1); at < 0 {
			return at
		}
		at, more = Next(data, at, open)
	}
	return at
}

// First steps over the bracket at an offset, to the first member or else past the closing bracket.
func First(data []byte, at int) (next int, more bool) {
	if next = Space(data, at+1); data[next] == data[at]+2 {
		return next + 1, false
	}
	return next, true
}

// Next steps from the end of a member to the next one, or else past the bracket that closes open.
func Next(data []byte, at int, open byte) (next int, more bool) {
	switch at = Space(data, at); data[at] {
	case ',':
		return Space(data, at+1), true
	case open + 2:
		return at + 1, false
	}
	return Malformed, false
}

// Key returns the offsets after the key at an offset, and of its value.
func Key(data []byte, at int) (end, value int) {
	if data[at] != '"' {
		return Malformed, Malformed
	}
	if end = StringEnd(data, at); end < 0 {
		return end, end
	}
	if at = Space(data, end); data[at] != ':' {
		return Malformed, Malformed
	}
	return end, Space(data, at+1)
}

// Unquote returns the text of a string, in *scratch if it has escapes. It needs no zero byte.
// It fails if the token is malformed or holds half a surrogate pair, which is no character.
func Unquote(token []byte, scratch *[]byte) (text []byte, ok bool) {
	if len(token) < 2 || token[0] != '"' || token[len(token)-1] != '"' {
		return nil, false
	}
	rest, text := token[1:len(token)-1], (*scratch)[:0]
	for {
		plain := 0
		for plain < len(rest) && rest[plain] >= ' ' && rest[plain] != '"' && rest[plain] != '\\' {
			plain++
		}
		if plain == len(token)-2 {
			return rest, true
		}
		text, rest = append(text, rest[:plain]...), rest[plain:]
		switch {
		case len(rest) == 0:
			*scratch = text
			return text, true
		case rest[0] != '\\' || len(rest) < 2:
			return nil, false
		case kernel.JSONEscapes[rest[1]] != 0:
			text, rest = append(text, kernel.JSONEscapes[rest[1]]), rest[2:]
			continue
		}
		r, length := codeUnit(rest), len(`\u0000`)
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, codeUnit(rest[length:])); r == utf8.RuneError {
				return nil, false
			}
			length *= 2
		}
		if r < 0 {
			return nil, false
		}
		text, rest = utf8.AppendRune(text, r), rest[length:]
	}
}

// KeyText is Unquote for a well-formed key. One that is no text keeps its escapes.
func KeyText(key []byte, scratch *[]byte) []byte {
	if text, ok := Unquote(key, scratch); ok {
		return text
	}
	return key[1 : len(key)-1]
}

// codeUnit reads \u0000, or is negative.
func codeUnit(b []byte) rune {
	if len(b) < len(`\u0000`) || !bytes.HasPrefix(b, []byte(`\u`)) {
		return -1
	}
	unit, err := strconv.ParseUint(kernel.String(b[2:6]), 16, 16)
	if err != nil {
		return -1
	}
	return rune(unit)
}

// AppendCompact appends a well-formed value without the white space outside its strings.
func AppendCompact(dst, value []byte) []byte {
	for at := 0; at < len(value); at++ {
		if value[at] == '"' {
			end := StringEnd(value, at)
			dst, at = append(dst, value[at:end]...), end-1
		} else if !IsSpace(value[at]) {
			dst = append(dst, value[at])
		}
	}
	return dst
}
