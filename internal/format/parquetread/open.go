package parquetread

import (
	"context"

	"ingest/internal/format"
	"ingest/internal/format/typed"
)

// Open reads the footer of an input.
func Open(_ context.Context, in format.Input, opts format.Options) (format.Reader, error) {
	return typed.Open(in, opts, ReadFooter)
}
