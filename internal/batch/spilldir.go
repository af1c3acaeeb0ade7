package batch

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// ErrSpillQuota means that spill files would take more room than they are allowed.
var ErrSpillQuota = errors.New("the spill quota is used up")

// SpillDir makes temporary files that share one quota. It is safe for concurrent use.
type SpillDir struct {
	path    string
	quota   int64
	used    *atomic.Int64
	written atomic.Int64
}

// NewSpillDir returns a place for at most quota bytes at a time. An empty path means the system's
// temporary folder, and a quota of 0 means none. It touches no disk.
func NewSpillDir(path string, quota int64) *SpillDir {
	if path == "" {
		path = os.TempDir()
	}
	return &SpillDir{path: path, quota: quota, used: new(atomic.Int64)}
}

// Account returns the same folder and quota, with a count of Written of its own.
func (d *SpillDir) Account() *SpillDir { return &SpillDir{path: d.path, quota: d.quota, used: d.used} }

// Written returns the bytes ever written to the files that d made.
func (d *SpillDir) Written() int64 { return d.written.Load() }

// Create makes an empty file. It has no name, so it is gone when the process is, however that ends.
func (d *SpillDir) Create() (*SpillFile, error) {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return nil, d.failed(err)
	}
	file, err := createNameless(d.path)
	if err != nil {
		return nil, d.failed(err)
	}
	return &SpillFile{dir: d, file: file}, nil
}

func (d *SpillDir) failed(err error) error {
	return fmt.Errorf("spilling to %s: %w; make room there, or choose another spill folder", d.path, err)
}

func createAndUnlink(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "ingest-spill-*")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// SpillFile is appended to, and read in any order. It is safe for concurrent use until Close.
type SpillFile struct {
	dir    *SpillDir
	file   *os.File
	size   atomic.Int64
	closed atomic.Bool
}

// Append writes bytes to the end of the file, and returns where they start.
func (f *SpillFile) Append(p []byte) (offset int64, err error) {
	n, d := int64(len(p)), f.dir
	if used := d.used.Add(n); d.quota > 0 && used > d.quota {
		d.used.Add(-n)
		return 0, fmt.Errorf("%w (%s in %s); raise spill_quota or the memory", ErrSpillQuota, humanize.IBytes(uint64(d.quota)), d.path)
	}
	offset = f.size.Add(n) - n
	if _, err := f.file.WriteAt(p, offset); err != nil {
		return 0, d.failed(err)
	}
	d.written.Add(n)
	return offset, nil
}

// ReadAt implements io.ReaderAt.
func (f *SpillFile) ReadAt(p []byte, offset int64) (int, error) { return f.file.ReadAt(p, offset) }

// Size returns the bytes appended.
func (f *SpillFile) Size() int64 { return f.size.Load() }

// Close deletes the file and returns its room to the quota. A second call does nothing.
func (f *SpillFile) Close() error {
	if f.closed.Swap(true) {
		return nil
	}
	f.dir.used.Add(-f.size.Load())
	return f.file.Close()
}
