package ingest

import (
	"sync"

	"ingest/pipeline/source"
)

// Progress says how far a run has got. It falls back when input is read again.
type Progress struct {
	// Bytes of TotalBytes of the files have been read, or loaded by other processes.
	Bytes, TotalBytes int64
	Rows              int64
}

// meter reports Progress.
type meter struct {
	report func(Progress)

	mu        sync.Mutex
	now, kept Progress
}

func (m *meter) change(apply func()) {
	if m.report == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	apply()
	m.now.Bytes = min(m.now.Bytes, m.now.TotalBytes)
	m.report(m.now)
}

func (m *meter) expect(files []*source.File) {
	m.change(func() {
		m.now.TotalBytes += totalSize(files)
		m.kept = m.now
	})
}

// drop counts the files that are no longer wanted as done.
func (m *meter) drop(files []*source.File, wanted func(*source.File) bool) {
	m.change(func() {
		for _, file := range files {
			if !wanted(file) {
				m.now.Bytes += file.Size
				m.kept.Bytes += file.Size
			}
		}
	})
}

func (m *meter) advance(bytes, rows int64) {
	m.change(func() { m.now.Bytes, m.now.Rows = m.now.Bytes+bytes, m.now.Rows+rows })
}

// endAttempt keeps what an attempt has read if it committed.
func (m *meter) endAttempt(committed bool) {
	m.change(func() {
		if committed {
			m.kept = m.now
		}
		m.now = m.kept
	})
}

func totalSize(files []*source.File) (bytes int64) {
	for _, file := range files {
		bytes += file.Size
	}
	return bytes
}
