package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/twmb/franz-go/pkg/kgo"

	"ingest/internal/batch"
	"ingest/internal/schema"
	"ingest/pipeline/source"
)

// A window keeps something in memory for each of its files and bad records, so it takes only so many.
const (
	maxWindowFiles    = 2000
	maxWindowBadBytes = 8 << 20
)

// gathering is a window that is being filled.
type gathering struct {
	spool    *source.Spool
	spans    map[*partition]*span
	began    time.Time
	bytes    int64
	files    int
	badBytes int
	stated   *arrow.Schema
	merged   map[*arrow.Schema]bool
}

// span is a partition's records as JSON Lines. The rows of one file have the same absent columns.
type span struct {
	first  int64
	drafts []*source.Draft
	draft  *source.Draft // that took the last record
	// byAbsent holds the newest draft for each set of absent columns.
	byAbsent map[string]*source.Draft
	rows     int64
}

// offsets holds the offset of each line of a file, in runs.
type offsets struct {
	lines int64
	runs  []offsetRun
}

type offsetRun struct{ line, offset int64 }

func (o *offsets) add(offset int64) {
	if o.lines++; len(o.runs) == 0 || o.Offset(o.lines) != offset {
		o.runs = append(o.runs, offsetRun{o.lines, offset})
	}
}

// Offset returns that of the record on a line.
func (o *offsets) Offset(line int64) int64 {
	run := o.runs[max(sort.Search(len(o.runs), func(i int) bool { return o.runs[i].line > line })-1, 0)]
	return run.offset + line - run.line
}

func (c *Consumer) newGathering() *gathering {
	return &gathering{spool: c.Holding.NewSpool(), spans: map[*partition]*span{}, merged: map[*arrow.Schema]bool{}}
}

func (g *gathering) isFull(bytes int64) bool {
	return g.bytes >= bytes || g.files >= maxWindowFiles || g.badBytes >= maxWindowBadBytes
}

func (g *gathering) drop(p *partition) {
	if delete(g.spans, p); len(g.spans) == 0 {
		_ = g.spool.Close() // its file has no name
		*g = gathering{spool: g.spool, spans: g.spans, merged: map[*arrow.Schema]bool{}}
	}
}

var newline = []byte{'\n'}

func (g *gathering) add(ctx context.Context, rows *rowMaker, p *partition, record *kgo.Record) error {
	s := g.spans[p]
	// A table that is behind must reach the next one's position even if no record lies between.
	if record.Offset < p.next || record.Offset >= p.until && p.from.Next == p.until {
		return nil
	}
	var r row
	var err error
	if record.Offset < p.until {
		r, err = rows.make(ctx, record, &p.position)
	}
	bad, isBad := errors.AsType[badRecord](err)
	if err != nil && !isBad {
		return err
	}
	if s == nil {
		if s = (&span{first: p.next, byAbsent: map[string]*source.Draft{}}); len(g.spans) == 0 {
			g.began = time.Now()
		}
		g.spans[p] = s
	}
	if s.draft == nil || r.text != nil && !slices.Equal(s.draft.Absent, r.absent) {
		g.switchFile(p, s, r)
	}
	if p.next = min(record.Offset+1, p.until); record.Offset >= p.until {
		return nil
	}
	draft := s.draft
	lines := draft.Origin.Offsets.(*offsets)
	lines.add(record.Offset)
	if isBad {
		draft.Bad = append(draft.Bad, &batch.BadRowError{Origin: &draft.Origin, Line: lines.lines, Raw: string(record.Value), Reason: bad.Error()})
		g.badBytes += len(record.Value) + len(bad.Error())
	} else if r.text != nil {
		s.rows++
		g.state(r.columns)
	}
	g.bytes += int64(len(r.text)) + 1
	if _, err := draft.Write(r.text); err != nil {
		return err
	}
	_, err = draft.Write(newline)
	return err
}

// switchFile goes back to an earlier file only with a row that keeps its place wherever it stands.
func (g *gathering) switchFile(p *partition, s *span, r row) {
	absent := fmt.Sprintf("%q", r.absent)
	if s.draft = s.byAbsent[absent]; s.draft != nil && r.ordered {
		return
	}
	s.draft = g.spool.NewDraft(batch.Origin{Name: p.key(), Key: p.key(), Offsets: &offsets{}}, "jsonl")
	s.draft.Records, s.draft.Absent = true, r.absent
	s.drafts, s.byAbsent[absent] = append(s.drafts, s.draft), s.draft
	g.files++
}

func (g *gathering) state(columns *arrow.Schema) {
	switch {
	case columns == nil || g.merged[columns]:
		return
	case g.stated == nil:
		g.stated = columns
	default:
		g.stated = schema.Evolve(g.stated, columns)
	}
	g.merged[columns] = true
}

// close returns the window, and the partition of each of its parts.
func (g *gathering) close(rows *rowMaker) (window *source.Window, owners []*partition, err error) {
	g.state(rows.ownColumns)
	window = &source.Window{Stated: g.stated, Key: rows.key, Empty: true, Spool: g.spool}
	for p, s := range g.spans {
		to := source.Position{Log: p.log, Next: p.next}
		part := &source.Part{Span: &source.Span{Key: p.key(), From: p.from, To: to, First: s.first, Reassigned: p.reassigned}}
		for _, draft := range s.drafts {
			// An empty file would be passed over.
			if _, err := draft.Write(newline); err != nil {
				return nil, nil, err
			}
			file, err := draft.Seal()
			if err != nil {
				return nil, nil, err
			}
			part.Files = append(part.Files, file)
		}
		p.from, p.reassigned = to, false
		window.Parts, owners, window.Empty = append(window.Parts, part), append(owners, p), window.Empty && s.rows == 0
	}
	return window, owners, nil
}
