// Package storage is the small object store that tables and inputs live in.
//   - A write that returned nil is durable, and the next read or listing sees it.
//   - An object is seen whole or not at all.
//   - A write that returned an error other than those named below may still land, at any later time.
package storage

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"
)

// Errors that callers branch on. Each is a definite answer: the request changed nothing.
// Copy and Reveal are repeated after a lost reply, so their ErrNotFound may follow their own success.
var (
	ErrNotFound = errors.New("no such object")
	ErrExists   = errors.New("object already exists")
	ErrChanged  = errors.New("object has changed")
	// ErrRefused marks any other failure of a request that did not land and never will:
	// wrong credentials, a missing bucket, a full disk, an endpoint that was never reached.
	ErrRefused = errors.New("refused by the store")
)

// ErrUnavailable marks a failure that may pass by itself, as when the store is down or overloaded.
var ErrUnavailable = errors.New("the store is unavailable")

// outage is a cause that also matches ErrUnavailable, and keeps its own message.
type outage struct{ error }

func (o outage) Unwrap() []error { return []error{o.error, ErrUnavailable} }

// refusal is a cause that also matches ErrRefused, and keeps its own message.
type refusal struct{ error }

func (r refusal) Unwrap() []error { return []error{r.error, ErrRefused} }

// Version identifies one state of an object. Equal bytes may give equal versions.
type Version string

// Info describes an object.
type Info struct {
	Key      string
	Size     int64
	Modified time.Time // by the store's clock
	Version  Version
	Folder   bool // a common prefix in a shallow listing; Key ends with a slash; a local one may be empty
	Direct   bool // known from a listing to be no symbolic link
}

// ListOptions selects the keys of a listing.
type ListOptions struct {
	Prefix  string
	After   string // list only keys greater than this
	Shallow bool   // stop at the first slash after Prefix
}

// Ticket is a single-use right to give a staged file its name. Any process may use it.
type Ticket struct {
	Key   string   `json:"key"`
	ID    string   `json:"id"`
	Parts []string `json:"parts,omitempty"`
}

// Upload is a file being staged. It is not safe for concurrent use.
type Upload interface {
	io.Writer
	// Finish makes the bytes durable, still without a name.
	// The ticket is durable, or spoilt, before any later Put, Create or Swap.
	Finish() (Ticket, error)
	// Abort discards the bytes.
	Abort() error
}

// Foreteller is an Upload that may know its ticket before Finish has made its bytes durable.
type Foreteller interface {
	// Foretell follows the last Write. Should Finish return another ticket, the foretold one is spoilt.
	Foretell() (ticket Ticket, known bool)
}

// Foretell asks any upload.
func Foretell(upload Upload) (ticket Ticket, known bool) {
	if foreteller, ok := upload.(Foreteller); ok {
		return foreteller.Foretell()
	}
	return Ticket{}, false
}

// File reads ranges of one version of an object, and fails with ErrChanged once it is replaced.
// It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.Closer
	Info() Info
}

// Store holds objects under slash-separated keys, relative to its root.
// It is safe for concurrent use, and bounds its own use of connections and file descriptors.
type Store interface {
	// URL is the root as other engines name it: an absolute path, or s3://bucket/prefix.
	URL() string
	// Now is the store's time, as well as it is known without a request.
	Now() time.Time

	// Get reads a whole object, or fails with ErrNotFound.
	Get(ctx context.Context, key string) ([]byte, Info, error)
	// Stat describes an object, or fails with ErrNotFound.
	Stat(ctx context.Context, key string) (Info, error)
	// Open reads an object by ranges. Given Key and Size, it needs no request of its own.
	Open(ctx context.Context, object Info) (File, error)
	// List yields objects in byte order of their keys, a page at a time.
	List(ctx context.Context, opts ListOptions) iter.Seq2[Info, error]

	// Put writes an object whatever is there.
	Put(ctx context.Context, key string, data []byte) error
	// Create writes an object, or fails with ErrExists. It sends the request once.
	Create(ctx context.Context, key string, data []byte) (Version, error)
	// Swap replaces version old, or fails with ErrChanged. It sends the request once.
	// Stores disagree on swapping a missing object, so swap only what is never deleted or Put.
	Swap(ctx context.Context, key string, old Version, data []byte) (Version, error)
	// Copy writes that version of from under a second key, or fails with ErrNotFound or ErrChanged.
	Copy(ctx context.Context, from string, version Version, to string) error
	// Delete removes objects in no particular order. A missing one is no error.
	Delete(ctx context.Context, keys ...string) error

	// Stage starts a file that gets the name key only when its ticket is revealed.
	Stage(ctx context.Context, key string) (Upload, error)
	// Reveal names a staged file, or fails with ErrNotFound if the ticket was used, dropped or spoilt,
	// or if its bytes have not landed.
	Reveal(ctx context.Context, ticket Ticket) error
	// Drop discards a staged file. Success does not prove that it was not revealed first.
	Drop(ctx context.Context, ticket Ticket) error
	// Staged yields the unused tickets, without their parts, as far as the store can list them.
	Staged(ctx context.Context) iter.Seq2[Ticket, error]
}

// ManyCreator is a Store that can write the same bytes under many keys for less than one Create each.
type ManyCreator interface {
	// CreateMany writes those of the objects that are absent. They must never be changed in place.
	// Each is durable only once a ticket has been revealed in its folder.
	CreateMany(ctx context.Context, keys []string, data []byte) error
}
