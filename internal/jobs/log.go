package jobs

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"strings"
	"sync"

	"github.com/riverqueue/river/riverdriver"
)

const (
	// maxLogBytes bounds what one attempt stores.
	maxLogBytes = 1 << 20
	// logPage is the most stretches, each of one flush, that a call returns.
	logPage = 100
)

// Log implements Service.
func (q *Queue) Log(ctx context.Context, id, after int64) (Log, error) {
	row, err := q.row(ctx, id)
	if err != nil {
		return Log{}, err
	}
	var text strings.Builder
	err = q.each(ctx, func(rows *sql.Rows) error {
		var more string
		err := rows.Scan(&after, &more)
		text.WriteString(more)
		return err
	}, `SELECT id, text FROM ingest_log WHERE family = $1 AND $2 IN (family, job) AND id > $3 ORDER BY id LIMIT $4`,
		cmp.Or(metadataOf(row).Parent, id), id, after, logPage)
	return Log{Text: text.String(), Next: after}, err
}

// appendLog takes turns with the job's other parts, so that a reader's cursor never passes a line that is yet to show.
func (q *Queue) appendLog(ctx context.Context, family, job int64, text string) error {
	return q.transact(ctx, family, func(tx riverdriver.ExecutorTx) error {
		return tx.Exec(ctx, `INSERT INTO ingest_log (family, job, text) VALUES ($1, $2, $3)`, family, job, text)
	})
}

// logBuffer holds what an attempt has logged and printed until it is stored. It passes on only
// whole lines, as a secret may arrive in pieces.
type logBuffer struct {
	secrets *secrets
	// echo gets every line, stored or not.
	echo func(line string)

	mu      sync.Mutex
	partial []byte
	// skipping is set in a line that is too long to keep.
	skipping bool
	ready    strings.Builder
	total    int
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for piece := range bytes.Lines(p) {
		if b.partial = append(b.partial, piece...); len(b.partial) > maxLogBytes {
			b.partial, b.skipping = nil, true
		}
		if piece[len(piece)-1] == '\n' {
			b.endLine()
		}
	}
	return len(p), nil
}

func (b *logBuffer) endLine() {
	line := b.secrets.hide(strings.TrimSuffix(string(b.partial), "\n"))
	if b.skipping {
		line = "(a line too long to keep)"
	}
	b.partial, b.skipping = b.partial[:0], false
	b.echo(line)
	if b.total > maxLogBytes {
		return
	}
	if b.total += len(line) + 1; b.total > maxLogBytes {
		line = "(the rest is only in the worker's own log)"
	}
	b.ready.WriteString(line + "\n")
}

// flush hands what is ready to store, and keeps it if that fails.
func (b *logBuffer) flush(isLast bool, store func(text string) error) error {
	b.mu.Lock()
	if isLast && (len(b.partial) > 0 || b.skipping) {
		b.endLine()
	}
	text := b.ready.String()
	b.mu.Unlock()
	if text == "" {
		return nil
	}
	if err := store(text); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := b.ready.String()[len(text):]
	b.ready.Reset()
	b.ready.WriteString(rest)
	return nil
}
