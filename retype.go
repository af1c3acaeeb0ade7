package ingest

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/sink/mutate"
)

// Retype gives columns other types, as in "zip string, price decimal(12,2)", by rewriting the table
// in one commit. If a value would not stay the same, it fails with a *BadRowError and changes nothing.
func (t *Table) Retype(ctx context.Context, columns string, dryRun bool) (ChangeResult, error) {
	wanted, err := schema.Parse(columns)
	if err != nil {
		return ChangeResult{}, optionErrorf("--retype: %w", err)
	}
	outcome, err := mutate.Retype(ctx, t.log, t.mutateOptions(), func(table *arrow.Schema) (*arrow.Schema, error) {
		return t.retyped(table, wanted)
	}, dryRun)
	if _, misfit := errors.AsType[*BadRowError](err); misfit {
		err = fmt.Errorf("nothing was changed, as a value would not survive; delete or correct its row first: %w", err)
	}
	return t.changed(ctx, ChangeResult(outcome), err)
}

func (t *Table) retyped(table, wanted *arrow.Schema) (*arrow.Schema, error) {
	if table == nil {
		return nil, errors.New("the table has no columns yet; give their types to the first load with --schema")
	}
	fields := table.Fields()
	for _, f := range wanted.Fields() {
		at, err := expr.FindColumn(table, schema.OriginalName(f))
		if err != nil {
			return nil, err
		}
		name := fields[at].Name
		if schema.SameType(fields[at].Type, f.Type) {
			continue
		}
		if slices.Contains(t.log.Key(), name) || slices.ContainsFunc(t.log.Partitions(), func(p commitlog.Partition) bool { return p.Column == name }) {
			return nil, fmt.Errorf("record keys or folders are spelled after column %q, so its type cannot change; load the rows into a new table", name)
		}
		fields[at].Type = f.Type
	}
	retyped := schema.AssignIDs(arrow.NewSchema(fields, nil))
	return retyped, t.checkPartitionsKeep(table, retyped)
}

// checkPartitionsKeep makes sure that later loads can still compute the partition columns, in the same types.
func (t *Table) checkPartitionsKeep(before, after *arrow.Schema) error {
	for _, partition := range t.log.Partitions() {
		if partition.Expr == "" {
			continue
		}
		computed, err := expr.Parse(partition.Expr)
		if err != nil {
			return err
		}
		bound, err := computed.Bind(after)
		if err == nil && !schema.SameType(bound.Type(), before.Field(schema.Find(before.Fields(), partition.Column)).Type) {
			err = fmt.Errorf("it would become %s", schema.TypeName(bound.Type()))
		}
		if err != nil {
			return fmt.Errorf("the table is partitioned by %s=%s: %w", partition.Column, partition.Expr, err)
		}
	}
	return nil
}
