package ingest

import (
	"context"
	"errors"

	"ingest/tablesvc"
	"ingest/tablesvc/publish"
)

// PublishingLag says how far Iceberg, Delta or a catalog is behind the table.
type PublishingLag = publish.Lag

// DDL returns the SQL that makes the table queryable in trino, spark, athena or duckdb.
func (t *Table) DDL(ctx context.Context, engine string) (string, error) {
	text, err := publish.DDL(ctx, t.log, engine)
	if errors.Is(err, publish.ErrUnknownEngine) {
		return "", optionErrorf("--ddl %q: %w", engine, err)
	}
	return text, err
}

// publish ends a write: it publishes what has been committed, or logs and returns what is behind.
func (t *Table) publish(ctx context.Context, mode tablesvc.Mode) []PublishingLag {
	if t == nil || t.log == nil || !t.log.Settings().Publishing.Ever || ctx.Err() != nil {
		return nil
	}
	behind, err := t.newService(mode, nil).CatchUp(ctx)
	if err != nil && ctx.Err() == nil {
		t.opts.Logger.Warn("publishing failed; the Hudi table is not affected", "table", t.Location(), "error", err)
	}
	message := "not published yet"
	if err == nil {
		message += "; the next round of services will do it"
	}
	for _, lag := range behind {
		t.opts.Logger.Warn(message, "table", t.Location(), "to", lag.Name, "commits", lag.Commits)
	}
	return behind
}

// changed publishes a change of rows, if one was made.
func (t *Table) changed(ctx context.Context, result ChangeResult, err error) (ChangeResult, error) {
	if result.Commit != "" {
		t.publish(ctx, tablesvc.Auto)
	}
	return result, err
}
