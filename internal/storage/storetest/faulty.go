package storetest

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"ingest/internal/storage"
)

// Op is a kind of request. Each stands for one S3 request.
type Op string

// The requests of a store, of its uploads and of its open files.
const (
	Get    Op = "get"
	Stat   Op = "stat"
	Read   Op = "read"
	List   Op = "list"
	Put    Op = "put"
	Create Op = "create"
	Swap   Op = "swap"
	Copy   Op = "copy"
	Delete Op = "delete"
	Stage  Op = "stage"
	Finish Op = "finish"
	Reveal Op = "reveal"
	Drop   Op = "drop"
	Staged Op = "staged"
)

// Request is one call on a store.
type Request struct {
	Op Op
	// Key is the prefix of a listing, the target of a copy, and the keys of a delete joined by spaces.
	Key string
}

func (r Request) String() string { return string(r.Op) + " " + r.Key }

// Hook decides the fate of a request. It may wait, and call send now, later or never:
// an error without send is a failure before landing, and one after it is a lost reply.
type Hook func(ctx context.Context, request Request, send func() error) error

// ErrUnclear stands for a time-out: the caller cannot know whether the request landed.
var ErrUnclear = errors.New("injected fault: no reply from the store")

// Faulty passes every request through a hook, and records it.
type Faulty struct {
	storage.Store

	mu    sync.Mutex
	hook  Hook
	trace []Request
}

// NewFaulty wraps a store. With a nil hook it only records.
func NewFaulty(store storage.Store, hook Hook) *Faulty { return &Faulty{Store: store, hook: hook} }

// SetHook replaces the hook for later requests.
func (f *Faulty) SetHook(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// TakeTrace returns the requests made since the last call.
func (f *Faulty) TakeTrace() []Request {
	f.mu.Lock()
	defer f.mu.Unlock()
	trace := f.trace
	f.trace = nil
	return trace
}

// Delay is a hook that makes every request wait.
func Delay(delay time.Duration) Hook {
	return func(_ context.Context, _ Request, send func() error) error {
		time.Sleep(delay)
		return send()
	}
}

// FailBefore is a hook under which no request lands.
func FailBefore(err error) Hook {
	return func(context.Context, Request, func() error) error { return err }
}

// LoseReply is a hook under which every request lands, and its caller gets ErrUnclear.
func LoseReply(_ context.Context, _ Request, send func() error) error {
	_ = send() // the lost reply
	return ErrUnclear
}

// Once applies a hook to the first request of a kind whose key contains text.
func Once(op Op, text string, hook Hook) Hook {
	var once sync.Once
	return func(ctx context.Context, request Request, send func() error) error {
		first := false
		if request.Op == op && strings.Contains(request.Key, text) {
			once.Do(func() { first = true })
		}
		if first {
			return hook(ctx, request, send)
		}
		return send()
	}
}

// ask sends a request through the hook. One that is sent late outlives its caller's context.
func ask[T any](ctx context.Context, f *Faulty, request Request, do func(context.Context) (T, error)) (T, error) {
	f.mu.Lock()
	f.trace = append(f.trace, request)
	hook := f.hook
	f.mu.Unlock()
	if hook == nil || ctx.Err() != nil {
		return do(ctx)
	}
	var reply, none T
	err := hook(ctx, request, func() (err error) {
		reply, err = do(context.WithoutCancel(ctx))
		return err
	})
	if err != nil {
		return none, err
	}
	return reply, nil
}

func (f *Faulty) tell(ctx context.Context, request Request, do func(context.Context) error) error {
	_, err := ask(ctx, f, request, func(ctx context.Context) (struct{}, error) { return struct{}{}, do(ctx) })
	return err
}

func (f *Faulty) Get(ctx context.Context, key string) ([]byte, storage.Info, error) {
	found, err := ask(ctx, f, Request{Get, key}, func(ctx context.Context) (object, error) {
		data, info, err := f.Store.Get(ctx, key)
		return object{info, data}, err
	})
	return found.data, found.info, err
}

func (f *Faulty) Stat(ctx context.Context, key string) (storage.Info, error) {
	return ask(ctx, f, Request{Stat, key}, func(ctx context.Context) (storage.Info, error) { return f.Store.Stat(ctx, key) })
}

func (f *Faulty) Open(ctx context.Context, object storage.Info) (storage.File, error) {
	file, err := f.Store.Open(ctx, object)
	if err != nil {
		return nil, err
	}
	return faultyFile{file, ctx, f}, nil
}

type faultyFile struct {
	storage.File
	ctx   context.Context
	store *Faulty
}

func (f faultyFile) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.store.tell(f.ctx, Request{Read, f.Info().Key}, func(context.Context) (err error) {
		n, err = f.File.ReadAt(p, offset)
		return err
	})
	return n, err
}

