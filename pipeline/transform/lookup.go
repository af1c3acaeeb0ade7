package transform

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow/go/v17/arrow"
	"github.com/apache/arrow/go/v17/arrow/array"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// StreamLookup adds to each row of its first input the values that its key has in the second,
// or nulls. A key with a null in it matches nothing.
type StreamLookup struct {
	Lookup spec.From `yaml:"lookup" required:"true" doc:"The step whose rows are looked up. It is read to its end first."`
	On     []string  `yaml:"on" required:"true" expr:"true" doc:"The key: columns that both inputs have, or pairs such as customer = id, the first input on the left."`
	Values []string  `yaml:"values" expr:"true" doc:"The columns to add, as in select. Without it, all but the key."`
	Keep   string    `yaml:"keep" enum:"first,last" doc:"Which row counts when several have one key. Without it, that is an error."`
}

// Traits implements pipeline.Operator.
func (StreamLookup) Traits() pipeline.Traits {
	return pipeline.Traits{Order: pipeline.SidesFirst, RowByRow: true, Parallel: true}
}

// Needs implements pipeline.Narrower.
func (s StreamLookup) Needs(input int, downstream pipeline.Wanted) pipeline.Wanted {
	values, err := parseList(s.Values)
	if _, all := values.Columns(); err != nil || all {
		return nil
	}
	for _, item := range values {
		name, _ := item.Expr.Column()
		downstream = without(downstream, cmp.Or(item.Name, name))
	}
	if input == 1 {
		downstream = columnsOfList(s.Values)
	}
	for _, text := range s.On {
		key, err := expr.Parse(text)
		if err != nil {
			return nil
		}
		downstream = with(downstream, key.Sides()[min(input, 1)].Columns()...)
	}
	return downstream
}

// Prepare implements pipeline.Operator.
func (s StreamLookup) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := errors.Join(pipeline.WantInputs(inputs, 2), oneOf("keep", s.Keep, "first", "last")); err != nil {
		return nil, err
	}
	keys, err := bindJoinKeys(inputs, s.On)
	if err != nil {
		return nil, blame("on", err)
	}
	values, fields, err := s.bindValues(inputs, keys)
	if err != nil {
		return nil, blame("values", err)
	}
	l := &lookup{
		env: env, keep: s.Keep, main: keys.sides[0], side: keys.sides[1], values: values, fields: fields, input: inputs[0],
		output: joinFields(inputs[0].Fields(), fields, "_lookup"), memory: reservation{budget: env.Budget},
		parts: make([][]arrow.Array, len(fields)), recoders: make([]batch.Recoder, len(fields)),
	}
	return &pipeline.Plan{Schema: l.output, Begin: l.build, Run: l.run, Barrier: l.barrier, Close: l.close}, nil
}

// bindValues returns a projection of the side's keyed rows whose Outputs are the values, and their fields.
func (s StreamLookup) bindValues(inputs []*arrow.Schema, keys *joinKeys) (*expr.Projection, []arrow.Field, error) {
	items := s.Values
	for i, name := range schema.DisplayNames(inputs[1].Fields()) {
		if len(s.Values) == 0 && !slices.ContainsFunc(keys.each, func(key joinKey) bool { return key.columns[1] == i }) {
			items = append(items, expr.QuoteName(name))
		}
	}
	values, fields, err := bindItems(items, inputs[1])
	if err != nil {
		return nil, nil, err
	}
	for _, name := range schema.OriginalNames(fields) {
		if len(s.Values) > 0 && schema.Find(inputs[0].Fields(), name) >= 0 {
			return nil, nil, fmt.Errorf("the rows already have a column named %q; rename this one with AS", name)
		}
	}
	return expr.Append(keys.sides[1].Schema(), values...), fields, nil
}

// lookup is one run of a StreamLookup.
type lookup struct {
	env                *pipeline.Env
	keep               string
	main, side, values *expr.Projection
	fields             []arrow.Field // of the values
	input, output      *arrow.Schema

	set      batch.KeySet
	rowOf    []int32         // for each key of the set
	parts    [][]arrow.Array // of each value column; one each once the side has ended
	recoders []batch.Recoder
	rows     int
	bytes    int64
	widest   int64
	memory   reservation

	spilled *spilledLookup // takes over from all of the above
}

func (l *lookup) build(ctx context.Context, port *pipeline.Port) error {
	var keys batch.Keys
	err := eachKeyed(l.env, port, 1, l.side, func(keyed pipeline.Batch) error {
		in, err := l.values.Apply(l.env.Budget, keyed, l.env.Reject)
		if err != nil {
			return err
		}
		defer in.Release()
		columns := plainColumns(l.env.Budget, pickColumns(in, l.side.Outputs()))
		defer release(columns)
		keys.Encode(l.env.Budget, in.Rows(), columns, nil)
		rows := make([]int32, 0, in.Rows())
		for row := range in.Rows() {
			if !hasNull(columns, row) {
				rows = append(rows, int32(row))
			}
		}
		values := takeColumns(l.env.Budget, pickColumns(in, l.values.Outputs()), rows)
		defer release(values)
		l.widest = max(l.widest, widestRow(values))
		key := func(i int) []byte { return keys.At(int(rows[i])) }
		if l.spilled != nil {
			return l.spilled.add(ctx, len(rows), key, retained(values))
		}
		return l.add(ctx, len(rows), key, values)
	})
	if err != nil {
		return err
	}
	if l.spilled != nil {
		return l.spilled.store(ctx)
	}
	return l.joinParts()
}

