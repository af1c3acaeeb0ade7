package source

import (
	"context"
	"errors"
	"fmt"
	"io"

	"ingest/internal/batch"
)

// spool copies a stream to a spill file, so that it can be read on every core, and again.
func spool(ctx context.Context, name string, open func() (io.ReadCloser, error), spill *batch.SpillDir) (*File, error) {
	file, err := spill.Create()
	if err != nil {
		return nil, fmt.Errorf("keep a copy of %s: %w", name, err)
	}
	// Opening or reading a pipe cannot be interrupted, so a cancelled copy is left to end by itself.
	copied := make(chan error, 1)
	go func() {
		stream, err := open()
		if err == nil {
			_, err = io.CopyBuffer(appender{file}, struct{ io.Reader }{stream}, make([]byte, 256<<10))
			err = errors.Join(err, stream.Close())
		}
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("read %s: %w", name, err), file.Close())
	}
	return &File{Origin: batch.Origin{Name: name}, Size: file.Size(), held: file, spool: file}, nil
}

type appender struct{ file *batch.SpillFile }

func (a appender) Write(p []byte) (int, error) {
	if _, err := a.file.Append(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
