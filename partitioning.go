package ingest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/commitlog"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/internal/suggest"
	"ingest/sink"
)

// partitioning is a --partition-by list: columns, and expressions that add a column each.
type partitioning expr.List

func parsePartitioning(text string) (partitioning, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	list, err := expr.ParseList(text)
	if err != nil {
		return nil, optionErrorf("--partition-by: %w", err)
	}
	for _, item := range list {
		if item.Expr == nil {
			return nil, optionErrorf("--partition-by takes columns and name=expression, not *")
		}
		if _, isColumn := item.Expr.Column(); item.Name == "" && !isColumn {
			return nil, optionErrorf("--partition-by: give %s a name, as in part=%[1]s", item.Expr)
		}
	}
	return partitioning(list), nil
}

// partitionText writes a table's partitioning as --partition-by takes it.
func partitionText(stored []commitlog.Partition) string {
	items := make([]string, len(stored))
	for i, level := range stored {
		if items[i] = expr.Column(level.Column).String(); level.Expr != "" {
			items[i] += "=" + level.Expr
		}
	}
	return strings.Join(items, ", ")
}

// unbound is what a table stores when it does not know its columns yet.
func (p partitioning) unbound() []commitlog.Partition {
	var stored []commitlog.Partition
	for _, item := range p {
		level := commitlog.Partition{Column: item.Name, Expr: item.Expr.String()}
		if item.Name == "" {
			level.Column, _ = item.Expr.Column()
			level.Expr = ""
		}
		level.Column = safeName(level.Column)
		stored = append(stored, level)
	}
	return stored
}

// computedFrom names the columns that the partitioning works out from any of the given ones.
func (p partitioning) computedFrom(columns []string) (computed []string) {
	for _, item := range p {
		if item.Name != "" && slices.ContainsFunc(item.Expr.Columns(), func(used string) bool {
			return slices.ContainsFunc(columns, func(name string) bool { return strings.EqualFold(name, safeName(used)) })
		}) {
			computed = append(computed, item.Name)
		}
	}
	return computed
}

// withoutComputed returns a table's columns less those that its partitioning adds.
func (p partitioning) withoutComputed(table *arrow.Schema) *arrow.Schema {
	fields := table.Fields()
	for _, item := range p {
		if at := schema.Find(fields, item.Name); item.Name != "" && at >= 0 {
			fields = slices.Delete(fields, at, at+1)
		}
	}
	return arrow.NewSchema(fields, nil)
}

// checkInput refuses an input column whose values a computed one would replace.
func (p partitioning) checkInput(input *arrow.Schema) error {
	for _, item := range p {
		if item.Name != "" && schema.Find(input.Fields(), item.Name) >= 0 {
			return fmt.Errorf("the input has a column %q, which the partitioning %s=%s would overwrite; leave it out with --select, or partition under another name",
				item.Name, item.Name, item.Expr)
		}
	}
	return nil
}

// boundPartitioning adds the computed columns to batches of one schema.
type boundPartitioning struct {
	*expr.Projection
	columns []string
	stored  []commitlog.Partition
}

func (p partitioning) bind(input *arrow.Schema) (*boundPartitioning, error) {
	if err := p.checkInput(input); err != nil {
		return nil, err
	}
	projection, err := expr.List(p).Extend(input)
	if err != nil {
		return nil, fmt.Errorf("--partition-by: %w", err)
	}
	bound := &boundPartitioning{Projection: projection, stored: p.unbound()}
	for level, at := range projection.Outputs() {
		name := projection.Schema().Field(at).Name
		bound.columns = append(bound.columns, name)
		bound.stored[level].Column = name
	}
	if err := sink.CheckPartitionBy(projection.Schema(), bound.columns); err != nil {
		return nil, fmt.Errorf("--partition-by: %w", err)
	}
	return bound, nil
}

func suggestColumn(name string, columns *arrow.Schema) string {
	return suggest.Hint(name, schema.OriginalNames(columns.Fields()))
}
