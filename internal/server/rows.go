package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"golang.org/x/time/rate"

	"ingest"
	"ingest/internal/storage"
)

// The defaults of RowsOptions.
const (
	defaultMaxBody     = 64 << 20
	defaultMaxQueued   = 1 << 30
	defaultMaxRequests = 2000
	maxNameBytes       = 128
	maxKeyBytes        = 255
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// isTableName allows no slash and no leading dot, so no name can leave the root.
func isTableName(name string) bool { return len(name) <= maxNameBytes && namePattern.MatchString(name) }

// formats leaves other media types, such as curl's default, to be detected.
var formats = map[string]string{
	"application/json": "json", "application/x-ndjson": "json", "application/jsonl": "json",
	"text/csv": "csv", "text/tab-separated-values": "tsv",
	"application/vnd.apache.arrow.stream": "arrow", "application/vnd.apache.parquet": "parquet",
}

// RowsOptions says where rows go, and how many may wait.
type RowsOptions struct {
	Root               string
	Intake             ingest.IntakeOptions
	MaxBody, MaxQueued int64
	MaxRequests        int
}

// rows takes the requests that write.
type rows struct {
	RowsOptions
	server   *Server
	root     storage.Store
	intakes  *intakes
	names    cached[[]string]
	warnings rate.Sometimes

	queuedBytes, queuedRequests atomic.Int64
}

// TakeRows adds the route that writes to the tables under a root. It fails if that cannot be listed.
func (s *Server) TakeRows(ctx context.Context, opts RowsOptions) (err error) {
	r := &rows{RowsOptions: opts, server: s, warnings: rate.Sometimes{Interval: time.Second}}
	r.MaxBody, r.MaxRequests = cmp.Or(r.MaxBody, defaultMaxBody), cmp.Or(r.MaxRequests, defaultMaxRequests)
	r.MaxQueued = cmp.Or(r.MaxQueued, max(defaultMaxQueued, r.MaxBody))
	if r.MaxQueued < r.MaxBody && opts.MaxBody == 0 {
		r.MaxBody = r.MaxQueued
	} else if r.MaxQueued < r.MaxBody || r.MaxRequests < 0 {
		return &ingest.OptionError{Err: errors.New("--max-queued must be at least --max-body, and --max-requests above zero")}
	}
	if err := opts.Intake.Validate(); err != nil {
		return err
	}
	if r.root, err = storage.Open(ctx, opts.Root, storage.Options{Profile: opts.Intake.Run.Profile}); err != nil {
		return err
	}
	if _, err := r.tableNames(ctx); err != nil {
		return err
	}
	r.intakes, s.rows = newIntakes(ctx, opts.Intake), r
	s.monitor.metrics.watchQueue(&r.queuedBytes)
	s.Handle("POST /v1/tables/{name}/rows", s.monitor.metrics.countRequests(r))
	return nil
}

func (r *rows) location(name string) string {
	return strings.TrimSuffix(r.root.URL(), "/") + "/" + name
}

// tableNames lists the first folders of the root that could be tables.
func (r *rows) tableNames(ctx context.Context) ([]string, error) {
	return r.names.get(ctx, func(ctx context.Context) (names []string, err error) {
		listed := 0
		for entry, err := range r.root.List(ctx, storage.ListOptions{Shallow: true}) {
			if listed++; err != nil || listed > maxOpenTables {
				return names, err
			}
			if name := strings.TrimSuffix(entry.Key, "/"); entry.Folder && isTableName(name) {
				names = append(names, name)
			}
		}
		return names, nil
	})
}

var errOverloaded = errors.New("too many requests are waiting for a commit; try again")

// meteredBody counts a request against the queue as it arrives, and keeps its own error.
type meteredBody struct {
	io.Reader
	rows          *rows
	read, counted int64
	// flattened means that the body may be what curl -d makes of a CSV file: one line.
	flattened bool
	err       error
}

var errFlattened = errors.New("it is one line, and no JSON; with curl, send a file with --data-binary, as -d drops its line ends")

func (b *meteredBody) count(size int64) error {
	more := max(size-b.counted, 0)
	if b.counted += more; more > 0 && b.rows.queuedBytes.Add(more) > b.rows.MaxQueued {
		return errOverloaded
	}
	return nil
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.flattened && n > 0 {
		b.flattened = !bytes.ContainsFunc(p[:n], unicode.IsControl) && (b.read > 0 || p[0] != '{' && p[0] != '[')
	}
	if b.read += int64(n); b.flattened && b.read > 0 && err == io.EOF { //nolint:errorlint // as below
		err = errFlattened
	}
	if err = cmp.Or(b.count(b.read), err); err != io.EOF { //nolint:errorlint // A wrapped EOF is a body cut short.
		b.err = err
	}
	return n, err
}

func (r *rows) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	name, key := request.PathValue("name"), request.Header.Get("Idempotency-Key")
	body := &meteredBody{Reader: http.MaxBytesReader(w, request.Body, r.MaxBody), rows: r}
	defer func() { r.queuedBytes.Add(-body.counted) }()
	defer r.queuedRequests.Add(-1)
	switch waiting := r.queuedRequests.Add(1); {
	case !isTableName(name):
		fail(w, http.StatusBadRequest, errors.New("a table's name has up to 128 letters, digits, and any of _.- and does not start with . or -"))
	case len(key) > maxKeyBytes:
		fail(w, http.StatusBadRequest, fmt.Errorf("an Idempotency-Key has at most %d bytes", maxKeyBytes))
	case request.ContentLength > r.MaxBody:
		r.refuse(w, name, &http.MaxBytesError{}, nil)
	case waiting > int64(r.MaxRequests) || body.count(request.ContentLength) != nil:
		r.refuse(w, name, errOverloaded, nil)
	default:
		mediaType, _, _ := mime.ParseMediaType(request.Header.Get("Content-Type"))
		body.flattened = mediaType == "application/x-www-form-urlencoded"
		receipt, err := r.intakes.add(request.Context(), r.location(name), ingest.Upload{Body: body, Format: formats[mediaType], Key: key})
		if err != nil {
			r.refuse(w, name, err, body.err)
			return
		}
		reply(w, http.StatusOK, receipt)
	}
}

