package sink

import (
	"context"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"ingest/internal/format/parquetwrite"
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

// add takes the next rows of a partition. The first partitions to fill a page start streaming.
func (w *Writer) add(p *partition, piece parquetwrite.Piece) error {
	if p.stream != nil {
		return p.stream.Append(piece)
	}
	p.waiting.Add(piece)
	streams := len(w.streaming) + 1
	if !p.waiting.Full() || streams > 1 && (streams > maxStreaming || streams*w.encoder.Leaves() > streamingColumns) {
		return nil
	}
	w.streaming = append(w.streaming, p)
	const smallestShare = 6
	return w.startStream(p, w.encoder.GroupBytes()/int64(min(streams, smallestShare)))
}

// startStream sends all that a partition has so far towards its files.
func (w *Writer) startStream(p *partition, groupBytes int64) error {
	// Files end between row groups, so these must be a small part of one.
	const groupsPerFile, worthwhileGroup = 8, 256 << 10
	groupBytes = min(groupBytes, max(w.opts.FileBytes/groupsPerFile, min(w.opts.FileBytes/3, worthwhileGroup)))
	p.files = &files{writer: w, partition: p}
	p.stream = w.encoder.NewStream(groupBytes, p.files.write)
	if err := w.unspill(p); err != nil {
		return err
	}
	return p.stream.AppendQueue(&p.waiting)
}

// makeRoom lets go of every batch: streaming partitions encode their rows, and the others spill theirs.
func (w *Writer) makeRoom() error {
	if err := w.spillWaiting(); err != nil {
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
	room := max(w.opts.Budget.Limit()/4, 1)
	memory := semaphore.NewWeighted(room)
	var group errgroup.Group
	group.SetLimit(finishingAtOnce)
	start := func(p *partition, weight int64) {
		if memory.Acquire(w.ctx, weight) != nil {
			return
		}
		group.Go(func() error {
			defer memory.Release(weight)
			if err := w.finish(p); err != nil {
				w.cancel(err)
			}
			return nil
		})
	}
	var waiting []*partition
	for _, p := range all {
		if p.stream == nil {
			waiting = append(waiting, p)
		}
	}
	for _, p := range w.streaming {
		start(p, room/maxStreaming)
	}
	for _, p := range waiting {
		rows := min(p.spilled.bytes+p.waiting.Bytes(), 2*w.encoder.GroupBytes())
		start(p, min(room, rows+finishingOverhead+columnOverhead*int64(w.encoder.Leaves())))
	}
	_ = group.Wait() // the first failure is the context's cause
	return context.Cause(w.ctx)
}

func (w *Writer) finish(p *partition) error {
	if p.stream == nil {
		if err := w.startStream(p, w.encoder.GroupBytes()/2); err != nil {
			return err
		}
	}
	if err := p.stream.Close(); err != nil {
		return err
	}
	p.stream = nil
	return p.files.finish()
}
