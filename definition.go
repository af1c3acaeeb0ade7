package ingest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/schema"
	"ingest/lock"
)

// Definition is what a table's writers must agree on.
type Definition struct {
	// Schema lists the columns, as in "id bigint, price decimal(9,2)". If it is empty, the first load decides.
	Schema string
	// PartitionBy lists columns and named expressions, as in "region, day=date(ts)".
	PartitionBy string
	// Key names the columns that identify a row, and OrderBy the one whose greatest value marks its latest state.
	Key     []string
	OrderBy string
	// Lock is the provider that orders the writes that change rows; empty means "storage".
	Lock string
	// Settings holds what Table.Configure takes.
	Settings map[string]string
}

// parse checks a definition, and fills in only what it states.
func (def Definition) parse() (parsed commitlog.Definition, _ partitioning, err error) {
	partitioning, err := parsePartitioning(def.PartitionBy)
	if err != nil {
		return parsed, nil, err
	}
	if err := setAll(&parsed.Settings, def.Settings); err != nil {
		return parsed, nil, err
	}
	if def.Lock != "" {
		if parsed.Lock, err = lock.Canonical(def.Lock); err != nil {
			return parsed, nil, optionErrorf("--lock: %w", err)
		}
	}
	parsed.Partitions, parsed.OrderBy = partitioning.unbound(), safeName(def.OrderBy)
	for _, name := range def.Key {
		if name = safeName(strings.TrimSpace(name)); name == "" || slices.Contains(parsed.Key, name) {
			return parsed, nil, optionErrorf("--key names each column once")
		}
		parsed.Key = append(parsed.Key, name)
	}
	return parsed, partitioning, nil
}

// bind returns the definition of a table with the given columns, whose names it spells as they do.
func (def Definition) bind(columns *arrow.Schema, partitions []commitlog.Partition) (commitlog.Definition, error) {
	bound, _, err := def.parse()
	if err != nil {
		return bound, err
	}
	find := func(flag, name string) (string, error) {
		at := schema.Find(columns.Fields(), strings.TrimSpace(name))
		if at < 0 {
			return "", fmt.Errorf("%s: there is no column %q%s", flag, name, suggestColumn(name, columns))
		} else if kind := columns.Field(at).Type; arrow.IsNested(kind.ID()) {
			return "", fmt.Errorf("%s: column %q is a %s, and only plain values will do", flag, name, schema.TypeName(kind))
		}
		return columns.Field(at).Name, nil
	}
	for i, name := range def.Key {
		if bound.Key[i], err = find("--key", name); err != nil {
			return bound, err
		}
	}
	if def.OrderBy != "" {
		if bound.OrderBy, err = find("--order-by", def.OrderBy); err != nil {
			return bound, err
		}
	}
	bound.Partitions = partitions
	return bound, checkSortBy(bound.Settings, columns)
}

// safeName is what a table calls a column that the user names, unless it clashes with another.
func safeName(name string) string {
	if name == "" {
		return ""
	}
	return schema.SafeNames(arrow.NewSchema([]arrow.Field{{Name: name, Type: arrow.Null}}, nil)).Field(0).Name
}

func parseSchema(text string) (*arrow.Schema, error) {
	columns, err := schema.Parse(text)
	if err != nil {
		return nil, optionErrorf("--schema: %w", err)
	}
	return columns, nil
}

// lockProvider is never empty.
func (t *Table) lockProvider() string {
	provider, _ := lock.Canonical(t.log.Lock()) // It was checked before it was stored.
	return provider
}

// checkAgrees refuses a definition that states something other than the table holds.
func (t *Table) checkAgrees(wanted commitlog.Definition) error {
	for _, trait := range []struct{ flag, wanted, held string }{
		{"--partition-by", partitionText(wanted.Partitions), partitionText(t.log.Partitions())},
		{"--key", strings.Join(wanted.Key, ","), strings.Join(t.log.Key(), ",")},
		{"--order-by", wanted.OrderBy, t.log.OrderBy()},
		{"--lock", wanted.Lock, t.lockProvider()},
	} {
		if trait.wanted == "" || strings.EqualFold(trait.wanted, trait.held) {
			continue
		}
		held, remedy := "without "+trait.flag, "or use a new table"
		if trait.held != "" {
			held = fmt.Sprintf("with %s %q", trait.flag, trait.held)
		}
		if t.log.Schema() == nil {
			remedy = "or delete the table, which has never had a row"
		}
		return fmt.Errorf("table %s was created %s, so it cannot take %q; leave out %s, %s", t.Location(), held, trait.wanted, trait.flag, remedy)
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
