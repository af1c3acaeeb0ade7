// Package format is the contract between the readers of input files and the steps that run them.
//   - A reader gives the same rows in the same order, however many goroutines decode.
//   - Every value is checked against the target schema: one that would change is a bad row.
package format

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema/infer"
	"ingest/internal/textvalue"
)

// Input is one file. Text formats read it in ranges that start at multiples of 64 KiB, asked for
// in ascending order by several goroutines; each pass (Observe, Next) starts again from zero.
type Input struct {
	Origin *batch.Origin
	Size   int64
	Data   io.ReaderAt
}

// Options says how to read inputs. But for Budget, the zero value detects what can be detected.
type Options struct {
	Format    string // csv, tsv, json, jsonl, parquet, avro or arrow
	Delimiter string // one ASCII character, or "tab"
	Encoding  string // such as windows-1252; UTF-8 and UTF-16 need none
	NoHeader  bool
	// NoQuotes makes a quote an ordinary character in delimited files.
	NoQuotes bool
	// OneRowPerLine says that JSON is laid out so, whatever its first rows look like.
	OneRowPerLine bool
	// SkipLines is the number of lines above the header; nil looks for a title.
	SkipLines *int
	// Null lists the texts that mean null, besides an empty, unquoted field.
	Null []string
	// Timezone is that of timestamps that name none; nil is UTC.
	Timezone    *time.Location
	DecimalMark string // "." or ","
	DateOrder   textvalue.DateOrder
	// MaxExpansion is how many times its own size a compressed input may hold; 0 is the default.
	MaxExpansion int
	// Declared holds the columns that the user typed with --schema, not those of the table.
	// They also take what only a cast would: 007 as 7, the nearest double, whole microseconds.
	Declared *arrow.Schema

	Budget *batch.Budget
	Reject batch.Reject
}

// Reader reads one input.
type Reader interface {
	// Observe adds the columns of a sample, or of the whole input, to an inference.
	// It may be called at any time, also after decoding has failed.
	Observe(ctx context.Context, into *infer.Inference, whole bool) error
	// Start matches the input's columns to target by name, and returns those that it lacks.
	// A column that target lacks is an *UnknownColumnError, from Decode if rows name their own.
	Start(target *arrow.Schema, ignoreUnknown bool) (missing []string, err error)
	// Next returns the chunks in order, then io.EOF. Calls must not overlap. Every chunk taken
	// must be decoded, by a goroutine that holds no other: a chunk may wait for the one before.
	Next(ctx context.Context) (Chunk, error)
	// Close frees the reader, once every Decode has returned.
	Close() error
}

// Chunk is a part of an input that can be decoded beside others.
type Chunk interface {
	// Decode emits the chunk's rows in order, as any number of batches with the target schema,
	// Origin and Lines. A batch belongs to emit, even if that fails. Dictionaries may hold
	// repeated and unused values, but no nulls.
	Decode(ctx context.Context, scratch *Scratch, emit func(batch.Batch) error) error
	// Bytes is the chunk's share of Input.Size.
	Bytes() int64
}

// Scratch is what one goroutine keeps from chunk to chunk and from file to file.
// The zero value is ready; its owner calls Release at the end.
type Scratch struct {
	kept []Releaser
}

// Releaser holds memory of the budget.
type Releaser interface{ Release() }

// Kept returns the scratch's one value of type T, which starts as zero.
func Kept[T any, P interface {
	*T
	Releaser
}](s *Scratch) P {
	for _, kept := range s.kept {
		if state, ok := kept.(P); ok {
			return state
		}
	}
	state := P(new(T))
	s.kept = append(s.kept, state)
	return state
}

// Release frees all that the scratch keeps.
func (s *Scratch) Release() {
	for _, kept := range s.kept {
		kept.Release()
	}
	s.kept = nil
}

// UnknownColumnError is a column, or a field of a struct, that the target schema lacks.
type UnknownColumnError struct {
	Origin *batch.Origin
	Line   int64  // 0 if the input names its columns up front
	Column string // as the input spells it; a.b for a field
}

func (e *UnknownColumnError) Error() string {
	place := e.Origin.Name
	if e.Line > 0 {
		place += ", " + e.Origin.Place(e.Line)
	}
	return fmt.Sprintf("%s: column %q is not in the table; add it with --evolve, or leave it out with --select", place, e.Column)
}
