package kernel

import "bytes"

// JSONEscapes gives the byte that a backslash and one more stand for, or 0.
var JSONEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// CopyText appends the texts of the cells from one on to text, where that of cell i starts at
// offsets[i]. It returns the first cell that it leaves: one that is empty, malformed, too long
// for the room left, or, in JSON, no string or one with a \u escape.
func CopyText(c *Cells, from int, offsets []int32, text []byte, json bool) int {
	if from == c.N || len(text) == 0 {
		return from
	}
	_, _ = offsets[c.N], c.Bounds[(c.N-1)*c.Stride+1]
	if useAVX2 {
		var escapes *[256]byte
		if json {
			escapes = &JSONEscapes
		}
		return from + copyTextAVX2(&c.Data[0], &c.Bounds[from*c.Stride], c.Stride, c.N-from, &offsets[from], &text[0], len(text), escapes)
	}
	for i := from; i < c.N; i++ {
		cell, out := c.At(i), text[offsets[i]:]
		if len(cell) == 0 || len(cell) > len(out) {
			return i
		}
		var written int
		switch {
		case cell[0] != '"' && !json && bytes.IndexByte(cell, '"') < 0:
			written = copy(out, cell)
		case len(cell) < 2 || cell[0] != '"' || cell[len(cell)-1] != '"':
			return i
		default:
			if written = unescape(out, cell[1:len(cell)-1], json); written < 0 {
				return i
			}
		}
		offsets[i+1] = offsets[i] + int32(written)
	}
	return c.N
}

func unescape(out, inner []byte, json bool) (written int) {
	for i := 0; i < len(inner); i++ {
		c := inner[i]
		switch {
		case json && c == '\\' && i+1 < len(inner) && JSONEscapes[inner[i+1]] != 0:
			i++
			c = JSONEscapes[inner[i]]
		case !json && c == '"' && i+1 < len(inner) && inner[i+1] == '"':
			i++
		case c == '"', json && (c == '\\' || c < ' '):
			return -1
		}
		out[written] = c
		written++
	}
	return written
}