func (l *lookup) add(ctx context.Context, rows int, key func(int) []byte, values []arrow.Array) error {
	for i := range rows {
		switch id := int(l.set.Add(key(i))); {
		case id == len(l.rowOf):
			l.rowOf = append(l.rowOf, int32(l.rows+i))
		case l.keep == "last":
			l.rowOf[id] = int32(l.rows + i)
		case l.keep == "":
			return l.repeated(key(i))
		}
	}
	for i, column := range values {
		l.parts[i] = append(l.parts[i], l.recoders[i].Recode(l.env.Budget, column))
		l.bytes += batch.RowBytes(l.parts[i][len(l.parts[i])-1])
	}
	const mostBytes = 1 << 30 // keeps offsets and row numbers within 32 bits
	heap := l.set.Bytes() + int64(4*cap(l.rowOf))
	if l.rows += rows; !l.memory.outgrown(heap, heap+l.bytes) && l.bytes < mostBytes && l.rows < mostBytes {
		return nil
	}
	return l.spill(ctx)
}

func (l *lookup) repeated(key []byte) error {
	return fmt.Errorf("several of the rows that are looked up have %s; say which counts with keep: first or keep: last, "+
		"or get a row for each with merge_join", showKey(l.env.Budget, l.side, key))
}

// joinParts makes one array of each value column.
func (l *lookup) joinParts() error {
	empty := emptyBatch(arrow.NewSchema(l.fields, nil))
	for i, parts := range l.parts {
		joined := empty.Record.Column(i)
		if len(parts) > 0 {
			var err error
			if joined, err = batch.ConcatArrays(l.env.Budget, parts); err != nil {
				return err
			}
		}
		release(parts)
		l.parts[i] = []arrow.Array{joined}
	}
	return nil
}

func (l *lookup) run(ctx context.Context, port *pipeline.Port) error {
	if l.spilled != nil {
		return l.spilled.run(ctx, port)
	}
	numberer, most := newNumberer(l.env, l.findRows), rowsPerBatch(l.widest)
	return eachKeyed(l.env, port, 0, l.main, func(in pipeline.Batch) error {
		rows := numberer.number(in.Rows(), pickColumns(in, l.main.Outputs()))
		return inSlices(in, most, func(part pipeline.Batch, from int) error {
			return port.Emit(leading(l.output, part, l.valuesAt(rows[from:][:part.Rows()])...))
		})
	})
}

func (l *lookup) findRows(keys *batch.Keys, rows []int32) {
	l.set.FindAll(keys, rows)
	for i, id := range rows {
		if id >= 0 {
			rows[i] = l.rowOf[id]
		}
	}
}

// inSlices lends work a batch in slices of about most rows.
func inSlices(in pipeline.Batch, most int, work func(part pipeline.Batch, from int) error) error {
	if in.Rows() <= 2*most {
		return work(in, 0)
	}
	for from := 0; from < in.Rows(); from += most {
		part := batch.Slice(in, from, min(from+most, in.Rows()))
		err := work(part, from)
		if part.Release(); err != nil {
			return err
		}
	}
	return nil
}

// valuesAt returns the values of the given rows. Those of a small table serve as dictionaries, uncopied.
func (l *lookup) valuesAt(rows []int32) []arrow.Array {
	const mostEntries = 4096
	values := make([]arrow.Array, len(l.parts))
	for i, parts := range l.parts {
		column := parts[0]
		if column.DataType().ID() != arrow.STRING || column.NullN() > 0 || column.Len() == 0 || column.Len() > mostEntries {
			values[i] = batch.TakeArray(l.env.Budget, column, rows)
			continue
		}
		indices := fixedArray(l.env.Budget, arrow.PrimitiveTypes.Int32, len(rows), func(i int) (int32, bool) { return max(rows[i], 0), rows[i] >= 0 })
		values[i] = array.NewDictionaryArray(&arrow.DictionaryType{IndexType: indices.DataType(), ValueType: column.DataType()}, indices, column)
		indices.Release()
	}
	return values
}

func (l *lookup) barrier(ctx context.Context, port *pipeline.Port, _ pipeline.Barrier) error {
	if l.spilled == nil {
		return nil
	}
	return l.spilled.flush(ctx, port)
}

func (l *lookup) dropTable() {
	for i := range l.parts {
		release(l.parts[i])
		l.recoders[i].Release()
	}
	l.set, l.rowOf, l.parts = batch.KeySet{}, nil, nil
	l.memory.resize(0)
}

func (l *lookup) close() error {
	if l.dropTable(); l.spilled == nil {
		return nil
	}
	return l.spilled.close()
}
