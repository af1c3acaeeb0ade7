package parquetwrite

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"runtime"
	"sync"

	"github.com/zeebo/xxh3"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

const (
	firstSlots = 512
	// slotsPerEntry keeps collisions, and so mispredicted branches, rare.
	slotsPerEntry = 4
	// hashed marks a key that is a hash. Every other key is the value itself.
	hashed = 1 << 63
	unseen = -1
)

// seed keeps input from being made to collide. It has no effect on the output.
var seed = rand.Uint64()

// dictionary numbers the distinct values of one column chunk in order of appearance.
type dictionary struct {
	leaf    *leaf
	slots   []uint16 // code + 1, or 0
	keys    []uint64 // by code
	entries values   // by code
	// known translates the dictionaries of recent input, so that each entry is hashed once.
	known []translation
	evict int
	seen  int // values coded
}

type translation struct {
	id    batch.DictionaryID
	codes []int32 // by index, or unseen
}

var dictionaries = sync.Pool{New: func() any { return new(dictionary) }}

func newDictionary(l *leaf) *dictionary {
	d := dictionaries.Get().(*dictionary)
	*d = dictionary{
		leaf: l, slots: sized(d.slots, firstSlots), keys: d.keys[:0], known: d.known[:0],
		entries: values{d.entries.data[:0], append(d.entries.offsets[:0], 0)},
	}
	clear(d.slots)
	return d
}

func (d *dictionary) release() {
	for i := range d.known {
		d.known[i].id = batch.DictionaryID{}
	}
	dictionaries.Put(d)
}

func (d *dictionary) len() int { return len(d.keys) }

func (d *dictionary) memory() int {
	return 2*len(d.slots) + 8*len(d.keys) + len(d.entries.data) + 4*len(d.entries.offsets)
}

// first returns the first n entries.
func (d *dictionary) first(n int) values { return d.entries.slice(d.leaf, 0, n) }

func home(key, seed uint64) int {
	high, low := bits.Mul64(key^seed, 0x9e3779b97f4a7c15)
	return int(high ^ low>>32)
}

// code sets the code of each value, adding those that are new.
func (d *dictionary) code(v values, codes []int32) {
	switch d.leaf.width {
	case 0:
		d.codeText(v, codes)
	case 4:
		codeNumbers(d, batch.View[uint32](v.data), codes)
	case 8:
		codeNumbers(d, batch.View[uint64](v.data), codes)
	default:
		for i, number := range batch.View[decimal](v.data) {
			value := v.data[16*i:][:16]
			key := number.low &^ hashed
			if number.high != int64(number.low<<1)>>63 || number.high != int64(number.low)>>63 {
				key = xxh3.HashSeed(value, seed) | hashed
			}
			codes[i] = d.find(key, value)
		}
	}
}

func codeNumbers[T uint32 | uint64](d *dictionary, numbers []T, codes []int32) {
	for done := 0; ; done++ {
		found, slot := findNumbers(d.slots, d.keys, numbers[done:], codes[done:])
		if done += found; done == len(numbers) {
			return
		}
		codes[done] = d.add(slot, uint64(numbers[done]), batch.View[byte](numbers[done:done+1]))
	}
}

// findNumbers codes numbers up to the first new one, and returns the free slot for that.
// It makes no call, so that all it needs stays in registers.
func findNumbers[T uint32 | uint64](slots []uint16, keys []uint64, numbers []T, codes []int32) (found, slot int) {
	codes = codes[:len(numbers)]
	mask, seed := len(slots)-1, seed
	for i, number := range numbers {
		for slot := home(uint64(number), seed) & mask; ; slot = (slot + 1) & mask {
			code := int(slots[slot]) - 1
			if code < 0 {
				return i, slot
			}
			if keys[code] == uint64(number) {
				codes[i] = int32(code)
				break
			}
		}
	}
	return len(numbers), 0
}

