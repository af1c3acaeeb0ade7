package expr

import (
	"slices"
	"strings"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/schema"
)

// Item is one entry of a list: `a`, `b AS c`, `day=date(ts)` or `*`.
type Item struct {
	Name string // empty for a bare column and for *
	Expr *Expr  // nil for *
}

// List is the columns that a selection or a partitioning names.
type List []Item

// ParseList reads items separated by commas. Any but a column or a struct's field needs a name.
func ParseList(text string) (List, error) {
	p := newParser(text)
	var list List
	for more := true; more; more = p.accept(",") {
		list = append(list, p.item())
	}
	if err := p.finish("AS or a comma"); err != nil {
		return nil, err
	}
	return list, nil
}

func (p *parser) item() (item Item) {
	if p.accept("*") {
		return item
	}
	first := p.peek(0)
	named := (first.kind == tokenName || first.kind == tokenWord) && p.peek(1).is("=")
	if named {
		item.Name = p.name()
		p.next()
	}
	item.Expr = p.expr()
	if root := item.Expr.root; !named && p.accept("AS") {
		item.Name = p.name()
	} else if !named && root.form == formField {
		item.Name = root.text
	} else if !named && root.form == formColumn {
		return item
	}
	if item.Name == "" {
		p.fail(first.offset, "this needs a name, as in: name=%s", shorten(item.Expr.String()))
	}
	return item
}

// String returns the canonical text, which ParseList reads back.
func (l List) String() string {
	items := make([]string, len(l))
	for i, item := range l {
		switch {
		case item.Expr == nil:
			items[i] = "*"
		case item.Name == "":
			items[i] = item.Expr.String()
		default:
			items[i] = QuoteName(item.Name) + "=" + item.Expr.String()
		}
	}
	return strings.Join(items, ", ")
}

// Columns returns the names that the items use, as typed, each once, and whether there is a *.
func (l List) Columns() (names []string, all bool) {
	seen := map[string]bool{}
	for _, item := range l {
		if item.Expr == nil {
			all = true
			continue
		}
		item.Expr.root.walk(func(s *syntax) {
			if s.form == formColumn && !seen[s.text] {
				names, seen[s.text] = append(names, s.text), true
			}
		})
	}
	return names, all
}

// Projection turns the columns of a batch into others.
type Projection struct {
	schema  *arrow.Schema
	steps   []projectionStep
	outputs []int
	extends bool
}

type projectionStep struct {
	value  *Bound // nil for a column that passes as it is
	source int
	target int
}

// Bind returns the projection to exactly the listed columns. Each item sees the columns of s.
func (l List) Bind(s *arrow.Schema) (*Projection, error) {
	p, input := &Projection{}, s.Fields()
	var fields []arrow.Field
	taken := map[string]*Expr{}
	add := func(f arrow.Field, name string, step projectionStep, from *Expr) error {
		if earlier, ok := taken[name]; ok {
			if from == nil {
				from = earlier
			}
			if from == nil {
				from = &Expr{text: "*", root: &syntax{}}
			}
			return errorAt(from.text, from.root.offset, "there would be two columns named %q; rename one with AS", name)
		}
		step.target = len(fields)
		fields, p.steps, p.outputs, taken[name] = append(fields, f), append(p.steps, step), append(p.outputs, step.target), from
		return nil
	}
	shown := schema.DisplayNames(input)
	for _, item := range l {
		if item.Expr == nil {
			for i, f := range input {
				if err := add(f, shown[i], projectionStep{source: i}, nil); err != nil {
					return nil, err
				}
			}
			continue
		}
		f, step, err := item.bind(input)
		if err != nil {
			return nil, err
		}
		name := item.Name
		if name == "" {
			name = shown[step.source]
		}
		if err := add(f, name, step, item.Expr); err != nil {
			return nil, err
		}
	}
	p.schema = withSafeNames(fields)
	return p, nil
}

