package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"ingest"
)

// preview prints what a load would write.
func (a *app) preview(ctx context.Context, sources []string, table string, opts ingest.LoadOptions) error {
	preview, err := ingest.PreviewLoad(ctx, sources, table, opts)
	if err != nil {
		return err
	}
	defer preview.Release()
	if preview.Partial {
		a.notef("note: only the start of the input was read; later values may widen a type")
	}
	if !a.json {
		if err := preview.WriteRows(a.stdout, "table"); err != nil {
			return err
		}
		_, err := fmt.Fprintf(a.stdout, "\nschema: %s\n", printable(preview.Schema))
		return err
	}
	var lines bytes.Buffer
	if err := preview.WriteRows(&lines, "jsonl"); err != nil {
		return err
	}
	rows := []json.RawMessage{}
	for line := range bytes.Lines(lines.Bytes()) {
		rows = append(rows, line)
	}
	return a.printJSON(map[string]any{"schema": preview.Schema, "rows": rows})
}
