package kernel

import (
	"encoding/binary"
	"math/bits"
)

const (
	// KeyBytes is the length of the longest cell that Keys can hold.
	KeyBytes = 32
	// Negatives is the number of negative indices that Keys can give.
	Negatives = 7
	// slotsPerKey keeps the table sparse, as a collision costs a mispredicted branch.
	slotsPerKey = 16
	firstKeys   = 64
	padding     = 0xFF // never occurs in UTF-8
)

// Keys maps cells of valid UTF-8 to small indices, from -Negatives up.
// Its layout is known to the assembly.
type Keys struct {
	slots   []uint16         // places in entries; 0 is free
	entries [][KeyBytes]byte // padded cells, at index+Negatives+1
	missed  [KeyBytes]byte
	free    int // the slot for missed, or -1 if the cell was too long
	// wide is set by the first cell of more than a word. Until then the assembly has a cheaper hash.
	wide  bool
	dates [2]*calendar // by their quote
}

// Lookup writes the indices of the cells from one on, and returns the first that has none, or N.
func (k *Keys) Lookup(c *Cells, from int, out []int32) int {
	if from == c.N {
		return from
	}
	if k.slots == nil {
		k.resize(firstKeys)
	}
	_, _ = out[c.N-1], c.Bounds[(c.N-1)*c.Stride+1]
	if len(k.slots) >= calendarFrom*slotsPerKey && isDate(c.At(from)) {
		if from = k.lookupDates(c, from, out); from == c.N {
			return from
		}
	}
	return k.probe(c, from, out)
}

func (k *Keys) probe(c *Cells, from int, out []int32) int {
	if useAVX2 && !k.wide {
		if from += lookupWordsAVX2(&c.Data[0], &c.Bounds[from*c.Stride], c.Stride, c.N-from, &out[from], k); from == c.N || len(c.At(from)) <= 8 {
			return from
		}
		k.wide = true
		k.resize(len(k.slots) / slotsPerKey)
	}
	if useAVX2 {
		return from + lookupAVX2(&c.Data[0], &c.Bounds[from*c.Stride], c.Stride, c.N-from, &out[from], k)
	}
	for i := from; i < c.N; i++ {
		start, end := c.Span(i)
		if k.free = -1; end-start > KeyBytes {
			return i
		}
		var hash uint64
		for at := 0; at < KeyBytes; at += 8 {
			word := Word(c.Data, start+at) | ^Prefix(padding*ones, max(0, end-start-at))
			binary.LittleEndian.PutUint64(k.missed[at:], word)
			high, low := bits.Mul64(hash^word, 0x9E3779B97F4A7C15)
			hash = high ^ low
		}
		for ; ; hash++ {
			k.free = int(hash) & (len(k.slots) - 1)
			entry := k.slots[k.free]
			if entry == 0 {
				return i
			}
			if k.entries[entry] == k.missed {
				out[i] = int32(entry) - Negatives - 1
				break
			}
		}
	}
	return c.N
}

// Add gives an unused index to the cell at which Lookup last stopped, unless that was too long.
func (k *Keys) Add(index int) bool {
	if k.free < 0 {
		return false
	}
	key := k.missed
	for index >= len(k.slots)/slotsPerKey {
		k.resize(4 * len(k.slots) / slotsPerKey)
	}
	k.insert(key, uint16(index+Negatives+1))
	return true
}

func (k *Keys) resize(keys int) {
	slots, entries := k.slots, k.entries
	k.slots, k.entries = make([]uint16, keys*slotsPerKey), make([][KeyBytes]byte, keys+Negatives+1)
	k.entries[0][0] = padding - 1 // matches no cell
	for _, entry := range slots {
		if entry != 0 {
			k.insert(entries[entry], entry)
		}
	}
}

// insert finds a key's slot by looking it up, so that only probe knows the hash.
func (k *Keys) insert(key [KeyBytes]byte, entry uint16) {
	var data [1 + KeyBytes + Margin]byte
	var unused [1]int32
	copy(data[1:], key[:])
	length := uint32(KeyBytes)
	if useAVX2 && !k.wide {
		length = 8
	}
	k.probe(&Cells{Data: data[:], Bounds: []uint32{0, 1 + length}, N: 1}, 0, unused[:])
	k.slots[k.free], k.entries[entry] = entry, key
}

// startsBadly marks spaces, control bytes and opening brackets.
var startsBadly = func() (bad [256]bool) {
	for c := range bad {
		bad[c] = c <= ' ' || c == '{' || c == '['
	}
	return bad
}()

// ValuesAfter checks that every cell is a JSON key, spelled as given up to its value, and then
// a value that starts with no space or bracket. It writes the Bounds of the values, with Stride 2.
func ValuesAfter(c *Cells, key []byte, out []uint32) bool {
	_, _ = out[2*c.N-1], c.Bounds[(c.N-1)*c.Stride+1]
	if useAVX2 && len(key) <= KeyBytes {
		var padded [KeyBytes]byte
		copy(padded[:], key)
		return valuesAfterAVX2(&c.Data[0], &c.Bounds[0], c.Stride, c.N, &padded, len(key), &out[0])
	}
	for i := range c.N {
		start, end := c.Span(i)
		value := start + len(key)
		if value >= end || string(c.Data[start:value]) != string(key) || startsBadly[c.Data[value]] {
			return false
		}
		out[2*i], out[2*i+1] = uint32(value-1), uint32(end)
	}
	return true
}