// Extend returns the projection to all columns of s, where each named item replaces the column
// of that name or else comes last. Each item sees the results of those before it.
func (l List) Extend(s *arrow.Schema) (*Projection, error) {
	p, fields := &Projection{extends: true}, s.Fields()
	for _, item := range l {
		if item.Expr == nil {
			return nil, errorAt("*", 0, "name the columns instead")
		}
		f, step, err := item.bind(slices.Clone(fields))
		if err != nil {
			return nil, err
		}
		if item.Name == "" {
			p.outputs = append(p.outputs, step.source)
			continue
		}
		if step.target = schema.Find(fields, item.Name); step.target < 0 {
			step.target, fields = len(fields), append(fields, f)
		} else {
			f.Name = fields[step.target].Name
			fields[step.target] = schema.WithOriginalName(f, schema.OriginalName(fields[step.target]))
		}
		p.steps, p.outputs = append(p.steps, step), append(p.outputs, step.target)
	}
	p.schema = withSafeNames(fields)
	return p, nil
}

func (item Item) bind(input []arrow.Field) (arrow.Field, projectionStep, error) {
	value, err := item.Expr.bind(input, (*binder).value)
	if err != nil {
		return arrow.Field{}, projectionStep{}, err
	}
	if _, bare := item.Expr.Column(); !bare || len(value.columns) == 0 {
		name := item.Name
		if name == "" {
			name = item.Expr.String()
		}
		return schema.NewField(name, value.Type()), projectionStep{value: value}, nil
	}
	f := input[value.columns[0]]
	if item.Name != "" {
		f.Name = item.Name
		f = schema.WithFieldID(schema.WithOriginalName(f, item.Name), 0)
	}
	return f, projectionStep{source: value.columns[0]}, nil
}

// Append returns the projection that gives each value a column: its own, if it is just a column of s,
// and else a new one after those of s.
func Append(s *arrow.Schema, values ...*Bound) *Projection {
	p, fields := &Projection{extends: true}, s.Fields()
	for _, value := range values {
		if value.root.isColumn() {
			p.outputs = append(p.outputs, value.root.column)
			continue
		}
		p.steps, p.outputs = append(p.steps, projectionStep{value: value, target: len(fields)}), append(p.outputs, len(fields))
		fields = append(fields, schema.NewField(value.String(), value.Type()))
	}
	p.schema = arrow.NewSchema(fields, nil)
	return p
}

// withSafeNames is schema.SafeNames, but lets a table's meta columns keep their names.
func withSafeNames(fields []arrow.Field) *arrow.Schema {
	safe := schema.SafeNames(arrow.NewSchema(fields, nil)).Fields()
	for i, f := range fields {
		if schema.IsMeta(f.Name) {
			safe[i] = f
		}
	}
	return arrow.NewSchema(safe, nil)
}

// Schema describes the result. Its names are safe, and a column that passes keeps its metadata.
func (p *Projection) Schema() *arrow.Schema { return p.schema }

// Outputs returns the index in Schema of each listed column.
func (p *Projection) Outputs() []int { return p.outputs }

// Apply returns the projection of a batch, less the rows that fail and that reject lets go.
// The caller releases both batches.
func (p *Projection) Apply(budget *batch.Budget, in batch.Batch, reject batch.Reject) (batch.Batch, error) {
	columns, seen := make([]arrow.Array, p.schema.NumFields()), in.Record.Columns()
	if p.extends {
		for _, column := range seen {
			column.Retain()
		}
		copy(columns, seen)
		seen = columns
	}
	var bad []*batch.BadRowError
	for _, step := range p.steps {
		var v vector
		if step.value == nil {
			v.Array = seen[step.source]
			v.Retain()
		} else {
			v = step.value.eval(budget, in.Rows(), seen)
		}
		if v.failed != nil && bad == nil {
			bad = make([]*batch.BadRowError, in.Rows())
		}
		for row, cause := range v.failed {
			if cause != nil && bad[row] == nil {
				bad[row] = step.value.badRow(in, seen, row, cause)
			}
		}
		if replaced := columns[step.target]; replaced != nil {
			replaced.Release()
		}
		columns[step.target] = v.Array
	}
	out := in
	if out.Record = batch.NewRecord(p.schema, columns, in.Rows()); bad == nil {
		return out, nil
	}
	defer out.Release()
	var kept []int32
	for row, fault := range bad {
		if fault == nil {
			kept = append(kept, int32(row))
		} else if err := reject.Row(fault); err != nil {
			return batch.Batch{}, err
		}
	}
	return batch.Take(budget, out, kept), nil
}
