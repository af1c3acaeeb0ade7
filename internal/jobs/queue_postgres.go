package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"ingest"
)

const (
	connectTimeout = 10 * time.Second
	// maxConnections is for each process, whatever its cores, as a fleet shares the server's limit.
	maxConnections = 4
	// lockSpace keeps our advisory locks apart from other programs'. Jobs have the keys from 1.
	lockSpace int64 = 0x696e67 << 40
	schemaKey       = 0
)

func openPostgres(ctx context.Context, address string) (*Queue, error) {
	config, err := pgxpool.ParseConfig(address)
	// The library's message quotes the URL, and an @ out of place is the sign of a password read as something else.
	if err != nil || strings.Contains(config.ConnConfig.Host+config.ConnConfig.Database, "@") {
		return nil, &ingest.OptionError{Err: errors.New("--queue cannot be read; write postgres://USER@HOST:PORT/DATABASE, with the password in PGPASSWORD")}
	}
	config.MaxConns = maxConnections
	config.ConnConfig.ConnectTimeout = cmp.Or(config.ConnConfig.ConnectTimeout, connectTimeout)
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), config)
	if err != nil {
		return nil, err
	}
	driver := riverpgxv5.New(pool)
	q, err := newQueue(ctx, driver, stdlib.OpenDBFromPool(pool), dialect{
		now:    `CAST(extract(epoch FROM clock_timestamp()) * 1000 AS bigint)`,
		serial: "bigserial PRIMARY KEY",
		lock:   advisoryLock,
		alone: func(ctx context.Context, change func() error) error {
			holder, err := driver.GetExecutor().Begin(ctx)
			if err != nil {
				return err
			}
			defer holder.Rollback(context.WithoutCancel(ctx)) //nolint:errcheck // it only holds the lock
			if err := advisoryLock(ctx, holder, schemaKey); err != nil {
				return err
			}
			return change()
		},
		release: pool.Close,
	})
	if err != nil {
		return nil, fmt.Errorf("queue: %w", err)
	}
	return q, nil
}

// advisoryLock has the server end a transaction whose process has stopped, which would keep the lock for ever.
func advisoryLock(ctx context.Context, tx riverdriver.ExecutorTx, key int64) error {
	return tx.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '30s', true), pg_advisory_xact_lock($1)`, lockSpace+key)
}
