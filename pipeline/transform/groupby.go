package transform

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/apache/arrow/go/v17/arrow"

	"ingest/internal/batch"
	"ingest/internal/expr"
	"ingest/internal/schema"
	"ingest/pipeline"
	"ingest/pipeline/spec"
)

// GroupBy gives one row for each key, in the order of the keys. Without keys, it gives one row.
type GroupBy struct {
	Keys      []string   `yaml:"keys" expr:"true" doc:"The columns to group by, as in select."`
	Aggregate spec.Pairs `yaml:"aggregate" expr:"true" doc:"A call of count, sum, avg, min, max, first or last for each name."`
}

// Traits implements pipeline.Operator.
func (GroupBy) Traits() pipeline.Traits {
	return pipeline.Traits{NeedsEnd: true, Blocking: true, Parallel: true}
}

// Needs implements pipeline.Narrower.
func (g GroupBy) Needs(int, pipeline.Wanted) pipeline.Wanted {
	wanted := pipeline.Wanted{}
	if len(g.Keys) > 0 {
		wanted = columnsOfList(g.Keys)
	}
	for _, pair := range g.Aggregate {
		if call, err := expr.ParseAggregate(pair.Value); err != nil {
			return nil
		} else if call.Operand != nil {
			wanted = with(wanted, call.Operand.Columns()...)
		}
	}
	return wanted
}

// Prepare implements pipeline.Operator.
func (g GroupBy) Prepare(_ context.Context, env *pipeline.Env, inputs []*arrow.Schema) (*pipeline.Plan, error) {
	if err := pipeline.WantInputs(inputs, 1); err != nil {
		return nil, err
	}
	if len(g.Keys)+len(g.Aggregate) == 0 {
		return nil, errors.New("give keys, aggregate or both")
	}
	values, fields, err := bindItems(g.Keys, inputs[0])
	if err != nil {
		return nil, blame("keys", err)
	}
	run := &grouping{env: env, keys: len(fields)}
	for _, pair := range g.Aggregate {
		call, operand, err := bindAggregate(pair.Value, inputs[0])
		if err == nil && (pair.Name == "" || slices.Contains(schema.OriginalNames(fields), pair.Name)) {
			err = errors.New("each column needs a name of its own")
		}
		if err != nil {
			return nil, blame("aggregate", fmt.Errorf("%s: %w", expr.QuoteName(pair.Name), err))
		}
		if call.operand = -1; operand != nil {
			call.operand, values = len(values), append(values, operand)
		}
		run.calls, fields = append(run.calls, call), append(fields, schema.NewField(pair.Name, call.kind))
	}
	run.keyed, run.output = expr.Append(inputs[0], values...), schema.SafeNames(arrow.NewSchema(fields, nil))
	run.sorter = batch.NewSorter(env.Budget, env.Spill, partialStates, byFirstKey)
	return &pipeline.Plan{Schema: run.output, Run: run.accumulate, End: run.combine, Close: run.close}, nil
}

// grouping is one run of a GroupBy. Each copy aggregates into a table of its own, which it empties
// into a shared sorter when it is full. Equal keys meet there, or when the tables are joined at the end.
type grouping struct {
	env    *pipeline.Env
	keyed  *expr.Projection // its Outputs are the keys, then the operands
	keys   int
	calls  []aggregateCall
	output *arrow.Schema

	mu      sync.Mutex
	sorter  *batch.Sorter
	flushed bool // the sorter has rows
	retired *groupTable
}

func (g *grouping) accumulate(ctx context.Context, port *pipeline.Port) error {
	const alwaysAllowed = 64 << 10
	table, retired := g.newTable(), false
	defer func() {
		if !retired {
			table.release()
		}
	}()
	scratch := groupScratch{numberer: newNumberer(g.env, func(keys *batch.Keys, groups []int32) {
		table.groups.AddAll(keys, groups)
		for i := range groups {
			groups[i]++
		}
	})}
	// The table grows until it passes its share, by at most one doubling. From then on it is
	// emptied before it would grow again, unless the budget wants its memory back.
	share, mostEntries := g.share(), math.MaxInt32
	err := eachKeyed(g.env, port, 0, g.keyed, func(in pipeline.Batch) error {
		g.add(table, in, &scratch)
		size := table.bytes()
		fits := size <= alwaysAllowed || size <= 2*share && table.memory.resize(size)
		if size > max(share, alwaysAllowed) {
			mostEntries = min(mostEntries, table.entries())
		}
		if fits && table.entries()+in.Rows() <= mostEntries {
			return nil
		}
		err := g.flush(ctx, table)
		scratch.numberer.forget()
		if table.reset(); !fits {
			table.release()
			table, mostEntries = g.newTable(), math.MaxInt32
		}
		return err
	})
	if err != nil {
		return err
	}
	retired = true
	return g.retire(ctx, table)
}

type groupScratch struct {
	numberer *numberer
	present  []int32
	values   batch.Keys
	key      []byte
}

