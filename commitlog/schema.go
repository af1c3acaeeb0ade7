package commitlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog/hudi"
	"ingest/internal/schema"
)

func (h *Head) setSchema(s *arrow.Schema) (err error) {
	for _, column := range h.definingColumns() {
		if !s.HasField(column) {
			return fmt.Errorf("the table is partitioned, keyed or ordered by %q, and the schema has no such column", column)
		}
	}
	h.AvroSchema, err = hudi.AvroSchema(h.Name, s)
	return err
}

func holds(table, written *arrow.Schema) bool {
	return written == nil || table == written || table != nil && schema.Holds(table, written)
}

// agreeOnSchema makes sure that readers will see every column of a change, and returns the
// schema for its commit to carry.
func (tx *Tx) agreeOnSchema(ctx context.Context, change Change) (string, error) {
	l, head, written := tx.log, tx.head, cmp.Or(change.Schema, tx.schema)
	if tx.edit != nil && tx.edit.retypes {
		return tx.proposeRetype(ctx)
	}
	if written == nil && len(change.Files) > 0 {
		return "", errors.New("the table has no schema yet, and the commit brings none")
	}
	if !holds(head.schema, written) || head.SchemaHidden {
		var err error
		if head, err = l.updateHead(ctx, func(head *Head) error { return tx.extendSchema(head, written) }); err != nil {
			return "", err
		}
	}
	if head.SchemaHidden {
		return head.AvroSchema, tx.showSchema(ctx, head)
	}
	return head.AvroSchema, nil
}

func (tx *Tx) extendSchema(head *Head, written *arrow.Schema) error {
	switch {
	case holds(head.schema, written):
		return errNoChange
	case !holds(tx.schema, head.schema): // the ids of new columns may be taken, so the files must be written again
		return ErrSchemaChanged
	case !holds(written, head.schema):
		return fmt.Errorf("the table's schema cannot change in place from (%s) to (%s)", schema.Format(head.schema), schema.Format(written))
	}
	head.SchemaHidden = true
	return head.setSchema(written)
}

// showSchema sees to a commit above every instant that may carry an older schema than head's: this
// append, or else an empty one. Readers take the schema of the newest, so no slower writer can then hide a column.
func (tx *Tx) showSchema(ctx context.Context, head *Head) error {
	l := tx.log
	instants, err := l.TimelineAfter(ctx, head.Settled)
	if err != nil {
		return err
	}
	above := ""
	if len(instants) > 0 {
		above = instants[len(instants)-1].Time
	}
	if above == tx.time && appendKind.owns(tx.time) {
		tx.shows = head.AvroSchema
		return nil
	}
	if _, err := l.publishMarker(ctx, above); err != nil {
		return err
	}
	return l.noteShown(ctx, head.AvroSchema)
}

func (l *Log) noteShown(ctx context.Context, avroSchema string) error {
	_, err := l.updateHead(ctx, func(latest *Head) error {
		if !latest.SchemaHidden || latest.AvroSchema != avroSchema {
			return errNoChange
		}
		latest.SchemaHidden = false
		return nil
	})
	return err
}

// newestSchema returns the schema of the last of commits that has one, and that commit.
func (l *Log) newestSchema(ctx context.Context, commits []Instant) (*arrow.Schema, *record, error) {
	for _, commit := range slices.Backward(commits) {
		r, err := l.readRecord(ctx, commit)
		if err != nil {
			return nil, nil, err
		}
		if s, err := l.schemaOf(r); s != nil || err != nil {
			return s, r, err
		}
	}
	return nil, nil, nil
}

// avroSchemaIn returns nothing for a commit without a schema: Spark writes "null" if it only deletes.
func avroSchemaIn(r *record) string {
	if text := r.Commit.Extra[hudi.SchemaKey]; text != `"null"` {
		return text
	}
	return ""
}

func (l *Log) schemaOf(r *record) (*arrow.Schema, error) {
	text := avroSchemaIn(r)
	if text == "" {
		return nil, nil
	}
	if head := l.knownHead(); text == head.AvroSchema {
		return head.schema, nil
	}
	s, err := hudi.ArrowSchema(text)
	if err != nil {
		return nil, fmt.Errorf("the schema of commit %s: %w", r.Time, err)
	}
	return s, nil
}
