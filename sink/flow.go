package sink

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"ingest/internal/format/parquetwrite"
	"ingest/internal/stack"
)

const (
	// maxStreaming partitions are encoded as their rows come; the others wait for the end.
	maxStreaming = 12
	// streamingColumns bounds their columns together, as each has a dictionary.
	streamingColumns = 1500
	// finishingAtOnce hides the latency of the store when there are many small files.
	finishingAtOnce = 32
	// finishingOverhead is about what one small file takes besides its rows.
	finishingOverhead = 512 << 10
	columnOverhead    = 4 << 10
)

// add takes the next rows of a partition that streams.
func (w *Writer) add(p *partition, piece parquetwrite.Piece) error {
	if p.stream == nil {
		// Nobody knows how many will follow, so each gets less memory than the one before.
		const smallestShare = 6
		w.streaming = append(w.streaming, p)
		w.startStream(p, w.encoder.GroupBytes()/int64(min(len(w.streaming), smallestShare)))
	}
	return p.stream.Append(piece)
}

func (w *Writer) startStream(p *partition, groupBytes int64) {
	// Files end between row groups, so these must be a small part of one.
	const groupsPerFile, worthwhileGroup = 8, 256 << 10
	groupBytes = min(groupBytes, max(w.opts.FileBytes/groupsPerFile, min(w.opts.FileBytes/3, worthwhileGroup)))
	p.files = &files{writer: w, partition: p}
	p.stream = w.encoder.NewStream(groupBytes, p.files.write)
}

// makeRoom lets go of every batch: streaming partitions encode their rows, and the others spill theirs.
func (w *Writer) makeRoom() error {
	if err := w.spillSpool(); err != nil {
		return err
	}
	for _, p := range w.streaming {
		if err := p.stream.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// finishAll completes the files of all partitions, as many at once as fit in memory.
func (w *Writer) finishAll(all []*partition) error {
	block, packs := w.spool.Drain()
	defer w.opts.Budget.Free(block)
	if err := w.spilling.Wait(); err != nil {
		return err
	}
	for _, pack := range packs {
		all[pack.Bucket].last = block[pack.Offset:][:pack.Size]
		all[pack.Bucket].unpacked.add(pack)
	}
	room := max(w.opts.Budget.Limit()/4, 1)
	memory := semaphore.NewWeighted(room)
	var group errgroup.Group
	group.SetLimit(finishingAtOnce)
	start := func(p *partition, weight int64) {
		if memory.Acquire(w.ctx, weight) != nil {
			return
		}
		group.Go(func() error {
			stack.Grow()
			defer memory.Release(weight)
			if err := w.finish(p); err != nil {
				w.cancel(err)
			}
			return nil
		})
	}
	for _, p := range w.streaming {
		start(p, room/maxStreaming)
	}
	for _, p := range all {
		if !p.streams {
			start(p, min(room, w.finishingBytes(p)))
		}
	}
	_ = group.Wait() // the first failure is the context's cause
	return context.Cause(w.ctx)
}

// finishingBytes estimates the memory that the files of a spooled partition take.
func (w *Writer) finishingBytes(p *partition) int64 {
	const copies = 2 // as rows, and as pages
	return p.spilled.largest + copies*(p.unpacked.largest+min(p.unpacked.total, w.encoder.GroupBytes())) +
		finishingOverhead + columnOverhead*int64(w.encoder.Leaves())
}

func (w *Writer) finish(p *partition) error {
	if !p.streams {
		w.startStream(p, w.encoder.GroupBytes()/2)
		if err := w.unspool(p); err != nil {
			return err
		}
	}
	if err := p.stream.Close(); err != nil {
		return err
	}
	p.stream = nil
	if p.files.isOnlyFile() && p.files.upload == nil {
		if err := p.files.start(); err != nil {
			return err
		}
	}
	return p.files.finish()
}
