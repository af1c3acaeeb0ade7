package transform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"
	"github.com/jackc/pgx/v5/pgconn"

	"ingest/internal/schema"
	"ingest/internal/schema/conform"
	"ingest/pipeline"
)

// Postgres streams the result of a query, from a read-only transaction.
type Postgres struct {
	// URL is a postgres:// URL or keyword=value settings. PGPASSWORD and its kin fill in the rest.
	URL   string
	Query string
}

// String leaves out the URL, which may hold a password.
func (p Postgres) String() string { return "PostgreSQL query " + p.Query }

// Traits implements pipeline.Operator.
func (Postgres) Traits() pipeline.Traits { return pipeline.Traits{Parallel: true} }

const (
	connectTimeout = 30 * time.Second
	// sessionSetup makes the server print every value in full and in one form, and read quotes as variables expect.
	sessionSetup = `BEGIN READ ONLY; SET LOCAL DateStyle = 'ISO'; SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = 'iso_8601';
		SET LOCAL extra_float_digits = 3; SET LOCAL client_encoding = 'UTF8'; SET LOCAL bytea_output = 'hex';
		SET LOCAL standard_conforming_strings = on`
)

// Prepare implements pipeline.Operator. It asks the server for the columns, without running the query.
func (p Postgres) Prepare(ctx context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 0); err != nil {
		return nil, err
	}
	connection, err := connect(ctx, p.URL)
	if err != nil {
		return nil, blame("postgres", err)
	}
	q := &query{env: env, connection: connection, origin: &pipeline.Origin{Name: "the query of " + env.Step}}
	output, err := q.describe(ctx, p.Query)
	if err != nil {
		return nil, errors.Join(blame("query", err), q.close())
	}
	return &pipeline.Plan{Schema: output, Run: q.run, Close: q.close}, nil
}

// Server returns the host and port, and the database, that the settings name.
func (p Postgres) Server() (address, database string, err error) {
	config, err := parseSettings(p.URL)
	if err != nil {
		return "", "", err
	}
	return net.JoinHostPort(config.Host, strconv.Itoa(int(config.Port))), cmp.Or(config.Database, config.User), nil
}

func parseSettings(url string) (*pgconn.Config, error) {
	config, err := pgconn.ParseConfig(url)
	// The library's message quotes the URL, and an @ out of place is the sign of a password read as something else.
	if err != nil || strings.Contains(config.Host+config.Database, "@") {
		return nil, errors.New("the connection settings cannot be read; write postgres://USER:PASSWORD@HOST:PORT/DATABASE " +
			"with any of @ : / ? # % in the password percent-encoded, and check the options and the files that they name")
	}
	return config, nil
}

func connect(ctx context.Context, url string) (*pgconn.PgConn, error) {
	config, err := parseSettings(url)
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	return pgconn.ConnectConfig(ctx, config)
}

// query is one run of a Postgres source. One copy at a time fetches text, and all convert it.
type query struct {
	env        *pipeline.Env
	connection *pgconn.PgConn
	origin     *pipeline.Origin
	columns    []postgresColumn
	fetched    *arrow.Schema
	convert    *conform.Plan

	result *pgconn.ResultReader
	ended  bool
	rows   int64
}

func (q *query) describe(ctx context.Context, sql string) (*arrow.Schema, error) {
	if err := q.connection.Exec(ctx, sessionSetup).Close(); err != nil {
		return nil, err
	}
	statement, err := q.connection.Prepare(ctx, "", sql, nil)
	if err != nil {
		return nil, err
	}
	if len(statement.Fields) == 0 || len(statement.ParamOIDs) > 0 {
		return nil, errors.New("it must return columns, and take no $1 parameters; ${NAME} puts in a variable")
	}
	var fields []arrow.Field
	for _, description := range statement.Fields {
		column := describeColumn(description)
		q.columns, fields = append(q.columns, column), append(fields, column.field)
	}
	output := schema.SafeNames(arrow.NewSchema(fields, nil))
	fields = output.Fields()
	for i, column := range q.columns {
		fields[i].Type = column.fetched
	}
	q.fetched = arrow.NewSchema(fields, nil)
	q.convert, err = conform.New(q.fetched, output, conform.Options{Budget: q.env.Budget, Declared: output, Untrusted: true, Reject: q.env.Reject})
	return output, err
}

func (q *query) run(ctx context.Context, port *pipeline.Port) error {
	for {
		var text pipeline.Batch
		if err := port.Take(func() (err error) { text, err = q.fetch(ctx); return err }); err != nil {
			return err
		}
		out, err := q.convert.Apply(text)
		if text.Release(); err == nil {
			err = port.Emit(out)
		}
		if err != nil {
			return err
		}
	}
}

func (q *query) fetch(ctx context.Context) (pipeline.Batch, error) {
	if q.ended {
		return pipeline.Batch{}, io.EOF
	}
	if q.result == nil {
		formats := make([]int16, len(q.columns))
		for i, column := range q.columns {
			formats[i] = column.format
		}
		q.result = q.connection.ExecPrepared(ctx, "", nil, nil, formats)
	}
	builder := array.NewRecordBuilder(q.env.Budget, q.fetched)
	defer builder.Release()
	first := q.rows + 1
	for bytes := 0; q.rows-first+1 < batchRows && bytes < batchBytes/4; {
		if q.ended = !q.result.NextRow(); q.ended {
			if _, err := q.result.Close(); err != nil {
				return pipeline.Batch{}, fmt.Errorf("after %d rows: %w", q.rows, err)
			}
			break
		}
		q.rows++
		for i, value := range q.result.Values() {
			if bytes += len(value); value == nil {
				builder.Field(i).AppendNull()
			} else if err := q.columns[i].add(builder.Field(i), value); err != nil {
				return pipeline.Batch{}, &pipeline.BadRowError{
					Origin: q.origin, Line: q.rows, Column: q.columns[i].field.Name, Value: string(value), Reason: err.Error(),
				}
			}
		}
	}
	return pipeline.Batch{Record: builder.NewRecord(), Origin: q.origin, Lines: pipeline.Lines{First: first}}, nil
}

// close ends the transaction with the connection.
func (q *query) close() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	_ = q.connection.Close(ctx) // nothing was written, and a failed run has its own error
	select {
	case <-q.connection.CleanupDone():
	case <-ctx.Done():
	}
	return nil
}
