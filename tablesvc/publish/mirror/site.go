package mirror

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"ingest/commitlog/hudi"
	"ingest/internal/batch"
	"ingest/internal/storage"
)

// OwnFolder holds what only ingest reads of a table's publishing.
const OwnFolder = hudi.MetaFolder + ".ingest/published/"

// Site is where one change to a format's state is prepared.
type Site struct {
	Store  storage.Store
	Budget *batch.Budget
	Nonce  func() string
	// Revision is that of the state being made. What carries it in its name, and is not named by
	// the state of that revision, was written in vain.
	Revision    int64
	DraftFolder string
	Drafts      []Draft
}

// Draft is an object that is copied to the key where readers look, once a stored state names it.
type Draft struct {
	Key     string          `json:"key"`
	Version storage.Version `json:"version"`
	Target  string          `json:"target"`
}

// URL names the root of a store as Iceberg and catalogs do.
func URL(store storage.Store) string {
	root := strings.TrimSuffix(store.URL(), "/")
	if !strings.HasPrefix(root, "/") {
		return root
	}
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	return "file://" + root
}

// UniqueName returns a name that carries the revision.
func (s *Site) UniqueName() string { return fmt.Sprintf("%d-%s", s.Revision, s.Nonce()) }

// Outlived reports whether a name began as the UniqueName of this revision or an earlier one.
func (s *Site) Outlived(name string) bool {
	var revision int64
	var nonce []byte
	n, _ := fmt.Sscanf(name, "%d-%32x", &revision, &nonce)
	return n == 2 && len(nonce) == len(hudi.Nonce{}) && revision <= s.Revision
}

// Draft prepares the object that is to become target, and returns its size.
func (s *Site) Draft(ctx context.Context, target string, write func(io.Writer) error) (int64, error) {
	if _, err := s.Store.Stat(ctx, target); err == nil {
		return 0, fmt.Errorf("%s/%s was written by another program, and only ingest may write there; remove it", s.Store.URL(), target)
	} else if !errors.Is(err, storage.ErrNotFound) {
		return 0, err
	}
	draft := Draft{Key: s.DraftFolder + s.UniqueName(), Target: target}
	out := &object{ctx: ctx, store: s.Store, key: draft.Key}
	buffered := bufio.NewWriterSize(out, 64<<10)
	err := write(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	if err == nil {
		draft.Version, err = out.finish()
	}
	if err != nil && out.upload != nil {
		_ = out.upload.Abort() // or a sweep will
	}
	s.Drafts = append(s.Drafts, draft)
	return out.size, err
}

// Holder returns the key that has an object's content: its draft, if it has only just been written.
func (s *Site) Holder(target string) string {
	for _, draft := range s.Drafts {
		if draft.Target == target {
			return draft.Key
		}
	}
	return target
}

// maxHeldBytes is the most that is sent in one request.
const maxHeldBytes = 4 << 20

// object is a new object of any size.
type object struct {
	ctx    context.Context
	store  storage.Store
	key    string
	size   int64
	held   []byte
	upload storage.Upload
}

func (o *object) Write(p []byte) (_ int, err error) {
	if o.size, o.held = o.size+int64(len(p)), append(o.held, p...); o.size <= maxHeldBytes {
		return len(p), nil
	}
	if o.upload == nil {
		if o.upload, err = o.store.Stage(o.ctx, o.key); err != nil {
			return 0, err
		}
	}
	_, err = o.upload.Write(o.held)
	o.held = o.held[:0]
	return len(p), err
}

func (o *object) finish() (storage.Version, error) {
	if o.upload == nil {
		return o.store.Create(o.ctx, o.key, o.held)
	}
	ticket, err := o.upload.Finish()
	if err == nil {
		err = o.store.Reveal(o.ctx, ticket)
	}
	if err != nil {
		return "", err
	}
	info, err := o.store.Stat(o.ctx, o.key)
	return info.Version, err
}

// Raise writes a pointer unless current says that it has come that far. So it never moves back.
func (s *Site) Raise(ctx context.Context, key string, data []byte, current func(stored []byte) bool) error {
	for {
		stored, info, err := s.Store.Get(ctx, key)
		if errors.Is(err, storage.ErrNotFound) {
			_, err = s.Store.Create(ctx, key, data)
		} else if err == nil && !current(stored) {
			_, err = s.Store.Swap(ctx, key, info.Version, data)
		}
		if !errors.Is(err, storage.ErrExists) && !errors.Is(err, storage.ErrChanged) {
			return err
		}
	}
}
