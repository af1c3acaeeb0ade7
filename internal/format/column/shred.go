package column

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format"
	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
)

// shredder walks JSON values, and notes in each node's slots where its own lie.
// Its methods return the offset after a value, or a negative number if the row is given up.
type shredder struct {
	builder    *Builder
	data       []byte
	start, end int  // of the row
	sound      bool // the row is known to be well formed
	// marks has a bit for each byte of the row at which a string may end.
	marks []byte
	row   int // in the window
	// count is the slots taken by members of lists and maps in the window, and limit where the row's end.
	count, limit int
	cells        []byte // nested values of a CSV column, unquoted
}

// AddObject notes the values of the window's next row, data[start:end]. It reports whether
// the window has room for more. The byte at end, and a Margin after it, must exist.
func (b *Builder) AddObject(row int, data []byte, start, end int) (room bool) {
	s := &b.shredder
	if !s.shred(b.root, row, data, start, end) {
		b.Refuse(row, "malformed JSON")
	}
	return s.count < batchValues/4
}

// ReadObjects appends the rows that AddObject has noted.
func (b *Builder) ReadObjects(data []byte, rows int) {
	b.root.reserve(rows)
	b.root.read(data, rows)
	b.root.length, b.root.nulls = 0, b.root.nulls[:0]
}

func (s *shredder) takeCount() (count int) {
	count, s.count = s.count, 0
	return count
}

// shred reports whether the value is well formed, or already has a fault.
func (s *shredder) shred(n *node, row int, data []byte, start, end int) bool {
	faults, kept := len(s.builder.faults), data[end]
	data[end] = 0
	s.data, s.row, s.limit = data, row, s.count+format.MaxRowValues
	s.start, s.end, s.sound = start, end, false
	s.marks = slices.Grow(s.marks[:0], (end-start)/8+kernel.Margin)[:(end-start)/8+kernel.Margin]
	kernel.MarkStringEnds(data, start, end+1, s.marks)
	n.reserve(row + 1)
	at := jsonlex.Space(data, start)
	if n == s.builder.root && data[at] != '{' {
		at = jsonlex.Malformed
	} else {
		at = s.value(n, row, at, schema.MaxDepth)
	}
	ok := at >= 0 && jsonlex.Space(data, at) == end
	data[end] = kept
	return ok || at < 0 && len(s.builder.faults) > faults && s.count > s.limit
}

func (s *shredder) rowIsSound() bool {
	s.sound = s.sound || jsonlex.Fault(s.data, s.start, s.end) == ""
	return s.sound
}

func (s *shredder) fault(f fault) {
	faults := &s.builder.faults
	if last := len(*faults) - 1; last >= 0 && (*faults)[last].row == s.row && (f.misfit || f.unknown) {
		return // one is enough, however many the row has
	}
	f.row = s.row
	*faults = append(*faults, f)
}

func (s *shredder) value(n *node, index, at, depth int) (end int) {
	data := s.data
	first := data[at]
	switch {
	case n.leaf != nil:
		switch first {
		case '"':
			if end = s.shortString(at); data[end-1] != '"' {
				end = s.longString(at)
			}
		case '{', '[':
			end = jsonlex.ValueEnd(data, at, depth)
		default:
			if end = jsonlex.WordEnd(data, at); end == at {
				return jsonlex.Malformed
			}
			if first == 'n' && string(data[at:end]) == "null" {
				n.slots[index] = slot{uint32(at), uint32(at + 1)}
				return end
			}
		}
		if end >= 0 {
			n.slots[index] = slot{uint32(at - 1), uint32(end)}
		}
		return end
	case depth == 0 && (first == '{' || first == '['):
		return jsonlex.TooDeep
	case first == '{' && n.kind == arrow.STRUCT:
		n.slots[index] = slot{0, present}
		return s.object(n, index, at, depth-1)
	case first == '{' && n.kind == arrow.MAP, first == '[' && n.kind == arrow.LIST:
		n.slots[index] = slot{0, present}
		return s.members(n, index, at, depth-1)
	}
	n.slots[index] = slot{0, null}
	if end = jsonlex.ValueEnd(data, at, depth); end >= 0 && !s.isNull(data[at:end]) {
		other := leaf{dataType: n.dataType, name: n.name, declared: n.declared}
		s.fault(other.misfit(s.row, data[at:end], ""))
	}
	return end
}

// shortString returns the offset after the next mark, if that is near. The string whose quote
// is at an offset ends there if the mark is a quote; if not, the byte before the result is none.
func (s *shredder) shortString(at int) int {
	bit := uint(at + 1 - s.start)
	return at + 2 + bits.TrailingZeros64(kernel.Word(s.marks, int(bit>>3))>>(bit&7)|1<<56)
}

