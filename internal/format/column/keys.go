package column

import (
	"math/bits"
	"slices"
	"sync"

	"ingest/internal/format/jsonlex"
	"ingest/internal/format/kernel"
	"ingest/internal/schema"
)

// A key that names no field has one of these for its index.
const (
	unknownKey = -1
	// rivalKey is the name of a field that another key of this input has taken.
	rivalKey = -2
	// keyOfBadRow is a new key in a malformed row, which must not take a field from the keys of others.
	keyOfBadRow = -3
)

// spareKeys bounds what a struct remembers of keys that name none of its fields.
const spareKeys = 1024

// keyTable maps the keys of one input, as they are written, to the fields of a struct.
type keyTable struct {
	entries []keyEntry // a power of two, at most half used
	used    int
	exact   map[string]int
}

type keyEntry struct {
	head, tail uint64 // the first and last bytes
	written    string // empty in a free entry
	field      int
}

func (t *keyTable) clear() {
	clear(t.entries)
	t.used = 0
}

// find returns the entry for data[start:end], which is free if the key is new.
func (t *keyTable) find(data []byte, start, end int) *keyEntry {
	length := end - start
	head := kernel.Prefix(kernel.Word(data, start), length)
	tail := kernel.Word(data, end-8) >> (8 * uint(max(0, 8-length)))
	for at := int((head*31 + tail + uint64(length)) * 0x9E3779B97F4A7C15 >> 40); ; at++ {
		e := &t.entries[at&(len(t.entries)-1)]
		if e.head == head && e.tail == tail && len(e.written) == length && (length <= 16 || e.written == string(data[start:end])) {
			return e
		}
		if e.written == "" {
			e.head, e.tail = head, tail
			return e
		}
	}
}

// spellings binds each field to the one key that names it in an input, so that two never merge.
type spellings struct {
	mu    sync.Mutex
	bound map[fieldID]string
}

// fieldID is the ordinal of a struct, and an index among its fields.
type fieldID struct{ parent, index int }

// field returns the index of the field that the key data[start:end] names.
func (n *node) field(data []byte, start, end int) int {
	t := &n.keys
	if t.entries == nil {
		t.entries = make([]keyEntry, 32<<bits.Len(uint(len(n.fields)/2)))
	}
	e := t.find(data, start, end)
	if e.written != "" {
		return e.field
	} else if !n.builder.shredder.rowIsSound() {
		return keyOfBadRow
	}
	field := n.resolve(string(jsonlex.KeyText(data[start:end], &n.builder.text)))
	if t.used >= len(t.entries)/2 {
		if field >= 0 || len(t.entries) < 2*spareKeys { // start again, with more room
			t.entries, t.used = make([]keyEntry, 2*len(t.entries)), 0
		}
		return field
	}
	e.written, e.field = string(data[start:end]), field
	t.used++
	return field
}

// resolve returns the index of the field that a key names.
func (n *node) resolve(key string) int {
	if n.keys.exact == nil {
		n.keys.exact = make(map[string]int, len(n.fields))
		for i, field := range slices.Backward(n.fields) {
			n.keys.exact[schema.OriginalName(field)] = i
		}
	}
	field, exact := n.keys.exact[key]
	if !exact {
		if field = schema.Find(n.fields, key); field < 0 {
			return unknownKey
		}
	}
	s := &n.builder.plan.spellings
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fieldID{n.ordinal, field}
	switch bound, taken := s.bound[id]; {
	case !taken:
		if s.bound == nil {
			s.bound = map[fieldID]string{}
		}
		s.bound[id] = key
	case bound != key && exact:
		return rivalKey
	case bound != key:
		return unknownKey
	}
	return field
}

// Column returns the target column that a key of a row names, or a negative number.
func (b *Builder) Column(key string) int { return b.root.resolve(key) }

// Missing returns the columns of the target that no JSON row has named so far.
func (p *Plan) Missing() (missing []string) {
	p.spellings.mu.Lock()
	defer p.spellings.mu.Unlock()
	for i, f := range p.Target.Fields() {
		if _, named := p.spellings.bound[fieldID{0, i}]; !named {
			missing = append(missing, f.Name)
		}
	}
	return missing
}
