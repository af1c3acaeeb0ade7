package source

import (
	"io"
	"sync"

	"github.com/apache/arrow/go/v17/arrow/memory"

	"ingest/internal/batch"
	"ingest/internal/storage"
)

const (
	partBytes = 4 << 20
	// partsAhead requests in flight hide a remote store's latency.
	partsAhead = 8
)

// readAhead fetches the parts that follow a run of sequential reads. Other reads pass through.
type readAhead struct {
	storage.File
	budget *batch.Budget

	mu        sync.Mutex
	parts     map[int64]*part
	runEnd    int64 // where the sequential reads have got to
	runBytes  int64
	scheduled int64 // the first part not yet asked for
	fetching  sync.WaitGroup
}

type part struct {
	data  *memory.Buffer
	err   error
	ready chan struct{}
}

func newReadAhead(file storage.File, budget *batch.Budget) *readAhead {
	return &readAhead{File: file, budget: budget, parts: map[int64]*part{}}
}

func (r *readAhead) ReadAt(p []byte, offset int64) (n int, err error) {
	size := r.Info().Size
	r.follow(offset, min(offset+int64(len(p)), size))
	for n < len(p) && err == nil {
		at := offset + int64(n)
		if at >= size {
			return n, io.EOF
		}
		var read int
		if held := r.hold(at / partBytes); held != nil {
			if <-held.ready; held.err == nil {
				read = copy(p[n:], held.data.Bytes()[at%partBytes:])
			}
			err = held.err
			held.data.Release()
		} else {
			read, err = r.File.ReadAt(p[n:], at)
		}
		n += read
	}
	return n, err
}

func (r *readAhead) hold(index int64) *part {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.parts[index]
	if held != nil {
		held.data.Retain()
	}
	return held
}

// follow moves the window of parts along with a read. The window grows with the run,
// so a look at a file's first rows fetches nothing more.
func (r *readAhead) follow(start, end int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Goroutines that share a pass overtake each other a little.
	if start < r.runEnd-2*partBytes || start > r.runEnd+2*partBytes {
		r.runEnd, r.runBytes, r.scheduled = end, 0, 0
		r.keep(0, 0)
		return
	}
	r.runBytes += max(end-r.runEnd, 0)
	r.runEnd = max(r.runEnd, end)
	next := (r.runEnd + partBytes - 1) / partBytes
	last := next + min(r.runBytes/(partBytes/2), partsAhead, r.budget.Limit()/8/partBytes)
	r.keep(min(start/partBytes, next-2), last)
	for r.scheduled = max(r.scheduled, next); r.scheduled < last && r.scheduled*partBytes < r.Info().Size; r.scheduled++ {
		r.fetch(r.scheduled)
	}
}

func (r *readAhead) fetch(index int64) {
	offset := index * partBytes
	fetched := &part{data: r.budget.Buffer(int(min(partBytes, r.Info().Size-offset))), ready: make(chan struct{})}
	r.parts[index] = fetched
	fetched.data.Retain()
	r.fetching.Go(func() {
		defer fetched.data.Release()
		defer close(fetched.ready)
		if n, err := r.File.ReadAt(fetched.data.Bytes(), offset); n < fetched.data.Len() {
			fetched.err = err
		}
	})
}

// keep drops the parts outside [first, end).
func (r *readAhead) keep(first, end int64) {
	for index, held := range r.parts {
		if index < first || index >= end {
			held.data.Release()
			delete(r.parts, index)
		}
	}
}

func (r *readAhead) Close() error {
	r.fetching.Wait()
	r.keep(0, 0)
	return r.File.Close()
}