func (s *shredder) longString(at int) int {
	end := s.shortString(at)
	for s.data[end-1] >= ' ' && s.data[end-1] != '\\' {
		if s.data[end-1] == '"' {
			return end
		}
		end = s.shortString(end - 1)
	}
	return jsonlex.StringEnd(s.data, at)
}

func (s *shredder) isNull(token []byte) bool {
	if string(token) == "null" {
		return true
	}
	if token[0] == '"' {
		token, _ = jsonlex.Unquote(token, &s.builder.text)
	}
	return slices.Contains(s.builder.plan.Options.Null, kernel.String(token))
}

func (s *shredder) object(n *node, index, at, depth int) int {
	data := s.data
	at, more := jsonlex.First(data, at)
	for more {
		if data[at] != '"' {
			return jsonlex.Malformed
		}
		keyEnd := s.shortString(at)
		value := keyEnd + 1
		if data[keyEnd-1] == '"' && data[keyEnd] == ':' {
			value = jsonlex.Space(data, value)
		} else if keyEnd, value = jsonlex.Key(data, at); value < 0 {
			return value
		}
		if field := n.field(data, at, keyEnd); field >= 0 && n.children[field].slots[index] == absent {
			at = s.value(n.children[field], index, value, depth)
		} else if field == keyOfBadRow {
			return jsonlex.Malformed
		} else {
			s.stray(n, field, data[at:keyEnd])
			at = jsonlex.ValueEnd(data, value, depth)
		}
		switch {
		case at < 0:
			return at
		case data[at] == ',':
			at = jsonlex.Space(data, at+1)
		default:
			at, more = jsonlex.Next(data, at, '{')
		}
	}
	return at
}

// stray handles a key whose value has no place.
func (s *shredder) stray(n *node, field int, key []byte) {
	b := s.builder
	if field == unknownKey && n == b.root && b.plan.IgnoreUnknown {
		return
	}
	name := string(jsonlex.KeyText(key, &b.text))
	switch {
	case field >= 0:
		s.fault(n.repeatedKey(s.row, name))
	case n.declared:
		s.fault(fault{column: n.name, value: name, reason: "the type given with --schema has no such field; add it there"})
	case !b.plan.JSON:
		s.fault(fault{column: n.name, value: name, reason: "the column's type has no such field; give one that has with --schema and --evolve"})
	case n == b.root:
		s.fault(fault{column: name, unknown: true})
	default:
		s.fault(fault{column: n.name + "." + name, unknown: true})
	}
}

func (s *shredder) members(n *node, index, at, depth int) int {
	data, open, element := s.data, s.data[at], n.children[len(n.children)-1]
	at, more := jsonlex.First(data, at)
	for more {
		if s.count += element.width; s.count > s.limit {
			s.fault(fault{reason: fmt.Sprintf("the row has more than %d values, which is the limit", format.MaxRowValues)})
			return jsonlex.Malformed
		}
		member := n.members
		if member >= len(element.slots) {
			for _, child := range n.children {
				child.reserve(member + 1)
			}
		}
		if open == '{' {
			keyEnd, value := jsonlex.Key(data, at)
			if value < 0 {
				return value
			}
			n.children[0].slots[member], at = slot{uint32(at - 1), uint32(keyEnd)}, value
		}
		n.members++
		n.slots[index].before++
		if at = s.value(element, member, at, depth); at < 0 {
			return at
		}
		at, more = jsonlex.Next(data, at, open)
	}
	return at
}

// appendText appends CSV fields that hold JSON to a nested column.
func (s *shredder) appendText(n *node, c kernel.Cells) {
	b := s.builder
	s.cells = append(s.cells[:0], absentData[:kernel.Margin+1]...)
	n.reserve(c.N)
	for row := range c.N {
		text, ok := b.unquote(c.At(row))
		if !ok {
			b.Refuse(row, BadQuotes)
			continue
		}
		if infer.TrimCell(kernel.String(text)) == "" || slices.Contains(b.plan.Options.Null, kernel.String(text)) {
			continue
		}
		start, end := len(s.cells), len(s.cells)+len(text)
		s.cells = append(append(s.cells, text...), absentData[:]...)[:end+1]
		if !s.shred(n, row, s.cells, start, end) {
			b.faults = append(b.faults, fault{row: row, column: n.name, value: string(text), reason: jsonlex.Fault(s.cells, start, end)})
		}
	}
	n.read(append(s.cells, absentData[:]...), c.N)
}
