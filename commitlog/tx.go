package commitlog

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/plainjson"
	"ingest/internal/storage"
)

// TxOptions tunes a transaction.
type TxOptions struct {
	// Overlap lets staging start before the instant time is secured, which saves two round trips.
	// Losing the time to another writer then shows later, as ErrAborted: set it if a replay is cheap.
	// A Log that has lost one stops overlapping for a minute.
	Overlap bool
	// Ahead, with Overlap, lets an append that closely follows another begin the next one meanwhile,
	// which saves two more. Call Log.Rest after the last.
	Ahead bool
}

// Tx is one commit in the making. It must end with Commit or Abort. Stage and Claim may be
// called concurrently.
type Tx struct {
	*attempt
	schema *arrow.Schema
	edit   *edit        // nil for an append
	early  *earlyUpload // of a transaction that was begun ahead
	pace   *pace        // of an append that may begin the next
	shows  string       // a hidden Avro schema that publishing this commit will show

	secured    chan struct{} // closed when securedErr and attempt.head are set
	securedErr error

	claiming gate
	boards   map[int]*board    // as last swapped; guarded by claiming
	won      map[keyHash]int64 // the sequence number at which each key was claimed; guarded by claiming

	mu       sync.Mutex
	ended    bool
	tickets  []storage.Ticket
	attached map[string]storage.Upload
}

// Begin starts a commit that appends.
func (l *Log) Begin(ctx context.Context, opts TxOptions) (*Tx, error) {
	if err := l.Prepare(ctx); err != nil {
		return nil, err
	}
	if opts.Overlap && opts.Ahead {
		return l.beginPaced(ctx, opts)
	}
	return l.beginAppend(ctx, opts)
}

func (l *Log) beginAppend(ctx context.Context, opts TxOptions) (*Tx, error) {
	if !opts.Overlap || l.crowded() {
		return l.beginTx(ctx, intent{kind: appendKind})
	}
	a, err := l.newAttempt(intent{kind: appendKind}, 0)
	if err != nil {
		return nil, err
	}
	tx := newTx(a, l.Schema())
	go func() {
		tx.securedErr = a.secure(ctx)
		close(tx.secured)
	}()
	return tx, nil
}

func (l *Log) beginTx(ctx context.Context, want intent) (*Tx, error) {
	a, err := l.begin(ctx, want)
	if err != nil {
		return nil, err
	}
	tx := newTx(a, a.head.schema)
	close(tx.secured)
	return tx, nil
}

func newTx(a *attempt, schema *arrow.Schema) *Tx {
	return &Tx{attempt: a, schema: schema, secured: make(chan struct{}), claiming: newGate(),
		boards: map[int]*board{}, won: map[keyHash]int64{}, attached: map[string]storage.Upload{}}
}

func (tx *Tx) awaitSecured() error {
	<-tx.secured
	return tx.securedErr
}

// Instant returns the time that names the commit and its files.
func (tx *Tx) Instant() string { return tx.time }

// Schema returns the table's schema when the commit began, or nil if it had none.
func (tx *Tx) Schema() *arrow.Schema { return tx.schema }

// Attach returns the commit's side file of a kind, such as "rejected". It becomes visible with the rows.
func (tx *Tx) Attach(ctx context.Context, kind string) (io.Writer, error) {
	if tx.attached[kind] == nil {
		upload, err := tx.Stage(ctx, sideKey(kind, tx.time))
		if err != nil {
			return nil, err
		}
		tx.attached[kind] = upload
	}
	return tx.attached[kind], nil
}

func sideKey(kind, instant string) string { return sideFolder + kind + "/" + instant }

// Change is what a commit adds to the table.
type Change struct {
	Files []DataFile
	// Schema is what Files were written with, ids included; nil means that of the transaction.
	// If it extends the transaction's, it becomes the table's.
	Schema *arrow.Schema
	// Sources are in the order by which rows refer to them.
	Sources  []Source
	Rejected int64 // rows

	// The rest is for edits. One of Files that is in a live file group is that group's new version.
	Removed []DataFile // live files to drop
	Scope   *Scope     // nil for the whole table, or with Insert for nothing
	Undoes  string     // the commit whose sources can be loaded again
	Counts  Counts
}

