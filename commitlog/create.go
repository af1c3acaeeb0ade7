package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/schema"
	"ingest/internal/storage"
)

// Partition is one level of a table's folders.
type Partition struct {
	Column string `json:"column"`
	Expr   string `json:"expr,omitempty"` // how a derived column is computed, in the user's words
}

// Definition describes a new table.
type Definition struct {
	Name       string        // the last part of the store's URL if empty
	Schema     *arrow.Schema // may be nil: the first commit with rows then brings one
	Partitions []Partition
	Key        []string // columns
	OrderBy    string
	Lock       string // the provider, with no secret in it
	Settings   Settings
}

var (
	avroName      = regexp.MustCompile(`^[A-Za-z_]\w*$`)
	notInAvroName = regexp.MustCompile(`\W`)
)

// Create makes a table in an empty place, or opens the one that is there. In a race one definition
// wins, so callers compare the table with what they asked for.
func Create(ctx context.Context, store storage.Store, definition Definition, opts Options) (*Log, error) {
	l := newLog(store, opts)
	err := l.open(ctx)
	if errors.Is(err, ErrNoTable) {
		err = l.create(ctx, definition)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Log) create(ctx context.Context, definition Definition) error {
	head, err := l.firstHead(definition)
	if err != nil {
		return err
	}
	if err := l.checkEmpty(ctx); err != nil {
		return err
	}
	if err := l.probeServer(ctx); err != nil {
		return err
	}
	// The head decides the race, and all that follows can be done by anyone, any number of times.
	if err := l.ensure(ctx, headKey, plainjson.Encode(head)); err != nil {
		return err
	}
	if head, err = l.readHead(ctx); err != nil {
		return err
	}
	properties := hudi.NewProperties(head.Name, head.partitionColumns(), head.Key, head.OrderBy)
	if err := l.ensure(ctx, hudi.PropertiesKey, properties); err != nil {
		return err
	}
	if l.properties, err = hudi.ParseProperties(properties); err != nil {
		return err
	}
	l.prepared = true
	return l.startTimeline(ctx)
}

func (l *Log) firstHead(definition Definition) (*Head, error) {
	name := notInAvroName.ReplaceAllString(cmp.Or(definition.Name, path.Base(l.store.URL())), "_")
	if !avroName.MatchString(name) {
		name = "_" + name
	}
	head := &Head{Format: formatVersion, Nonce: l.Nonce(), Name: name, Partitions: definition.Partitions,
		Key: definition.Key, OrderBy: definition.OrderBy, Lock: definition.Lock, Settings: definition.Settings}
	for _, column := range head.definingColumns() {
		if !avroName.MatchString(column) {
			return nil, fmt.Errorf("column %q cannot partition, key or order a table: Hudi does not accept its name", column)
		}
	}
	if definition.Schema != nil {
		if err := head.setSchema(schema.AssignIDs(definition.Schema)); err != nil {
			return nil, err
		}
	}
	return head, head.Settings.check(definition.Schema)
}

func (h *Head) partitionColumns() (columns []string) {
	for _, partition := range h.Partitions {
		columns = append(columns, partition.Column)
	}
	return columns
}

// definingColumns returns those that every schema of the table must have.
func (h *Head) definingColumns() []string {
	columns := append(h.partitionColumns(), h.Key...)
	if h.OrderBy != "" {
		columns = append(columns, h.OrderBy)
	}
	return columns
}

// checkEmpty allows only what another creator of the same table may have written.
func (l *Log) checkEmpty(ctx context.Context) error {
	for object, err := range l.store.List(ctx, storage.ListOptions{}) {
		if err != nil || object.Key == headKey {
			return err
		}
		if strings.HasPrefix(object.Key, ownFolder) {
			continue
		}
		if racing, err := l.exists(ctx, headKey); err != nil || racing {
			return err
		}
		return fmt.Errorf("%s holds %s, and is not a table: %w", l.store.URL(), object.Key, ErrNotEmpty)
	}
	return nil
}

type probe struct {
	Format int    `json:"format"`
	Nonce  string `json:"nonce"`
}

func (l *Log) unsafeStore(header string) error {
	return fmt.Errorf("the store of %s ignores conditional writes (%s), so concurrent commits could overwrite one another; "+
		"use Amazon S3, a current MinIO or a local folder", l.store.URL(), header)
}

// probeServer checks both conditional writes. A new folder is spared that: creating its head
// shows that it can be written, and has the hard links that both rest on.
func (l *Log) probeServer(ctx context.Context) error {
	if !storage.IsRemote(l.store.URL()) {
		return nil
	}
	if err := l.probeCreate(ctx); err != nil {
		return err
	}
	return l.probeSwap(ctx)
}

// probeCreate checks that the store refuses to create an object twice.
func (l *Log) probeCreate(ctx context.Context) error {
	for range 2 {
		err := l.persist(ctx, func() error {
			_, err := l.store.Create(ctx, probeKey, plainjson.Encode(probe{formatVersion, l.Nonce()}))
			return err
		})
		if errors.Is(err, storage.ErrExists) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return l.unsafeStore("If-None-Match")
}

// probeSwap checks that the store refuses to replace one version twice.
func (l *Log) probeSwap(ctx context.Context) error {
	_, info, err := l.store.Get(ctx, probeKey)
	if err != nil {
		return err
	}
	for range 2 {
		err := l.persist(ctx, func() error {
			_, err := l.store.Swap(ctx, probeKey, info.Version, plainjson.Encode(probe{formatVersion, l.Nonce()}))
			return err
		})
		if errors.Is(err, storage.ErrChanged) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return l.unsafeStore("If-Match")
}

// startTimeline publishes an empty first commit and sets the floor there. Readers show any file
// older than the first commit, so no instant with files may be.
func (l *Log) startTimeline(ctx context.Context) error {
	if l.knownHead().Floor != "" {
		return nil
	}
	first, err := l.publishMarker(ctx, "")
	if err != nil {
		return err
	}
	_, err = l.updateHead(ctx, func(head *Head) error {
		if head.Floor != "" {
			return errNoChange
		}
		head.Floor = first
		return nil
	})
	return err
}

// Prepare does what must come before the first write through l: it checks the store, finishes the
// table's creation, and takes in what another engine has written. Every write calls it; a writer
// calls it itself before it relies on Schema or Progress. It fails with ErrReadOnly if it must.
func (l *Log) Prepare(ctx context.Context) error {
	if err := l.preparing.enter(ctx); err != nil {
		return err
	}
	defer l.preparing.leave()
	if l.prepared {
		return nil
	}
	if err := l.Writable(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{l.probeCreate, l.takeOver, l.takeBack, l.startTimeline, l.awaitRetype} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	l.prepared = true
	return nil
}