// List makes a request for each page.
func (f *Faulty) List(ctx context.Context, opts storage.ListOptions) iter.Seq2[storage.Info, error] {
	return f.ListPages(ctx, opts, pageSize)
}

// ListPages is List with pages of another size.
func (f *Faulty) ListPages(ctx context.Context, opts storage.ListOptions, size int) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for next := opts; ; {
			opts := next
			page, err := ask(ctx, f, Request{List, opts.Prefix}, func(ctx context.Context) ([]storage.Info, error) {
				return collect(f.Store.List(ctx, opts), size+1)
			})
			if !yieldAll(page[:min(size, len(page))], err, yield) || len(page) <= size {
				return
			}
			next.After = page[size-1].Key
		}
	}
}

// collect takes up to limit items of a listing.
func collect[T any](listing iter.Seq2[T, error], limit int) ([]T, error) {
	var items []T
	for item, err := range listing {
		if err != nil {
			return nil, err
		}
		if items = append(items, item); len(items) == limit {
			break
		}
	}
	return items, nil
}

// yieldAll passes on a reply, and reports whether the listing may go on.
func yieldAll[T any](items []T, err error, yield func(T, error) bool) bool {
	if err != nil {
		var none T
		yield(none, err)
		return false
	}
	return !slices.ContainsFunc(items, func(item T) bool { return !yield(item, nil) })
}

func (f *Faulty) Put(ctx context.Context, key string, data []byte) error {
	return f.tell(ctx, Request{Put, key}, func(ctx context.Context) error { return f.Store.Put(ctx, key, data) })
}

func (f *Faulty) Create(ctx context.Context, key string, data []byte) (storage.Version, error) {
	return ask(ctx, f, Request{Create, key}, func(ctx context.Context) (storage.Version, error) {
		return f.Store.Create(ctx, key, data)
	})
}

func (f *Faulty) Swap(ctx context.Context, key string, old storage.Version, data []byte) (storage.Version, error) {
	return ask(ctx, f, Request{Swap, key}, func(ctx context.Context) (storage.Version, error) {
		return f.Store.Swap(ctx, key, old, data)
	})
}

func (f *Faulty) Copy(ctx context.Context, from string, version storage.Version, to string) error {
	return f.tell(ctx, Request{Copy, to}, func(ctx context.Context) error { return f.Store.Copy(ctx, from, version, to) })
}

func (f *Faulty) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	keys = slices.Clone(keys)
	return f.tell(ctx, Request{Delete, strings.Join(keys, " ")}, func(ctx context.Context) error {
		return f.Store.Delete(ctx, keys...)
	})
}

func (f *Faulty) Stage(ctx context.Context, key string) (storage.Upload, error) {
	return ask(ctx, f, Request{Stage, key}, func(sendCtx context.Context) (storage.Upload, error) {
		upload, err := f.Store.Stage(sendCtx, key)
		if err != nil {
			return nil, err
		}
		return faultyUpload{upload, ctx, f, key}, nil
	})
}

type faultyUpload struct {
	storage.Upload
	ctx   context.Context
	store *Faulty
	key   string
}

func (u faultyUpload) Finish() (storage.Ticket, error) {
	return ask(u.ctx, u.store, Request{Finish, u.key}, func(context.Context) (storage.Ticket, error) { return u.Upload.Finish() })
}

func (u faultyUpload) Foretell() (storage.Ticket, bool) { return storage.Foretell(u.Upload) }

func (u faultyUpload) Abort() error {
	return u.store.tell(context.WithoutCancel(u.ctx), Request{Drop, u.key}, func(context.Context) error { return u.Upload.Abort() })
}

func (f *Faulty) Reveal(ctx context.Context, ticket storage.Ticket) error {
	return f.tell(ctx, Request{Reveal, ticket.Key}, func(ctx context.Context) error { return f.Store.Reveal(ctx, ticket) })
}

func (f *Faulty) Drop(ctx context.Context, ticket storage.Ticket) error {
	return f.tell(ctx, Request{Drop, ticket.Key}, func(ctx context.Context) error { return f.Store.Drop(ctx, ticket) })
}

func (f *Faulty) Staged(ctx context.Context) iter.Seq2[storage.Ticket, error] {
	return func(yield func(storage.Ticket, error) bool) {
		tickets, err := ask(ctx, f, Request{Op: Staged}, func(ctx context.Context) ([]storage.Ticket, error) {
			return collect(f.Store.Staged(ctx), -1)
		})
		yieldAll(tickets, err, yield)
	}
}
