package sink

import (
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"ingest/internal/batch"
)

const (
	// spillWriteBytes gathers many small partitions into one write, and stays in the processor's cache.
	spillWriteBytes = 256 << 10
	// extentsInMemory bounds a partition's list of extents, which itself spills when it is this long.
	extentsInMemory = 64
)

// extent is a range of the spill file.
type extent struct{ offset, size int64 }

// spilled locates a partition's packs of rows. If earlier is set, it is a list of those before, ending in its own earlier.
type spilled struct {
	earlier extent
	packs   []extent
	bytes   int64
}

// spillWaiting moves the rows of all partitions that do not stream to the spill file, on every core.
func (w *Writer) spillWaiting() (err error) {
	waiting := slices.DeleteFunc(slices.Clone(w.partitions.list()), func(p *partition) bool { return p.waiting.Empty() })
	if len(waiting) == 0 {
		return nil
	}
	if w.spill == nil {
		if w.spill, err = w.opts.Spill.Create(); err != nil {
			return err
		}
	}
	var group errgroup.Group
	for part := range slices.Chunk(waiting, len(waiting)/runtime.GOMAXPROCS(0)+1) {
		group.Go(func() error { return w.spillPartitions(part) })
	}
	return group.Wait()
}

func (w *Writer) spillPartitions(partitions []*partition) error {
	block := w.opts.Budget.Raw(2 * spillWriteBytes)
	defer w.opts.Budget.Free(block)
	type pack struct {
		owner *partition
		size  int64
	}
	var packs []pack
	gathered := block[:0]
	write := func() error {
		offset, err := w.spill.Append(gathered)
		for _, pack := range packs {
			if err == nil {
				err = pack.owner.spilled.add(w.spill, extent{offset, pack.size})
			}
			offset += pack.size
		}
		gathered, packs = gathered[:0], packs[:0]
		return err
	}
	for _, p := range partitions {
		for !p.waiting.Empty() {
			before := len(gathered)
			gathered = w.encoder.Pack(gathered, &p.waiting)
			if packs = append(packs, pack{p, int64(len(gathered) - before)}); len(gathered) < spillWriteBytes {
				continue
			}
			if err := write(); err != nil {
				return err
			}
		}
	}
	return write()
}

func (s *spilled) add(file *batch.SpillFile, pack extent) error {
	s.packs, s.bytes = append(s.packs, pack), s.bytes+pack.size
	if len(s.packs) < extentsInMemory-1 {
		return nil
	}
	list := batch.View[byte](append(s.packs, s.earlier))
	offset, err := file.Append(list)
	s.earlier, s.packs = extent{offset, int64(len(list))}, s.packs[:0]
	return err
}

// unspill feeds a partition's spilled rows to its stream, oldest first.
func (w *Writer) unspill(p *partition) error {
	lists := [][]extent{p.spilled.packs}
	for earlier := p.spilled.earlier; earlier.size > 0; {
		list := make([]extent, extentsInMemory)
		if _, err := w.spill.ReadAt(batch.View[byte](list), earlier.offset); err != nil {
			return err
		}
		lists, earlier = append(lists, list[:len(list)-1]), list[len(list)-1]
	}
	p.spilled = spilled{}
	for _, list := range slices.Backward(lists) {
		for _, pack := range list {
			if err := context.Cause(w.ctx); err != nil {
				return err
			}
			block := w.opts.Budget.Raw(int(pack.size))
			if _, err := w.spill.ReadAt(block, pack.offset); err != nil {
				w.opts.Budget.Free(block)
				return err
			}
			if err := p.stream.AppendPack(block); err != nil {
				return err
			}
		}
	}
	return nil
}
