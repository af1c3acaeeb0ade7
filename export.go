package ingest

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/format/output"
	"ingest/internal/storage"
	"ingest/pipeline"
)

// export is a WriteFiles step within one attempt. Its file is staged, and named last of all.
type export struct {
	*writeFile
	opts   Options
	store  storage.Store
	ticket *storage.Ticket
}

func (e *export) format() (string, error) {
	format := cmp.Or(e.Format, strings.TrimPrefix(strings.ToLower(path.Ext(e.Path)), "."))
	if format == "" {
		return "", fmt.Errorf("the name %s does not say which format to write; set format", e.Path)
	}
	return format, checkChoice("format", format, "csv", "jsonl", "parquet", "arrow")
}

func (e *export) prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	format, err := e.format()
	if err != nil {
		return nil, err
	}
	var upload storage.Upload
	return &pipeline.Plan{
		Init: func(ctx context.Context) (err error) {
			upload, err = e.stage(ctx)
			return err
		},
		Run: func(_ context.Context, port *pipeline.Port) error {
			rows, err := output.New(upload, format, inputs[0], output.Options{Budget: env.Budget})
			if err != nil {
				return err
			}
			defer rows.Abort()
			if err := port.Each(0, rows.Write); err != nil {
				return err
			}
			if err := rows.Close(); err != nil {
				return err
			}
			ticket, err := upload.Finish()
			if err == nil {
				e.ticket = &ticket
			}
			return err
		},
		Close: func() error {
			if upload == nil || e.ticket != nil {
				return nil
			}
			return upload.Abort()
		},
	}, nil
}

func (e *export) stage(ctx context.Context) (storage.Upload, error) {
	folder, name := path.Split(e.Path)
	opts := e.opts.tableStorage()
	opts.Plain = true
	var err error
	if e.store, err = storage.Open(ctx, cmp.Or(folder, "."), opts); err != nil {
		return nil, err
	}
	return e.store.Stage(ctx, name)
}

func (e *export) publish(ctx context.Context) error {
	if err := e.store.Reveal(ctx, *e.ticket); err != nil {
		return fmt.Errorf("write %s: %w", e.Path, err)
	}
	e.ticket = nil
	return nil
}

func (e *export) discard(ctx context.Context) {
	if e.ticket == nil {
		return
	}
	if err := e.store.Drop(context.WithoutCancel(ctx), *e.ticket); err != nil {
		e.opts.Logger.Warn("could not remove an unfinished file", "file", e.Path, "error", err)
	}
}