var errEnded = errors.New("the transaction has ended")

// end reports whether this call is the one that ends the transaction.
func (tx *Tx) end() bool {
	tx.mu.Lock()
	defer tx.mu.Unlock()
	first := !tx.ended
	tx.ended = true
	return first
}

// Commit makes the change durable and visible, and ends the transaction. After an *UnknownError the
// change may yet appear; after any other error it never will.
func (tx *Tx) Commit(ctx context.Context, change Change) error {
	l := tx.log
	err := tx.commit(ctx, change, &hudi.CommitMetadata{Operation: "BULK_INSERT"})
	if tx.edit != nil && tx.edit.retypes {
		_ = l.endRetype(context.WithoutCancel(ctx)) // or the next writer will
	}
	if err != nil {
		return err
	}
	if tx.pace != nil {
		tx.endPaced(ctx, change.Files)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.own = Activity{l.own.Commits + 1, l.own.Sources + len(change.Sources), max(l.own.Newest, tx.time)}
	return nil
}

func (tx *Tx) commit(ctx context.Context, change Change, metadata *hudi.CommitMetadata) error {
	if !tx.end() {
		return errEnded
	}
	defer tx.closeEarly()
	tickets, err := tx.describe(ctx, change, metadata)
	if err != nil {
		_ = tx.abort(ctx) // or the services will
		return err
	}
	if tx.pace != nil {
		tx.log.beginAhead(ctx, tx.pace, change.Files)
	}
	format := formatVersion
	if tx.landing != nil {
		format = foretoldFormat
	}
	err = tx.conclude(ctx, func() ([]byte, error) {
		metadata.Tickets = plainjson.Encode(ticketList{format, tx.log.Nonce(), tickets})
		return plainjson.Encode(metadata), nil
	})
	if _, unknown := errors.AsType[*UnknownError](err); err != nil && !unknown {
		_ = tx.discard(ctx) // or the services will
	} else if err == nil && tx.shows != "" {
		_ = tx.log.noteShown(ctx, tx.shows) // or the next writer will
	}
	return err
}

// describe does all that comes before the decision, and returns the tickets to reveal.
func (tx *Tx) describe(ctx context.Context, change Change, metadata *hudi.CommitMetadata) ([]storage.Ticket, error) {
	if err := tx.awaitSecured(); err != nil {
		return nil, err
	}
	var tickets []storage.Ticket
	metadata.Stats = map[string][]hudi.WriteStat{}
	for _, file := range change.Files {
		if err := tx.checkFile(file); err != nil {
			return nil, err
		}
		tickets = append(tickets, file.Ticket)
		metadata.Stats[file.Partition] = append(metadata.Stats[file.Partition], writeStat(file))
	}
	var resets []storedSource
	var err error
	if tx.edit != nil {
		resets, err = tx.describeEdit(ctx, change, metadata)
	} else if len(change.Removed) > 0 {
		err = errors.New("an append cannot remove files")
	}
	if err != nil {
		return nil, err
	}
	if err := tx.recordSources(ctx, change.Sources, resets); err != nil {
		return nil, err
	}
	for _, kind := range slices.Sorted(maps.Keys(tx.attached)) {
		ticket, err := tx.attached[kind].Finish()
		if err != nil {
			return nil, err
		}
		delete(tx.attached, kind)
		tickets = append(tickets, ticket)
	}
	// Only the plainest commit is decided ahead of its bytes: should they fail, it leaves no file or column behind.
	if len(tickets) != 1 || len(tx.won) > 0 || !holds(tx.head.schema, change.Schema) {
		if err := tx.land(ctx); err != nil {
			return nil, err
		}
	}
	if tx.edit != nil {
		if err := tx.checkConflicts(ctx); err != nil {
			return nil, err
		}
	}
	// The schema comes last, so that input which fails leaves no column behind.
	avroSchema, err := tx.agreeOnSchema(ctx, change)
	if err != nil {
		return nil, err
	}
	tx.details.Rejected = change.Rejected
	metadata.Extra = tx.extra()
	metadata.Extra[hudi.SchemaKey] = avroSchema
	return tickets, ctx.Err()
}

// checkFile refuses a file that readers would not find, or would take for another commit's.
func (tx *Tx) checkFile(file DataFile) error {
	named, ok := parseDataFile(file.Path)
	if !ok || named.Instant != tx.time || groupOf(named) != groupOf(file) || file.Ticket.Key != file.Path ||
		!utf8.ValidString(file.Path) || !tx.head.hasFolder(file.Partition) {
		return fmt.Errorf("%q is not a staged base file of instant %s in a partition of this table", file.Path, tx.time)
	}
	return nil
}

// noCommit is Hudi's previous commit of a new file group.
const noCommit = "null"

func writeStat(file DataFile) hudi.WriteStat {
	stat := hudi.WriteStat{FileID: file.FileID, Path: file.Path, Partition: file.Partition, PreviousCommit: noCommit,
		Rows: file.Rows, Inserts: file.Rows, BytesWritten: file.Bytes, FileBytes: file.Bytes}
	if len(file.Columns) > 0 {
		stat.Columns = plainjson.Encode(file.Columns)
	}
	return stat
}

// Abort ends the transaction, frees its claims and discards what it staged. It does nothing if the
// transaction has ended, and works although ctx is cancelled. Whatever it returns, no row will show.
func (tx *Tx) Abort(ctx context.Context) error {
	if !tx.end() {
		return nil
	}
	defer tx.closeEarly()
	return tx.abort(ctx)
}

func (tx *Tx) abort(ctx context.Context) error {
	err := tx.discard(ctx) // first, as a full disk has no room for the outcome
	if tx.awaitSecured() == nil {
		tx.withdraw(ctx)
	}
	return err
}

func (tx *Tx) discard(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if tx.landing != nil {
		tx.early.cancel()
		_ = tx.landing() // bytes that land after a drop may be kept
	}
	var errs []error
	for _, kind := range slices.Sorted(maps.Keys(tx.attached)) {
		errs = append(errs, tx.attached[kind].Abort())
	}
	tx.mu.Lock()
	tickets := slices.Clone(tx.tickets)
	tx.mu.Unlock()
	return errors.Join(append(errs, tx.log.drop(ctx, tickets))...)
}

// publishMarker publishes an empty commit above an instant, and returns its time.
func (l *Log) publishMarker(ctx context.Context, above string) (string, error) {
	for {
		a, err := l.begin(ctx, intent{kind: markerKind, above: above})
		if err != nil {
			return "", err
		}
		metadata := hudi.CommitMetadata{Stats: map[string][]hudi.WriteStat{}, Extra: a.extra(), Operation: "BULK_INSERT"}
		metadata.Extra[hudi.SchemaKey] = a.head.AvroSchema
		err = a.conclude(ctx, func() ([]byte, error) {
			metadata.Tickets = plainjson.Encode(ticketList{Format: formatVersion, Send: l.Nonce()})
			return plainjson.Encode(metadata), nil
		})
		if unknown, ok := errors.AsType[*UnknownError](err); ok {
			return "", unknown.Err // it holds no rows, so the caller's own outcome is not in doubt
		} else if !errors.Is(err, ErrAborted) {
			return a.time, err
		}
	}
}

// Mark publishes an empty commit, so that every earlier one can be archived.
func (l *Log) Mark(ctx context.Context, above string) (string, error) {
	if err := l.Prepare(ctx); err != nil {
		return "", err
	}
	return l.publishMarker(ctx, above)
}
