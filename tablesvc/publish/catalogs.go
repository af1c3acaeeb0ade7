package publish

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"time"

	"ingest/commitlog"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
	"ingest/tablesvc/publish/iceberg"
	"ingest/tablesvc/publish/mirror"
	"ingest/tablesvc/publish/rest"
)

// registration is what a catalog is known to have. It may have more, so writing an old one does no harm.
type registration struct {
	Format  int              `json:"format"`
	Address string           `json:"address,omitempty"` // the setting
	Cursor  commitlog.Cursor `json:"cursor"`
	Schema  string           `json:"schema,omitempty"` // of the Hudi table, in Avro
	// Snapshot and Metadata are the Iceberg table's sequence number and version, or 0.
	Snapshot int64 `json:"snapshot,omitempty"`
	Metadata int64 `json:"metadata,omitempty"`
	// Delta is the schema of the Delta table, if that is registered.
	Delta string `json:"delta,omitempty"`
	// Silent is when the catalog last let a request time out.
	Silent time.Time `json:"silent,omitzero"`
}

// silentRest is how long writers leave a catalog alone that does not answer, so that not each of them waits for it.
const silentRest = 5 * time.Minute

// catalog is one of the kinds of catalog in which a table can be registered.
type catalog struct {
	name   string
	wanted func(commitlog.Publishing) string
	// update brings the catalog up to date, and notes in entry how far it got.
	update func(r *round, ctx context.Context, entry *registration) error
	remove func(r *round, ctx context.Context, address string) error
}

const glueName = "glue"

func catalogs() []catalog {
	return []catalog{
		{glueName, func(p commitlog.Publishing) string { return p.Glue }, (*round).updateGlue, (*round).removeFromGlue},
		{"rest-catalog", func(p commitlog.Publishing) string { return p.REST }, (*round).updateREST, (*round).removeFromREST},
	}
}

func (c catalog) read(ctx context.Context, store storage.Store) (entry registration, err error) {
	_, err = readObject(ctx, store, c.name, &entry, &entry.Format)
	return entry, err
}

func (entry registration) encode() []byte {
	entry.Format = stateVersion
	return plainjson.Encode(entry)
}

func (r *round) record(ctx context.Context, name string, entry registration) error {
	return r.log.Store().Put(ctx, mirror.OwnFolder+name, entry.encode())
}

// enrolment is a catalog in use, and what it has.
type enrolment struct {
	catalog
	entry  registration
	failed bool
}

// enrol leaves the catalog at an old address, which must come before its Iceberg table is withdrawn.
// It returns nil unless there is one to keep current.
func (r *round) enrol(ctx context.Context, c catalog) *enrolment {
	entry, err := c.read(ctx, r.log.Store())
	wanted := c.wanted(r.head.Settings.Publishing)
	if err == nil && entry.Address != wanted {
		var head commitlog.Head // read after the entry, so that a sleeper does not act on old settings
		if head, err = r.log.Head(ctx); err == nil && c.wanted(head.Settings.Publishing) != wanted {
			err = commitlog.ErrOvertaken
		}
	}
	if err == nil && entry.Address != wanted {
		// A catalog that is gone for good must not be asked for ever, so there is one try.
		if entry.Address != "" {
			if err := c.remove(r, ctx, entry.Address); err != nil {
				r.note(c.name, fmt.Errorf("%s is no longer kept current; if it has the table, remove that by hand: %w", entry.Address, err))
			}
		}
		entry = registration{Address: wanted}
		err = r.record(ctx, c.name, entry)
	}
	if ok := r.note(c.name, err); !ok || wanted != "" {
		return &enrolment{c, entry, !ok}
	}
	return nil
}

// register updates the catalogs that have not failed in this round. It returns the oldest Iceberg
// snapshot that any of them may point to.
func (r *round) register(ctx context.Context, enrolled []*enrolment) int64 {
	oldest := int64(math.MaxInt64)
	for _, e := range enrolled {
		now := r.log.Store().Now()
		resting := !r.Thorough && now.Sub(e.entry.Silent) < silentRest
		if before := e.entry.encode(); !e.failed && !resting && (!r.Purge || e.entry.Snapshot > 0) { // only a snapshot keeps rows
			err := e.update(r, ctx, &e.entry)
			e.failed, e.entry.Silent = !r.note(e.name, err), time.Time{}
			if cause, ok := errors.AsType[net.Error](err); ok && cause.Timeout() {
				e.entry.Silent = now
			}
			if !slices.Equal(before, e.entry.encode()) {
				r.note(e.name, r.record(ctx, e.name, e.entry))
			}
		}
		if e.entry.Snapshot > 0 || e.entry.Address == "" { // the latter could not be read
			oldest = min(oldest, e.entry.Snapshot)
		}
	}
	return oldest
}

// registrable returns a format's state, or false if its newest metadata has no name yet.
func (r *round) registrable(ctx context.Context, f format) (state, bool, error) {
	s, _, err := f.read(ctx, r.log.Store())
	return s, err == nil && len(s.Versions) > 0 && !s.Unfinished, err
}

func (r *round) updateREST(ctx context.Context, entry *registration) error {
	s, ready, err := r.registrable(ctx, icebergFormat())
	if !ready {
		return err
	}
	if table := s.Table.(*iceberg.Table); table.Version != entry.Metadata || r.Thorough {
		client, err := connectREST(ctx, entry.Address)
		if err == nil {
			err = client.Update(ctx, table)
		}
		if err != nil {
			return err
		}
		entry.Snapshot, entry.Metadata = table.Sequence, table.Version
	}
	entry.Cursor = s.newest().Cursor
	return nil
}

func (r *round) removeFromREST(ctx context.Context, address string) error {
	client, err := connectREST(ctx, address)
	if err != nil {
		return err
	}
	return client.Remove(ctx, mirror.URL(r.log.Store()))
}

func connectREST(ctx context.Context, address string) (*rest.Client, error) {
	place, err := commitlog.ParseRESTCatalog(address)
	if err != nil {
		return nil, err
	}
	return rest.Connect(ctx, place)
}
