package ingest

import (
	"context"
	"iter"
	"strings"
	"time"

	"ingest/commitlog"
	"ingest/commitlog/hudi"
)

// LogEntry is one completed action on a table.
type LogEntry struct {
	// Instant is Hudi's name for the entry, and Time the moment that it stands for: when the action began.
	Instant   string    `json:"instant"`
	Time      time.Time `json:"time"`
	Action    string    `json:"action"`
	Operation string    `json:"operation"`
	Archived  bool      `json:"archived"`
	// Writer is a host and process id, or empty for another engine.
	Writer string `json:"writer"`
	Rows   int64  `json:"rows"`
	// UpdatedRows are among Rows.
	UpdatedRows  int64 `json:"updated_rows"`
	DeletedRows  int64 `json:"deleted_rows"`
	RejectedRows int64 `json:"rejected_rows"`
	Files        int   `json:"files"`
	Bytes        int64 `json:"bytes"`
	// ReplacedFiles were clustered or overwritten, and DeletedFiles cleaned away.
	ReplacedFiles int      `json:"replaced_files"`
	DeletedFiles  int      `json:"deleted_files"`
	Sources       []string `json:"sources"`
}

// Log yields the table's history, archive included, oldest first.
func (t *Table) Log(ctx context.Context) iter.Seq2[LogEntry, error] {
	return func(yield func(LogEntry, error) bool) {
		history, err := t.log.History(ctx)
		if err != nil {
			yield(LogEntry{}, err)
			return
		}
		for _, e := range history {
			entry := newLogEntry(e)
			sources, err := t.log.Sources(ctx, e)
			for _, source := range sources {
				entry.Sources = append(entry.Sources, source.Name)
			}
			if !yield(entry, err) || err != nil {
				return
			}
		}
	}
}

// newLogEntry leaves Sources empty, as they may take a request.
func newLogEntry(e commitlog.Entry) LogEntry {
	entry := LogEntry{
		Instant: e.Instant, Action: e.Action, Operation: e.Operation, Archived: e.Archived,
		Writer: processName(e.Writer), Rows: e.Rows, RejectedRows: e.Rejected, Files: len(e.Files), Bytes: e.Bytes,
		DeletedFiles: e.Deleted, Sources: []string{},
	}
	if e.Edit != "" {
		entry.Operation, entry.Rows = strings.ToUpper(string(e.Edit)), e.Counts.Inserted+e.Counts.Updated
		entry.UpdatedRows, entry.DeletedRows = e.Counts.Updated, e.Counts.Deleted
	}
	for _, ids := range e.Replaced {
		entry.ReplacedFiles += len(ids)
	}
	// Hudi also has instants that are no times, such as that of a bootstrap.
	entry.Time, _ = hudi.InstantTime(e.Instant)
	return entry
}
