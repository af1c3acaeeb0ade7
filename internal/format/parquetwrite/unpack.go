package parquetwrite

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go/format"

	"ingest/internal/batch"
	"ingest/internal/format/kernel"
)

// unpacker reads one pack.
type unpacker struct {
	rows    *Rows
	rest    []byte
	field   storedField // the last
	headers []byte      // of the fields that are left in its lane
	arena   []byte      // spares a block of the budget for each small column
}

// Unpack adds the rows of a pack to a stream that takes no others.
func (s *Spool) Unpack(pack []byte, into *Stream) error {
	u := unpacker{rest: pack}
	tagField := u.next()
	length := tagField.slots
	u.rows = s.encoder.newRows(length)
	defer u.rows.Release()
	tags := unpackField[int32](&u, tagField)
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

// storedField is a field within the words of its lane.
type storedField struct {
	words            []byte
	slots, wordBytes int
	shift, bits      uint
	coded            bool
	base             int64
}

// next returns the next field.
func (u *unpacker) next() storedField {
	f := &u.field
	if len(u.headers) == 0 {
		header := u.take(laneHeader)
		*f = storedField{slots: int(binary.LittleEndian.Uint32(header)), wordBytes: int(header[4])}
		u.headers = u.take(fieldHeader * int(header[5]))
		f.words = u.take(f.slots*f.wordBytes + laneSlack)
	}
	f.shift, f.bits, f.coded, f.base = f.shift+f.bits, uint(u.headers[0]), u.headers[1] != 0, int64(binary.LittleEndian.Uint64(u.headers[2:]))
	u.headers = u.headers[fieldHeader:]
	return *f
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
	if l.maxRep > 0 {
		c.reps = unpackField[byte](u, u.next())
		c.starts = batch.View[int32](u.allocate(4 * (u.rows.length + 1)))[:0]
		for slot, rep := range c.reps {
			if rep == 0 {
				c.starts = append(c.starts, int32(slot))
			}
		}
		c.starts = append(c.starts, int32(len(c.reps)))
	}
	if defs := u.next(); defs.bits > 0 {
		c.defs = unpackField[byte](u, defs)
	}
	f := u.next()
	switch slots := f.slots; {
	case f.coded: // there is one shared dictionary, so the zero DictionaryID tells it apart
		c.indices, c.values = unpackField[int32](u, f), shared.first(shared.len())
	case l.physical == format.ByteArray:
		c.offsets = batch.View[int32](u.allocate(4 * (slots + 1)))
		c.offsets[0] = 0
		readField(f, c.offsets[1:])
		for slot := range slots {
			c.offsets[slot+1] += c.offsets[slot]
		}
		c.data = u.allocate(int(c.offsets[slots]))
		copy(c.data, u.take(len(c.data)))
	case l.width == 1:
		c.data = unpackField[byte](u, f)
	case l.width == 4:
		c.data = batch.View[byte](unpackField[int32](u, f))
	case l.width == 8:
		c.data = batch.View[byte](unpackField[int64](u, f))
	default:
		c.data = u.allocate(16 * slots)
		work := getScratch()
		defer work.release()
		pairs, halves := batch.View[[2]int64](c.data), work.numbers(slots)
		for word, f := range [...]storedField{f, u.next()} {
			readField(f, halves)
			for slot, half := range halves {
				pairs[slot][word] = half
			}
		}
	}
	return c
}

func unpackField[T byte | int32 | int64](u *unpacker, f storedField) []T {
	numbers := batch.View[T](u.allocate(f.slots * len(batch.View[byte]([]T{0}))))
	readField(f, numbers)
	return numbers
}

func readField[T byte | int32 | int64](f storedField, numbers []T) {
	words, step, shift, mask, base := f.words, f.wordBytes, f.shift&63, uint64(1)<<f.bits-1, T(f.base)
	numbers = numbers[:f.slots]
	for i, at := 0, 0; i < len(numbers); i, at = i+1, at+step {
		numbers[i] = base + T(kernel.Word(words, at)>>shift&mask)
	}
}
