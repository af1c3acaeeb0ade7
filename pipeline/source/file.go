// Package source finds input files and reads them into a pipeline.
//   - A file is known by its resolved path, however it was spelled.
//   - The rows and the digest of a file come from one version of it, or the read fails.
//   - Any input can be read again, standard input too, so a load can be replayed.
package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/storage"
)

// File is one version of an input.
type File struct {
	// Origin is on every batch of the file. Its Key is empty for a stream, which has no lasting name.
	Origin batch.Origin
	Size   int64
	// Version differs whenever the bytes may differ.
	Version storage.Version
	// Format, if set, replaces that of the options.
	Format string
	// Records marks JSON Lines made of single messages. How they were grouped must not matter, so
	// nothing is guessed from the first, and no column counts as missing but those in Absent.
	Records bool
	Absent  []string
	// Bad holds the rows that were refused on the way in. Each left a blank line.
	Bad []*batch.BadRowError

	store   storage.Store // nil for a stream
	key     string
	remote  bool
	held    io.ReaderAt // a stream's bytes
	spool   *batch.SpillFile
	hashing sync.Once
	digest  *digest
}

// Digest identifies the file's bytes. It reads only those that no earlier read has seen.
func (f *File) Digest(ctx context.Context) ([16]byte, error) {
	if sum, whole := f.hashes().sum(); whole {
		return sum, nil
	}
	data, err := f.open(ctx, nil)
	if err != nil {
		return [16]byte{}, err
	}
	if err := errors.Join(data.hashRest(), data.Close()); err != nil {
		return [16]byte{}, err
	}
	sum, _ := f.hashes().sum()
	return sum, nil
}

// Close frees what a stream was spooled to.
func (f *File) Close() error {
	if f.spool == nil {
		return nil
	}
	return f.spool.Close()
}

func (f *File) hashes() *digest {
	f.hashing.Do(func() { f.digest = newDigest(f.Size) })
	return f.digest
}

// open reads ahead of sequential reads from a remote store, if it is given a budget to do so.
func (f *File) open(ctx context.Context, budget *batch.Budget) (*openFile, error) {
	if f.store == nil {
		return &openFile{file: f, data: f.held}, nil
	}
	object, err := f.store.Open(ctx, storage.Info{Key: f.key, Size: f.Size, Version: f.Version})
	if err != nil {
		return nil, f.explain(err)
	}
	if f.remote && budget != nil {
		object = newReadAhead(object, budget)
	}
	return &openFile{file: f, data: object, closer: object}, nil
}

func (f *File) explain(err error) error {
	switch {
	case errors.Is(err, storage.ErrChanged):
		return fmt.Errorf("%s changed while it was being loaded; load it again once it is complete", f.Origin.Name)
	case errors.Is(err, storage.ErrNotFound):
		return fmt.Errorf("%s was removed while it was being loaded", f.Origin.Name)
	}
	return err
}

// openFile hashes the bytes that pass through it, which spares the digest a read of its own.
type openFile struct {
	file   *File
	data   io.ReaderAt
	closer io.Closer
}

func (o *openFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := o.data.ReadAt(p, offset)
	o.file.hashes().add(p[:n], offset)
	return n, o.file.explain(err)
}

func (o *openFile) Close() error {
	if o.closer == nil {
		return nil
	}
	return o.closer.Close()
}

func (o *openFile) input() format.Input {
	return format.Input{Origin: &o.file.Origin, Size: o.file.Size, Data: o}
}

// hashRest reads the blocks that the digest lacks.
func (o *openFile) hashRest() error {
	var buffer []byte
	for offset := int64(0); ; {
		var size int
		if offset, size = o.file.hashes().nextGap(offset); size == 0 {
			return nil
		}
		if size > len(buffer) {
			buffer = make([]byte, size)
		}
		if n, err := o.ReadAt(buffer[:size], offset); n < size {
			return fmt.Errorf("read %s: %w", o.file.Origin.Name, err)
		}
	}
}
