package commitlog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
)

// Progress is how far a key has been loaded. Only Seq means anything to the log.
type Progress struct {
	Seq    int64 // rises with each commit that advances the key; 0 if none has
	Size   int64
	Stamp  uint64   // a hash of the source's version or modification time
	Digest [16]byte // of its content
	Steps  uint64   // a hash of what its rows passed through
	// Reopened is set once an undo or a restore has taken its rows away: it counts as not loaded.
	Reopened bool
}

// Source is one input of a commit.
type Source struct {
	Name string
	// Key, if not empty, is advanced to Progress, and must have been won in the same transaction.
	// The table keeps only its hash.
	Key      string
	Progress Progress
	Accepted bool // the key advances although no row was read
	Replaces bool // the commit also removes the rows of the key's earlier loads
}

// keyHash stands for a key on storage.
type keyHash [16]byte

func hashKey(key string) keyHash {
	sum := sha256.Sum256([]byte(key))
	return keyHash(sum[:])
}

func (k keyHash) prefix() uint64 { return binary.BigEndian.Uint64(k[:]) }

// advance is a key's progress and the commit that made it, in the form in which it is stored:
// key hash, Seq, Size, Stamp, Digest, Steps and instant, with numbers big-endian. The instant's
// highest bit is Reopened.
type advance [advanceBytes]byte

const advanceBytes = 72

func newAdvance(key keyHash, p Progress, instant string) advance {
	be, number := binary.BigEndian, instantNumber(instant)
	if p.Reopened {
		number |= 1 << 63
	}
	b := append(make([]byte, 0, advanceBytes), key[:]...)
	b = be.AppendUint64(be.AppendUint64(be.AppendUint64(b, uint64(p.Seq)), uint64(p.Size)), p.Stamp)
	return advance(be.AppendUint64(be.AppendUint64(append(b, p.Digest[:]...), p.Steps), number))
}

func (a *advance) key() keyHash { return keyHash(a[:]) }

func (a *advance) progress() Progress {
	be := binary.BigEndian
	return Progress{Seq: int64(be.Uint64(a[16:])), Size: int64(be.Uint64(a[24:])), Stamp: be.Uint64(a[32:]),
		Digest: [16]byte(a[40:]), Steps: be.Uint64(a[56:]), Reopened: a[64]>>7 == 1}
}

type storedSource struct {
	Name    string `json:"name"`
	Advance []byte `json:"advance,omitempty"`
	// Of the key's earlier loads, all stay in the table unless Resets is set, and then only Kept.
	// This is a further load unless NoRows is set.
	Resets bool   `json:"resets,omitempty"`
	Kept   []Load `json:"kept,omitempty"`
	NoRows bool   `json:"noRows,omitempty"`
}

// advance returns nil for a source with no key.
func (s storedSource) advance() *advance {
	if len(s.Advance) == 0 {
		return nil
	}
	return (*advance)(s.Advance)
}

const (
	// maxInlineSources keeps commits small, as every reader parses them. More go in a side file.
	maxInlineSources = 256
	sourcesKind      = "sources"
)

// recordSources puts sources in the commit's details, or in its side file.
func (tx *Tx) recordSources(ctx context.Context, sources []Source, resets []storedSource) error {
	if err := tx.claiming.enter(ctx); err != nil {
		return err
	}
	defer tx.claiming.leave()
	stored := make([]storedSource, len(sources))
	for i, source := range sources {
		stored[i] = storedSource{Name: source.Name, Resets: source.Replaces, NoRows: source.Accepted}
		if source.Key == "" {
			continue
		}
		key := hashKey(source.Key)
		if claimedAt, won := tx.won[key]; !won || source.Progress.Seq <= claimedAt {
			return fmt.Errorf("source %s: a commit can advance only a key that it has claimed, forwards, and once", source.Name)
		}
		delete(tx.won, key)
		stored[i].Advance = new(newAdvance(key, source.Progress, tx.time))[:]
	}
	stored = append(stored, resets...)
	tx.details.SourceCount = len(stored)
	if len(stored) <= maxInlineSources {
		tx.details.Sources = stored
		return nil
	}
	file, err := tx.Attach(ctx, sourcesKind)
	if err != nil {
		return err
	}
	compressed, _ := gzip.NewWriterLevel(file, gzip.BestSpeed) // the level is valid
	lines := json.NewEncoder(compressed)
	for i := range stored {
		if err := lines.Encode(&stored[i]); err != nil {
			return err
		}
	}
	return compressed.Close()
}

// eachSource calls do for the sources of a commit, in order.
func (l *Log) eachSource(ctx context.Context, instant string, d *details, do func(index int, source storedSource)) error {
	count := 0
	visit := func(source storedSource) {
		if len(source.Advance) == 0 || len(source.Advance) == advanceBytes {
			do(count, source)
			count++
		}
	}
	if d == nil {
		return nil
	}
	for _, source := range d.Sources {
		visit(source)
	}
	if d.SourceCount > len(d.Sources) {
		if err := l.readSourcesFile(ctx, instant, visit); err != nil {
			return fmt.Errorf("reading the sources of commit %s: %w", instant, err)
		}
	}
	if count != d.SourceCount {
		return fmt.Errorf("commit %s is damaged: it lists %d of its %d sources", instant, count, d.SourceCount)
	}
	return nil
}

func (l *Log) readSourcesFile(ctx context.Context, instant string, visit func(storedSource)) error {
	data, _, err := l.store.Get(ctx, sideKey(sourcesKind, instant))
	if err != nil {
		return err
	}
	text, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for lines := json.NewDecoder(text); ; {
		var source storedSource
		if err := lines.Decode(&source); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(source)
	}
}

func (l *Log) eachAdvance(ctx context.Context, r *record, do func(advance)) error {
	return l.eachSource(ctx, r.Time, r.details, func(_ int, source storedSource) {
		if a := source.advance(); a != nil {
			do(*a)
		}
	})
}

// Sources returns the inputs of a commit, in order and without their keys.
func (l *Log) Sources(ctx context.Context, entry Entry) ([]Source, error) {
	var sources []Source
	err := l.eachSource(ctx, entry.Instant, entry.details, func(_ int, stored storedSource) {
		source := Source{Name: stored.Name, Accepted: stored.NoRows, Replaces: stored.Resets}
		if a := stored.advance(); a != nil {
			source.Progress = a.progress()
		}
		sources = append(sources, source)
	})
	return sources, err
}
