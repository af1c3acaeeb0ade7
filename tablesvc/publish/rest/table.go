package rest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"ingest/commitlog"
	"ingest/tablesvc/publish/iceberg"
)

// entry is what matters of the metadata that the catalog has.
type entry struct {
	UUID      string             `json:"table-uuid"`
	Location  string             `json:"location"`
	Sequence  int64              `json:"last-sequence-number"`
	Current   int64              `json:"current-snapshot-id"`
	Schemas   []iceberg.Schema   `json:"schemas"`
	Snapshots []iceberg.Snapshot `json:"snapshots"`
}

func (c *Client) tableURL() string { return c.tables + "/tables/" + escape(c.place.Table) }

func (c *Client) name() string { return strings.Join(c.place.Namespace, ".") + "." + c.place.Table }

// load returns nil if there is no such table.
func (c *Client) load(ctx context.Context) (*entry, error) {
	var reply struct{ Metadata *entry }
	if err := c.call(ctx, http.MethodGet, c.tableURL(), nil, &reply); err != nil && !is(err, http.StatusNotFound) {
		return nil, err
	}
	return reply.Metadata, nil
}

// Update registers the table, or commits to its entry what that lacks. It never takes the entry back in time.
func (c *Client) Update(ctx context.Context, table *iceberg.Table) error {
	old, err := c.load(ctx)
	if err != nil {
		return err
	} else if old == nil {
		return c.register(ctx, table)
	}
	if strings.TrimRight(old.Location, "/") != table.Location {
		return fmt.Errorf("%s is another table, not the one at %s; drop it, or choose another name with ingest config", c.name(), table.Location)
	}
	snapshots := table.Snapshots()
	at := slices.IndexFunc(old.Snapshots, func(s iceberg.Snapshot) bool { return s.ID == old.Current })
	switch {
	case at < 0 || old.Snapshots[at].Summary[iceberg.CommitKey] == "":
		return fmt.Errorf("another engine has written to %s, which only ingest may; drop it there without purging, and it is registered anew", c.name())
	case old.UUID == table.UUID && old.Sequence <= table.Sequence:
		return c.commit(ctx, old, table)
	case old.UUID == table.UUID || old.Snapshots[at].Time > snapshots[len(snapshots)-1].Time:
		return commitlog.ErrOvertaken
	}
	// It is of an earlier table in the same place.
	if err := c.drop(ctx); err != nil {
		return err
	}
	return c.register(ctx, table)
}

func (c *Client) register(ctx context.Context, table *iceberg.Table) error {
	for depth := 1; depth <= len(c.place.Namespace) && is(c.call(ctx, http.MethodGet, c.tables, nil, nil), http.StatusNotFound); depth++ {
		err := c.call(ctx, http.MethodPost, c.root+"/namespaces", object{"namespace": c.place.Namespace[:depth], "properties": object{}}, nil)
		if err != nil && !is(err, http.StatusConflict) {
			return err
		}
	}
	err := c.call(ctx, http.MethodPost, c.tables+"/register", object{"name": c.place.Table, "metadata-location": table.MetadataURL()}, nil)
	if is(err, http.StatusConflict) {
		if found, _ := c.load(ctx); found == nil {
			return fmt.Errorf("the catalog has %s but cannot load it; drop it there without purging: %w", c.name(), err)
		}
	}
	return overtaken(err)
}

func (c *Client) commit(ctx context.Context, old *entry, table *iceberg.Table) error {
	var updates []object
	snapshots := table.Snapshots()
	if old.Sequence < table.Sequence {
		// The catalog numbers new schemas as we do: each is one above the highest.
		highest := 0
		for _, schema := range old.Schemas {
			highest = max(highest, schema.ID)
		}
		for _, schema := range table.Schemas[min(highest+1, len(table.Schemas)):] {
			updates = append(updates, object{"action": "add-schema", "schema": schema, "last-column-id": table.LastColumnID})
		}
		updates = append(updates, object{"action": "set-current-schema", "schema-id": table.SchemaID}, object{"action": "set-properties", "updates": table.Properties()})
		for _, snapshot := range snapshots {
			if snapshot.Sequence > old.Sequence {
				updates = append(updates, object{"action": "add-snapshot", "snapshot": snapshot})
			}
		}
		updates = append(updates, object{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": snapshots[len(snapshots)-1].ID})
	}
	for _, snapshot := range old.Snapshots {
		if snapshot.Sequence < snapshots[0].Sequence { // one at a time, as some catalogs take no more
			updates = append(updates, object{"action": "remove-snapshots", "snapshot-ids": []int64{snapshot.ID}})
		}
	}
	if len(updates) == 0 {
		return nil
	}
	return overtaken(c.call(ctx, http.MethodPost, c.tableURL(), object{"updates": updates, "requirements": []object{
		{"type": "assert-table-uuid", "uuid": table.UUID},
		{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": old.Current},
	}}, nil))
}

func overtaken(err error) error {
	if is(err, http.StatusConflict) {
		return commitlog.ErrOvertaken
	}
	return err
}

// Remove drops the entry, if it is that of the table at a location.
func (c *Client) Remove(ctx context.Context, location string) error {
	old, err := c.load(ctx)
	if old == nil || strings.TrimRight(old.Location, "/") != location {
		return err
	}
	return c.drop(ctx)
}

func (c *Client) drop(ctx context.Context) error {
	if err := c.call(ctx, http.MethodDelete, c.tableURL()+"?purgeRequested=false", nil, nil); !is(err, http.StatusNotFound) {
		return err
	}
	return nil
}