func (d *dictionary) codeText(v values, codes []int32) {
	for i := range len(v.offsets) - 1 {
		start, end := int(v.offsets[i]), int(v.offsets[i+1])
		value := v.data[start:end]
		var key uint64
		if len(value) < 8 {
			key = loadPrefix(v.data, start, len(value)) | uint64(len(value))<<56
		} else {
			key = xxh3.HashSeed(value, seed) | hashed
		}
		codes[i] = d.find(key, value)
	}
}

// loadPrefix returns up to 8 bytes of text as a little-endian number, padded with zeros.
func loadPrefix(text []byte, start, length int) uint64 {
	if start+8 <= len(text) {
		return binary.LittleEndian.Uint64(text[start:]) & prefixMasks[min(length, 8)]
	}
	var word [8]byte
	copy(word[:], text[start:start+length])
	return binary.LittleEndian.Uint64(word[:])
}

var prefixMasks = [9]uint64{0, 1<<8 - 1, 1<<16 - 1, 1<<24 - 1, 1<<32 - 1, 1<<40 - 1, 1<<48 - 1, 1<<56 - 1, 1<<64 - 1}

func (d *dictionary) find(key uint64, value []byte) int32 {
	mask := len(d.slots) - 1
	for slot := home(key, seed) & mask; ; slot = (slot + 1) & mask {
		code := int(d.slots[slot]) - 1
		if code < 0 {
			return d.add(slot, key, value)
		}
		if d.keys[code] == key && (key&hashed == 0 || string(d.entry(code)) == string(value)) {
			return int32(code)
		}
	}
}

func (d *dictionary) entry(code int) []byte {
	if width := d.leaf.width; width != 0 {
		return d.entries.data[code*width:][:width]
	}
	return d.entries.data[d.entries.offsets[code]:d.entries.offsets[code+1]]
}

func (d *dictionary) add(slot int, key uint64, value []byte) int32 {
	d.keys, d.entries.data = append(d.keys, key), append(d.entries.data, value...)
	if d.leaf.width == 0 {
		d.entries.offsets = append(d.entries.offsets, int32(len(d.entries.data)))
	}
	d.slots[slot] = uint16(len(d.keys))
	if len(d.keys)*slotsPerEntry > len(d.slots) {
		d.grow()
	}
	return int32(len(d.keys) - 1)
}

func (d *dictionary) grow() {
	d.slots = sized(d.slots, 2*len(d.slots))
	clear(d.slots)
	mask := len(d.slots) - 1
	for code, key := range d.keys {
		slot := home(key, seed) & mask
		for d.slots[slot] != 0 {
			slot = (slot + 1) & mask
		}
		d.slots[slot] = uint16(code + 1)
	}
}

// translationOf returns the codes known so far for the entries of an input's dictionary,
// or nil if that is too large to be worth a table for so few slots.
func (d *dictionary) translationOf(c *column, slots int) []int32 {
	const entriesPerSlot = 32
	entries := c.count(d.leaf)
	at := 0
	for at < len(d.known) && d.known[at].id != c.dictionary {
		at++
	}
	if at == len(d.known) {
		if entries > entriesPerSlot*slots {
			return nil
		}
		if at > runtime.GOMAXPROCS(0) { // each parser has one dictionary at a time
			at, d.evict = d.evict, (d.evict+1)%len(d.known)
		} else if at < cap(d.known) {
			d.known = d.known[:at+1]
		} else {
			d.known = append(d.known, translation{})
		}
		d.known[at] = translation{c.dictionary, d.known[at].codes[:0]}
	}
	t := &d.known[at]
	for len(t.codes) < entries {
		t.codes = append(t.codes, unseen)
	}
	return t.codes
}

// translate sets the code for each index into the dictionary of c.
func (d *dictionary) translate(c *column, table, indices, codes []int32) {
	if kernel.Translate(table, indices, codes) {
		return
	}
	for i, index := range indices {
		if codes[i] != unseen {
			continue
		}
		if table[index] == unseen {
			d.code(c.slice(d.leaf, int(index), int(index)+1), table[index:index+1])
		}
		codes[i] = table[index]
	}
}