func (g *grouping) add(table *groupTable, in pipeline.Batch, scratch *groupScratch) {
	columns := pickColumns(in, g.keyed.Outputs())
	groups := scratch.numberer.number(in.Rows(), columns[:g.keys])
	for i, call := range g.calls {
		a := table.aggregators[i]
		if a.resize(table.groups.Len() + 1); call.operand < 0 {
			a.add(groups, nil, in.Seq)
			continue
		}
		values, present := batch.Plain(g.env.Budget, columns[call.operand]), groups
		if values.NullN() > 0 && !call.takesNulls {
			present = append(scratch.present[:0], groups...)
			for row := range present {
				if values.IsNull(row) {
					present[row] = 0
				}
			}
			scratch.present = present
		}
		if call.distinct {
			scratch.values.Encode(g.env.Budget, len(present), []arrow.Array{values}, nil)
			table.addDistinct(uint32(i+1), present, scratch)
		} else {
			a.add(present, values, in.Seq)
		}
		values.Release()
	}
}

func (g *grouping) flush(ctx context.Context, t *groupTable) error {
	partials := t.partials(g.env.Budget, func(place int) int { return place })
	defer partials.release()
	for ; partials.more(); partials.row = partials.block.Rows() {
		g.mu.Lock()
		err := g.sorter.Add(ctx, partials.block)
		g.flushed = true
		g.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// retire takes over the table of a copy that has ended. Modest tables are joined into one, which may need no sorter.
func (g *grouping) retire(ctx context.Context, t *groupTable) error {
	for t.distinct.Len() == 0 && t.bytes() <= g.share() && t.memory.resize(t.bytes()) {
		g.mu.Lock()
		other := g.retired
		if g.retired = nil; other == nil {
			g.retired = t
		}
		if g.mu.Unlock(); other == nil {
			return nil
		}
		t.absorb(other)
		other.release()
	}
	defer t.release()
	return g.flush(ctx, t)
}

// share is the memory at which the table of one copy stops growing.
func (g *grouping) share() int64 { return g.env.Budget.Limit() / int64(4*g.env.Copies) }

// allPartials returns the partial states in the order of their keys.
func (g *grouping) allPartials(ctx context.Context) (*cursor, error) {
	t := g.retired
	if t == nil {
		return sorted(ctx, g.sorter), nil
	}
	if !g.flushed {
		order := t.groups.Keys().Order(g.env.Budget)
		return t.partials(g.env.Budget, func(place int) int { return int(order[place]) }), nil
	}
	defer t.release()
	g.retired = nil
	return sorted(ctx, g.sorter), g.flush(ctx, t)
}

func (g *grouping) close() error {
	if g.retired != nil {
		g.retired.release()
		g.retired = nil
	}
	return g.sorter.Close()
}

// combine merges the partial states of each group, and emits the results.
func (g *grouping) combine(ctx context.Context, port *pipeline.Port) error {
	partials, err := g.allPartials(ctx)
	if err != nil {
		return err
	}
	defer partials.release()
	decoder := newKeyDecoder(g.env.Budget, g.output.Fields()[:g.keys])
	defer release(decoder)
	table, groups, held := g.newTable(), 0, 0
	var groupKey, previous []byte
	for ; partials.more(); partials.row++ {
		key, states := partials.bytes(0), partials.bytes(1)
		if groups == 0 || !bytes.HasPrefix(key, groupKey) {
			if groups == batchRows || held >= batchBytes {
				if err := g.emit(port, decoder, table, groups); err != nil {
					return err
				}
				table.reset()
				groups, held = 0, 0
			}
			groupKey, groups, held = append(groupKey[:0], key[:len(key)-tagBytes]...), groups+1, held+len(key)+len(states)
			if decoder.add(groupKey); groups == 1 {
				for _, a := range table.aggregators {
					a.resize(batchRows + 1)
				}
			}
		}
		if tag := binary.BigEndian.Uint32(key[len(groupKey):]); tag == 0 {
			for _, a := range table.aggregators {
				states = a.merge(groups, states)
			}
		} else if !bytes.Equal(key, previous) {
			previous = append(previous[:0], key...)
			table.aggregators[tag-1].(*counter).of[groups]++
		}
	}
	if err := errors.Join(partials.failure(), g.close()); err != nil {
		return err
	}
	if g.keys == 0 {
		groups = 1
	}
	return g.emit(port, decoder, table, groups)
}

func (g *grouping) emit(port *pipeline.Port, keys keyDecoder, table *groupTable, groups int) error {
	columns := keys.columns()
	for i, a := range table.aggregators {
		a.resize(groups + 1)
		column, err := a.results()
		if err != nil {
			release(columns)
			return fmt.Errorf("column %q: %w", schema.OriginalName(g.output.Field(g.keys+i)), err)
		}
		columns = append(columns, column)
	}
	return port.Emit(newBatch(g.output, columns...))
}
