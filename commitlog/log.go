// Package commitlog publishes commits to one Hudi table from many processes, and reads them back.
//   - An acknowledged commit is in the table exactly once, for good.
//   - A commit is visible whole or not at all, and one reported as failed never shows a row.
//   - An append takes no lock, and waits for no other writer unless they share a source.
//   - Any process may crash or pause at any step. Clocks decide only how soon things happen.
//
// docs/protocol.md describes the steps, and docs/table-format.md the objects.
package commitlog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/storage"
)

// Errors that callers branch on.
var (
	ErrNoTable  = errors.New("no table")
	ErrNotEmpty = errors.New("a table is created only in an empty place")
	ErrReadOnly = errors.New("ingest can read this table but not write to it")
	// ErrAborted and ErrSchemaChanged mean that no row is visible: begin again and replay.
	ErrAborted       = errors.New("the commit was aborted, and added no rows")
	ErrSchemaChanged = errors.New("another writer changed the table's schema, and the commit added no rows")
	ErrConflict      = fmt.Errorf("another writer changed the same rows: %w", ErrAborted)
	ErrFilesGone     = errors.New("its files have been cleaned")
)

// formatVersion is carried by every object that ingest adds to a table.
const formatVersion = 1

// Keys and key prefixes of those objects.
const (
	ownFolder      = hudi.MetaFolder + ".ingest/"
	headKey        = ownFolder + "head"
	probeKey       = ownFolder + "probe"
	retireKey      = ownFolder + "retire"
	outcomeFolder  = ownFolder + "outcome/"
	declaredFolder = ownFolder + "declared/"
	claimsFolder   = ownFolder + "claims/"
	progressFolder = ownFolder + "progress/"
	sideFolder     = ownFolder + "side/"
)

func checkFormat(key string, format, newest int) error {
	if format < formatVersion || format > newest {
		return fmt.Errorf("%s has format version %d, and this release knows version %d: upgrade ingest", key, format, newest)
	}
	return nil
}

// Options is what a Log takes from its surroundings. The zero value is the real ones.
// The clock is the store's.
type Options struct {
	Process  Process
	Dead     func(Process) bool // whether a process is known to have ended; never needed for safety
	Sleep    func(context.Context, time.Duration) error
	Random   func() uint64 // never called concurrently
	Parallel int           // requests in flight for one step; 1 keeps them on the caller's goroutine
}

func (o Options) withDefaults() Options {
	if o.Process == (Process{}) {
		o.Process = thisProcess()
	}
	if o.Dead == nil {
		o.Dead = o.Process.outlived
	}
	if o.Sleep == nil {
		o.Sleep = sleep
	}
	if o.Random == nil {
		o.Random = rand.Uint64
	}
	if o.Parallel <= 0 {
		o.Parallel = 64
	}
	return o
}

// Log is an open table. It is safe for concurrent use.
type Log struct {
	store      storage.Store
	opts       Options
	properties hudi.Properties

	preparing gate
	prepared  bool // guarded by preparing

	mu           sync.Mutex // never held across a request
	head         *Head      // the newest seen
	lastInstant  string     // the highest that this Log has tried, but for head starts that are not committed
	crowdedUntil time.Time  // until when instants are secured before use
	own          Activity
	lastAppend   lastAppend
	headStart    *headStart // the latest
	givenUp      []string
	partitions   map[string]bool // known to have their metadata file
	records      map[string]*record
	recordBytes  int
	runs         map[string]*runIndex
}

func newLog(store storage.Store, opts Options) *Log {
	return &Log{store: store, opts: opts.withDefaults(), preparing: newGate(), head: new(Head),
		partitions: map[string]bool{}, records: map[string]*record{}, runs: map[string]*runIndex{}}
}

