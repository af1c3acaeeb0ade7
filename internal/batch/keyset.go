package batch

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"

	"github.com/zeebo/xxh3"
)

const (
	longestInlineKey = 11
	hashedKey        = 1<<32 - 1
	probesAtOnce     = 64
	smallestKeySet   = 4 * probesAtOnce
)

// keySeed keeps input from being shaped to collide. No result depends on it.
var keySeed = rand.Uint64()

// keySlot holds a short key whole, so that finding it touches one cache line, or else a long key's hash.
type keySlot struct {
	head uint64
	tail uint32 // bytes 8 to 10 and the length, or hashedKey
	id   int32  // plus one; 0 in an empty slot
}

// KeySet numbers distinct keys from zero, in order of arrival. The zero value is empty.
// FindAll may be called concurrently while nothing is added.
type KeySet struct {
	slots []keySlot
	keys  Keys
}

// Reset empties the set, and keeps its memory.
func (s *KeySet) Reset() {
	clear(s.slots)
	s.keys.data, s.keys.starts = s.keys.data[:0], s.keys.starts[:0]
}

// Len returns the number of keys.
func (s *KeySet) Len() int { return s.keys.Len() }

// At returns the key with the given number.
func (s *KeySet) At(id int) []byte { return s.keys.At(id) }

// Keys returns all keys by their numbers, valid until the set changes.
func (s *KeySet) Keys() *Keys {
	return &Keys{data: append(s.keys.data, make([]byte, KeyPadding)...), starts: s.keys.starts}
}

// Bytes returns the memory that the set holds.
func (s *KeySet) Bytes() int64 {
	return int64(16*cap(s.slots) + cap(s.keys.data) + 8*cap(s.keys.starts))
}

// Add returns the number of a key, which is Len()-1 if it is new.
// Its capacity must exceed its length by KeyPadding, as those of Keys do.
func (s *KeySet) Add(key []byte) int32 {
	s.makeRoom(1)
	return s.add(key, slotFor(key))
}

// AddAll is Add for each of keys, in order. It puts their numbers in ids.
func (s *KeySet) AddAll(keys *Keys, ids []int32) {
	var wanted [probesAtOnce]keySlot
	for first := 0; first < len(ids); first += len(wanted) {
		s.makeRoom(len(wanted))
		for i, slot := range s.fetch(keys, first, &wanted) {
			ids[first+i] = s.add(keys.At(first+i), slot)
		}
	}
}

// FindAll puts the number of each of keys, or -1, in ids.
func (s *KeySet) FindAll(keys *Keys, ids []int32) {
	if s.Len() == 0 {
		for i := range ids {
			ids[i] = -1
		}
		return
	}
	var wanted [probesAtOnce]keySlot
	for first := 0; first < len(ids); first += len(wanted) {
		for i, slot := range s.fetch(keys, first, &wanted) {
			ids[first+i] = s.locate(keys.At(first+i), slot).id - 1
		}
	}
}

// fetch prepares the probes for the keys from first on. It touches their slots in a loop with no
// branch on them, so that the processor waits for many cache misses at once.
func (s *KeySet) fetch(keys *Keys, first int, room *[probesAtOnce]keySlot) []keySlot {
	wanted := room[:min(len(room), keys.Len()-first)]
	for i := range wanted {
		wanted[i] = slotFor(keys.At(first + i))
	}
	mask := uint64(len(s.slots) - 1)
	for i := range wanted {
		wanted[i].id = s.slots[wanted[i].hash()&mask].id
	}
	return wanted
}

func (s *KeySet) add(key []byte, wanted keySlot) int32 {
	slot := s.locate(key, wanted)
	if slot.id == 0 {
		if len(s.keys.starts) == 0 {
			s.keys.starts = append(s.keys.starts, 0)
		}
		s.keys.data = append(Grow(s.keys.data, len(key)), key...)
		s.keys.starts = append(Grow(s.keys.starts, 1), len(s.keys.data))
		wanted.id = int32(s.Len())
		*slot = wanted
	}
	return slot.id - 1
}

// slotFor returns the content that stands for a key.
func slotFor(key []byte) keySlot {
	n := uint(len(key))
	if n > longestInlineKey {
		return keySlot{head: xxh3.HashSeed(key, keySeed), tail: hashedKey}
	}
	padded := key[:KeyPadding]
	return keySlot{
		head: binary.LittleEndian.Uint64(padded) & (1<<(8*n) - 1),
		tail: binary.LittleEndian.Uint32(padded[8:])&(1<<(8*(max(n, 8)-8))-1) | uint32(n)<<24,
	}
}

// locate returns the slot that holds a key, or should.
func (s *KeySet) locate(key []byte, wanted keySlot) *keySlot {
	mask := uint64(len(s.slots) - 1)
	for at := wanted.hash(); ; at++ {
		slot := &s.slots[at&mask]
		if slot.id == 0 || slot.head == wanted.head && slot.tail == wanted.tail &&
			(wanted.tail != hashedKey || bytes.Equal(key, s.At(int(slot.id-1)))) {
			return slot
		}
	}
}

func (k keySlot) hash() uint64 {
	high, low := bits.Mul64(k.head^keySeed, uint64(k.tail)^0x9E3779B97F4A7C15)
	high, low = bits.Mul64(high^low, 0xD6E8FEB86659FD93)
	return high ^ low
}

// makeRoom keeps a quarter of the slots empty, after up to probesAtOnce more keys.
func (s *KeySet) makeRoom(keys int) {
	if 4*(s.Len()+keys) <= 3*len(s.slots) {
		return
	}
	old := s.slots
	s.slots = make([]keySlot, max(2*len(old), smallestKeySet))
	mask := uint64(len(s.slots) - 1)
	for _, slot := range old {
		if slot.id == 0 {
			continue
		}
		at := slot.hash()
		for s.slots[at&mask].id != 0 {
			at++
		}
		s.slots[at&mask] = slot
	}
}
