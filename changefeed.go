package ingest

import (
	"cmp"
	"slices"
	"strings"

	"ingest/internal/expr"
	"ingest/internal/format/debezium"
	"ingest/internal/schema"
	"ingest/pipeline/source"
	"ingest/pipeline/transform"
)

func (l *windowLoader) appliesChanges(write WriteOptions) bool {
	return l.read.Format == formatDebezium && cmp.Or(write.Op, opUpsert) == opUpsert
}

// wantsPosition reports whether the rows of a change feed need their place in the source's log.
func (l *windowLoader) wantsPosition() bool {
	return slices.ContainsFunc(l.targets, func(t *target) bool {
		if columns := t.schema(); columns != nil {
			return schema.Find(columns.Fields(), debezium.PositionColumn) >= 0
		} else if t.table.log != nil {
			return t.table.log.OrderBy() == debezium.PositionColumn || !t.isKeyed()
		}
		return cmp.Or(t.opts.OrderBy, debezium.PositionColumn) == debezium.PositionColumn
	})
}

// setUpForChanges makes a write step apply deletes, and gives a new table its key and order.
func setUpForChanges(op *writeTable, window *source.Window) error {
	if op.DeleteWhen == "" {
		op.DeleteWhen = debezium.DeletedColumn
	} else {
		op.DeleteWhen = debezium.DeletedColumn + " OR (" + op.DeleteWhen + ")"
	}
	if op.table.log != nil {
		return nil
	}
	if op.OrderBy = cmp.Or(op.OrderBy, debezium.PositionColumn); op.Key == nil {
		op.Key = window.Key
	}
	if op.Key == nil {
		return optionErrorf("the change events have no key; name the columns that identify a row with --key")
	}
	return nil
}

// keepChangesWhole lets steps above a table only choose columns. A delete has no values to filter
// by, and an unchanged value none to compute with.
func (l *windowLoader) keepChangesWhole(write string) error {
	above := newLineage(l.graph).upstream(write)
	for _, step := range l.graph.Steps {
		if above[step.Name] == 0 || step.Name == l.step {
			continue
		}
		var items expr.List
		if selection, ok := step.Operator.(*transform.Select); ok {
			items, _ = expr.ParseList(strings.Join(selection.Columns, ", "))
		}
		if len(items) == 0 || slices.ContainsFunc(items, func(item expr.Item) bool { return item.Name != "" }) {
			return optionErrorf("changes can be applied only whole, or with a list of plain columns to select; " +
				"leave rows out with --delete-when, or keep the events as a log with --op bulk_insert")
		}
	}
	return nil
}

// passingChangeMarks returns a selection that also keeps the columns which a change feed adds.
func (l *windowLoader) passingChangeMarks(selection *transform.Select) *transform.Select {
	items, _ := expr.ParseList(strings.Join(selection.Columns, ", ")) // the step reports a fault
	names, all := items.Columns()
	columns := slices.Clone(selection.Columns)
	for _, mark := range []string{debezium.PositionColumn, debezium.DeletedColumn} {
		if !all && !slices.Contains(names, mark) && (mark == debezium.DeletedColumn || l.withPosition) {
			columns = append(columns, mark)
		}
	}
	return &transform.Select{Columns: columns}
}
