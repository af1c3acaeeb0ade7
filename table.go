package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/storage"
	"ingest/tablesvc"
)

// ErrNoTable means that there is no table at a location.
var ErrNoTable = commitlog.ErrNoTable

// UnknownOutcomeError means that the store went out of reach while a commit was being decided.
// Any other error from a load or a commit means that none of that commit's rows will ever show.
type UnknownOutcomeError = commitlog.UnknownError

// BadRowError is a row that cannot be loaded as it is, with its file, line, column and value.
type BadRowError = batch.BadRowError

// Table is an open table. It is safe for concurrent use, and needs no closing.
type Table struct {
	store  storage.Store
	log    *commitlog.Log
	budget *batch.Budget
	opts   Options

	appended atomic.Bool
	upkeep   Upkeep
}

// Open opens the table at a path or an s3:// URL, or fails with ErrNoTable.
func Open(ctx context.Context, location string, opts Options) (*Table, error) {
	t, err := locate(ctx, location, opts)
	if err != nil {
		return nil, err
	}
	if t.log, err = commitlog.Open(ctx, t.store, commitlog.Options{}); err != nil {
		return nil, err
	}
	return t, nil
}

// locate returns a Table that has no log yet.
func locate(ctx context.Context, location string, opts Options) (*Table, error) {
	opts, err := opts.withDefaults()
	if err != nil {
		return nil, err
	}
	store, err := storage.Open(ctx, location, opts.tableStorage())
	if err != nil {
		return nil, err
	}
	return &Table{store: store, budget: opts.budget(), opts: opts, upkeep: Upkeep{Context: context.WithoutCancel(ctx), linger: appendsLinger}}, nil
}

// Create makes a table in an empty place. A table that is there already is opened,
// if it agrees with what the definition states.
func Create(ctx context.Context, location string, def Definition, opts Options) (*Table, error) {
	wanted, err := def.withSchema()
	if err != nil {
		return nil, err
	}
	t, err := locate(ctx, location, opts)
	if err != nil {
		return nil, err
	}
	if t.log, err = commitlog.Create(ctx, t.store, wanted, commitlog.Options{}); err != nil {
		return nil, err
	}
	if err := t.checkAgrees(wanted); err != nil {
		return nil, err
	}
	t.publish(ctx, tablesvc.Auto)
	return t, nil
}

// withSchema is what Create stores.
func (def Definition) withSchema() (commitlog.Definition, error) {
	parsed, partitioning, err := def.parse()
	switch {
	case err != nil:
		return parsed, err
	case def.OrderBy != "" && def.Key == nil:
		return parsed, optionErrorf("--order-by needs --key")
	case def.Schema == "":
		return parsed, nil
	}
	columns, err := parseSchema(def.Schema)
	if err != nil {
		return parsed, err
	}
	partitioned, err := partitioning.bind(columns)
	if err != nil {
		return parsed, err
	}
	parsed, err = def.bind(partitioned.Schema(), partitioned.stored)
	parsed.Schema = schema.AssignIDs(partitioned.Schema())
	return parsed, err
}

// Location is the table's absolute path or URL.
func (t *Table) Location() string { return t.store.URL() }

// Setting is one of a table's settings, with the value in effect.
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Settings returns every setting, as of the last time that this Table read them.
func (t *Table) Settings() []Setting {
	var settings []Setting
	for _, pair := range t.log.Settings().Pairs() {
		settings = append(settings, Setting{pair[0], pair[1]})
	}
	return settings
}

// Configure changes settings, all or none, for every writer of the table. The keys are those of Settings.
func (t *Table) Configure(ctx context.Context, changes map[string]string) error {
	before := t.log.Settings().Publishing
	err := t.log.Configure(ctx, func(settings *commitlog.Settings) error {
		if err := setAll(settings, changes); err != nil {
			return err
		}
		return checkSortBy(*settings, t.log.Schema())
	})
	if err == nil && t.log.Settings().Publishing != before {
		t.publish(ctx, tablesvc.Auto)
	}
	return err
}

func setAll(settings *commitlog.Settings, changes map[string]string) error {
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		faults = append(faults, settings.Set(key, changes[key]))
	}
	if err := cmp.Or(errors.Join(faults...), settings.Publishing.Check()); err != nil {
		return &OptionError{err}
	}
	return nil
}

func checkSortBy(settings commitlog.Settings, columns *arrow.Schema) error {
	for _, name := range settings.SortBy {
		if columns != nil && schema.Find(columns.Fields(), name) < 0 {
			return fmt.Errorf("sort-by: the table has no column %q%s", name, suggestColumn(name, columns))
		}
	}
	return nil
}
