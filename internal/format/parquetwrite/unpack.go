package parquetwrite

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
)

// unpacker reads one pack.
type unpacker struct {
	rows  *Rows
	rest  []byte
	arena []byte // spares a block of the budget for each small column
}

// Unpack adds the rows of a pack to a stream that takes no others.
func (s *Spool) Unpack(pack []byte, into *Stream) error {
	u := unpacker{rest: pack}
	length, _ := u.section()
	u.rows = s.encoder.newRows(length)
	defer u.rows.Release()
	tags := unpackField[int32](&u, length)
	for index, l := range s.encoder.given {
		c := u.column(l, s.shared[index].dictionary)
		u.rows.columns = append(u.rows.columns, c)
		u.rows.account(l, &c)
	}
	for from, to := 0, 1; from < length; to++ {
		if to == length || tags[to] != tags[from] {
			into.waiting.add(u.rows.Piece(from, to, tags[from]))
			from = to
		}
	}
	return into.cutPages()
}

func (u *unpacker) take(n int) []byte {
	taken := u.rest[:n]
	u.rest = u.rest[n:]
	return taken
}

func (u *unpacker) section() (slots int, coded bool) {
	header := u.take(sectionHeader)
	return int(binary.LittleEndian.Uint32(header)), header[4] != 0
}

func (u *unpacker) allocate(n int) []byte {
	const arenaBytes, alignment = 8 << 10, 8
	if n > arenaBytes/4 {
		return u.rows.allocate(n)
	}
	if n > len(u.arena) {
		u.arena = u.rows.allocate(arenaBytes)
	}
	part := u.arena[:n]
	u.arena = u.arena[(n+alignment-1)&-alignment:]
	return part
}

func (u *unpacker) column(l *leaf, shared *dictionary) (c column) {
	slots, coded := u.section()
	if l.maxRep > 0 {
		c.reps = unpackField[byte](u, slots)
		c.starts = batch.View[int32](u.allocate(4 * (u.rows.length + 1)))[:0]
		for slot, rep := range c.reps {
			if rep == 0 {
				c.starts = append(c.starts, int32(slot))
			}
		}
		c.starts = append(c.starts, int32(slots))
	}
	if width := u.rest[0]; width > 0 {
		c.defs = unpackField[byte](u, slots)
	} else {
		u.take(fieldHeader)
	}
	switch {
	case coded: // there is one shared dictionary, so the zero DictionaryID tells it apart
		c.indices, c.values = unpackField[int32](u, slots), shared.first(shared.len())
	case l.physical == format.ByteArray:
		c.offsets = batch.View[int32](u.allocate(4 * (slots + 1)))
		c.offsets[0] = 0
		readField(u, c.offsets[1:])
		for slot := range slots {
			c.offsets[slot+1] += c.offsets[slot]
		}
		c.data = u.allocate(int(c.offsets[slots]))
		copy(c.data, u.take(len(c.data)))
	case l.width == 1:
		c.data = unpackField[byte](u, slots)
	case l.width == 4:
		c.data = batch.View[byte](unpackField[int32](u, slots))
	case l.width == 8:
		c.data = batch.View[byte](unpackField[int64](u, slots))
	default:
		c.data = u.allocate(16 * slots)
		work := getScratch()
		defer work.release()
		pairs, halves := batch.View[[2]int64](c.data), work.numbers(slots)
		for word := range 2 {
			readField(u, halves)
			for slot, half := range halves {
				pairs[slot][word] = half
			}
		}
	}
	return c
}

func unpackField[T byte | int32 | int64](u *unpacker, slots int) []T {
	numbers := batch.View[T](u.allocate(slots * len(batch.View[byte]([]T{0}))))
	readField(u, numbers)
	return numbers
}

func readField[T byte | int32 | int64](u *unpacker, numbers []T) {
	header := u.take(fieldHeader)
	width, base := int(header[0]), T(binary.LittleEndian.Uint64(header[1:]))
	data := u.take(width * len(numbers))
	switch width {
	case 0:
		for i := range numbers {
			numbers[i] = base
		}
	case 1:
		for i, distance := range data {
			numbers[i] = base + T(distance)
		}
	case 2:
		for i := range numbers {
			numbers[i] = base + T(binary.LittleEndian.Uint16(data[2*i:2*i+2]))
		}
	case 4:
		for i := range numbers {
			numbers[i] = base + T(binary.LittleEndian.Uint32(data[4*i:4*i+4]))
		}
	default:
		for i := range numbers {
			numbers[i] = base + T(binary.LittleEndian.Uint64(data[8*i:8*i+8]))
		}
	}
}
