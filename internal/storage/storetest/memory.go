// Package storetest holds what tests need of a store: one in memory, a wrapper that
// injects faults and counts requests, and the conformance suite that every back end passes.
package storetest

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"ingest/internal/storage"
)

// pageSize is the number of keys that S3 lists in one request.
const pageSize = 1000

// Memory is a deterministic Store that, like S3, gives equal bytes equal versions.
type Memory struct {
	// Clock is the store's time. Replace it before the first request.
	Clock func() time.Time

	mu      sync.Mutex
	keys    []string // sorted
	objects map[string]object
	staged  map[string]*memoryUpload
	tickets int
}

type object struct {
	info storage.Info
	data []byte
}

// NewMemory returns an empty store on the real clock.
func NewMemory() *Memory {
	return &Memory{Clock: time.Now, objects: map[string]object{}, staged: map[string]*memoryUpload{}}
}

func (m *Memory) URL() string    { return "s3://memory/table" }
func (m *Memory) Now() time.Time { return m.Clock() }

// locked runs one request atomically.
func (m *Memory) locked(ctx context.Context, key string, request func() error) error {
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("%w: %w", storage.ErrRefused, err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := request(); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (m *Memory) set(key string, data []byte) storage.Version {
	if at, found := slices.BinarySearch(m.keys, key); !found {
		m.keys = slices.Insert(m.keys, at, key)
	}
	version := storage.Version(strconv.FormatUint(xxh3.Hash(data), 16))
	m.objects[key] = object{storage.Info{Key: key, Size: int64(len(data)), Modified: m.Clock(), Version: version}, data}
	return version
}

// find returns an object, at that version if one is given.
func (m *Memory) find(key string, version storage.Version) (object, error) {
	found, ok := m.objects[key]
	if !ok {
		return object{}, storage.ErrNotFound
	}
	if version != "" && version != found.info.Version {
		return object{}, storage.ErrChanged
	}
	return found, nil
}

func (m *Memory) read(ctx context.Context, key string, version storage.Version) (found object, err error) {
	err = m.locked(ctx, key, func() (err error) {
		found, err = m.find(key, version)
		return err
	})
	return found, err
}

func (m *Memory) Get(ctx context.Context, key string) ([]byte, storage.Info, error) {
	found, err := m.read(ctx, key, "")
	return bytes.Clone(found.data), found.info, err
}

func (m *Memory) Stat(ctx context.Context, key string) (storage.Info, error) {
	found, err := m.read(ctx, key, "")
	return found.info, err
}

func (m *Memory) Open(ctx context.Context, wanted storage.Info) (storage.File, error) {
	found, err := m.read(ctx, wanted.Key, wanted.Version)
	if err != nil {
		return nil, err
	}
	return &memoryFile{ctx, m, found.info}, nil
}

type memoryFile struct {
	ctx   context.Context
	store *Memory
	info  storage.Info
}

func (f *memoryFile) Info() storage.Info { return f.info }
func (f *memoryFile) Close() error       { return nil }

func (f *memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	found, err := f.store.read(f.ctx, f.info.Key, f.info.Version)
	if err != nil {
		return 0, err
	}
	return bytes.NewReader(found.data).ReadAt(p, offset)
}

func (m *Memory) List(ctx context.Context, opts storage.ListOptions) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for opts := opts; ; {
			var page []storage.Info
			if err := m.locked(ctx, opts.Prefix, func() error { page = m.page(opts); return nil }); err != nil {
				yield(storage.Info{}, err)
				return
			}
			for _, info := range page {
				if !yield(info, nil) {
					return
				}
				opts.After = info.Key
			}
			if len(page) < pageSize {
				return
			}
		}
	}
}

func (m *Memory) page(opts storage.ListOptions) []storage.Info {
	var page []storage.Info
	start, _ := slices.BinarySearch(m.keys, max(opts.Prefix, opts.After))
	for _, key := range m.keys[start:] {
		rest, ok := strings.CutPrefix(key, opts.Prefix)
		if !ok || len(page) == pageSize {
			break
		}
		info := m.objects[key].info
		if folder, _, nested := strings.Cut(rest, "/"); nested && opts.Shallow {
			info = storage.Info{Key: opts.Prefix + folder + "/", Folder: true}
		}
		if info.Key > opts.After {
			page = append(page, info)
			opts.After = info.Key
		}
	}
	return page
}

