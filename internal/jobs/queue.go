package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/riverqueue/river/rivertype"

	"ingest"
)

// Queue is the Service of those who can reach the database. It is safe for concurrent use.
type Queue struct {
	dialect
	db    *sql.DB
	exec  riverdriver.Executor
	river riverClient
	// These hide the type of the driver's transactions.
	newClient func(*river.Config) (riverClient, error)
	insert    func(context.Context, riverdriver.ExecutorTx, []river.InsertManyParams) error
}

// dialect is what the two databases do differently.
type dialect struct {
	// now is SQL for the database's time in milliseconds, and serial for a key that only grows.
	now, serial string
	// lock makes transactions with the same key take turns.
	lock func(ctx context.Context, tx riverdriver.ExecutorTx, key int64) error
	// alone runs a change of the schema while no other process does.
	alone func(ctx context.Context, change func() error) error
	// release frees what the sql.DB does not own.
	release func()
}

type riverClient interface {
	Start(context.Context) error
	Stopped() <-chan struct{}
	InsertMany(context.Context, []river.InsertManyParams) ([]*rivertype.JobInsertResult, error)
	JobGet(context.Context, int64) (*rivertype.JobRow, error)
	JobList(context.Context, *river.JobListParams) (*river.JobListResult, error)
	JobCancel(context.Context, int64) (*rivertype.JobRow, error)
	JobRetry(context.Context, int64) (*rivertype.JobRow, error)
}

// Address returns the queue to use: the one given, that of INGEST_QUEUE, or the user's own SQLite file.
func Address(given string) (string, error) {
	if address := cmp.Or(given, os.Getenv("INGEST_QUEUE")); address != "" {
		return address, nil
	}
	state := os.Getenv("XDG_STATE_HOME")
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("name a queue with --queue, as there is no home for the default one: %w", err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "ingest", "queue.db"), nil
}

// Open opens the queue at an Address, and creates its tables if need be.
func Open(ctx context.Context, address string) (_ *Queue, err error) {
	defer func() {
		if err != nil { // a database that is interrupted has its own words for that
			err = cmp.Or(context.Cause(ctx), err)
		}
	}()
	address, err = Address(address)
	switch {
	case err != nil:
		return nil, err
	case strings.HasPrefix(address, "postgres://") || strings.HasPrefix(address, "postgresql://"):
		return openPostgres(ctx, address)
	case strings.Contains(address, ":/") || writtenPassword().MatchString(address):
		return nil, &ingest.OptionError{Err: errors.New("--queue is the path of an SQLite file, or a postgres:// URL")}
	}
	return openSQLite(ctx, address)
}

func newQueue[Tx any](ctx context.Context, driver riverdriver.Driver[Tx], db *sql.DB, d dialect) (_ *Queue, err error) {
	q := &Queue{dialect: d, db: db, exec: driver.GetExecutor()}
	defer func() {
		if err != nil {
			err = errors.Join(err, q.Close())
		}
	}()
	silent := slog.New(slog.DiscardHandler)
	client, err := river.NewClient(driver, &river.Config{Logger: silent})
	if err != nil {
		return nil, err
	}
	q.river = client
	q.newClient = func(config *river.Config) (riverClient, error) { return river.NewClient(driver, config) }
	q.insert = func(ctx context.Context, tx riverdriver.ExecutorTx, jobs []river.InsertManyParams) error {
		_, err := client.InsertManyTx(ctx, driver.UnwrapTx(tx), jobs)
		return err
	}
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: silent})
	if err != nil {
		return nil, err
	}
	return q, q.alone(ctx, func() error {
		migrated, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
		if err != nil {
			return err
		}
		return q.createTables(ctx, len(migrated.Versions) > 0)
	})
}

// parentOf is SQL for the id, as text, of the job that a row of River's is a part of.
const parentOf = `(metadata ->> 'parent')`

// createTables adds ours to River's. Even creating an index that exists would block the workers.
func (q *Queue) createTables(ctx context.Context, riverChanged bool) error {
	complete, err := q.exec.TableExists(ctx, &riverdriver.TableExistsParams{Table: "ingest_worker"})
	if err != nil || complete && !riverChanged {
		return err
	}
	return q.exec.Exec(ctx, `
		CREATE INDEX IF NOT EXISTS ingest_job_parent ON river_job (`+parentOf+`, id);
		CREATE TABLE IF NOT EXISTS ingest_log (id `+q.serial+`, family bigint NOT NULL, job bigint NOT NULL, text text NOT NULL);
		CREATE INDEX IF NOT EXISTS ingest_log_family ON ingest_log (family, id);
		CREATE TABLE IF NOT EXISTS ingest_schedule (id text PRIMARY KEY, cron text NOT NULL, request text NOT NULL, next_ms bigint NOT NULL);
		CREATE TABLE IF NOT EXISTS ingest_worker (id text PRIMARY KEY, status text NOT NULL, seen_ms bigint NOT NULL)`)
}

// Close ends the connections.
func (q *Queue) Close() error {
	defer q.release()
	return q.db.Close()
}

// transact runs a transaction in turn with others of the same key. On SQLite it holds the one connection.
func (q *Queue) transact(ctx context.Context, key int64, do func(riverdriver.ExecutorTx) error) error {
	tx, err := q.exec.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Rollback(context.WithoutCancel(ctx)) //nolint:errcheck // does nothing after a commit
	if err := q.lock(ctx, tx, key); err != nil {
		return err
	}
	if err := do(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// each calls scan for every row of a query. scan must not use the queue.
func (q *Queue) each(ctx context.Context, scan func(*sql.Rows) error, query string, args ...any) error {
	rows, err := q.db.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = scan(rows)
	}
	return errors.Join(err, rows.Err(), rows.Close())
}