func (r *rows) refuse(w http.ResponseWriter, table string, err, bodyErr error) {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	_, unknown := errors.AsType[*ingest.UnknownOutcomeError](err)
	switch {
	case tooLarge:
		fail(w, http.StatusRequestEntityTooLarge, fmt.Errorf("a request may have %s; send smaller ones, or raise --max-body", humanize.IBytes(uint64(r.MaxBody))))
	case errors.Is(err, errOverloaded):
		fail(w, http.StatusTooManyRequests, errOverloaded)
	case bodyErr != nil:
		fail(w, http.StatusBadRequest, fmt.Errorf("the body did not arrive whole: %w", bodyErr))
	case errors.Is(err, ingest.ErrKeyReused):
		fail(w, http.StatusUnprocessableEntity, errors.New("this Idempotency-Key was used before, with another body"))
	case unknown:
		fail(w, http.StatusServiceUnavailable, errors.New("the store went out of reach, and the rows may or may not be in the table; a retry is safe only with the same Idempotency-Key"))
	case errors.Is(err, context.Canceled):
		fail(w, http.StatusBadRequest, errors.New("the client has gone"))
	case errors.Is(err, ingest.ErrTryLater):
		r.warnings.Do(func() { r.server.opts.Logger.Warn("a request was put off", "table", table, "error", err) })
		fail(w, http.StatusServiceUnavailable, errors.New("the table cannot be written for now, and no row was added; the server's log says why"))
	default:
		fail(w, http.StatusBadRequest, err)
	}
}