func (m *Memory) Put(ctx context.Context, key string, data []byte) error {
	return m.locked(ctx, key, func() error {
		m.set(key, bytes.Clone(data))
		return nil
	})
}

func (m *Memory) Create(ctx context.Context, key string, data []byte) (version storage.Version, err error) {
	err = m.locked(ctx, key, func() error {
		if _, taken := m.objects[key]; taken {
			return storage.ErrExists
		}
		version = m.set(key, bytes.Clone(data))
		return nil
	})
	return version, err
}

// Swap of a missing object succeeds, as it does on MinIO, so that tests notice who relies on more.
func (m *Memory) Swap(ctx context.Context, key string, old storage.Version, data []byte) (version storage.Version, err error) {
	err = m.locked(ctx, key, func() error {
		if found, ok := m.objects[key]; ok && found.info.Version != old {
			return storage.ErrChanged
		}
		version = m.set(key, bytes.Clone(data))
		return nil
	})
	return version, err
}

func (m *Memory) Copy(ctx context.Context, from string, version storage.Version, to string) error {
	return m.locked(ctx, from, func() error {
		found, err := m.find(from, "")
		if err != nil {
			return err
		}
		if found.info.Version != version {
			return storage.ErrChanged
		}
		m.set(to, found.data)
		return nil
	})
}

func (m *Memory) Delete(ctx context.Context, keys ...string) error {
	return m.locked(ctx, "", func() error {
		for _, key := range keys {
			if at, found := slices.BinarySearch(m.keys, key); found {
				m.keys = slices.Delete(m.keys, at, at+1)
				delete(m.objects, key)
			}
		}
		return nil
	})
}

func (m *Memory) Stage(ctx context.Context, key string) (storage.Upload, error) {
	upload := &memoryUpload{ctx: ctx, store: m}
	err := m.locked(ctx, key, func() error {
		m.tickets++
		upload.ticket = storage.Ticket{Key: key, ID: strconv.Itoa(m.tickets)}
		m.staged[upload.ticket.ID] = upload
		return nil
	})
	if err != nil {
		return nil, err
	}
	return upload, nil
}

type memoryUpload struct {
	bytes.Buffer
	ctx      context.Context
	store    *Memory
	ticket   storage.Ticket
	finished bool
}

func (u *memoryUpload) Finish() (storage.Ticket, error) {
	return u.ticket, u.store.locked(u.ctx, u.ticket.Key, func() error {
		if u.store.staged[u.ticket.ID] == nil {
			return storage.ErrNotFound
		}
		u.finished = true
		return nil
	})
}

func (u *memoryUpload) Foretell() (storage.Ticket, bool) { return u.ticket, true }

func (u *memoryUpload) Abort() error { return u.store.Drop(context.WithoutCancel(u.ctx), u.ticket) }

func (m *Memory) Reveal(ctx context.Context, ticket storage.Ticket) error {
	return m.locked(ctx, ticket.Key, func() error {
		upload := m.staged[ticket.ID]
		if upload == nil || !upload.finished || upload.ticket.Key != ticket.Key {
			return storage.ErrNotFound
		}
		delete(m.staged, ticket.ID)
		m.set(ticket.Key, upload.Bytes())
		return nil
	})
}

func (m *Memory) Drop(ctx context.Context, ticket storage.Ticket) error {
	return m.locked(ctx, ticket.Key, func() error {
		delete(m.staged, ticket.ID)
		return nil
	})
}

func (m *Memory) Staged(ctx context.Context) iter.Seq2[storage.Ticket, error] {
	return func(yield func(storage.Ticket, error) bool) {
		var tickets []storage.Ticket
		err := m.locked(ctx, "", func() error {
			for _, id := range slices.Sorted(maps.Keys(m.staged)) {
				tickets = append(tickets, m.staged[id].ticket)
			}
			return nil
		})
		if err != nil {
			yield(storage.Ticket{}, err)
		}
		for _, ticket := range tickets {
			if !yield(ticket, nil) {
				return
			}
		}
	}
}
