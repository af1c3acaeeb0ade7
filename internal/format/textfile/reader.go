// Package textfile reads text of any size on every core, for a syntax such as CSV or JSON.
//   - Where a row starts is never guessed: each block learns that, and its line, from the one before.
//   - Compression and encodings are undone on the way, and change nothing else.
package textfile

import (
	"context"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/column"
	"ingest/internal/schema/infer"
)

// BlockBytes is the usual size of a block: it stays in a core's cache, and makes a batch.
const BlockBytes = 1 << 20

// Syntax is a kind of text. But for Start, its methods are called from many goroutines.
type Syntax interface {
	// Cut moves a block's End back to that of its last whole row. It is called for one block after another.
	Cut(b *Block) error
	// Observe returns what the well-formed rows of a block hold.
	Observe(b *Block, locale *infer.Locale) (*infer.Columns, error)
	// Columns returns those of the observed columns that a table should have.
	Columns(seen *infer.Columns) (*infer.Columns, error)
	// Start completes the plan, and returns the columns of its target that the text lacks.
	Start(plan *column.Plan) (missing []string, err error)
	// Names returns what the text calls each column, if that differs from the observed names.
	Names() []string
	// Decode adds the rows of a block to a builder.
	Decode(b *Block, scratch *format.Scratch, builder *column.Builder, emit func(batch.Batch) error) error
}

// Layout is where a text's rows start, and how they are written.
type Layout struct {
	Skip        int // bytes before the first row
	FirstLine   int64
	Newline     byte
	DecimalMark byte
	BlockBytes  int
}

type reader struct {
	source  *Source
	syntax  Syntax
	layout  Layout
	plan    *column.Plan
	rows    *pass
	missing []string

	notationMu sync.Mutex
	notation   *survey
}

// NewReader returns a reader of the source's rows.
func NewReader(source *Source, syntax Syntax, layout Layout) format.Reader {
	if source.BlockBytes > 0 {
		layout.BlockBytes = source.BlockBytes
	}
	return &reader{source: source, syntax: syntax, layout: layout}
}

func (r *reader) Start(target *arrow.Schema, ignoreUnknown bool) (missing []string, err error) {
	r.rows.close()
	r.rows = nil
	r.plan = &column.Plan{
		Origin: r.source.Input.Origin, Options: r.source.Options, Target: target, IgnoreUnknown: ignoreUnknown,
		DecimalMark: r.layout.DecimalMark, Notation: r.notationOf,
	}
	r.missing, err = r.syntax.Start(r.plan)
	return r.missing, err
}

// Missing returns the columns that the text lacks. Where rows name their own, that is known only at the end.
func (r *reader) Missing() []string {
	if r.plan == nil || !r.plan.JSON {
		return r.missing
	}
	return r.plan.Missing()
}

func (r *reader) Next(ctx context.Context) (format.Chunk, error) {
	if r.rows == nil {
		rows, err := r.newPass(r.layout.BlockBytes)
		if err != nil {
			return nil, err
		}
		r.rows = rows
	}
	c, err := r.rows.next(ctx)
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *chunk) Decode(ctx context.Context, scratch *format.Scratch, emit func(batch.Batch) error) error {
	defer c.free()
	b, err := c.block(ctx)
	if err != nil || b.Start == b.End {
		return err
	}
	r := c.pass.reader
	builder := column.For(ctx, scratch, r.plan)
	if err := r.syntax.Decode(b, scratch, builder, emit); err != nil {
		return err
	}
	return builder.Flush(emit)
}

func (r *reader) Close() error {
	r.rows.close()
	if r.notation != nil {
		r.notation.pass.close()
	}
	r.source.Recycle()
	return nil
}
