package ingest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"ingest/internal/batch"
	"ingest/pipeline/source"
)

const (
	// rejectedKind names the side file of a commit that holds its quarantined rows.
	rejectedKind = "rejected"
	// pendingRejectBytes of bad rows are sorted by line before they go to disk.
	pendingRejectBytes = 4 << 20
	rejectOverhead     = 200
	// leastJudgedRecords keeps one bad record of a quiet topic from counting as all of them.
	leastJudgedRecords = 1000
)

// RejectedRow is a quarantined row.
type RejectedRow struct {
	Source string `json:"source"`
	Line   int64  `json:"line"`
	// Offset takes the place of Line for a record of Kafka.
	Offset *int64 `json:"offset,omitempty"`
	Column string `json:"column"`
	Value  string `json:"value"`
	Reason string `json:"reason"`
	// Raw is the row as the input had it. If that is not UTF-8, RawBytes holds it exactly.
	Raw      string `json:"raw"`
	RawBytes []byte `json:"raw_bytes,omitempty"`
}

// badRowLimit is how many rows of one file may be quarantined.
type badRowLimit struct {
	text    string
	amount  float64
	percent bool
}

func (o InputOptions) badRowLimit() (*badRowLimit, error) {
	if err := checkChoice("--on-bad-row", o.OnBadRow, "fail", "quarantine"); err != nil {
		return nil, err
	}
	if o.OnBadRow != "quarantine" {
		if o.MaxBadRows != "" {
			return nil, optionErrorf("--max-bad-rows needs --on-bad-row quarantine")
		}
		return nil, nil
	}
	limit := &badRowLimit{text: cmp.Or(o.MaxBadRows, "10%")}
	number, percent := strings.CutSuffix(limit.text, "%")
	amount, err := strconv.ParseFloat(number, 64)
	if err != nil || !(amount >= 0) || percent && amount > 100 {
		return nil, optionErrorf("--max-bad-rows takes a count, or a percentage such as 10%%, not %q", o.MaxBadRows)
	}
	limit.amount, limit.percent = amount, percent
	return limit, nil
}

// exceeded judges bad rows of a file that has at most the given rows.
func (l *badRowLimit) exceeded(bad, rows int64) bool {
	if l.percent {
		return float64(bad)*100 > l.amount*float64(rows)
	}
	return float64(bad) > l.amount
}

// quarantine knows the files that an attempt reads, and keeps their bad rows until the commit.
type quarantine struct {
	mu           sync.RWMutex
	files        map[*batch.Origin]*watched
	pending      []*batch.BadRowError
	pendingBytes int
	spill        *batch.SpillFile
}

type watched struct {
	file      *source.File
	input     *input
	order     int
	rows, bad int64
	first     *batch.BadRowError
	// kept holds the file's bad rows as JSON Lines.
	kept []io.ReadSeeker
}

func (q *quarantine) watch(file *source.File, in *input) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.files == nil {
		q.files = map[*batch.Origin]*watched{}
	}
	q.files[&file.Origin] = &watched{file: file, input: in, order: len(q.files)}
}

func (q *quarantine) knows(origin *batch.Origin) bool {
	q.mu.RLock()
	defer q.mu.RUnlock()
	return q.files[origin] != nil
}

func (q *quarantine) count(file *source.File, rows int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.files[&file.Origin].rows = rows
}

// reject takes the bad rows of every step.
func (a *attempt) reject(bad *batch.BadRowError) error {
	q := &a.quarantine
	q.mu.Lock()
	defer q.mu.Unlock()
	from := q.files[bad.Origin]
	if from != nil && from.input.badRows == nil && a.refuse(from.file, bad) {
		return nil
	} else if from == nil || from.input.badRows == nil {
		return bad
	}
	if from.bad++; from.first == nil || bad.Line < from.first.Line {
		from.first = bad
	}
	if limit := from.input.badRows; !limit.percent && limit.exceeded(from.bad, 0) {
		return from.tooMany("more than " + limit.text)
	}
	q.pending = append(q.pending, bad)
	if q.pendingBytes += len(bad.Raw) + len(bad.Value) + rejectOverhead; q.pendingBytes < pendingRejectBytes {
		return nil
	}
	if q.spill == nil {
		var err error
		if q.spill, err = a.opts.Engine.Spill.Create(); err != nil {
			return err
		}
	}
	return q.flush()
}

