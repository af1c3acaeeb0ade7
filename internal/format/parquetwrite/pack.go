package parquetwrite

import (
	"encoding/binary"

	"ingest/internal/batch"
)

// A pack is rows set aside by this process: the runs of their tags, then for each column its
// levels, offsets and values. Each part follows its length, and is aligned for use in place.
const packAlignment = 8

// Pack removes about a page of rows from a queue, and appends them to dst in a form that AppendPack takes.
func (e *Encoder) Pack(dst []byte, q *Queue) []byte {
	page := q.cut(maxPageBytes)
	defer page.Release()
	s := getScratch()
	defer s.release()
	dst = appendPart(dst, batch.View[byte](appendRuns(nil, page.pieces)))
	for index, l := range e.given {
		slots := page.rows
		if l.maxRep > 0 {
			slots = countSlots(page.pieces, index)
		}
		defs, reps := s.joinLevels(l, index, page.pieces, slots)
		if dst = appendPart(dst, defs); l.maxRep > 0 {
			dst = appendPart(dst, reps)
		}
		v := s.joinValues(l, index, page.pieces, slots)
		if l.width == 0 {
			dst = appendPart(dst, batch.View[byte](v.offsets))
		}
		dst = appendPart(dst, v.bytes())
	}
	return dst
}

func appendPart(dst, part []byte) []byte {
	var padding [packAlignment]byte
	dst = append(binary.LittleEndian.AppendUint64(dst, uint64(len(part))), part...)
	return append(dst, padding[:-len(part)&(packAlignment-1)]...)
}

// AppendPack adds the rows of a pack, which is a block of the budget that the stream takes over.
func (s *Stream) AppendPack(pack []byte) error {
	rows, runs := s.encoder.unpack(pack)
	defer rows.Release()
	from := 0
	for _, run := range runs {
		s.waiting.Add(rows.Piece(from, from+int(run.Rows), run.Tag))
		from += int(run.Rows)
	}
	return s.cutPages()
}

func (e *Encoder) unpack(pack []byte) (*Rows, []Run) {
	r := e.newRows(0)
	r.blocks = append(r.blocks, pack)
	next := func() []byte {
		size := int(binary.LittleEndian.Uint64(pack))
		part := pack[8:][:size:size]
		pack = pack[8+(size+packAlignment-1)&-packAlignment:]
		return part
	}
	runs := batch.View[Run](next())
	for _, run := range runs {
		r.length += int(run.Rows)
	}
	for _, l := range e.given {
		var c column
		if defs := next(); len(defs) > 0 {
			c.defs = defs
		}
		if l.maxRep > 0 {
			c.reps = next()
			c.starts = r.findStarts(c.reps)
		}
		if l.width == 0 {
			c.offsets = batch.View[int32](next())
			if first := c.offsets[0]; first != 0 {
				for i := range c.offsets {
					c.offsets[i] -= first
				}
			}
		}
		c.data = next()
		r.columns = append(r.columns, c)
		r.account(l, &c)
	}
	return r, runs
}

func (r *Rows) findStarts(reps []byte) []int32 {
	starts := batch.View[int32](r.allocate(4 * (r.length + 1)))[:0]
	for slot, rep := range reps {
		if rep == 0 {
			starts = append(starts, int32(slot))
		}
	}
	return append(starts, int32(len(reps)))
}
