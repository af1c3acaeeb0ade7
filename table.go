package ingest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/internal/storage"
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
	return &Table{store: store, budget: opts.budget(), opts: opts}, nil
}

// Definition is what a table's writers must agree on.
type Definition struct {
	// Schema lists the columns, as in "id bigint, price decimal(9,2)". If it is empty, the first load decides.
	Schema string
	// PartitionBy lists columns and named expressions, as in "region, day=date(ts)".
	PartitionBy string
	// Settings holds what Table.Configure takes.
	Settings map[string]string
}

// Create makes a table in an empty place. A table that is there already is opened,
// if it agrees with what the definition states.
func Create(ctx context.Context, location string, def Definition, opts Options) (*Table, error) {
	wanted, err := def.parse()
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
	return t, nil
}

func (def Definition) parse() (parsed commitlog.Definition, err error) {
	partitioning, err := parsePartitioning(def.PartitionBy)
	if err != nil {
		return parsed, err
	}
	if err := setAll(&parsed.Settings, def.Settings); err != nil {
		return parsed, err
	}
	if def.Schema == "" {
		parsed.Partitions = partitioning.unbound()
		return parsed, nil
	}
	columns, err := parseSchema(def.Schema)
	if err != nil {
		return parsed, err
	}
	bound, err := partitioning.bind(columns)
	if err != nil {
		return parsed, err
	}
	parsed.Schema, parsed.Partitions = schema.AssignIDs(bound.Schema()), bound.stored
	return parsed, checkSortBy(parsed.Settings, parsed.Schema)
}

func parseSchema(text string) (*arrow.Schema, error) {
	columns, err := schema.Parse(text)
	if err != nil {
		return nil, optionErrorf("--schema: %w", err)
	}
	return columns, nil
}

// checkAgrees refuses a definition that states something other than the table holds.
func (t *Table) checkAgrees(wanted commitlog.Definition) error {
	if wanted.Partitions != nil && !samePartitions(wanted.Partitions, t.log.Partitions()) {
		has := "is not partitioned"
		if text := partitionText(t.log.Partitions()); text != "" {
			has = fmt.Sprintf("is partitioned by %q", text)
		}
		return fmt.Errorf("table %s %s, not by %q; leave out --partition-by, or use a new table", t.Location(), has, partitionText(wanted.Partitions))
	}
	if has := t.log.Schema(); wanted.Schema != nil && (has == nil || !schema.Equal(has, wanted.Schema)) {
		return fmt.Errorf("table %s exists with other columns; ingest status shows them", t.Location())
	}
	held, unset := t.log.Settings().Pairs(), commitlog.Settings{}.Pairs()
	for i, setting := range wanted.Settings.Pairs() {
		if setting != unset[i] && setting != held[i] {
			return fmt.Errorf("table %s exists with %s=%s; change that with ingest config", t.Location(), held[i][0], held[i][1])
		}
	}
	return nil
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
	return t.log.Configure(ctx, func(settings *commitlog.Settings) error {
		if err := setAll(settings, changes); err != nil {
			return err
		}
		return checkSortBy(*settings, t.log.Schema())
	})
}

func setAll(settings *commitlog.Settings, changes map[string]string) error {
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		faults = append(faults, settings.Set(key, changes[key]))
	}
	if err := errors.Join(faults...); err != nil {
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
