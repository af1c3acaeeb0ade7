package lock

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"ingest/internal/storage"
)

// The names of the two records. The first is that of Hudi's storage-based lock.
const (
	ownerName  = ".hoodie/.locks/table_lock.json"
	rosterName = ".hoodie/.ingest/lock"
)

// shelf keeps named bytes under versions.
type shelf interface {
	get(ctx context.Context, name string) (_ []byte, version string, _ error)
	swap(ctx context.Context, name string, data []byte, version string) (string, error)
	close(ctx context.Context) error
}

// documents keeps both records as JSON, the owner in the form of Hudi's lock file.
type documents struct{ shelf }

type lockFile struct {
	Expired    bool   `json:"expired"`
	ValidUntil int64  `json:"validUntil"`
	Owner      string `json:"owner"`
}

func (d documents) readOwner(ctx context.Context) (owner, string, error) {
	data, version, err := d.get(ctx, ownerName)
	if err != nil || version == "" {
		return owner{}, "", err
	}
	var file lockFile
	if err := json.Unmarshal(data, &file); err != nil {
		return owner{}, "", fmt.Errorf("%s is damaged: %w", ownerName, err)
	}
	return owner{id: file.Owner, released: file.Expired, until: time.UnixMilli(file.ValidUntil)}, version, nil
}

func (d documents) writeOwner(ctx context.Context, next owner, version string) (string, error) {
	data, err := json.Marshal(lockFile{Expired: next.released, ValidUntil: next.until.UnixMilli(), Owner: next.id})
	if err != nil {
		return "", err
	}
	return d.swap(ctx, ownerName, data, version)
}

func (d documents) readRoster(ctx context.Context) ([]byte, string, error) {
	return d.get(ctx, rosterName)
}

func (d documents) writeRoster(ctx context.Context, next []byte, version string) error {
	_, err := d.swap(ctx, rosterName, next, version)
	return err
}

// objects is the shelf of the table's own store.
type objects struct{ store storage.Store }

func (o objects) get(ctx context.Context, name string) ([]byte, string, error) {
	data, info, err := o.store.Get(ctx, name)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, "", nil
	}
	return data, string(info.Version), err
}

func (o objects) swap(ctx context.Context, name string, data []byte, version string) (_ string, err error) {
	var written storage.Version
	if version == "" {
		written, err = o.store.Create(ctx, name, data)
	} else {
		written, err = o.store.Swap(ctx, name, storage.Version(version), data)
	}
	if errors.Is(err, storage.ErrExists) || errors.Is(err, storage.ErrChanged) {
		return "", errRaced
	}
	return string(written), err
}

func (objects) close(context.Context) error { return nil }

// memory is the shelf of one table within this process.
type memory struct {
	mu       sync.Mutex
	data     map[string][]byte
	versions map[string]string
	writes   int
}

var memories sync.Map // from a table's URL to its *memory

func inProcess(table string) *memory {
	kept, _ := memories.LoadOrStore(table, &memory{data: map[string][]byte{}, versions: map[string]string{}})
	return kept.(*memory)
}

func (m *memory) get(_ context.Context, name string) ([]byte, string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.data[name], m.versions[name], nil
}

func (m *memory) swap(_ context.Context, name string, data []byte, version string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.versions[name] != version {
		return "", errRaced
	}
	m.writes++
	m.data[name], m.versions[name] = data, strconv.Itoa(m.writes)
	return m.versions[name], nil
}

func (*memory) close(context.Context) error { return nil }
