package sink

import (
	"context"
	"slices"

	"ingest/internal/batch"
	"ingest/internal/format/parquetwrite"
)

const (
	// extentsInMemory bounds a partition's list of extents, which itself spills when it is this long.
	extentsInMemory = 64
)

// extent is a range of the spill file.
type extent struct{ offset, size int64 }

// spilled locates a partition's packs of rows. If earlier is set, it is a list of those before, ending in its own earlier.
type spilled struct {
	earlier extent
	packs   []extent

	largest int64
}

// unpackedSize is the memory that a partition's packs take as rows.
type unpackedSize struct{ total, largest int64 }

func (u *unpackedSize) add(pack parquetwrite.Pack) {
	u.total, u.largest = u.total+int64(pack.Unpacked), max(u.largest, int64(pack.Unpacked))
}

// spillSpool empties the spool, and writes its packs while it fills again.
func (w *Writer) spillSpool() (err error) {
	if err := w.spilling.Wait(); err != nil {
		return err
	}
	block, packs := w.spool.Drain()
	if len(packs) == 0 {
		return nil
	}
	if w.spill == nil {
		if w.spill, err = w.opts.Spill.Create(); err != nil {
			w.opts.Budget.Free(block)
			return err
		}
	}
	all := w.partitions.list()
	w.spilling.Go(func() error {
		offset, err := w.spill.Append(block)
		w.opts.Budget.Free(block)
		for _, pack := range packs {
			p := all[pack.Bucket]
			p.unpacked.add(pack)
			if err == nil {
				err = p.spilled.add(w.spill, extent{offset + int64(pack.Offset), int64(pack.Size)})
			}
		}
		return err
	})
	return nil
}

func (s *spilled) add(file *batch.SpillFile, pack extent) error {
	s.packs, s.largest = append(s.packs, pack), max(s.largest, pack.size)
	if len(s.packs) < extentsInMemory-1 {
		return nil
	}
	list := batch.View[byte](append(s.packs, s.earlier))
	offset, err := file.Append(list)
	s.earlier, s.packs = extent{offset, int64(len(list))}, s.packs[:0]
	return err
}

// unspool feeds a partition's packs to its stream, oldest first.
func (w *Writer) unspool(p *partition) error {
	lists := [][]extent{p.spilled.packs}
	for earlier := p.spilled.earlier; earlier.size > 0; {
		list := make([]extent, extentsInMemory)
		if _, err := w.spill.ReadAt(batch.View[byte](list), earlier.offset); err != nil {
			return err
		}
		lists, earlier = append(lists, list[:len(list)-1]), list[len(list)-1]
	}
	block := w.opts.Budget.Raw(int(p.spilled.largest))
	defer w.opts.Budget.Free(block)
	p.spilled = spilled{}
	for _, list := range slices.Backward(lists) {
		for _, pack := range list {
			if err := context.Cause(w.ctx); err != nil {
				return err
			}
			if _, err := w.spill.ReadAt(block[:pack.size], pack.offset); err != nil {
				return err
			}
			if err := w.spool.Unpack(block[:pack.size], p.stream); err != nil {
				return err
			}
		}
	}
	if p.last == nil {
		return nil
	}
	return w.spool.Unpack(p.last, p.stream)
}
