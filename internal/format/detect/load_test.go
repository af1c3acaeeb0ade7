package detect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/arrow/go/v17/arrow"
	"golang.org/x/sync/errgroup"

	"ingest/internal/batch"
	"ingest/internal/format"
	"ingest/internal/format/textfile"
	"ingest/internal/schema"
	"ingest/internal/schema/infer"
	"ingest/internal/valuetext"
)

// load reads a file as the file source does, and sets bad rows aside.
type load struct {
	name, text string
	opts       format.Options
	declared   string // --schema
	table      string // the schema of an existing table
	ignore     bool   // unknown columns
	blockBytes int
}

type loaded struct {
	schema  string
	names   []string
	rows    []string // the values of each, as JSON, between commas
	lines   []int64
	bad     []*batch.BadRowError
	missing []string
	replays int
}

func parseSchema(t testing.TB, text string) *arrow.Schema {
	if text == "" {
		return nil
	}
	s, err := schema.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (l load) must(t testing.TB) loaded {
	t.Helper()
	got, err := l.run(t)
	if err != nil {
		t.Fatalf("%.200q: %v", l.text, err)
	}
	return got
}

func (l load) run(t testing.TB) (got loaded, err error) {
	ctx, opts, table := t.Context(), l.opts, parseSchema(t, l.table)
	opts.Budget, opts.Declared = batch.NewCheckedBudget(t, 256<<20), parseSchema(t, l.declared)
	var mu sync.Mutex
	opts.Reject = func(bad *batch.BadRowError) error {
		if bad.Misfit && table == nil {
			return bad
		}
		mu.Lock()
		defer mu.Unlock()
		got.bad = append(got.bad, bad)
		return nil
	}
	in := format.Input{Origin: &batch.Origin{Name: cmp.Or(l.name, "input")}, Size: int64(len(l.text)), Data: strings.NewReader(l.text)}
	source, err := textfile.NewSource(in, &opts)
	if err != nil {
		return got, err
	}
	source.BlockBytes = l.blockBytes
	r, err := open(ctx, source)
	if err != nil {
		return got, err
	}
	defer func() { err = errors.Join(err, r.Close()) }()
	for inf := infer.New(opts.Declared); ; {
		got = loaded{replays: got.replays}
		target := table
		if table == nil {
			if err := r.Observe(ctx, inf, got.replays > 0); err != nil {
				return got, err
			}
			target = inf.Schema()
		}
		got.schema, got.names = schema.Format(target), schema.OriginalNames(target.Fields())
		if _, err = r.Start(target, l.ignore); err == nil {
			err = decodeAll(ctx, r, in.Size, &got)
		}
		_, unknown := errors.AsType[*format.UnknownColumnError](err)
		if _, misfit := errors.AsType[*batch.BadRowError](err); !unknown && !misfit || table != nil || got.replays > 0 {
			slices.SortStableFunc(got.bad, func(a, b *batch.BadRowError) int { return int(a.Line - b.Line) })
			got.missing = r.(interface{ Missing() []string }).Missing()
			return got, err
		}
		got.replays++
	}
}

// eachChunk decodes on several goroutines, and tells emit the number of the chunk.
func eachChunk(ctx context.Context, r format.Reader, workers int, emit func(int, batch.Batch)) (size int64, err error) {
	var mu sync.Mutex
	taken := 0
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() error {
			var scratch format.Scratch
			defer scratch.Release()
			for {
				mu.Lock()
				chunk, err := r.Next(ctx)
				number := taken
				if taken++; err == nil {
					size += chunk.Bytes()
				}
				mu.Unlock()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				if err := chunk.Decode(ctx, &scratch, func(b batch.Batch) error { emit(number, b); return nil }); err != nil {
					return err
				}
			}
		})
	}
	err = group.Wait()
	return size, err
}

// decodeAll prints the batches only at the end, so that memory used twice shows.
func decodeAll(ctx context.Context, r format.Reader, size int64, got *loaded) error {
	var mu sync.Mutex
	var batches []batch.Batch
	counted, err := eachChunk(ctx, r, 3, func(chunk int, b batch.Batch) {
		mu.Lock()
		defer mu.Unlock()
		b.Seq = int64(chunk)
		batches = append(batches, b)
	})
	slices.SortStableFunc(batches, func(a, b batch.Batch) int { return int(a.Seq - b.Seq) })
	for _, b := range batches {
		var columns []valuetext.Appender
		for _, column := range b.Record.Columns() {
			columns = append(columns, valuetext.JSON(column))
		}
		for row := 0; row < b.Rows() && err == nil; row++ {
			var text []byte
			for _, column := range columns {
				text = append(column(text, row), ',')
			}
			got.rows, got.lines = append(got.rows, string(bytes.TrimSuffix(text, []byte(",")))), append(got.lines, b.Lines.Of(row))
		}
		b.Release()
	}
	if err == nil && counted != size {
		return errors.New("the chunks' bytes do not add up to the input's")
	}
	return err
}