func (w *watched) tooMany(count string) error {
	return &source.FileError{File: w.file,
		Err: fmt.Errorf("%s has %s bad rows, and --max-bad-rows is %s; the first: %w", w.file.Origin.Name, count, w.input.badRows.text, w.first)}
}

// flush encodes the pending rows, to the spill file if there is one.
func (q *quarantine) flush() error {
	slices.SortStableFunc(q.pending, func(a, b *batch.BadRowError) int { return cmp.Compare(a.Line, b.Line) })
	texts := map[*watched]*bytes.Buffer{}
	for _, bad := range q.pending {
		from := q.files[bad.Origin]
		if texts[from] == nil {
			texts[from] = new(bytes.Buffer)
		}
		row := RejectedRow{Source: cmp.Or(bad.Origin.Key, bad.Origin.Name), Line: bad.Line, Column: bad.Column, Value: bad.Value, Reason: bad.Reason, Raw: bad.Raw}
		if bad.Origin.Offsets != nil {
			row.Line, row.Offset = 0, new(bad.Origin.Offsets.Offset(bad.Line))
		}
		if strings.ToValidUTF8(bad.Raw, "") != bad.Raw {
			row.RawBytes = []byte(bad.Raw)
		}
		if err := json.NewEncoder(texts[from]).Encode(row); err != nil {
			return err
		}
	}
	q.pending, q.pendingBytes = nil, 0
	for from, text := range texts {
		if q.spill == nil {
			from.kept = append(from.kept, bytes.NewReader(text.Bytes()))
			continue
		}
		offset, err := q.spill.Append(text.Bytes())
		if err != nil {
			return err
		}
		from.kept = append(from.kept, io.NewSectionReader(q.spill, offset, int64(text.Len())))
	}
	return nil
}

// withBadRows returns the files that had any, in the order read.
func (q *quarantine) withBadRows() []*watched {
	files := slices.DeleteFunc(slices.Collect(maps.Values(q.files)), func(w *watched) bool { return w.bad == 0 })
	slices.SortFunc(files, func(a, b *watched) int { return a.order - b.order })
	return files
}

// checkLimits is called once every row has been read.
func (q *quarantine) checkLimits() error {
	for _, from := range q.withBadRows() {
		rows := from.rows
		if from.file.Records {
			rows = max(rows, leastJudgedRecords)
		}
		if from.input.badRows.exceeded(from.bad, rows) {
			return from.tooMany(fmt.Sprintf("%d of %d", from.bad, from.rows))
		}
	}
	return q.flush()
}

// attach adds the bad rows of a commit's inputs to it, and returns their number.
func (q *quarantine) attach(ctx context.Context, w *writing) (rows int64, err error) {
	var side io.Writer
	for _, from := range q.withBadRows() {
		if !w.takes(&from.file.Origin) && !slices.Contains(from.input.wholly, w.step) || w.attempt.lineage.upstream(w.step)[from.input.step] == 0 {
			continue
		}
		if side == nil {
			if side, err = w.tx.Attach(ctx, rejectedKind); err != nil {
				return 0, err
			}
		}
		for _, text := range from.kept {
			if _, err := text.Seek(0, io.SeekStart); err != nil {
				return 0, err
			}
			if _, err := io.Copy(side, text); err != nil {
				return 0, err
			}
		}
		rows += from.bad
	}
	return rows, nil
}

func (q *quarantine) close() {
	if q.spill != nil {
		_ = q.spill.Close() // It has no name, so nothing stays behind.
	}
}
