package commitlog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sort"

	"github.com/zeebo/xxh3"

	"ingest/internal/storage"
)

// The checkpoint holds the progress of every key as of the settled time, in a few sorted runs.
// A run is blocks of advances, then an index: for each block its first key and its checksum.
const (
	blockAdvances   = 512
	blockBytes      = blockAdvances * advanceBytes
	indexEntryBytes = len(keyHash{}) + 8
	// Each run is at least runRatio times the size of the next, so there are few, and an advance is
	// rewritten only a few times. Merging stops at maxMergedAdvances, which bounds its memory.
	runRatio          = 4
	maxMergedAdvances = 1 << 18
	maxBlocksPerRead  = 32
)

// run is the head's reference to a run.
type run struct {
	Format   int    `json:"format"`
	Name     string `json:"name"`
	Count    int    `json:"count"`
	Checksum uint64 `json:"checksum,string"` // of the index
}

func (r run) key() string    { return progressFolder + r.Name }
func (r run) blocks() int    { return (r.Count + blockAdvances - 1) / blockAdvances }
func (r run) dataBytes() int { return r.Count * advanceBytes }
func (r run) size() int      { return r.dataBytes() + r.blocks()*indexEntryBytes }

func (r run) damaged() error { return fmt.Errorf("%s is damaged: its checksum is wrong", r.key()) }

// extendCheckpoint writes advances as a new run, merged with the smallest of runs, and returns the new list.
func (l *Log) extendCheckpoint(ctx context.Context, runs []run, advances []advance, settled string) ([]run, error) {
	if len(advances) == 0 {
		return runs, nil
	}
	for len(runs) > 0 {
		last := runs[len(runs)-1]
		if last.Count > max(blockAdvances, runRatio*len(advances)) || last.Count >= maxMergedAdvances {
			break
		}
		index, err := l.readRunIndex(ctx, last)
		if err != nil {
			return nil, err
		}
		data, err := l.readBlocks(ctx, index, 0, last.blocks())
		if err != nil {
			return nil, err
		}
		advances = slices.Grow(advances, last.Count)
		for a := range slices.Chunk(data, advanceBytes) {
			advances = append(advances, advance(a))
		}
		runs = runs[:len(runs)-1]
	}

	slices.SortFunc(advances, func(a, b advance) int { return bytes.Compare(a[:], b[:]) }) // by key, then Seq
	data := make([]byte, 0, run{Count: len(advances)}.size())
	for i := range advances {
		if i+1 == len(advances) || advances[i+1].key() != advances[i].key() {
			data = append(data, advances[i][:]...)
		}
	}
	var index []byte
	for block := range slices.Chunk(data, blockBytes) {
		index = binary.BigEndian.AppendUint64(append(index, block[:len(keyHash{})]...), xxh3.Hash(block))
	}
	merged := run{Format: formatVersion, Name: settled + "-" + l.Nonce(), Count: len(data) / advanceBytes, Checksum: xxh3.Hash(index)}
	return append(runs, merged), l.store.Put(ctx, merged.key(), append(data, index...))
}

// runIndex is what a Log keeps of a run: its index, and all of a small one.
type runIndex struct {
	run
	entries []byte
	data    []byte
}

func (x *runIndex) firstKey(block int) []byte {
	return x.entries[block*indexEntryBytes:][:len(keyHash{})]
}

func (x *runIndex) checksum(block int) uint64 {
	return binary.BigEndian.Uint64(x.entries[block*indexEntryBytes+len(keyHash{}):])
}

func (l *Log) readRunIndex(ctx context.Context, r run) (*runIndex, error) {
	l.mu.Lock()
	index := l.runs[r.Name]
	l.mu.Unlock()
	if index != nil {
		return index, nil
	}
	if err := checkFormat(r.key(), r.Format, formatVersion); err != nil {
		return nil, err
	}
	from := r.dataBytes()
	if r.blocks() <= maxBlocksPerRead {
		from = 0
	}
	tail, err := l.readRun(ctx, r, from, r.size())
	if err != nil {
		return nil, err
	}
	index = &runIndex{run: r, data: tail[:r.dataBytes()-from], entries: tail[r.dataBytes()-from:]}
	if xxh3.Hash(index.entries) != r.Checksum {
		return nil, r.damaged()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.runs, func(_ string, old *runIndex) bool { return !slices.Contains(l.head.Checkpoint, old.run) })
	l.runs[r.Name] = index
	return index, nil
}

func (l *Log) readRun(ctx context.Context, r run, from, to int) ([]byte, error) {
	file, err := l.store.Open(ctx, storage.Info{Key: r.key(), Size: int64(r.size())})
	if err != nil {
		return nil, err
	}
	data := make([]byte, to-from)
	_, err = io.ReadFull(io.NewSectionReader(file, int64(from), int64(len(data))), data)
	return data, errors.Join(err, file.Close())
}

// readBlocks returns the advances in blocks first to end-1.
func (l *Log) readBlocks(ctx context.Context, index *runIndex, first, end int) (data []byte, err error) {
	from, to := first*blockBytes, min(end*blockBytes, index.dataBytes())
	if len(index.data) > 0 {
		data = index.data[from:to]
	} else if data, err = l.readRun(ctx, index.run, from, to); err != nil {
		return nil, err
	}
	for block := range slices.Chunk(data, blockBytes) {
		if xxh3.Hash(block) != index.checksum(first) {
			return nil, index.damaged()
		}
		first++
	}
	return data, nil
}

// lookUpCheckpoint raises the progress of keys, which are sorted, to what the checkpoint holds.
func (l *Log) lookUpCheckpoint(ctx context.Context, runs []run, keys []keyState) error {
	indexes := make([]*runIndex, len(runs))
	err := l.fanOut(len(runs), func(i int) (err error) {
		indexes[i], err = l.readRunIndex(ctx, runs[i])
		return err
	})
	for i := 0; err == nil && i < len(runs); i++ {
		err = l.lookUpRun(ctx, indexes[i], keys)
	}
	return err
}

func (l *Log) lookUpRun(ctx context.Context, index *runIndex, keys []keyState) error {
	type read struct {
		first, end int // blocks
		keys       []keyState
	}
	var reads []read
	for i := range keys {
		key := keys[i].hash[:]
		block := max(0, sort.Search(index.blocks(), func(b int) bool { return bytes.Compare(index.firstKey(b), key) > 0 })-1)
		if n := len(reads) - 1; n >= 0 && block <= reads[n].end && block < reads[n].first+maxBlocksPerRead {
			reads[n].end, reads[n].keys = block+1, reads[n].keys[:len(reads[n].keys)+1]
		} else {
			reads = append(reads, read{block, block + 1, keys[i : i+1]})
		}
	}
	return l.fanOut(len(reads), func(i int) error {
		data, err := l.readBlocks(ctx, index, reads[i].first, reads[i].end)
		for k := range reads[i].keys {
			key := &reads[i].keys[k]
			for len(data) > 0 && bytes.Compare(data[:len(key.hash)], key.hash[:]) < 0 {
				data = data[advanceBytes:]
			}
			if len(data) > 0 {
				key.consider((*advance)(data))
			}
		}
		return err
	})
}
