package sink

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format/parquetwrite"
	"ingest/internal/schema"
	"ingest/internal/suggest"
)

// maxPartitions bounds what one commit has to remember, and the size of its metadata.
const maxPartitions = 50_000

// partition is one folder. Its rows pass through stream into files: at once if it streams, and
// otherwise at the end, by way of the spool and the spill file.
type partition struct {
	id     int32
	folder string

	settled sync.Once
	streams bool

	spilled  spilled
	unpacked unpackedSize
	last     []byte               // its pack among those that never spill
	stream   *parquetwrite.Stream // nil until it is this partition's time
	files    *files
}

func (p *partition) abort() {
	if p.stream != nil {
		p.stream.Abort()
	}
	if p.files != nil {
		p.files.abort()
	}
}

// partitions is the folders seen so far. It is safe for concurrent use.
type partitions struct {
	opts    *Options
	columns []int
	// streamsLeft is how many more partitions may stream.
	streamsLeft atomic.Int32

	mu       sync.Mutex
	all      []*partition // by id
	byFolder map[string]*partition
	routers  []*router // idle
}

func newPartitions(opts *Options) (*partitions, error) {
	set := &partitions{opts: opts, byFolder: map[string]*partition{}}
	if opts.Identified {
		return set, nil
	}
	var err error
	set.columns, err = partitionColumns(opts.Schema, opts.PartitionBy)
	return set, err
}

// CheckPartitionBy says why a table of this schema cannot be partitioned by these columns, or returns nil.
func CheckPartitionBy(s *arrow.Schema, columns []string) error {
	_, err := partitionColumns(s, columns)
	return err
}

func partitionColumns(s *arrow.Schema, names []string) ([]int, error) {
	return findColumns(s, names, "partition by", "text, numbers, booleans, dates or timestamps", func(t arrow.Type) bool {
		return t != arrow.BINARY && !arrow.IsNested(t)
	})
}

// findColumns finds distinct columns of the types that fit a purpose.
func findColumns(s *arrow.Schema, names []string, purpose, fitting string, fits func(arrow.Type) bool) ([]int, error) {
	var columns []int
	for _, name := range names {
		column := schema.Find(s.Fields(), name)
		if column < 0 {
			return nil, fmt.Errorf("cannot %s %q: there is no such column%s", purpose, name, suggest.Hint(name, schema.DisplayNames(s.Fields())))
		}
		if slices.Contains(columns, column) {
			return nil, fmt.Errorf("cannot %s %q twice", purpose, name)
		}
		if t := s.Field(column).Type; !fits(t.ID()) {
			return nil, fmt.Errorf("cannot %s %q, which is %s; choose a column of %s", purpose, name, schema.TypeName(t), fitting)
		}
		columns = append(columns, column)
	}
	return columns, nil
}

// get returns the partition of a folder, adding it if it is new.
func (s *partitions) get(folder string) (*partition, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p, ok := s.byFolder[folder]
	if !ok {
		if len(s.all) == maxPartitions {
			return nil, tooManyPartitions(folder)
		}
		p = &partition{id: int32(len(s.all)), folder: folder}
		s.all, s.byFolder[folder] = append(s.all, p), p
	}
	return p, nil
}

func tooManyPartitions(folder string) error {
	return fmt.Errorf("one commit can write %d partitions, and %s is one more; "+
		"partition by something coarser, such as day=date(ts), or commit more often with --commit-every", maxPartitions, folder)
}

// streams reports whether a partition streams. The first batch to ask settles it, by the partition's part in it.
func (s *partitions) streams(p *partition, prominent bool) bool {
	p.settled.Do(func() { p.streams = prominent && s.streamsLeft.Add(-1) >= 0 })
	return p.streams
}

// list returns the partitions by id.
func (s *partitions) list() []*partition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.all)
}

func (s *partitions) getRouter() *router {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.routers) == 0 {
		return newRouter(s)
	}
	r := s.routers[len(s.routers)-1]
	s.routers = s.routers[:len(s.routers)-1]
	return r
}

func (s *partitions) putRouter(r *router) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.routers = append(s.routers, r)
}

func byFolder(a, b *partition) int { return cmp.Compare(a.folder, b.folder) }
