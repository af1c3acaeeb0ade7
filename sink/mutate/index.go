package mutate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"ingest/internal/batch"
)

const (
	// Keys are parted by hash, so that those of a billion rows can be matched a bucket at a time.
	bucketBits  = 10
	bucketCount = 1 << bucketBits
	// An index buffers one part in so many of the memory budget, and a filter takes as much.
	indexShare = 16
)

// entry is the key of a row, and where that row is.
type entry struct {
	key, order []byte
	unit, row  uint32 // the batch or file, and the row within it
	deletes    bool
}

// follows reports whether e is the later of two input rows, or of two stored ones.
func (e *entry) follows(other *entry) bool {
	return cmp.Or(bytes.Compare(e.order, other.order), cmp.Compare(e.unit, other.unit), cmp.Compare(e.row, other.row)) > 0
}

func (e *entry) appendTo(data []byte) []byte {
	orderAndFlag := uint64(len(e.order)) << 1
	if e.deletes {
		orderAndFlag |= 1
	}
	data = binary.LittleEndian.AppendUint64(data, uint64(e.unit)<<32|uint64(e.row))
	data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(len(e.key))), orderAndFlag)
	return append(append(data, e.key...), e.order...)
}

// entries yields what appendTo wrote, in one entry that it reuses.
func entries(data []byte) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		var e entry
		for len(data) > 0 {
			place := binary.LittleEndian.Uint64(data)
			keyBytes, n := binary.Uvarint(data[8:])
			orderAndFlag, m := binary.Uvarint(data[8+n:])
			data = data[8+n+m:]
			end := keyBytes + orderAndFlag>>1
			e = entry{key: data[:keyBytes], order: data[keyBytes:end], unit: uint32(place >> 32), row: uint32(place), deletes: orderAndFlag&1 == 1}
			if data = data[end:]; !yield(&e) {
				return
			}
		}
	}
}

// index holds entries in buckets, in memory and then on disk.
type index struct {
	limit int
	spill lazyFile

	mu       sync.Mutex
	count    int64
	buffered int
	buckets  [bucketCount]bucket
}

type bucket struct {
	tail    []byte
	spilled []extent
}

type extent struct {
	offset int64
	size   int
}

func (m *Mutation) newIndex() *index {
	return &index{limit: int(m.opts.Budget.Limit() / indexShare / 2), spill: lazyFile{dir: m.opts.Spill}} // slices grow up to twofold
}

func hashOf(key []byte) uint64 { return xxh3.Hash(key) }

// add is safe for concurrent use.
func (x *index) add(added iter.Seq2[uint64, *entry]) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	for hash, e := range added {
		b := &x.buckets[hash>>(64-bucketBits)]
		before := len(b.tail)
		b.tail = e.appendTo(b.tail)
		x.count, x.buffered = x.count+1, x.buffered+len(b.tail)-before
	}
	if x.buffered < x.limit {
		return nil
	}
	file, err := x.spill.get()
	for i := 0; i < bucketCount && err == nil; i++ {
		if b := &x.buckets[i]; len(b.tail) > 0 {
			written := extent{size: len(b.tail)}
			written.offset, err = file.Append(b.tail)
			if b.spilled, b.tail = append(b.spilled, written), b.tail[:0]; cap(b.tail) > 4*x.limit/bucketCount {
				b.tail = nil // a key that was frequent for a while
			}
		}
	}
	x.buffered = 0
	return err
}

// read returns the entries of a bucket in reused memory, padded as a batch.KeySet needs.
func (x *index) read(i int, reused []byte) ([]byte, error) {
	data := reused[:0]
	for _, part := range x.buckets[i].spilled {
		data = slices.Grow(data, part.size)[:len(data)+part.size]
		if _, err := x.spill.file.ReadAt(data[len(data)-part.size:], part.offset); err != nil {
			return nil, err
		}
	}
	return slices.Grow(append(data, x.buckets[i].tail...), batch.KeyPadding), nil
}

// filter tells most keys that an index lacks: each hash sets three bits of one word.
type filter []uint64

func (x *index) newFilter() (filter, error) {
	const keysPerWord = 4
	f := make(filter, min(x.count/keysPerWord, int64(x.limit/4))+1)
	var data []byte
	for i := range bucketCount {
		var err error
		if data, err = x.read(i, data); err != nil {
			return nil, err
		}
		for e := range entries(data) {
			word, mask := f.locate(hashOf(e.key))
			*word |= mask
		}
	}
	return f, nil
}

func (f filter) locate(hash uint64) (word *uint64, mask uint64) {
	return &f[hash>>32*uint64(len(f))>>32], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63)
}

// sift returns the places of the hashes that it may hold. It has no branch, so its cache misses overlap.
func (f filter) sift(hashes []uint64, reused []int) []int {
	places, kept := slices.Grow(reused[:0], len(hashes))[:len(hashes)], 0
	for i, hash := range hashes {
		word, mask := f.locate(hash)
		lacking := mask &^ *word
		places[kept] = i
		kept += int(^(lacking | -lacking) >> 63)
	}
	return places[:kept]
}
