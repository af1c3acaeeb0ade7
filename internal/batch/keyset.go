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
	smallestKeySet   = 64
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
// Find may be called concurrently while nothing is added.
type KeySet struct {
	slots []keySlot
	keys  Keys
}

// Len returns the number of keys.
func (s *KeySet) Len() int { return s.keys.Len() }

// At returns the key with the given number.
func (s *KeySet) At(id int) []byte { return s.keys.At(id) }

// Bytes returns the memory that the set holds.
func (s *KeySet) Bytes() int64 {
	return int64(16*cap(s.slots) + cap(s.keys.data) + 8*cap(s.keys.starts))
}

// Add returns the number of a key, which is Len()-1 if it is new.
// Its capacity must exceed its length by KeyPadding, as those of Keys do.
func (s *KeySet) Add(key []byte) int32 {
	if 4*s.Len() >= 3*len(s.slots) {
		s.grow()
	}
	slot, wanted := s.locate(key)
	if slot.id == 0 {
		if len(s.keys.starts) == 0 {
			s.keys.starts = append(s.keys.starts, 0)
		}
		s.keys.data = append(s.keys.data, key...)
		s.keys.starts = append(s.keys.starts, len(s.keys.data))
		wanted.id = int32(s.Len())
		*slot = wanted
	}
	return slot.id - 1
}

// Find returns the number of a key that is padded as for Add, or -1.
func (s *KeySet) Find(key []byte) int32 {
	if len(s.slots) == 0 {
		return -1
	}
	slot, _ := s.locate(key)
	return slot.id - 1
}

// locate returns the slot that holds key or should, and the content that stands for key.
func (s *KeySet) locate(key []byte) (*keySlot, keySlot) {
	var wanted keySlot
	if n := uint(len(key)); n <= longestInlineKey {
		padded := key[:KeyPadding]
		wanted.head = binary.LittleEndian.Uint64(padded) & (1<<(8*n) - 1)
		wanted.tail = binary.LittleEndian.Uint32(padded[8:])&(1<<(8*(max(n, 8)-8))-1) | uint32(n)<<24
	} else {
		wanted.head, wanted.tail = xxh3.HashSeed(key, keySeed), hashedKey
	}
	mask := uint64(len(s.slots) - 1)
	for at := wanted.hash(); ; at++ {
		slot := &s.slots[at&mask]
		if slot.id == 0 || slot.head == wanted.head && slot.tail == wanted.tail &&
			(wanted.tail != hashedKey || bytes.Equal(key, s.At(int(slot.id-1)))) {
			return slot, wanted
		}
	}
}

func (k keySlot) hash() uint64 {
	high, low := bits.Mul64(k.head^keySeed, uint64(k.tail)^0x9E3779B97F4A7C15)
	high, low = bits.Mul64(high^low, 0xD6E8FEB86659FD93)
	return high ^ low
}

func (s *KeySet) grow() {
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
