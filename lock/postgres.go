package lock

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const undefinedTable = "42P01"

// postgres is a shelf of rows. They are not session locks, which a stopped process would keep for ever.
type postgres struct {
	pool  *pgxpool.Pool
	table string
}

func connectPostgres(ctx context.Context, address string, opts Options) (records, error) {
	pool, err := pgxpool.New(ctx, address)
	if err != nil {
		return nil, err
	}
	return documents{&postgres{pool: pool, table: opts.Store.URL()}}, nil
}

func (p *postgres) get(ctx context.Context, name string) (data []byte, version string, err error) {
	err = p.pool.QueryRow(ctx, `SELECT body, version FROM ingest_locks WHERE table_url = $1 AND name = $2`, p.table, name).Scan(&data, &version)
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == undefinedTable {
		return nil, "", p.createTable(ctx)
	} else if errors.Is(err, pgx.ErrNoRows) {
		return nil, "", nil
	}
	return data, version, err
}

func (p *postgres) createTable(ctx context.Context) error {
	// Without the advisory lock, two sessions that both find no table collide in the catalog.
	_, err := p.pool.Exec(ctx, `
		SELECT pg_advisory_xact_lock(hashtext('ingest_locks'));
		CREATE TABLE IF NOT EXISTS ingest_locks (
			table_url text, name text, version text NOT NULL, body text NOT NULL, PRIMARY KEY (table_url, name))`)
	return err
}

func (p *postgres) swap(ctx context.Context, name string, data []byte, version string) (string, error) {
	next := uuid.NewString()
	written, err := p.pool.Exec(ctx, `
		INSERT INTO ingest_locks AS held (table_url, name, version, body) VALUES ($1, $2, $3, $4)
		ON CONFLICT (table_url, name) DO UPDATE SET version = $3, body = $4 WHERE held.version = $5`,
		p.table, name, next, string(data), version)
	if err == nil && written.RowsAffected() == 0 {
		err = errRaced
	}
	return next, err
}

func (p *postgres) close(context.Context) error {
	p.pool.Close()
	return nil
}