// Open opens a table, whichever engine wrote it, or fails with ErrNoTable. It writes nothing.
func Open(ctx context.Context, store storage.Store, opts Options) (*Log, error) {
	l := newLog(store, opts)
	if err := l.open(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) open(ctx context.Context) error {
	data, _, err := l.store.Get(ctx, hudi.PropertiesKey)
	if errors.Is(err, storage.ErrNotFound) {
		return fmt.Errorf("%w at %s", ErrNoTable, l.store.URL())
	} else if err != nil {
		return err
	}
	if l.properties, err = hudi.ParseProperties(data); err != nil {
		return fmt.Errorf("%s/%s: %w", l.store.URL(), hudi.PropertiesKey, err)
	}
	switch p := l.properties; {
	case p.MergeOnRead:
		return fmt.Errorf("%s is a merge-on-read table; ingest reads and writes only copy-on-write tables", l.store.URL())
	case p.Version != 6 && p.Version != 8 && p.Version != 9:
		return fmt.Errorf("%s has Hudi table version %d; ingest reads versions 6, 8 and 9", l.store.URL(), p.Version)
	case p.BaseFileFormat != "PARQUET":
		return fmt.Errorf("%s holds %s files; ingest reads only Parquet tables", l.store.URL(), p.BaseFileFormat)
	}
	_, err = l.Head(ctx)
	return err
}

// owned reports whether the table has a head: ingest created it, or has taken it over.
func (l *Log) owned() bool { return l.knownHead().Format != 0 }

// Writable returns nil, or an ErrReadOnly that gives the reason.
func (l *Log) Writable() error {
	switch p := l.properties; {
	case p.MetadataTable:
		return l.readOnly("it has a Hudi metadata table, which ingest would leave out of date")
	case p.Version != 6:
		return l.readOnly(fmt.Sprintf("it has Hudi table version %d, and ingest writes version 6", p.Version))
	case strings.Contains(p.KeyGenerator, "."):
		return l.readOnly("its keys and folders come from " + p.KeyGenerator)
	case !p.MetaFields:
		return l.readOnly("its rows lack Hudi's meta columns")
	case p.DropsPartitionColumns:
		return l.readOnly("its files lack the partition columns")
	}
	return nil
}

func (l *Log) readOnly(reason string) error {
	return fmt.Errorf("%s: %w: %s; load into a new table", l.store.URL(), ErrReadOnly, reason)
}

// Store returns the store that holds the table.
func (l *Log) Store() storage.Store { return l.store }

// Options returns the options in effect.
func (l *Log) Options() Options { return l.opts }

// Name returns the table's name in Hudi.
func (l *Log) Name() string { return l.properties.Name }

// Schema returns the schema that writers use, as last seen. It is nil until the table has one,
// and for another engine's table until Prepare: readers take the schema of a Snapshot.
func (l *Log) Schema() *arrow.Schema { return l.knownHead().schema }

// Settings returns the stored settings, as last seen.
func (l *Log) Settings() Settings { return l.knownHead().Settings }

// Partitions returns the partition columns, outermost first.
func (l *Log) Partitions() []Partition {
	if l.owned() {
		return slices.Clone(l.knownHead().Partitions)
	}
	var partitions []Partition
	for _, column := range l.properties.PartitionFields {
		partitions = append(partitions, Partition{Column: column})
	}
	return partitions
}

// Key returns the columns of the record key, if the table has one.
func (l *Log) Key() []string { return slices.Clone(l.properties.KeyFields) }

// OrderBy returns the column that decides between rows with one key, if there is one.
func (l *Log) OrderBy() string { return l.properties.OrderingField }

// Lock returns the lock provider that the table was created with; empty for the default.
func (l *Log) Lock() string { return l.knownHead().Lock }

// Layout is how a table spells its folders and keys.
type Layout struct {
	HiveStyle, URLEncode bool
	// ComplexKeys is set if keys may name their columns. For a key of one column, which only a table
	// that Spark created can have, Hudi's releases disagree: look at a stored key.
	ComplexKeys bool
}

// Layout returns the table's layout.
func (l *Log) Layout() Layout {
	p := l.properties
	theirs := !l.owned() || l.knownHead().TakenOver
	return Layout{p.HiveStyle, p.URLEncode, len(p.KeyFields) > 1 || theirs && p.KeyGenerator == "Complex"}
}

// Activity is what one Log has committed.
type Activity struct {
	Commits, Sources int
	Newest           string // instant
}

// Activity returns what has been committed through l.
func (l *Log) Activity() Activity {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.own
}
