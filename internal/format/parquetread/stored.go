package parquetread

import (
	"context"
	"fmt"

	"ingest/internal/storage"
)

// With lends use a stored file of a known size, and names that in any error.
func With(ctx context.Context, store storage.Store, key string, size int64, use func(*File) error) error {
	handle, err := store.Open(ctx, storage.Info{Key: key, Size: size})
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	defer func() { _ = handle.Close() }() // it was only read
	file, err := ReadFooter(handle, size)
	if err == nil {
		err = use(file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}
